"""What a user is told when the bucket cannot be used."""

import traceback
from collections import Counter

import pytest

from graphrag_assets import Index
from graphrag_assets.errors import GraphRAGError, StoreDamaged, UsageError
from graphrag_assets.store.location import bucket_of
from tests.store.s3.servers import KEY_ID
from tests.stories import MILL


@pytest.mark.parametrize("variable", ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"])
@pytest.mark.parametrize("value", ["hunter2-wrong", "hunter2-wrong\n"])
def test_a_wrong_credential_is_named_and_not_shown(remote, monkeypatch, variable, value):
    monkeypatch.setenv(variable, value)
    refused = remote.cli("status")
    assert refused.returncode and variable in refused.stderr and "hunter2" not in refused.stderr


def test_a_server_that_quotes_the_request_puts_no_credential_in_a_traceback(remote, proxy):
    proxy.before = lambda request: (403, f"<Code>AccessDenied</Code>{request.headers}".encode())
    with pytest.raises(GraphRAGError, match="AccessDenied") as refused:
        Index.open(remote.url)
    assert KEY_ID not in "".join(traceback.format_exception(refused.value))
    assert refused.value.__context__ is None


def test_a_missing_bucket_and_an_empty_prefix_are_told_apart(remote):
    assert "There is no index at s3://" in remote.cli("status").stderr
    remote.url = "s3://absent/store"
    refused = remote.write(MILL).cli("index", remote.source)
    assert refused.returncode == 2 and "There is no bucket 'absent'" in refused.stderr


def test_a_server_that_ignores_conditions_is_refused(remote, proxy):
    proxy.ignores_conditions = True
    refused = remote.write(MILL).cli("index", remote.source)
    assert refused.returncode == 2 and "ignores conditional writes" in refused.stderr
    assert remote.objects() == []


def test_an_outage_is_not_taken_for_damage(remote, proxy, monkeypatch):
    monkeypatch.setattr("graphrag_assets.store.s3.bucket._ATTEMPTS", 2)
    proxy.before = lambda request: (503, b"")
    with pytest.raises(GraphRAGError, match="Cannot reach") as failed:
        remote.store.collection("default").snapshot("any")
    assert not isinstance(failed.value, StoreDamaged)


@pytest.mark.parametrize("url", ["s3://", "s3://key:hunter2@bucket/x", "s3://bucket/../x", "s3://bucket/a?b"])
def test_a_malformed_url_is_refused_and_not_repeated(url):
    with pytest.raises(UsageError, match="s3://BUCKET/PREFIX") as refused:
        bucket_of(url)
    assert "hunter2" not in str(refused.value)


def test_slashes_do_not_change_which_store_a_url_names():
    assert bucket_of("s3://bucket/a//b/") == bucket_of("s3:/bucket/a/b") == ("bucket", "a/b")


def test_a_server_that_refuses_every_conditional_replacement_is_refused(remote, proxy):
    proxy.before = lambda request: (412, b"") if "If-Match" in request.headers else None
    with pytest.raises(UsageError, match="conditional writes"):
        remote.store.create()


def test_a_409_is_tried_again_whatever_was_being_written(remote, proxy):
    turns = Counter()

    def conflict_at_first(request):
        turns[request.command, request.path] += 1
        is_first = request.command == "PUT" and turns["PUT", request.path] % 2
        return (409, b"<Error><Code>ConditionalRequestConflict</Code></Error>") if is_first else None

    proxy.before = conflict_at_first
    assert remote.write(MILL).index(dagster=False).manifest.outputs["documents"].rows == len(MILL)


@pytest.mark.parametrize(
    ("code", "said", "cause"),
    [
        (
            "AuthorizationHeaderMalformed",
            "the region 'us-east-1' is wrong; expecting 'eu-west-1'",
            "AWS_REGION",
        ),
        ("AuthorizationHeaderMalformed", "the Credential is mal-formed", "AuthorizationHeaderMalformed"),
        ("RequestTimeTooSkewed", "The difference is too large.", "clock"),
    ],
)
def test_only_a_wrong_region_is_blamed_on_the_region(remote, proxy, code, said, cause):
    proxy.before = lambda request: (
        400,
        f"<Error><Code>{code}</Code><Message>{said}</Message></Error>".encode(),
    )
    assert cause in remote.cli("status").stderr
