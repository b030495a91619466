"""Reading what a model wrote: JSON amid chat, fences and reasoning, or plain prose."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated

from pydantic import BeforeValidator, ValidationError

from graphrag_assets.llm.faults import Unreadable
from graphrag_assets.llm.task import ReplyT

_STRING = re.compile(r'"(?:[^"\\]|\\.)*"', re.DOTALL)
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|[bf][a-z]|.)", re.DOTALL)
_DOUBTFUL_ESCAPE = re.compile(r"\\[bf][a-z]")
_OPENING = re.compile(r"""\{\s*(?:["']|\w+\s*:)|</think>""")
_STRUCTURE = re.compile(rf"{_STRING.pattern}|[{{}}\[\]]|</think>", re.DOTALL)


def _as_text(value: object) -> object:
    if isinstance(value, str):
        # A lone surrogate is valid JSON, and cannot be stored.
        return value.encode(errors="replace").decode().strip()
    return "" if value is None else str(value) if isinstance(value, int | float) else value


Text = Annotated[str, BeforeValidator(_as_text)]
"""A string in a reply, where a sloppy model may put null or a number."""


def parse_reply(content: str, reply: type[ReplyT]) -> ReplyT:
    """The last whole JSON object of the right shape that follows any reasoning."""
    if not _DOUBTFUL_ESCAPE.search(content):
        with suppress(ValidationError):
            return reply.model_validate_json(content)
    problem = "it holds no whole JSON object"
    for candidate in reversed(_objects(content)):
        for value in _readings(candidate):
            try:
                return reply.model_validate(value)
            except ValidationError as error:
                first = error.errors()[0]
                problem = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
                break
    raise Unreadable(f"the reply is not what was asked for ({problem})")


def without_reasoning(content: str, prompt: str) -> str:
    """Prose without a leading reasoning block. Tags that the prompt holds too may be quoted text."""
    opened = content.lstrip().startswith("<think>")
    if opened or ("</think>" in content and "</think>" not in prompt):
        return content.partition("</think>")[2].lstrip()
    return content


def _objects(content: str) -> list[str]:
    """The outermost balanced objects after the last `</think>` that is not inside one."""
    found: list[str] = []
    position = 0
    while opening := _OPENING.search(content, position):
        if opening[0] == "</think>":
            found, position = [], opening.end()
        elif end := _closing(content, opening.start()):
            found.append(content[opening.start() : end])
            position = end
        else:
            # Unbalanced: either a draft inside the reasoning, or a reply that was cut off.
            position = content.find("</think>", opening.end())
            if position < 0:
                return []
    return found


def _closing(content: str, start: int) -> int | None:
    depth = 0
    for token in _STRUCTURE.finditer(content, start):
        if token[0] == "</think>":
            return None
        depth += (token[0] in "{[") - (token[0] in "}]")
        if depth == 0:
            return token.end()
    return None


def _readings(candidate: str) -> Iterator[object]:
    if "\\" in candidate:
        candidate = _STRING.sub(lambda string: _escape_backslashes(string[0]), candidate)
    try:
        yield json.loads(candidate, strict=False)
    except RecursionError:
        return
    except ValueError:
        import json_repair

        yield json_repair.loads(candidate, skip_json_loads=True)


def _escape_backslashes(string: str) -> str:
    r"""One bad escape (C:\data, \frac) shows that the string's other backslashes (\new) are text too."""
    if all(
        len(escape) == 5 or (len(escape) == 1 and escape in '"\\/nrtbf') for escape in _ESCAPE.findall(string)
    ):
        return string
    return _ESCAPE.sub(lambda escape: escape[0] if escape[1] in '"\\' else "\\" + escape[0], string)
