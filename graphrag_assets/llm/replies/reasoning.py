"""Telling a model's prose from the reasoning that it wrote between tags."""

import re

_NAMES = "think|thinking|reasoning|thought"
_TAG = re.compile(rf"<(/?)({_NAMES})>", re.IGNORECASE)
_UNFINISHED_TAG = re.compile(r"</?[A-Za-z]{0,9}\Z")


def without_reasoning(content: str, prompt: str) -> str:
    """What is left for the reader. A tag that the prompt holds too may be quoted, unless it comes first."""
    kept, position = "", 0
    while tag := _TAG.search(content, position):
        kept += content[position : tag.start()]
        position, leads = tag.end(), not kept.strip()
        if not leads and (tag[0] in prompt or kept.endswith("`")):
            kept += tag[0]
        elif tag[1]:
            # The server's template opened the block, so all that came before was reasoning.
            kept = ""
        elif closing := re.compile(f"</{tag[2]}>", re.IGNORECASE).search(content, position):
            position = closing.end()
        elif leads:
            return ""
        else:
            kept += tag[0]
    return (kept + content[position:]).lstrip()


def has_unopened_reasoning(content: str, prompt: str) -> bool:
    tag = _TAG.search(content)
    return bool(tag and tag[1] and tag[0] not in prompt and not content[: tag.start()].endswith("`"))


def safe_to_show(written: str, prompt: str, unopened: bool) -> str:
    """Of a reply that is still being written. `unopened`: this model starts out inside its reasoning."""
    if unopened and not _TAG.search(written):
        return ""
    prose = without_reasoning(_UNFINISHED_TAG.sub("", written), prompt)
    # A block that has been opened may yet be closed.
    opened = (tag.start() for tag in _TAG.finditer(prose) if not tag[1] and tag[0] not in prompt)
    return prose[: next(opened, None)]
