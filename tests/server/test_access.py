import shutil

import pytest

from graphrag_assets.errors import UsageError
from graphrag_assets.server.access import SCOPED_TOKENS, TOKEN, read_policy
from graphrag_assets.server.errors import ApiError
from graphrag_assets.server.limits import MAX_BODY_BYTES
from graphrag_assets.store.store import Store
from tests.server.running import bearer, publish_copy, serving

ALL, SOME, SITE = "token-for-all", "token:for=some", "https://chat.example.com"


@pytest.fixture(scope="module")
def guarded(examples, tmp_path_factory):
    store = Store(shutil.copytree(examples.store.root, tmp_path_factory.mktemp("two") / "s", symlinks=True))
    publish_copy(examples.store, store, "payroll")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(TOKEN, f"{ALL}\n")
        patch.setenv(SCOPED_TOKENS, f"default,later:{SOME}")
        policy = read_policy("127.0.0.1", ["Graph.example.com"], [f"{SITE}:443/"])
    with serving(store, policy) as running:
        yield running


def test_every_route_but_the_health_check_needs_the_token(guarded):
    paths = guarded.http.get("/openapi.json").json()["paths"]
    routes = [(method, path) for path in paths.keys() - {"/healthz"} for method in paths[path]]
    assert len(routes) >= 6
    for method, path in [*routes, ("post", "/mcp"), ("get", "/unknown")]:
        for headers in ({}, bearer(ALL[:-1]), {"Authorization": ALL}):
            response = guarded.http.request(method, path, headers=headers)
            assert (response.status_code, response.headers["WWW-Authenticate"]) == (401, "Bearer")
    assert guarded.http.get("/healthz").json() == {"status": "ok"}
    assert guarded.retrieve("Crean", "payroll", bearer(ALL)).status_code == 200


def test_a_limited_token_cannot_tell_that_other_collections_exist(guarded):
    def replies(name):
        chat = {"model": name, "messages": [{"role": "user", "content": "Crean"}]}
        responses = [
            guarded.retrieve("Crean", name, bearer(SOME)),
            guarded.query("Crean", name, bearer(SOME)),
            guarded.http.post("/v1/chat/completions", json=chat, headers=bearer(SOME)),
            guarded.http.get(f"/v1/models/{name}", headers=bearer(SOME)),
        ]
        return [(response.status_code, response.text.replace(f"'{name}'", "")) for response in responses]

    assert {status for status, _ in replies("default")} == {200}
    assert replies("payroll") == replies("nothing") and "payroll" not in str(replies("nothing"))
    for path in ("/v1/collections", "/v1/models"):
        assert "payroll" in guarded.http.get(path, headers=bearer(ALL)).text
        assert "payroll" not in guarded.http.get(path, headers=bearer(SOME)).text


def test_no_route_gives_a_limited_token_another_collection(guarded):
    for path, methods in guarded.http.get("/openapi.json").json()["paths"].items():
        for method in methods if "{collection}" in path else []:
            url = path.replace("{collection}", "payroll")
            response = guarded.http.request(method, url, headers=bearer(SOME))
            assert response.json()["error"]["code"] == "collection_not_found"


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:1"}, 200),
        ({"Host": "[::1]:1"}, 200),
        ({"Host": "graph.example.com", "Origin": "https://graph.example.com"}, 200),
        ({"Origin": SITE}, 200),
        ({"Host": "other.example.com", "Origin": "http://other.example.com"}, 403),
        ({"Host": "localhost.example.com"}, 403),
        ({"Host": "other.example.com@localhost"}, 403),
        ({"Host": "["}, 403),
        ({"Origin": "https://other.example.com"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
    ],
    ids=str,
)
def test_only_known_hosts_and_origins_are_answered(guarded, headers, status):
    assert guarded.http.get("/v1/models", headers=headers | bearer(ALL)).status_code == status


def test_only_an_allowed_site_is_let_through_by_the_browser(guarded, served):
    asking = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "authorization"}
    for running, site, allowed in ((guarded, SITE, SITE), (guarded, "null", None), (served, SITE, None)):
        response = running.http.options("/v1/chat/completions", headers=asking | {"Origin": site})
        assert response.headers.get("Access-Control-Allow-Origin") == allowed


def test_on_a_network_the_server_answers_to_addresses_but_not_to_unknown_names(monkeypatch):
    monkeypatch.setenv(TOKEN, ALL)
    policy = read_policy("0.0.0.0", [], [])
    policy.check_host("192.0.2.7:8080")
    with pytest.raises(ApiError, match="--allow-host"):
        policy.check_host("other.example.com")


@pytest.mark.parametrize(
    ("variables", "arguments", "told"),
    [
        ({}, ("0.0.0.0", [], []), "needs a token"),
        ({TOKEN: " "}, ("", [], []), "needs a token"),
        ({}, ("::1", ["*"], []), "any web page"),
        ({}, ("::1", ["https://example.com"], []), "--allow-host takes"),
        ({}, ("::1", [], ["*"]), "--allow-origin takes"),
        ({SCOPED_TOKENS: "a:b hunter2"}, ("::1", [], []), "Entry 2"),
        ({SCOPED_TOKENS: "hunter2/x:a"}, ("::1", [], []), "Entry 1"),
        ({SCOPED_TOKENS: "a:hunter2", TOKEN: "hunter2"}, ("::1", [], []), "every collection"),
    ],
)
def test_an_unsafe_set_up_is_refused_without_showing_a_token(monkeypatch, variables, arguments, told):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(UsageError, match=told) as raised:
        read_policy(*arguments)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("chunked", [False, True])
def test_a_body_may_reach_the_limit_but_not_pass_it(served, chunked):
    for size, status in ((MAX_BODY_BYTES, 200), (MAX_BODY_BYTES + 1, 413)):
        body = b'{"question": "Crean"}'.ljust(size)
        response = served.http.post(
            "/v1/collections/default/retrieve",
            content=iter([body[:1000], body[1000:]]) if chunked else body,
            headers={"Content-Type": "application/json"},
        )
        assert response.status_code == status


def test_answers_and_refusals_carry_the_security_headers(guarded):
    for response in (guarded.query("Crean"), guarded.query("Crean", headers=bearer(ALL), stream=True)):
        assert response.headers["X-Content-Type-Options"] == "nosniff"
        assert response.headers["Cache-Control"] == "no-store"
        assert "default-src 'none'" in response.headers["Content-Security-Policy"]
