"""A head's outputs as the labels of a scheme, which need not be one that it was trained on."""

from collections.abc import Mapping
from typing import Literal

import numpy as np

from llm_etre.algebra import POINTS, RELATIONS, LabelDecoder, Scheme, point_distributions
from llm_etre.algebra.points import STATE_ANSWERS
from llm_etre.encoder.checkpoint import Checkpoint
from llm_etre.errors import InputError
from llm_etre.thresholds import without_unsure_equal

Decoding = Literal["auto", "threshold", "argmax", "hard", "definite"]


def point_marginals(states: np.ndarray) -> np.ndarray:
    """(pairs, 256) over STATES -> (pairs, 4, 4): for each of POINTS, the probabilities of RELATIONS."""
    members = point_distributions(STATE_ANSWERS).astype(states.dtype)
    return np.tensordot(states, members, 1)


class Decoder:
    """`auto` decodes a pair encoder as the paper does, and any other with its threshold."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        scheme: Scheme,
        decoding: Decoding = "auto",
        mapping: Mapping[str, str] | None = None,
    ) -> None:
        self.scheme, self.has_points = scheme, checkpoint.recipe.head != "classifier"
        trained = [each.build() for each in checkpoint.schemes]
        self.points = [point for point in POINTS if any(point in each.rules.points for each in trained)]
        self._mapping = None if self.has_points else _mapping_matrix(trained[0], scheme, mapping or {})
        if self.has_points and mapping:
            raise InputError(
                "a mapping is for a classifier head; the unified head decodes any scheme by its points"
            )
        if self.has_points and not scheme.rules.conditions:
            raise InputError(
                f"this encoder answers about points, and the labels {scheme.name} have no rules on points; "
                "give each a rule in a scheme file, or prompt a language model with -s classification"
            )
        if self.has_points and (missing := [p for p in scheme.rules.points if p not in self.points]):
            raise InputError(
                f"{scheme.name} needs the points {', '.join(missing)}, which this checkpoint never learnt; "
                f"use the scheme {trained[0].name}, or train on tbdense too"
            )

        pairs = zip(trained, checkpoint.schemes, strict=True)
        kept = next((kept for own, kept in pairs if own.fingerprint == scheme.fingerprint), None)
        fitted = kept.threshold if kept else None
        if decoding == "auto" and checkpoint.recipe.encoding == "pair":
            decoding = "hard" if self.has_points else "argmax"
        elif decoding == "auto":
            decoding = "argmax" if fitted is None else "threshold"
        if decoding == "threshold" and fitted is None:
            raise InputError(f"this checkpoint has no threshold for {scheme.name}; decode by argmax")
        if decoding == "hard" and not self.has_points:
            raise InputError("hard logic needs the unified head; decode by argmax")
        self.decoding, self.threshold = decoding, {"threshold": fitted, "definite": 0.0}.get(decoding)
        self.equal_threshold = kept.equal_threshold if kept and decoding == "threshold" else 0
        self._decoder = LabelDecoder(scheme.labels, self.threshold)

    def probabilities(self, outputs: np.ndarray) -> np.ndarray:
        """(pairs, 256 states) or (pairs, the classifier's labels) -> (pairs, labels)"""
        return np.asarray(outputs @ (self.scheme.rules.table if self._mapping is None else self._mapping))

    def labels(self, outputs: np.ndarray, probabilities: np.ndarray) -> list[str]:
        if self.decoding == "hard":  # equation 5: each point's likeliest relation
            probabilities = self.scheme.rules.exact(
                np.eye(len(RELATIONS))[point_marginals(outputs).argmax(-1)]
            )
        elif self._mapping is not None and self.threshold is None:  # Table 4 maps the label, not its mass
            probabilities = self._mapping[outputs.argmax(-1)]
        elif self.equal_threshold:
            probabilities = without_unsure_equal(probabilities, self.scheme, self.equal_threshold)
        return self._decoder.decode(probabilities)

    def reason(self, label: str) -> str:
        if self.decoding == "hard":
            return f"{label}: {self.scheme.rules.describe(label)}"
        return self._decoder.reason + f"; simultaneity needs {self.equal_threshold}" * bool(
            self.equal_threshold
        )


def _mapping_matrix(trained: Scheme, scheme: Scheme, mapping: Mapping[str, str]) -> np.ndarray:
    """(trained labels, labels). A label that the other scheme knows by name needs no entry."""
    given = {trained.label(source): scheme.label(target) for source, target in mapping.items()}
    targets = {label: given.get(label) or scheme.find(label) for label in trained.labels}
    unmapped = [label for label, target in targets.items() if target is None]
    if unmapped or (not given and trained.fingerprint != scheme.fingerprint):
        needed = f" for {', '.join(unmapped)}" if unmapped else ""
        raise InputError(
            f"this classifier knows {trained.name}; to answer in {scheme.name} it needs a `mapping`{needed}"
        )
    return np.array(
        [[target == label for label in scheme.labels] for target in targets.values()], dtype=float
    )
