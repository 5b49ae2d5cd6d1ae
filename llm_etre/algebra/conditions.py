"""Conditions on points, such as `ss < and (ee > or ee =)`, and their soft logic (section 4.5)."""

import ast
import re
from collections.abc import Callable
from functools import reduce

import numpy as np

from llm_etre.algebra.points import INTERVAL_RELATIONS, POINTS, Array
from llm_etre.errors import InputError

# Each comparison as a formula of Q1 and Q2.
_COMPARISONS: dict[str, Callable[[Array, Array], Array]] = {
    "<=": lambda q1, q2: 1 - q2,
    ">=": lambda q1, q2: 1 - q1,
    "<": lambda q1, q2: q1 * (1 - q2),
    ">": lambda q1, q2: (1 - q1) * q2,
    "=": lambda q1, q2: (1 - q1) * (1 - q2),
    "?": lambda q1, q2: q1 * q2,
}
_IN_WORDS = {
    "<=": "{} no later than {}",
    ">=": "{} no earlier than {}",
    "<": "{} before {}",
    ">": "{} after {}",
    "=": "{} just when {}",
    "?": "it is open whether {} before {}",
}
_VERBS = {"s": "starts", "e": "ends"}
_ATOM = re.compile(rf"\b({'|'.join(POINTS)})\s*({'|'.join(map(re.escape, _COMPARISONS))})")


class Condition:
    def __init__(self, text: str) -> None:
        self.text = " ".join(text.split())
        lowered = self.text.lower()
        self.points = frozenset(point for point, _ in _ATOM.findall(lowered))
        # With its atoms quoted, a condition has Python's grammar. It is parsed, never executed.
        try:
            if not re.fullmatch(r"(?:and|or|not|[() ])*", _ATOM.sub(" ", lowered)):
                raise SyntaxError
            self._truth = _compile(ast.parse(_ATOM.sub(r" '\1\2' ", lowered).strip(), mode="eval").body)
        except SyntaxError:
            raise InputError(
                f"cannot read the condition {text!r}; join a point pair ({', '.join(POINTS)}) and a "
                f"comparison ({' '.join(_COMPARISONS)}) with and, or, not, as in 'ss < and ee >='"
            ) from None

    def truth(self, answers: Array) -> Array:
        """(..., 4, 2) -> (...). Answers of 0 and 1 give hard logic."""
        return self._truth(answers)

    def in_words(self, first: str, second: str) -> str:
        """`es <` reads "`first` ends before `second` starts"."""

        def words(atom: re.Match[str]) -> str:
            return _IN_WORDS[atom[2]].format(
                f"{first} {_VERBS[atom[1][0]]}", f"{second} {_VERBS[atom[1][1]]}"
            )

        return _ATOM.sub(words, re.sub(r"\bnot\b", "it is not so that", self.text.lower()))

    def completed(self) -> str:
        """With what it implies about two intervals' starts and ends: `es <` gives `ss <`, `ee <`."""
        signs = np.array(sorted(INTERVAL_RELATIONS))
        holding = signs[self.truth(np.stack([signs < 0, signs > 0], -1) * 1.0) > 0]
        if re.search(r"\?|not", self.text.lower()):  # it speaks of unknown orders, which imply nothing
            return self.text
        symbols = {(-1,): "<", (0,): "=", (1,): ">", (-1, 0): "<=", (0, 1): ">="}
        found = {point: tuple(np.unique(holding[:, POINTS.index(point)])) for point in ("ss", "ee")}
        implied = [f"{point} {symbols[own]}" for point, own in found.items() if own in symbols]
        parts = [f"({self.text})"] if "or" in self.text.lower() else self.text.split(" and ")
        return " and ".join(dict.fromkeys([*parts, *implied]))


def _compile(node: ast.expr) -> Callable[[Array], Array]:
    match node:
        case ast.Constant(value=str(atom)) if _ATOM.fullmatch(atom):
            point, compare = POINTS.index(atom[:2]), _COMPARISONS[atom[2:]]
            return lambda answers: compare(answers[..., point, 0], answers[..., point, 1])
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            inner = _compile(operand)
            return lambda answers: 1 - inner(answers)
        case ast.BoolOp(op=operator, values=values):
            parts = [_compile(value) for value in values]
            join = (lambda a, b: a * b) if isinstance(operator, ast.And) else (lambda a, b: a + b - a * b)
            return lambda answers: reduce(join, (part(answers) for part in parts))
    raise SyntaxError
