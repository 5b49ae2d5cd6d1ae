"""A language model's network and tokenizer, on one device or spread over several."""

import json
from typing import Any

import torch
import transformers

from llm_etre._util.files import read_text
from llm_etre.runtime.loading import loading
from llm_etre.runtime.memory import placement
from llm_etre.runtime.source import PROCESSOR_TEMPLATE, Source


def load_network(source: Source, dtype: torch.dtype, device: torch.device) -> tuple[Any, Any]:
    options: dict[str, Any] = source.load_options()
    with loading(source.name):
        config = transformers.AutoConfig.from_pretrained(source.location, **options)
        kind = _auto_class(config)
        tokenizer = transformers.AutoTokenizer.from_pretrained(source.location, **options)
        template = source.folder / PROCESSOR_TEMPLATE
        if (
            kind is transformers.AutoModelForImageTextToText
            and not tokenizer.chat_template
            and template.is_file()
        ):
            tokenizer.chat_template = json.loads(read_text(template))["chat_template"]
        if device.type == "cuda":
            with torch.device("meta"):
                size = kind.from_config(config, trust_remote_code=False).num_parameters() * dtype.itemsize
            if isinstance(rooms := placement(device, size), dict):
                options |= {"device_map": "auto", "max_memory": rooms}
        network, report = kind.from_pretrained(
            source.location, dtype=dtype, output_loading_info=True, **{"device_map": device} | options
        )
        if report["missing_keys"]:
            raise ValueError(f"its weights lack {min(report['missing_keys'])}")
    return network.eval().requires_grad_(False), tokenizer


def _auto_class(config: Any) -> Any:
    if config.is_encoder_decoder:
        return transformers.AutoModelForSeq2SeqLM
    if not getattr(config, "is_decoder", True) and hasattr(config, "type_vocab_size"):
        raise ValueError("it is a text encoder, and cannot answer prompts")
    if type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING:
        return transformers.AutoModelForCausalLM
    if type(config) in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:  # it reads text alone too
        return transformers.AutoModelForImageTextToText
    raise ValueError(f"a {config.model_type} model cannot answer prompts")
