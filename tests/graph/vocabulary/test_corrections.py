import pytest

from tests.graph.vocabulary.graphs import graph_of

TEXTS = {
    "Anna Smith met Hugo Prell in Vexford. Smith left.": ["Anna Smith", "Hugo Prell", "Vexford", "Smith"],
    "Odo Smith saw Vexfrod. Smith stayed.": ["Odo Smith", "Vexfrod", "Smith"],
}


@pytest.fixture
def corrected(tmp_path):
    return lambda overrides: graph_of(tmp_path, TEXTS, overrides, kind="person", related=True)


def test_a_dropped_entity_leaves_with_its_names_and_relationships_as_discards(corrected):
    graph = corrected('drop = ["anna smith"]')
    assert set(graph.entities["title"]) == {"Hugo Prell", "Vexford", "Odo Smith", "Vexfrod"}
    assert [item for item, _ in graph.discards] == [
        "Anna Smith",
        "Anna Smith > Hugo Prell",
        "Smith",
        "Vexford > Smith",
    ]


def test_a_relationship_is_dropped_in_either_direction_and_under_its_new_name(corrected):
    graph = corrected('drop_relationships = [["Vexford", "Dr Prell"]]\n[rename]\n"Hugo Prell" = "Dr Prell"')
    assert graph.discards == [("Hugo Prell > Vexford", "override: listed under drop_relationships")]
    assert graph.entity("Dr Prell")["degree"] == 1 and graph.warnings == []


def test_a_renamed_entity_keeps_its_id_and_is_retyped_by_its_old_name(corrected):
    before = corrected("").entity("Vexford")
    after = corrected('rename.Vexford = "Old Vexford"\nretype.Vexford = "Town"').entity("Old Vexford")
    assert (after["id"], after["type"], after["aliases"]) == (before["id"], "town", ["Vexford"])


def test_an_entity_that_takes_anothers_title_joins_it(corrected):
    joined = corrected('rename.Vexfrod = "Vexford"').entity("Vexford")
    assert (joined["id"], joined["frequency"]) == (corrected("").entity("Vexford")["id"], 2)


@pytest.mark.parametrize("title", ["The market town", "VEXFROD"])
def test_the_first_name_of_a_merge_is_the_title_whether_or_not_the_text_has_it(corrected, title):
    graph = corrected(f'merge = [["{title}", "Vexford", "Vexfrod"]]')
    assert graph.entity(title)["aliases"] == ["Vexford", "Vexfrod"] and graph.warnings == []


def test_a_name_of_several_entities_corrects_none_and_says_so(corrected):
    graph = corrected('drop = ["Smith"]')
    [warning] = graph.warnings
    assert graph.discards == [] and "'Smith': several entities" in warning


def test_each_entry_that_matches_nothing_is_warned_of(corrected):
    graph = corrected(
        'merge = [["Vexford", "No1"]]\napart = [["Vexford", "No2"]]\ndrop = ["No3"]\nrename.No4 = "X"\n'
        'retype.No5 = "x"\nglossary = [{ term = "No6" }]\ndrop_relationships = [["Odo Smith", "Hugo Prell"]]'
    )
    assert len(graph.warnings) == 7
    for entry in (*(f"'No{number}'" for number in range(1, 7)), "'Odo Smith' with 'Hugo Prell'"):
        assert sum(entry in warning for warning in graph.warnings) == 1
