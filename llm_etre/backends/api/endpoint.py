"""Where a model's requests go, and which key may go with them."""

import ipaddress
import os
import re
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from llm_etre._util.files import config_file
from llm_etre._util.settings import Settings, read_toml, validate
from llm_etre.backends.settings import Access
from llm_etre.errors import InputError

OPENAI = "https://api.openai.com/v1"
SHORTEST_SECRET = 8  # local servers take stand-ins such as "none", which replies may contain

Origin = tuple[str, str, int]  # scheme, host, port


class Host(Settings):
    key_env: str | None = None


@dataclass(frozen=True)
class Endpoint:
    url: str
    is_own: bool  # the one that the user's OPENAI_* variables are meant for
    key: str | None = field(repr=False)

    @property
    def is_openai(self) -> bool:
        return origin(self.url) == origin(OPENAI)

    @property
    def is_loopback(self) -> bool:
        return _is_loopback(origin(self.url)[1])

    @property
    def proxy(self) -> str | None:
        """The environment's. A local server's text never goes through one."""
        from urllib.request import getproxies, proxy_bypass

        parts, proxies = urlsplit(self.url), getproxies()
        proxy = proxies.get(parts.scheme) or proxies.get("all")
        if not proxy or self.is_loopback or proxy_bypass(parts.netloc):
            return None
        scheme, _, address = proxy.rpartition("://")
        # GNOME writes socks:// for version 5.
        scheme = {"": "http", "socks": "socks5"}.get(scheme.lower(), scheme.lower())
        if scheme not in ("http", "https", "socks5", "socks5h"):
            raise InputError(f"the environment names a {scheme} proxy; use one that speaks HTTP or SOCKS5")
        return f"{scheme}://{address}"

    def redact(self, text: str) -> str:
        return text.replace(self.key, "[key]") if self.key and len(self.key) >= SHORTEST_SECRET else text


def resolve_endpoint(base_url: str | None, access: Access) -> Endpoint:
    default = os.environ.get("OPENAI_BASE_URL") or OPENAI
    url = (base_url or default).strip().rstrip("/").removesuffix("/chat/completions")
    place = origin(url)
    path = config_file("hosts.toml")
    tables = read_toml(path) if path.is_file() else {}
    hosts = [
        validate(Host, table, f"{path}: {name}") for name, table in tables.items() if _names(name, place)
    ]

    is_default = place == origin(default)
    allowed = not access.is_for_file or any(_names(name, place, True) for name in access.allowed_hosts or ())
    if not (allowed or is_default or hosts or _is_loopback(place[1])):
        raise InputError(
            f"this experiment would send your text to {url}, which you have not named; "
            f"if you trust it, add --allow-host {urlsplit(url).netloc}, or list it in {path}"
        )

    is_own = is_default or place == origin(OPENAI)
    variable = next((host.key_env for host in hosts if host.key_env), "OPENAI_API_KEY" if is_own else "")
    key = (access.api_key or os.environ.get(variable) or "").strip()
    if not re.fullmatch(r"[!-~]*", key):
        raise InputError(f"the key for {url} holds a space or a character that no key has; copy it again")
    return Endpoint(url, is_own, key or None)


def origin(url: str) -> Origin:
    """Only plain URLs pass, so that this parser and the HTTP client's cannot disagree on the host."""
    if re.search(r"[@?#]", url):
        raise InputError(
            "a base URL cannot hold a user, a password or a query; for Azure, end it in /openai/v1"
        )
    try:
        if not re.fullmatch(
            r"https?://([\w.-]+|\[[\da-f:]+\])(:\d+)?(/[!-~]*)?", url, re.ASCII | re.IGNORECASE
        ):
            raise ValueError
        parts = urlsplit(url)
        return parts.scheme, parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80)
    except ValueError:
        raise InputError(f"{url!r} is not a base URL; write one such as http://localhost:8000/v1") from None


def _names(name: str, place: Origin, any_scheme: bool = False) -> bool:
    """A bare host means https, so that a file cannot make its key travel in the clear."""
    schemes = ("https", "http") if any_scheme else ("https",)
    return place in ([origin(name)] if "://" in name else [origin(f"{s}://{name}") for s in schemes])


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
