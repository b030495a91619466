"""Where calls go and with which credentials. No host is ever a fallback for another."""

import os
import subprocess
import threading
from contextlib import suppress
from dataclasses import dataclass, field, replace
from urllib.parse import urlsplit

from graphrag_assets.errors import GraphRAGError, UsageError, fix
from graphrag_assets.settings import LAST_BUILD, Settings

_OPENAI = "https://api.openai.com/v1"
_AZURE_KEY = "AZURE_OPENAI_API_KEY"
_TOKEN = "AZURE_OPENAI_AD_TOKEN"
_TOKEN_COMMAND = "AZURE_OPENAI_AD_TOKEN_COMMAND"
_EMBEDDING_KEY = "EMBEDDING_API_KEY"
_COMMAND_SECONDS = 60
_tokens: dict[str, str] = {}
_fetching = threading.Lock()


@dataclass(frozen=True)
class Endpoint:
    url: str = field(repr=False)
    key: str = field(repr=False)
    azure_version: str | None = None
    key_source: str = "OPENAI_API_KEY"
    """The variable that the key came from."""
    token_command: str = field(default="", repr=False)

    @property
    def shown(self) -> str:
        """The URL without its query, which may hold a key."""
        return self.url.partition("?")[0]

    @property
    def address(self) -> str:
        """What tells one endpoint from another."""
        return self.shown.rstrip("/")

    @property
    def has_token(self) -> bool:
        return self.key_source in (_TOKEN, _TOKEN_COMMAND)

    @property
    def is_azure(self) -> bool:
        has_credential = self.has_token or self.key_source == _AZURE_KEY
        return bool(self.azure_version) or has_credential or _host(self.url).endswith(".azure.com")

    def renewed(self) -> "Endpoint":
        """With another token than it has. The command runs once, however many calls found theirs expired."""
        with _fetching:
            if _tokens.get(self.token_command, self.key) == self.key:
                _tokens[self.token_command] = _fetch_token(self.token_command)
            return replace(self, key=_tokens[self.token_command])


class EndpointMoved(UsageError):
    """The environment names another endpoint than the one that the user chose for the collection."""


def endpoint_for(settings: Settings, embeddings: bool = False) -> Endpoint:
    """The endpoint that the settings name, or else the environment's, if it is the collection's."""
    endpoint = _named(settings, embeddings)
    if embeddings and settings.embedding_base_url:
        is_foreign = _foreign_shell(settings, "embedding_base_url", endpoint)
        return _keyless(endpoint, "embedding_base_url") if is_foreign else endpoint
    # An embedder with no URL of its own goes where the chat model goes.
    model = settings.main_chat_model or settings.embedding_model or ""
    if settings.base_url:
        if not (shell := _foreign_shell(settings, "base_url", endpoint)):
            return endpoint
        if model in settings.record.endpoints:
            return _keyless(endpoint, "base_url")
        raise EndpointMoved(
            f"This collection remembers base_url = {endpoint.address}, but the environment names {shell}. "
            f"Nothing was sent to {model}. " + fix("To say where it is served, pass {base_url=URL}.")
        )
    if (chosen := settings.record.endpoints.get(model, endpoint.address)) != endpoint.address:
        raise EndpointMoved(
            f"This collection calls {model} at {chosen}, but the environment names {endpoint.address}. "
            f"Nothing was sent. "
            + fix("Correct the environment, or to send the documents' text there, pass {base_url=URL}.")
        )
    return endpoint


def environment_address(settings: Settings) -> str:
    """Where the environment alone would send calls, or "" if nowhere."""
    with suppress(UsageError):
        return _named(settings.model_copy(update={"base_url": None}), False).address
    return ""


def _foreign_shell(settings: Settings, setting: str, endpoint: Endpoint) -> str | None:
    """What the environment names, if its key cannot be meant for the URL that the collection remembers."""
    then = settings.record.key_endpoints.get(setting)
    if then is None or settings.origin_of(setting) != LAST_BUILD or endpoint.key_source == _EMBEDDING_KEY:
        return None
    now = environment_address(settings)
    return now if now not in ("", then, endpoint.address) else None


def _keyless(endpoint: Endpoint, setting: str) -> Endpoint:
    source = (
        f"the environment: its key is for another endpoint, so it was not sent. Name {setting} to send it"
    )
    return Endpoint(endpoint.url, "", endpoint.azure_version, source)


def _named(settings: Settings, embeddings: bool) -> Endpoint:
    url, azure, version = (
        _variable("OPENAI_BASE_URL"),
        _variable("AZURE_OPENAI_ENDPOINT"),
        settings.azure_api_version,
    )
    # The variable may add a query, which the setting cannot hold.
    if settings.base_url and url.partition("?")[0].rstrip("/") != settings.base_url.rstrip("/"):
        url = settings.base_url
    azure_source = next(filter(_variable, (_TOKEN_COMMAND, _AZURE_KEY, _TOKEN)), None)
    source = "OPENAI_API_KEY"
    if embeddings and settings.embedding_base_url:
        at_azure = _host(settings.embedding_base_url) == _host(azure)
        if azure_source and (at_azure or (version and azure_source == _AZURE_KEY)):
            source = azure_source
        url, version = settings.embedding_base_url, None
        source = _EMBEDDING_KEY if _variable(_EMBEDDING_KEY) else source
    elif version:
        url, source = url if settings.base_url else azure or url, azure_source or source
        if not url:
            raise UsageError("azure_api_version is set, but AZURE_OPENAI_ENDPOINT is not.")
    elif url:
        if azure_source and (_host(url) == _host(azure) or _host(url).endswith(".azure.com")):
            source = azure_source
    elif azure:
        if not azure_source:
            raise UsageError(
                f"AZURE_OPENAI_ENDPOINT is set, but none of {_AZURE_KEY}, {_TOKEN} and {_TOKEN_COMMAND}. "
                f"Set one, or to call OpenAI instead, set OPENAI_BASE_URL={_OPENAI}."
            )
        url, source = _azure_v1(azure), azure_source
    elif stray := azure_source or next(filter(_variable, ["OPENAI_API_BASE"]), None):
        raise UsageError(
            f"{stray} is set, so OpenAI may not be the host that you mean. Set AZURE_OPENAI_ENDPOINT or "
            f"OPENAI_BASE_URL, which for OpenAI is {_OPENAI}."
        )
    if source == _TOKEN_COMMAND:
        return _checked(Endpoint(url, "", version, source, _variable(source)))
    if not url and not _variable(source):
        raise UsageError("A model is named, but no endpoint. Set OPENAI_API_KEY, OPENAI_BASE_URL or both.")
    return _checked(Endpoint(url or _OPENAI, _variable(source), version, source))


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip()


def _host(url: str) -> str:
    try:
        return urlsplit(url).netloc.lower()
    except ValueError:
        return ""


def _azure_v1(url: str) -> str:
    address, mark, query = url.partition("?")
    resource = address.rstrip("/").removesuffix("/v1").removesuffix("/openai")
    return f"{resource}/openai/v1{mark}{query}"


def _checked(endpoint: Endpoint) -> Endpoint:
    if not (endpoint.url.startswith(("http://", "https://")) and _host(endpoint.url)):
        raise UsageError(
            "The endpoint's URL must start with http:// or https:// and a host. "
            "Check base_url, OPENAI_BASE_URL, AZURE_OPENAI_ENDPOINT or embedding_base_url."
        )
    if "@" in _host(endpoint.url):
        raise UsageError("The endpoint's URL holds a user name or password. Give the key as OPENAI_API_KEY.")
    if not (endpoint.key.isascii() and endpoint.key.isprintable()):
        raise UsageError(f"The API key holds a character that no key has. Check {endpoint.key_source}.")
    return endpoint


def _fetch_token(command: str) -> str:
    try:
        done = subprocess.run(
            command,
            shell=True,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_COMMAND_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise GraphRAGError(f"{_TOKEN_COMMAND} gave no token in {_COMMAND_SECONDS} s.") from None
    if done.returncode:
        said = " ".join(done.stderr.decode(errors="replace").split())[:300]
        raise GraphRAGError(f"{_TOKEN_COMMAND} failed with exit code {done.returncode}. {said}".strip())
    if len(words := done.stdout.split()) != 1 or not words[0].isascii():
        raise GraphRAGError(f"{_TOKEN_COMMAND} must print a token and nothing else.")
    return words[0].decode()
