"""The request fields that one server takes. Learnt from its replies, never from a model's name."""

import json
import math
import os
import re
from collections.abc import Sequence
from typing import Any

from llm_etre._util.progress import say
from llm_etre.backends.api.faults import Fault
from llm_etre.backends.estimates import estimate_tokens
from llm_etre.backends.protocol import Message, Request
from llm_etre.backends.settings import THINKING_TOKENS, ModelSettings

Body = dict[str, Any]
TOP_LOGPROBS, FEW_LOGPROBS = 10, 5  # the second is the most that Azure and newer OpenAI models give
MAX_SAMPLES = 128
CACHEABLE_TOKENS = 1024
_TOKEN_FIELDS = ("max_tokens", "max_completion_tokens")
_MENTIONS = {
    "temperature": r"\btemperature\b",
    "logprobs": r"log_?probs|log probabilities",
    "seed": r"\bseed\b",
    "prompt_cache_breakpoint": r"prompt_cache_breakpoint",
    "response_format": r"response_format|json[_ ]schema|structured output",
    "n": r"(?<![\w\\])(?:n|n_cmpl)\b|\bcandidate",
}
_GREATEST = re.compile(r"(?:or equal to|at most|max(?:imum)?|<=|between \d+ and|\[\d+,)\D{0,20}(\d+)")


class Dialect:
    def __init__(self, settings: ModelSettings, is_openai: bool) -> None:
        self._settings = settings
        # Ollama and older llama.cpp ignore the new name silently; those that want it say so.
        self._token_field: str = settings.token_field or _TOKEN_FIELDS[is_openai]
        self._token_field_is_settled = settings.token_field is not None
        self._omitted: set[str] = set(settings.omit)
        if not (is_openai if settings.cache_breakpoint is None else settings.cache_breakpoint):
            self._omitted.add("prompt_cache_breakpoint")
        self.max_samples = 1 if "n" in self._omitted else MAX_SAMPLES
        self._top_logprobs = TOP_LOGPROBS
        self.has_reasoned = False
        self.thinking_tokens = 0  # on top of each request's limit
        self._overrun = 0  # the tokens that a sample may be billed for beyond its limit
        self.queue_tokens: float = math.inf  # the most prompt tokens that one batch may hold

    def body(self, request: Request, samples: int, shared: Sequence[Message] = ()) -> Body:
        """`shared` is the start of every prompt in the call."""
        messages: list[Body] = [{"role": role, "content": text} for role, text in request.messages]
        if shared and "prompt_cache_breakpoint" not in self._omitted:
            last, start = messages[len(shared) - 1], shared[-1][1]
            rest = last["content"][len(start) :]
            last["content"] = [
                {"type": "text", "text": start, "prompt_cache_breakpoint": {"mode": "explicit"}}
            ]
            last["content"] += [{"type": "text", "text": rest}] * bool(rest)
        body = {"model": self._settings.name, "messages": messages}
        body[self._token_field] = request.max_tokens + self.thinking_tokens  # type: ignore[assignment]
        optional: Body = {"temperature": request.temperature, "seed": request.seed}
        # Some models reject even n=1, and None would be sent as null.
        optional |= {"n": samples if samples > 1 else None, "logprobs": request.logprobs or None}
        if request.schema:
            schema = {"name": "reply", "strict": True, "schema": json.loads(request.schema)}
            optional["response_format"] = {"type": "json_schema", "json_schema": schema}
        optional = {
            key: value for key, value in optional.items() if value is not None and key not in self._omitted
        }
        if "logprobs" in optional:
            optional["top_logprobs"] = self._top_logprobs
        return body | optional | self._settings.extra

    def learn(self, body: Body, fault: Fault) -> bool:
        """Adapt to a rejection of `body`. True if the request is worth sending again."""
        complaint = f"{fault.parameter} {fault}"
        sent = next(name for name in _TOKEN_FIELDS if name in body)
        if sent in complaint and re.search(
            r"support|unrecogni|unknown|extra|instead|permitted", complaint, re.I
        ):
            if not self._token_field_is_settled:
                self._token_field, self._token_field_is_settled = _TOKEN_FIELDS[sent == "max_tokens"], True
            return sent != self._token_field
        if self._lower_top_logprobs(body, complaint):
            return True
        has_parts = any(isinstance(message["content"], list) for message in body["messages"])
        fields = [
            name for name in _MENTIONS if name in body or (name == "prompt_cache_breakpoint" and has_parts)
        ]
        # The field that the server names outright goes before any that its message mentions.
        for text in (fault.parameter, complaint):
            for name in fields:
                if name not in self._settings.extra and re.search(_MENTIONS[name], text):
                    return self._drop(name, body, complaint)
        return False

    def billable_tokens(self, body: Body) -> int:
        """The most completion tokens that `body` is expected to be billed for."""
        return int((token_limit(body) + self._overrun) * body.get("n", 1))

    def learn_usage(self, billed: int, limit: int, has_reasoned: bool) -> None:
        """`billed` is for one sample. Some servers do not count thinking against the limit."""
        self.has_reasoned |= has_reasoned
        if billed > limit:
            self._overrun = max(self._overrun, 2 * (billed - limit), THINKING_TOKENS * has_reasoned)

    def make_room_for_thinking(self) -> bool:
        """Raise the limit of all later requests. False if the user has set that limit."""
        if self._settings.max_tokens or self._settings.reasoning is not None:
            return False
        if not self.thinking_tokens:
            say(f"{self._settings.model} reasons first, so its replies get {THINKING_TOKENS} more tokens")
        self.thinking_tokens = THINKING_TOKENS
        return True

    def _lower_top_logprobs(self, body: Body, complaint: str) -> bool:
        if "top_logprobs" not in body or "top_logprobs" in self._settings.extra:
            return False
        stated = _GREATEST.search(complaint) if "logprobs" in complaint else None
        greatest = int(stated[1]) if stated else FEW_LOGPROBS if "top_logprobs" in complaint else 0
        if is_lower := 0 < greatest < body["top_logprobs"]:
            self._top_logprobs = min(self._top_logprobs, greatest)
        return is_lower

    def _drop(self, name: str, body: Body, complaint: str) -> bool:
        if name == "n":  # llama.cpp takes as many as it has slots
            self.max_samples = min(self.max_samples, body["n"] // 2)
        elif name == "temperature" and re.search(r"between|maximum|range|less than|at most", complaint):
            return False  # the value is wrong, and the user should hear of it
        elif name not in self._omitted:
            self._omitted.add(name)
            say(f"{self._settings.model} does not take {name}, so it is left out", warn=True)
        return True


def token_limit(body: Body) -> int:
    return int(body.get("max_tokens") or body["max_completion_tokens"])


def shared_start(requests: Sequence[Request]) -> Sequence[Message]:
    """The messages, the last maybe in part, that start every prompt, if a cache would keep so many."""
    low, high = min(r.messages for r in requests), max(r.messages for r in requests)
    shared = []
    for (role, one), (other_role, other) in zip(low, high, strict=False):
        common = one if one == other else os.path.commonprefix([one, other]).rpartition("\n")[0]  # noqa: RUF071
        if role == other_role and common:
            shared.append((role, common))
        if (role, one) != (other_role, other):
            break
    return shared if len(requests) > 1 and estimate_tokens(shared) >= CACHEABLE_TOKENS else ()
