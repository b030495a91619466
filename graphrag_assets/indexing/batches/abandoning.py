"""Giving up batches, for `drop` and `prune --unfinished`: what is erased must leave the provider too."""

import sqlite3
import time
import uuid
from collections.abc import Callable
from contextlib import closing, suppress
from datetime import UTC, datetime

from graphrag_assets.errors import GraphRAGError, StoreDamaged
from graphrag_assets.indexing.batches.collecting import Collector, files_of, look_up
from graphrag_assets.indexing.batches.journal import Batch, Journal, erase_journal
from graphrag_assets.nlp.tokens import TokenCounter
from graphrag_assets.store.collection import Collection

# A provider takes up to ten minutes to cancel, and only then has output files to delete.
_PATIENCE_SECONDS, _LONGEST_POLL = 720, 30


def abandon(collection: Collection, tell: Callable[[str], None], bill: bool) -> list[str]:
    """Cancel them and delete their files. Gives warnings of what is left. The caller holds the lock.

    With `bill`, what they had finished is recorded in `usage`. Without, nothing is written, so that a
    collection can be dropped from a full disk.
    """
    try:
        journal, warnings = Journal(collection, in_memory=not bill), list[str]()
    except StoreDamaged:
        erase_journal(collection)
        return [
            "The record of batches was damaged. Cancel them and delete their files at the provider yourself."
        ]
    if journal.out:
        tell("Cancelling the batches that are out, which may take the provider ten minutes.")
    ended = _cancel_all(journal, warnings)
    if bill and journal.batches:
        with suppress(GraphRAGError, sqlite3.Error), closing(collection.open_cache()) as cache:
            run = str(uuid.uuid4()), datetime.now(UTC)
            collector = Collector(journal, cache, TokenCounter(), *run, warn=lambda message: None)
            collector.finish()
            for batch in ended:
                with suppress(GraphRAGError):
                    collector.poll(batch)
            collection.save_usage(cache.usage())
    journal.build = None
    for batch in journal.batches[:]:
        try:
            batch.delete_files()
        except GraphRAGError as error:
            warnings.append(
                f"Delete {', '.join(batch.files) or 'its files'} at the provider yourself. {error}"
            )
        journal.remove(batch)
    journal.save()
    return warnings


def _cancel_all(journal: Journal, warnings: list[str]) -> list[Batch]:
    """Gives those that have ended. Each batch's `files` are then all that it is known to have."""
    running, ended, deadline = journal.out, [], time.monotonic() + _PATIENCE_SECONDS
    while running:
        for batch in running[:]:
            batch.files = [batch.file_id] if batch.file_id else []
            try:
                with batch.api() as api:
                    if (remote := look_up(journal, batch, api)) and not remote.has_ended:
                        if time.monotonic() > deadline:
                            raise GraphRAGError("It has not stopped in time.")
                        if remote.status != "cancelling":
                            api.cancel(remote.id)
                        continue
                if remote:
                    batch.files = files_of(batch, remote)
                    ended.append(batch)
            except GraphRAGError as error:
                warnings.append(
                    f"Batch {batch.id or batch.token} may still be running at {batch.endpoint}. Cancel it "
                    f"there, and delete its output files. {error}"
                )
            running.remove(batch)
        if running:
            time.sleep(min(running[0].settings.batch_poll_seconds, _LONGEST_POLL))
    return ended
