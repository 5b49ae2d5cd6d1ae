"""A final projection that is exact where it matters, and no wider than the question needs."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from accelerate.utils import align_module_device
from torch import Tensor, nn
from torch.nn import functional

EXACT_TOP = 16


class _Asked(threading.local):
    tokens: Sequence[int] = ()
    alone = False


class ExactHead:
    """Projects in fp32 for the wanted tokens and the likeliest few; bf16 has 8 bits, and would tie them.

    The rest of the vocabulary only feeds the normaliser, so no fp32 copy of the matrix is needed. Whatever
    the model does to its logits afterwards (scaling, soft caps) stays in place.
    """

    def __init__(self, projection: nn.Linear) -> None:
        self._projection, self._whole, self._asked = projection, projection.forward, _Asked()
        self.is_exact = type(projection) is nn.Linear  # a quantised layer's weight is no plain matrix
        projection.forward = self._project  # type: ignore[method-assign,assignment]

    @contextmanager
    def wanting(self, tokens: Sequence[int], alone: bool = False) -> Iterator[None]:
        """With `alone`, the logits have a column for each of `tokens` and no other."""
        self._asked.tokens, self._asked.alone = tokens, alone
        try:
            yield
        finally:
            self._asked.tokens, self._asked.alone = (), False

    def _project(self, states: Tensor) -> Tensor:
        tokens = states.new_tensor(self._asked.tokens, dtype=torch.long)
        if self._asked.alone:
            return self._exact(states, tokens)
        logits = self._whole(states).float()  # (..., vocabulary)
        if self.is_exact and self._projection.weight.dtype != torch.float32:
            top = logits.topk(min(EXACT_TOP, logits.shape[-1]), sorted=False).indices
            tokens = torch.cat([top.flatten(), tokens.to(top.device)]).unique()
            logits[..., tokens] = self._exact(states, tokens).to(logits.device)
        return logits

    def _exact(self, states: Tensor, tokens: Tensor) -> Tensor:
        with align_module_device(self._projection):  # its weights may lie on disk
            weight, bias = self._projection.weight, self._projection.bias
            rows = tokens.to(weight.device)
            return functional.linear(
                states.to(weight.device).float(),
                weight[rows].float(),
                None if bias is None else bias[rows].float(),
            )
