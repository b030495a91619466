"""Base64 and minified script: text that costs many tokens and names nothing."""

import re

_ALPHABET = "A-Za-z0-9+/_-"
# One long run, or the lines of 60 characters and more that mail and PEM files wrap it into.
_ENCODED = re.compile(
    rf"(?<![{_ALPHABET}])[{_ALPHABET}]{{60,}}+(?:(?:\s++|\\n)[{_ALPHABET}]{{60,}}+)*+"
    rf"(?:\r?\n[{_ALPHABET}]++(?==|\r?$))?=*",
    re.MULTILINE,
)
_SHORTEST_ENCODED, _SHORTEST_MINIFIED, _SHORTEST_MINIFIED_ALONE = 120, 250, 100
_CAPITAL, _SMALL = re.compile("[A-Z]"), re.compile("[a-z]")
# What JavaScript and CSS look like without their blanks. Data, formulas and addresses have little of it.
_SCRIPT = re.compile(
    r"\)[{;]|[;}](?:var|let|const|if|for|return|function|else|case)\b|function[(*]"
    r"|=>|&&|\|\|(?=[a-z(!])|[!=]==(?=[\w\"'])"
    r"|[,;{(][A-Za-z_$][\w$.]*+=|\.[A-Za-z_$][\w$]*+\(|[{;,][A-Za-z_$-][\w$-]*+:(?!//)\S"
)
_LATEX = re.compile(r"\\[A-Za-z]{2,}[{_^(]")
_BLANK_OUTSIDE_WORDS = re.compile(r"[^\w\s] | [^\w\s]")
_FEWEST_LETTERS = 8


def is_noise(text: str) -> bool:
    """Whether a text unit holds nothing but base64 or minified script."""
    return bool(text) and not without_noise(text)


def without_noise(text: str) -> str:
    """The text around any base64 and minified script. It is empty if only scraps would be left."""
    rest = without_base64(text)
    lines = rest.split("\n")
    shortest = _SHORTEST_MINIFIED if len(lines) > 1 else _SHORTEST_MINIFIED_ALONE
    if any(len(line) >= shortest and _is_minified(line) for line in lines):
        # Short lines go too, since a text unit begins and ends anywhere in a script's lines.
        rest = "\n".join(line for line in lines if not _is_minified(line))
    if rest == text:
        return text
    return rest.strip() if sum(map(str.isalpha, rest)) >= _FEWEST_LETTERS else ""


def without_base64(text: str) -> str:
    if max(map(len, text.split()), default=0) < 60:
        return text
    return _ENCODED.sub(lambda run: " " if _is_encoded(run[0]) else run[0], text)


def _is_encoded(run: str) -> bool:
    """Checksums, figures and gene sequences have letters of one case, and paths have few capitals."""
    if len(run) < _SHORTEST_ENCODED:
        return False
    capitals, small = len(_CAPITAL.findall(run)), len(_SMALL.findall(run))
    is_filler = run.count("A") + run.count("/") > 0.6 * len(run)  # The bytes 0 and 255
    return is_filler or (capitals > 0.25 * len(run) and small > 0.03 * len(run))


def _is_minified(line: str) -> bool:
    if line.count(" ") >= 0.12 * len(line):
        return False
    marks = len(_SCRIPT.findall(line)) - len(_LATEX.findall(line))
    # A person puts blanks around operators and after commas. A minifier leaves them only in strings.
    blanks = len(_BLANK_OUTSIDE_WORDS.findall(line))
    return 80 * marks > len(line) and blanks < marks
