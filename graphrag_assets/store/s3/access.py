"""Where S3 is and whom we sign in as: by the AWS_* variables, or else by a profile in ~/.aws."""

import os
import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from obstore import exceptions
from obstore.store import S3Store

from graphrag_assets.errors import GraphRAGError, UsageError

_KEYS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
_ENDPOINTS = ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT")
_IN_HEADERS = ("AWS_ACCESS_KEY_ID", "AWS_SESSION_TOKEN", "AWS_REGION", "AWS_DEFAULT_REGION")
# A profile's credentials that are near their end are renewed at every look, which may run a program.
_RECHECK_SECONDS = 1


class SignedOut(GraphRAGError):
    """A profile has no valid credentials, until its user signs in again."""


class _NoProfile(UsageError):
    pass


class _Keys(NamedTuple):
    id: str
    secret: str
    token: str | None


class BucketAccess:
    """With neither keys nor a profile, obstore finds the role of the pod, container or machine."""

    def __init__(self, bucket: str, prefix: str) -> None:
        self._bucket, self._prefix = bucket, prefix
        self._lock, self._checked_at = threading.Lock(), 0.0
        self._clients: dict[str, S3Store] = {}
        for variable in _IN_HEADERS:
            if not re.fullmatch(r"[!-~]*", os.environ.get(variable, "")):
                raise UsageError(f"{variable} holds a space, a line break or a character outside ASCII.")
        key_id, secret = (os.environ.get(variable, "") for variable in _KEYS)
        self.profile = None if key_id or secret else _Profile.chosen()
        self._keys = None
        if key_id and secret:
            self._keys = _Keys(key_id, secret, os.environ.get("AWS_SESSION_TOKEN") or None)
        elif any(variable in os.environ for variable in _KEYS) and not (self.profile and self.profile.signs):
            lacking = _KEYS[1] if key_id else _KEYS[0]
            state = "empty" if lacking in os.environ else "not set"
            raise UsageError(f"{lacking} is {state}. Give both {' and '.join(_KEYS)} a value, or unset both.")
        configured = self.profile.settings if self.profile else {}
        regions = os.environ.get("AWS_REGION"), os.environ.get("AWS_DEFAULT_REGION"), configured.get("region")
        self.region = next(filter(None, regions), "us-east-1")
        self.endpoint = _endpoint(configured.get("endpoint_url"))
        self._authorities = _authorities(os.environ.get("AWS_CA_BUNDLE") or configured.get("ca_bundle"))

    @property
    def credentials(self) -> str:
        """Where they come from, in words."""
        if self.profile and self.profile.signs:
            return f"the credentials of the AWS profile {self.profile.name!r}"
        if self._keys:
            return "AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_SESSION_TOKEN"
        return "the credentials of this machine's role"

    def client(self, timeout: str) -> S3Store:
        """One that signs with valid credentials. Ask again for each request."""
        with self._lock:
            if self.profile and self.profile.signs and time.monotonic() > self._checked_at + _RECHECK_SECONDS:
                if (keys := self.profile.keys()) != self._keys:
                    self._keys, self._clients = keys, {}
                self._checked_at = time.monotonic()
            if timeout not in self._clients:
                self._clients[timeout] = self._connect(timeout, self._keys)
            return self._clients[timeout]

    def reload(self) -> bool:
        """After a refusal. True if the profile's files now give other credentials."""
        if not (self.profile and self.profile.signs):
            return False
        with self._lock:
            self.profile.forget()
            self._checked_at = 0.0
            return self.profile.keys() != self._keys

    def _connect(self, timeout: str, keys: _Keys | None) -> S3Store:
        options: Any = {"allow_http": self.endpoint.startswith("http:"), "timeout": timeout}
        options |= {"root_certificate": self._authorities} if self._authorities else {}
        config: Any = {"region": self.region} | ({"endpoint": self.endpoint} if self.endpoint else {})
        if keys:
            # Keys that are given as plain options would be mixed with a token in the environment.
            signing = {"access_key_id": keys.id, "secret_access_key": keys.secret, "token": keys.token}
            config["credential_provider"] = lambda: signing | {"expires_at": None}
        with suppress(exceptions.BaseError, ValueError):
            return S3Store(
                self._bucket,
                prefix=self._prefix or None,
                client_options=options,
                retry_config={"max_retries": 0},
                **config,
            )
        raise UsageError(f"Cannot open the bucket {self._bucket!r}: an AWS_* variable has a wrong value.")


class _Profile:
    """botocore reads it and renews its credentials: those of SSO, a role or a program."""

    def __init__(self, name: str) -> None:
        self.name = name
        with self._explained():
            session = self._session()
            self._credentials = session.get_credentials()
            own = session.get_scoped_config()
            for_s3 = session.full_config.get("services", {}).get(own.get("services"), {}).get("s3", {})
        self.settings: dict[str, str] = own | for_s3
        self.signs = self._credentials is not None
        """A profile may hold only a region or an endpoint."""

    @classmethod
    def chosen(cls) -> "_Profile | None":
        """The one that is named, or else the default one if it has credentials."""
        name = os.environ.get("AWS_PROFILE") or os.environ.get("AWS_DEFAULT_PROFILE") or "default"
        if name != "default":
            return cls(name)
        files = (
            os.environ.get("AWS_CONFIG_FILE") or "~/.aws/config",
            os.environ.get("AWS_SHARED_CREDENTIALS_FILE") or "~/.aws/credentials",
        )
        # Without the files, botocore need not be loaded.
        has_files = any(os.access(os.path.expanduser(file), os.R_OK) for file in files)  # noqa: PTH111
        if has_files and not os.environ.get("AWS_WEB_IDENTITY_TOKEN_FILE"):
            with suppress(_NoProfile):
                return default if (default := cls(name)).signs else None
        return None

    def keys(self) -> _Keys:
        with self._explained():
            try:
                self._credentials = self._credentials or self._session().get_credentials()
                if not self._credentials:
                    raise LookupError("they have been removed")
                found = self._credentials.get_frozen_credentials()
            except Exception:
                # The next try reads the files again, in case the user has signed in.
                self.forget()
                raise
        if not re.fullmatch(r"[!-~]+", found.access_key + (found.token or "")):
            raise UsageError(f"The AWS profile {self.name!r} has an empty or malformed key or token.")
        return _Keys(found.access_key, found.secret_key, found.token or None)

    def forget(self) -> None:
        self._credentials = None

    def _session(self) -> Any:
        import botocore.session

        session = botocore.session.Session()
        session.set_config_variable("profile", self.name)
        for source in ("container-role", "iam-role"):
            session.get_component("credential_provider").remove(source)
        return session

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            from botocore.exceptions import ConfigParseError, ProfileNotFound
        except ImportError:
            raise UsageError("An AWS profile needs botocore. Install graphrag-assets[s3] again.") from None
        try:
            yield
        except ProfileNotFound:
            raise _NoProfile(
                f"There is no AWS profile {self.name!r}. Correct or unset AWS_PROFILE."
            ) from None
        except ConfigParseError as error:
            raise UsageError(f"Cannot read the AWS profiles. {error}") from None
        except Exception as error:  # A profile's program or token file can fail in any way.
            said = " ".join(str(error).split()).rstrip(".")
            raise SignedOut(
                f"The AWS profile {self.name!r} gives no credentials ({said}). If it uses SSO, run "
                f"`aws sso login --profile {self.name}`."
            ) from None


def _endpoint(of_profile: str | None) -> str:
    choices = {variable: os.environ.get(variable) for variable in _ENDPOINTS}
    for name, url in (choices | {"The AWS profile's endpoint_url": of_profile}).items():
        if url is not None:
            with suppress(ValueError):
                if (
                    re.fullmatch(r"https?://[\w.:\[\]-]+(/[\w./-]*)?", url, re.ASCII)
                    and urlsplit(url).port != 0
                ):
                    return url.rstrip("/")
            raise UsageError(f"{name} must be unset, or like https://HOST:PORT with no user or password.")
    return ""


def _authorities(file: str | None) -> bytes:
    """The certificates to trust beside the system's."""
    if not file:
        return b""
    with suppress(OSError):
        if b"-----BEGIN CERTIFICATE-----" in (certificates := Path(file).expanduser().read_bytes()):
            return certificates
    raise UsageError(
        f"AWS_CA_BUNDLE or ca_bundle names {file}, which is not a readable file of PEM certificates."
    )
