"""What `index` says at its end: of a build, or of a dry run."""

from dataclasses import asdict
from textwrap import shorten
from typing import TYPE_CHECKING, Any

from graphrag_assets.assets.indexer import COUNTED
from graphrag_assets.cli.output import dollars, print_json, print_table, say, usage_line, warn
from graphrag_assets.indexing.build import Build
from graphrag_assets.llm.budget import Usage
from graphrag_assets.nlp.plurals import counted
from graphrag_assets.store.snapshot import Snapshot

if TYPE_CHECKING:
    from graphrag_assets.indexing.estimates.forecast import Forecast

_SHOWN_FAILURES = 8
# What these spend is shown apart from the method's.
_OWN_LINES = ("evaluation", "field_values")
# A warning names all of its files, and a thousand names would bury the summary.
_LONGEST_WARNING = 1000


def print_summary(summary: dict[str, Any], build: Build, snapshot: Snapshot, stderr: bool) -> None:
    state = "Published snapshot" if summary["published"] else "Nothing changed: still snapshot"
    say(f"{state} {snapshot.id} of {snapshot.collection!r}, in {summary['seconds']} s.", stderr, "bold")
    rows = [counted(n, COUNTED[name]) for name, n in summary["rows"].items() if n or name != "claims"]
    model = build.settings.model
    usage = sum((own for stage, own in build.usage.items() if stage not in _OWN_LINES), Usage())
    method = (
        f"{model}: {usage_line(usage)}" if model else "local: no model wrote any of this; it quotes the text"
    )
    lines = {
        "Documents": _documents(summary["documents"], summary["other_files"]),
        "Index": ", ".join(rows),
        "Alone": f"{counted(summary['entities_alone'], 'entity')} with no relationship, so in no community",
        "Method": method + (f"; embeddings: {usage_line(usage)}" if usage.calls and not model else ""),
        "Fields": _fields(summary["fields"], build) if "fields" in summary else "",
        "Left out": f"{counted(summary['failures'], 'failure')}, {counted(summary['discards'], 'discard')}",
        "Catalog": build.store.catalog_hint,
    }
    if summary["discards"]:
        lines["Left out"] += '; see graphrag-assets sql "FROM discards"'
    if build.evaluation:
        spent = f" Used {usage_line(own)}." if (own := build.usage.get("evaluation")) else ""
        lines["Scores"] = build.evaluation["summary"] + spent
    for label, text in lines.items():
        if text:
            say(f"  {label:<10} {text}", stderr)
    _print_warnings(summary["warnings"])
    if summary["failures"]:
        _print_failures(snapshot.read("failures").to_dicts())
        say('All are in the `failures` view: graphrag-assets sql "FROM failures"', stderr=True)


def print_forecast(forecast: "Forecast", build: Build, as_json: bool) -> None:
    say(
        f"Dry run of {build.collection.name!r}: no model was called, and nothing was published.",
        as_json,
        "bold",
    )
    say(f"Documents: {_documents(forecast.documents, forecast.other_files)}", as_json)
    rows = [
        (
            name,
            *(
                _spread(*(f"{getattr(usage, field):,}" for usage in (span.likely, span.low, span.high)))
                for field in ("calls", "prompt_tokens", "completion_tokens")
            ),
            _spread(dollars(span.likely.cost), dollars(span.low.cost), dollars(span.high.cost)),
        )
        for name, span in [*forecast.stages.items(), ("total", forecast.total)]
    ]
    if forecast.stages:
        print_table(["stage", "calls", "prompt tokens", "completion tokens", "cost"], rows, as_json)
        say(
            "Each figure is the likely one, with its range. Replies that are already kept are left out.",
            as_json,
        )
        if build.settings.batched_models:
            say(f"Costs are at batch prices for {', '.join(build.settings.batched_models)}.", as_json)
        if out := sum(batch.requests for batch in build.batches.journal.out):
            say(f"The figures include {counted(out, 'request')} in batches that are already out.", as_json)
    else:
        say("No call is needed.", as_json)
    _print_warnings(build.warnings + forecast.warnings)
    _print_failures(forecast.failures)
    if as_json:
        total = forecast.total
        print_json(
            {
                "collection": build.collection.name,
                "documents": forecast.documents,
                "estimate": asdict(total.likely),
                "range": {"low": asdict(total.low), "high": asdict(total.high)},
                "stages": {name: asdict(span) for name, span in forecast.stages.items()},
                "batches": [batch.described() for batch in build.batches.journal.out],
                "failures": len(forecast.failures),
                "warnings": build.warnings + forecast.warnings,
            }
        )


def _spread(likely: str, low: str, high: str) -> str:
    return likely if low == high else f"{likely} ({low} to {high})"


def _documents(changes: dict[str, int], other_files: dict[str, int]) -> str:
    text = ", ".join(f"{count:,} {kind}" for kind, count in changes.items())
    if other_files:
        kinds = ", ".join(
            f"{count:,} {kind or 'without an extension'}" for kind, count in other_files.items()
        )
        text += f"; skipped {counted(sum(other_files.values()), 'file')} of other types ({kinds})"
    return text


def _fields(counts: dict[str, dict[str, int]], build: Build) -> str:
    totals = {kind: sum(own[kind] for own in counts.values()) for kind in next(iter(counts.values()))}
    told = ", ".join(f"{total:,} {kind}" for kind, total in totals.items() if total or kind == "found")
    used = usage_line(build.usage.get("field_values", Usage()))
    return f"{told}; {build.settings.model_for('fields')}: {used}"


def _print_warnings(warnings: list[str]) -> None:
    for warning in warnings:
        rest = " ... Pass --json to read all of this warning."
        warn(shorten(warning, _LONGEST_WARNING, placeholder=rest) if warning[_LONGEST_WARNING:] else warning)


def _print_failures(failures: list[dict[str, Any]]) -> None:
    for row in failures[:_SHOWN_FAILURES]:
        item = row["item"] if row["stage"] == "documents" else row["document_id"] or row["item"]
        say(f"Failed in {row['stage']}: {item}: {row['reason']}", stderr=True, style="red")
    if len(failures) > _SHOWN_FAILURES:
        say(f"And {len(failures) - _SHOWN_FAILURES:,} more failures.", stderr=True, style="red")
