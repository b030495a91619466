"""Numbers, codes and other names, as terms of the search."""

import pytest

from graphrag_assets.nlp.terms import terms
from tests.retrieval.corpora import indexed, lines

TEXTS = {
    "1.2": "Release 1.2 of Millctl fixed the mail queue.",
    "2.1": "Release v2.1 of Millctl fixed the broken login page.",
    "2.10": "Release 2.10 of Millctl fixed the export job.",
    "AB-12-7": "Part AB-12-7 is a brass valve.",
    "AB-7-12": "Part AB-7-12 is a valve.",
    "leave": "Each employee gets 27 days of annual leave.",
    "desk": "You get a desk after 5 days.",
    "sick": "Sick pay lasts for 90 days.",
}


@pytest.fixture(scope="module")
def notes(tmp_path_factory, clean_environment):
    folder = tmp_path_factory.mktemp("notes")
    (folder / "names.toml").write_text('[[glossary]]\nterm = "annual leave"\naliases = ["PTO", "Urlaub"]')
    rows = [{"id": f"note{chr(97 + n)}", "text": text} for n, text in enumerate(TEXTS.values())]
    return indexed(folder, {"rows.jsonl": lines(rows)}, overrides=folder / "names.toml")


@pytest.mark.parametrize("name", ["1.2", "2.1", "2.10", "AB-12-7", "AB-7-12"])
def test_a_number_or_code_is_found_whole(notes, name):
    assert notes.retrieve(f"What about {name}?", k=1)[0].text == TEXTS[name]


@pytest.mark.parametrize("alias", ["PTO", "pto", "Urlaub"])
def test_an_alias_finds_the_other_names_of_its_entity(notes, alias):
    assert notes.retrieve(f"How much {alias} do I get?", k=1)[0].text == TEXTS["leave"]


@pytest.mark.parametrize(("one", "other"), [("1,5", "15"), ("2.1", "21"), ("1,5 Mio. für", "5,1 Mio.")])
def test_different_numbers_share_no_term(one, other):
    assert set(terms(one)) & set(terms(other)) <= {"mio"}


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("12,000 and 12000.", "12000 12000"),
        ("$1,200.50", "1200.50"),
        ("2019,2020", "2019 2020"),
        ("4,8,15", "4 8 15"),
        ("In 1990. 2 left", "1990 2 left"),
        ("版本2.1", "版 版本 本 2.1"),
        ("well-known", "well know"),
    ],
)
def test_marks_join_only_the_digits_of_one_number(text, wanted):
    assert terms(text) == wanted.split()
