"""Parts in a bucket. One is copied to the local cache when it is first read."""

from collections.abc import Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import cached_property
from pathlib import Path, PurePosixPath

from graphrag_assets.errors import StoreDamaged
from graphrag_assets.store.files import replace_file
from graphrag_assets.store.parts import CHECKED, FOLDERS, Blob, DamagedPart, Part, Parts, is_whole
from graphrag_assets.store.s3.bucket import AT_ONCE, Bucket, ListedObject, concurrently
from graphrag_assets.store.s3.lease import Lease


class BucketParts(Parts):
    def __init__(self, bucket: Bucket, prefix: str, copies: Path, lease: Lease) -> None:
        super().__init__(copies)
        self._bucket, self._prefix, self._lease = bucket, prefix, lease
        self._uploader = ThreadPoolExecutor(AT_ONCE)
        self._uploads: list[Future[None]] = []
        self._changed: set[str] = set()
        """Those whose content in the bucket does not fit their name."""

    def put(self, asset: str, blob: Blob) -> Part:
        """The upload goes on in the background, until `flush`."""
        part = self.name(asset, blob)
        if self._scratch:
            save_copy(self._scratch / part.file, blob.data)
        else:
            # Also if the bucket has it, which spares the download.
            if not (self._has_copy(part) and self._path(part).read_bytes() == blob.data):
                save_copy(self._folder / part.file, blob.data)
            if part.file not in self._whole and not (self._is_listed(part) and self._is_checked(part.file)):
                self._uploads.append(self._uploader.submit(self._upload, part))
        self._whole.add(part.file)
        return part

    def with_scratch(self, scratch: Path) -> Parts:
        parts = BucketParts(self._bucket, self._prefix, self._folder, self._lease)
        parts._scratch = scratch
        return parts

    def flush(self) -> None:
        while self._uploads:
            self._uploads[-1].result()
            self._uploads.pop()

    def reset(self) -> None:
        for upload in self._uploads:
            upload.cancel()
        wait(self._uploads)
        self._uploads, self._changed, self._whole = [], set(), set()
        vars(self).pop("_listing", None)

    def first_lost(self, parts: Iterable[Part], thorough: bool = False) -> Part | None:
        self._check(parts := list(parts), thorough)
        return super().first_lost(parts, thorough)

    def has(self, part: Part, thorough: bool = False) -> bool:
        """By one listing of the bucket."""
        self._check([part], thorough)
        if thorough and self._has_copy(part):
            # This replaces a copy that is damaged.
            with suppress(OSError, StoreDamaged):
                self.get(part)
        return part.file in self._whole or self._is_listed(part)

    def get(self, part: Part) -> bytes:
        self.paths([part])
        try:
            return super().get(part)
        except DamagedPart:
            self._path(part).unlink(missing_ok=True)
            self._fetch(part.file)
            return super().get(part)

    def paths(self, parts: Iterable[Part]) -> list[Path]:
        """As in a folder, the path of a lost part leads to no file."""
        parts = list(parts)
        missing = {part.file for part in parts if not self._has_copy(part)}
        # A folder of format 1 is named by the content of all its files, so they are copied together.
        if old := {PurePosixPath(part.file).parent for part in parts if part.bytes is None}:
            beside = (file for file in self._listing if PurePosixPath(file).parent in old)
            missing |= {file for file in beside if not (self._folder / file).exists()}
        concurrently(self._fetch, missing)
        if damaged := sorted(missing & self._changed):
            raise StoreDamaged(
                f"{self._bucket.url}/{self._prefix}/{damaged[0]} has changed. Delete that object, and run "
                "`index` to rebuild it from the cached replies."
            )
        return super().paths(parts)

    def mark_checked(self, memos: Sequence[Part]) -> None:
        if not self._scratch:
            self._check(memos, thorough=False)
            damaged = sorted(self._changed.intersection(part.file for part in memos))
            self._bucket.delete((f"{self._prefix}/{file}" for file in damaged), self._lease.confirm)
            self._bucket.put(f"{self._prefix}/{CHECKED}", b"")

    def erase_all_but(self, parts: Iterable[Part]) -> None:
        parts = list(parts)
        spare = self._list().keys() - {CHECKED, *(part.file for part in parts)}
        self._bucket.delete((f"{self._prefix}/{file}" for file in sorted(spare)), self._lease.confirm)
        super().erase_all_but(parts)

    def where(self, part: Part) -> str:
        return f"{self._bucket.url}/{self._prefix}/{part.file}"

    @cached_property
    def _listing(self) -> dict[str, ListedObject]:
        return self._list()

    def _list(self) -> dict[str, ListedObject]:
        listings = (self._bucket.listing(f"{self._prefix}/{folder}") for folder in FOLDERS)
        start = len(self._prefix) + 1
        return {key[start:]: listed for listing in listings for key, listed in listing.items()}

    def _check(self, parts: Iterable[Part], thorough: bool) -> None:
        """The writer, and a thorough look, download the parts that were written since the last publish."""
        if thorough or self._lease.is_ours:
            listed = {part.file for part in parts if self._is_listed(part)}
            concurrently(self._fetch, [file for file in listed if not self._is_checked(file)])

    def _is_listed(self, part: Part) -> bool:
        listed = self._listing.get(part.file)
        return bool(listed and part.bytes in (None, listed.size) and part.file not in self._changed)

    def _is_checked(self, file: str) -> bool:
        if file in self._whole or not file.startswith(f"{FOLDERS[0]}/"):
            return True
        return CHECKED in self._listing and self._listing[file].modified <= self._listing[CHECKED].modified

    def _has_copy(self, part: Part) -> bool:
        try:
            return self._path(part).stat().st_size == part.bytes or part.bytes is None
        except FileNotFoundError:
            return False

    def _fetch(self, file: str) -> None:
        try:
            data = self._bucket.get(f"{self._prefix}/{file}")
        except FileNotFoundError:
            self._listing.pop(file, None)
            return
        if is_whole(file, data) or not file.startswith(f"{FOLDERS[0]}/"):
            save_copy(self._folder / file, data)
            self._whole.add(file)
        else:
            self._changed.add(file)

    def _upload(self, part: Part) -> None:
        self._bucket.put(f"{self._prefix}/{part.file}", self._path(part).read_bytes(), self._lease.require)


def save_copy(path: Path, data: bytes) -> None:
    # A writer on this machine clears away drafts and empty folders, so a second try may be needed.
    for tries_left in (2, 1, 0):
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            return replace_file(path, data)
        except FileNotFoundError:
            if not tries_left:
                raise
    return None
