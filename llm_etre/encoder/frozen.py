"""The lower layers that training leaves alone. They run once for a sequence, and not once an epoch."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from llm_etre.encoder.inputs import Example


class FrozenLayers:
    def __init__(self, layers: Sequence[nn.Module] = (), count: int = 0) -> None:
        """The lowest `count` of `layers` are frozen. While it is recording, only those run."""
        self.count, self.is_recording = count, False
        self._kept: dict[tuple[int, ...], Tensor] = {}  # by tokens: (tokens, width)
        self._is_replaying = False
        self._output: Any = None  # of the last frozen layer that ran
        for number, layer in enumerate(layers):
            layer.forward = self._skippable(layer.forward, number < count)

    @contextmanager
    def passing(self, examples: Sequence[Example], dtype: Any) -> Iterator[None]:
        """Around one pass of the encoder over these examples."""
        keys = [tuple(example.tokens) for example in examples]
        self._is_replaying = all(key in self._kept for key in keys)
        if self._is_replaying:
            self._output = pad_sequence([self._kept[key] for key in keys], batch_first=True).float()
        yield
        # A layer that hands on more than its states, such as a position bias, cannot be skipped.
        if self.is_recording and isinstance(self._output, Tensor):
            for key, states in zip(keys, self._output, strict=True):
                self._kept[key] = states[: len(key)].to(dtype, copy=True)

    def _skippable(self, forward: Callable[..., Any], is_frozen: bool) -> Callable[..., Any]:
        def run(*args: Any, **options: Any) -> Any:
            if not is_frozen and not self.is_recording:
                return forward(*args, **options)
            if is_frozen and not self._is_replaying:
                self._output = forward(*args, **options)
            return self._output

        return run
