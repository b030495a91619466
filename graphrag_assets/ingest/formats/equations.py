"""Office's equations on one line, such as `(a+b)/2` and `x^2`."""

from typing import Any

from graphrag_assets.ingest.archive import attribute, qn
from graphrag_assets.ingest.markup import term

_FORMS = {
    qn("m:f"): "({num}/{den})",
    qn("m:sSup"): "{e}^{sup}",
    qn("m:sSub"): "{e}_{sub}",
    qn("m:sSubSup"): "{e}_{sub}^{sup}",
    qn("m:sPre"): "_{sub}^{sup} {e}",
    qn("m:limLow"): "{e}_{lim}",
    qn("m:limUpp"): "{e}^{lim}",
}
_PARTS = ("num", "den", "e", "sub", "sup", "lim", "deg")
_SEPARATORS = {qn("m:mr"): ", ", qn("m:m"): "; ", qn("m:eqArr"): "; ", qn("m:func"): " "}


def equation(element: Any) -> str:
    if element.tag in (qn("m:t"), qn("w:t")):
        return str(element.text or "")
    if element.tag == qn("w:del"):
        return ""
    children = [(child.tag, equation(child)) for child in element]
    texts = [text for _, text in children if text]
    part = {name: term(dict(children).get(qn(f"m:{name}"), "")) for name in _PARTS}
    if element.tag in _FORMS:
        return _FORMS[element.tag].format_map(part)
    if element.tag == qn("m:rad"):
        return f"{part['e']}^(1/{part['deg']})" if part["deg"] else f"√{part['e']}"
    if element.tag == qn("m:nary"):
        bounds = "".join(sign + part[name] for sign, name in (("_", "sub"), ("^", "sup")) if part[name])
        return f"{_sign(element, 'm:naryPr/m:chr', '∫')}{bounds} {part['e']}"
    if element.tag == qn("m:d"):
        inside = _sign(element, "m:dPr/m:sepChr", "|").join(texts)
        return _sign(element, "m:dPr/m:begChr", "(") + inside + _sign(element, "m:dPr/m:endChr", ")")
    if element.tag == qn("m:acc"):
        return part["e"] + _sign(element, "m:accPr/m:chr", "\u0302")
    return _SEPARATORS.get(element.tag, "").join(texts)


def _sign(element: Any, path: str, default: str) -> str:
    given = element.find("/".join(map(qn, path.split("/"))))
    return default if given is None else attribute(given, "val")
