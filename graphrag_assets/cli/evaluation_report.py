"""An evaluation's report, for a terminal."""

from graphrag_assets.cli.output import console, print_table, say, usage_line
from graphrag_assets.evaluation.judge import Criterion
from graphrag_assets.evaluation.report import Miss, Scorecard, Side
from graphrag_assets.evaluation.scores import MEASURES, Estimate
from graphrag_assets.evaluation.thresholds import shown
from graphrag_assets.nlp.plurals import counted
from graphrag_assets.nlp.sentences import one_line

_LISTED, _MOST_TYPES, _LONGEST_QUESTION, _WIDE = 10, 12, 100, 120


def print_report(report: Scorecard) -> None:
    sides = report.candidates
    names = ["A", "B"] if len(sides) > 1 else [""]
    written = f", {report.model_written:,} of them model-written" if report.model_written else ""
    say(f"{counted(report.questions, 'question')} from {report.file}{written}")
    for name, side in zip(names, sides, strict=True):
        facts = f"collection {side.collection}, snapshot {side.snapshot}, method {side.method}, "
        facts += f"model {side.model}" if side.model else "no model"
        say(f"{name}: {side.label} ({facts})" if name else f"On {facts}")
    if report.finished < report.questions:
        say(
            f"Only {report.finished:,} were finished. The scores leave out what was not done.", style="yellow"
        )
    _print_measures(report, names)
    if len(sides) == 1:
        _print_types(sides[0], report.k)
    if report.judge:
        _print_verdicts(report, report.judge)
    for heading, misses in _misses(sides).items():
        listed = [(miss.line, miss.question, miss.reasons) for miss in misses]
        _print_questions(heading, listed, _LISTED // len(sides))
    failures = [(row["line"], row["question"], row["errors"]) for row in report.results if row["errors"]]
    _print_questions("Failures", failures, _LISTED)
    say(f"\nUsed {usage_line(report.usage)}, in {report.seconds:,.1f} s.")
    if len(sides) > 1 and report.usage.calls:
        for name, side in zip(names, sides, strict=True):
            say(f"{name} used {usage_line(side.usage)}.")


def _print_measures(report: Scorecard, names: list[str]) -> None:
    sides, rows, gap = report.candidates, [], _gap(report)
    for name, measure in MEASURES.items():
        found = [side.measures.get(name) for side in sides]
        if not any(found) or (name in ("tokens", "cost") and not report.usage.calls):
            continue
        counts = dict.fromkeys(f"{estimate.n:,}" for estimate in found if estimate)
        row = [
            measure.label.format(k=report.k),
            "/".join(counts),
            *(_cell(name, own, gap=gap) for own in found),
        ]
        if report.difference is not None:
            difference = report.difference.get(name)
            row.append(_cell(name, difference, "+", gap) + (" *" if _is_clear(difference) else ""))
        rows.append(row)
    if rows:
        say()
        print_table(["Measure", "n", *([*names, "B - A"] if len(sides) > 1 else ["Score"])], rows)
        starred = " * marks a difference whose interval leaves out 0." if len(sides) > 1 else ""
        say(f"In brackets: the 95% confidence interval.{starred}", style="dim")


def _gap(report: Scorecard) -> str:
    """In a narrow terminal, a comparison's intervals go beneath their values."""
    return "\n" if len(report.candidates) > 1 and console().width < _WIDE else " "


def _cell(measure: str, estimate: Estimate | None, sign: str = "", gap: str = " ") -> str:
    if not estimate:
        return ""
    value = shown(measure, estimate.value, sign)
    if estimate.low is None or estimate.high is None:
        return value
    low, high = (shown(measure, end, sign).strip("%") for end in (estimate.low, estimate.high))
    return f"{value}{gap}({low} to {high})"


def _is_clear(difference: Estimate | None) -> bool:
    return bool(difference and ((difference.low or 0) > 0 or (difference.high or 0) < 0))


def _print_types(side: Side, k: int) -> None:
    shares = [name for name in side.measures if MEASURES[name].is_share]
    if shares and 1 < len(side.by_type) <= _MOST_TYPES:
        rows = [
            [kind, max(own.n for own in found.values())]
            + [shown(name, found[name].value) if name in found else "" for name in shares]
            for kind, found in side.by_type.items()
            if found
        ]
        say()
        print_table(["Type", "n", *(f"recall@{k}" if name == "recall" else name for name in shares)], rows)


def _print_verdicts(report: Scorecard, criteria: dict[str, Criterion]) -> None:
    judged = next(iter(criteria.values())).b_win_rate.n
    a, b = (side.measures["words"].value for side in report.candidates)
    say(f"\n{report.judge_model} judged {counted(judged, 'pair')} of answers, in both orders.", style="bold")
    say(f"The median answer has {a:,.0f} words for A and {b:,.0f} for B.")
    rows = [
        [
            name.capitalize(),
            _cell("answer", own.b_win_rate, gap=_gap(report)),
            own.a_wins,
            own.b_wins,
            own.ties,
        ]
        + [own.orders_disagree]
        + ["" if share is None else f"{share:.0%}" for share in (own.first_wins, own.longer_wins)]
        for name, own in criteria.items()
    ]
    print_table(
        ["Criterion", "B's win rate", "A", "B", "Tie", "Orders\ndisagree", "First\nwins", "Longer\nwins"],
        rows,
    )


def _misses(sides: list[Side]) -> dict[str, list[Miss]]:
    """In a comparison, those that tell the two apart come first."""
    if len(sides) == 1:
        return {"Misses": sides[0].misses}
    a, b = (side.misses for side in sides)
    shared = {repr(miss) for miss in a} & {repr(miss) for miss in b}
    return {
        "Misses of A": [miss for miss in a if repr(miss) not in shared],
        "Misses of B": [miss for miss in b if repr(miss) not in shared],
        "Misses of both": [miss for miss in a if repr(miss) in shared],
    }


def _print_questions(heading: str, rows: list[tuple[int, str, list[str]]], most: int) -> None:
    if rows:
        part = f". Here are {most}; --json lists all." if len(rows) > most else ""
        say(f"\n{heading}: {len(rows):,}{part}", style="bold")
    for line, question, reasons in rows[:most]:
        text = one_line(question)
        say(f"Line {line}: {text[:_LONGEST_QUESTION]}{'...' if len(text) > _LONGEST_QUESTION else ''}")
        say(f"    {one_line('; '.join(reasons))}", style="dim")
