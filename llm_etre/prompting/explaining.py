"""How a prediction came about, as text."""

from collections.abc import Sequence
from textwrap import indent

from llm_etre.annotations import PassageResult
from llm_etre.predictions import Exchange, Prediction


def explain(prediction: Prediction, gold: str | None = None) -> str:
    pair = prediction.pair
    lines = [f'== {pair.document.id}: "{pair.first.text}" and "{pair.second.text}" ({prediction.method})']
    lines += _lines(prediction.exchanges)
    lines.append("-- result")
    if prediction.relations:
        lines.append("points: " + ", ".join(f"{point} {r}" for point, r in prediction.relations.items()))
    if prediction.probabilities:
        lines.append(
            "labels: " + ", ".join(f"{name} {p:.3f}" for name, p in prediction.probabilities.items())
        )
    lines.append(f"rule: {prediction.reason}")
    lines.append(
        f"label: {prediction.label or 'none'} ({prediction.status})" + (f"; gold: {gold}" if gold else "")
    )
    return "\n".join(lines) + "\n"


def explain_passage(document: str, passage: PassageResult) -> str:
    attempts = (line for exchange in passage.exchanges for line in _lines([exchange]))
    return "\n".join([f"== {document}", *attempts, *filter(None, [passage.problem])]) + "\n"


def _lines(exchanges: Sequence[Exchange]) -> list[str]:
    sampled = any(exchange.sample for exchange in exchanges)
    lines, shown = [], set()
    for exchange in exchanges:
        lines.append(f"-- {exchange.question}" + (f", sample {exchange.sample + 1}" if sampled else ""))
        if exchange.messages not in shown:
            shown.add(exchange.messages)
            lines += [f"{role}:\n{indent(text, '    ')}" for role, text in exchange.messages]
        if exchange.reasoning:
            lines.append(f"reasoning:\n{indent(exchange.reasoning, '    ')}")
        if exchange.reply is not None:
            lines.append(f"reply:\n{indent(exchange.reply, '    ')}")
        if exchange.probabilities:
            lines.append(
                "scores: " + ", ".join(f"{name} {p:.3f}" for name, p in exchange.probabilities.items())
            )
        lines.append(f"answer: {exchange.answer or f'none ({exchange.status})'}")
    return lines
