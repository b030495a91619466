"""The options that commands share."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from graphrag_assets.errors import UsageError

if TYPE_CHECKING:
    from graphrag_assets.store.store import Store

STORE, COLLECTION = "graphrag-store", "default"
# A string, because Path would turn the URL s3://bucket into the folder s3:/bucket.
StoreOption = Annotated[
    str, Option("--store", envvar="GRAPHRAG_STORE", metavar="PLACE", help="A folder, or s3://BUCKET/PREFIX.")
]
CollectionOption = Annotated[
    str,
    Option("--collection", envvar="GRAPHRAG_COLLECTION", metavar="NAME", help="The collection's name."),
]
JsonOption = Annotated[bool, Option("--json", help="Print JSON on stdout, and messages on stderr.")]
MaxTokensOption = Annotated[int | None, Option(help="The budget, in tokens.")]
MaxCostOption = Annotated[float | None, Option(help="The budget, in US dollars.")]
ReclusterOption = Annotated[bool | None, Option("--recluster", help="Cluster from scratch.")]
AllowGapsOption = Annotated[bool | None, Option("--allow-gaps", help="Exit with 0 despite failures.")]
AllowRemovalsOption = Annotated[
    bool | None, Option("--allow-removals", help="Allow removing over half of the documents.")
]
RetryFailedOption = Annotated[bool | None, Option("--retry-failed", help="Retry what the model refused.")]
SetOption = Annotated[
    list[str] | None,
    Option("--set", metavar="NAME=VALUE", help="Set any setting; see docs/reference.md."),
]


def open_store(location: str, refresh: bool = False) -> "Store":
    """A store that must exist. If it was moved or copied, its DuckDB views are pointed at the new place."""
    from graphrag_assets.cli.output import warn
    from graphrag_assets.store.store import Store

    store = Store(location)
    store.require()
    if (refresh or store.has_moved()) and not store.refresh_catalog():
        warn(
            f"{store.catalog} is out of date, and the store is read-only or its disk is full. In a DuckDB "
            "client, its views may fail, or read the store that this one was copied from. "
            "Commands that only read are not affected."
        )
    return store


def parse_assignments(assignments: list[str] | None) -> dict[str, Any]:
    pairs = [assignment.partition("=") for assignment in assignments or []]
    for name, sign, _ in pairs:
        if not sign:
            raise UsageError(f"--set takes NAME=VALUE, and {name!r} has no value.")
    return {name.strip().replace("-", "_"): value for name, _, value in pairs}
