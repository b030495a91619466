"""A weak model that repeats the prompts' worked examples. The replies are like those of SmolLM2-360M."""

from graphrag_assets import Index
from tests.fake_openai import Reply
from tests.fake_replies import claims, extract, jobs
from tests.graph.test_summaries import notes_on
from tests.stories import MILL, villages


def echoing(call):
    if call.task == "extract":
        reply = extract(call.prompt)
        for row in (*reply["entities"][:1], *reply["relationships"][:1]):
            row["description"] = "Founder of Kessary Glassworks in 1908."
        return Reply(reply)
    if call.task == "claims":
        told = {"description": "Rivals accused Orla Mill of selling a cracked lens to the Harbour Board."}
        return Reply({"claims": [claim | told for claim in claims(call.prompt)["claims"]]})
    if call.task == "report":
        summary = "A glassmaker and the lens maker that he founded, from notes of 1921."
        return Reply({"title": "Orla Mill", "summary": summary, "rating": 3, "findings": []})
    return None


def test_the_example_is_in_no_description_claim_or_report(project, server):
    server.intercept = echoing
    project.write(MILL | villages(1)).ask_model(claims=True)
    assert project.tables_with("Kessary") == project.tables_with("lens maker") == []
    assert project.rows("FROM claims") == []
    assert set(project.column("SELECT stage FROM discards")) == {"mentions", "claims", "community_reports"}
    reports = project.rows("SELECT model FROM communities JOIN community_reports ON id = community_id")
    assert reports == [(None,)] * len(project.rows("FROM communities")) != []


def test_nor_in_a_summary(project, server):
    told = "Tessa was a glassmaker who founded Kessary Glassworks in 1908 and retired to Pellisey."
    server.intercept = lambda call: (
        Reply({"results": [{"id": number, "description": told} for number, _ in jobs(call.prompt)]})
        if call.task == "summarise"
        else None
    )
    project.write(notes_on(["Tessa"], 9)).ask_model()
    assert "bitter winter" in project.column("SELECT description FROM entities")[0]
    assert project.column("SELECT stage FROM discards") == ["entities"]


def test_a_document_that_really_says_the_same_is_kept(project, server):
    project.write({"a.txt": "In 1908, Edda Varnholt founded Kessary Glassworks."}).ask_model(claims=True)
    assert {"entities", "claims", "community_reports"} <= set(project.tables_with("founded Kessary"))
    assert project.rows("FROM discards") == []


def test_an_answer_that_repeats_the_example_is_flagged(project, server):
    project.write(MILL).ask_model()
    server.intercept = lambda call: Reply("Edda Varnholt founded it [2].") if call.task == "answer" else None
    assert "example" in " ".join(Index.open(project.store.root).ask("Who built Orla Mill?").warnings)
