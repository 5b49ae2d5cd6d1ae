"""A network's tensors on disk."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor
from transformers.initialization import no_init_weights

from llm_etre.encoder.checkpoint import WEIGHTS, Checkpoint
from llm_etre.encoder.network import Network
from llm_etre.runtime.loading import loading


def save_tensors(path: Path, tensors: Mapping[str, Tensor], facts: object = None) -> None:
    temporary = path.with_name(f".{path.name}.tmp")
    save_file(
        {name: t.detach().contiguous() for name, t in tensors.items()},
        temporary,
        {"facts": json.dumps(facts)},
    )
    temporary.replace(path)


def load_tensors(path: Path) -> tuple[dict[str, Tensor], Any]:
    with loading(str(path)), safe_open(path, "pt") as file:
        return load_file(path), json.loads(file.metadata()["facts"])


def save_network(network: Network, folder: Path) -> None:
    network.encoder.config.save_pretrained(folder)
    network.inputs.tokenizer.save_pretrained(folder)
    save_tensors(folder / WEIGHTS, network.state_dict())


def load_network(checkpoint: Checkpoint, folder: Path, device: str, dtype: torch.dtype) -> Network:
    """The head stays in fp32."""
    options: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}
    with loading(str(folder)), no_init_weights():
        config = transformers.AutoConfig.from_pretrained(folder, **options)
        encoder = transformers.AutoModel.from_config(config, dtype=dtype, trust_remote_code=False)
        encoder.pooler = None
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder, **options)
        network = Network(encoder, tokenizer, checkpoint)
    network.load_state_dict(load_tensors(folder / WEIGHTS)[0])
    return network.to(device).requires_grad_(False)
