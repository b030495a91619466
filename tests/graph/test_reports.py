"""What a report is written from: two circles of traders, a letter between them, and a lone pair."""

import json
import re
from contextlib import closing
from itertools import pairwise

import polars as pl

from graphrag_assets.cluster.connection import Cluster
from graphrag_assets.graph.communities import find_communities
from graphrag_assets.graph.merging import merge
from graphrag_assets.graph.merging.quotes import with_quotes
from graphrag_assets.graph.reports.writing import write_reports
from graphrag_assets.graph.resolution.aliases import resolve_names
from graphrag_assets.indexing.scheduler import Scheduler
from graphrag_assets.settings import Settings
from graphrag_assets.tables import (
    CLAIMS,
    EVIDENCE,
    MENTIONS,
    NAME_EMBEDDINGS,
    RELATIONSHIP_MENTIONS,
    TEXT_UNITS,
)
from tests.fake_openai import Reply
from tests.stories import names

GROUPS = [["Orla", "Tarn", "Hugo"], ["Ness", "Voe", "Isla"]]
FACTS = {
    f"Last year, {a} sold flour to {b}.": [(a, "supplies", b, 6)]
    for group in GROUPS
    for a, b in zip(group, [*group[1:], group[0]], strict=True)
} | {
    "In spring, Orla bought Tarn with a loan.": [
        ("Orla", "bought", "Tarn", 9),
    ],
    "One night, Hugo wrote to Isla.": [("Hugo", "wrote to", "Isla", 2)],
    "Far away, Brae rowed to Skerry.": [("Brae", "rowed to", "Skerry", 4)],
}


def reading(call):
    if call.task not in ("extract", "glean"):
        return None
    found = [
        {"source": a, "type": kind, "target": b, "description": text, "strength": strength}
        for text, facts in FACTS.items()
        for a, kind, b, strength in facts
        if text in call.prompt and call.task == "extract"
    ]
    return Reply({"entities": [], "relationships": found})


def write(project, filler):
    text = f"{filler} {' '.join(FACTS)}"
    project.write({"a.jsonl": json.dumps({"id": "a", "title": "Mill news", "text": text})})


def test_reports_see_types_sources_and_outside_ties_and_a_pair_costs_no_call(project, server):
    server.intercept = reading
    write(project, "It rained.")
    project.ask_model()
    assert project.rows("SELECT types, strength, weight FROM relationships WHERE target = 'Tarn'") == [
        (["bought", "supplies"], 9, 2)
    ]
    prompts = [call.prompt for call in server.asked("report")]
    asked = "\n".join(prompts)
    assert len(prompts) == 2 and all("<documents>Mill news</documents>" in prompt for prompt in prompts)
    assert "Orla > bought (also supplies) > Tarn" in asked
    assert "Quotation from Mill news: In spring, Orla bought Tarn with a loan." in asked
    assert asked.count("(outside) Hugo > wrote to > Isla") == 1
    [(title, findings)] = project.rows("SELECT title, findings FROM community_reports WHERE model IS NULL")
    assert title == "Brae and Skerry" and findings[0]["explanation"] == "Far away, Brae rowed to Skerry."
    assert findings[0]["text_unit_ids"] == project.column("SELECT id FROM text_units")

    # An edit that changes no fact changes no report.
    server.calls.clear()
    write(project, "It snowed for days.")
    project.ask_model()
    assert server.asked("extract") and not server.asked("report")


def test_a_quote_is_one_speakers_sentence_and_a_weak_match_is_none():
    text = "Tolls should fall, since barges avoid us\nBO LUND: Dredging matters more than tolls."
    turn = {"start_char": 100 + text.index("BO"), "speaker": "BO LUND", "section": None, "page": None}
    unit = {
        "id": "u",
        "title": "Hearing",
        "text": text,
        "start_char": 100,
        "speaker": "ANA",
        "outline": [turn],
    }
    told = [
        "Bo Lund thinks that dredging matters most.",
        "Ana wants tolls to fall because barges avoid the port.",
        "Bo Lund chairs the harbour board.",
    ]
    mentions = RELATIONSHIP_MENTIONS.frame({"text_unit_id": "u", "description": said} for said in told)
    assert with_quotes(mentions, TEXT_UNITS.frame([unit])).select("speaker", "quote").rows() == [
        ("BO LUND", "Dredging matters more than tolls."),
        ("ANA", "Tolls should fall, since barges avoid us"),
        (None, None),
    ]


def reported(edges, claims=(), **settings):
    """The tables from extraction's rows, each in a text unit of its own, and each community's report."""
    mentions = [
        {"text_unit_id": f"u{n}", "document_id": "d", "description": f"{a} {kind} {b}.", "date": "2020"} | own
        for n, (a, kind, b) in enumerate(edges)
        for own in ({"name": a, "target": b, "type": kind}, *({"name": x, "type": "firm"} for x in (a, b)))
    ]
    frame = MENTIONS.frame(mentions)
    with closing(Scheduler(Settings(model="stand-in", **settings), Cluster())) as scheduler:
        context = scheduler.context()
        aliases = resolve_names(frame, NAME_EMBEDDINGS.frame(), context)
        related = merge.resolve_relationship_mentions(frame, aliases, context)
        # The model rates what the first text unit says above all else.
        related = related.with_columns(
            strength=pl.when(text_unit_id="u0").then(10.0).otherwise(5.0),
            evidence=pl.concat_list(pl.struct("text_unit_id", start_char=0, end_char=9)).cast(EVIDENCE),
        )
        entities = merge.merge_entities(
            merge.resolve_entity_mentions(frame, aliases), related, aliases, context
        )
        relationships = merge.merge_relationships(related, entities, context)
        communities = find_communities(entities, relationships, context)
        ids = dict(entities.select("title", "id").iter_rows())
        claimed = CLAIMS.frame(claim | {"subject_id": ids[claim["subject"]]} for claim in claims)
        reports = write_reports(communities, entities, relationships, claimed, context, related)
    return relationships, reports.join(communities.select("size", community_id="id"), on="community_id")


def star(hub, count, seed=0):
    return [(hub, "supplies", name) for name in names(count, seed)]


def test_each_type_keeps_its_direction(server):
    both_ways = [("Ana", "reports to", "Bo"), ("Bo", "met with", "Ana"), ("Bo", "met with", "Ana")]
    relationships, reports = reported(both_ways)
    assert relationships.select("source", "forward_types", "reverse_types").rows() == [
        ("Bo", ["met with"], ["reports to"])
    ]
    assert "## Bo met with Ana; Ana reports to Bo" in reports["full_content"][0]
    reported([*both_ways, *star("Ana", 4)])
    assert "Bo > met with > Ana; Ana > reports to > Bo" in server.asked("report")[0].prompt


def test_claims_are_chosen_by_importance_and_shown_in_date_order(server):
    claims = [
        {
            "id": str(n),
            "subject": "Orla",
            "status": "true",
            "description": f"Claim number {n} about the mill.",
        }
        | {"text_unit_id": f"u{min(n, 1)}", "start_char": 0, "end_char": 9, "document_id": "d"}
        | {"date": str(1950 + n), "start_date": None if n else "1949"}
        for n in range(46)
    ]
    reported(star("Orla", 4), claims, context_tokens=700)
    shown = re.findall(r"Claim about Orla \(true\)(.*): Claim number (\d+)", server.asked("report")[0].prompt)
    # The main point of a text, though it is the oldest, and then the latest.
    assert shown[0] == (", from 1949 [1950]", "0") and 2 < len(shown) < 46
    assert shown[1:] == [(f" [{1950 + n}]", str(n)) for n in range(47 - len(shown), 46)]
    reported(star("Orla", 4), claims)
    assert server.asked("report")[-1].prompt.count("Claim about") == 46


def test_a_plain_report_words_a_claim_for_readers(server):
    place = {"subject": "Orla", "text_unit_id": "u0", "start_char": 0, "end_char": 9, "document_id": "d"}
    claims = [
        place | {"id": "0", "status": "true", "description": "Orla shut.", "start_date": "1949"},
        place | {"id": "1", "status": "false", "description": "Orla burned.", "date": "2020"},
    ]
    _, reports = reported(star("Orla", 1), claims)
    assert [(each["summary"], each["explanation"]) for each in reports["findings"][0][1:]] == [
        ("Orla, from 1949", "Orla shut."),
        ("Orla", "As of 2020: The source denies this: Orla burned."),
    ]


def test_a_hub_gets_room_and_a_parent_that_nearly_equals_it_costs_no_call(server):
    ring = names(6, seed=1)
    beside = [(a, "knows", b) for a, b in pairwise(ring)] + [("Orla", "hired", name) for name in ring]
    # A far larger circle makes the hub and the ring one community at the top.
    _, reports = reported([*star("Orla", 54), *beside, *[("Ness", "supplies", "Voe")] * 3000])
    [call] = [call for call in server.asked("report") if call.prompt.count("Orla > supplies") > 8]
    schema = call.body["response_format"]["json_schema"]["schema"]
    assert "findings: up to 24" in call.body["messages"][0]["content"]
    assert schema["properties"]["findings"]["maxItems"] == 24
    whole, hub = reports.sort("size", descending=True).head(2).to_dicts()
    assert whole["size"] == 61 and hub["size"] >= 55 and whole["model"] == hub["model"] == "stand-in"
    assert whole["findings"][: len(hub["findings"])] == hub["findings"] and ring[1] in whole["full_content"]


def test_minor_communities_of_a_few_entities_get_plain_reports(project, server):
    cast = names(3 * 34)
    trios = [cast[at : at + 3] for at in range(0, len(cast), 3)]
    said = [f"Once, {a} wrote to {b}. Then {b} called on {c}." for a, b, c in trios]
    # The first thirty are mentioned twice.
    texts = [*said, *(f"{text} So it went." for text in said[:30])]
    project.write({"a.jsonl": "\n".join(json.dumps({"text": text}) for text in texts)}).ask_model()
    plain = project.column(
        "SELECT list_sort([f.explanation FOR f IN findings]) FROM community_reports WHERE model IS NULL"
    )
    assert sorted(map(" ".join, plain)) == sorted(said[30:]) and len(server.asked("report")) == 30
