"""Who may call: tokens and their collections, and the hosts and origins that requests may name."""

import hashlib
import ipaddress
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from graphrag_assets.errors import UsageError
from graphrag_assets.server.errors import ApiError
from graphrag_assets.settings import check_collection_name

TOKEN, SCOPED_TOKENS = "GRAPHRAG_SERVE_TOKEN", "GRAPHRAG_SERVE_SCOPED_TOKENS"


@dataclass(frozen=True)
class Access:
    """The collections that one caller may read. None means all."""

    collections: frozenset[str] | None = None

    def allows(self, name: str) -> bool:
        return self.collections is None or name in self.collections


EVERYTHING = Access()


@dataclass(frozen=True)
class Policy:
    tokens: Mapping[str, Access] = field(default_factory=dict, repr=False)
    """With none, every caller may read everything."""
    hosts: tuple[str, ...] = ()
    """Names besides localhost by which the server is reached. `*` is any."""
    origins: tuple[str, ...] = ()
    """Other sites whose pages may call it."""
    loopback: bool = True

    def access(self, authorization: str) -> Access:
        if not self.tokens:
            return EVERYTHING
        scheme, _, given = authorization.partition(" ")
        # Comparing digests takes no longer for a guess that is partly right.
        digest = _digest(given.strip())
        for token, access in self.tokens.items():
            if scheme.lower() == "bearer" and _digest(token) == digest:
                return access
        problem = "The token is wrong." if authorization else "This server needs a token."
        raise ApiError(
            401,
            "invalid_api_key",
            f"{problem} Send the header `Authorization: Bearer TOKEN`.",
            {"WWW-Authenticate": "Bearer"},
        )

    def check_host(self, header: str) -> None:
        """Another site can point its own name at this machine. It cannot do that with an address."""
        name = host_name(header)
        if not ({"*", name} & {*self.hosts} or is_loopback(name) or (_address(name) and not self.loopback)):
            raise ApiError(
                403,
                "host_not_allowed",
                f"This server does not answer to the Host {header[:100]!r}. Its operator can allow the name "
                "with --allow-host.",
            )

    def check_origin(self, origin: str, host: str) -> None:
        """A browser names the site whose page sends a request."""
        if origin not in (*self.origins, f"http://{host.lower()}", f"https://{host.lower()}"):
            raise ApiError(
                403,
                "origin_not_allowed",
                f"Pages from the Origin {origin[:100]!r} may not call this server. Its operator can allow "
                "them with --allow-origin.",
            )


def read_policy(address: str, hosts: list[str], origins: list[str]) -> Policy:
    """For a server that will listen on `address`. Tokens come from the environment, which `ps` hides."""
    tokens, loopback = _read_tokens(), is_loopback(address)
    if not tokens and not loopback:
        raise UsageError(
            f"Other machines could reach the server at {address!r}, so it needs a token. Set {TOKEN} to a "
            "long random text, or leave out --host."
        )
    names = [*map(_checked_host, hosts), *filter(None, [host_name(address)])]
    if not tokens and "*" in names:
        raise UsageError(f"--allow-host '*' lets any web page read the index, so it needs {TOKEN}.")
    return Policy(tokens, tuple(names), tuple(map(_checked_origin, origins)), loopback)


def host_name(header: str) -> str:
    """Without its port. Empty if it is no host."""
    try:
        parts = urlsplit(f"//{header}")
    except ValueError:
        return ""
    return (parts.hostname or "").removesuffix(".") if parts.netloc == header and "@" not in header else ""


def is_loopback(name: str) -> bool:
    address = _address(name)
    return address.is_loopback if address else name == "localhost"


def _address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode()).digest()


def _read_tokens() -> dict[str, Access]:
    """No error repeats any part of a variable, which may be a token in the wrong place."""
    scopes: dict[str, set[str]] = {}
    for number, entry in enumerate(os.environ.get(SCOPED_TOKENS, "").split(), 1):
        names, _, token = entry.partition(":")
        try:
            scopes.setdefault(token, set()).update(map(check_collection_name, names.split(",")))
        except UsageError:
            token = ""
        if not token:
            raise UsageError(
                f"Entry {number} of {SCOPED_TOKENS} is not COLLECTION:TOKEN or COLLECTION,COLLECTION:TOKEN. "
                "Put spaces only between entries."
            )
    tokens = {token: Access(frozenset(names)) for token, names in scopes.items()}
    if main := os.environ.get(TOKEN, "").strip():
        if main in tokens:
            raise UsageError(f"{TOKEN} is also in {SCOPED_TOKENS}, so it would read every collection.")
        tokens[main] = EVERYTHING
    if not all(token.isascii() and token.isprintable() for token in tokens):
        raise UsageError(
            f"A token in {TOKEN} or {SCOPED_TOKENS} is not plain ASCII, so no header can hold it."
        )
    return tokens


def _checked_host(given: str) -> str:
    name = host_name(given)
    if not name or ("*" in name and name != "*"):
        raise UsageError(f"--allow-host takes a name such as graphrag.example.com, or '*', not {given!r}.")
    return name


def _checked_origin(given: str) -> str:
    """As a browser writes it."""
    scheme, _, host = given.lower().removesuffix("/").partition("://")
    if not (scheme and host_name(host)) or "*" in host:
        raise UsageError(f"--allow-origin takes a site such as https://chat.example.com, not {given!r}.")
    return f"{scheme}://{host.removesuffix({'http': ':80', 'https': ':443'}.get(scheme, ''))}"
