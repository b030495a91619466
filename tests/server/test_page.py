"""The routes that the page loads from. The tests in tests/analysis/explorer use them in a browser."""

import re
import zipfile

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from graphrag_assets.analysis.communities import listed_communities, traced_findings
from graphrag_assets.query.names import NameSearch
from graphrag_assets.server.access import Access, Policy
from graphrag_assets.tables import COMMUNITIES, COMMUNITY_REPORTS, ENTITIES, RELATIONSHIPS, TEXT_UNITS
from tests.project import ROOT
from tests.server.running import bearer, serving


def get(running, route, **given):
    response = running.http.get(f"/page/default/{route}", params=given)
    assert response.status_code == 200, response.text
    return response.json()


def test_the_shell_needs_no_token_and_every_other_route_keeps_to_the_tokens_collections(examples):
    with serving(examples.store, Policy({"narrow": Access(frozenset({"other"}))})) as running:
        shell = running.http.get("/")
        policy = shell.headers["Content-Security-Policy"]
        assert policy.startswith("default-src 'none'") and "unsafe" not in policy
        assert "Shackleton" not in shell.text
        paths = running.http.get("/openapi.json").json()["paths"]
        routes = [(*paths[path], path.format(collection="default")) for path in paths if "/page/" in path]
        assert len(routes) > 10
        for route in routes:
            assert running.http.request(*route).status_code == 401
            refused = running.http.request(*route, headers=bearer("narrow"))
            assert refused.json()["error"]["code"] == "collection_not_found"


@pytest.mark.parametrize(
    ("address", "status"),
    [
        ("entities?limit=101", 400),
        ("entities?offset=-1", 400),
        ("entities?offset=2000000000", 200),
        ("entities?search=%00%ff'", 200),
        ("communities?search=", 200),
        ("entity?id=zzz", 404),
        ("drawing?community=", 404),
        ("document?id=ernest-shackleton.md&characters=50001", 400),
        ("document?id=ernest-shackleton.md&start=99999", 200),
        ("drawing?document=ernest-shackleton.md&start=99999", 200),
        ("mentioned?document=missing.md", 404),
        ("about?id=missing.md", 404),
        ("changes?first=ernest-shackleton.md&second=missing.md", 404),
    ],
)
def test_a_request_is_bounded_and_an_unknown_id_is_not_found(served, address, status):
    assert served.http.get(f"/page/default/{address}").status_code == status


def test_pages_add_up_to_the_whole_list(served, examples):
    pages = [get(served, "entities", offset=offset, limit=100) for offset in range(0, 400, 100)]
    assert [entity["id"] for page in pages for entity in page["items"]] == examples.column(
        "SELECT id FROM entities ORDER BY degree DESC, frequency DESC, id"
    )


def test_each_quoted_finding_is_traced_to_the_relationship_that_its_heading_counts(served, examples):
    keys = examples.column("SELECT community_id FROM community_reports")
    findings = [finding for key in keys for finding in get(served, "community", id=key)["findings"]]
    counts = [re.search(r"together in (\d+)|$", finding["summary"])[1] or 1 for finding in findings]
    assert [finding["together"] for finding in findings] == list(map(int, counts)) != []


def test_a_store_of_the_first_release_can_be_explored(project):
    with zipfile.ZipFile(ROOT / "tests/upgrades/first-release.zip") as archive:
        archive.extractall(project.folder)
    assert project.cli("explore", "--out", project.folder / "page.html").returncode == 0
    with serving(project.store, model="") as running:
        key = get(running, "communities")["items"][0]["id"]
        passage = get(running, "evidence", community=key, finding=0)["items"][0]
        range_ = {"start": passage["start_char"], "characters": len(passage["text"])}
        document = get(running, "document", id=passage["document_id"], **range_)
        assert (document["title"], document["text"]) == (passage["title"], passage["text"])


def test_the_passage_with_a_findings_quote_comes_first_even_if_the_report_left_it_out():
    quote = "Ann met Bob and Bob Jr."
    ends = [("Ann", "Bob", ["a", "c"]), ("Ann", "Bob Jr", ["a", "b", "c"])]
    relationships = RELATIONSHIPS.frame(
        {"id": t, "source": s, "target": t, "target_id": t, "description": quote, "text_unit_ids": units}
        for s, t, units in ends
    )
    texts = {"a": "Ann, Bob Jr.", "b": "Bob Jr, Ann.", "c": "So Ann met\nBob and Bob Jr."}
    finding = {"summary": "Ann met Bob Jr", "explanation": quote, "text_unit_ids": ["a", "b"]}
    reports = COMMUNITY_REPORTS.frame([{"findings": [finding]}]).with_columns(id=pl.lit("one"))
    units = TEXT_UNITS.frame({"id": key, "text": text} for key, text in texts.items())
    traced = traced_findings(reports, relationships, units)
    assert traced.select("target_id", "together", "text_unit_ids").rows() == [("Bob Jr", 3, ["c", "a"])]


def test_a_community_without_a_report_is_named_for_its_members_and_no_two_share_a_title():
    entities = ENTITIES.frame(
        {"id": name, "title": name, "degree": len(name)} for name in ("Al", "Bob", "Cleo")
    )
    communities = COMMUNITIES.frame(
        [
            {"id": "top", "level": 0, "size": 3, "entity_ids": ["Al", "Bob", "Cleo"]},
            {"id": "a", "level": 1, "size": 2, "parent_id": "top", "entity_ids": ["Al", "Bob"]},
            {"id": "b", "level": 1, "size": 1, "parent_id": "top", "entity_ids": ["Cleo"]},
        ]
    )
    reports = COMMUNITY_REPORTS.frame([{"community_id": "top", "title": "Cleo"}])
    listed = listed_communities(communities, reports, entities)
    assert listed["title"].to_list() == ["Cleo", "Bob, Al", "Cleo (level 1, 1 entity)"]


@settings(max_examples=30)
@given(st.lists(st.text("ab京 ", max_size=30), max_size=8), st.text("ab京", min_size=3, max_size=14))
def test_a_search_finds_just_the_names_that_hold_its_letters(names, letters):
    names = [*names, f"a{letters}b"]
    found = NameSearch(pl.Series([[name] for name in names])).find(letters)
    assert sorted(found) == [row for row, name in enumerate(names) if letters in name]


def test_the_page_python_and_sql_agree_on_an_entitys_relationships_and_communities(
    served, examples, local_index
):
    entity = local_index.entity("Roald Amundsen")
    listed = get(served, "relationships", entity=entity.id, limit=100)["items"]
    assert [(row["source"]["id"], row["target"]["id"]) for row in listed] == examples.rows(
        "SELECT source_id, target_id FROM relationships WHERE ? IN (source_id, target_id) "
        "ORDER BY weight DESC, id LIMIT 100",
        entity.id,
    )
    assert len(listed) == len(local_index.neighbours(entity.id, limit=100)) > 1
    lineage = [row["id"] for row in get(served, "entity", id=entity.id)["lineage"]]
    assert lineage == examples.column(
        "SELECT id FROM communities WHERE ? IN entity_ids ORDER BY level", entity.id
    )
    members = get(served, "entities", community=lineage[-1], limit=100)["items"]
    assert [row["id"] for row in members] == examples.column(
        "SELECT e.id FROM entities e JOIN communities c ON e.id IN c.entity_ids WHERE c.id = ? "
        "ORDER BY degree DESC, frequency DESC, e.id LIMIT 100",
        lineage[-1],
    )
