"""How a model asks for steps: lines such as `[step] search {"question": "..."}` in place of an answer."""

import json
import re
from collections.abc import Iterable
from itertools import chain, pairwise
from typing import Any, NamedTuple

from graphrag_assets.evidence.marks import MARK
from graphrag_assets.evidence.pointers import pointers

# After a name or a bracket it is an index, as in `losses[step]`.
_STEP_MARK = re.compile(r"(?<![\w\])])\[step\]", re.IGNORECASE)
_STEP = re.compile(rf"{_STEP_MARK.pattern}[:*` ]+(?P<tool>\w{{1,40}})", re.IGNORECASE)
_UNFINISHED = re.compile(
    r"\[(?:s|st|ste|step|step\][:*` ]*|k|ke|kee|keep|keep\][:\d ,–-]*)?\Z", re.IGNORECASE
)
# A model may end its answer as it was told to end its steps.
_STRAY_KEEP = re.compile(r"(?<![\w\])])\[keep\]:? *\d(?:[\d ,–-]*\d)?", re.IGNORECASE)
_KEEP = re.compile(r"\[(?:keep\]:?|cite:)([\d ,.–-]+)", re.IGNORECASE)
_HELD_OPENING = 300
"""In characters. A model may say what it will do before its steps, so an opening without a citation waits."""
_LONGEST_ARGUMENTS = 4000
"""In characters. Every later prompt repeats them."""
_FORM = 'Write a step on one line, as [step] TOOL {"argument": "value"}, with valid JSON.'


class Call(NamedTuple):
    """A step as the model asked for it."""

    tool: str
    arguments: dict[str, Any]
    error: str = ""
    """Why it cannot be read."""


def without_steps(text: str) -> str:
    """With a space in whatever would pass for a step, if the model were to quote it on one line."""
    return _STEP_MARK.sub(lambda step: f"[ {step[0][1:]}", text)


class StepReader:
    """It lets an answer through as it arrives, and holds back a reply that asks for steps."""

    def __init__(self, tools: Iterable[str]) -> None:
        names = "|".join(tools)
        # Models that were trained on another syntax for tools fall back into it.
        self._other_syntax = re.compile(
            rf"\W*(?:json\W*)?(?:step\]|keep\]|tool_calls?\b|(?:{names})(?:\s*\{{|\(\s*(?:[\"'{{]|\w+=))"
            rf'|"(?:tool|name|step)"\s*:\s*"(?:{names})")'
        )
        self.restart()

    def restart(self) -> None:
        self._reply, self._shown = "", 0

    @property
    def has_steps(self) -> bool:
        # An answer may open with code that looks like a call, but it then cites its source.
        is_attempt = self._other_syntax.match(self._reply) and not MARK.search(self._reply)
        return bool(is_attempt or _STEP.search(self._reply, self._shown))

    @property
    def calls(self) -> list[Call]:
        steps = [*_STEP.finditer(self._reply)]
        ends = pairwise([*(step.start() for step in steps), len(self._reply)])
        calls = [
            _call(step["tool"].lower(), self._reply[step.end() : end])
            for step, (_, end) in zip(steps, ends, strict=True)
        ]
        return calls or [Call("", {}, _FORM)]

    @property
    def kept(self) -> list[int]:
        """The numbers of the records that the model wants to be shown again."""
        return [pointer.record for pointer in pointers(", ".join(_KEEP.findall(self._reply)))]

    def feed(self, piece: str) -> str:
        """The next part of the reply that is an answer."""
        self._reply += piece
        if not (self._shown or len(self._reply) > _HELD_OPENING or MARK.search(self._reply)):
            return ""
        unfinished = _UNFINISHED.search(self._reply, self._shown)
        return self._release(unfinished.start() if unfinished else len(self._reply))

    def finish(self) -> str:
        return self._release(len(self._reply))

    def _release(self, end: int) -> str:
        if self.has_steps:
            return ""
        start, self._shown = self._shown, end
        strays = [match.span() for match in _STRAY_KEEP.finditer(self._reply, start, end)]
        edges = [start, *chain.from_iterable(strays), end]
        return "".join(self._reply[first:last] for first, last in zip(edges[::2], edges[1::2], strict=True))


def _call(tool: str, rest: str) -> Call:
    """`rest` is what follows the tool's name, up to the next step."""
    rest = rest.lstrip(" :*`(")
    if not (opening := re.match(r"\s*(?:```\w*\s*)?(?=\{)", rest)):
        return Call(tool, {}, _FORM if rest.partition("\n")[0].strip(" )`\r") else "")
    try:
        arguments, _ = json.JSONDecoder().raw_decode(rest[opening.end() :][:_LONGEST_ARGUMENTS])
        # Half of a surrogate pair, or NaN, could not be sent on.
        json.dumps(arguments, ensure_ascii=False, allow_nan=False).encode()
    except (ValueError, RecursionError):
        return Call(tool, {}, _FORM)
    return Call(tool, arguments)
