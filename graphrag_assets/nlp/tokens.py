"""Counting tokens: with tiktoken where its vocabulary can be had, else by a cautious estimate."""

import re
from collections.abc import Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from functools import cache
from threading import Thread
from typing import TYPE_CHECKING, Any

from graphrag_assets.errors import GraphRAGError

if TYPE_CHECKING:
    import tiktoken

ESTIMATE = "estimate"
_DOWNLOAD_SECONDS = 30
_ADOPTED: dict[str, "tiktoken.Encoding"] = {}
# Up to seven Latin letters, three digits, three letters of another alphabet, or any other character.
_PIECE = re.compile(r"[A-Za-z]{1,7}|\d{1,3}|[\u0370-\u06ff]{1,3}|\n+|\s{2,16}|\S")


@dataclass(frozen=True)
class TokenCounter:
    name: str = ESTIMATE
    """A tiktoken encoding, or `estimate`."""

    def count(self, text: str) -> int:
        if self.name == ESTIMATE:
            return len(_PIECE.findall(text))
        return len(_encoding(self.name).encode_ordinary(text))

    def fits(self, text: str, limit: int) -> bool:
        return most_tokens(text) <= limit or self.count(text) <= limit

    def clip(self, text: str, limit: int) -> str:
        """The start of a text, within a number of tokens."""
        text = text[: max(limit, 0) * 16]
        while text and most_tokens(text) > limit and (tokens := self.count(text)) > limit:
            text = text[: len(text) * limit // tokens]
        return text


def most_tokens(text: str) -> int:
    """A bound that spares counting: no token is shorter than a byte."""
    return len(text) if text.isascii() else 4 * len(text)


def counter_for(model: str) -> TokenCounter:
    """The model's own counter, or the estimate if its vocabulary is neither cached nor within reach."""
    from tiktoken.model import encoding_name_for_model

    try:
        name = encoding_name_for_model(model)
    except KeyError:
        name = "o200k_base"
    try:
        _encoding(name)
    except GraphRAGError:
        return TokenCounter()
    return TokenCounter(name)


def vocabulary_of(counter: TokenCounter) -> dict[str, Any] | None:
    """For a worker, which may have neither tiktoken's cache nor a way to fill it."""
    if counter.name == ESTIMATE:
        return None
    encoding = _encoding(counter.name)
    parts = ("pat_str", "mergeable_ranks", "special_tokens")
    return {"name": counter.name} | {part: getattr(encoding, f"_{part}") for part in parts}


def adopt_vocabulary(vocabulary: Mapping[str, Any]) -> None:
    import tiktoken

    _ADOPTED[vocabulary["name"]] = tiktoken.Encoding(**vocabulary)
    # The encoder has made its own copy, and this one takes 20 MB.
    vocabulary["mergeable_ranks"].clear()


@cache
def _encoding(name: str) -> "tiktoken.Encoding":
    import tiktoken

    if name in _ADOPTED:
        return _ADOPTED[name]
    loaded: Future[tiktoken.Encoding] = Future()

    def load() -> None:
        try:
            loaded.set_result(tiktoken.get_encoding(name))
        except Exception as error:
            loaded.set_exception(error)

    # tiktoken's download has no time limit, and a firewall that drops packets would hang it.
    Thread(target=load, daemon=True).start()
    try:
        return loaded.result(_DOWNLOAD_SECONDS)
    except Exception as error:
        raise GraphRAGError(
            f"This collection counts tokens with {name}, whose vocabulary cannot be loaded "
            f"({type(error).__name__}). Set TIKTOKEN_CACHE_DIR to a folder that holds it."
        ) from None
