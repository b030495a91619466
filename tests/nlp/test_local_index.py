"""The local method, as the published tables show it."""

import pytest

from graphrag_assets.nlp.sentences import one_line
from tests.project import Project

STORIES = {
    "1.txt": "Everyone knew that Anna Smith kept bees near Orla Mill. Anna Smith is a miller from Tarnwick.",
    "2.txt": "Joel Finn waved to Edith Marsh and cried ‘The bridge! It is down!’ Joel Finn ran off.",
    "3.txt": "Gulls circled all day, and the gulls cried.\n\nCousins dived.",
    "4.txt": "We counted the cousins, and drew the cousins.",
    "5.txt": "Die Mühle gehört der Familie, und die Familie ist nicht arm. Dort sagte Gregor nichts.",
} | {f"visit-{day}.txt": f"Did Anna Smith see Orla Mill on day {day}?" for day in range(12)}
STORIES |= {
    "6.txt": "Odo Brandt, Ines Falk and Piet Lund met. Odo Brandt, Ines Falk and Piet Lund mended a sluice.",
    "7.txt": "Odo Brandt, Ines Falk and Piet Lund left. Then Piet Lund shut the sluice.",
}
STORIES |= {
    f"show-{number}.txt": f"This show is hosted by Max Dahl together with Runa Sand. {said}"
    for number, said in enumerate(
        [
            "Runa Sand sailed north with Leif Moe.",
            "That autumn Runa Sand sold her boat to Siri Holt.",
            "Years later, Leif Moe wrote a book about Siri Holt and Runa Sand.",
            "It rained.",
            "It snowed.",
        ]
    )
}
STORIES["8.txt"] = "Die Brücke gehört der Stadt, und die Stadt ist nicht reich. Dort sagte Gregor viel."
STORIES["deed.txt"] = "Anna Smith founded Orla Mill in 1910."


@pytest.fixture(scope="module")
def built(tmp_path_factory, clean_environment):
    project = Project(tmp_path_factory.mktemp("stories")).write(STORIES)
    project.index(dagster=False)
    return project


def report(project, name):
    query = "SELECT summary, findings, full_content FROM community_reports WHERE contains(title, ?)"
    return project.rows(query, name)[0]


def test_an_entity_is_described_first_by_the_sentence_that_defines_it(built):
    [description] = built.column("SELECT description FROM entities WHERE title = 'Anna Smith'")
    assert description.startswith("Anna Smith is a miller from Tarnwick.")


def test_a_summary_quotes_the_most_central_statements(built):
    summary, findings, _ = report(built, "Anna Smith")
    assert summary == "“Anna Smith is a miller from Tarnwick.” “Anna Smith founded Orla Mill in 1910.”"
    assert not any(finding["explanation"].endswith("?") for finding in findings)


def test_a_finding_quotes_the_sentence_that_states_the_relationship(built):
    finding = report(built, "Anna Smith")[1][1]
    assert finding["summary"] == "Anna Smith founded Orla Mill (together in 14 passages)"
    assert finding["explanation"] == STORIES["deed.txt"]
    assert len(finding["text_unit_ids"]) < 14


def test_boilerplate_is_in_no_title_and_is_not_quoted(built):
    [(title, content)] = built.rows(
        "SELECT title, full_content FROM community_reports WHERE contains(title, 'Runa Sand')"
    )
    assert title.startswith("Runa Sand") and "Max Dahl" not in title and "hosted by" not in content


def test_a_finding_does_not_stop_inside_a_quotation(built):
    [finding] = report(built, "Joel Finn")[1]
    assert finding["explanation"].endswith("cried ‘The bridge! It is down!’")


def test_a_findings_evidence_leads_with_the_unit_that_it_quotes(built):
    texts = dict(built.rows("SELECT id, text FROM text_units"))
    findings = built.column("SELECT unnest(findings) FROM community_reports")
    assert findings
    assert all(found["explanation"] in one_line(texts[found["text_unit_ids"][0]]) for found in findings)


def test_a_title_of_names_goes_on_to_the_concept_that_ties_them(built):
    [title] = built.column("SELECT title FROM community_reports WHERE contains(title, 'Odo Brandt')")
    assert title.endswith(": sluice")


def test_a_report_says_that_no_model_wrote_it(built):
    assert "No model wrote it" in report(built, "Anna Smith")[2]


def test_a_word_that_the_collection_writes_in_lower_case_is_discarded(built):
    assert built.column("SELECT title FROM entities WHERE title IN ('Gulls', 'Cousins')") == []
    assert "ordinary word" in built.column("SELECT reason FROM discards WHERE item = 'Cousins'")[0]


def test_german_gives_its_names_but_not_its_nouns_and_a_warning(built):
    assert built.column("SELECT name FROM entity_mentions WHERE document_id = '5.txt'") == ["Gregor"]
    assert "German" in built.build.outputs["mentions"].warnings[0]


def test_text_without_names_is_published_and_searchable_with_a_warning(project):
    project.write({"a.txt": "the door by the river opened in spring and closed in winter."})
    project.index(dagster=False)
    assert project.column("SELECT count(*) FROM entities") == [0]
    assert project.column("SELECT count(*) FROM text_units") == [1]
    assert project.build.outputs["embeddings"].rows == 1
    assert any("found no names" in warning for warning in project.build.outputs["mentions"].warnings)
