"""What a report is written from: two circles of traders, a letter between them, and a lone pair."""

import json

from graphrag_assets.graph.merging.quotes import with_quotes
from graphrag_assets.tables import RELATIONSHIP_MENTIONS, TEXT_UNITS
from tests.fake_openai import Reply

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
