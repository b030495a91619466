"""The `evaluate` command."""

import os
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from graphrag_assets.cli.options import (
    COLLECTION,
    STORE,
    JsonOption,
    MaxCostOption,
    MaxTokensOption,
    SetOption,
    open_store,
    parse_assignments,
)
from graphrag_assets.errors import GraphRAGError, UsageError
from graphrag_assets.nlp.plurals import counted

if TYPE_CHECKING:
    from graphrag_assets.evaluation.candidate import Candidate

_CURRENT, _NONE, _INTERRUPTED = "current", "none", 130
Twice = list[str] | None


def evaluate(
    questions: Annotated[
        Path, typer.Argument(help="JSON Lines, JSON or CSV: question, gold_ids, evidence, answer, ...")
    ],
    method: Annotated[
        Twice,
        Option(metavar="NAME", help="A method of `query`, with its default, or `retrieve` for no answers."),
    ] = None,
    store: Annotated[Twice, Option(metavar="PLACE", help="A folder, or s3://BUCKET/PREFIX.")] = None,
    collection: Annotated[Twice, Option(metavar="NAME", help="The collection's name.")] = None,
    snapshot: Annotated[Twice, Option(metavar="ID", help="An earlier snapshot, or `current`.")] = None,
    model: Annotated[
        Twice, Option(metavar="NAME", help="The chat model, or `none`. Default: the collection's.")
    ] = None,
    no_model: Annotated[bool, Option("--no-model", help="Answer by quoting; call no chat model.")] = False,
    k: Annotated[int, Option("--k", "-k", min=1, help="How many documents recall looks at.")] = 5,
    judge: Annotated[
        str | None, Option(metavar="MODEL", help="A model to compare two answers, and read lists and counts.")
    ] = None,
    threshold: Annotated[
        list[str] | None, Option(metavar="MEASURE=VALUE", help="Exit with 6 if worse, such as recall=80%.")
    ] = None,
    generate: Annotated[
        int | None, Option(metavar="N", min=1, help="Have the model write N questions to a new file.")
    ] = None,
    max_tokens: MaxTokensOption = None,
    max_cost: MaxCostOption = None,
    as_json: JsonOption = False,
    assignments: SetOption = None,
) -> None:
    """Score a collection on your own questions.

    To compare, give --method, --collection, --snapshot, --store, --model or a --set twice.

    Exit codes: 0 done; 1 failed; 2 wrong usage; 3 some questions failed; 4 stopped at the budget; 6 a
    threshold is missed.
    """
    if no_model and model:
        raise UsageError("Pass either --model or --no-model.")
    choices: dict[str, list[Any]] = {}
    for assignment in assignments or []:
        for name, value in parse_assignments([assignment]).items():
            choices.setdefault(name, []).append(value)
    flags: dict[str, list[Any] | None] = {
        "store": store or [os.environ.get("GRAPHRAG_STORE") or STORE],
        "collection": collection or [os.environ.get("GRAPHRAG_COLLECTION") or COLLECTION],
        "snapshot": snapshot,
        "method": method,
        "model": [_NONE] if no_model else model,
        "max_tokens": None if max_tokens is None else [max_tokens],
        "max_cost": None if max_cost is None else [max_cost],
    }
    choices |= {name: values for name, values in flags.items() if values}
    compared = _compared(choices)
    if generate is None:
        _evaluate(questions, choices, compared, k, threshold or [], judge, as_json)
    elif compared or judge or threshold:
        raise UsageError("--generate only writes the questions. Evaluate them with a second command.")
    else:
        _generate(questions, _candidate(choices, 0), generate, as_json)


def _compared(choices: dict[str, list[Any]]) -> list[str]:
    for name, values in choices.items():
        if len(values) > 1 and name in ("max_tokens", "max_cost", "encoding"):
            raise UsageError(f"{name} is given twice, and one holds for the whole evaluation.")
        if len(values) > 2:
            raise UsageError(f"{name} is given {len(values)} times. An evaluation compares two at most.")
    return [name for name, values in choices.items() if len(values) == 2]


def _candidate(choices: dict[str, list[Any]], place: int) -> "Candidate":
    from graphrag_assets.evaluation.candidate import Candidate

    given = {name: values[place % len(values)] for name, values in choices.items()}
    label = ", ".join(f"{name} {value}" for name, value in given.items() if len(choices[name]) > 1)
    store, collection = open_store(given.pop("store")).location, given.pop("collection")
    snapshot, method = given.pop("snapshot", _CURRENT), given.pop("method", None)
    if given.get("model") == _NONE:
        given["model"] = ""
    candidate = Candidate.published(
        store, collection, None if snapshot == _CURRENT else snapshot, method, given
    )
    candidate.label = label
    return candidate


def _evaluate(
    path: Path,
    choices: dict[str, list[Any]],
    compared: list[str],
    k: int,
    thresholds: list[str],
    judge: str | None,
    as_json: bool,
) -> None:
    from graphrag_assets.cli.evaluation_report import print_report
    from graphrag_assets.cli.output import progress_display, warn
    from graphrag_assets.evaluation.questions import read_questions
    from graphrag_assets.evaluation.report import error_of, report_of
    from graphrag_assets.evaluation.run import Evaluation

    file = read_questions(path, choices.get("encoding", [None])[0])
    candidates = [_candidate(choices, place) for place in range(2 if compared else 1)]
    evaluation = Evaluation(file, candidates, k, thresholds, judge)
    # Before the spending, so that there is time to stop.
    for warning in evaluation.file.warnings:
        warn(warning)
    try:
        with progress_display() as progress:
            evaluation.run(progress)
    except KeyboardInterrupt:
        evaluation.stopped = _interrupted()
    report = report_of(evaluation)
    for warning in report.warnings[len(evaluation.file.warnings) :]:
        warn(warning)
    if not as_json:
        print_report(report)
    _finish(asdict(report), error_of(evaluation, report), as_json)


def _generate(path: Path, source: "Candidate", count: int, as_json: bool) -> None:
    from graphrag_assets.cli.output import progress_display, say, usage_line, warn
    from graphrag_assets.evaluation.generation import Generation

    generation, stopped = Generation(source, path, count), None
    try:
        with progress_display() as progress:
            generation.run(progress)
    except GraphRAGError as error:
        stopped = error
    except KeyboardInterrupt:
        stopped = _interrupted()
    written, spent = len(generation.rows), source.budget.spent
    unanswerable = sum(row["type"] == "unanswerable" for row in generation.rows)
    if written:
        say(
            f"{source.settings.model} wrote {counted(written, 'question')} to {path}, {unanswerable:,} of "
            f"them unanswerable. {generation.dropped:,} more failed the checks.\n"
            "Read them, then run `evaluate` on the file without --generate.",
            stderr=as_json,
        )
    if spent.calls:
        say(f"Used {usage_line(spent)}.", stderr=as_json)
    if written < count and not stopped:
        warn(f"That is fewer than {count:,}: too few passages gave a question that passed the checks.")
    facts = {"questions": written, "unanswerable": unanswerable, "dropped": generation.dropped}
    _finish({"file": str(path), **facts, "usage": asdict(spent)}, stopped, as_json)


def _interrupted() -> GraphRAGError:
    error = GraphRAGError("Interrupted.")
    error.exit_code = _INTERRUPTED
    return error


def _finish(document: dict[str, Any], error: GraphRAGError | None, as_json: bool) -> None:
    """With --json, an error carries what was done before it."""
    from graphrag_assets.cli.output import print_json

    if error:
        error.details = document
        raise error
    if as_json:
        print_json(document)
