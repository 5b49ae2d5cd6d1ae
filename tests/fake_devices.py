"""GPUs for a machine that has none. The numbers stay on the CPU, and each tensor's storage has a label.

A labelled tensor gives its label as its device, so transformers and accelerate place and move it as they
would a real one. Operations keep CUDA's rules:

- All tensors of an operation lie on one device, but for a CPU's scalars and for copies.
- Indices lie on the CPU, or on the device of what they index.
- numpy and oneDNN take only a CPU's tensors, and MPS has no float64.

Kernels, their rounding, speed and the backward pass are the CPU's, so this shows nothing about them.
"""

import os
from contextlib import ExitStack
from copy import copy
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import torch
from accelerate.state import AcceleratorState
from torch import Tensor
from torch.overrides import TorchFunctionMode

CPU = torch.device("cpu")
INDEXING = {"__getitem__", "__setitem__", "index_put_"}
# They take another tensor's values, shape or type from any device.
ACROSS = {"copy_", "view_as", "expand_as", "reshape_as", "new_tensor", "_has_compatible_shallow_copy_type"}


def where(tensor):
    if tensor.is_meta or tensor.is_mkldnn:
        return tensor.device
    return getattr(tensor.untyped_storage(), "label", CPU)


def tensors(value):
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple | dict):
        for each in value.values() if isinstance(value, dict) else value:
            yield from tensors(each)


def label(result, device):
    for tensor in tensors(result):
        if device.type == "mps" and tensor.dtype == torch.float64:
            raise TypeError("Cannot convert a MPS Tensor to float64 dtype")
        if device.type in ("cuda", "mps") and not tensor.is_meta:
            tensor.untyped_storage().label = device
    return result


def named(device):
    device = torch.device("cuda", device) if isinstance(device, int) else torch.device(device)
    return torch.device(device.type, device.index or 0) if device.type in ("cuda", "mps") else device


class FakeDevices(TorchFunctionMode):
    """`free` is each card's free bytes; without cards, the machine has MPS. `used` is where products ran.

    With `full`, moving a tensor to a GPU raises that error.
    """

    def __init__(self, *free, full=None):
        super().__init__()
        self.free, self.full, self.used, self.emptied = free, full, set(), 0

    def __enter__(self):
        def memory(card=0):
            return (self.free[named(card).index],) * 2

        def empty():
            self.emptied += 1

        self._stack = ExitStack()
        answers = {
            "cuda.device_count": lambda: len(self.free),
            "cuda.mem_get_info": memory,
            "cuda.is_bf16_supported": lambda **_: True,
            "cuda.empty_cache" if self.free else "mps.empty_cache": empty,
            "backends.mps.is_available": lambda: not self.free,
            "backends.mps.is_macos_or_newer": lambda *_: True,
        }
        for name, answer in answers.items():
            self._stack.enter_context(patch(f"torch.{name}", answer))
        self._stack.enter_context(
            patch("transformers.modeling_utils.caching_allocator_warmup", lambda *_: None)
        )
        # The number format that suits this machine must not be remembered for the real one.
        memo = Path(self._stack.enter_context(TemporaryDirectory()))
        self._stack.enter_context(patch("llm_etre.runtime.hardware.user_cache_path", lambda _: memo))
        # Other threads would not see the labels.
        self._stack.enter_context(patch.dict(os.environ, HF_DEACTIVATE_ASYNC_LOAD="1"))
        AcceleratorState._reset_state(True)
        self._stack.callback(AcceleratorState._reset_state, True)
        return super().__enter__()

    def __exit__(self, *error):
        self._stack.close()
        return super().__exit__(*error)

    def __torch_function__(self, function, _, args=(), options=None):
        options, name = dict(options or {}), getattr(function, "__name__", "")
        if name in ("__get__", "__set__"):
            return self._attribute(function, args)
        if function is torch.device:
            return named(args[0]) if args and isinstance(args[0], int) else function(*args, **options)
        if name == "_parse_to":
            return function(*(named(a) if type(a) is int else a for a in args), **options)
        if name in ("to", "cpu", "cuda", "type_as"):
            return self._move(name, *args, **options)
        if options.get("device") is not None:
            device = named(options["device"])
            made = function(*args, **options | {"device": device if device.type == "meta" else CPU})
            is_shared = name in ("as_tensor", "asarray") and made.device == CPU
            return label(made.clone() if is_shared else made, device)
        device = self._common(name, function, args, options)
        if name in ("linear", "matmul", "__matmul__", "addmm"):
            self.used.add(str(device))
        return label(function(*args, **options), device)

    def _common(self, name, function, args, options):
        given = list(tensors([args, options]))
        if name in ACROSS:
            return where(given[0])
        devices = {where(t) for t in given if t.ndim or where(t) != CPU}
        if name in INDEXING:
            own, indices = where(args[0]), list(tensors(args[1]))
            devices = {own, *({where(index) for index in indices} - {CPU})}
            if indices and name != "__getitem__":  # a slice is copied into, from anywhere
                devices |= {where(value) for value in tensors(args[2]) if value.ndim}
        if len(devices) > 1 and not name.startswith("_foreach"):
            raise RuntimeError(f"Expected all tensors to be on the same device, but {name} got {devices}")
        device = next(iter(devices), CPU)
        if device != CPU and (name in ("numpy", "__array__") or "mkldnn" in str(function)):
            raise TypeError(f"{name} cannot take a tensor on {device}")
        return device

    def _attribute(self, function, args):
        name, tensor = getattr(function.__self__, "__name__", ""), args[0]
        if name == "device":
            return where(tensor)
        if name in ("is_cpu", "is_cuda", "is_mps"):
            return where(tensor).type == name[3:]
        value = function(*args)
        return label(value, where(tensor)) if name == "grad" else value

    def _move(self, name, tensor, *args, **options):
        device, dtype = CPU if name == "cpu" else where(tensor), options.get("dtype")
        for each in (*args[:2], options.get("device"), "cuda" if name == "cuda" and not args else None):
            if isinstance(each, Tensor):
                device, dtype = where(each), each.dtype
            elif isinstance(each, torch.dtype):
                dtype = each
            elif each is not None and not isinstance(each, bool):
                device = named(each)
        if self.full and device.type in ("cuda", "mps"):
            raise copy(self.full)
        is_copy = options.get("copy", False) or device != where(tensor)
        real = device if device.type == "meta" else CPU
        return label(tensor.to(real, dtype or tensor.dtype, copy=is_copy), device)
