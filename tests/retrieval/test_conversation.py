import pytest

from graphrag_assets.query.conversation import searched_text


@pytest.mark.parametrize(
    ("question", "follows_up"),
    [
        ("I would like to hear a lot more background, if possible", True),
        ("Gib mir bitte weitere Einzelheiten", True),
        ("Wann darf der Verein kündigen?", False),
        ("I would like to know more about Tom Crean", False),
    ],
)
def test_a_request_for_more_keeps_the_subject_and_a_new_subject_does_not(question, follows_up):
    assert ("Isla Voe" in searched_text(question, [("user", "Who is Isla Voe?")])) == follows_up


def test_retrieve_searches_for_a_follow_up_with_the_turns_before_it(local_index):
    history = [{"role": "user", "content": "Who was Tom Crean?"}]
    assert "Crean" in local_index.retrieve("Where was he born?", k=1, history=history)[0].title


def turns(question, answer):
    return [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]


def test_a_follow_up_is_not_answered_with_the_last_answer_again(local_index):
    first = "Who rescued the men on Elephant Island?"
    answer = local_index.ask("Where is he buried?", history=turns(first, local_index.ask(first).text))
    assert "buried at Grytviken" in answer.citations[0].quote


def test_a_short_question_takes_its_subject_from_the_conversation_without_a_pronoun(local_index):
    for name in ("Tom Crean", "Douglas Mawson"):
        history = turns(f"Who was {name}?", "An explorer.")
        assert (
            local_index.retrieve("What year of birth is given, and what place?", history=history)[0].title
            == name
        )


def test_a_long_history_does_not_drown_a_new_subject(local_index):
    history = turns("Who was Tom Crean?", local_index.ask("Who was Tom Crean?").text)
    assert (
        local_index.retrieve("Is it true that Douglas Mawson studied geology?", history=history)[0].title
        == "Douglas Mawson"
    )
