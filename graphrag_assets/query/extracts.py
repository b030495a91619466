"""Answers without a model: the documents' own sentences, and the reports' themes."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from graphrag_assets.query.inquiry import NOT_FOUND, Inquiry
from graphrag_assets.query.quotes import Quote, weight_of
from graphrag_assets.query.ranking import Hit, rank
from graphrag_assets.query.reader import Rows, best
from graphrag_assets.query.records import Evidence, passage_record, report_record
from graphrag_assets.query.relevance import is_addressed, subject_terms, unknown_words
from graphrag_assets.query.report_choice import by_breadth, relevance
from graphrag_assets.text.sentences import one_line
from graphrag_assets.text.terms import terms

_PASSAGES, _THEMES, _FINDINGS, _PASSAGES_OF_THEME = 5, 8, 3, 2
_MARKUP = re.compile(r"[\\`*_\[\]<>|~]|&(?=#?\w+;)|^[#+-]|(?<=^\d)[.)]|#$")


def plain(text: str) -> str:
    """Text that Markdown shows as it is."""
    return _MARKUP.sub(r"\\\g<0>", one_line(text))


def quote_passages(inquiry: Inquiry, hits: Sequence[Hit]) -> None:
    hits = hits[:_PASSAGES]
    if _opens(inquiry, "the sentences that best match the question", [hit.unit for hit in hits]):
        inquiry.say("\n")
        _quote(inquiry, [hit for hit in hits if hit.score >= 0.1 * hits[0].score])


def list_themes(inquiry: Inquiry, rows: Rows) -> list[int]:
    """The reports that best fit the question, each with a few findings. Gives those shown."""
    if not _opens(inquiry, "the themes that best match the question, with their findings"):
        return []
    reader, relevant = inquiry.reader, relevance(inquiry.question, inquiry.reader)
    if relevant.any():
        merit = relevant[rows] ** 2 * np.log1p(reader.reports["rank"].to_numpy()[rows])
        order = best(merit, 20 * _THEMES)
        rows = rows[order[merit[order] >= 0.2 * merit.max()]]
    else:
        rows = by_breadth(reader, rows, relevant)
    themes = [row for row, _ in zip(_distinct(inquiry, rows), range(_THEMES), strict=False)]
    for place, row in enumerate(themes, 1):
        _theme(inquiry, place, row, _FINDINGS)
    return themes


def follow_themes(inquiry: Inquiry, rows: Rows) -> None:
    """The passages for the question, then each near theme with the best passages among its own."""
    reader, question = inquiry.reader, inquiry.question
    hits = rank(question, reader, _PASSAGES)
    if not _opens(
        inquiry, "the best passages, then the nearest themes and passages of theirs", [h.unit for h in hits]
    ):
        return
    unread = np.ones(len(reader.unit_documents), bool)
    if subject_terms(question) or not len(rows):
        inquiry.say("\n")
        _quote(inquiry, hits[:3])
        unread[[hit.unit for hit in hits[:3]]] = False
    for place, row in enumerate(_distinct(inquiry, rows), 1):
        _theme(inquiry, place, row, 1)
        own = np.zeros_like(unread)
        own[reader.entity_units.gather(reader.entity_rows(reader.reports["entity_ids"][row]))[1]] = True
        found = rank(question, reader, _PASSAGES_OF_THEME, own & unread)
        unread[[hit.unit for hit in found]] = False
        _quote(inquiry, found, reader.reports["title"][row])


def _opens(inquiry: Inquiry, content: str, units: Sequence[int] | None = None) -> bool:
    """Say what kind of answer follows, or that there is none."""
    inquiry.extractive = True
    unknown = ", ".join(map(plain, unknown_words(inquiry.question, inquiry.reader)[:8]))
    missing = f" No document mentions: {unknown}." if unknown else ""
    if units == [] or not is_addressed(inquiry.question, inquiry.reader, units):
        inquiry.say(
            f"{NOT_FOUND}{missing}\n\n*Extractive search: no passage matches enough of the question.*"
        )
        return False
    inquiry.say(f"*Extractive answer, not written by a model: {content}.{missing}*")
    return True


def _quote(inquiry: Inquiry, hits: Sequence[Hit], theme: str = "") -> None:
    reader, sources = inquiry.reader, inquiry.sources
    for hit in hits:
        record = passage_record(hit.unit, reader)
        inquiry.context.append(record)
        via = [reader.entity_titles[entity] for entity in hit.via]
        # The title's words are true of the whole passage, so they do not pick out a sentence.
        title = reader.document_of(hit.unit)["title"] or ""
        onward = [reader.entity_titles[o.via[-1]] for o in hits if o.via[:-1] == hit.via and o.via]
        wanted = reader.unit_terms.rarity(terms(" ".join([theme, *via[-1:], *onward[:1]])))
        wanted = {key: rarity / 2 for key, rarity in wanted.items()} | subject_terms(inquiry.question)
        wanted |= {key: wanted[key] / 4 for key in terms(title) if key in wanted}
        quote = sources.quoter.best_sentences(record.evidence[0], wanted)
        if quote and _is_new(inquiry, quote):
            reached = f" (via {plain(' → '.join(via))})" if len(via) > 1 else ""
            source = plain(title or reader.document_of(hit.unit)["id"])
            inquiry.say(
                f"\n- **{source}**{reached}: “{plain(sources.quoter.text(quote))}” {sources.mark(quote)}"
            )


def _theme(inquiry: Inquiry, place: int, row: int, most: int) -> None:
    reader, sources, wanted = inquiry.reader, inquiry.sources, subject_terms(inquiry.question)
    report, record = reader.reports.row(row, named=True), report_record(row, reader)
    inquiry.context.append(record)
    inquiry.say(f"\n\n### {place}. {plain(report['title'])}\n\n{plain(report['summary'])}\n")

    def match(evidence: Evidence) -> float:
        return -weight_of(frozenset(terms(evidence.says)), wanted)

    for evidence in sorted(record.evidence, key=match):
        if most and (quote := sources.quoter.locate(evidence, wanted)) and _is_new(inquiry, quote):
            told = plain(evidence.says) if report["model"] else f"“{plain(sources.quoter.text(quote))}”"
            inquiry.say(f"\n- {told} {sources.mark(quote)}")
            most -= 1


def _is_new(inquiry: Inquiry, quote: Quote) -> bool:
    text = inquiry.sources.quoter.text(quote)
    return not any(text in citation.quote for citation in inquiry.sources.citations)


def _distinct(inquiry: Inquiry, rows: Rows) -> Iterator[int]:
    """Without the communities that mostly repeat, or are mostly repeated by, an earlier one."""
    shown: list[set[str]] = []
    for row in rows.tolist():
        members = set(inquiry.reader.reports["entity_ids"][row])
        if all(3 * len(members & other) < len(members | other) for other in shown):
            shown.append(members)
            yield row
