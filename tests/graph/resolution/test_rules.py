import random

import pytest

from tests.graph.resolution.resolving import mention, resolve, titles

SAME = [
    ("person", "Anna Maria Smith", "A. Smith", ""),
    ("person", "William Finn", "Bill Finn", ""),
    ("person", "Dr. Edith Marsh", "Edith Marsh", ""),
    ("person", "Odo Tarrega Molins", "Tarrega", ""),
    ("organization", "Velmont Harbour Trust", "VHT", ""),
    ("organization", "Orla Naval Works", "ORNAW", "ORNAW (Orla Naval Works) built ships."),
    ("organization", "Supreme Court of Velmont", "Supreme Court", ""),
    ("organization", "Tarn City Herons", "Herons", ""),
    ("place", "United States", "U.S.", ""),
    ("place", "Mount Orla", "Mt. Orla", ""),
    ("place", "Kessock", "Port Tarn", "Kessock (now Port Tarn) grew."),
    ("place", "Kessock", "Ceasag", "Kessock (Gaelic: Ceasag) grew."),
    ("place", "Kessock", "Cassock", "Kessock or Cassock is a town."),
    ("organization", "Norwegian Harbour Office", "Harbour Office", ""),
    ("place", "Kingdom of Velmont", "Velmont", ""),
    ("place", "Kessock upon Tarn", "Kessock", ""),
    ("other", "Tarn University", "Tarn", "She studied at Tarn, as her father had."),
    ("other", "Wool Grade Index", "WGI", "They use the Wool Grade Index, or WGI."),
    ("other", "Ysolde Tarrega", "Ysolde", "Ysolde said that she sang."),
    ("other", "Марічка", "Марічку", ""),
]
DIFFERENT = [
    ("person", "Paul Finn", "Paula Finn", ""),
    ("person", "Joel Finn", "Joel Finn Jr.", ""),
    ("person", "Joel Finn", "Mrs. Finn", ""),
    ("person", "Omar bin Said Tarn", "Said Tarn", ""),
    ("person", "Henry II", "Henry III", ""),
    ("other", "Apollo 11", "Apollo", ""),
    ("other", "Route 1 12", "Route 11 2", ""),
    ("other", "Orla 7", "Orla 8", "Orla 7, also known as Orla 8, sank."),
    ("organization", "Canada Ltd", "Canada", ""),
    ("organization", "University of Tarn", "Tarn", ""),
    ("place", "Kessock", "Cassock", "They sail to Kessock or Cassock on Mondays."),
    ("organization", "Norvane Inc.", "Norvane GmbH", "Norvane Inc. sued Norvane GmbH."),
    ("other", "WHO", "The Who", ""),
    ("other", "Game Pass Ultimate", "GPU", ""),
    ("person", "Teams Phone", "Teams", ""),
    ("person", "Joe Miller", "Joe", "They sold it to old Joe."),
    ("organization", "West Tarn University", "Tarn University", ""),
    ("other", "Norvane Zephyr", "Norvane", ""),
    ("place", "Oslo", "Red Anna", "The mayor of Oslo, known as Red Anna, spoke."),
    ("place", "Kessock", "Tarn", "Kessock, also called Tarn Ferry, grew."),
]


@pytest.mark.parametrize(("kind", "one", "other", "sentence"), SAME)
def test_a_safe_rule_merges_and_gives_its_reason(kind, one, other, sentence):
    aliases = resolve([mention(name, kind, description=sentence) for name in (one, other)])
    assert aliases["entity_id"].n_unique() == 1
    [(reason,)] = aliases.filter(aliases["name"] != aliases["title"]).select("reason").rows()
    assert reason.startswith("rule: ")


@pytest.mark.parametrize(("kind", "one", "other", "sentence"), DIFFERENT)
def test_names_that_only_look_related_stay_apart(kind, one, other, sentence):
    aliases = resolve([mention(name, kind, description=sentence) for name in (one, other)])
    assert aliases["entity_id"].n_unique() == 2


def test_a_surname_that_fits_two_people_chains_neither():
    names = ["Anna Smith", "Joel Smith", "Smith"]
    assert sorted(titles([mention(name, "person") for name in names]).values()) == names


def in_units(name, units, kind="other"):
    return [mention(name, kind, unit=str(unit)) for unit in units]


MARLOW = [
    *in_units("Marlow", range(40)),
    *in_units("Mr. Marlow", range(3, 7), "person"),
    *in_units("Edwin Marlow", [9]),
]


def test_a_surname_with_a_rank_or_a_rare_given_name_is_one_person_throughout_a_story():
    assert set(titles(MARLOW).values()) == {"Edwin Marlow"}


def test_a_surname_stays_by_itself_if_the_story_has_another_bearer():
    found = titles(MARLOW + in_units("Hugh Marlow", [20]))
    assert len({found["a", name] for name in ("Marlow", "Edwin Marlow", "Hugh Marlow")}) == 3


def test_a_given_name_is_not_that_of_someone_named_once_and_far_away():
    joe = in_units("Joe", [1, 2, 3], "person")
    assert titles(joe + in_units("Joe Miller", [30], "person"))["a", "Joe"] == "Joe"
    assert titles(joe + in_units("Joe Miller", [1], "person"))["a", "Joe"] == "Joe Miller"


def test_a_bare_name_does_not_chain_two_firms():
    found = titles([mention(name, document=name) for name in ("Norvane", "Norvane Inc.", "Norvane GmbH")])
    assert len(set(found.values())) == 2


def test_legal_forms_of_one_country_are_two_firms_only_in_one_passage():
    inc = in_units("Norvane Inc.", [1])
    assert len(set(titles(inc + in_units("Norvane LLC", [2])).values())) == 1
    assert len(set(titles(inc + in_units("Norvane LLC", [1])).values())) == 2


def test_a_book_and_the_theory_that_it_is_named_for_are_two_entities():
    both = in_units("The Grey Swan", [1], "work") + in_units("grey swan", [1], "theory")
    assert len(set(titles(both).values())) == 2


def test_an_acronym_with_two_meanings_keeps_each_in_its_document():
    full = {"a": "Velmont Harbour Trust", "b": "Valley Health Team"}
    found = titles([mention(name, document=at) for at in full for name in (full[at], "VHT")])
    assert {at: found[at, "VHT"] for at in full} == full


def film(year):
    return mention(f"Body Count ({year} film)", "work", f"film-{year}", main=True)


def test_a_bare_name_means_the_only_title_that_qualifies_it():
    assert titles([film(1987), mention("Body Count")])["a", "Body Count"] == "Body Count (1987 film)"


def test_among_namesakes_the_sentence_picks_the_title_or_none_is_picked():
    told = mention("Body Count", description="She starred in the 1998 film Body Count.")
    found = titles([film(1987), film(1998), told, mention("Body Count", document="b")])
    assert found["a", "Body Count"] == "Body Count (1998 film)"
    assert found["b", "Body Count"] == "Body Count"


def test_a_document_under_the_bare_title_is_about_something_else():
    found = titles([film(1987), mention("Body Count", "work", main=True)])
    assert len(set(found.values())) == 2


def test_two_documents_about_a_father_and_son_stay_two_entities():
    father, son = "Odo Finn", "Joel Odo Finn"
    mentions = [
        mention(name, "person", at, main=name == at) for name in (father, son) for at in (father, son)
    ]
    assert titles(mentions)[father, father] == father
    assert titles(mentions)[son, son] == son


def test_a_city_is_not_the_film_named_after_it():
    found = titles([mention("Paris (1926 film)", "work", "film", main=True), mention("Paris", "place")])
    assert found["a", "Paris"] == "Paris"


def test_the_order_of_rows_changes_nothing():
    mentions = [
        mention(name, kind, document, sentence)
        for kind, *names, sentence in SAME + DIFFERENT
        for name in names
        for document in ("all", names[0])
    ]
    mentions += [mention(row["name"].upper(), document=row["document_id"]) for row in mentions[::3]]
    expected = resolve(mentions)
    for seed in range(3):
        random.Random(seed).shuffle(mentions)
        assert resolve(mentions).equals(expected)
