"""Profiles, credentials that expire, rights and private certificates."""

import hashlib
import json
import ssl
import time
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import botocore.session
import pytest
from botocore.credentials import SSOProvider
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from graphrag_assets import Index
from graphrag_assets.errors import GraphRAGError
from graphrag_assets.store.s3 import access, bucket
from graphrag_assets.store.store import Store
from tests.store.s3.servers import KEY_ID, SECRET, Proxy
from tests.stories import MILL

KEYS = f"aws_access_key_id = {KEY_ID}\naws_secret_access_key = {SECRET}"
START_URL = "https://example.invalid/start"
SSO = f"sso_start_url = {START_URL}\nsso_region = us-east-1\nsso_account_id = 1\nsso_role_name = Reader"


@pytest.fixture
def configure(remote, tmp_path, monkeypatch):
    """Writes the profile `team`, which then stands in for the keys in the environment."""
    monkeypatch.setattr(access, "_RECHECK_SECONDS", 0)
    remote.store.create()

    def write(lines, section="profile team"):
        (tmp_path / "aws-config").write_text(f"[{section}]\n{lines}\n")
        for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
            monkeypatch.delenv(name, raising=False)
        if section != "default":
            monkeypatch.setenv("AWS_PROFILE", "team")

    return write


def temporary_keys(proxy, actions=("s3:*",)):
    """From the server's own STS."""
    keys = {"aws_access_key_id": KEY_ID, "aws_secret_access_key": SECRET}
    sts = botocore.session.Session().create_client("sts", "us-east-1", endpoint_url=proxy.url, **keys)
    allowed = {"Effect": "Allow", "Action": list(actions), "Resource": ["arn:aws:s3:::*"]}
    policy = json.dumps({"Version": "2012-10-17", "Statement": [allowed]})
    role = {"RoleArn": "arn:aws:iam::1:role/test", "RoleSessionName": "test"}
    found = sts.assume_role(**role, Policy=policy)["Credentials"]
    return [found[name] for name in ("AccessKeyId", "SecretAccessKey", "SessionToken")]


@pytest.mark.parametrize("section", ["default", "profile team"])
def test_a_profile_gives_the_keys_the_region_and_the_endpoint(remote, proxy, configure, monkeypatch, section):
    configure(f"{KEYS}\nregion = eu-north-1\nendpoint_url = {proxy.url}", section)
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    monkeypatch.setenv("AWS_SESSION_TOKEN", "left-over")
    # Checked before any request, so that none can go to AWS.
    assert access.BucketAccess("test", "").endpoint == proxy.url
    signed = []
    proxy.before = lambda request: signed.append(request.headers["Authorization"])
    assert remote.cli("status").returncode == 0
    assert signed and all("/eu-north-1/s3/" in header for header in signed)


def test_keys_in_the_environment_win_over_a_profile_and_a_missing_profile_is_named(
    remote, configure, monkeypatch
):
    monkeypatch.setenv("AWS_PROFILE", "team")
    assert remote.cli("status").returncode == 0
    configure(KEYS, "profile other")
    refused = remote.cli("status")
    assert refused.returncode == 2 and "There is no AWS profile 'team'" in refused.stderr


def test_keys_that_another_program_has_rewritten_are_read_again(remote, proxy, configure):
    key_id, secret, token = temporary_keys(proxy)
    configure(f"aws_access_key_id = {key_id}\naws_secret_access_key = {secret}\naws_session_token = {token}")
    store = Store(remote.url)
    store.require()
    expired = 400, b"<Error><Code>ExpiredToken</Code></Error>"
    proxy.before = lambda request: expired if key_id in request.headers["Authorization"] else None
    with pytest.raises(GraphRAGError, match="profile 'team' have expired"):
        store.require()
    configure(KEYS)
    store.require()


def test_sso_credentials_are_renewed_and_an_ended_session_is_an_error_until_the_next_login(
    remote, proxy, configure, tmp_path, monkeypatch
):
    def log_in(hours):
        ends = datetime.now(UTC) + timedelta(hours=hours)
        file = tmp_path / f"{hashlib.sha1(START_URL.encode()).hexdigest()}.json"
        file.write_text(json.dumps({"accessToken": "token", "expiresAt": ends.isoformat()}))

    def portal(request):
        if request.path.startswith("/federation/credentials"):
            keys = dict(zip(("accessKeyId", "secretAccessKey", "sessionToken"), issued[-1], strict=True))
            # So near their end that they are renewed at each use.
            return 200, json.dumps(
                {"roleCredentials": keys | {"expiration": int(time.time() + 60) * 1000}}
            ).encode()
        return None if issued[-1][0] in request.headers["Authorization"] else (403, b"")

    built = remote.write(MILL).index(dagster=False)
    issued, *later = ([temporary_keys(proxy)] for _ in range(3))
    monkeypatch.setattr(SSOProvider, "_SSO_TOKEN_CACHE_DIR", str(tmp_path))
    configure(SSO)
    log_in(1)
    proxy.before, store = portal, Store(remote.url)
    assert store.histories()["default"].current == built.id
    issued += later[0]
    assert store.histories()["default"].current == built.id

    log_in(-1)
    issued += later[1]
    for read in (store.histories, lambda: Index.open(remote.url)):
        with pytest.raises(GraphRAGError, match="aws sso login --profile team"):
            read()
    log_in(1)
    assert store.histories()["default"].current == built.id


@pytest.mark.parametrize("lacking", ["s3:DeleteObject", "s3:PutObject"])
def test_a_missing_right_is_named(remote, proxy, monkeypatch, lacking):
    keys = temporary_keys(proxy, set(bucket._RIGHTS.values()) - {lacking})
    for name, value in zip(("ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "SESSION_TOKEN"), keys, strict=True):
        monkeypatch.setenv(f"AWS_{name}", value)
    refused = remote.write(MILL).cli("index", remote.source)
    assert refused.returncode == 1 and lacking in refused.stderr and "network" not in refused.stderr


@pytest.mark.parametrize(
    "empty", [["ACCESS_KEY_ID"], ["SECRET_ACCESS_KEY"], ["ACCESS_KEY_ID", "SECRET_ACCESS_KEY"]]
)
def test_an_empty_key_is_named(remote, monkeypatch, empty):
    for name in empty:
        monkeypatch.setenv(f"AWS_{name}", "")
    refused = remote.cli("status")
    assert refused.returncode == 2 and f"AWS_{empty[0]} is empty" in refused.stderr


def test_an_empty_token_or_region_counts_as_unset(remote, proxy, monkeypatch):
    remote.store.create()
    for name in ("AWS_SESSION_TOKEN", "AWS_REGION"):
        monkeypatch.setenv(name, "")
    sent = []
    proxy.before = lambda request: sent.append(str(request.headers).lower())
    assert remote.cli("status").returncode == 0
    assert all("/us-east-1/" in headers and "security-token" not in headers for headers in sent)


def certificate(name, key, issuer_key, extension):
    subject, issuer = (x509.Name.from_rfc4514_string(f"CN={common}") for common in (name, "authority"))
    now, day = datetime.now(UTC), timedelta(days=1)
    made = x509.CertificateBuilder(issuer, subject, key.public_key(), 1, now - day, now + day)
    signed = made.add_extension(extension, critical=False).sign(issuer_key, hashes.SHA256())
    return signed.public_bytes(serialization.Encoding.PEM)


def test_a_private_authority_is_named_as_the_cause_and_can_be_trusted(remote, s3_port, tmp_path, monkeypatch):
    remote.store.create()
    root, own = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    (tmp_path / "ca.pem").write_bytes(certificate("authority", root, root, x509.BasicConstraints(True, None)))
    address = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
    key = own.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    (tmp_path / "server.pem").write_bytes(certificate("server", own, root, address) + key)
    (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(tmp_path / "server.pem")
    secure = Proxy(s3_port)
    secure.socket = tls.wrap_socket(secure.socket, server_side=True)
    with secure.running():
        monkeypatch.setenv("AWS_ENDPOINT_URL", secure.url.replace("http:", "https:"))
        refused = remote.cli("status")
        assert (
            refused.returncode == 1 and "certificate" in refused.stderr and "AWS_CA_BUNDLE" in refused.stderr
        )
        monkeypatch.setenv("AWS_CA_BUNDLE", str(tmp_path / "absent.pem"))
        assert "absent.pem" in remote.cli("status").stderr
        monkeypatch.setenv("AWS_CA_BUNDLE", str(tmp_path / "ca.pem"))
        assert remote.cli("status").returncode == 0
