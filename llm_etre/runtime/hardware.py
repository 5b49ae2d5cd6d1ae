"""The device and number format that suit this machine."""

import os
import platform
from contextlib import suppress
from importlib.metadata import version

from platformdirs import user_cache_path

from llm_etre._util.files import replacing
from llm_etre._util.hashing import fingerprint
from llm_etre.errors import InputError


def choose_device(wanted: str = "auto") -> str:
    import torch

    present = {"cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available()), "cpu": 1}
    if wanted == "auto":
        return next(kind for kind, count in present.items() if count)
    kind, _, index = wanted.partition(":")
    if not (index or "0").isdecimal() or int(index or 0) >= present.get(kind, 0):
        kinds = ", ".join(kind for kind, count in present.items() if count)
        raise InputError(f"there is no device {wanted!r} here; choose from auto, {kinds}")
    return wanted


def choose_dtype(device: str = "auto") -> str:
    """bfloat16 where the hardware computes in it.

    The store's key needs the answer, and importing torch takes longer than a whole rerun, so it is kept.
    """
    machine = fingerprint(platform.node(), version("torch"), os.environ.get("CUDA_VISIBLE_DEVICES"), device)
    memo = user_cache_path("llm-etre") / f"dtype-{machine}"
    with suppress(OSError):
        return memo.read_text()
    dtype = "bfloat16" if _has_bfloat16(choose_device(device)) else "float32"
    with suppress(InputError, OSError), replacing(memo) as file:
        file.write(dtype)
    return dtype


def _has_bfloat16(device: str) -> bool:
    import torch

    if device.startswith("cuda"):
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    if device.startswith("mps"):
        return bool(torch.backends.mps.is_macos_or_newer(14, 0))
    if hasattr(torch.cpu, "get_capabilities"):
        return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return bool(getattr(torch.cpu, "_is_avx512_bf16_supported", bool)())  # older versions have only this
