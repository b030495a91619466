import random
from collections import Counter

import pytest

from graphrag_assets.nlp.tokens import TokenCounter
from tests.fake_openai import Reply
from tests.fake_replies import tagged
from tests.stories import MILL, names, sentence, villages


def members(project):
    return {row[0]: frozenset(row[1]) for row in project.rows("SELECT id, entity_ids FROM communities")}


def assert_a_sound_hierarchy(project):
    linked = Counter(project.column("SELECT id FROM entities WHERE degree > 0"))
    for level in range(project.column("SELECT max(level) FROM communities")[0] + 2):
        assert Counter(project.column(f"SELECT unnest(entity_ids) FROM communities_at({level})")) == linked
    everyone = members(project)
    assert len(set(everyone.values())) == len(everyone)
    for child, parent in project.rows("SELECT id, parent_id FROM communities WHERE level > 0"):
        assert everyone[child] < everyone[parent]
    assert project.column("SELECT id FROM communities WHERE size > 1 ORDER BY 1") == project.column(
        "SELECT community_id FROM community_reports ORDER BY 1"
    )


def test_every_level_partitions_the_linked_entities(project, server):
    project.write(villages(30, sentences=5) | {"alone.txt": "It rained on Vexford."}).ask_model(
        max_community_size=4
    )
    assert project.column("SELECT max(level) FROM communities")[0] >= 1
    assert project.column("SELECT degree FROM entities WHERE title = 'Vexford'") == [0]
    assert_a_sound_hierarchy(project)


def test_weight_frequency_degree_and_rank_are_counts_of_the_text(project, server):
    twice = "Again, Orla Mill was seen from Tarn Bridge."
    project.write(
        {"a.txt": twice, "b.txt": "Later, Tarn Bridge hid Orla Mill.", "c.txt": "All love Orla Mill."}
    )
    project.ask_model()
    assert project.column("SELECT weight FROM relationships") == [2]
    assert project.rows("SELECT title, frequency, degree FROM entities ORDER BY 1") == [
        ("Orla Mill", 3, 1),
        ("Tarn Bridge", 2, 1),
    ]
    assert project.rows("SELECT size, rank FROM communities") == [(2, 3)]


@pytest.mark.parametrize("method", ["model", "local"])
def test_two_unrelated_stories_both_get_reports(project, server, method):
    chance, cast = random.Random(0), names(25)
    files = {
        f"{len(story)}-{number}.txt": " ".join(
            sentence(chance, [person, other]) for other in story[:2] if other != person
        )
        for story in (cast[:20], cast[20:])
        for number, person in enumerate(story)
    }
    project.write(files).ask_model(model="stand-in" if method == "model" else "")
    reported = project.column(
        """SELECT DISTINCT e.title FROM communities c JOIN community_reports ON community_id = c.id
           JOIN entities e ON e.id IN c.entity_ids"""
    )
    assert set(cast) <= set(reported)


def test_a_build_does_not_depend_on_chance(project, server):
    project.write(villages(12)).ask_model()
    project.ask_model(collection="twin")
    for table in ("communities", "community_reports"):
        rows = project.column(f"SELECT count(*) FROM (SELECT * EXCLUDE collection FROM {table}) t GROUP BY t")
        assert set(rows) == {2}


def test_a_large_community_is_reported_from_the_reports_on_its_parts(project, server):
    project.write(villages(24, people=8, sentences=10) | villages(3, people=60, sentences=30, seed=1))
    project.ask_model(context_tokens=700, max_community_size=5, chunk_size=120)
    contexts = [tagged(call.prompt, "records") for call in server.asked("report")]
    assert max(map(TokenCounter().count, contexts)) <= 700
    assert any(". Report on " in context for context in contexts)
    assert_a_sound_hierarchy(project)


def test_only_the_chosen_levels_get_reports(project, server):
    project.write(villages(12)).ask_model(report_levels=[0], max_community_size=3)
    assert project.column("SELECT max(level) > 0 FROM communities") == [True]
    assert project.column("SELECT DISTINCT level FROM community_reports") == [0]


def test_a_finding_leads_to_its_passages_or_is_discarded(project, server):
    def report(call):
        if call.task != "report":
            return None
        [number] = [
            line.split(".")[0]
            for line in call.prompt.splitlines()
            if "Vexford >" in line or "> Vexford" in line
        ][:1]
        findings = [
            {"summary": "Vexford", "explanation": "As cited.", "records": [int(number)]},
            {"summary": "Dragons", "explanation": "Quite unsupported.", "records": [99]},
        ]
        return Reply({"title": "Vexford", "summary": "A town.", "rating": 15, "findings": findings})

    server.intercept = report
    project.write({"marlow.txt": MILL["marlow.txt"]}).ask_model()
    [(rating, [finding])] = project.rows("SELECT rating, findings FROM community_reports")
    assert rating == 10 and finding["text_unit_ids"] == project.column("SELECT id FROM text_units")
    assert project.column("SELECT item FROM discards") == ["Dragons"]


def test_communities_stay_put_as_the_corpus_grows_and_shrinks(project, server):
    files = villages(40)
    project.write(files).ask_model()
    before, known = members(project), names(240)[7]
    server.calls.clear()
    project.write(
        {"news.txt": f"That spring, {known} hired Tessa Marlow.", "village-20.txt": None}
    ).ask_model()
    after = members(project)
    assert sum(after.get(community) == people for community, people in before.items()) >= 0.8 * len(before)
    assert len(server.asked("report")) <= 0.2 * len(before)
    [newcomer, old] = (
        project.column("SELECT id FROM entities WHERE title = ?", name)[0] for name in ("Tessa Marlow", known)
    )
    assert all((newcomer in people) == (old in people) for people in after.values())
    assert {community for community, people in after.items() if old in people} <= set(before)
    assert_a_sound_hierarchy(project)


def test_drift_is_noticed_and_recluster_mends_it(project, server):
    chance, cast = random.Random(0), names(24)

    def warnings(**settings):
        return project.ask_model(**settings).manifest.outputs["communities"].warnings

    def meetings(groups, tag):
        return {
            f"{tag}-{n}.txt": " ".join(sentence(chance, group) for _ in range(30))
            for n, group in enumerate(groups)
        }

    project.write(meetings([cast[start : start + 6] for start in range(0, 24, 6)], "old"))
    project.write({f"pair-{n}.txt": sentence(chance, [cast[n], cast[(n + 12) % 24]]) for n in range(24)})
    assert warnings() == []
    # Ties between the groups grow, each time by too little to unseat anyone.
    for round_ in range(9):
        project.write(
            {f"pair-{n}-{round_}.txt": sentence(chance, [cast[n], cast[n + 12]]) for n in range(12)}
        )
        said = warnings()
    assert "--recluster" in said[0]
    assert warnings(recluster=True) == []
