"""The options that commands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from graphrag_assets.errors import UsageError

STORE, COLLECTION = Path("graphrag-store"), "default"
StoreOption = Annotated[
    Path, Option("--store", envvar="GRAPHRAG_STORE", metavar="DIR", help="The store's folder.")
]
CollectionOption = Annotated[
    str,
    Option("--collection", envvar="GRAPHRAG_COLLECTION", metavar="NAME", help="One corpus in the store."),
]
JsonOption = Annotated[bool, Option("--json", help="One JSON document on stdout; the rest on stderr.")]
MaxTokensOption = Annotated[int | None, Option(help="Stop before passing so many tokens.")]
MaxCostOption = Annotated[float | None, Option(help="Stop before passing so many US dollars.")]
ReclusterOption = Annotated[bool | None, Option("--recluster", help="Cluster afresh.")]
AllowGapsOption = Annotated[bool | None, Option("--allow-gaps", help="Exit with 0 despite failures.")]
AllowRemovalsOption = Annotated[
    bool | None, Option("--allow-removals", help="Allow removing over half of the documents.")
]
RetryFailedOption = Annotated[bool | None, Option("--retry-failed", help="Ask again for refusals.")]
SetOption = Annotated[
    list[str] | None, Option("--set", metavar="NAME=VALUE", help="Any setting of docs/configuration.md.")
]


def parse_assignments(assignments: list[str] | None) -> dict[str, Any]:
    pairs = [assignment.partition("=") for assignment in assignments or []]
    for name, sign, _ in pairs:
        if not sign:
            raise UsageError(f"--set takes NAME=VALUE, and {name!r} has no value.")
    return {name.strip().replace("-", "_"): value for name, _, value in pairs}
