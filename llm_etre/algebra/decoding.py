"""From label probabilities to labels, for prompts and encoders alike."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class LabelDecoder:
    """`labels` ends in VAGUE, as a scheme's do. Without a threshold, the likeliest label wins."""

    labels: Sequence[str]
    threshold: float | None = None

    def decode(self, probabilities: np.ndarray) -> list[str]:
        """(pairs, labels) -> a label a pair"""
        if self.threshold is None:
            indices = probabilities.argmax(-1)
        else:
            definite = probabilities[:, :-1]
            indices = np.where(definite.max(-1) >= self.threshold, definite.argmax(-1), -1)
        return [self.labels[index] for index in indices.tolist()]

    @property
    def reason(self) -> str:
        if self.threshold is None:
            return "the likeliest label"
        return f"the likeliest definite label if it reaches {self.threshold}, else VAGUE"
