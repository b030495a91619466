from graphrag_assets import Index
from tests.server.running import events

QUESTION = "Who led the Endurance expedition?"


def test_retrieve_gives_the_passages_that_python_gives(served, examples):
    index = Index.open(examples.store.root)
    found = served.retrieve(QUESTION, k=3).json()
    assert found["snapshot"] == index.snapshot
    assert [p["text"] for p in found["passages"]] == [p.text for p in index.retrieve(QUESTION, 3)]


def test_query_gives_what_the_command_gives_as_json(served, examples):
    answer = served.query(QUESTION).json()
    assert answer.pop("snapshot") and answer["citations"]
    assert answer == examples.cli("query", QUESTION, "--json").json


def test_a_stream_is_pieces_of_text_and_then_the_whole_answer(served):
    response = served.query(QUESTION, stream=True)
    *pieces, (name, answer) = events(response)
    assert response.headers["content-type"].startswith("text/event-stream")
    assert (name, answer) == ("answer", served.query(QUESTION).json())
    assert "".join(data["text"] for _, data in pieces) == answer["answer"]
