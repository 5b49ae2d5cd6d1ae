"""A scheme is a label set defined on points. Schemes are TOML files, or plain lists of labels."""

import re
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import model_validator

from llm_etre._util.hashing import fingerprint
from llm_etre._util.settings import Settings, read_toml, validate
from llm_etre.algebra.conditions import Condition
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

    @model_validator(mode="before")
    @classmethod
    def _rule_alone(cls, data: Any) -> Any:
        return {"rule": data} if isinstance(data, str) else data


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
        conditions = {label: d.rule for label, d in known.items() if d.rule}
        if conditions and (ruleless := [label for label in self.labels[:-1] if label not in conditions]):
            raise InputError(f"the label {ruleless[0]} has no rule; give every label one, or none")
        if len(self.labels) < 2:
            raise InputError(f"a scheme needs a label besides {VAGUE}")
        self.fingerprint = fingerprint([(label, d.model_dump()) for label, d in known.items()])
        try:
            self.rules = Rules(self.labels, conditions)
        except InputError:  # they may overlap only where no two intervals can lie
            self.rules = Rules(self.labels, {k: Condition(v).completed() for k, v in conditions.items()})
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

        self.mirrors = self._mirrors_by_rule() if conditions else self._mirrors_by_name()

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

    def _mirrors_by_rule(self) -> dict[str, str]:
        """Table 6. A label whose mirrored states scatter has no mirror."""
        plain, swapped = self.rules.hard(STATE_ANSWERS), self.rules.hard(mirror_answers(STATE_ANSWERS))
        return {
            label: self.labels[images[0]]
            for index, label in enumerate(self.labels)
            if len(images := np.unique(swapped[plain == index])) == 1
        }

    def _mirrors_by_name(self) -> dict[str, str]:
        """Labels that TB-Dense knows by name mirror as its own do, if the list has the other one."""
        tbdense = _bundled("tbdense")
        meanings = {label: tbdense.phrases.get(spelling(label)) for label in self.labels}
        images = {
            label: [other for other in self.labels if meanings[other] == tbdense.mirrors[meaning]]
            for label, meaning in meanings.items()
            if meaning
        }
        return {VAGUE: VAGUE} | {label: own[0] for label, own in images.items() if len(own) == 1}


def load_scheme(scheme: str | Path | Sequence[str] | Scheme) -> Scheme:
    """A bundled scheme by name, a scheme file, or plain labels: in a list, or with commas between them."""
    if isinstance(scheme, Scheme):
        return scheme
    if not isinstance(scheme, str | Path):
        return _plain(tuple(map(str, scheme)))
    if str(scheme).lower().endswith(".toml"):
        return _read(Path(scheme))
    if "," in str(scheme):
        return _plain(tuple(label for label in str(scheme).split(",") if label.strip()))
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


@cache
def _plain(labels: tuple[str, ...]) -> Scheme:
    """Its name is its labels, so that a file which names it can be read with no more than that."""
    definitions = _named([(label, Label()) for label in labels])
    return Scheme(",".join(definitions | {VAGUE: Label()}).lower(), definitions)


def _read(path: Path) -> Scheme:
    data = read_toml(path)
    listed = data.get("labels")
    is_plain = isinstance(listed, list)
    labels = validate(SchemeFile, data | {"labels": {}} if is_plain else data, path).labels
    try:
        pairs = [(str(name), Label()) for name in listed or ()] if is_plain else list(labels.items())
        return Scheme(path.stem, _named(pairs))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _named(labels: Sequence[tuple[str, Label]]) -> dict[str, Label]:
    """By each label's name in capitals."""
    named: dict[str, Label] = {}
    for text, definition in labels:
        if not (name := spelling(text).upper().replace(" ", "_")) or name in named:
            raise InputError(f"the label {text!r} {'is named twice' if name else 'has no letter or digit'}")
        named[name] = definition
    return named
