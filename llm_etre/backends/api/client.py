"""The openai client, set up to send only what this endpoint may see and to fail in our terms."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

import httpx2
import openai
import tenacity

from llm_etre.backends.api.endpoint import Endpoint
from llm_etre.backends.api.faults import Fault, Kind, http_fault
from llm_etre.backends.settings import ModelSettings
from llm_etre.errors import first_line

TIMEOUT = httpx2.Timeout(None, connect=10)
ATTEMPTS = 12
FIRST_WAIT = 0.25
# Rate limits are mostly counted by the minute.
LONGEST_WAITS = {Kind.PASSING: 8.0, Kind.UNREACHABLE: 8.0, Kind.RATE_LIMIT: 60.0}
LONGEST_WAIT_UNSEEN = 0.5  # for a server that has never answered: its URL is more likely wrong


class Client:
    def __init__(self, endpoint: Endpoint, settings: ModelSettings) -> None:
        self._endpoint, self._settings = endpoint, settings
        self.has_answered = False
        self.redact = endpoint.redact
        size = settings.concurrency
        self._http = openai.DefaultAioHttpClient(
            limits=httpx2.Limits(max_connections=size, max_keepalive_connections=size, keepalive_expiry=4),
            follow_redirects=False,  # a redirect would take the text to a host that nobody named
            trust_env=not endpoint.is_loopback,  # and so would a proxy
        )
        # Left alone, the SDK sends its environment's key, organisation and headers to any host.
        ambient = [
            line.partition(":")[0].strip() for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").split("\n")
        ]
        withheld = (
            [] if endpoint.is_own else ["OpenAI-Organization", "OpenAI-Project", *filter(None, ambient)]
        )
        headers: Any = dict.fromkeys(withheld, openai.omit)
        if any(name.lower() == "authorization" for name in withheld):
            headers = {name: v for name, v in headers.items() if name.lower() != "authorization"}
            headers["Authorization"] = f"Bearer {endpoint.key or 'none'}"
        self.sdk = openai.AsyncOpenAI(
            api_key=endpoint.key or "none",
            admin_api_key="",
            base_url=endpoint.url,
            max_retries=0,  # tenacity alone retries
            timeout=TIMEOUT,
            default_headers=headers,
            http_client=self._http,
        )
        headers = {
            name.lower(): value
            for name, value in {**self.sdk.auth_headers, **self.sdk.default_headers}.items()
        }
        self._chat: dict[str, Any] = {
            "url": self.sdk.base_url.join("chat/completions"),
            "headers": httpx2.Headers(
                {name: value for name, value in headers.items() if isinstance(value, str)}
            ),
            "extensions": {"timeout": TIMEOUT.as_dict()},
        }

    async def chat(self, body: dict[str, Any]) -> str:
        """Straight onto the client's transport: working out its URL and headers anew is half of a call."""
        async with self.faults():
            response = await self._http.send(httpx2.Request("POST", json=body, **self._chat))
        text = self.redact(response.text)
        if response.status_code != 200:
            raise http_fault(response.status_code, text, response.headers)
        return text

    @asynccontextmanager
    async def faults(self) -> AsyncIterator[None]:
        """Limits the whole call: the SDK's timeout is for each read, which a trickle outlives."""
        url = self._endpoint.url
        try:
            async with asyncio.timeout(self._settings.timeout):
                yield
        except openai.APIStatusError as error:
            self.has_answered = True
            text = self.redact(error.response.text)
            raise http_fault(error.status_code, text, error.response.headers) from None
        except TimeoutError:
            message = f"timeout: {url} gave no whole reply in {self._settings.timeout:g} s"
            raise Fault(Kind.PASSING, message, maybe_billed=True) from None
        except (openai.APIConnectionError, httpx2.HTTPError) as error:
            cause: BaseException = error
            never_sent = False
            while cause.__cause__:
                cause = cause.__cause__
                never_sent |= (
                    "Connector" in type(cause).__name__ or "ConnectionTimeout" in type(cause).__name__
                )
            message = self.redact(f"the connection to {url} failed: {first_line(cause)}")
            raise Fault(
                Kind.UNREACHABLE if never_sent else Kind.PASSING, message, maybe_billed=not never_sent
            ) from None
        self.has_answered = True

    def retrying(self, sleep: Callable[[float], Any] = asyncio.sleep) -> tenacity.AsyncRetrying:
        return tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception(lambda e: isinstance(e, Fault) and e.kind in LONGEST_WAITS),
            stop=tenacity.stop_after_attempt(ATTEMPTS),
            wait=self._wait,
            sleep=sleep,
            reraise=True,
        )

    def _wait(self, state: tenacity.RetryCallState) -> float:
        fault = state.outcome.exception() if state.outcome else None
        assert isinstance(fault, Fault)
        unseen = fault.kind is Kind.UNREACHABLE and not self.has_answered
        longest = self._settings.max_wait or (LONGEST_WAIT_UNSEEN if unseen else LONGEST_WAITS[fault.kind])
        if fault.retry_after > 0:  # the server knows best; jitter only keeps the retries apart
            return fault.retry_after + tenacity.wait_random(0, min(FIRST_WAIT, longest))(state)
        return tenacity.wait_random_exponential(FIRST_WAIT, longest)(state)
