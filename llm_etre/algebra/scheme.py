"""A scheme is a label set defined on points. Schemes are TOML files."""

import re
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from llm_etre._util.hashing import fingerprint
from llm_etre._util.settings import Settings, read_toml, validate
from llm_etre.algebra.points import STATE_ANSWERS, mirror_answers
from llm_etre.algebra.rules import VAGUE, Rules
from llm_etre.errors import InputError, unknown

SCHEMES = ("tbdense", "matres", "allen")


class Label(Settings):
    rule: str | None = None
    prompt_rule: str | None = None  # on ss and ee alone, for Tables 7 and 8
    word: str | None = None  # what prompts call it
    code: str | None = None  # accepted in files, never in replies
    aliases: tuple[str, ...] = ()  # accepted in files and replies


class SchemeFile(Settings):
    labels: dict[str, Label]


_VAGUE_ALIASES = (
    *("unclear", "unknown", "undetermined", "indeterminate", "ambiguous", "uncertain"),
    *("cannot be determined", "can't be determined", "not enough information"),
)


def spelling(text: str) -> str:
    """`Is-Included` and `IS_INCLUDED` have the same spelling."""
    return " ".join(re.findall(r"[^\W_]+", text.lower()))


class Scheme:
    def __init__(self, name: str, definitions: Mapping[str, Label]) -> None:
        self.name = name
        self.labels = (*(label for label in definitions if label != VAGUE), VAGUE)
        known = {label: definitions.get(label, Label()) for label in self.labels}
        self.definitions = known
        if ruleless := [label for label in self.labels[:-1] if not known[label].rule]:
            raise InputError(f"the label {ruleless[0]} has no rule")
        if len(self.labels) < 2:
            raise InputError(f"a scheme needs a label besides {VAGUE}")
        self.fingerprint = fingerprint([(label, d.model_dump()) for label, d in known.items()])
        self.rules = Rules(self.labels, {label: d.rule for label, d in known.items() if d.rule})
        for_prompts = {label: d.prompt_rule for label, d in known.items() if d.prompt_rule}
        # Without rules of its own for prompts, a scheme uses its definitions, if the points allow.
        self.prompt_rules = Rules(self.labels, for_prompts) if for_prompts else self.rules
        self.words = {label: d.word or spelling(label) for label, d in known.items()}

        # Every phrase that names a label; a label's own name outranks another's alias.
        self.phrases = {spelling(alias): VAGUE for alias in _VAGUE_ALIASES}
        self.phrases |= {spelling(alias): label for label, d in known.items() for alias in d.aliases}
        self.phrases |= {spelling(own): label for label in known for own in (label, self.words[label])}
        codes = {spelling(d.code): label for label, d in known.items() if d.code}
        self._spellings = {phrase.replace(" ", ""): label for phrase, label in (codes | self.phrases).items()}

        # Table 6 follows from the rules. A label whose mirrored states scatter has no mirror.
        plain, swapped = self.rules.hard(STATE_ANSWERS), self.rules.hard(mirror_answers(STATE_ANSWERS))
        self.mirrors = {
            label: self.labels[images[0]]
            for index, label in enumerate(self.labels)
            if len(images := np.unique(swapped[plain == index])) == 1
        }

    def __reduce__(self) -> tuple[Any, ...]:
        return scheme_from, (self.describe(),)

    def __repr__(self) -> str:
        return f"Scheme({self.name!r})"

    def describe(self) -> dict[str, object]:
        """As plain data, which `scheme_from` reads."""
        labels = {
            label: d.model_dump(mode="json", exclude_defaults=True) for label, d in self.definitions.items()
        }
        is_bundled = self.name in SCHEMES and self is _bundled(self.name)
        return {"name": self.name, "fingerprint": self.fingerprint} | (
            {} if is_bundled else {"labels": labels}
        )

    def find(self, text: str) -> str | None:
        return self._spellings.get(spelling(text).replace(" ", ""))

    def label(self, text: str) -> str:
        """The label that `text` spells."""
        if (label := self.find(text)) is None:
            raise InputError(unknown(f"{self.name} label", text, self.labels))
        return label


def load_scheme(scheme: str | Path | Scheme) -> Scheme:
    """A bundled scheme by name, or a scheme file."""
    if isinstance(scheme, Scheme):
        return scheme
    if str(scheme).lower().endswith(".toml"):
        return _read(Path(scheme))
    name = spelling(str(scheme)).replace(" ", "")
    if name not in SCHEMES:
        raise InputError(unknown("scheme", str(scheme), SCHEMES))
    return _bundled(name)


def scheme_from(description: Mapping[str, Any]) -> Scheme:
    if "labels" not in description:
        return load_scheme(description["name"])
    return Scheme(description["name"], validate(SchemeFile, {"labels": description["labels"]}).labels)


def infer_scheme(labels: Collection[str], known: Sequence[Scheme] = ()) -> Scheme:
    """The scheme that knows most of these labels, best by their own names. `known` ones win a tie."""

    def fit(scheme: Scheme) -> tuple[int, int]:
        own = {spelling(label) for label in scheme.labels}
        return sum(scheme.find(x) is not None for x in labels), sum(spelling(x) in own for x in labels)

    return max([*known, *map(load_scheme, SCHEMES)], key=fit)


@cache
def _bundled(name: str) -> Scheme:
    return _read(Path(__file__).parent / "schemes" / f"{name}.toml")


def _read(path: Path) -> Scheme:
    labels = validate(SchemeFile, read_toml(path), path).labels
    try:
        return Scheme(path.stem, {spelling(name).upper().replace(" ", "_"): d for name, d in labels.items()})
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
