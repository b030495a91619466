"""Gleaning, grounding and claims."""

import pytest

from graphrag_assets.graph.grounding import Ground, locate
from graphrag_assets.nlp.extraction.finder import find_names
from tests.fake_openai import Reply
from tests.fake_replies import tagged
from tests.stories import MILL, names

CROWD = [f"That year, {name} kept a stall." for name in names(22)]


def test_gleaning_is_skipped_when_the_reply_lacks_no_name(project, server):
    project.write(MILL).ask_model()
    assert server.asked("glean") == []


def test_gleaning_is_sent_only_the_sentences_with_missed_names(project, server):
    project.write({"fair.txt": " ".join(CROWD)}).ask_model(gleanings=2)
    sent = [tagged(call.prompt, "text") for call in server.asked("glean")]
    # "That year" points back, so the sentence before comes too.
    assert sent == [" ".join(CROWD[11:]), " ".join(CROWD[15:])]
    first, second = (
        call.body.get("max_tokens") or call.body["max_completion_tokens"] for call in server.asked("glean")
    )
    assert first > second
    assert project.column("SELECT count(*) FROM entities") == [20]


@pytest.mark.parametrize(
    ("text", "settings"),
    [(MILL["mill.txt"], {"gleaning": "whole"}), ("鑫淼灯塔守望着𠮷野河口。" * 30, {})],
    ids=["on request", "where the finder is blind"],
)
def test_gleaning_is_sent_the_whole_chunk(project, server, text, settings):
    project.write({"a.txt": text, "b.txt": MILL["bridge.txt"]}).ask_model(**settings)
    assert text in [tagged(call.prompt, "text") for call in server.asked("glean")]


def test_a_failed_gleaning_keeps_the_first_pass(project, server):
    server.intercept = lambda call: Reply(None, refusal="No.") if call.task == "glean" else None
    project.write({"fair.txt": " ".join(CROWD)}).ask_model()
    assert project.column("SELECT count(*) FROM entities") == [12]
    assert "first pass is kept" in project.column("SELECT reason FROM failures")[0]


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("They met at Sinn Féin's office.", "Sinn Fein"),
        ("They met Mrs Smith at the office.", "Anna Smith"),
        ("Trade with the U.S. grew.", "United States"),
        ("The World Health Organization said so.", "WHO"),
        ("Він повернувся до Києва з Іваном.", "Іван"),
        ("Він повернувся до Києва з Іваном.", "Київ"),
        ("Він повернувся до Києва з Іваном.", "Kyiv"),
        ("Sie reiste nach München und blieb dort.", "Munich"),
        ("鑫淼灯塔守望着𠮷野河口。", "鑫淼灯塔"),
    ],
)
def test_normalised_inflected_and_translated_names_are_grounded(text, name):
    assert Ground(text, "", "").spelling(name) == name


@pytest.mark.parametrize("name", ["Quillon Abbey", "Apollo 13", "Art", "", "—"])
def test_names_that_the_chunk_does_not_support_are_not(name):
    assert Ground("The crew of Apollo 11 went to the party.", "", "").spelling(name) is None


@pytest.mark.parametrize(
    ("name", "is_kept"),
    [
        ("creativity", True),
        ("remote work", True),
        ("retry count", True),
        ("supply chain", False),
        ("I", False),
        ("You", False),
    ],
)
def test_an_idea_needs_only_kindred_words_and_a_pronoun_is_no_name(name, is_kept):
    ground = Ground("You know, I am more creative working from home. Set MaxRetryCount.", "", "")
    assert (ground.spelling(name, kind="concept") == name) is is_kept


def test_a_shouted_name_gets_the_texts_own_case():
    assert Ground("It belongs to McKay and NASA.", "", "").spelling("MCKAY") == "McKay"


def test_claims_are_located_in_the_document_and_feed_reports(project, server):
    filler = "Nothing much happened that day. " * 30
    project.write(
        {"mill.txt": filler + MILL["mill.txt"] + " Some say that Orla Mill owed Tessa Marlow money."}
    )
    project.ask_model(claims=True, claim_subject="openings", chunk_size=100)
    [(subject, start, quoted, located)] = project.rows(
        """SELECT e.title, start_date, source_text, d.text[start_char + 1 : end_char]
           FROM claims c JOIN entities e ON e.id = subject_id JOIN documents d ON d.id = document_id"""
    )
    assert (subject, start) == ("Orla Mill", "1910")
    assert quoted == located == "The wheel of Orla Mill opened in 1910."
    assert "openings" in server.asked("claims")[0].body["messages"][0]["content"]
    assert any("Claim about Orla Mill (true)" in call.prompt for call in server.asked("report"))


def test_claims_are_not_shown_an_alias_as_another_entity(project, server):
    reading = {
        "entities": [{"name": "Orla Mill", "type": "organization"}],
        "aliases": [{"name": "Orla Mill", "alias": "Old Wheel"}],
    }
    claim = {"subject": "Old Wheel", "description": "It opened in 1910.", "sentences": [1]}
    server.intercept = lambda call: {"extract": Reply(reading), "claims": Reply({"claims": [claim]})}.get(
        call.task
    )
    project.write({"a.txt": "Orla Mill, or the Old Wheel, opened in 1910."}).ask_model(claims=True)
    assert "<known>Orla Mill</known>" in server.asked("claims")[0].prompt
    assert project.column("SELECT title FROM claims JOIN entities e ON e.id = subject_id") == ["Orla Mill"]


def test_a_claim_without_its_quote_or_subject_is_discarded(project, server):
    told = {
        "subject": "Orla Mill",
        "quote": "the wheel of  Orla Mill opened in 1910",
        "start_date": "1910-13",
    }
    claims = [told, told | {"quote": "It burned down in a great storm."}, told | {"subject": "Quillon Abbey"}]
    server.intercept = lambda call: Reply({"claims": claims}) if call.task == "claims" else None
    project.write({"mill.txt": MILL["mill.txt"]}).ask_model(claims=True)
    assert project.rows("SELECT source_text, status, start_date FROM claims") == [
        ("The wheel of Orla Mill opened in 1910", "suspected", None)
    ]
    assert project.column("SELECT count(*) FROM discards WHERE stage = 'claims'") == [2]


def test_a_loosely_copied_quote_gives_its_whole_sentence():
    told = "His Endurance Expedition never landed, because the ship was crushed in the Weddell Sea."
    text = f"He meant to cross the continent. {told} Shackleton got home."
    start, end = locate(told.replace("His", "Shackleton's"), text)
    assert text[start:end] == told


@pytest.mark.parametrize(
    ("name", "kept"), [("PEP 566", True), ("PEP 56", False), ("PEP 5660", False), ("Apollo 3", False)]
)
def test_a_title_grounds_a_name_whatever_its_punctuation_case_and_leading_zeros(name, kept):
    ground = Ground("The field is optional, and Apollo reads it.", "pep-0566\nNotes of 2024-03-05", "")
    assert ground.spelling(name) == (name if kept else None)


def test_a_pair_that_the_reply_shows_to_be_unrelated_is_a_discard(project, server):
    text = "Orla Mill bought rollers. Halvik Line changed its timetable. Ada Moss runs Orla Mill."
    pairs = [
        ("Ada Moss", "Orla Mill", "runs", 1),
        ("Orla Mill", "Halvik Line", "no relationship", 5),
        ("Ada Moss", "Halvik Line", "keine Beziehung", 1),
    ]
    related = [dict(zip(("source", "target", "type", "strength"), pair, strict=True)) for pair in pairs]
    reply = {"entities": [{"name": "Halvik Line"}], "relationships": related}
    server.intercept = lambda call: Reply(reply) if call.task == "extract" else None
    project.write({"a.txt": text}).ask_model(gleanings=0)
    assert project.column("SELECT type FROM relationships") == ["runs"]
    assert project.column("SELECT count(*) FROM discards WHERE reason LIKE '%does not relate%'") == [2]


@pytest.mark.parametrize(
    ("text", "wrong", "right"),
    [
        ("Present: Ada Moss, Mark\nApologies: none", "Mark Apologies", "Mark"),
        ("## J. Beta Previews\n\nThey are run by J. Marlow.", "J. Beta Previews", "J. Marlow"),
        (
            "| [I. Fees](#i) |\n| [J. Beta Previews](#j) |\n| [K. Orla](#k) |\n\nAsk Ada.",
            "J. Beta Previews",
            "Ada",
        ),
        ("J. Marlow spoke first.\nK. Finn spoke next.", "Marlow", "J. Marlow"),
    ],
)
def test_a_label_or_an_items_letter_is_no_part_of_a_name(text, wrong, right):
    found = [name.text for name in find_names(text)]
    assert wrong not in found
    assert any(name.endswith(right) for name in found)
