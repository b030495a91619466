import base64
import hashlib
import random

import pytest

from graphrag_assets import Index
from graphrag_assets.nlp.noise import is_noise, without_noise
from tests.stories import MILL

BYTES = random.Random(1).randbytes(9000)
BLOB = base64.b64encode(BYTES).decode()
SCRIPT = "".join(
    f'function Q{n}(e,t){{var n=e.Map{n}||{{}};return t&&n.push("No Such Key"),n}}' for n in range(150)
)
NOISE = {
    "base64": BLOB,
    "wrapped": base64.encodebytes(BYTES[:1000]).decode(),
    "url-safe": base64.urlsafe_b64encode(BYTES).decode(),
    "zeros": base64.b64encode(bytes(900)).decode(),
    "script": SCRIPT,
    "styles": "".join(f".c{n}{{margin:0 auto;font-size:{n}px;color:#333}}" for n in range(40)),
}
MEANINGFUL = {
    "code": "def area(shape):\n    if shape.kind == 'box' and shape.ok():\n        return shape.w*shape.h\n"
    * 9,
    "long line of code": "const a = rows.map((row) => row.id); if (a && b) { go(a, b); } " * 9,
    "figures": "\n".join(";".join(str(n * m / 8) for m in range(90)) for n in range(5)),
    "pipe table": "|Oslo||12||Bergen|||7" * 30,
    "Chinese": "鑫淼灯塔守望着河口，渔船在黎明前出发。" * 40,
    "JSON": '{"name":"Tom Crean","born":1877,"ships":["Discovery","Endurance"]},' * 20,
    "checksums": "\n".join(hashlib.sha256(bytes(n)).hexdigest() for n in range(20)),
    "formula": r"\frac{a_{i}}{b}=\sum_{k=1}^{n}(x_k-y_k)^2+" * 20,
    "address": "https://example.org/" + "Annual-Reports/Northern_Region/" * 12 + "?a=1&b=2",
}


@pytest.mark.parametrize("kind", NOISE)
def test_base64_and_minified_script_are_noise_and_the_prose_around_them_is_not(kind):
    assert is_noise(NOISE[kind])
    rest = without_noise(f"Tom Crean signed.\n{NOISE[kind]}\n\nFrank Wild did not.")
    assert rest.split() == ["Tom", "Crean", "signed.", "Frank", "Wild", "did", "not."]


@pytest.mark.parametrize("kind", MEANINGFUL)
def test_code_figures_and_other_scripts_are_not_noise(kind):
    assert without_noise(MEANINGFUL[kind]) == MEANINGFUL[kind]


def test_noise_is_listed_once_and_not_paid_for_and_search_still_works(project, server):
    letter = f"Edda Voss sent the picture to Tarn Holt.\n\n{BLOB}\n\nEdda Voss then left Tarn Holt."
    project.write(MILL | {"blob.txt": BLOB[::-1], "app.txt": SCRIPT, "letter.md": letter})
    project.ask_model(claims=True)
    extracted = "".join(call.prompt for call in server.asked("extract"))
    assert "sent the picture" in extracted and "then left" in extracted
    assert not any(BLOB[start : start + 40] in extracted for start in range(0, len(BLOB), 40))
    sent = "".join(str(call.body) for call in server.calls)
    assert not any(noise in sent for noise in ("No Such Key", BLOB[::-1][:40], BLOB[6000:6040]))
    listed = project.column("SELECT document_id FROM discards WHERE reason LIKE '%base64%' ORDER BY 1")
    assert listed == ["app.txt", "blob.txt", "letter.md"]
    index = Index.open(project.store.root)
    assert index.retrieve("Who sent the picture?")[0].document_id == "letter.md"
    assert index.retrieve("Q77 Map77")[0].document_id == "app.txt"


def test_a_collection_of_noise_alone_has_no_graph_and_is_searchable(project):
    project.write({"app.txt": SCRIPT}).index(dagster=False)
    assert project.column("SELECT count(*) FROM entities") == [0]
    index = Index.open(project.store.root)
    assert "Q77" in index.retrieve("Q77")[0].text
