from pathlib import Path

import pytest

from graphrag_assets import Index, UsageError
from tests.fake_openai import Reply
from tests.query.answers import METHODS, QUESTION, WRITING

RELEASED = Path(__file__).parent / "released_prompts"
REFUSAL = "Die Dokumente sagen dazu nichts."


def replying(server, task, text):
    server.intercept = lambda call: Reply(text) if call.task == task else None


@pytest.mark.parametrize("method", METHODS)
def test_without_a_model_every_method_says_whether_it_refused(local_index, method):
    assert local_index.ask("Which isotopes fuel a thorium reactor?", method).refused
    assert not local_index.ask(QUESTION, method).refused


@pytest.mark.parametrize("method", METHODS)
def test_a_models_refusal_is_known_by_a_mark_that_the_reader_never_sees(index, server, method):
    replying(server, WRITING[method], f"[unanswered] {REFUSAL}")
    pieces = []
    answer = index.ask(QUESTION, method, on_text=pieces.append)
    assert answer.refused
    assert answer.text == "".join(pieces) == REFUSAL
    assert not answer.warnings


@pytest.mark.parametrize(
    ("reply", "refused"),
    [
        ("[unanswered]", True),
        ("Nothing on that. [Unanswered]", True),
        ("[unanswered] They only tell who reached the South Pole [cite:1].", True),
        ("A party reached the South Pole [cite:1]. The year is not given [unanswered].", False),
        ("It was Amundsen.", False),
    ],
)
def test_a_partial_or_uncited_answer_is_no_refusal(index, server, reply, refused):
    replying(server, "answer", reply)
    answer = index.ask(QUESTION, "basic")
    assert answer.refused == refused
    assert answer.text
    assert "unanswered" not in answer.text.lower()


@pytest.mark.parametrize("method", METHODS)
def test_a_prompt_of_the_first_release_is_refused_before_any_call(written, server, method):
    with pytest.raises(UsageError, match=r"answer.md is out of date.*\[cite:1\].*Copy it again"):
        Index.open(written.store.root, prompts=RELEASED).ask(QUESTION, method)
    assert not server.calls
    assert Index.open(written.store.root, prompts=RELEASED, model="").ask(QUESTION, method).citations


def test_words_that_the_documents_use_of_other_things_are_no_sure_answer(local_index):
    answer = local_index.ask("How do I set up a new home office?")
    assert answer.refused or answer.text.startswith("The search matched only part")


def test_chat_around_a_question_is_not_looked_for_in_the_documents(local_index):
    answer = local_index.ask("Oops, sorry, I meant who built the Fram, thanks")
    assert not answer.refused
    assert "no match for" not in answer.text
    assert "Colin Archer" in answer.citations[0].quote


def test_a_conversation_does_not_vouch_for_a_question_on_something_else(local_index):
    history = [{"role": "user", "content": "Who was Tom Crean?"}]
    assert local_index.ask("How do I bake bread?", history=history).refused
