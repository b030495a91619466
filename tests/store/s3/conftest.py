import io
import json
import os
import shutil
import uuid
from contextlib import contextmanager

import polars as pl
import pytest
from obstore.store import S3Store

from graphrag_assets.store.store import Store
from tests.project import Project
from tests.store.s3.servers import BUCKET, KEY_ID, SECRET, Proxy, minio


class BucketProject(Project):
    def __init__(self, folder, port, monkeypatch):
        super().__init__(folder)
        prefix, self._monkeypatch = f"stores/{uuid.uuid4().hex}", monkeypatch
        self.url = f"s3://{BUCKET}/{prefix}"
        direct = {"endpoint": f"http://127.0.0.1:{port}", "client_options": {"allow_http": True}}
        self.bucket = S3Store(BUCKET, prefix=prefix, **direct)
        self.on_an_empty_disk()

    def on_an_empty_disk(self, cache=None):
        self.cache = cache or self.folder / f"cache-{uuid.uuid4().hex}"
        self._monkeypatch.setenv("GRAPHRAG_CACHE", str(self.cache))
        self.store = Store(self.url)
        return self

    def arguments(self, arguments):
        return [*map(str, arguments), "--store", self.url]

    def connect(self):
        self.store.download()
        return super().connect()

    def objects(self, folder=None):
        return [meta["path"] for meta in self.bucket.list(folder).collect()]

    def objects_with(self, word):
        return [key for key in self.objects() if holds(key, bytes(self.bucket.get(key).bytes()), word)]

    def copies_with(self, word):
        files = [path for path in self.cache.rglob("*") if path.is_file()]
        return [path for path in files if holds(path.name, path.read_bytes(), word)]


def holds(name, content, word):
    if name.endswith(".parquet"):
        return word in str(pl.read_parquet(io.BytesIO(content)).rows())
    return word.encode() in content


@contextmanager
def taken_over(remote):
    """As when the holder was paused for longer than its lease."""
    remote.bucket.put("locks/default.lease", json.dumps({"seconds": 0}).encode())
    with Store(remote.url).collection("default").lock.held():
        yield


@pytest.fixture(scope="session")
def s3_port(tmp_path_factory):
    if not shutil.which("minio"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("The S3 tests need `minio` on PATH.")
    with minio(tmp_path_factory.mktemp("minio")) as port:
        yield port


@pytest.fixture
def proxy(s3_port, monkeypatch, tmp_path):
    """The client finds no credentials of the developer's, and asks no other server for any."""
    with Proxy(s3_port).running() as running:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("AWS_ENDPOINT_URL", running.url)
        monkeypatch.setenv("AWS_METADATA_ENDPOINT", running.url)
        monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "aws-config"))
        monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "aws-credentials"))
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", KEY_ID)
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
        yield running


@pytest.fixture
def remote(tmp_path, proxy, s3_port, monkeypatch):
    return BucketProject(tmp_path / "remote", s3_port, monkeypatch)
