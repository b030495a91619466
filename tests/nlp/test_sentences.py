import textwrap
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphrag_assets.nlp.quotations import LONGEST_EXCERPT, Excerpts
from graphrag_assets.nlp.sentences import one_line, sentence_spans, sentences

PIECES = [
    *["Anna", "Smith", "The", "I", "O", "Dr.", "U.S.", "McKay", "iPhone", "Émile", "Іван", "阿Ｑ", "𠮷"],
    *["of", "the", "and", "said", "und", "die", "1910", "2nd", "’s", "'ll", "-based", "İ", "ß", "http://a.b"],
    *[" "] * 12,
    *'.!?。,:‘’“”"»«()#*_&-\n\r\t',
]
prose = st.lists(st.sampled_from(PIECES), max_size=60).map("".join) | st.text(max_size=60)


@given(prose)
def test_sentences_hold_every_visible_character_once_and_in_order(text):
    spans = sentence_spans(text)
    assert all(end <= start for (_, end), (start, _) in pairwise(spans))
    assert all(text[start:end] == text[start:end].strip() != "" for start, end in spans)
    assert "".join("".join(text[start:end] for start, end in spans).split()) == "".join(text.split())


@pytest.mark.parametrize(
    "expected",
    [
        ["Dr. Orla J. Finn left St. Ives.", "She took No. 4 to the U.S. border."],
        ["It is run by Velmont Co.", "The line is 3.5 km long."],
        ["‘Stop!’ cried the Queen.", "Nobody did."],
        ["Der Rat tagte am 3. März in Ulm.", "Es waren 12.", "Alle kamen."],
        ["all in lower case.", "and so is this."],
    ],
)
def test_only_a_real_stop_ends_a_sentence(expected):
    assert sentences(" ".join(expected)) == expected


def test_an_indented_line_goes_on_with_its_list_item():
    assert sentences("- 1.3: May\n  (recalled)\n  - Notes\n- 1.4") == [
        "- 1.3: May (recalled)",
        "- Notes",
        "- 1.4",
    ]


def test_chinese_sentences_need_no_spaces():
    assert sentences("他来了。“你好！”她说。") == ["他来了。", "“你好！”", "她说。"]


def test_headings_and_list_items_stand_alone_but_wrapped_lines_join():
    text = "# Mills\nThe mill at the foot of the valley was built in 1910 by\nAnna Smith.\n- flour\n- oats"
    wrapped = "The mill at the foot of the valley was built in 1910 by Anna Smith."
    assert sentences(text) == ["# Mills", wrapped, "- flour", "- oats"]


WRAPPED = (
    "The council met on Monday and asked whether Anna Smith could speak with Bo Lind about Python "
    "before Easter, since the release that Ida Vik manages is due in May and nobody else at Orla Mill "
    "knows how the old build machines in Bergen were set up when Erik Moe left."
)


@pytest.mark.parametrize("width", [30, 40, 72, 100, 130])
def test_a_sentence_is_one_at_any_width_of_wrapping(width):
    assert sentences(textwrap.fill(WRAPPED, width)) == [WRAPPED]


@pytest.mark.parametrize(
    "text",
    [
        "It was built by\nAnna Smith.",
        "- The council agreed to meet with\n  Anna Smith.",
        "The council discussed the draft at length, and then voted on\nPEP 563: Postponed Evaluation.",
        f"The council read [the draft](https://example.org/{'a' * 90}) again and then asked\nAnna Smith.",
        "The council has discussed this at nearly every meeting since\n2021. ",
    ],
)
def test_a_wrapped_line_goes_on_before_a_capital(text):
    assert sentences(text) == [one_line(text)]


@pytest.mark.parametrize(
    "text",
    [
        "How to sign in\nOpen the page.",
        "Anna Smith\nOrla Mill\nBergen",
        "Dear Anna,\nThank you.",
        "Results of the first annual survey\nWe asked forty people.",
        "ANA: I was going to say that we should all go over to the\nBO: No.",
    ],
)
def test_titles_addresses_and_turns_stay_apart(text):
    assert sentences(text) == text.split("\n")


def excerpt(text, word):
    spans, at = sentence_spans(text), text.index(word)
    sentence = next(span for span in spans if span[0] <= at < span[1])
    return Excerpts(text, spans).around(sentence, at, at + len(word))


@pytest.mark.parametrize("marks", ["‘’", "“”", '""', "»«"])
def test_an_excerpt_takes_in_the_rest_of_its_quotation(marks):
    whole = f"Anna cried {marks[0]}The mill! It isn’t safe. Fetch Joel!{marks[1]}"
    assert excerpt(f"It rained. {whole} Nobody came.", "Anna") == whole
    assert excerpt(f"It rained. {whole} Nobody came.", "Joel") == whole


def test_the_start_of_a_long_speech_loses_its_lone_mark():
    assert excerpt("“Anna built it. " + "It took years. " * 40 + "”", "Anna") == "Anna built it."


def test_a_long_sentence_is_cut_between_clauses_around_the_name():
    filler = "the rain fell on the hills and on the sea for many days"
    found = excerpt("; ".join([filler] * 12 + ["Anna came"] + [filler] * 12) + ".", "Anna")
    assert len(found) <= LONGEST_EXCERPT
    assert set(found.split("; ")) == {filler, "Anna came"}


@given(prose, st.integers(1, 30))
def test_an_excerpt_is_a_bounded_stretch_of_the_text(piece, times):
    text = piece * times
    spans = sentence_spans(text)
    excerpts = Excerpts(text, spans)
    for start, end in spans[:5]:
        found = excerpts.around((start, end), end - 1, end)
        assert found in one_line(text)
        assert 0 < len(found) <= LONGEST_EXCERPT
