"""Real architectures at a size that builds in a moment."""

from functools import cache

import torch
import transformers as tf
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

from llm_etre._util.files import PACKAGE, bundled

CHAT = (
    "{{ bos_token }}{% for m in messages %}<|turn|>{{ m.role }}\n{{ m.content }}</s>{% endfor %}"
    "{% if add_generation_prompt %}<|turn|>assistant\n{% endif %}"
)
SPECIAL = ["<pad>", "</s>", "<s>", "<|turn|>"]
SMALL = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 64}
DECODER = SMALL | {"num_key_value_heads": 2, "max_position_embeddings": 512, "initializer_range": 0.2}
BART = {
    f"{side}_{key}": size for side in ("encoder", "decoder") for key, size in (("layers", 1), ("ffn_dim", 32))
}
T5 = {
    "d_model": 32,
    "d_kv": 8,
    "d_ff": 64,
    "num_layers": 2,
    "num_heads": 4,
    "feed_forward_proj": "gated-gelu",
}
KINDS = {
    "llama": (tf.LlamaConfig, DECODER),
    "mistral": (tf.MistralConfig, DECODER | {"sliding_window": None}),
    "qwen2": (tf.Qwen2Config, DECODER),
    "qwen3": (tf.Qwen3Config, DECODER | {"head_dim": 16}),
    "smollm3": (tf.SmolLM3Config, DECODER),
    "gpt2": (tf.GPT2Config, {"n_embd": 32, "n_layer": 2, "n_head": 4, "initializer_range": 0.2}),
    "sliding": (tf.MistralConfig, DECODER | {"sliding_window": 8}),
    "alibi": (tf.BloomConfig, {"hidden_size": 32, "n_layer": 2, "n_head": 4, "initializer_range": 0.2}),
    "t5": (tf.T5Config, T5 | {"decoder_start_token_id": 0}),
    "bart": (tf.BartConfig, BART | {"d_model": 32, "init_std": 0.2, "forced_eos_token_id": None}),
    "modernbert": (tf.ModernBertConfig, SMALL | {"local_attention": 4, "cls_token_id": 2, "sep_token_id": 1}),
    "bert": (tf.BertConfig, SMALL | {"max_position_embeddings": 128}),
}


@cache
def train_tokenizer():
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=700,
        special_tokens=SPECIAL,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train(
        [str(p) for p in (PACKAGE / "demo" / "pairs.csv", *sorted(bundled("prompts").iterdir()))], trainer
    )
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 2)])
    return tokenizer


def tokenizer(chat=None):
    made = tf.PreTrainedTokenizerFast(
        tokenizer_object=train_tokenizer(), pad_token="<pad>", eos_token="</s>", bos_token="<s>"
    )
    made.chat_template = chat
    return made


def save(kind, folder, seed=0, chat=CHAT, **changes):
    words = tokenizer(chat if kind in ("llama", "sliding") else None)
    make, settings = KINDS[kind]
    config = make(vocab_size=len(words), pad_token_id=0, eos_token_id=1, bos_token_id=2, **settings | changes)
    torch.manual_seed(seed)
    auto_class(config).from_config(config).save_pretrained(folder)
    words.save_pretrained(folder)
    return folder


def auto_class(config):
    if config.model_type.endswith("bert"):
        return tf.AutoModel
    if config.is_encoder_decoder:
        return tf.AutoModelForSeq2SeqLM
    is_causal = type(config) in tf.MODEL_FOR_CAUSAL_LM_MAPPING
    return tf.AutoModelForCausalLM if is_causal else tf.AutoModelForImageTextToText
