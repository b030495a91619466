"""Answers without a model: the documents' own sentences, and the reports' themes."""

from collections.abc import Iterator, Sequence

import numpy as np

from graphrag_assets.nlp.terms import terms
from graphrag_assets.query.citations.markdown import as_rendered, has_layout, plain, quoted
from graphrag_assets.query.citations.quotes import Quote, weight_of
from graphrag_assets.query.context import NOT_FOUND, QueryContext
from graphrag_assets.query.methods.excerpt_choice import Match
from graphrag_assets.query.methods.relevance import Verdict, addressed, caveat, subject_terms, unknown_words
from graphrag_assets.query.methods.report_choice import by_breadth, relevance
from graphrag_assets.query.methods.selection import Selection
from graphrag_assets.query.records import passage_record, report_record
from graphrag_assets.query.results import source_line
from graphrag_assets.retrieval.ranking import Hit, rank
from graphrag_assets.retrieval.reader import Rows, best
from graphrag_assets.retrieval.timeline import timeline

_PASSAGES, _THEMES, _FINDINGS, _PASSAGES_OF_THEME, _COPIES_NAMED = 5, 8, 3, 2, 20
_WORTH_SHOWING = 0.5
"""A quote or a theme is shown if it matches the question at least this well, as a share of the best one."""
_CONTENT = {
    None: "the sentences that best match the question",
    "over time": "the sentences that best match the question in each period, the earliest first",
    "latest": "the sentences that best match the question, the latest first",
}


def quote_passages(context: QueryContext, hits: Sequence[Hit]) -> None:
    selection, scope = Selection(context, hits), context.question.hints
    if scope.speakers and hits and not selection.matches:
        context.extractive = True
        context.refuse(
            f"{_names(scope.speakers)} said nothing on this in the documents."
            "\n\n*Extractive search: none of their words match enough of the question.*"
        )
    elif _opens(context, _CONTENT[selection.order], selection):
        context.say("\n")
        for match in selection.matches:
            _show(context, selection, match)


def list_themes(context: QueryContext, rows: Rows) -> list[int]:
    """The reports that best fit the question, each with a few findings. Gives those shown."""
    if not _opens(context, "the themes that best match the question, with their findings"):
        return []
    reader, relevant = context.reader, relevance(context.question, context.reader)
    if relevant.any():
        merit = relevant[rows] ** 2 * np.log1p(reader.reports["rank"].to_numpy()[rows])
        # With no model to judge it, a report that is only near in meaning is no match for one with the words.
        worded = reader.report_terms.scores(subject_terms(context.question))[rows] > 0
        merit *= worded if worded.any() else 1
        order = best(merit, 20 * _THEMES)
        rows = rows[order[merit[order] >= _WORTH_SHOWING**2 * merit.max()]]
    else:
        rows = by_breadth(reader, rows, relevant)
    themes = [row for row, _ in zip(_distinct(context, rows), range(_THEMES), strict=False)]
    for place, row in enumerate(themes, 1):
        _theme(context, place, row, _FINDINGS)
    return themes


def follow_themes(context: QueryContext, rows: Rows) -> None:
    """The passages for the question, then each near theme with the best passages among its own."""
    reader, question = context.reader, context.question
    hits = rank(question, reader, _PASSAGES)
    if question.hints.speakers or question.hints.masks or question.hints.order:
        # A theme blends speakers and periods.
        return quote_passages(context, hits)
    selection = Selection(context, hits)
    if not _opens(context, "the best passages, then the nearest themes and passages of theirs", selection):
        return None
    unread, least = np.ones(len(reader.unit_documents), bool), 0.0
    if subject_terms(question) or not len(rows):
        context.say("\n")
        for match in selection.matches:
            _show(context, selection, match)
            unread[match.excerpt.unit], least = False, max(least, _WORTH_SHOWING * match.share)
    relevant = relevance(question, reader)[rows]
    near = rows[relevant >= _WORTH_SHOWING * relevant.max(initial=0)]
    for place, row in enumerate(_distinct(context, near), 1):
        _theme(context, place, row, 1)
        own = np.zeros_like(unread)
        own[reader.entity_units.gather(reader.entity_rows(reader.reports["entity_ids"][row]))[1]] = True
        for hit in rank(question, reader, _PASSAGES_OF_THEME, own & unread):
            unread[hit.unit] = False
            for match in selection.matcher.best({hit.unit: 1.0}, 1, [reader.reports["title"][row]]):
                if match.share >= least:
                    _show(context, selection, match)
    return None


def _opens(context: QueryContext, content: str, selection: Selection | None = None) -> bool:
    """Say what kind of answer follows, or that there is none."""
    context.extractive = True
    question, reader = context.question, context.reader
    verdict: Verdict = selection.verdict if selection else addressed(question, reader)
    units = [match.excerpt.unit for match in selection.matches] if selection else []
    unknown = ", ".join(map(plain, unknown_words(question, reader, units)[:8]))
    missing = f" No document mentions: {unknown}." if unknown else ""
    if verdict == "no":
        context.refuse(
            f"{NOT_FOUND}{missing}\n\n*Extractive search: no passage matches enough of the question.*"
        )
        return False
    if elsewhere := caveat(question, reader, units):
        context.say(f"{plain(elsewhere)}\n\n")
    if verdict == "yes":
        context.say(f"*Extractive answer, not written by a model: {content}.{missing}*")
    else:
        context.say(
            f"The documents may not answer this question: they match only part of it.{missing}"
            f"\n\n*Extractive search, not written by a model: {content}.*"
        )
    return True


def _names(speakers: Sequence[str]) -> str:
    """Each once, though a transcript may write one in capitals."""
    return plain(" and ".join(dict.fromkeys(name.title() if name.isupper() else name for name in speakers)))


def _show(context: QueryContext, selection: Selection, match: Match) -> None:
    excerpt, reader, sources = match.excerpt, context.reader, context.sources
    quotes = [Quote(excerpt.unit, *span) for span in (excerpt.shown, excerpt.lead) if span]
    if not selection.order and not _is_new(context, quotes[0]):
        return
    context.context.append(passage_record(excerpt.unit, reader))
    marks = [sources.mark(quote) for quote in quotes]
    cited = next(citation for citation in sources.citations if f"[{citation.number}]" == marks[0])
    label = f"**{plain(source_line(cited))}**"
    if notes := "; ".join(_notes(context, selection, excerpt.unit)):
        label += f" ({plain(notes)})"
    said = _quoted(context, quotes[0])
    if excerpt.lead or excerpt.header:
        said = quoted("\n".join(filter(None, (excerpt.header, *map(sources.quoter.text, quotes[::-1])))))
    if "\n" in said:
        context.say(f"\n- {label} {''.join(marks)}:\n\n{said}\n")
    else:
        context.say(f"\n- {label}: {said} {''.join(marks)}")


def _notes(context: QueryContext, selection: Selection, unit: int) -> Iterator[str]:
    """Its period, the way that led to it, and its copies."""
    reader = context.reader
    if period := timeline(reader).label(unit):
        yield period
    via = next((hit.via for hit in selection.hits if hit.unit == unit), ())
    # A passage that names the question's entity needs no explaining.
    if len(via) > 1 and via[0] not in reader.unit_entities[unit][0]:
        yield f"via {' → '.join(reader.entity_titles[entity] for entity in via)}"
    rows = dict.fromkeys(reader.unit_documents[[unit, *selection.signals.copies_of(unit)]].tolist())
    if selection.order != "over time" and (others := list(rows)[1:]):
        more = f" and {len(others) - _COPIES_NAMED:,} more" if len(others) > _COPIES_NAMED else ""
        yield f"also in {', '.join(sorted(reader.documents['id'].gather(others))[:_COPIES_NAMED])}{more}"


def _quoted(context: QueryContext, quote: Quote) -> str:
    text, whole = context.sources.quoter.text(quote), context.reader.units["text"][quote.unit]
    path = context.reader.document_of(quote.unit)["path"] or ""
    is_markdown = path.lower().endswith((".md", ".markdown"))
    said = quoted(as_rendered(text) if is_markdown and not has_layout(text) else text)
    is_cut = whole[quote.end :].lstrip()[:1].islower() and text[-1] not in ".!?" and "\n" not in said
    return f"{said[:-1]} …”" if is_cut else said


def _theme(context: QueryContext, place: int, row: int, most: int) -> None:
    reader, sources, wanted = context.reader, context.sources, subject_terms(context.question)
    report, record = reader.reports.row(row, named=True), report_record(row, reader)
    context.context.append(record)
    context.say(f"\n\n### {place}. {plain(report['title'])}\n\n{plain(report['summary'])}\n")
    findings = record.evidence[:-1] or record.evidence
    matches = {evidence: weight_of(frozenset(terms(evidence.says)), wanted) for evidence in findings}
    least = _WORTH_SHOWING * max(matches.values())
    for evidence in sorted((e for e in matches if matches[e] >= least), key=lambda e: -matches[e]):
        if most and (quote := sources.quoter.locate(evidence, wanted)) and _is_new(context, quote):
            told = plain(evidence.says) if report["model"] else _quoted(context, quote)
            mark = sources.mark(quote)
            context.say(f"\n- {mark}:\n\n{told}\n" if "\n" in told else f"\n- {told} {mark}")
            most -= 1


def _is_new(context: QueryContext, quote: Quote) -> bool:
    text = context.sources.quoter.text(quote)
    return not any(text in citation.quote for citation in context.sources.citations)


def _distinct(context: QueryContext, rows: Rows) -> Iterator[int]:
    """Without a community that is part of an earlier one, or holds one."""
    shown: set[str] = set()
    for row in rows.tolist():
        if shown.isdisjoint(members := context.reader.reports["entity_ids"][row].to_list()):
            shown.update(members)
            yield row
