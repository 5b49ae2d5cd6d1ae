"""A chat completion's JSON as replies."""

import re
from dataclasses import dataclass, replace
from typing import Any

from llm_etre.backends.api.faults import Fault
from llm_etre.backends.estimates import BYTES_A_TOKEN, estimate_tokens
from llm_etre.backends.money import BATCH_FACTOR, Price
from llm_etre.backends.protocol import Reply, Request
from llm_etre.predictions import UNANSWERED, Status

KEPT_TOKENS = 16  # a closed answer stands at the start
LEAST_LOGPROB = -20  # this also drops the placeholder -9999
# A prompt was cut if the server counts this much less than we do, both as a share and in tokens.
CUT_SHARE, CUT_TOKENS = 0.6, 200
EMPTY = "the server sent an empty reply, and no reason"
RAN_OUT_THINKING = "the reply reached its token limit, which counts the model's reasoning; raise max_tokens"
_PROBLEMS = {
    Status.TRUNCATED: "the reply reached its token limit",
    Status.REFUSED: "the model refused",
    Status.FILTERED: "the server's content filter stopped the reply",
}


@dataclass(frozen=True)
class Call:
    """What was sent, as far as reading the answer depends on it."""

    request: Request
    samples: int
    token_limit: int
    default_temperature: bool
    price: Price | None
    is_batch: bool = False


@dataclass(frozen=True)
class Completion:
    replies: list[Reply]  # by the choices' index; the first carries the prompt's tokens and the cost
    cost: float = 0.0
    has_reasoned: bool = False
    billed: int = 0  # the completion tokens of an average sample, as the server reports them


def read_completion(data: Any, call: Call, seconds: float = 0.0) -> Completion:
    """Raises ValueError if `data` is no completion: the SDK checks nothing under status 200."""
    try:
        choices = sorted(data["choices"], key=lambda choice: choice.get("index") or 0)[: call.samples]
        read = [_read_choice(choice) for choice in choices]
        usage = data.get("usage") or {}
        reported = int(usage.get("prompt_tokens") or 0)
        billed, thinking = _completion_tokens(usage)
        details = usage.get("prompt_tokens_details") or {}
        cached, written = (int(details.get(key) or 0) for key in ("cached_tokens", "cache_write_tokens"))
        model, fingerprint = (str(data.get(key) or "") for key in ("model", "system_fingerprint"))
        if not read:
            raise ValueError
    except (LookupError, TypeError, AttributeError):
        raise ValueError from None

    prompt = reported or estimate_tokens(call.request.messages)
    cached = min(cached, prompt)
    lengths = [len(f"{r.reasoning}{r.text}".encode(errors="replace")) // BYTES_A_TOKEN + 1 for r in read]
    completion = billed or sum(lengths)
    shares = [completion * length // sum(lengths) for length in lengths]
    shares[0] += completion - sum(shares)
    factor = BATCH_FACTOR if call.is_batch else 1
    cost = call.price.cost(prompt, completion, cached, written) * factor if call.price else None
    reasoned = bool(thinking) or any(r.reasoning or "<think>" in (r.text or "") for r in read)
    is_spent = reasoned and billed == call.token_limit * len(read)
    expected = _tokens_if_cut(call.request, reported)
    replies = []
    for number, (reply, share) in enumerate(zip(read, shares, strict=True)):
        status, problem = reply.status, _PROBLEMS.get(reply.status, "")
        if status is Status.OK and not (reply.text or "").strip():
            status, problem = (Status.TRUNCATED if is_spent else Status.ERROR), EMPTY
        if status is Status.TRUNCATED and reasoned:
            problem = RAN_OUT_THINKING
        if expected:
            status = Status.TOO_LONG
            problem = (
                f"the server read {reported} tokens of a prompt of about {expected}; raise its context size"
            )
        replies.append(
            replace(
                reply,
                status=status,
                problem=problem,
                cacheable=status not in UNANSWERED,
                prompt_tokens=0 if number else prompt,
                cached_tokens=0 if number else cached,
                completion_tokens=share,
                seconds=0.0 if call.is_batch else max(round(seconds / len(read), 6), 1e-6),
                cost=0.0 if number and call.price else cost,
                served_model=model,
                fingerprint=fingerprint,
                default_temperature=call.default_temperature,
            )
        )
    return Completion(replies, cost or 0.0, reasoned, billed // len(read))


def out_of_tokens(call: Call) -> Completion:
    """What OpenAI's 400 for a spent limit stands for. It names no usage, so the whole limit counts."""
    tokens = call.token_limit * call.samples
    usage = {"completion_tokens": tokens, "completion_tokens_details": {"reasoning_tokens": tokens}}
    choices = [{"message": {}, "finish_reason": "length"}] * call.samples
    return read_completion({"choices": choices, "usage": usage}, call)


def failed_reply(fault: Fault, problem: str = "") -> Reply:
    return Reply(fault.status, problem=problem or str(fault), cacheable=fault.status is Status.FILTERED)


def _completion_tokens(usage: Any) -> tuple[int, int]:
    """Those that are billed, and the thinking among them."""
    shown, prompt, total = (int(usage.get(f"{key}_tokens") or 0) for key in ("completion", "prompt", "total"))
    thinking = int((usage.get("completion_tokens_details") or {}).get("reasoning_tokens") or 0)
    # OpenAI counts thinking as completion tokens. Gemini counts it only in the total.
    hidden = max(total - prompt - shown, 0) if prompt and total else thinking * (thinking > shown)
    return shown + hidden, max(thinking, hidden if "completion_tokens" in usage else 0)


def _tokens_if_cut(request: Request, reported: int) -> int:
    """The prompt's likely length if the server reports far less, and otherwise 0."""
    # Characters, not bytes: other scripts take several bytes a character, but no more tokens for it.
    expected = sum(len(text) for _, text in request.messages) // 4
    if expected - reported > CUT_TOKENS:  # a run of one character, such as a rule, is few tokens
        expected = sum(len(re.sub(r"(.)\1{3,}", r"\1", text)) for _, text in request.messages) // 4
    return expected if 0 < reported < min(expected * CUT_SHARE, expected - CUT_TOKENS) else 0


def _read_choice(choice: Any) -> Reply:
    finish = choice.get("finish_reason")
    # Gemini leaves the message out where thinking or its filter left nothing to say.
    message = choice.get("message") or {} if finish in ("length", "content_filter") else choice["message"]
    text = message.get("content") or ""
    reasoning = str(message.get("reasoning") or message.get("reasoning_content") or "")
    if isinstance(text, list):
        reasoning = reasoning or "".join(_text_of(part.get("thinking") or "") for part in text)  # Mistral's
        text = _text_of(text)
    if not isinstance(text, str) or finish in ("error", "abort"):
        raise ValueError
    if message.get("refusal"):
        return Reply(Status.REFUSED, str(message["refusal"]), reasoning=reasoning)
    status = {"length": Status.TRUNCATED, "content_filter": Status.FILTERED}.get(finish, Status.OK)
    tokens = []
    for step in ((choice.get("logprobs") or {}).get("content") or ())[:KEPT_TOKENS]:
        options = [*(step.get("top_logprobs") or ()), step] if step.get("top_logprobs") else []
        likely = {o["token"]: o["logprob"] for o in options if (o.get("logprob") or 0) > LEAST_LOGPROB}
        tokens.append((step["token"], {token: round(value or 0, 5) for token, value in likely.items()}))
    return Reply(status, text, tokens=tokens, reasoning=reasoning)


def _text_of(parts: Any) -> str:
    return parts if isinstance(parts, str) else "".join(p["text"] for p in parts if p.get("type") == "text")
