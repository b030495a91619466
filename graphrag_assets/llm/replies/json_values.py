"""Finding the JSON in what a model wrote, amid chat, fences and reasoning."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from graphrag_assets.llm.replies.backslashes import escape_backslashes

_STRING = re.compile(r'"(?:[^"\\]|\\.)*"', re.DOTALL)
_TAG = "(?i:think|thinking|thoughts?|reasoning|reflection|scratchpad)"
_REASONING_END = re.compile(rf"</{_TAG}>")
_OPENING = re.compile(rf"""(?:\[\s*)?\{{\s*(?:["']|\w+\s*:)|<(?P<closes>/)?(?P<tag>{_TAG})>""")
_STRUCTURE = re.compile(rf"{_STRING.pattern}|[{{}}\[\]]|{_REASONING_END.pattern}", re.DOTALL)
_ELIDED = re.compile(rf"(?P<string>{_STRING.pattern})|(?<=[\[,])\s*(?:…|\.{{3}})(?=\s*[\]}}])", re.DOTALL)
_FENCE = re.compile(r"\A\s*```\w*|```\s*\Z")


def json_values(content: str) -> list[Any]:
    """Each outermost object, or list of objects, outside the reasoning. Nothing if one was cut off."""
    with suppress(ValueError, RecursionError):
        return [_decoded(_escaped(_FENCE.sub("", content)))]
    return list(_repaired(_escaped(text) for text in _balanced(content)))


def _balanced(content: str) -> list[str]:
    found: list[str] = []
    position = 0
    while opening := _OPENING.search(content, position):
        position = opening.end()
        if opening["closes"]:
            # Some servers put the opening tag in the prompt, so all that came before was reasoning.
            found = []
        elif opening["tag"]:
            if (end := content.find(f"</{opening['tag']}>", position)) >= 0:
                position = end + len(opening[0]) + 1
        elif closing := _closing(content, opening.start()):
            found.append(content[opening.start() : closing])
            position = closing
        elif reasoning_end := _REASONING_END.search(content, position):
            position = reasoning_end.start()
        else:
            return []
    return found


def _closing(content: str, start: int) -> int | None:
    depth = 0
    for token in _STRUCTURE.finditer(content, start):
        if token[0].startswith("</"):
            return None
        depth += (token[0] in "{[") - (token[0] in "}]")
        if depth == 0:
            return token.end()
    return None


def _repaired(texts: Iterator[str]) -> Iterator[Any]:
    for text in texts:
        try:
            yield _decoded(text)
        except ValueError:
            import json_repair

            yield json_repair.loads(
                _ELIDED.sub(lambda match: match["string"] or "", text), skip_json_loads=True
            )


def _escaped(text: str) -> str:
    return _STRING.sub(lambda string: escape_backslashes(string[0]), text) if "\\" in text else text


def _decoded(text: str) -> Any:
    return json.loads(text, strict=False, object_pairs_hook=_with_repeated_keys)


def _with_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A list that is given twice under one key keeps the items of both."""
    joined: dict[str, Any] = {}
    for key, value in pairs:
        earlier = joined.get(key)
        joined[key] = earlier + value if isinstance(earlier, list) and isinstance(value, list) else value
    return joined
