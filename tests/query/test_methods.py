import asyncio
import itertools
import shutil
import threading
from collections import Counter

import pytest

from graphrag_assets import BudgetReached, GraphRAGError, Index, UsageError
from graphrag_assets.nlp.tokens import TokenCounter
from tests.fake_answers import records
from tests.fake_openai import Reply, error
from tests.fake_replies import tagged
from tests.project import MODEL, Project
from tests.query.answers import METHODS, QUESTION, WRITING, assert_cited, chats

THEMES = "What are the main themes?"
FILTERED = Reply(None, "content_filter")


def tokens(call):
    return sum(TokenCounter().count(message["content"]) for message in call.body["messages"])


def step(text, score, *follow_ups):
    return Reply({"answer": [{"text": text, "records": [1]}], "score": score, "follow_ups": follow_ups})


@pytest.mark.parametrize("method", METHODS)
def test_a_model_answers_with_citations_and_the_usage_that_the_server_saw(index, written, server, method):
    answer = index.ask(QUESTION, method)
    assert_cited(answer, written)
    seen = sum(server.stats.values(), Counter())
    assert (answer.usage.calls, answer.usage.prompt_tokens) == (seen["calls"], seen["prompt_tokens"])
    assert not answer.extractive and not answer.warnings
    assert asyncio.run(index.aask(QUESTION, method)) == answer


@pytest.mark.parametrize("method", METHODS)
def test_without_a_model_the_answer_is_quoted_and_says_so(local_index, examples, written, server, method):
    for project, index in ((examples, local_index), (written, Index.open(written.store.root, model=""))):
        answer = index.ask(QUESTION, method)
        assert_cited(answer, project)
        assert answer.extractive and "Extractive" in answer.text and "Amundsen" in answer.text
    assert not chats(server)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("question", ["What is the capital of Mongolia?", "How do I renew my passport?"])
def test_a_question_that_the_corpus_cannot_answer_is_told_so(local_index, method, question):
    answer = local_index.ask(question, method)
    assert answer.text.startswith("The search found nothing") and not answer.citations


def test_a_known_name_with_unknown_words_gets_its_passages_and_a_caution(local_index):
    answer = local_index.ask("What was Mawson's favourite pizza?")
    assert answer.text.startswith("The search matched only part") and "favourite, pizza" in answer.text
    assert answer.citations[0].document_id == "douglas-mawson.md"


def test_the_quote_that_holds_the_whole_question_comes_first(local_index):
    quotes = [citation.quote for citation in local_index.ask("Who reached the South Pole first?").citations]
    assert all(word in quotes[0] for word in ("Amundsen", "first", "South Pole"))
    assert not any("North Pole" in quote for quote in quotes)


def test_no_theme_is_part_of_another(local_index, examples):
    shown = [r["id"] for r in local_index.ask(THEMES, "global").context if r["kind"] == "report"]
    members = examples.column("SELECT unnest(entity_ids) FROM communities WHERE list_contains(?, id)", shown)
    assert len(shown) > 1 and len(members) == len(set(members))


@pytest.mark.parametrize("method", ["global", "drift"])
def test_when_the_model_finds_nothing_no_answer_is_written(index, server, method):
    nothing = {
        "global_map": Reply({"points": [{"text": "No.", "records": [1], "score": 0}]}),
        "drift_step": step("No.", 0),
    }
    server.intercept = lambda call: nothing.get(call.task)
    answer = index.ask("What is the capital of Mongolia?", method)
    assert answer.text.startswith("The search found nothing") and not server.asked("reduce")


@pytest.mark.parametrize("method", ["local", "global", "drift"])
def test_a_broad_question_gets_the_large_themes(local_index, examples, method):
    answer = local_index.ask(THEMES, method)
    assert_cited(answer, examples)
    assert all(name in answer.text for name in ("Scott", "Shackleton", "Amundsen"))


@pytest.mark.parametrize("method", ["basic", "local"])
def test_a_model_may_say_that_the_documents_do_not_answer(index, server, method):
    server.intercept = lambda call: Reply("The documents do not say.") if call.task == "answer" else None
    answer = index.ask("What is the capital of Mongolia?", method)
    assert "you found no answer" in str(server.asked("answer")[0].body["messages"])
    assert (answer.text, answer.citations) == ("The documents do not say.", [])


def test_local_search_shares_its_budget_among_every_kind_of_record(index, server):
    answer = index.ask("What did Ernest Shackleton do in 1909?", "local", context_tokens=3000)
    assert {record["kind"] for record in answer.context} == {
        "passage",
        "entity",
        "relationship",
        "claim",
        "report",
    }
    assert "SHACKLETON" in next(r["text"] for r in answer.context if r["kind"] == "entity").upper()
    [call] = chats(server)
    assert 2000 < TokenCounter().count(tagged(call.prompt, "records").partition("\n")[2]) <= 3000
    assert {record["kind"] for record in index.ask(QUESTION, "basic").context} == {"passage"}


@pytest.mark.parametrize(
    ("method", "most"), {"basic": 14_000, "local": 14_000, "global": 45_000, "drift": 100_000}.items()
)
def test_a_long_conversation_does_not_break_the_token_bounds(index, method, most):
    history = [{"role": role, "content": "Tell of the ice. " * 500} for role in ["user", "assistant"] * 20]
    assert index.ask(QUESTION, method, history=history).usage.prompt_tokens <= most


def test_history_says_who_he_is_and_a_new_subject_leaves_it_behind(local_index):
    history = [
        {"role": "user", "content": "Who was Tom Crean?"},
        {"role": "assistant", "content": "A seaman [1]."},
    ]
    assert local_index.ask("Where was he born?", history=history).citations[0].document_id == "tom-crean.md"
    question = "Where was Douglas Mawson born?"
    assert local_index.ask(question, history=history) == local_index.ask(question)


@pytest.mark.parametrize("method", METHODS)
def test_history_and_style_reach_the_model(index, server, method):
    history = [
        {"role": "user", "content": "Who was Crean?"},
        {"role": "assistant", "content": "A seaman [12]."},
    ]
    index.ask("Where was he born?", method, history=history, style="a haiku")
    assert all("assistant: A seaman.\n" in call.prompt for call in chats(server))
    assert "a haiku" in server.asked(WRITING[method])[0].prompt


@pytest.mark.parametrize("level", [0, 1, 9])
def test_exhaustive_search_reads_each_report_of_the_partition_once(index, written, server, level):
    answer = index.ask(THEMES, "global", exhaustive=True, level=level, context_tokens=2000)
    wanted = written.column(
        "SELECT c.id FROM communities_at(?) c JOIN community_reports ON community_id = id", level
    )
    assert sorted(r["id"] for r in answer.context if r["kind"] == "report") == sorted(wanted)
    assert sum(len(records(call.prompt)) for call in server.asked("global_map")) == len(wanted)
    assert answer.coverage["reports_read"] == answer.coverage["reports"] == len(wanted)


def test_points_are_reduced_best_first_without_zeros_or_inventions(index, server):
    scored = [("Low.", 1, 10), ("Zero.", 1, 0), ("High.", 1, "95"), ("Qqq zzz.", 4000, 99)]
    points = [{"text": text, "records": [record], "score": score} for text, record, score in scored]
    server.intercept = lambda call: Reply({"points": points}) if call.task == "global_map" else None
    answer = index.ask(THEMES, "global")
    assert [text for _, text in records(server.asked("reduce")[0].prompt)] == ["High.", "Low."]
    assert any("not shown" in warning for warning in answer.warnings)


def test_three_relevant_reports_of_2000_are_read_in_a_few_calls(build, project, server):
    names = [
        "".join(parts).title() for parts in itertools.product("bdgkmprt", "aeiou", "lnrsv", "aeiou", "kmtx")
    ]
    goods = ["pepper" if n % 700 == 5 else "wool" for n in range(2000)]
    rows = [
        {"id": str(n), "text": f"Then {names[2 * n]} sold {good} to {names[2 * n + 1]}."}
        for n, good in enumerate(goods)
    ]
    index = build(rows, embedding_model=MODEL["embedding_model"])
    assert project.column("SELECT count(*) FROM community_reports")[0] >= 1900
    server.calls.clear()
    answer = Index.open(project.store.root, model="stand-in").ask("Who trades in pepper?", "global")
    assert len(chats(server)) <= 6 and sum(map(tokens, chats(server))) <= 45_000
    assert sum("pepper" in r["text"] for r in answer.context if r["kind"] == "report") == 3
    assert 3 < answer.coverage["reports_read"] < answer.coverage["reports"]
    assert {c.document_id for c in index.ask("Who trades in pepper?", "global").citations[:3]} == {
        "5",
        "705",
        "1405",
    }


def test_reports_at_only_some_levels_are_enough(project, server):
    project.index(
        source=Project.EXAMPLES, dagster=False, report_levels="1", embedding_model="stand-in-embedder"
    )
    index = Index.open(project.store.root, model="stand-in")
    for method in METHODS:
        assert_cited(index.ask(QUESTION, method), project)
    assert_cited(index.ask(QUESTION, "global", exhaustive=True), project)
    with pytest.raises(UsageError, match=r"Level 0 has no reports.*1"):
        index.ask(QUESTION, "global", level=0)


def test_drift_merges_follow_ups_takes_the_best_first_and_stops_at_depth_two(index, server):
    replies = {
        "Who was Wild?": step("Wild was a seaman.", 90, *(f"Where is cape {n}?" for n in "BCD")),
        "Who was Crean?": step("Crean is beside the point.", 5, *(f"Where is bay {n}?" for n in "EFG")),
        "Who was Scott?": step("Scott was second.", 50, *(f"Where is hill {n}?" for n in "HJK")),
    }
    first = iter([step("First.", 60, "Who was Wild?", "who was  wild", "Who was Crean?"), step("Own.", 60)])

    def reply(call):
        if call.task == "drift_step":
            asked = tagged(call.prompt, "step")
            return next(first) if asked == QUESTION else replies.get(asked, step("Deep.", 40, "Too deep?"))
        return None

    server.intercept = reply
    index.ask(QUESTION, "drift")
    asked = Counter(tagged(call.prompt, "step").split()[2] for call in server.asked("drift_step"))
    assert asked == {"the": 2, "Wild?": 1, "Crean?": 1, "cape": 3, "bay": 2}
    reduced = [text for _, text in records(server.asked("reduce")[0].prompt)]
    assert reduced == ["Wild was a seaman.", "First.", "Own.", "Deep."]


def test_drift_chooses_its_reports_by_the_hypothetical_answer(examples, server):
    server.intercept = lambda call: (
        Reply("Umberto Nobile flew the airship Norge.") if call.task == "drift_sketch" else None
    )
    Index.open(examples.store.root, model="stand-in").ask("What happened?", "drift")
    shown = records(server.asked("drift_step")[0].prompt)
    assert len(shown) == 5 and "Nobile" in shown[0][1]


@pytest.mark.parametrize(
    ("method", "task"), [("global", "global_map"), ("drift", "drift_step"), ("drift", "drift_sketch")]
)
def test_one_failed_call_is_reported_and_the_answer_stands(index, written, server, method, task):
    once = iter([FILTERED])
    server.intercept = lambda call: next(once, None) if call.task == task else None
    answer = index.ask(QUESTION, method, context_tokens=2000)
    assert_cited(answer, written)
    assert len(answer.warnings) == 1 and "content filter" in answer.warnings[0]


@pytest.mark.parametrize("method", ["global", "drift"])
def test_if_every_call_fails_that_is_an_error_and_not_an_empty_corpus(index, server, method):
    server.intercept = lambda call: None if call.task == "embed" else FILTERED
    with pytest.raises(GraphRAGError, match="content filter"):
        index.ask(QUESTION, method)


@pytest.mark.parametrize("method", METHODS)
def test_if_the_last_call_fails_the_evidence_is_still_given(index, written, server, method):
    server.intercept = lambda call: FILTERED if call.task == WRITING[method] else None
    answer = index.ask(QUESTION, method)
    assert_cited(answer, written)
    assert "gave no answer" in answer.warnings[0]


@pytest.mark.parametrize("method", METHODS)
def test_a_small_context_window_gets_less_material(index, written, server, method):
    overflow = {"message": "request exceeds the available context size", "type": "exceed_context_size_error"}
    server.intercept = lambda call: (
        error(400, **overflow) if call.task != "embed" and tokens(call) > 1500 else None
    )
    answer = index.ask(QUESTION, method, on_text=lambda piece: None)
    assert_cited(answer, written)
    assert not answer.extractive and len(answer.warnings) == 1 and "`context_tokens=" in answer.warnings[0]


def test_a_streamed_answer_that_is_cut_off_is_kept_and_flagged(index, server):
    server.intercept = lambda call: (
        Reply("Amundsen did [cite:1]. He [ci", "length") if call.task == "answer" else None
    )
    answer = index.ask(QUESTION, on_text=lambda piece: None)
    assert answer.text == "Amundsen did [1]. He" and "incomplete" in answer.warnings[0]


def test_an_answer_that_nothing_supports_is_flagged(index, server):
    reply = Reply("<think>Hm [cite:1]</think>Cats purr very loudly.")
    server.intercept = lambda call: reply if call.task == "answer" else None
    answer = index.ask(QUESTION)
    assert (answer.text, answer.citations) == ("Cats purr very loudly.", [])
    assert "cites no source" in answer.warnings[0]


def test_pieces_arrive_in_the_callers_thread_and_loop(index):
    threads, pieces = set(), []

    async def take(piece):
        threads.add(threading.current_thread())
        pieces.append(piece)

    index.ask(QUESTION, on_text=lambda piece: threads.add(threading.current_thread()))
    assert asyncio.run(index.aask(QUESTION, on_text=take)).text == "".join(pieces)
    assert threads == {threading.current_thread()}


def test_a_cancelled_question_makes_no_further_call(index, server):
    async def cancel():
        asking = asyncio.ensure_future(index.aask(QUESTION, "drift"))
        while not server.asked("drift_sketch"):
            await asyncio.sleep(0.005)
        asking.cancel()
        await asyncio.sleep(0.7)

    server.latency = 0.3
    asyncio.run(cancel())
    assert len(chats(server)) == 1


def test_a_budget_stops_a_question_before_the_call(written, server):
    with pytest.raises(BudgetReached, match="this question's budget"):
        Index.open(written.store.root, max_tokens=1000).ask(QUESTION)
    assert not chats(server)


def test_own_prompts_are_used_and_their_loss_is_only_a_warning(build, project, server):
    prompts = project.folder / "prompts"
    prompts.mkdir()
    (prompts / "answer.md").write_text(
        "Ahoy [cite:1] [unanswered] {{records}} {{conversation}} {{question}} {{style}} {{language}}"
    )
    build([{"id": "a", "text": "The mill at Orla opened."}], prompts=prompts)
    index = Index.open(project.store.root, model="stand-in")
    index.ask("What opened?")
    assert chats(server)[0].prompt.startswith("Ahoy")
    shutil.rmtree(prompts)
    assert "is gone" in Index.open(project.store.root, model="stand-in").ask("What opened?").warnings[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "lokal"}, "local, global, drift, basic"),
        ({"exhaustive": True}, "method='global'"),
        ({"method": "global", "level": -1}, "0 or more"),
        ({"method": "drift", "relevance_budget": 5}, "method='lazy'"),
        ({"method": "lazy", "relevance_budget": 0}, "1 or more"),
        ({"context_tokens": 10}, "500 or more"),
        ({"history": ["hello"]}, "list of turns"),
        ({"style": "long " * 9000}, "Shorten"),
    ],
)
def test_wrong_options_are_refused_before_any_call(index, server, options, message):
    with pytest.raises(UsageError, match=message):
        index.ask(QUESTION, **options)
    assert not server.calls
