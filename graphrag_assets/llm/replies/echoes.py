"""Noticing when a weak model repeats its prompt's worked example as if it were the user's text."""

import re
from functools import cache

from rapidfuzz import fuzz

from graphrag_assets.nlp.lexicon import is_common

_EXAMPLE = re.compile(r"^Example\b.*?(?=^<!-- input -->|\Z)", re.MULTILINE | re.DOTALL)
_NAME = re.compile(r"(?<=\w )[A-Z][a-z]{4,}")
_SENTENCE = re.compile(r'"((?:[^"\s]+ ){5,}[^"\s]+)"')
_STEM = re.compile(r"\b\w{4,5}")
_ALIKE = 70


def is_echo(told: str, prompt: str, material: str) -> bool:
    """Whether `told` holds a name or a sentence of the prompt's example, which the material does not."""
    names, sentences = _example(prompt)
    if any(name in told and name.lower() not in material.lower() for name in names):
        return True
    for sentence in sentences:
        if fuzz.ratio(told, sentence) >= _ALIKE:
            # A true sentence may have the example's shape, but not words that only the example has.
            shared = _stems(told) & _stems(sentence)
            if len(shared - _stems(material)) >= 2:
                return True
    return False


def _stems(text: str) -> set[str]:
    return set(_STEM.findall(text.lower()))


@cache
def _example(prompt: str) -> tuple[set[str], list[str]]:
    example = "".join(_EXAMPLE.findall(prompt))
    return {name for name in _NAME.findall(example) if not is_common(name.lower())}, _SENTENCE.findall(
        example
    )
