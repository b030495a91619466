"""What questions have spent, as `status` shows it."""

from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from graphrag_assets.errors import StoreDamaged

if TYPE_CHECKING:
    from graphrag_assets.store.store import Store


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
