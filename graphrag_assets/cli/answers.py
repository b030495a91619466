"""Showing an answer as it is written, with its sources beneath."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from graphrag_assets.cli.output import console, print_json, printable, say, usage_line, warn
from graphrag_assets.errors import as_flag, worded
from graphrag_assets.evidence.rendering import has_layout
from graphrag_assets.nlp.sentences import one_line
from graphrag_assets.query.results import Answer, Step, answer_json, shows_quote, source_line

if TYPE_CHECKING:
    from rich.markdown import Markdown


@contextmanager
def answer_display(silent: bool) -> Iterator[Callable[[str], None] | None]:
    """Gives what takes each piece. A terminal shows rendered Markdown, and a pipe gets its source."""
    if silent:
        yield None
        return
    pieces: list[str] = []
    if not console().is_terminal:

        def write(piece: str) -> None:
            pieces.append(piece)
            print(printable(piece.replace("\r", "")), end="", flush=True)

        try:
            yield write
        finally:
            sys.stdout.write("\n" if pieces else "")
        return
    from rich.live import Live
    from rich.spinner import Spinner

    waiting = Spinner("dots", "Searching")
    live = Live(
        console=console(),
        get_renderable=lambda: rendered("".join(pieces)) if pieces else waiting,
        transient=True,
    )
    try:
        with live:
            yield pieces.append
    finally:
        if pieces:
            console().print(rendered("".join(pieces)))


def rendered(text: str) -> "Markdown":
    """Links, images and HTML stay as they were written: a document could have put them there."""
    from markdown_it import MarkdownIt
    from rich.markdown import Markdown

    parser = MarkdownIt("commonmark", {"html": False}).enable("table")
    # An entity such as &#27; would bring back a control character.
    parser.disable(["link", "image", "autolink", "reference", "entity"])
    markdown = Markdown("", hyperlinks=False)
    markdown.parsed = parser.parse(printable(text))
    return markdown


def print_step(step: Step) -> None:
    say(step, stderr=True, style="dim")


def print_sources(answer: Answer, with_context: bool) -> None:
    if answer.citations:
        say("\nSources", style="bold")
    for citation in answer.citations:
        document = f"{citation.document_id}, " if citation.title not in ("", citation.document_id) else ""
        place = f"{document}characters {citation.start_char}-{citation.end_char}"
        say(one_line(f"[{citation.number}] {source_line(citation)} ({place})"))
        if not shows_quote(answer, citation):
            quote = citation.quote
            # Code keeps its own indentation and gains none, so that it can be pasted.
            say(f"\n{quote}\n" if has_layout(quote) else f"    “{one_line(quote)}”", style="dim")
    if with_context:
        say("\nContext", style="bold")
        for record in answer.context:
            say(f"{record['kind']} {record['id']}: {one_line(record['text'])}")
    _print_notes(answer)


def print_answer_json(answer: Answer, with_context: bool) -> None:
    warnings = [worded(warning, as_flag) for warning in answer.warnings]
    print_json(answer_json(answer, with_context) | {"warnings": warnings})
    _print_notes(answer)


def _print_notes(answer: Answer) -> None:
    for warning in answer.warnings:
        warn(warning)
    if (read := answer.coverage) and read["reports_read"]:
        say(
            f"Read {read['reports_read']:,} of {read['reports']:,} reports, whose entities appear in "
            f"{read['text_share']:.0%} of the text units.",
            stderr=True,
            style="dim",
        )
    if answer.usage.calls:
        say(f"Used {usage_line(answer.usage)}.", stderr=True, style="dim")
