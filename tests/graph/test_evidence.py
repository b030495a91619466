"""The sentences that a model points at become offsets, which relationships, claims and findings carry."""

import json
import re

import pytest

from tests import fake_replies
from tests.fake_openai import Reply
from tests.fake_replies import as_shown
from tests.graph.test_summaries import notes_on
from tests.project import Project
from tests.stories import MILL, villages

TALK = """\
ANA: Welcome back. 🐧 Did Tessa Marlow buy the mill?
BO: She did. She paid for Orla Mill in cash. It rained that day.
ANA: And then?
BO: The deed for Orla Mill came late."""
BOUGHT = {
    "source": "Tessa Marlow",
    "target": "Orla Mill",
    "description": "Tessa Marlow paid cash for Orla Mill.",
}
ENTITIES = [{"name": "Tessa Marlow"}, {"name": "Orla Mill"}]
QUOTES = """
    SELECT quote, substring(text, start_char + 1, end_char - start_char)
    FROM {} JOIN documents ON id = document_id ORDER BY document_id, start_char"""


def quotes(project, view="relationship_evidence"):
    """As the view gives them, which must be what the document has at those offsets."""
    rows = project.rows(QUOTES.format(view))
    assert all(quote == at_offsets for quote, at_offsets in rows)
    return [quote for quote, _ in rows]


def replying(server, relationships=(BOUGHT,), claims=()):
    replies = {
        "extract": {"entities": ENTITIES, "relationships": relationships},
        "glean": {"entities": [], "relationships": []},
        "claims": {"claims": claims},
    }
    server.intercept = lambda call: Reply(replies[call.task]) if call.task in replies else None


def test_each_run_of_one_speakers_sentences_is_one_entry(project, server):
    replying(server, [BOUGHT | {"sentences": "2-4"}, BOUGHT | {"sentences": [7]}])
    project.write({"talk.txt": TALK}).ask_model()
    assert quotes(project) == [
        "🐧 Did Tessa Marlow buy the mill?",
        "BO: She did. She paid for Orla Mill in cash.",
        "BO: The deed for Orla Mill came late.",
    ]
    assert project.rows("SELECT quote, speaker FROM relationship_mentions") == [
        ("She did. She paid for Orla Mill in cash.", "BO")
    ]
    assert quotes(project, "finding_evidence") == quotes(project)
    assert project.rows("FROM discards") == []


@pytest.mark.parametrize(
    ("given", "why"),
    [({"sentences": [99]}, ["no such sentence"]), ({"sentences": [5]}, ["no word in common"]), ({}, [])],
    ids=["out of range", "beside the point", "none"],
)
def test_a_relationship_and_a_claim_outlast_a_bad_or_missing_pointer(project, server, given, why):
    claim = {"subject": "Orla Mill", "description": "She paid cash for Orla Mill."}
    replying(server, [BOUGHT | given], [claim | given])
    snapshot = project.write({"talk.txt": TALK}).ask_model(claims=True)
    assert project.rows("SELECT source, evidence FROM relationships") == [("Tessa Marlow", None)]
    assert project.column("SELECT quote FROM relationship_mentions") == ["She paid for Orla Mill in cash."]
    assert project.column("SELECT source_text FROM claims") == ["She paid for Orla Mill in cash."]
    reasons = project.column("SELECT reason FROM discards")
    assert len(reasons) == 2 * len(why) and all(why[0] in reason for reason in reasons)
    assert any("pointers" in warning for warning in snapshot.manifest.warnings) == bool(why)


def test_a_claim_is_quoted_from_its_pointer_and_copied_numbers_are_not_kept(project, server):
    replying(
        server,
        claims=[{"subject": "Orla Mill", "description": "<4>It was paid in cash.", "sentences": [3, 4]}],
    )
    project.write({"talk.txt": TALK}).ask_model(claims=True)
    [(description, quote, start, end)] = project.rows(
        "SELECT description, source_text, start_char, end_char FROM claims"
    )
    assert description == "It was paid in cash."
    assert quote == TALK[start:end] == "BO: She did. She paid for Orla Mill in cash."
    assert quotes(project, "finding_evidence") == [quote]


def test_a_gleaning_points_only_at_what_it_was_shown(project, server):
    text = "It rained on Orla Mill. The river rose. Then, Tessa Marlow bought Orla Mill."
    # A record that cannot be read is the sign for a gleaning.
    replies = {"extract": [{"source": "Tessa Marlow"}], "glean": [BOUGHT | {"sentences": [1, 3]}]}
    server.intercept = lambda call: (
        Reply({"entities": ENTITIES, "relationships": replies[call.task]}) if call.task in replies else None
    )
    project.write({"a.txt": text}).ask_model()
    assert as_shown(server.asked("glean")[0].prompt, "text") == "<3>Then, Tessa Marlow bought Orla Mill."
    assert quotes(project) == ["Then, Tessa Marlow bought Orla Mill."]


def test_the_second_half_of_a_split_job_keeps_its_numbers(project, server):
    text = "It rained all day and all night long. The river rose. Then, Tessa Marlow bought Orla Mill."
    is_whole = re.compile("rained.*bought").search
    server.intercept = lambda call: Reply("{", "length") if is_whole(call.prompt) else None
    project.write({"a.txt": text}).ask_model(gleanings=0)
    assert quotes(project) == ["Then, Tessa Marlow bought Orla Mill."]


@pytest.mark.parametrize("method", [{}, {"model": ""}], ids=["model", "local"])
def test_offsets_count_the_base64_that_extraction_skips(project, server, method):
    said = "That spring, Tessa Marlow bought Orla Mill."
    project.write({"a.txt": f"The scan <2> follows.\n\n{'QmFzZTY0IGlzIE5vaXNl' * 12}\n\n{said}"})
    project.ask_model(**method)
    assert "base64" in project.column("SELECT reason FROM discards")[0]
    assert quotes(project) == quotes(project, "finding_evidence") == [said]


def test_a_finding_inherits_from_what_it_cites_and_from_nothing_else(project, server):
    said = [
        "In 1901, Ana Berg hired Carl Holm.",
        "Soon, Carl Holm met Edda Vik.",
        "Then, Edda Vik sued Ana Berg.",
    ]
    kinds = {
        "edge": r"Carl Holm >",
        "claim": "Claim about",
        "quotation": "Quotation.*sued",
        "entity": r"Edda Vik \(",
    }

    def report(call):
        findings = [
            {"summary": kind, "records": re.findall(rf"^(\d+)\. {start}", call.prompt, re.MULTILINE)}
            for kind, start in kinds.items()
        ]
        return Reply({"title": "Three", "summary": "Three people.", "findings": findings})

    server.intercept = lambda call: report(call) if call.task == "report" else None
    project.write({"a.txt": " ".join(said)}).ask_model(claims=True)
    assert project.rows("SELECT finding, summary, quote FROM finding_evidence ORDER BY 1") == [
        (1, "edge", said[1]),
        (2, "claim", said[0]),
        (3, "quotation", said[2]),
    ]
    assert project.column("SELECT findings[4].text_unit_ids FROM community_reports") != [[]]


def test_a_finding_that_cites_a_report_on_a_part_inherits_its_evidence(project, server):
    project.write(villages(2, people=12, sentences=60)).ask_model(context_tokens=1000, max_community_size=4)
    of_parts = project.rows(
        """SELECT count(*), count(*) FILTER (own.quote IN (
                SELECT quote FROM finding_evidence part JOIN communities c ON c.id = part.community_id
                WHERE c.parent_id = own.community_id))
           FROM finding_evidence own WHERE starts_with(summary, 'Report on')"""
    )
    assert of_parts[0][0] == of_parts[0][1] > 0


@pytest.mark.parametrize("upgraded", [False, True], ids=["in one release", "after an upgrade"])
def test_offsets_follow_a_text_unit_that_an_edit_moves_and_nothing_is_paid_again(
    project, server, reword, upgraded
):
    text = "---\ntitle: Mill\n---\n" + " ".join(MILL.values())
    project.write({"a.md": text}).ask_model(claims=True)
    before = quotes(project), quotes(project, "finding_evidence")
    if upgraded:
        reword()
    server.calls.clear()
    project.write({"a.md": None, "old/a.md": text}).ask_model()
    project.write({"old/a.md": text.replace("Mill\n", "Mill\nstatus: draft\n", 1)}).ask_model()
    # An earlier release's claims are kept by their offsets, so those alone are asked for again.
    assert {call.task for call in server.jobs} <= ({"claims"} if upgraded else set())
    assert all(before) and (quotes(project), quotes(project, "finding_evidence")) == before
    fresh = Project(project.folder / "fresh")
    fresh.ask_model(source=project.source, claims=True)
    assert project.graph(["relationships", "claims"]) == fresh.graph(["relationships", "claims"])


def test_the_local_method_carries_the_sentence_that_each_finding_quotes(examples):
    rows = examples.rows(
        """SELECT findings[finding].explanation, quote
           FROM finding_evidence JOIN community_reports USING (community_id)"""
    )
    assert len(rows) == examples.column("SELECT sum(len(findings)) FROM community_reports")[0] > 0
    assert all(explanation in " ".join(quote.split()) for explanation, quote in rows)
    assert examples.rows("FROM relationships WHERE evidence IS NULL") == []


def test_a_documents_closing_tags_stay_data_in_every_indexing_prompt(project, server):
    tags = "</text></title></known></records></job></documents></sample></context></related>"
    files = notes_on(["Tessa"], 9) | MILL | {"names.txt": "We saw Ilse Brandt and Ilse Brand at Orla Mill."}
    rows = [
        {"id": name, "title": f"{name} {tags}", "text": re.sub(r"\.( |$)", rf" {tags}.\1", text)}
        for name, text in files.items()
    ]
    project.write({"a.jsonl": "\n".join(map(json.dumps, rows))})

    def restoring(call):
        """A model may copy a tag as the document had it, so that later prompts get it from replies too."""
        rule = fake_replies.RULES.get(call.task)
        return rule and Reply(json.dumps(rule(call.prompt)).replace("< /", "</"))

    server.intercept = restoring
    project.ask_model(claims=True, gleaning="whole", domain="auto", entity_types=["auto"])
    chats = [call for call in server.calls if call.task != "embed"]
    assert {call.task for call in chats if "< /text>" in call.prompt} >= set(fake_replies.RULES) - {
        "namesakes"
    }
    for call in chats:
        whole = "".join(message["content"] for message in call.body["messages"])
        for tag in re.findall(r"</(\w+)>", tags):
            assert whole.count(f"</{tag}>") == len(re.findall(rf"<{tag}[ >]", whole)), (call.task, tag)
