"""Confluence's storage format, whose macros keep text where a browser does not look."""

from selectolax.lexbor import LexborHTMLParser, LexborNode

# Settings and ids, a template's hints, and a repeat for older editors.
UNSEEN = {"ac:parameter", "ac:task-id", "ac:task-uuid", "ac:task-status", "ac:placeholder"}
UNSEEN |= {"ac:adf-attribute", "ac:adf-fallback"}
BLOCKS = {"ac:rich-text-body", "ac:layout-cell", "ac:task", "ac:adf-content"}
CODE = "ac:plain-text-body"

_SHOWN_PARAMETERS = r'ac\:parameter[ac\:name="title"], ac\:parameter[ac\:name="key"]'
_TARGET_NAMES = ("ri:content-title", "ri:filename", "ri:username", "ri:space-key", "ri:value")


def expand_macros(page: LexborHTMLParser) -> None:
    """Writes out what Confluence would show."""
    for parameter in page.css(_SHOWN_PARAMETERS):
        parameter.insert_before(f" {parameter.text(deep=False)} ")
    for link in page.css(r"ac\:link"):
        parts = list(link.iter())
        if not any((part.tag or "").endswith("link-body") for part in parts):
            link.insert_before(next(filter(None, map(_name, parts)), link.attributes.get("ac:anchor") or ""))
    for status in page.css(r"ac\:task-status"):
        status.insert_before("[x] " if status.text(deep=False).strip() == "complete" else "[ ] ")
    for icon in page.css(r"ac\:emoticon"):
        icon.insert_before(icon.attributes.get("ac:emoji-fallback") or f"({icon.attributes.get('ac:name')})")
    for day in page.css("time[datetime]:empty"):
        day.insert_before(day.attributes["datetime"] or "")
    # An exported page shows a task's state by its class alone.
    for task in page.css("ul.inline-task-list > li"):
        if task.first_child:
            task.first_child.insert_before(
                "[x] " if "checked" in (task.attributes.get("class") or "").split() else "[ ] "
            )


def _name(target: LexborNode) -> str | None:
    """A mention holds only the person's id, so it reads `@user`."""
    name = next(filter(None, map(target.attributes.get, _TARGET_NAMES)), None)
    return f"@{name or 'user'}" if target.tag == "ri:user" else name
