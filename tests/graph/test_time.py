"""The graph keeps the order of events: a deadline that is set, and put off, in dated minutes."""

import json

import pytest

from graphrag_assets import Index
from graphrag_assets.graph.merging.descriptions import distinct_notes
from tests.fake_openai import Reply
from tests.fake_replies import jobs
from tests.project import Project

# In alphabetical order the first would come last.
MINUTES = {
    "2021-01-10": "Work on Tarn Bridge must end by May, said Orla Vik.",
    "2021-03-02": "Later, Orla Vik put off the end of Tarn Bridge until autumn.",
}


def rows(dated):
    listed = (
        json.dumps({"id": f"m{-n}", "date": date, "text": text}) for n, (date, text) in enumerate(dated)
    )
    return {"minutes.jsonl": "\n".join(listed)}


@pytest.fixture(scope="module", params=["model", "local"])
def built(request, tmp_path_factory, clean_environment):
    project = Project(tmp_path_factory.mktemp("minutes")).write(rows(MINUTES.items()))
    if request.param == "model":
        return project.by_own_stand_in()
    project.index(dagster=False)
    return project


def test_joined_notes_are_in_date_order_with_their_dates(built):
    joined = " ".join(f"As of {date}: {text}" for date, text in MINUTES.items())
    assert built.column("SELECT description FROM entities WHERE title = 'Tarn Bridge'") == [joined]
    assert joined in built.column("SELECT description FROM relationships")


def test_the_timeline_lists_what_is_said_from_the_earliest(built):
    for kind in ("mention", "relationship"):
        query = "SELECT DISTINCT ON (date) date, description FROM timeline('tarn bridge') WHERE kind = ?"
        assert sorted(built.rows(query, kind)) == list(MINUTES.items())
    dates = built.column("SELECT date FROM timeline('Tarn Bridge')")
    assert dates == sorted(dates)


def test_the_entity_tool_has_the_timeline(built):
    timeline = Index.open(built.store.root)._tools.entity("Tarn Bridge", 0).timeline
    assert [(passage.date, passage.text) for passage in timeline] == list(MINUTES.items())


def test_a_later_note_is_not_dropped_for_an_earlier_one_that_says_more():
    notes = ["The chair and treasurer of the guild.", "The treasurer of the guild."]
    assert distinct_notes(notes, "Orla", dict(zip(notes, ["2020", "2022"], strict=True))) == notes
    assert distinct_notes(notes, "Orla", dict(zip(notes, ["2022", "2020"], strict=True))) == notes[:1]


def test_each_summary_reads_one_stretch_of_time_in_order(project, server):
    dates = [f"{year}-{month:02}" for year in range(2015, 2021) for month in range(1, 13)]
    said = "With {} days left of the long and bitter winter, Tessa wrote a line in the log."
    project.write(rows((date, said.format(100 - n)) for n, date in enumerate(dates)))
    project.ask_model(context_tokens=3000)
    asked = [job.splitlines()[1:] for call in server.asked("summarise") for _, job in jobs(call.prompt)]
    first = sorted(job for job in asked if " to 20" not in "".join(job))
    expected = [f"- ({date}) {said.format(100 - n)}" for n, date in enumerate(dates)]
    assert len(first) > 1 and [note for job in first for note in job] == expected
    assert asked[-1][0].startswith("- (2015-01 to ") and " to 2020-12) " in asked[-1][-1]


def test_an_answer_sees_that_a_claims_only_date_is_its_end(project, server):
    said = "Orla Vik keeps Tarn Bridge open until 2021."
    claim = {"subject": "Tarn Bridge", "status": "true", "end_date": "2021", "description": said}
    reply = Reply({"claims": [claim | {"sentences": [1]}]})
    server.intercept = lambda call: reply if call.task == "claims" else None
    project.write({"a.txt": said}).ask_model(claims=True)
    Index.open(project.store.root).ask("What of Tarn Bridge?", "local")
    assert f"Claim (true; until 2021): {said}" in server.calls[-1].prompt
