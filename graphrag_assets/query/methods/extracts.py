"""Answers without a model: the documents' own sentences, and the reports' themes."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from graphrag_assets.query.citations.quotes import Quote, weight_of
from graphrag_assets.query.context import NOT_FOUND, QueryContext
from graphrag_assets.query.methods.relevance import addressed, subject_terms, unknown_words
from graphrag_assets.query.methods.report_choice import by_breadth, relevance
from graphrag_assets.query.records import Evidence, passage_record, report_record
from graphrag_assets.search.ranking import Hit, rank
from graphrag_assets.search.reader import Rows, best
from graphrag_assets.text.sentences import one_line
from graphrag_assets.text.terms import terms

_PASSAGES, _THEMES, _FINDINGS, _PASSAGES_OF_THEME = 5, 8, 3, 2
_WORTH_SHOWING = 0.5
"""A quote or a theme is shown if it matches the question at least this well, as a share of the best one."""
_MARKUP = re.compile(r"[\\`*_\[\]<>|~]|&(?=#?\w+;)|^[#+-]|(?<=^\d)[.)]|#$")


def plain(text: str) -> str:
    """Text that Markdown shows as it is."""
    return _MARKUP.sub(r"\\\g<0>", one_line(text))


def quote_passages(context: QueryContext, hits: Sequence[Hit]) -> None:
    hits = hits[:_PASSAGES]
    if _opens(context, "the sentences that best match the question", [hit.unit for hit in hits]):
        context.say("\n")
        _quote_best(context, hits)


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
    if not _opens(
        context, "the best passages, then the nearest themes and passages of theirs", [h.unit for h in hits]
    ):
        return
    unread, least = np.ones(len(reader.unit_documents), bool), 0.0
    if subject_terms(question) or not len(rows):
        context.say("\n")
        least = _quote_best(context, hits[:3])
        unread[[hit.unit for hit in hits[:3]]] = False
    relevant = relevance(question, reader)[rows]
    near = rows[relevant >= _WORTH_SHOWING * relevant.max(initial=0)]
    for place, row in enumerate(_distinct(context, near), 1):
        _theme(context, place, row, 1)
        own = np.zeros_like(unread)
        own[reader.entity_units.gather(reader.entity_rows(reader.reports["entity_ids"][row]))[1]] = True
        found = rank(question, reader, _PASSAGES_OF_THEME, own & unread)
        unread[[hit.unit for hit in found]] = False
        for hit, quote in _quotes(context, found, reader.reports["title"][row]):
            if _match(context, quote) >= least:
                _show(context, hit, quote)


def _opens(context: QueryContext, content: str, units: Sequence[int] | None = None) -> bool:
    """Say what kind of answer follows, or that there is none."""
    context.extractive = True
    question, reader = context.question, context.reader
    unknown = ", ".join(map(plain, unknown_words(question, reader)[:8]))
    missing = f" No document mentions: {unknown}." if unknown else ""
    verdict = "no" if units == [] else addressed(question, reader, units)
    if verdict == "yes":
        context.say(f"*Extractive answer, not written by a model: {content}.{missing}*")
    elif verdict == "perhaps":
        context.say(
            f"The documents may not answer this question: they match only part of it.{missing}"
            f"\n\n*Extractive search, not written by a model: {content}.*"
        )
    else:
        context.say(
            f"{NOT_FOUND}{missing}\n\n*Extractive search: no passage matches enough of the question.*"
        )
    return verdict != "no"


def _quote_best(context: QueryContext, hits: Sequence[Hit]) -> float:
    """Show the quotes that match well, or that the walk led to. Gives the least match worth showing."""
    found = [(hit, quote, _match(context, quote)) for hit, quote in _quotes(context, hits)]
    most = max((match for *_, match in found), default=0)
    # Once a quote holds the whole question, it goes first and there is nothing left to follow.
    for hit, quote, match in sorted(found, key=lambda each: each[2] < 1):
        is_lead = most < 1 and (hit is hits[0] or len(hit.via) > 1) and hit.score >= 0.1 * hits[0].score
        if is_lead or match >= _WORTH_SHOWING * most:
            _show(context, hit, quote)
    return _WORTH_SHOWING * most


def _quotes(context: QueryContext, hits: Sequence[Hit], theme: str = "") -> Iterator[tuple[Hit, Quote]]:
    """Each passage's sentences on the question, and on the entities by which the walk came and went on."""
    reader = context.reader
    for hit in hits:
        onward = [other.via[-1] for other in hits if other.via and other.via[:-1] == hit.via]
        names = [reader.entity_titles[entity] for entity in (*hit.via[-1:], *onward[:1])]
        wanted = reader.unit_terms.rarity(terms(" ".join([theme, *names])))
        wanted = {key: rarity / 4 for key, rarity in wanted.items()} | subject_terms(context.question)
        # The title's words are true of the whole passage, so they count less towards picking a sentence.
        title = reader.document_of(hit.unit)["title"] or ""
        wanted |= {key: wanted[key] / 4 for key in terms(title) if key in wanted}
        if quote := context.sources.quoter.best_sentences(Evidence(np.array([hit.unit])), wanted):
            yield hit, quote


def _match(context: QueryContext, quote: Quote) -> float:
    """The share of the question that a quote and its document's title hold."""
    subject, title = subject_terms(context.question), context.reader.document_of(quote.unit)["title"] or ""
    held = frozenset(terms(f"{title} {context.sources.quoter.text(quote)}"))
    return weight_of(held, subject) / sum(subject.values()) if subject else 1


def _show(context: QueryContext, hit: Hit, quote: Quote) -> None:
    if not _is_new(context, quote):
        return
    reader, document = context.reader, context.reader.document_of(hit.unit)
    context.context.append(passage_record(hit.unit, reader))
    label = [f"**{plain(document['title'] or document['id'])}**"] if reader.documents.height > 1 else []
    # A passage that names the question's entity needs no explaining.
    if len(hit.via) > 1 and hit.via[0] not in reader.unit_entities[hit.unit][0]:
        label.append(f"(via {plain(' → '.join(reader.entity_titles[entity] for entity in hit.via))})")
    source = f"{' '.join(label)}: " if label else ""
    context.say(f"\n- {source}{_quoted(context, quote)} {context.sources.mark(quote)}")


def _quoted(context: QueryContext, quote: Quote) -> str:
    text = context.sources.quoter.text(quote)
    following = context.reader.units["text"][quote.unit][quote.end :].lstrip()
    return f"“{plain(text)}{' …' if following[:1].islower() and text[-1] not in '.!?' else ''}”"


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
            context.say(f"\n- {told} {sources.mark(quote)}")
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
