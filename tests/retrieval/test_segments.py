import json
import shutil
from dataclasses import replace

import numpy as np
import polars as pl
import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from graphrag_assets.nlp.terms import terms
from graphrag_assets.retrieval.reader import Reader, best
from graphrag_assets.retrieval.writer import part_name, write_segments
from graphrag_assets.store.parts import Parts, encode
from graphrag_assets.store.snapshot import Shard
from graphrag_assets.tables import DOCUMENTS, TABLES, TEXT_UNITS

SOURCES = ("documents", "text_units", "entity_mentions", "entities", "community_reports")


def snapshot_of(project, folder, tables, segments=()):
    """A snapshot with these shards of each table and nothing else, and a segment for each set of tables."""
    parts, snapshot = Parts(folder), project.store.snapshot("default")
    blobs = {name: [{name: encode(frame)} for frame in frames] for name, frames in tables.items()}
    for sources in segments:
        blobs.setdefault("search_index", []).append(files := {})
        write_segments(*(sources.get(name, TABLES[name].frame()) for name in SOURCES), files)

    def shards(asset):
        return [
            Shard(name=str(number), parts={name: parts.put(asset, blob) for name, blob in files.items()})
            for number, files in enumerate(blobs.get(asset, []))
        ]

    outputs = {a: o.model_copy(update={"shards": shards(a)}) for a, o in snapshot.manifest.outputs.items()}
    return replace(snapshot, manifest=snapshot.manifest.model_copy(update={"outputs": outputs}), parts=parts)


def arrays_of(reader):
    vocabularies = [reader.unit_terms, reader.report_terms, reader.names]
    lists = [reader.unit_entities, reader.entity_units, *(vocabulary.lists for vocabulary in vocabularies)]
    subjects = reader.subjects.rows
    return [
        reader.unit_documents,
        reader.entity_terms,
        np.sort(reader.subject_units[subjects] + reader.subjects.weights + reader.subject_rarity[subjects]),
        *(vocabulary.keys for vocabulary in vocabularies),
        *(array for one in lists for array in (one.starts, one.rows, one.weights)),
        *map(reader.words_of, range(reader.units.height)),
    ]


@settings(max_examples=4)
@given(cuts=st.lists(st.integers(0, 25), min_size=1, max_size=3))
def test_segments_of_any_size_give_the_index_of_the_whole_tables(examples, tmp_path_factory, cuts):
    whole = {name: examples.store.snapshot("default").read(name) for name in SOURCES}
    segments = []
    for start, end in zip([0, *sorted(cuts)], [*sorted(cuts), None], strict=True):
        documents = whole["documents"][start:end]
        own = pl.col("document_id").is_in(documents["id"].implode())
        segments.append({"documents": documents} | {name: whole[name].filter(own) for name in SOURCES[1:3]})
        segments += [{name: whole[name][start:end]} for name in SOURCES[3:]]
    tables, folder = {name: [frame] for name, frame in whole.items()}, tmp_path_factory.mktemp("parts")
    joined, rebuilt = (Reader(snapshot_of(examples, folder, tables, given)) for given in (segments, ()))
    for ours, wanted in zip(arrays_of(joined), arrays_of(rebuilt), strict=True):
        np.testing.assert_array_equal(ours, wanted)


@given(
    scores=st.lists(st.sampled_from([-np.inf, 0, 0.5, 1]) | st.floats(0, 1), max_size=80),
    count=st.integers(0, 9),
)
def test_the_best_rows_are_those_of_a_full_sort(scores, count):
    wanted = sorted(range(len(scores)), key=lambda row: -scores[row])[:count]
    assert best(np.array(scores), count).tolist() == wanted


def test_an_edit_rewrites_one_segment_of_text_units(project, monkeypatch):
    monkeypatch.setattr("graphrag_assets.ingest.documents.MOST_BYTES", 70)
    rows = [{"id": f"mill {number}", "text": f"it grinds {number} sacks."} for number in range(6)]

    def segments():
        project.write({"rows.jsonl": "\n".join(map(json.dumps, rows))})
        output = project.index(dagster=False).manifest.outputs["search_index"]
        return set(output.parts(part_name("units")))

    before = segments()
    rows[2]["text"] = "it grinds barley."
    after = segments()
    assert len(before) > 1 and len(before - after) == len(after - before) == 1


@pytest.mark.parametrize(
    ("word", "holders"),
    [("4711", [0]), ("okafor", [0]), ("lindqvist", [1]), ("88", [1]), ("boilers", [0]), ("2031", [1])],
)
def test_a_text_unit_is_found_by_its_context_id_and_short_metadata(examples, tmp_path, word, holders):
    metadata = [{"owners": ["Okafor"], "log": "Lindqvist " * 30}, {"owner": "Lindqvist", "site": 88}]
    documents = [{"id": f"inc-{4711 + n}", "metadata": json.dumps(held)} for n, held in enumerate(metadata)]
    units = [
        {"id": row["id"], "document_id": row["id"], "text": "The pump failed.", "start_char": 0} | context
        for row, context in zip(documents, [{"section": "Boilers"}, {"date": "2031-05"}], strict=True)
    ]
    tables = {"documents": [DOCUMENTS.frame(documents)], "text_units": [TEXT_UNITS.frame(units)]}
    reader = Reader(snapshot_of(examples, tmp_path, tables))
    assert np.flatnonzero(reader.unit_terms.scores(terms(word))).tolist() == holders


def test_similarities_are_those_of_the_stored_vectors(examples):
    snapshot = examples.store.snapshot("default")
    reader, stored = Reader(snapshot), snapshot.read("embeddings")
    asked = stored["vector"][0].to_numpy()
    cosines = {(kind, key): np.dot(vector, asked) for kind, key, vector in stored.iter_rows()}
    ids = {
        "text_unit": reader.units["id"],
        "entity": reader.entities["id"],
        "report": reader.reports["community_id"],
    }
    for kind, keys in ids.items():
        wanted = [cosines.get((kind, key), 0) for key in keys]
        found = (
            reader.unit_vectors.cosines(asked) if kind == "text_unit" else reader.similarities(kind, asked)
        )
        assert any(wanted) and found == pytest.approx(wanted, abs=1e-5)


def test_mapped_parts_keep_no_file_open_and_outlive_their_files(examples, tmp_path, monkeypatch):
    monkeypatch.setattr("graphrag_assets.retrieval.reader._MOST_READ", 0)
    snapshot = examples.store.snapshot("default")
    copy = shutil.copytree(examples.store.collection("default").folder, tmp_path / "copy")
    reader = Reader(replace(snapshot, parts=Parts(copy)))
    assert not [file for file in psutil.Process().open_files() if file.path.startswith(str(copy))]
    shutil.rmtree(copy)
    assert reader.units.equals(snapshot.read("text_units"))
    assert reader.unit_vectors.known.all() and reader.report_terms.count == reader.reports.height
