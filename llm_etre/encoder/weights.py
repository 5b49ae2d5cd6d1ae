"""A network from a base model or a checkpoint, and its tensors on disk."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor
from transformers.initialization import no_init_weights

from llm_etre.encoder import adapters
from llm_etre.encoder.checkpoint import ADAPTER, WEIGHTS, Checkpoint, Origin, fetching_base
from llm_etre.encoder.inputs import MARKERS
from llm_etre.encoder.network import Network
from llm_etre.errors import InputError, RunStopped, first_line
from llm_etre.runtime.loading import loading
from llm_etre.runtime.source import Source

_LOCAL: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}


def save_tensors(path: Path, tensors: Mapping[str, Tensor], facts: object = None) -> None:
    temporary = path.with_name(f".{path.name}.tmp")
    try:
        temporary.unlink(missing_ok=True)
        contiguous = {name: tensor.detach().contiguous() for name, tensor in tensors.items()}
        save_file(contiguous, temporary, {"facts": json.dumps(facts)})
        temporary.replace(path)
    except (OSError, SafetensorError) as error:
        temporary.unlink(missing_ok=True)
        raise RunStopped(f"cannot write {path}: {first_line(error)}; mend that, and run it again") from None


def load_tensors(path: Path) -> tuple[dict[str, Tensor], Any]:
    with loading(str(path)), safe_open(path, "pt") as file:
        return load_file(path), json.loads(file.metadata()["facts"])


def starting_network(checkpoint: Checkpoint, origin: Origin, dtype: torch.dtype) -> Network:
    """Ready to train: only what the recipe trains takes a gradient."""
    recipe, tensors = checkpoint.recipe, dict[str, Tensor]()
    if origin.checkpoint:
        tensors = load_tensors(origin.folder / (ADAPTER if origin.checkpoint.base_model else WEIGHTS))[0]
    encoder, tokenizer = _pretrained(origin.source) if origin.source else _bare(origin.folder, torch.float32)
    if recipe.encoding == "pair" and len(tokenizer) + MARKERS > encoder.config.vocab_size:
        encoder.resize_token_embeddings(len(tokenizer) + MARKERS, mean_resizing=False)
    network = Network(encoder, tokenizer, checkpoint)
    # An adapter goes on learning if it has the recipe's shape. Otherwise it becomes part of the weights.
    if not checkpoint.base_model:
        _load_fitting(network, adapters.merged(_encoder_tensors(encoder) | tensors))
    if recipe.rank:
        adapters.add_adapters(encoder.to(dtype), recipe.rank, recipe.frozen)
        _load_fitting(network, tensors if checkpoint.base_model else {})
    elif recipe.frozen:
        for layer in adapters.frozen_layers(encoder, recipe.frozen):
            layer.requires_grad_(False)
        if recipe.encoding != "pair":  # whose markers are new
            getattr(encoder, "embeddings", encoder.get_input_embeddings()).requires_grad_(False)
    if recipe.rank and recipe.encoding == "pair":
        encoder.get_input_embeddings().float().requires_grad_(True)
    return network


def save_network(network: Network, checkpoint: Checkpoint, folder: Path) -> None:
    """An adapter and the heads alone, if the base can be fetched by name. Otherwise the whole model."""
    if checkpoint.base_model:
        trained = {name: w.half() for name, w in network.named_parameters() if w.requires_grad}
        save_tensors(folder / ADAPTER, trained)
        return
    try:
        network.encoder.config.save_pretrained(folder)
        network.inputs.tokenizer.save_pretrained(folder)
    except Exception as error:  # the tokenizers library raises nothing narrower
        raise RunStopped(f"cannot write {folder}: {first_line(error)}; mend that, and run it again") from None
    save_tensors(folder / WEIGHTS, adapters.merged(network.state_dict()))


def load_network(checkpoint: Checkpoint, folder: Path, device: str, dtype: torch.dtype) -> Network:
    """For inference, with any adapter merged. The heads stay in fp32."""
    if base := checkpoint.base_source():
        with fetching_base(checkpoint):
            encoder, tokenizer = _pretrained(base)
        tensors = adapters.merged(_encoder_tensors(encoder) | load_tensors(folder / ADAPTER)[0], dtype)
    else:
        (encoder, tokenizer), tensors = _bare(folder, dtype), load_tensors(folder / WEIGHTS)[0]
    network = Network(encoder, tokenizer, checkpoint)
    kinds = {name: dtype if name.startswith("encoder.") else torch.float32 for name in tensors}
    try:
        network.load_state_dict(
            {name: t.to(kinds[name]) if t.is_floating_point() else t for name, t in tensors.items()},
            assign=True,
        )
    except RuntimeError as error:
        raise InputError(f"the weights in {folder} do not fit its description: {error}") from None
    with loading(str(folder)):
        return network.to(device).requires_grad_(False)


def _encoder_tensors(encoder: Any) -> dict[str, Tensor]:
    return dict(encoder.state_dict(prefix="encoder."))


def _load_fitting(network: Network, tensors: Mapping[str, Tensor]) -> None:
    """A head of another kind or for other labels starts afresh."""
    shapes = {name: tensor.shape for name, tensor in network.state_dict().items()}
    network.load_state_dict({n: t for n, t in tensors.items() if shapes.get(n) == t.shape}, strict=False)


def _pretrained(source: Source) -> tuple[Any, Any]:
    options: dict[str, Any] = source.load_options()
    with loading(source.name):
        # By name, the library asks the hub about optional files on every run.
        is_here = all((source.folder / name).is_file() for name in ("tokenizer.json", WEIGHTS))
        place = source.folder if is_here else source.location
        tokenizer = transformers.AutoTokenizer.from_pretrained(place, **options)
        encoder, report = transformers.AutoModel.from_pretrained(
            place, dtype=torch.float32, output_loading_info=True, **options
        )
        if encoder.config.is_encoder_decoder:
            raise ValueError("it has a decoder; choose a text encoder such as FacebookAI/roberta-base")
        # Such layers would train from random numbers. The pooler is never used.
        if missing := [name for name in report["missing_keys"] if not name.startswith("pooler.")]:
            raise ValueError(f"its weights do not match its config.json: they lack {min(missing)}")
    encoder.pooler = None
    return encoder, tokenizer


def _bare(folder: Path, dtype: torch.dtype) -> tuple[Any, Any]:
    """The architecture and tokenizer of a checkpoint that holds its whole model."""
    with loading(str(folder)), no_init_weights():
        config = transformers.AutoConfig.from_pretrained(folder, **_LOCAL)
        encoder = transformers.AutoModel.from_config(config, dtype=dtype, trust_remote_code=False)
        encoder.pooler = None
        return encoder, transformers.AutoTokenizer.from_pretrained(folder, **_LOCAL)
