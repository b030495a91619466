"""OCR of the pictures that readers have named. It is slow, so each result is kept in the reply cache."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from graphrag_assets.context.context import Context
from graphrag_assets.ingest.input_file import InputFile
from graphrag_assets.ingest.last_table import LastTable
from graphrag_assets.ingest.listing import Listing, SourceFile, extension_of
from graphrag_assets.ingest.ocr_engine import recognise
from graphrag_assets.ingest.parsing import read_file
from graphrag_assets.ingest.problems import Unreadable
from graphrag_assets.ingest.scans import PICTURES, Picture, Scans, State, ocr_state
from graphrag_assets.store.reply_cache import CacheEntry
from graphrag_assets.store.snapshot import BASES
from graphrag_assets.tables import DOCUMENTS, FAILURES

# Roughly, of CPU time for a page.
_SECONDS = 4


class Ocr:
    def __init__(self, context: Context, last: LastTable) -> None:
        self._context, self._last, self._state = context, last, ocr_state(context.settings)
        settings, previous = context.settings, context.driver.previous
        is_asked = settings.refresh or settings.retry_failed or settings.ocr
        self._paid = (
            previous if previous and previous.settings.pays and settings.pays and not is_asked else None
        )

    def state_of(self, file: SourceFile, digest: str | None) -> State:
        """In a paid collection, a file that the last run saw gets no new OCR until the user asks for it."""
        if self._state != "on":
            return self._state
        if self._paid:
            digests, unhashed = self._seen
            is_old = file.mtime_ns / 1e9 < self._paid.manifest.created_at.timestamp()
            if digest in digests or (file.path in unhashed and is_old):
                return "waiting"
        return "dry" if self._context.cache.dry else "on"

    def with_indexed_pictures(self, listing: Listing) -> Listing:
        """Where the extra is missing, a picture that was indexed is a failure, and so stays indexed."""
        pictures = [one for one in listing.discards if extension_of(one.path) in PICTURES]
        if self._state != "absent" or not pictures:
            return listing
        known = set(self._last.rows["path"].unique()) - listing.skipped_links.keys()
        lost = {one for one in pictures if one.path in known}
        discards = [one for one in listing.discards if one not in lost]
        return replace(listing, discards=discards, problems=[*listing.problems, *lost])

    def look_up(self, keys: Sequence[str]) -> dict[str, bytes]:
        entries = self._context.jobs.run(self._context.cache.look_up(keys))
        return {key: entry.value for key, entry in entries.items()}

    def keep(self, keys: Sequence[str]) -> None:
        """The snapshot uses these results, so `prune` must leave them."""
        self._context.cache.keys.update(keys)

    def recognise(self, files: Mapping[SourceFile, Sequence[str]]) -> None:
        """Each picture of these files that the cache lacks, page by page on the workers."""
        context = self._context
        missing = {file: set(keys) - self.look_up(keys).keys() for file, keys in files.items()}
        wanted = set().union(*missing.values())
        if not wanted:
            return
        context.progress.expect(len(wanted))
        for key, found in context.driver.spread(recognise, self._pictures(missing), _SECONDS * len(wanted)):
            if found is not None:
                context.jobs.run(self._store(key, found))
            context.progress.advance()

    async def _store(self, key: str, found: bytes) -> None:
        self._context.cache.keep({key: CacheEntry("scan", found)})
        await self._context.cache.look_up([])  # Its answer shows that the entry has been written.

    def _pictures(self, missing: Mapping[SourceFile, set[str]]) -> Iterator[tuple[str, Picture]]:
        """A file is read again to draw them, and they wait on the disk."""
        done: set[str] = set()
        for file, keys in missing.items():
            if not (keys := keys - done):
                continue
            done |= keys
            with TemporaryDirectory(prefix="graphrag-") as folder:
                scans = Scans("on", folder=Path(folder), wanted=keys)
                with suppress(Unreadable):  # The last reading will say why.
                    for _ in read_file(
                        InputFile(file.path, file.location, self._context.settings, scans=scans)
                    ):
                        pass
                for path in sorted(Path(folder).iterdir()):
                    yield path.stem, np.load(path)["picture"]

    @cached_property
    def _seen(self) -> tuple[set[str], set[str]]:
        """The hashes of the last run's files, and the paths of those that an earlier release did not hash."""
        assert self._paid
        stored = self._paid.stored(DOCUMENTS.name)
        hashes, failures = (replace(stored, table=table).read() for table in (BASES, FAILURES.name))
        paths = {*self._last.rows["path"].unique(), *failures["item"]}
        return set(hashes["basis"]), paths - set(hashes["id"])
