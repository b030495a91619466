"""The commands on snapshots: `diff`, `rollback`, `prune` and `drop`."""

import sys
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from graphrag_assets.cli.options import (
    COLLECTION,
    STORE,
    CollectionOption,
    JsonOption,
    StoreOption,
    open_store,
)
from graphrag_assets.cli.status import batch_builds
from graphrag_assets.errors import UsageError
from graphrag_assets.nlp.plurals import counted

if TYPE_CHECKING:
    from graphrag_assets.store.store import Store

_LISTED = 5


def diff(
    old: Annotated[str | None, Argument(help="A snapshot's id. Default: the one before NEW.")] = None,
    new: Annotated[str | None, Argument(help="Default: the published one.")] = None,
    store: StoreOption = STORE,
    collection: CollectionOption = COLLECTION,
    as_json: JsonOption = False,
    markdown: Annotated[bool, Option("--markdown", help="Print Markdown, as for a CI summary.")] = False,
) -> None:
    """Show what changed between two snapshots, and what it cost."""
    from graphrag_assets.analysis.difference import difference
    from graphrag_assets.cli import changes
    from graphrag_assets.cli.output import warn
    from graphrag_assets.store.history import find_snapshot, predecessor

    opened = open_store(store)
    after = find_snapshot(opened, collection, new) if new else opened.snapshot(collection)
    before = find_snapshot(opened, collection, old) if old else predecessor(opened, after)
    if before is None and after.manifest.parent:
        warn(
            f"Snapshot {after.manifest.parent}, which came before, was pruned or is damaged. "
            "So everything counts as added."
        )
    show = changes.as_json if as_json else changes.as_markdown if markdown else changes.as_text
    show(difference(opened, before, after))


def rollback(
    snapshot: Annotated[str | None, Argument(help="A snapshot's id. Default: the one before.")] = None,
    store: StoreOption = STORE,
    collection: CollectionOption = COLLECTION,
    as_json: JsonOption = False,
) -> None:
    """Publish an earlier snapshot again."""
    from graphrag_assets.store import history
    from graphrag_assets.store.store import Store

    target = history.rollback(Store(store), collection, snapshot)
    _tell(f"{collection!r} is back at snapshot {target.id}.", {"snapshot": target.id}, as_json)


def prune(
    store: StoreOption = STORE,
    collection: CollectionOption = COLLECTION,
    as_json: JsonOption = False,
    keep: Annotated[int, Option(min=1, help="Snapshots to keep, the published one included.")] = 1,
    unfinished: Annotated[
        bool,
        Option(
            "--unfinished",
            help="Also erase the replies of runs that have not published, and cancel their batches.",
        ),
    ] = False,
    yes: Annotated[
        bool, Option("--yes", help="Erase the snapshots that a rollback left, without asking.")
    ] = False,
) -> None:
    """Erase old snapshots, and every reply and vector that only they used."""
    from graphrag_assets.store import history
    from graphrag_assets.store.store import Store

    opened = Store(store)
    if newer := history.rolled_back(opened, collection, keep):
        _confirm(
            f"{collection!r} was rolled back. This erases {counted(len(newer), 'newer snapshot')} "
            f"({', '.join(newer)}) and the replies that were paid for them, which the next `index` may need. "
            f"--keep {keep + len(newer)} keeps them.",
            yes,
        )
    if unfinished and _give_up(opened, collection, bill=True) and collection not in opened.histories():
        message = f"Gave up the batches of {collection!r}. It has published nothing; `drop` erases the rest."
        _tell(message, asdict(history.Pruned([], 0, 0, 0)) | _warn_of_copies(opened, {}), as_json)
        return
    pruned = history.prune(opened, collection, keep, unfinished)
    message = (
        f"Erased {counted(len(pruned.snapshots), 'snapshot')} of {collection!r} and {pruned.replies:,} "
        f"replies and vectors, freeing {pruned.bytes / 1e6:,.1f} MB."
    )
    if pruned.unfinished:
        message += f" Kept {pruned.unfinished:,} that an unfinished run paid for; --unfinished erases them."
    if any(build["batches"] for build in batch_builds(opened, [collection])):
        message += " Batches are out, so the provider holds their text; --unfinished cancels them."
    _tell(message, asdict(pruned) | _warn_of_copies(opened, pruned.copies), as_json)


def drop(
    store: StoreOption = STORE,
    collection: CollectionOption = COLLECTION,
    as_json: JsonOption = False,
    yes: Annotated[bool, Option("--yes", help="Do not ask. Without a terminal, this is required.")] = False,
) -> None:
    """Remove a collection, with its snapshots, its batches and the replies that were paid for."""
    from graphrag_assets.store import history
    from graphrag_assets.store.store import Store

    opened = Store(store)
    history.require_collection(opened, collection)
    if collection not in opened.dropping():
        _confirm(f"This removes {collection!r} for good, with the replies that were paid for.", yes)
    _give_up(opened, collection, bill=False)
    freed, copies = history.drop(opened, collection)
    _tell(
        f"Removed {collection!r}, freeing {freed / 1e6:,.1f} MB.",
        {"dropped": collection, "bytes": freed} | _warn_of_copies(opened, copies),
        as_json,
    )


def _confirm(loss: str, yes: bool) -> None:
    """Where nobody can be asked, the answer is no."""
    if yes:
        return
    if not all(stream and stream.isatty() for stream in (sys.stdin, sys.stderr)):
        raise UsageError(f"Nothing is erased. {loss} To go ahead, pass --yes.")
    typer.confirm(f"{loss} Go ahead?", abort=True, err=True)


def _warn_of_copies(store: "Store", copies: dict[str, list[str]]) -> dict[str, object]:
    """Says where else the store may hold what was erased. Gives the same for `--json`."""
    from graphrag_assets.cli.output import warn

    for name, documents in copies.items():
        more = (
            f" and {len(documents) - _LISTED:,} more (--json lists all)" if len(documents) > _LISTED else ""
        )
        warn(
            f"Collection {name!r} still holds {', '.join(documents[:_LISTED])}{more}. To erase them "
            f"there too, remove them from its source, and run `index` and `prune` with --collection {name}."
        )
    for path in (catalogs := store.edited_catalogs()):
        warn(f"{path} has an analyst's own tables, which may hold what was erased. Check it, or delete it.")
    return {"copies": copies, "edited_catalogs": list(map(str, catalogs))}


def _tell(message: str, document: dict[str, object], as_json: bool) -> None:
    from graphrag_assets.cli.output import print_json, say

    say(message, stderr=as_json)
    if as_json:
        print_json(document)


def _give_up(store: "Store", name: str, bill: bool) -> bool:
    """True if the collection had a batch build."""
    from graphrag_assets.cli.output import say, warn
    from graphrag_assets.indexing.batches.journal import has_journal
    from graphrag_assets.indexing.batches.lifecycle import abandon
    from graphrag_assets.settings.fields import ONE_BUILD
    from graphrag_assets.store.settings_record import read_record, save_record

    if not has_journal(collection := store.collection(name)):
        return False
    with collection.lock.held():
        if bill:
            # The model and the limits stay. What asked for paid work to be done again does not.
            save_record(collection, read_record(store, name).without(ONE_BUILD - {"batch"}))
        for warning in abandon(collection, lambda line: say(line, stderr=True), bill):
            warn(warning)
    return True
