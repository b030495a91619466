import pytest

from graphrag_assets.graph.resolution.overrides import Term
from graphrag_assets.graph.vocabulary.glossary import occurrences
from graphrag_assets.tables import TEXT_UNITS
from tests.graph.vocabulary.graphs import graph_of


def found(text, *terms):
    units = TEXT_UNITS.frame([{"id": "u", "document_id": "d", "text": text, "start_char": 0}])
    glossary = [Term(term) if isinstance(term, str) else term for term in terms]
    return [one.name for _, listed in occurrences(units, glossary) for one in listed]


@pytest.mark.parametrize(
    ("text", "terms", "names"),
    [
        ("Weirs: a WEIR, a _weir_, no weird or my_weir.", ["weir"], ["WEIR", "weir"]),
        ("A mill\nrace, a mill-race, a mill.", ["mill", "Mill race"], ["mill race", "mill-race", "mill"]),
        ("C++ and C# came after C.", ["C", "c++"], ["C++", "C"]),
        ("Pass --force to .net, not force.", ["--force", ".NET"], ["--force", ".net"]),
        ("Ask IT about it.", ["IT"], ["IT"]),
        ("We go with Go.", [Term("Go", match_case=True)], ["Go"]),
        ("Die STRASSE und die Straße.", ["straße"], ["STRASSE", "Straße"]),
        ("他修好了水车的轮子。", ["水车"], ["水车"]),
        ("Baker’s yeast (a+b)*", ["baker's yeast", "(a+b)*"], ["Baker’s yeast", "(a+b)*"]),
    ],
)
def test_a_term_is_found_as_whole_words_in_any_case_and_the_longest_wins(text, terms, names):
    assert found(text, *terms) == names


def test_a_term_that_extraction_missed_is_related_to_what_its_sentences_name(tmp_path):
    text = "Tessa Marlow mended the Sluice at Orla Mill. Hugo Prell was away."
    graph = graph_of(
        tmp_path,
        {text: ["Tessa Marlow", "Orla Mill", "Hugo Prell"], "A gate feeds the leat.": []},
        'glossary = [{ term = "sluice", aliases = ["gate", "penstock"], type = "Part" }, { term = "leat" }]',
    )
    sluice = graph.entity("sluice")
    assert (sluice["type"], sluice["frequency"]) == ("part", 2)
    assert sluice["aliases"] == ["Sluice", "gate", "penstock"]
    assert "Tessa Marlow mended the Sluice at Orla Mill." in sluice["description"]
    assert graph.pairs == {("Tessa Marlow", "sluice"), ("sluice", "Orla Mill"), ("sluice", "leat")}
    assert graph.warnings == []


def test_a_term_that_was_extracted_keeps_its_id_and_its_other_names(tmp_path):
    texts = {"Velmont Rail grew.": ["Velmont Rail"], "Velmont Rail Co. and the line.": ["Velmont Rail Co."]}
    [before] = graph_of(tmp_path, texts, "").entities.to_dicts()
    entry = '[[glossary]]\nterm = "Velmont Rail Co."\naliases = ["the line"]\ndescription = "Our carrier."'
    [after] = graph_of(tmp_path, texts, entry).entities.to_dicts()
    assert (after["id"], after["description"]) == (before["id"], "Our carrier.")
    assert (after["aliases"], after["frequency"], after["degree"]) == (["Velmont Rail", "the line"], 2, 0)


def test_a_term_does_not_swallow_the_people_who_share_its_name(tmp_path):
    texts = {"Anna Smith came. Smith left.": ["Anna Smith", "Smith"], "Smith is our forge.": ["Smith"]}
    graph = graph_of(tmp_path, texts, 'glossary = [{ term = "Smith", type = "tool" }]', kind="person")
    assert sorted(graph.entities["title", "type"].rows()) == [("Anna Smith", "person"), ("Smith", "tool")]


def test_terms_that_differ_by_a_sign_are_two_entities(tmp_path):
    graph = graph_of(
        tmp_path,
        {"It fell to AA- today.": ["AA-"], "It was AA once.": []},
        'glossary = [{term = "AA"}, {term = "AA-"}]',
    )
    assert sorted(graph.entities["title", "frequency"].rows()) == [("AA", 1), ("AA-", 1)]


def test_apart_keeps_a_spelling_out_of_a_term(tmp_path):
    texts = {"Anna Smith came. Smith left.": ["Anna Smith", "Smith"]}
    entries = 'apart = [["Smith", "forge"]]\nglossary = [{ term = "forge", aliases = ["Anna Smith"] }]'
    assert set(graph_of(tmp_path, texts, entries, kind="person").entities["title"]) >= {"forge", "Smith"}
