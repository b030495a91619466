from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from graphrag_assets.nlp.extraction.capitals import blind_spot
from graphrag_assets.nlp.extraction.finder import find_names
from graphrag_assets.nlp.extraction.mentions import local_mentions
from graphrag_assets.nlp.normalise import name_key
from graphrag_assets.nlp.sentences import one_line
from tests.nlp.test_sentences import prose

titles = st.sampled_from(["", "Anna Smith", "The (1987 film)", "青山", "notes.txt"]) | st.text(max_size=8)


@settings(max_examples=300)
@given(prose, titles)
def test_names_lie_at_their_offsets_in_order_and_without_overlap(text, title):
    names = find_names(text, title)
    assert all(name.text == one_line(text[name.start : name.end]) != "" for name in names)
    assert all(one.end <= other.start for one, other in pairwise(names))


@settings(max_examples=200)
@given(prose, titles)
def test_mentions_quote_the_text_and_relate_only_listed_names(text, title):
    rows = local_mentions(text, title)
    listed = {row["name"] for row in rows if row["target"] is None}
    assert all(row["description"] in one_line(text) for row in rows)
    assert all({row["name"], row["target"]} <= listed for row in rows if row["target"])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("However, Anna Smith left. Then she wrote. Flowers grew.", ["Anna Smith"]),
        ("Tarnwick is a town. In March it floods.", ["Tarnwick"]),
        ("She met Piet van der Berg at the University of Tarn.", ["Piet van der Berg", "University of Tarn"]),
        ("It pleased French President Odile Marchand.", ["French", "Odile Marchand"]),
        ("He saw Apollo 11 and the 2002 Winter Olympics.", ["Apollo 11", "2002 Winter Olympics"]),
        ("We gave Anna 12 apples.", ["Anna"]),
        ("It is an Oslo-based rival of eBay and AT&T.", ["Oslo", "eBay", "AT&T"]),
        ("I think I'll visit Anna's mill, and I'm glad.", ["Anna"]),
        ("He joined the Tarn Expedition of Anna Smith.", ["Tarn Expedition", "Anna Smith"]),
        ("It was led by Odo Finn of the Royal Tarn Society.", ["Odo Finn", "Royal Tarn Society"]),
        ("‘Flog that Badger!’ said the Duke. ‘Herrings, mostly.’", ["Badger", "Duke"]),
        ("“Tarnwick is burning,” she said. It was VERY hot.", ["Tarnwick"]),
        ("CHAPTER XI. Who Ate the Pies?\n\nThe cook blamed Anna.", ["Anna"]),
        ("Run `Make Clean` or see https://a.example/Some/Page with Joel. [MUSIC]", ["Joel"]),
        ("Am Morgen sah Gregor die Schwester und den Vater mit einem Apfel.", ["Gregor"]),
        ("Тоді вона побачила, що Марічка пішла на Чорногору.", ["Марічка", "Чорногору"]),
        ("他在青山镇遇见了王教授。", ["青山镇", "王教授"]),
    ],
)
def test_names_are_told_from_other_capitals(text, expected):
    assert [name.text for name in find_names(text)] == expected


def test_the_title_shows_where_a_name_of_ordinary_words_ends():
    text = "Waiting for the Rain is a 1987 film."
    assert [name.text for name in find_names(text, "Waiting for the Rain (film)")] == ["Waiting for the Rain"]


@pytest.mark.parametrize("title", ["Meeting notes", "report_v2.txt", "Chapter 3", "Why mills fail"])
def test_a_title_that_names_nothing_is_no_entity(title):
    assert [row["name"] for row in local_mentions("It was agreed that Anna pays.", title)] == ["Anna"]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("anna smith built the mill.", "lower case"),
        ("ANNA SMITH BUILT THE MILL.", "capitals"),
        ("Die Mühle wurde von der Familie gebaut und ist nicht groß.", "German"),
        ("鑫淼灯塔守望着𠮷野河口。", "no letter case"),
    ],
)
def test_text_whose_capitals_show_nothing_is_a_blind_spot(text, reason):
    assert reason in blind_spot(text)


@pytest.mark.parametrize("text", ["Anna built the mill.", "NASA", "Іван пішов на Чорногору вранці."])
def test_ordinary_text_is_no_blind_spot(text):
    assert blind_spot(text) is None


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Sinn Féin", "SINN FEIN"),
        ("The Orla Mill’s", "orla_mill"),
        ("U.S.A.", "USA"),
        ("Finn & Sons", "Finn and Sons"),
        ("Łódź", "Lodz"),
        ("Tarn–Orla", "Tarn-Orla"),
    ],
)
def test_spellings_of_one_name_share_a_key(one, other):
    assert name_key(one) == name_key(other)


@pytest.mark.parametrize(("one", "other"), [("C", "C++"), ("C++", "C#"), ("Андрій", "Андріи"), ("!!!", "?")])
def test_marks_that_matter_keep_keys_apart(one, other):
    assert name_key(one) != name_key(other)


def relations(text, title=""):
    return {(r["name"], r["type"], r["target"]) for r in local_mentions(text, title) if r["target"]}


def test_a_relationship_is_typed_only_where_the_sentence_asserts_it():
    assert relations("Anna Smith founded Orla Mill.") == {("Anna Smith", "founded", "Orla Mill")}
    assert relations("Few know if Anna Smith founded Orla Mill.") == {
        ("Anna Smith", "related to", "Orla Mill")
    }
    assert relations("Anna Smith slept. Orla Mill burned.") == set()


def test_a_pronoun_that_opens_a_sentence_stands_for_the_title():
    text = "Anna Smith is a painter. She was born in Oslo."
    assert relations(text, "Anna Smith") == {("Anna Smith", "born in", "Oslo")}


def test_a_long_list_of_names_gives_linearly_many_relationships():
    names = [f"Tarn{a}{b}" for a in "abcdefghij" for b in "abcdefghij"]
    assert len(names) < len(relations(f"They saw {', '.join(names)}.")) < 6 * len(names)


def test_types_come_from_a_names_own_words_and_those_beside_it():
    text = "Odo Finn (born 1950) left Tarn Bank for Lake Orla, saw the Tarn Festival and read the novel Grey."
    assert [row["type"] for row in local_mentions(text, "") if row["target"] is None] == [
        *("person", "organization", "place", "event", "work")
    ]
