"""Keeps transformers from fetching code, which `trust_remote_code=False` alone does not.

It takes kernels from the Hub for a GPU's layers by default, and wherever a config names an attention, an
implementation of experts or a quantisation that has one.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from typing import Any, NoReturn
from unittest.mock import patch

from transformers import PreTrainedConfig
from transformers.integrations import hub_kernels
from transformers.quantizers.auto import AutoHfQuantizer

# The second keeps a model with only .bin weights from calling a remote converter.
SWITCHES = {"USE_HUB_KERNELS": "NO", "DISABLE_SAFETENSORS_CONVERSION": "1"}
# Quantisations that compute with kernels from the Hub, which some fetch only at their first pass.
UNPACKED = {"fp8", "mxfp8", "mxfp4", "metal"}
REFUSED = {"eetq", "fbgemm_fp8", "nvfp4", "gguf"}

_lock = threading.RLock()  # two threads would undo each other's changes out of order


@contextmanager
def no_remote_code() -> Iterator[None]:
    """Around a load. transformers has no argument for these, so they are changed and then put back."""
    with _lock, ExitStack() as stack:
        for name, value in SWITCHES.items():
            before = os.environ.get(name)
            stack.callback(os.environ.update, {} if before is None else {name: before})
            stack.callback(os.environ.pop, name, None)
            os.environ[name] = value
        read: Any = PreTrainedConfig.get_config_dict

        def read_plain(kind: type, *args: Any, **options: Any) -> tuple[Any, Any]:
            config, unused = read.__func__(kind, *args, **options)
            return _plain(config), unused

        stack.enter_context(patch.object(PreTrainedConfig, "get_config_dict", classmethod(read_plain)))
        # Some layers ask for a kernel as they are built, and go on without one.
        stack.enter_context(patch.object(hub_kernels, "get_kernel", _refuse, create=True))
        if find_spec("kernels"):
            stack.enter_context(patch("kernels.get_kernel", _refuse))
        yield


def _refuse(name: str, *_: object, **__: object) -> NoReturn:
    raise ValueError(f"it needs the kernel {name} from the Hub, and remote code is never run")


def _plain(config: Any) -> Any:
    """The config, and those nested in it, with only torch's own kernels."""
    if not isinstance(config, dict):
        return config
    plain = {
        key: _plain(value)
        for key, value in config.items()
        if not ("attn_implementation" in key or "experts_implementation" in key) or value in ("eager", "sdpa")
    }
    if quantisation := plain.get("quantization_config"):
        method = quantisation.get("quant_method")
        # transformers would read an unknown format's weights as ordinary numbers.
        if not AutoHfQuantizer.supports_quant_method(quantisation):
            raise ValueError(f"transformers does not know its quantisation, {method}")
        if method in REFUSED:
            _refuse(f"for {method}")
        quantisation.pop("use_optimized_inference", None)
        if method in UNPACKED:
            quantisation["dequantize"] = True
    return plain
