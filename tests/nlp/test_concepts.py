"""The local method's concepts, in one text and across a collection."""

import pytest

from graphrag_assets.graph.merging.merge import merge_entities, resolve_entity_mentions
from graphrag_assets.graph.resolution.aliases import resolve_names
from graphrag_assets.nlp.extraction.concepts import definitions
from graphrag_assets.nlp.extraction.mentions import local_mentions
from graphrag_assets.settings import Settings
from graphrag_assets.tables import MENTIONS, NAME_EMBEDDINGS, RELATIONSHIP_MENTIONS, TEXT_UNITS
from tests.contexts import context_for


def entities(text):
    return {row["name"]: row["type"] for row in local_mentions(text, "") if row["target"] is None}


def concepts(text):
    return {name for name, kind in entities(text).items() if kind == "concept"}


def pairs(text):
    return {(row["name"], row["target"]) for row in local_mentions(text, "") if row["target"]}


def merged(texts):
    """Each entity's type by its title, and each discard's reason."""
    context = context_for(Settings())
    places = [{"document_id": f"d{number}", "text_unit_id": f"u{number}"} for number in range(len(texts))]
    given = list(zip(places, texts, strict=True))
    mentions = MENTIONS.frame(row | place for place, text in given for row in local_mentions(text, ""))
    units = TEXT_UNITS.frame(place | {"id": place["text_unit_id"], "text": text} for place, text in given)
    aliases = resolve_names(mentions, NAME_EMBEDDINGS.frame(), context, units)
    found = merge_entities(
        resolve_entity_mentions(mentions, aliases), RELATIONSHIP_MENTIONS.frame(), aliases, context
    )
    reasons = {row["item"]: row["reason"] for row in context.diagnostics.discards}
    return dict(found.select("title", "type").iter_rows()), reasons


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("The vines had powdery mildew, so we sprayed them with sulphur.", {"powdery mildew", "sulphur"}),
        ("the valve failed because of cavitation in the impeller.", {"cavitation", "impeller"}),
        ("Hydraulic actuators are a good example of this.", {"hydraulic actuators"}),
        ("We saw a chromium-plated flange.", {"chromium", "flange"}),
        ("She was on warfarin therapy and took vitamin K.", {"warfarin", "vitamin K"}),
        ("Run `tarn sync --force`, then set max_retries.", {"tarn sync --force", "max_retries"}),
        ("It holds 40 hectolitres.", set()),
        ("Thanks, that is a great question, and we had a really good time.", set()),
        ("Le meunier a réparé la roue du moulin avec des planches de chêne.", set()),
    ],
)
def test_concepts_are_the_uncommon_noun_phrases_and_identifiers_of_english(text, expected):
    assert concepts(text) == expected


def test_a_common_word_is_a_concept_only_where_the_text_dwells_on_it():
    assert concepts("They sold the wheat.") == set()
    assert concepts("They sold the wheat. The wheat was wet, and the wheat was old. We ate the wheat.") == {
        "wheat"
    }


@pytest.mark.parametrize(
    "text",
    [
        "Ask Anna Smith.\n\n```python\nlabel = QWidget('Good Morning')  # the flange\n```\n",
        "label = QWidget('Good Morning')\nshow(label, the_flange)\n```\n\nAsk Anna Smith.",
        'Ask <a name="TopOfPage"></a>[Anna Smith](#About_Flanges). ![Missing Picture](a.png)',
    ],
    ids=["whole sample", "unit starts in a sample", "tags and links"],
)
def test_code_samples_and_markup_give_no_entities(text):
    assert list(entities(text)) == ["Anna Smith"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("We use a heat recovery ventilator (HRV).", [("heat recovery ventilator", "HRV")]),
        ("It is made of polyurethane (PU).", [("polyurethane", "PU")]),
        ("It was sold in the north (UK).", []),
    ],
)
def test_an_abbreviation_stands_for_the_words_that_hold_its_letters(text, expected):
    assert [(text[slice(*full)], text[slice(*short)]) for full, short in definitions(text)] == expected


def test_a_concept_is_tied_to_the_nearest_name_and_a_pleasantry_ties_nobody():
    assert ("Joel Finn", "flange") in pairs("Anna Smith said that Joel Finn had cut the flange.")
    assert pairs("ANNA SMITH: Thank you, Joel Finn.") == set()
    assert pairs("Thanks to Anna Smith, Orla Mill stands.") == {("Anna Smith", "Orla Mill")}


def test_a_preposition_alone_gives_no_type():
    assert entities("We saw growth in Tarnsoft, so look at Orlaware.") == {
        "Tarnsoft": "other",
        "Orlaware": "other",
    }


def test_an_abbreviation_and_a_plural_are_the_concept_itself():
    found, _ = merged(["We use polyurethane (PU) for the gaskets. The PU is soft.", "Cut the gasket."])
    assert found == {"polyurethane": "concept", "gasket": "concept"}


def test_a_phrase_of_common_words_needs_three_text_units():
    texts = [f"We {verb} the wind tunnel." for verb in ("saw", "left", "sold")]
    assert merged(texts)[0] == {"wind tunnel": "concept"}
    found, reasons = merged(texts[:2])
    assert not found
    assert "seldom" in reasons["wind tunnel"]


def test_boilerplate_gives_no_concepts_but_copies_of_a_document_do():
    footer = " We accept no indemnity."
    bodies = [f"We {verb} the flange and the gasket." for verb in ("saw", "left", "sold")]
    found, reasons = merged([body + footer for body in bodies])
    assert set(found) == {"flange", "gasket"}
    assert "boilerplate" in reasons["indemnity"]
    assert "indemnity" in merged([bodies[0] + footer] * 3)[0]


def test_a_word_that_spells_a_name_does_not_join_it():
    found, reasons = merged(["She joined Kestrel in May.", "We saw a kestrel."])
    assert found == {"Kestrel": "organization"}
    assert "spell a name" in reasons["kestrel"]


def test_a_unit_of_measure_is_no_entity():
    assert list(merged([f"Anna Smith has {size} GB." for size in range(2, 8)])[0]) == ["Anna Smith"]


def test_one_cue_among_very_many_mentions_gives_no_type():
    plain = [f"We used Tarnsoft on day {day}." for day in range(25)]
    cue = "We know that Tarnsoft said so."
    assert merged([cue, *plain[:3]])[0] == {"Tarnsoft": "person"}
    assert merged([cue, *plain])[0] == {"Tarnsoft": "other"}
