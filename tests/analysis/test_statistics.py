import base64
import re
from xml.etree import ElementTree

import pytest

from graphrag_assets.analysis.plots import plots
from graphrag_assets.analysis.statistics import measure
from graphrag_assets.tables import TABLES
from tests.analysis.graphs import COLLECTIONS, extract_lines
from tests.project import MODEL

INPUTS = ("text_units", "entities", "relationships", "communities")


def points(project, name, key="x"):
    return dict(
        project.rows(
            f"SELECT {key}, value FROM statistics WHERE collection = 'default' AND measure = ?", name
        )
    )


def test_the_measures_of_two_triangles_a_pair_and_a_hermit(known):
    assert points(known, "entities_by_degree") == {0: 1, 1: 2, 2: 4, 3: 2}
    assert points(known, "components_by_size") == {1: 1, 2: 1, 6: 1}
    assert points(known, "communities") == {0: 3}
    sizes = points(known, "community_size", "label")
    assert (sizes["min"], sizes["p50"], sizes["max"]) == (2, 3, 3)
    # Seven of eight edges lie inside communities whose degrees add up to 7, 7 and 2.
    assert points(known, "modularity")[0] == pytest.approx(7 / 8 - (49 + 49 + 4) / 16**2, abs=1e-4)


def test_the_bins_account_for_every_text_unit_and_mention(examples):
    units, means = points(examples, "text_units_by_tokens"), points(examples, "mean_entities_by_tokens")
    assert [sum(units.values())] == examples.column("SELECT count(*) FROM text_units")
    [mentions] = examples.column("SELECT sum(frequency) FROM entities")
    assert sum(units[start] * means[start] for start in units) == pytest.approx(mentions, abs=0.1)


def test_a_level_includes_the_leaves_above_it(examples):
    counts = points(examples, "communities")
    assert len(counts) > 1
    for level, count in counts.items():
        assert [count] == examples.column("SELECT count(*) FROM communities_at(?)", level)


def test_the_order_of_rows_changes_nothing(examples):
    snapshot = examples.store.snapshot("default")
    assert measure(*(snapshot.read(name).reverse() for name in INPUTS)).equals(snapshot.read("statistics"))


def test_an_empty_index_has_nothing_to_plot():
    assert plots(measure(*(TABLES[name].frame() for name in INPUTS))) == []


def test_dagster_shows_the_numbers_and_the_plots(project, server):
    from graphrag_assets.assets.metadata import output_metadata

    server.intercept = extract_lines
    snapshot = project.write(COLLECTIONS["default"]).index(dagster=False, gleanings=0, **MODEL)
    metadata = output_metadata(snapshot.manifest.outputs["statistics"], project.build, str)
    assert (metadata["components"], metadata["largest_component"]) == (3, 6)
    assert metadata["levels"].records[0].data["size max"] == 3
    pictures = dict(re.findall(r"!\[(.*?)\]\(data:image/svg\+xml;base64,(.*?)\)", metadata["plots"].value))
    assert len(pictures) == 7
    words = list(ElementTree.fromstring(base64.b64decode(pictures["Entities by degree"])).itertext())
    assert words[1:-1] == ["1", "0", "2", "1", "6", "2–3"]
