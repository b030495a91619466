import unicodedata
from itertools import combinations, pairwise

import pytest

from graphrag_assets import Index, UsageError
from graphrag_assets.query.graph import Graph
from graphrag_assets.retrieval.reader import Reader
from graphrag_assets.tables import ENTITIES, RELATIONSHIPS
from tests.retrieval.test_segments import snapshot_of


@pytest.fixture(scope="module")
def opened(examples):
    return Index.open(examples.store.root)


@pytest.fixture
def graph_of(examples, tmp_path):
    def made(pairs, aliases=None):
        titles = sorted({title for pair in pairs for title in pair})
        entities = [
            {"id": f"#{t}#{n}", "title": t, "aliases": (aliases or {}).get(t, [])}
            for n, t in enumerate(titles)
        ]
        ids = {row["title"]: row["id"] for row in entities}
        edges = [{"id": f"{a}-{b}", "source_id": ids[a], "target_id": ids[b], "weight": 1} for a, b in pairs]
        tables = {"entities": [ENTITIES.frame(entities)], "relationships": [RELATIONSHIPS.frame(edges)]}
        return Graph(Reader(snapshot_of(examples, tmp_path, tables)))

    return made


def test_an_entity_is_found_by_its_id_title_or_alias_in_any_case(examples, opened):
    rows = examples.rows(
        "SELECT id, title, aliases[1], frequency FROM entities WHERE len(aliases) ORDER BY degree DESC"
    )
    key, title, alias, frequency = rows[0]
    entity = opened.entity(title)
    assert (entity.id, entity.frequency) == (key, frequency)
    assert entity == opened.entity(key) == opened.entity(title.upper()) == opened.entity(alias.lower())
    wanted = examples.column("SELECT document_id FROM document_entities WHERE entity_id = ? ORDER BY 1", key)
    assert list(entity.document_ids) == wanted


def test_neighbours_and_paths_are_those_of_the_sql_macros(examples, opened):
    names = examples.column("SELECT title FROM entities ORDER BY degree DESC, id")
    for name in names[0], names[30]:
        wanted = examples.rows("SELECT neighbour, type, outgoing, weight FROM neighbours(?)", name)
        assert wanted and [(n.title, n.type, n.outgoing, n.weight) for n in opened.neighbours(name)] == wanted
        assert opened.neighbours(name, limit=1) == opened.neighbours(name)[:1]
    lengths = set()
    for ends in [(names[0], names[0]), *combinations([names[0], names[30], names[60], names[-1]], 2)]:
        found = [(p.hops, list(p.titles), list(p.relationship_ids)) for p in opened.paths(*ends)]
        assert found == examples.rows("SELECT hops, titles, relationship_ids FROM paths(?, ?)", *ends)[:100]
        lengths |= {hops for hops, _, _ in found}
    assert 0 in lengths and max(lengths) > 1


def test_an_entity_leads_to_the_reports_of_its_communities(examples, opened):
    [title] = examples.column("SELECT title FROM entities ORDER BY degree DESC LIMIT 1")
    reports = list(map(opened.report, opened.entity(title).community_ids))
    assert [report.parent_id for report in reports] == [None, *(r.community_id for r in reports[:-1])]
    query = "SELECT full_content, len(findings) FROM community_reports WHERE community_id = ?"
    assert examples.rows(query, reports[0].community_id) == [(str(reports[0]), len(reports[0].findings))]


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("entity", ["Roald Amundson"], "nearest names are 'Roald Amundsen'"),
        ("neighbours", ["zzzzqqqq"], r"No entity is named 'zzzzqqqq'\.$"),
        ("paths", ["Roald Amundsen", None], "name or id"),
        ("report", ["title"], "No community has the id"),
        ("report", [3], "is a string"),
    ],
)
def test_a_wrong_name_gets_a_clear_error(opened, method, arguments, message):
    with pytest.raises(UsageError, match=message):
        getattr(opened, method)(*arguments)


def test_a_title_wins_over_an_alias_and_a_shared_alias_asks_which(graph_of):
    graph = graph_of([("Zoë", "Ann Lee"), ("Bo Lee", "Cy")], {"Ann Lee": ["Lee", "Zoë"], "Bo Lee": ["Lee"]})
    assert graph.entity(unicodedata.normalize("NFD", "ZOË")).title == "Zoë"
    assert [neighbour.title for neighbour in graph.neighbours("lee", None)] == ["Cy", "Zoë"]
    with pytest.raises(UsageError, match=r"names 2 entities.*Ann Lee.*Bo Lee"):
        graph.entity("Lee")


def test_paths_through_hubs_stop_at_the_limit(graph_of):
    """There are 60 to the fifth power of them."""
    layers = [["start"], *([f"{layer}{n:02}" for n in range(60)] for layer in "abcde"), ["end"]]
    graph = graph_of([(a, b) for one, other in pairwise(layers) for a in one for b in other])
    assert [path.titles for path in graph.paths("start", "end", 6, 2)] == [
        ("start", "a00", "b00", "c00", "d00", last, "end") for last in ("e00", "e01")
    ]
    assert graph.paths("start", "end", 5, 2) == []
    with pytest.raises(UsageError, match="limit must be"):
        graph.paths("start", "end", 6, 0)
