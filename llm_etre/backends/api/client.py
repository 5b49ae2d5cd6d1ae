"""The openai client, set up to send only what this endpoint may see and to fail in our terms."""

import asyncio
import json
import os
import re
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from functools import cache
from typing import Any

import aiohttp
import httpx2
import openai
import tenacity
from socksio import SOCKSError

from llm_etre.backends.api.endpoint import Endpoint
from llm_etre.backends.api.faults import Fault, Kind, http_fault
from llm_etre.backends.settings import ModelSettings
from llm_etre.errors import first_line

CONNECT_SECONDS = 10
ATTEMPTS = 12
FIRST_WAIT = 0.25
# Rate limits are mostly counted by the minute.
LONGEST_WAITS = {Kind.TRANSIENT: 8.0, Kind.UNREACHABLE: 8.0, Kind.RATE_LIMIT: 60.0}
LONGEST_WAIT_UNSEEN = 0.5  # for a server that has never answered: its URL is more likely wrong
_NEVER_SENT = (
    *(aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.ClientHttpProxyError),
    *(httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError, SOCKSError),
)
_certificates = cache(httpx2.create_ssl_context)  # reading them takes longer than a local call


class Client:
    def __init__(self, endpoint: Endpoint, settings: ModelSettings) -> None:
        self._endpoint, self._settings = endpoint, settings
        self.has_answered = False
        self.redact = endpoint.redact
        size, trusted, proxy = settings.concurrency, _certificates(), endpoint.proxy
        self._is_socks = bool(proxy and proxy.startswith("socks"))
        timeout = httpx2.Timeout(None, connect=CONNECT_SECONDS)
        self._http = openai.DefaultAsyncHttpxClient(
            verify=trusted, proxy=proxy, trust_env=False, follow_redirects=False, timeout=timeout
        )
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=size, keepalive_timeout=4, ssl=trusted),
            cookie_jar=aiohttp.DummyCookieJar(),
            proxy=proxy,
            timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS),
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
            timeout=timeout,
            default_headers=headers,
            http_client=self._http,
        )
        for name, value in {**self.sdk.auth_headers, **self.sdk.default_headers}.items():
            self._session.headers.popall(name, None)
            if isinstance(value, str):
                self._session.headers[name] = value
        self._chat_url = str(self.sdk.base_url.join("chat/completions"))

    async def aclose(self) -> None:
        await self._session.close()
        await self.sdk.close()

    async def chat(self, body: dict[str, Any]) -> str:
        """With the SDK's headers, but past its layers, which take most of a call's processor time."""
        # A redirect would take the text to a host that nobody named.
        url, data = self._chat_url, json.dumps(body).encode()
        headers: Mapping[str, str]
        async with self.faults():
            if self._is_socks:  # which aiohttp does not speak
                reply = await self._http.post(url, content=data, headers=dict(self._session.headers))
                status, headers, content = reply.status_code, reply.headers, reply.content
            else:
                async with self._session.post(url, data=data, allow_redirects=False) as response:
                    status, headers, content = response.status, response.headers, await response.read()
        text = self.redact(content.decode(errors="replace"))
        if status != 200:
            raise http_fault(status, text, headers)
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
        except (openai.APIConnectionError, httpx2.HTTPError, aiohttp.ClientError, SOCKSError) as error:
            causes: list[BaseException] = [error]
            while causes[-1].__cause__:
                causes.append(causes[-1].__cause__)
            never_sent = any(isinstance(cause, _NEVER_SENT) for cause in causes)
            cause = re.sub(r"://\S*@", "://", first_line(causes[-1]))  # a proxy's password
            message = self.redact(f"the connection to {url} failed: {cause}")
            raise Fault(
                Kind.UNREACHABLE if never_sent else Kind.TRANSIENT, message, maybe_billed=not never_sent
            ) from None
        except TimeoutError:
            message = f"timeout: {url} gave no whole reply in {self._settings.timeout:g} s"
            raise Fault(Kind.TRANSIENT, message, maybe_billed=True) from None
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
