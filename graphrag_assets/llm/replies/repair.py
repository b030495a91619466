r"""Finding the JSON in what a model wrote, amid chat, fences and reasoning, and repairing it.

json-repair fixes the syntax of each whole value. Given the reply as it is, it would also close one that was
cut off, take a draft in the reasoning for the answer, and read the `\t` of `\theta` as a tab.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

_STRING = re.compile(r'"(?:[^"\\]|\\.)*"', re.DOTALL)
_TAG = "(?i:think|thinking|thoughts?|reasoning|reflection|scratchpad)"
_REASONING_END = re.compile(rf"</{_TAG}>")
_OPENING = re.compile(rf"""(?:\[\s*)?\{{\s*(?:["']|\w+\s*:)|<(?P<closes>/)?(?P<tag>{_TAG})>""")
_STRUCTURE = re.compile(rf"{_STRING.pattern}|[{{}}\[\]]|{_REASONING_END.pattern}", re.DOTALL)
_ELIDED = re.compile(rf"(?P<string>{_STRING.pattern})|(?<=[\[,])\s*(?:…|\.{{3}})(?=\s*[\]}}])", re.DOTALL)
_FENCE = re.compile(r"\A\s*```\w*|```\s*\Z")
_ESCAPE = re.compile(r"\\(?:u[0-9a-fA-F]{4}|.)", re.DOTALL)
# The LaTeX commands that start like \n, \r or \t. Each must be a whole word.
_COMMAND = re.compile(
    r"""\\(?:
        nabla | natural | ncong | n[ew]arrow | neg | neq | new(?:command|line|page|theorem) | n[gl]eq | ngtr
      | no(?:indent|limits|number|tin) | not(?=[\\=]) | norm(?=\{) | nsu[bp]seteq | nu(?!\.\w)
      | n(?:left|right|Left|Right)arrow
      # These may also be a new line and a word, which seldom follow a space.
      | (?<=[\ $]\\)n(?:e|i|exists|less|mid|parallel|sim)(?=[\ \\])
      | rangle | rbrace | rbrack | rceil | rfloor | rho | right(?:arrow|harpoon\w+|leftharpoons)? | rm
      | r[vV]ert | rtimes | renewcommand
      | tanh? | tau | text(?:bf|it|rm|sc|sf|tt|style|su[bp]\w+|color|degree|width)? | tfrac | therefore
      | theta | tilde | times | tiny | to | top | triangle\w* | tr | tt | [rt][a-z]+(?=\{)
    )(?![^\W\d_])""",
    re.VERBOSE,
)
_DRIVE = re.compile(r"\b[C-H]:\\(?:[rt][a-z]|n\w+\\[a-z])")
_FOLDERS = re.compile(r"(?:[\w:.~%-]+|\\)\\")
_RUN = re.compile(r"\S+")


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
    return _STRING.sub(lambda string: _escape_backslashes(string[0]), text) if "\\" in text else text


def _decoded(text: str) -> Any:
    return json.loads(text, strict=False, object_pairs_hook=_with_repeated_keys)


def _with_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A list that is given twice under one key keeps the items of both."""
    joined: dict[str, Any] = {}
    for key, value in pairs:
        earlier = joined.get(key)
        joined[key] = earlier + value if isinstance(earlier, list) and isinstance(value, list) else value
    return joined


def _escape_backslashes(string: str) -> str:
    """A JSON string, as written, with the backslashes doubled that were meant as text."""
    if "\\" not in string:
        return string
    is_careless = _has_bad_escape(string)
    return _RUN.sub(lambda run: _escape_run(string, run, is_careless), string)


def _escape_run(string: str, run: re.Match[str], is_careless: bool) -> str:
    is_path = bool(_FOLDERS.match(run[0].lstrip('"(')) and _has_bad_escape(run[0])) or bool(
        _DRIVE.search(run[0])
    )

    def doubled(escape: re.Match[str]) -> str:
        at = run.start() + escape.start()
        is_text = _is_bad(escape) or bool(_COMMAND.match(string, at))
        if escape[0][1] in "nrt" and string[at + 2 : at + 3].islower() and string[at - 1] not in ".,;!?":
            is_text |= is_path or (is_careless and escape[0][1] == "r")
        return "\\" + escape[0] if is_text else escape[0]

    # A backslash that ends the run stands before a blank, as LaTeX's own space does.
    ends_open = (len(run[0]) - len(run[0].rstrip("\\"))) % 2
    return _ESCAPE.sub(doubled, run[0]) + "\\" * ends_open


def _has_bad_escape(text: str) -> bool:
    return any(map(_is_bad, _ESCAPE.finditer(text)))


def _is_bad(escape: re.Match[str]) -> bool:
    r"""JSON has no such escape, or it is the \b of \beta: nobody means a backspace or a form feed there."""
    if escape[0][1] in "bf":
        return escape.string[escape.end() : escape.end() + 1].isalpha()
    return len(escape[0]) == 2 and escape[0][1] not in '"\\/nrt'
