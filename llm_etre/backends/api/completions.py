"""A chat completion's JSON as replies."""

import re
from dataclasses import dataclass
from typing import Any

from llm_etre.backends.api.dialect import Body, token_limit
from llm_etre.backends.estimates import BYTES_A_TOKEN, TOKENS_A_MESSAGE, estimate_tokens
from llm_etre.backends.money import CACHE_WRITE_FACTOR, Price
from llm_etre.backends.protocol import Reply, Request
from llm_etre.predictions import Status

KEPT_TOKENS = 16  # a closed answer stands at the start
LEAST_LOGPROB = -20  # this also drops the placeholder -9999
# A prompt was cut if the server counts this much less than we do, both as a share and in tokens.
CUT_SHARE, CUT_TOKENS = 0.6, 200


@dataclass(frozen=True)
class Completion:
    replies: list[Reply]  # by the choices' index; the first carries the prompt's tokens and the cost
    cost: float
    ran_out_thinking: bool


def read_completion(
    data: Any,
    request: Request,
    samples: int,
    price: Price | None,
    *,
    seconds: float,
    factor: float,
    note: str,
) -> Completion:
    """Raises ValueError if `data` is no completion: the SDK checks nothing under status 200."""
    try:
        choices = sorted(data["choices"], key=lambda choice: choice.get("index") or 0)[:samples]
        read = [_read_choice(choice) for choice in choices]
        usage = data.get("usage") or {}
        reported = int(usage.get("prompt_tokens") or 0)
        prompt = reported or estimate_tokens(request.messages)
        lengths = [len(text.encode(errors="replace")) // BYTES_A_TOKEN + 1 for _, text, _ in read]
        completion = int(usage.get("completion_tokens") or sum(lengths))
        details = usage.get("prompt_tokens_details") or {}
        cached, written = (int(details.get(key) or 0) for key in ("cached_tokens", "cache_write_tokens"))
        reasoned = bool((usage.get("completion_tokens_details") or {}).get("reasoning_tokens")) or any(
            choice["message"].get("reasoning")
            or choice["message"].get("reasoning_content")
            or "<think>" in text
            for choice, (_, text, _) in zip(choices, read, strict=True)
        )
        if not read:
            raise ValueError
    except (LookupError, TypeError, AttributeError):
        raise ValueError from None

    cost = price.cost(prompt, completion, min(cached, prompt), written) * factor if price else None
    expected = _tokens_if_cut(request, reported)
    shares = [completion * length // sum(lengths) for length in lengths]
    shares[0] += completion - sum(shares)
    replies = []
    for number, ((status, text, tokens), share) in enumerate(zip(read, shares, strict=True)):
        problem = _PROBLEMS.get(status, "")
        if expected:
            status = Status.TOO_LONG
            problem = (
                f"the server read {reported} tokens of a prompt of about {expected}; raise its context size"
            )
        replies.append(
            Reply(
                status,
                text,
                tokens=tokens,
                prompt_tokens=0 if number else prompt,
                completion_tokens=share,
                seconds=round(seconds / len(read), 6),
                cost=0.0 if number and price else cost,
                note=note,
                problem=problem,
                cacheable=not expected,
            )
        )
    return Completion(replies, cost or 0.0, reasoned and any(s is Status.TRUNCATED for s, _, _ in read))


def worst_cost(body: Body, request: Request, price: Price | None) -> float:
    """No tokenizer makes more than a token of a byte."""
    if price is None:
        return 0.0
    prompt = sum(len(text.encode()) + 2 * TOKENS_A_MESSAGE for _, text in request.messages)
    return price.cost(prompt * CACHE_WRITE_FACTOR, token_limit(body) * body.get("n", 1))


def note_on(body: Body) -> str:
    return "" if "temperature" in body else "ran at the server's own temperature"


_PROBLEMS = {
    Status.TRUNCATED: "the reply reached its token limit",
    Status.REFUSED: "the model refused",
    Status.FILTERED: "the server's content filter stopped the reply",
}


def _tokens_if_cut(request: Request, reported: int) -> int:
    """The prompt's likely length if the server reports far less, and otherwise 0."""
    # Characters, not bytes: other scripts take several bytes a character, but no more tokens for it.
    expected = sum(len(text) for _, text in request.messages) // 4
    if expected - reported > CUT_TOKENS:  # a run of one character, such as a rule, is few tokens
        expected = sum(len(re.sub(r"(.)\1{3,}", r"\1", text)) for _, text in request.messages) // 4
    return expected if 0 < reported < min(expected * CUT_SHARE, expected - CUT_TOKENS) else 0


def _read_choice(choice: Any) -> tuple[Status, str, list[tuple[str, dict[str, float]]]]:
    message, finish = choice["message"], choice.get("finish_reason")
    text = message.get("content") or ""
    if isinstance(text, list):
        text = "".join(part["text"] for part in text if part.get("type") == "text")
    if not isinstance(text, str) or finish in ("error", "abort"):
        raise ValueError
    if message.get("refusal"):
        return Status.REFUSED, str(message["refusal"]), []
    status = {"length": Status.TRUNCATED, "content_filter": Status.FILTERED}.get(finish, Status.OK)
    tokens = []
    for step in ((choice.get("logprobs") or {}).get("content") or ())[:KEPT_TOKENS]:
        options = [*(step.get("top_logprobs") or ()), step] if step.get("top_logprobs") else []
        likely = {o["token"]: o["logprob"] for o in options if (o.get("logprob") or 0) > LEAST_LOGPROB}
        tokens.append((step["token"], {token: round(value or 0, 5) for token, value in likely.items()}))
    return status, text, tokens
