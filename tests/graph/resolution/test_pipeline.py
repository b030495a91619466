"""Resolution through the whole pipeline, by the local method and with a model."""

import re

import pytest

from graphrag_assets import Index
from graphrag_assets.tables import content_id
from tests.fake_openai import Reply, StandIn
from tests.fake_replies import jobs, tagged
from tests.project import KEY, MODEL, Project

SPELLINGS = [["Velmont Rail Company", "Velmont Rail Co.", "Velmont_Rail"], ["Sinn Fein", "Sinn Féin"]]
UNLIKE = [["New York Jets", "New York Mets"], ["March 2020", "March 2022"], ["Brighton", "Brixton"]]
# Each document's text, and the entities that the model gives for it.
STORIES = {
    f"They wrote about {name} at length.": {name: "organization"}
    for names in SPELLINGS + UNLIKE
    for name in names
} | {
    "Orla Mill is a company that sells flour.": {"Orla Mill": "organization"},
    "Orla Mill is a village on the coast.": {"Orla Mill": "place"},
    "Orla Mill is a hamlet with one street.": {"Orla Mill": "place"},
    "Anna Smith paints. Critics admire Smith.": {"Anna Smith": "person", "Smith": "person"},
    "Joel Smith sails. Crews admire Smith.": {"Joel Smith": "person", "Smith": "person"},
}


def write(project, stories):
    return project.write({f"{number}.txt": text for number, text in enumerate(stories)})


def scripted(stories, merges=lambda names: True):
    """A model that extracts as told, and groups the names of a job for which `merges` holds."""

    def verdict(job):
        names = re.findall(r"^\d+\. (.*?) \(", job, re.MULTILINE)
        return [[number for number, name in enumerate(names, 1) if merges(name)]]

    def intercept(call):
        if call.task == "resolve":
            return Reply({"results": [{"id": at, "groups": verdict(job)} for at, job in jobs(call.prompt)]})
        if call.task in ("extract", "glean"):
            text = tagged(call.prompt, "text")
            found = stories.get(text, {}).items()
            return Reply({"entities": [{"name": n, "type": kind, "description": text} for n, kind in found]})
        return None

    return intercept


@pytest.fixture(scope="module", params=["local", "model that merges all it is shown"])
def built(request, tmp_path_factory, clean_environment):
    project = write(Project(tmp_path_factory.mktemp("faults")), STORIES)
    if request.param == "local":
        project.index(dagster=False)
        return project
    with StandIn().running() as server, pytest.MonkeyPatch.context() as patch:
        patch.setenv("OPENAI_BASE_URL", server.url)
        patch.setenv("OPENAI_API_KEY", KEY)
        server.intercept = scripted(STORIES)
        project.index(dagster=False, **MODEL)
    return project


def entities(project):
    """Each entity's title and aliases."""
    return sorted(project.column("SELECT list_sort(list_prepend(title, aliases)) FROM entities"))


@pytest.mark.parametrize("names", SPELLINGS)
def test_spellings_of_one_name_are_one_entity_with_aliases(built, names):
    assert sorted(names) in entities(built)


@pytest.mark.parametrize("names", UNLIKE)
def test_look_alikes_are_never_merged(built, names):
    found = [spellings for spellings in entities(built) if set(names) & set(spellings)]
    is_date_to_the_local_method = "2020" in names[0] and not built.build.settings.model
    assert found == ([] if is_date_to_the_local_method else [[name] for name in names])


def test_namesakes_are_two_entities_that_share_the_name(built):
    rows = built.rows("SELECT title, type, frequency FROM entities WHERE title LIKE 'Orla Mill%' ORDER BY 1")
    assert rows == [("Orla Mill", "place", 2), ("Orla Mill (company)", "organization", 1)]
    index = Index.open(built.store.root)
    assert index.entity("Orla Mill").id == content_id("orla mill")
    assert index.entity("Orla Mill (company)").aliases == ("Orla Mill",)
    if not built.build.settings.model:
        answer = index.ask("What is Orla Mill?", method="local").text
        assert "company" in answer
        assert "village" in answer or "hamlet" in answer


def test_a_surname_goes_to_its_own_documents_person(built):
    query = """SELECT split_part(text, ' ', 1), entities.title FROM entity_mentions
        JOIN entities ON entities.id = entity_id JOIN documents ON documents.id = document_id
        WHERE name = 'Smith' ORDER BY 1"""
    assert built.rows(query) == [("Anna", "Anna Smith"), ("Joel", "Joel Smith")]


def test_every_merge_has_its_reason(built):
    reasons = built.column("SELECT reason FROM entity_aliases WHERE name != title")
    assert len(reasons) >= 5
    assert all(reasons)


def about(*names):
    return {f"They wrote about {name} at length.": {name: "person"} for name in names}


COMPOSERS = about("Tchaikovsky", "Tchaikovski", "Tchaikovskyi")


def test_the_model_may_split_a_group(project, server):
    server.intercept = scripted(COMPOSERS, lambda name: name != "Tchaikovskyi")
    write(project, COMPOSERS).index(dagster=False, **MODEL)
    [(_, job)] = jobs(server.asked("resolve")[0].prompt)
    assert len(job.splitlines()) == 3
    assert entities(project) == [["Tchaikovski", "Tchaikovsky"], ["Tchaikovskyi"]]
    assert project.column("SELECT reason FROM entity_aliases WHERE name != title") == [
        "model: judged to be the same"
    ]


def test_a_name_that_the_model_puts_in_two_groups_chains_nothing(project, server):
    extracting = scripted(COMPOSERS)
    chain = Reply({"results": [{"id": 1, "groups": [[1, 2], [2, 3, 99]]}]})
    server.intercept = lambda call: chain if call.task == "resolve" else extracting(call)
    write(project, COMPOSERS).index(dagster=False, **MODEL)
    assert server.asked("resolve")
    assert len(entities(project)) == 3


def test_a_bare_name_does_not_chain_two_that_differ_in_their_numbers(project, server):
    stories = about("Orla Report", "Orla Report: 2021", "Orla Report: 2022", "Tarn Act", "Tarn Act: 1990")
    server.intercept = scripted(stories)
    write(project, stories).index(dagster=False, **MODEL)
    assert [len(spellings) for spellings in entities(project)] == [1, 1, 1, 2]


def test_a_short_form_is_judged_in_each_document(project, server):
    smiths = {"Anna Smith": "person", "Smith": "person"}
    stories = {"Anna Smith paints. Critics admire Smith.": smiths, "Anna Smith had a father, Smith.": smiths}
    extracting = scripted(stories)

    def intercept(call):
        if call.task != "resolve":
            return extracting(call)
        verdicts = [
            {"id": at, "groups": [] if "father" in job else [[1, 2]]} for at, job in jobs(call.prompt)
        ]
        return Reply({"results": verdicts})

    server.intercept = intercept
    write(project, stories).index(dagster=False, **MODEL)
    titles = project.column("SELECT title FROM entity_aliases WHERE name = 'Smith' ORDER BY document_id")
    assert titles == ["Anna Smith", "Smith"]


def test_a_name_with_several_subtitles_is_shown_beside_all_of_them(project, server):
    stories = about("Orla Saga", "Orla Saga: The Flood", "Orla Saga: Winter Returns")
    server.intercept = scripted(stories, lambda name: False)
    write(project, stories).index(dagster=False, **MODEL)
    asked = [job for call in server.asked("resolve") for _, job in jobs(call.prompt) if "Flood" in job]
    assert asked and all("Winter Returns" in job for job in asked)


def test_overrides_beat_the_model_and_an_edit_of_them_takes_effect(project, server):
    stories = about("Tchaikovsky", "Tchaikovski", "Pyotr")
    server.intercept = scripted(stories)
    overrides = project.folder / "overrides.toml"
    overrides.write_text("")
    write(project, stories).index(dagster=False, overrides=overrides, **MODEL)
    assert entities(project) == [["Pyotr"], ["Tchaikovski", "Tchaikovsky"]]
    overrides.write_text('apart = [["Tchaikovski", "Tchaikovsky"]]\nmerge = [["Tchaikovsky", "Pyotr"]]')
    project.index(dagster=False, overrides=overrides, **MODEL)
    assert entities(project) == [["Pyotr", "Tchaikovsky"], ["Tchaikovski"]]


def test_one_more_document_asks_only_about_its_own_names(project, server):
    stems = [f"{first.upper()}{vowel * 3}{first * 3}{vowel}nov" for first in "bdgkm" for vowel in "aeiu"]
    stories = about(*(stem + ending for stem in stems for ending in ("sky", "ski")))
    added = about("Tchaikovsky", "Tchaikovski")
    added = {" ".join(added): dict.fromkeys(["Tchaikovsky", "Tchaikovski"], "person")}
    server.intercept = scripted(stories | added)

    def asked():
        found = [job for call in server.asked("resolve") for _, job in jobs(call.prompt)]
        server.calls.clear()
        return found

    write(project, stories).index(dagster=False, **MODEL)
    assert len(asked()) == len(stems)
    write(project, stories | added).index(dagster=False, **MODEL)
    [job] = asked()
    assert "Tchaikovsky" in job


def test_a_mention_reaches_the_document_that_its_qualified_title_heads(project):
    rows = [
        '{"id": "film", "title": "Body Count (1987 film)", "text": "Body Count is a film by Odo Finn."}',
        '{"id": "actor", "title": "Edith Marsh", "text": "Edith Marsh is known for Body Count."}',
    ]
    project.write({"corpus.jsonl": "\n".join(rows)}).index(dagster=False)
    assert project.rows("SELECT title, frequency FROM entities WHERE title LIKE 'Body%'") == [
        ("Body Count (1987 film)", 2)
    ]


LONG_PEP = "PEP 563 -- Postponed Evaluation of Annotations"


def test_the_model_settles_ranks_and_subtitles_as_they_were_written(project, server):
    offices = ["Deputy Developer-in-Residence", "Developer-in-Residence"]
    stories = {
        f"The {offices[0]} helps the {offices[1]}.": dict.fromkeys(offices, "person"),
        "They put off PEP 563.": {"PEP 563": "work"},
        f"They read {LONG_PEP}.": {LONG_PEP: "work"},
    }
    server.intercept = scripted(stories, lambda name: "PEP" in name)
    write(project, stories).index(dagster=False, **MODEL)
    assert entities(project) == [[offices[0]], [offices[1]], ["PEP 563", LONG_PEP]]
    assert any(f"{offices[0]} (person)" in call.prompt for call in server.asked("resolve"))


def test_an_extracted_alias_joins_the_short_name_unless_the_text_lacks_it(project, server):
    reply = {
        "entities": [{"name": "PEP 563", "type": "work", "description": "A proposal."}],
        "aliases": [{"name": "PEP 563", "alias": alias} for alias in (LONG_PEP, "Lazy Hints", "PEP 649")],
    }
    server.intercept = lambda call: Reply(reply) if call.task == "extract" else None
    write(project, [f"They read {LONG_PEP}, then PEP 649."]).index(dagster=False, gleanings=0, **MODEL)
    assert project.rows("SELECT title, aliases, frequency FROM entities") == [("PEP 563", [LONG_PEP], 1)]
    assert project.column("SELECT count(*) FROM discards") == [2]


def test_the_local_method_counts_a_known_name_wherever_it_plainly_stands(project):
    texts = [
        "We follow the Open Data Policy in Lillevik.",
        "# Open Data Policy\n\nIt was changed in the spring.",
        "They joined the Open Data Policy Forum, and want an open data policy.",
    ]
    write(project, texts).index(dagster=False)
    query = """SELECT document_id FROM entity_mentions JOIN entities ON entities.id = entity_id
        WHERE title = 'Open Data Policy' ORDER BY 1"""
    assert project.column(query) == ["0.txt", "1.txt"]
