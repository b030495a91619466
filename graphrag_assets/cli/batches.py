"""Batches on the command line: what is waiting, and giving it up."""

from typing import TYPE_CHECKING, Any

from graphrag_assets.errors import GraphRAGError

if TYPE_CHECKING:
    from graphrag_assets.store.store import Store


def batch_builds(store: "Store", names: list[str]) -> list[dict[str, Any]]:
    """Those of these collections, as their last runs left them. The provider is not asked."""
    from graphrag_assets.cli.output import warn
    from graphrag_assets.indexing.batches.journal import Journal

    found = []
    for name in names:
        try:
            journal = Journal(store.collection(name))
        except GraphRAGError as error:
            warn(str(error))
            continue
        if journal.build or journal.batches:
            left = [file for batch in journal.batches for file in batch.files]
            waiting = [batch.described() for batch in journal.out]
            found.append(
                {"collection": name, "unfinished": bool(journal.build), "batches": waiting, "undeleted": left}
            )
    return found


def print_batch_build(build: dict[str, Any]) -> None:
    from graphrag_assets.cli.output import say

    name = build["collection"]
    if build["unfinished"]:
        state = "is waiting for batches" if build["batches"] else "has an unfinished batch build"
        say(f"Collection {name!r} {state}. `index --collection {name}` carries on.", style="bold")
    print_batches(build["batches"])
    if build["undeleted"]:
        say(f"The next `index` of {name!r} deletes {', '.join(build['undeleted'])} from the provider.")


def print_batches(batches: list[dict[str, Any]], stderr: bool = False) -> None:
    from graphrag_assets.cli.output import dollars, print_table

    facts = ("id", "stage", "model", "submitted_at", "status", "requests", "done", "most_tokens")
    rows = [[*(batch[fact] for fact in facts), dollars(batch["most_cost"])] for batch in batches]
    if rows:
        headers = ["batch", "stage", "model", "submitted", "last seen", "requests", "done"]
        print_table([*headers, "most tokens", "most cost"], rows, stderr)


def give_up(store: "Store", name: str, bill: bool) -> bool:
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
