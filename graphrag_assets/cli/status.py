"""The `status` command: the snapshots, what questions have spent, and the batches that are waiting."""

from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from graphrag_assets.cli.options import STORE, JsonOption, StoreOption, open_store
from graphrag_assets.errors import GraphRAGError, StoreDamaged

if TYPE_CHECKING:
    from graphrag_assets.store.store import History, Store

_TABLES = ("documents", "entities", "relationships", "communities")


def status(
    store: StoreOption = STORE,
    collection: Annotated[str | None, Option(metavar="NAME", help="Only this collection.")] = None,
    as_json: JsonOption = False,
    download: Annotated[
        bool, Option("--download", help="For a store on S3: copy its tables here, and write the catalog.")
    ] = False,
) -> None:
    """List the collections, their snapshots and their waiting batches, and check their files."""
    from graphrag_assets.cli.output import print_json, say, warn
    from graphrag_assets.store.history import history_of

    opened = open_store(store, refresh=True)
    if download:
        opened.download()
    dropping = [name for name in opened.unfinished_drops() if collection in (None, name)]
    histories = opened.histories()
    begun = opened.unpublished()
    waiting = batch_builds(
        opened, [name for name in sorted([*histories, *begun]) if collection in (None, name)]
    )
    if collection and (collection in histories or not (dropping or waiting)):
        histories = {collection: history_of(opened, collection)}
    elif collection:
        histories = {}
    damage = opened.survey(collection, thorough=True).damage
    listed = [_describe(opened, name, histories[name], damage.pop(name, [])) for name in sorted(histories)]
    unpublished = [] if collection else begun
    if as_json:
        found = {"collections": listed, "unpublished": unpublished, "dropping": dropping, "waiting": waiting}
        print_json({"store": opened.location, **found} | ({"catalog": opened.catalog} if download else {}))
    else:
        for described in listed:
            _print(described)
        if unpublished:
            say(f"Begun, with nothing published: {', '.join(unpublished)}.")
        for build in waiting:
            print_batch_build(build)
        if not (listed or unpublished or dropping or waiting):
            say("The store is empty.")
        if download:
            say(f"Catalog: {opened.catalog}")
    for name in dropping:
        say(
            f"The `drop` of {name!r} has not finished, so its text may still be on the disk. "
            "The next `index`, `prune`, `rollback` or `drop` finishes it.",
            stderr=as_json,
        )
    for messages in (*(described["damage"] for described in listed), *damage.values()):
        for message in messages:
            warn(message)


def _describe(store: "Store", name: str, history: "History", damage: list[str]) -> dict[str, Any]:
    from graphrag_assets.indexing.upgrades import earlier_rows
    from graphrag_assets.store.settings_record import read_record

    collection = store.collection(name)
    snapshots = {snapshot.id: snapshot for snapshot in collection.readable(history.snapshots)}
    current = snapshots.get(history.current)
    # The register is read again, since a prune may have erased snapshots meanwhile.
    still_listed = store.histories().get(name, history).snapshots
    lost = [old for old in history.snapshots if old in still_listed and old not in snapshots]
    if current and lost:
        damage.append(f"Earlier snapshots of {name!r} are damaged: {', '.join(lost)}. `prune` erases them.")
    damage += filter(None, [collection.state_damage()])
    try:
        read_record(store, name)
    except StoreDamaged as error:
        damage.append(str(error))
    try:
        earlier = earlier_rows(current) if current else {}
    except (GraphRAGError, ValueError) as error:
        earlier = {}
        damage.append(f"The settings that {name!r} remembers cannot be read: {error}")
    return {
        "name": name,
        "snapshot": history.current,
        "source": current.manifest.settings.get("source") if current else None,
        "graph": current.manifest.settings.get("graph") if current else None,
        "earlier_release": earlier,
        "question_usage": question_usage(store, name),
        "damage": damage,
        "snapshots": [
            {
                "id": snapshot.id,
                "current": snapshot is current,
                "created_at": snapshot.manifest.created_at.isoformat(timespec="seconds"),
                "model": snapshot.manifest.settings.get("model"),
                **{table: snapshot.manifest.outputs[table].rows for table in _TABLES},
                "failures": snapshot.manifest.failures,
            }
            for snapshot in snapshots.values()
        ],
    }


def _print(collection: dict[str, Any]) -> None:
    from graphrag_assets.cli.output import print_table, say

    source = f", from {collection['source']}" if collection["source"] else ""
    source += f", with the graph {collection['graph']}" if collection["graph"] else ""
    say(f"Collection {collection['name']!r}{source}{' (damaged)' * bool(collection['damage'])}", style="bold")
    rows = [
        [f"{row['id']}{' (published)' * row['current']}", row["created_at"], row["model"] or "local"]
        + [row[column] for column in (*_TABLES, "failures")]
        for row in collection["snapshots"]
    ]
    if rows:
        print_table(["snapshot", "created", "method", *_TABLES, "failures"], rows)
    if earlier := collection["earlier_release"]:
        counts = ", ".join(f"{table} ({count:,})" for table, count in earlier.items())
        say(
            f"An earlier release wrote rows of: {counts}. They are kept until you run "
            f"`index --refresh --collection {collection['name']}`. Add --dry-run to see what that would cost."
        )
    print_question_usage(collection["question_usage"])


def question_usage(store: "Store", collection: str) -> list[dict[str, Any]]:
    """For each model, today's totals and those of all days."""
    from graphrag_assets.cli.output import warn
    from graphrag_assets.store.question_usage import summed

    try:
        rows = store.question_usage.read().filter(collection=collection)
    except StoreDamaged as error:
        warn(str(error))
        return []
    periods = {"today": rows.filter(day=datetime.now(UTC).date()), "all": rows}
    return [
        {"period": period, **row}
        for period, within in periods.items()
        for row in summed(within, ["model"]).iter_rows(named=True)
    ]


def print_question_usage(usage: list[dict[str, Any]]) -> None:
    from graphrag_assets.cli.output import dollars, print_table, say
    from graphrag_assets.store.question_usage import COUNTS

    if usage:
        say("Spent on questions (days are in UTC):")
        print_table(
            ["days", "model", *(name.replace("_", " ") for name in COUNTS), "cost"],
            ([row[name] for name in ("period", "model", *COUNTS)] + [dollars(row["cost"])] for row in usage),
        )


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
