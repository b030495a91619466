"""OCR of the pictures that readers have named. It is slow, so each result is kept in the reply cache."""

import json
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from graphrag_assets.context.context import Context
from graphrag_assets.errors import GraphRAGError
from graphrag_assets.ingest.input_file import InputFile
from graphrag_assets.ingest.last_table import LastTable
from graphrag_assets.ingest.listing import Listing, SourceFile, extension_of
from graphrag_assets.ingest.parsing import read_file
from graphrag_assets.ingest.problems import Unreadable
from graphrag_assets.ingest.scans import PICTURES, Picture, Scans, State, ocr_state
from graphrag_assets.store.reply_cache import CacheEntry
from graphrag_assets.store.snapshot import BASES
from graphrag_assets.tables import DOCUMENTS, FAILURES

# Roughly, of CPU time for a page.
_SECONDS = 4
# Named by their paths, since rapidocr would otherwise download any that it misses.
_MODELS = {"Det": "PP-OCRv6_det_small.onnx", "Rec": "PP-OCRv6_rec_small.onnx"}
# A page that is read with less confidence is tried upside down too.
_CONFIDENT = 0.9
# The detector enlarges a picture until its shorter side is long enough, so a thin strip is padded.
_THINNEST = 1 / 6
# A worker gives each picture a thread, and each takes hundreds of megabytes.
_ONE_AT_A_TIME = threading.Lock()


class Ocr:
    """The driver's part."""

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
        for key, found in context.driver.spread(_recognise, self._pictures(missing), _SECONDS * len(wanted)):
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


def _recognise(job: tuple[str, Picture]) -> tuple[str, bytes | None]:
    """As JSON: the picture's size, and each line's four corners, text and confidence."""
    key, picture = job
    least = int(_THINNEST * max(picture.shape))
    picture = np.pad(picture, [(0, max(0, least - side)) for side in picture.shape], constant_values=255)
    with _ONE_AT_A_TIME:
        engine = _engine()
        try:
            lines = _lines(engine, picture)
            if lines and _confidence(lines) < _CONFIDENT:
                lines = max(lines, _lines(engine, picture[::-1, ::-1]), key=_confidence)
        except Exception:  # Its libraries each have their own error for a lack of memory.
            return key, None
    height, width = picture.shape
    return key, json.dumps({"width": width, "height": height, "lines": lines}).encode()


def _lines(engine: Any, picture: Picture) -> list[tuple[Any, str, float]]:
    """Calling the engine whole would drop each line in a script that it does not know."""
    found, _, read, _ = engine.run_ocr_steps(*engine.preprocess_img(engine.load_img(picture.copy())))
    if found.boxes is None or read.txts is None:
        return []
    scores = [round(float(score), 3) for score in read.scores]
    return list(zip(found.boxes.round().tolist(), read.txts, scores, strict=True))


def _confidence(lines: Sequence[tuple[Any, str, float]]) -> float:
    return sum(score for _, _, score in lines) / max(len(lines), 1)


@cache
def _engine() -> Any:
    try:
        import rapidocr
    except ImportError as error:
        raise GraphRAGError(
            f"OCR cannot start ({error}). Install graphrag-assets[ocr] on every node, or set ocr = false."
        ) from None
    folder = Path(rapidocr.__file__).with_name("models")
    if lost := [name for name in _MODELS.values() if not (folder / name).is_file()]:
        raise GraphRAGError(f"rapidocr lacks its model {lost[0]}. Install graphrag-assets[ocr] again.")
    return rapidocr.RapidOCR(
        params={f"{step}.model_path": str(folder / name) for step, name in _MODELS.items()}
        | {
            "Global.log_level": "critical",
            "Global.use_cls": False,  # It turns single lines over, and would hide that the page is.
            "Global.use_preprocess_img": False,  # A picture comes in the right size and shape.
            "Global.use_vertical_padding": False,
            "EngineConfig.onnxruntime.intra_op_num_threads": 1,
        }
    )
