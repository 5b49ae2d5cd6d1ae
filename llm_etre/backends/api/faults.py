"""What a failed call means: try again, give up on this request, or stop the run."""

import json
import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from enum import Enum, auto
from typing import cast

from llm_etre.predictions import Status

LONGEST_WAIT = 900  # seconds; a server that asks for more has a quota that is spent

_QUOTA = re.compile(r"insufficient_quota|credit_balance_exhausted|_(?:spend|usage)_limit_exceeded$")
_DAILY = re.compile(r"per[ _]?day", re.IGNORECASE)
_TOO_LONG = re.compile(
    r"context[ _](?:length|size|window)|maximum (?:model|context) length|(?:prompt|input) is too long",
    re.IGNORECASE,
)
_OUT_OF_TOKENS = re.compile(r"could not finish the message|output limit was reached", re.IGNORECASE)
_FLAGGED = re.compile(r"\bflagged\b|\bmoderation\b", re.IGNORECASE)
# A 403 with none of these words is about one request: its text, or a field such as `logprobs`.
_NO_ACCESS = re.compile(r"\bkey\b|api.?key|credential|authenticat|access to|region|country", re.IGNORECASE)


class Kind(Enum):
    TRANSIENT = auto()
    UNREACHABLE = auto()  # transient too, but a sign that the server is down
    RATE_LIMIT = auto()
    REJECTED = auto()  # this request fails for good, unless the server's dialect is the cause
    FATAL = auto()  # so would every other request


class Fault(Exception):
    def __init__(
        self,
        kind: Kind,
        message: str,
        *,
        status: Status = Status.ERROR,
        parameter: str = "",
        retry_after: float = 0.0,
        maybe_billed: bool = False,
    ) -> None:
        super().__init__(message)
        self.kind, self.status, self.parameter = kind, status, parameter
        self.retry_after, self.maybe_billed = retry_after, maybe_billed
        self.code = 0  # the HTTP status, if the server answered


def http_fault(code: int, text: str, headers: Mapping[str, str]) -> Fault:
    """`text` is the body, with the key already taken out. Under status 200, it is an error or no reply."""
    error = _error_object(text)
    if code == 200 and error.get("code") in range(400, 600):  # OpenRouter's, once it has sent its headers
        code = cast(int, error["code"])
    fault = _classify(code, text, error, headers)
    fault.code = code
    return fault


def _classify(code: int, text: str, error: Mapping[str, object], headers: Mapping[str, str]) -> Fault:
    metadata = error.get("metadata")
    upstream = metadata.get("raw") if isinstance(metadata, dict) else None  # what OpenRouter's provider said
    detail = " ".join(f"{error.get('message') or text} {upstream or ''}".split())
    detail = re.sub(r"\b(?:sk-[\w*.-]{4,}|\w+\*{4,}\w+)", "[key]", detail)[
        :300
    ]  # servers quote parts of keys
    message = (
        f"the server answered {code}: {detail}" if code != 200 else f"the server sent no reply: {detail}"
    )
    names = [str(error.get(key)) for key in ("type", "code")]
    wait = _retry_after(headers)

    is_daily = code == 429 and _DAILY.search(text)
    if code == 402 or is_daily or wait > LONGEST_WAIT or any(_QUOTA.search(name) for name in names):
        return Fault(Kind.FATAL, f"the quota is spent; {message}")
    if code == 429:
        return Fault(Kind.RATE_LIMIT, message, retry_after=wait)
    is_flagged = code == 403 and _FLAGGED.search(detail)
    if is_flagged or {"content_filter", "content_policy_violation", "invalid_prompt"} & set(names):
        return Fault(Kind.REJECTED, message, status=Status.FILTERED)
    if code == 400 and _OUT_OF_TOKENS.search(detail):
        return Fault(Kind.REJECTED, message, status=Status.TRUNCATED)
    if code == 413 or _TOO_LONG.search(" ".join([detail, *names])):
        return Fault(Kind.REJECTED, message, status=Status.TOO_LONG)
    is_barred = code == 403 and _NO_ACCESS.search(detail) and "logprobs" not in detail
    if code == 401 or is_barred or "invalid_api_key" in names:
        return Fault(Kind.FATAL, f"the key is missing or refused; {message}")
    if code in (404, 405) or 300 <= code < 400 or "model_not_found" in names:
        return Fault(Kind.FATAL, f"check the model's name and the base URL; {message}")
    if code in (200, 408, 409) or code >= 500:
        return Fault(Kind.TRANSIENT, message, retry_after=wait, maybe_billed=code == 200 and not error)
    return Fault(Kind.REJECTED, message, parameter=str(error.get("param") or ""))


def _error_object(text: str) -> Mapping[str, object]:
    try:
        body = json.loads(text)
        body = body[0] if isinstance(body, list) else body
        error = body.get("error") or body
    except (ValueError, LookupError, AttributeError):
        return {}
    return error if isinstance(error, dict) else {"message": error}


def _retry_after(headers: Mapping[str, str]) -> float:
    for name, scale in (("retry-after-ms", 1e-3), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            return seconds if math.isfinite(seconds := float(headers[name]) * scale) else 0.0
    with suppress(KeyError, ValueError):
        return parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    return 0.0
