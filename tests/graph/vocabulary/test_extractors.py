import re
import sys

import pytest

from graphrag_assets import Index
from graphrag_assets.errors import GraphRAGError, UsageError
from graphrag_assets.graph.extraction.name_extractor import check_extractor, extracted_names, spans_from
from graphrag_assets.settings import Settings

PLUGIN = """
import re

def find(texts):
    return [[(*match.span(), "Part") for match in re.finditer(r"p-\\d+", text)] for text in texts]
"""


def overlapping(texts):
    return [[(4, 8, None), (3, 14, "PLACE"), (14, 15, None)]]


def too_few(texts):
    return []


def out_of_range(texts):
    return [[(0, 99, None)]]


def without_types(texts):
    return [[(0, 3)]]


def broken(texts):
    raise KeyError("weights")


def test_a_function_finds_the_names_and_only_a_build_that_names_it_imports_it(project, monkeypatch):
    (project.folder / "part_numbers.py").write_text(PLUGIN)
    monkeypatch.syspath_prepend(project.folder)
    project.write({"a.txt": "Tessa Marlow bolted p-17 to p-4."})
    project.index(dagster=False, name_extractor="part_numbers:find")
    names = project.rows("SELECT title, type FROM entities WHERE type != 'concept' ORDER BY title")
    assert names == [("p-17", "part"), ("p-4", "part")]
    assert ("p-17", "p-4") in project.rows("SELECT source, target FROM relationships")

    del sys.modules["part_numbers"]
    assert Index.open(project.store.root).retrieve("p-17") and project.cli("status").returncode == 0
    with pytest.raises(UsageError, match="The last build used name_extractor"):
        project.index(dagster=False)
    assert "part_numbers" not in sys.modules


def test_an_edit_of_the_function_or_of_a_module_that_it_imports_is_followed(project, server, monkeypatch):
    def types(**files):
        for name, code in files.items():
            (project.folder / f"{name}.py").write_text(code)
        project.index(dagster=False, name_extractor="parts_by_kind:find", embedding_model="stand-in-embedder")
        return project.column("SELECT DISTINCT type FROM entities WHERE type != 'concept'")

    monkeypatch.syspath_prepend(project.folder)
    project.write({"a.txt": "Tessa Marlow bolted p-17 to p-4."})
    assert types(parts_by_kind=PLUGIN, part_kinds="KIND = 'bolt'") == ["part"]
    assert types(parts_by_kind="from part_kinds import KIND" + PLUGIN.replace('"Part"', "KIND")) == ["bolt"]
    assert types(part_kinds="KIND = 'fastener'") == ["fastener"]
    assert types() == ["fastener"] and "mentions" in project.build.reused


def test_spans_are_trimmed_and_of_two_that_overlap_the_longer_is_kept():
    [[name]] = extracted_names(f"{__name__}:overlapping", ["See Orla\nMill ."])
    assert (name.text, name.start, name.end, name.type) == ("Orla Mill", 4, 13, "place")


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (too_few, "0 results for 1 texts"),
        (out_of_range, "for a text of 4 characters"),
        (without_types, r"gave \(0, 3\)"),
        (broken, "KeyError: 'weights'"),
    ],
)
def test_an_extractor_that_breaks_the_contract_is_named_with_the_cause(function, cause):
    with pytest.raises(GraphRAGError, match=f"{function.__name__}.*{cause}"):
        extracted_names(f"{__name__}:{function.__name__}", ["Orla"])


@pytest.mark.parametrize("setting", ["no_such_module:find", f"{__name__}:PLUGIN", "dslim/bert-base-NER"])
def test_an_extractor_that_cannot_be_loaded_is_refused_before_the_build(setting):
    with pytest.raises(UsageError, match="module:function"):
        check_extractor(Settings(name_extractor=setting))


@pytest.mark.parametrize(
    ("pieces", "labels", "names"),
    [
        (
            "Tes|sa| Mar|low| Odo",
            "B-PER O I-PER B-LOC B-PER",
            [("Tessa Marlow", "person"), ("Odo", "person")],
        ),
        (
            "Orla| Vex|ford| 1910",
            "S-ORG I-ORG I-ORG B-DATE",
            [("Orla", "organization"), ("Vexford", "organization")],
        ),
        ("去|北|京|了", "O B-LOC I-LOC O", [("北京", "place")]),
        ("Norse|\n\nSagas", "B-MISC I-MISC", [("Norse", None), ("Sagas", None)]),
        ("an| iron| salt", "O Ion Ion", [("iron salt", "ion")]),
    ],
)
def test_labels_of_word_pieces_become_whole_names(pieces, labels, names):
    text, tokens, end = pieces.replace("|", ""), [], 0
    for piece, label in zip(pieces.split("|"), labels.split(), strict=True):
        end += len(piece)
        tokens.append((end - len(piece.strip()), end, label))
    assert [(text[start:end], kind) for start, end, kind in spans_from(text, tokens)] == names


def test_a_real_model_finds_names_at_exact_offsets_in_every_window():
    pytest.importorskip("transformers", reason="needs the ner extra")
    text = "🙂 The café was shut, so Angela Merkel flew to Zürich on a wet and windy day. " * 30
    [names, none] = extracted_names("huggingface:dslim/bert-base-NER", [text, " "])
    for name, kind in (("Angela Merkel", "person"), ("Zürich", "place")):
        spans = [(found.start, found.end) for found in names if found.type == kind]
        assert spans == [match.span() for match in re.finditer(name, text)]
    assert none == []
