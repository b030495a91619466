import json

import pytest

from graphrag_assets.graph.merging.descriptions import distinct_notes
from graphrag_assets.nlp.tokens import TokenCounter
from tests.fake_openai import Reply
from tests.fake_replies import jobs, summarise
from tests.stories import MILL


def notes_on(hubs, count):
    return {
        f"{hub}-{day}.txt": f"On day {day} of the long and bitter winter, {hub} wrote a line in the log, "
        "and then went down to the shore to see how the ice stood."
        for hub in hubs
        for day in range(count)
    }


def summary_jobs(server):
    return [text for call in server.asked("summarise") for _, text in jobs(call.prompt)]


def test_a_few_descriptions_are_joined_without_a_call(project, server):
    project.write(MILL).ask_model()
    assert server.asked("summarise") == []
    [description] = project.column("SELECT description FROM entities WHERE title = 'Orla Mill'")
    assert "opened in 1910" in description and "Tarn Bridge" in description


@pytest.mark.parametrize(
    ("shorter", "fuller"),
    [
        ("A flour mill in Lillevik", "Orla Mill is a flour mill in Lillevik."),
        ("A flour mill in Lillevik.", "A flour mill located in the town of Lillevik."),
        ("Opened in 1910.", "The mill opened in 1910 beside the bridge."),
    ],
)
def test_a_note_that_another_holds_is_dropped(shorter, fuller):
    assert distinct_notes([shorter, fuller], "Orla Mill") == [fuller]


@pytest.mark.parametrize(
    "notes",
    [
        ["Sales of the mill rose 5%.", "Sales of the mill rose 5.5%."],
        ["The margin was 5%.", "The margin was -5%."],
        ["The mill opened in 1910.", "The mill opened in March 1910."],
        ["The mill is open.", "The mill is not open."],
        ["The mill can grind rye.", "The mill can never grind rye."],
        ["Die Mühle ist in Betrieb.", "Die Mühle ist nicht in Betrieb."],
        ["The bank bought the mill.", "The mill bought the bank."],
        ["The mill uses C.", "The mill uses C++."],
    ],
)
def test_notes_that_differ_in_a_figure_a_date_a_negation_or_a_role_both_stay(notes):
    assert distinct_notes(notes, "Orla Mill") == notes


def test_small_jobs_share_a_request_and_are_kept_one_by_one(project, server):
    project.write(notes_on(["Tessa", "Hugo", "Orla"], 8)).ask_model()
    assert (len(server.asked("summarise")), len(summary_jobs(server))) == (1, 3)
    server.calls.clear()
    project.write(notes_on(["Hugo"], 9)).ask_model()
    assert [job.splitlines()[0] for job in summary_jobs(server)] == ["Hugo"]


def test_a_job_that_the_reply_leaves_out_is_asked_for_again(project, server):
    def forget_the_first(call):
        results = summarise(call.prompt)["results"] if call.task == "summarise" else []
        return Reply({"results": results[1:]}) if len(results) > 1 else None

    server.intercept = forget_the_first
    project.write(notes_on(["Tessa", "Hugo", "Orla"], 8)).ask_model()
    assert len(summary_jobs(server)) == 4 and project.rows("FROM failures") == []


def test_a_hub_is_reduced_in_a_tree_and_one_more_note_changes_one_branch(project, server):
    def write(count):
        rows = ({"id": name, "text": text} for name, text in notes_on(["Tessa"], count).items())
        project.write({"log.jsonl": "\n".join(map(json.dumps, rows))})

    write(400)
    project.ask_model(context_tokens=2000)
    cold = summary_jobs(server)
    assert len(cold) > 20 and max(map(TokenCounter().count, cold)) <= 2000
    assert all(any(f"On day {day} " in job for job in cold) for day in range(400))
    server.calls.clear()
    write(401)
    project.ask_model()
    assert 0 < len(summary_jobs(server)) <= 8
