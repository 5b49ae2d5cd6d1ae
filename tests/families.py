"""Tiny random models of any family in transformers: its default config, with each size made small."""

from dataclasses import fields

import tiny_models
import torch
import transformers as tf

WINDOW = 8  # far below the prompts' lengths
SIZES = {
    32: "hidden_size d_model n_embd word_embed_proj_dim cross_attention_hidden_size lru_width",
    48: "intermediate_size d_ff ffn_dim encoder_ffn_dim decoder_ffn_dim intermediate_size_mlp",
    16: "moe_intermediate_size shared_expert_intermediate_size shared_intermediate_size kv_lora_rank "
    "q_lora_rank",
    8: "head_dim d_kv qk_rope_head_dim qk_nope_head_dim v_head_dim hidden_size_per_layer_input laurel_rank "
    "linear_key_head_dim linear_value_head_dim mamba_d_state ssm_state_size state_size rotary_dim",
    4: "num_attention_heads n_head n_heads num_heads encoder_attention_heads decoder_attention_heads "
    "num_experts num_local_experts n_routed_experts moe_num_experts linear_num_value_heads mamba_n_heads",
    2: "num_hidden_layers n_layer n_layers num_layers num_decoder_layers encoder_layers decoder_layers "
    "num_key_value_heads linear_num_key_heads num_experts_per_tok moe_k",
    1: "n_group topk_group first_k_dense_replace",
    512: "max_position_embeddings n_positions",
    0.2: "initializer_range init_std",
}
SMALL = {name: size for size, names in SIZES.items() for name in names.split()}
SMALL |= dict.fromkeys(["sliding_window", "attention_chunk_size", "attention_window_size"], WINDOW)
SMALL |= {"vocab_size": 700, "vocab_size_per_layer_input": 700, "mamba_chunk_size": 16, "chunk_size": 16}
SMALL |= {"pad_token_id": 0, "eos_token_id": 1, "bos_token_id": 2, "decoder_start_token_id": 0}

MIXED = {"layer_types": ["sliding_attention", "full_attention"]}
LINEAR = {"layer_types": ["linear_attention", "full_attention"]}
NO_WINDOW, START = {"sliding_window": None}, {"decoder_start_token_id": 0}
LATENT = {"num_key_value_heads": 4}
GEMMA4 = {"layer_types": MIXED["layer_types"] * 2, "num_hidden_layers": 4, "num_kv_shared_layers": 2}
LONG_ROPE = {"rope_type": "longrope", "short_factor": [1.0] * 4, "long_factor": [1.0, 3.0, 9.0, 27.0]}
SWITCH = 40  # tokens, after which LongRoPE takes its long frequencies
PHI = {"rope_parameters": LONG_ROPE | {"original_max_position_embeddings": SWITCH}}
SIGHT = {"image_size": 16, "patch_size": 8}
# What a family needs besides, or what its released models have and its default config lacks.
CHANGES = {
    **dict.fromkeys(["gemma3_text", "cohere2", "olmo3", "exaone4"], MIXED),
    **dict.fromkeys(["qwen3_next", "qwen3_5_text"], LINEAR),
    **dict.fromkeys(["deepseek_v2", "deepseek_v3"], LATENT),
    **dict.fromkeys(["mistral", "mixtral", "ministral3"], NO_WINDOW),
    "gemma3": {"text_config": MIXED, "vision_config": SIGHT},
    "gemma3n_text": GEMMA4,
    "gemma4_text": GEMMA4 | {"global_head_dim": 16},
    "gemma4": {"text_config": GEMMA4 | {"global_head_dim": 16}, "vision_config": None, "audio_config": None},
    "granitemoehybrid": {"layer_types": ["mamba", "attention"]},
    "recurrent_gemma": {"num_hidden_layers": 3},
    "qwen4_text": {"num_hidden_layers": 4},
    **dict.fromkeys(["t5", "longt5", "switch_transformers"], START),
    "jamba": {"attn_layer_period": 2, "attn_layer_offset": 1},
    "lfm2": {"layer_types": ["conv", "full_attention"]},
    "mamba2": {"num_heads": 8, "n_groups": 1},
    "mistral3": {
        "text_config": NO_WINDOW,
        "vision_config": SIGHT,
    },
    "phi3": PHI | {"original_max_position_embeddings": SWITCH, "sliding_window": None},
    "t5gemma2": {"encoder": {"text_config": MIXED, "vision_config": SIGHT}, "decoder": MIXED},
}


def settings(kind, changes):
    small = {field.name: SMALL[field.name] for field in fields(kind) if field.name in SMALL} | changes
    for name, part in kind.sub_configs.items():
        if (own := changes.get(name, {})) is not None:
            if part is tf.AutoConfig:
                own = {"model_type": getattr(kind(), name).model_type} | own
                part = tf.CONFIG_MAPPING[own["model_type"]]
            small[name] = settings(part, own)
    return small


def save(family, folder, **changes):
    kind = tf.CONFIG_MAPPING[family]
    config = kind(**settings(kind, CHANGES.get(family, {}) | changes))
    torch.manual_seed(0)
    network = tiny_models.auto_class(config).from_config(config)
    with torch.no_grad():
        for name, weight in network.named_parameters():
            if "norm" in name:  # they start as ones, which would hide their loss
                weight += 0.2 * torch.randn_like(weight)
    network.save_pretrained(folder)
    tiny_models.tokenizer(None if config.is_encoder_decoder else tiny_models.CHAT).save_pretrained(folder)
    return folder
