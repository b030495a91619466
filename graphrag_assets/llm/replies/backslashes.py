r"""Telling JSON's escapes from the backslashes that a model left unescaped: `\theta` is no tab."""

import re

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


def escape_backslashes(string: str) -> str:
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
