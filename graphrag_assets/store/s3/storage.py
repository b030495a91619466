"""A bucket as a store's storage, with a folder on this machine for copies of its files."""

import json
import os
import uuid
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from graphrag_assets.errors import UsageError
from graphrag_assets.settings import full_path
from graphrag_assets.store.files import remove
from graphrag_assets.store.parts import Parts
from graphrag_assets.store.reply_cache import ReplyCache
from graphrag_assets.store.s3.bucket import Bucket, Conflict
from graphrag_assets.store.s3.lease import Lease
from graphrag_assets.store.s3.parts import BucketParts, save_copy
from graphrag_assets.store.s3.replies import BucketReplyCache
from graphrag_assets.store.storage import Change, FolderStorage, Lock
from graphrag_assets.tables import content_id


class BucketStorage:
    def __init__(self, name: str, prefix: str, on_lease: Callable[[], None]) -> None:
        self._bucket = Bucket(name, prefix)
        self.location = self._bucket.url
        self.root = _cache_folder() / f"{name}-{content_id(self._bucket.endpoint, self.location)[:12]}"
        self._copies, self._on_lease = FolderStorage(self.root), on_lease
        self._leases: dict[str, Lease] = {}

    def read(self, key: str) -> bytes:
        return self._bucket.version(key).data

    def exists(self, key: str) -> bool:
        with suppress(FileNotFoundError):
            self.read(key)
            return True
        return False

    def path(self, key: str) -> Path:
        path = self.root / key
        try:
            data = self.read(key)
        except FileNotFoundError:
            path.unlink(missing_ok=True)
        else:
            save_copy(path, data)
        return path

    def write(self, key: str, data: bytes) -> None:
        self._bucket.put(key, data, lambda: self._confirm(key))

    def names(self, folder: str) -> list[str]:
        return self._bucket.names(folder)

    def size(self, folder: str) -> int:
        return sum(listed.size for listed in self._bucket.listing(folder).values())

    def erase(self, keys: Iterable[str]) -> None:
        if keys := list(keys):
            found = [inner for key in keys for inner in (*self._bucket.listing(key), key)]
            self._bucket.delete(found, lambda: self._confirm(keys[0]))
            self._copies.erase(keys)

    def lock(self, collection: str) -> Lease:
        return self._leases.setdefault(collection, Lease(self._bucket, collection, self._on_lease))

    def parts(self, folder: str) -> Parts:
        # Before any copy makes it as a parent, which would leave it open to other users.
        with suppress(OSError):
            self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        return BucketParts(self._bucket, folder, self.root / folder, self.lock(Path(folder).name))

    def reply_cache(self, folder: str, lock: Lock | None) -> ReplyCache:
        return BucketReplyCache(self._bucket, folder, lock if isinstance(lock, Lease) else None)

    def swap(self, key: str, make: Callable[[], dict[str, object]], writer: str | None) -> None:
        """Replace a JSON object, unless it changed since before `make` began. Then try again.

        Whoever takes a lease swaps the register at once. So if `writer`'s lease is lost after it was
        confirmed here, this swap either fails, or comes before anything that the new writer reads.
        """

        def change(_: bytes | None) -> bytes:
            content = json.dumps(make() | {"revision": uuid.uuid4().hex}, indent=1)
            if writer:
                self.lock(writer).confirm()
            return content.encode()

        self.modify(key, change)

    def modify(self, key: str, change: Change) -> None:
        """The new content must be unique, as `put_if` explains."""
        self._bucket.require_conditions()
        while True:
            data = tag = None
            with suppress(FileNotFoundError):
                data, tag, _ = self._bucket.version(key)
            with suppress(Conflict):
                if (content := change(data)) is not None:
                    self._bucket.put_if(key, content, tag)
                return

    def prepare_copies(self, register: str) -> None:
        """Make the local folder, and erase from it what a `prune` or `drop` elsewhere has erased."""
        try:
            self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
            swept, whole, revision = self.root / "swept", True, b""
            with suppress(FileNotFoundError):
                revision = self._bucket.version(register).tag.encode()
                if swept.read_bytes() == revision:
                    return
            for name in self._copies.names("collections"):
                folder = f"collections/{name}"
                copies = [path for path in (self.root / folder).rglob("[!.]*") if path.is_file()]
                # A writer here may have copies that it has not uploaded yet, and a prune may not have ended.
                if self.lock(name).is_held():
                    whole = False
                elif listing := self._bucket.listing(folder):
                    self._copies.erase({str(path.relative_to(self.root)) for path in copies} - listing.keys())
                elif copies:
                    remove(self.root / folder)
            if whole:
                swept.write_bytes(revision)
        except OSError as error:
            raise UsageError(
                f"Cannot keep copies of {self.location} in {self.root}: {error.strerror}. Set GRAPHRAG_CACHE "
                "to a folder that can be written."
            ) from None

    def _confirm(self, key: str) -> None:
        """A collection's files, and the mark of its drop, are written only under its lease."""
        top, _, rest = key.partition("/")
        if top == "collections":
            self.lock(rest.partition("/")[0]).confirm()
        elif top == "locks":
            self.lock(Path(rest).stem).confirm()


def _cache_folder() -> Path:
    usual = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "graphrag-assets"
    return full_path(os.environ.get("GRAPHRAG_CACHE") or usual).resolve()
