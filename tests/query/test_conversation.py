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
