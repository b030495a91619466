"""What was typed or ticked in a PDF form, which is no part of the page's text."""

from typing import Any

from pypdf import PageObject, PdfReader

_HIDDEN, _PASSWORD, _RADIO, _PUSH_BUTTON = 1 << 1, 1 << 13, 1 << 15, 1 << 16
_DEEPEST = 20


def filled_fields(page: PageObject) -> list[tuple[float, str]]:
    """Each field's height on the page, with its name and value."""
    fields = []
    annotations = entry(page, "/Annots")
    for reference in annotations if isinstance(annotations, list) else []:
        widget = reference.get_object()
        box = entry(widget, "/Rect")
        if isinstance(box, list) and len(box) == 4 and (text := _text(widget)):
            fields.append((float(min(box[1].get_object(), box[3].get_object())), text))
    return fields


def has_xfa_only(reader: PdfReader) -> bool:
    form = entry(reader.root_object, "/AcroForm")
    return bool(entry(form, "/XFA")) and not entry(form, "/Fields")


def _text(widget: Any) -> str:
    if _flags(entry(widget, "/F")) & _HIDDEN:
        return ""
    if entry(widget, "/Subtype") == "/FreeText":
        return _plain(entry(widget, "/Contents"))
    value = _value(widget) if entry(widget, "/Subtype") == "/Widget" else ""
    name = _plain(_inherited(widget, "/TU") or _inherited(widget, "/T")).rstrip(":")
    return f"{name}: {value}" if name and value else value


def _value(widget: Any) -> str:
    flags, value = _flags(_inherited(widget, "/Ff")), _inherited(widget, "/V")
    if flags & (_PASSWORD | _PUSH_BUTTON):
        return ""
    options = [option.get_object() for option in _inherited(widget, "/Opt") or []]
    if _inherited(widget, "/FT") == "/Btn":
        state = _plain(entry(widget, "/AS") or value).removeprefix("/")
        if state in ("", "Off"):
            return "" if flags & _RADIO else "not ticked"
        if state.isdecimal() and int(state) < len(options):
            state = _plain(options[int(state)])
        return state if flags & _RADIO else "ticked"
    shown = {_plain(pair[0]): _plain(pair[-1]) for pair in options if isinstance(pair, list) and pair}
    chosen = map(_plain, value if isinstance(value, list) else [value])
    return ", ".join(shown.get(choice, choice) for choice in chosen)


def _inherited(field: Any, key: str) -> Any:
    for _ in range(_DEEPEST):
        if (found := entry(field, key)) is not None:
            return found
        field = entry(field, "/Parent")
    return None


def entry(parent: Any, key: str) -> Any:
    """Indexing follows a reference, and `get` does not."""
    return parent[key] if isinstance(parent, dict) and key in parent else None


def _flags(value: Any) -> int:
    return value if isinstance(value, int) else 0


def _plain(value: Any) -> str:
    return " ".join(value.split()) if isinstance(value, str) else ""
