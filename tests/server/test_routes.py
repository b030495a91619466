import pytest

from graphrag_assets import GraphRAGError, Index
from graphrag_assets.query.request import AskOptions
from graphrag_assets.server.errors import api_error, without_secrets
from graphrag_assets.server.schemas import QueryRequest
from tests.fake_openai import error
from tests.project import KEY
from tests.server.running import events, serving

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


def test_filters_and_history_reach_the_search(served):
    found = served.retrieve("the expedition", where={"id": {"$in": ["tom-crean.md"]}}).json()["passages"]
    assert {passage["document_id"] for passage in found} == {"tom-crean.md"}
    history = [{"role": "user", "content": "Who was Douglas Mawson?"}]
    assert "Mawson" in served.query("Where was he born?", history=history).json()["answer"]


def test_null_means_the_default(served):
    unset = dict.fromkeys(QueryRequest.model_fields.keys() - {"question"})
    assert served.query(QUESTION, **unset).json() == served.query(QUESTION).json()
    assert len(served.retrieve(QUESTION, k=None, rerank=None).json()["passages"]) == 5


def test_a_probe_may_ask_by_head(served):
    assert served.http.head("/healthz").status_code == 200


def test_every_option_of_ask_is_a_field_of_a_query():
    assert AskOptions.__annotations__.keys() <= QueryRequest.model_fields.keys()


@pytest.mark.parametrize(
    ("route", "fields", "told"),
    [
        ("retrieve", {"k": 101}, "`k`: Input should be less than or equal to 100"),
        ("retrieve", {"k": True}, "`k`"),
        ("retrieve", {"question": " "}, "The question is empty"),
        ("retrieve", {"question": "why " * 6000}, "20000 characters"),
        ("retrieve", {"where": {"colour": "red"}}, "'colour'"),
        ("retrieve", {"where": {"colour" * 1000: "red"}}, "'colour"),
        ("retrieve", {"rerank": True}, "needs a chat model"),
        ("query", {"relevance_budget": 5}, "`relevance_budget` belongs to lazy search"),
        ("query", {"history": [{"role": "user", "content": "Hello"}] * 101}, "at most 100"),
        ("query", {"base_url": "elsewhere"}, "no field `base_url`"),
        ("query", {"method": "best", "stream": True}, "no search method 'best'"),
        ("query", {"level": 0}, "`level` and `exhaustive`"),
        ("query", {"question": "why " * 400, "context_tokens": 500}, "raise `context_tokens`"),
    ],
)
def test_a_wrong_request_is_told_what_to_mend_in_its_own_terms(served, route, fields, told):
    response = served.http.post(f"/v1/collections/default/{route}", json={"question": QUESTION} | fields)
    assert response.status_code == 400
    assert told in response.json()["error"]["message"] and "--" not in response.text
    assert len(response.text) < 2000


@pytest.mark.parametrize(
    ("content", "status"),
    [
        ("{", 400),
        ("[]", 400),
        ("[" * 100_000, 400),
        (b'{"question": "\xff"}', 400),
        (r'{"question": "Crean \ud83d", "history": [{"role": "user", "content": "\ud83d"}]}', 200),
        (r'{"question": "Crean", "\ud83d": 1}', 400),
        (r'{"question": "Crean", "where": {"\ud83d": 1}}', 400),
        (r'{"question": "Crean", "where": {"title": "\ud83d"}}', 200),
        ('{"question": "Crean", "max_cost": NaN}', 400),
    ],
    ids=lambda value: str(value)[:60],
)
def test_an_odd_body_gets_an_answer_or_a_json_error(served, content, status):
    headers = {"Content-Type": "application/json"}
    response = served.http.post("/v1/collections/default/query", content=content, headers=headers)
    assert response.status_code == status and ("error" in response.json()) == (status != 200)


def test_unknown_collections_routes_methods_and_media_types_are_json_errors(served):
    responses = [
        served.retrieve(QUESTION, "other"),
        served.http.get("/v2"),
        served.http.get("/v1/collections/default/query"),
        served.http.post("/v1/collections/default/query", data={"question": QUESTION}),
    ]
    assert [(response.status_code, response.json()["error"]["code"]) for response in responses] == [
        (404, "collection_not_found"),
        (404, "not_found"),
        (405, "method_not_allowed"),
        (415, "unsupported_media_type"),
    ]


def test_a_failing_endpoint_is_named_in_the_log_and_not_to_the_caller(asking, server, caplog):
    server.intercept = lambda call: error(401, f"Bad key {KEY} for org-123")
    response = asking.query("Who built Orla Mill?")
    assert response.status_code == 502
    assert not any(secret in response.text for secret in (KEY, "org-123", "127.0.0.1"))
    assert server.url in caplog.text and KEY not in caplog.text


def test_a_warning_leaves_what_the_provider_said_to_the_log(asking, server, caplog):
    refusal = error(400, "The prompt (of org-123) was flagged.")
    server.intercept = lambda call: refusal if call.task == "answer" else None
    response = asking.query("Who built Orla Mill?")
    assert "blocked the prompt (400)." in response.json()["warnings"][0]
    assert "org-123" not in response.text and "org-123" in caplog.text


def test_damage_that_shows_only_after_opening_is_not_blamed_on_the_model(copied, server):
    copied.snapshot("default").files("relationships")[0].write_bytes(b"damaged")
    index = Index.open(copied.root, model="")
    with pytest.raises(GraphRAGError) as raised:
        index.neighbours("Orla Mill")
    assert api_error(raised.value).code == "collection_unavailable"


def test_a_model_with_no_endpoint_is_the_servers_fault_and_retrieval_goes_on(examples):
    with serving(examples.store, model="stand-in") as running:
        assert running.query(QUESTION).json()["error"]["code"] == "model_unavailable"
        assert running.query(QUESTION, model="").json()["extractive"]
        assert running.retrieve(QUESTION).json()["passages"]


def test_warnings_name_no_path_or_address():
    told = "No answer from http://10.0.0.5:81/v1 (host gpu.internal:81), at 10:30, in '/srv/my/prompts'."
    assert without_secrets(told) == "No answer from [hidden] (host [hidden]), at 10:30, in '[hidden]'."


def test_a_fix_names_the_requests_fields_and_nothing_that_the_caller_cannot_do(served):
    assert 'Pass `method: "global"`' in served.query(QUESTION, level=0).json()["error"]["message"]
    assert served.query(QUESTION, style="brief").json()["warnings"] == [
        "A style needs a model to write in it."
    ]


def test_a_callers_text_that_looks_like_a_flag_comes_back_as_it_was(served):
    assert "'see --model'" in served.query(QUESTION, method="see --model").json()["error"]["message"]


def test_only_a_route_that_has_the_field_advises_a_smaller_context(written, server):
    with serving(written.store, max_tokens=200) as running:
        told = running.query(QUESTION).json()["error"]["message"]
        chat = {"model": "default", "messages": [{"role": "user", "content": QUESTION}]}
        in_chat = running.http.post("/v1/chat/completions", json=chat).json()["error"]["message"]
    assert in_chat == "The next model call could pass this question's budget."
    assert told == f"{in_chat} Lower `context_tokens`, or choose a cheaper `method`."
