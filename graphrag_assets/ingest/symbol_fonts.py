"""Fonts such as Wingdings, which draw a tick or a Greek letter for the code of an ordinary one."""

import re

from graphrag_assets.ingest.markup import TICKED, UNTICKED

_PRIVATE = 0xF000  # Office also stores these codes from here on.
_PRIVATE_CODE = re.compile("[\uf020-\uf0ff]")
_PLAIN = " !#%&()+,./0123456789:;<=>?[]_{|}"


def _font(codes: str, drawn: str) -> dict[int, str]:
    known = dict(zip(map(ord, f" {codes}"), f" {drawn}", strict=True))
    return {base + code: known.get(code, "\ufffd") for code in range(0x20, 0x100) for base in (0, _PRIVATE)}


_FONTS = {
    "wingdings": _font(
        "\xfb\xfc\xfd\xfex\xa8opqr\xa1lmn\xa7v\x9f\xd8\xdf\xe0\xe1\xe2\xe7\xe8\xe9\xeaJKL(*",
        f"✗✓{TICKED}☑{TICKED}{UNTICKED * 3}❑❒○●○■▪❖•➢←→↑↓←→↑↓☺😐☹☎✉",
    ),
    "wingdings 2": _font("OPQRST\xa3*", f"✗✓{TICKED}☑{TICKED * 2}{UNTICKED * 2}"),
    "webdings": _font("acr", f"✓{UNTICKED}✗"),
    "symbol": _font(
        "abcdefghiklmnopqrstuwxyzABCDEFGHIKLMNOPQRSTUWXYZ*-@"
        "\xa2\xa3\xa5\xac\xad\xae\xaf\xb0\xb1\xb3\xb4\xb7\xb8\xb9\xbb\xd6\xd7\xde\xe5\xd2\xd3\xd4" + _PLAIN,
        "αβχδεφγηικλμνοπθρστυωξψζΑΒΧΔΕΦΓΗΙΚΛΜΝΟΠΘΡΣΤΥΩΞΨΖ∗−≅′≤∞←↑→↓°±≥×•÷≠≈√⋅⇒∑®©™" + _PLAIN,
    ),
}


def as_drawn(text: str, font: str | None, only_private: bool = False) -> str:
    """A symbol that we do not know becomes U+FFFD."""
    table = _FONTS.get((font or "").strip("'").lower(), {})
    if table and not only_private:
        return text.translate(table)
    return _PRIVATE_CODE.sub(lambda code: table.get(ord(code[0]), "\ufffd"), text)


def bullet(character: str, font: str | None) -> str:
    """A list's marker. A tick, a cross or a box may be the answer, so it stays."""
    drawn = as_drawn(character, font).strip()
    return f"- {drawn}" if drawn in (TICKED, UNTICKED, *"☑✓✔✗✘") else "-"
