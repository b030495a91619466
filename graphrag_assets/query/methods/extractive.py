"""Answers without a model: the documents' own sentences, and the reports' themes.

They find and quote. They count nothing, deny nothing and draw no conclusion.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

import numpy as np

from graphrag_assets.evidence.quotes import Quote, Quoter, short_metadata
from graphrag_assets.evidence.records import Evidence, own_summary, passage_record, report_record
from graphrag_assets.evidence.rendering import NOTHING_FOUND, Excerpt, Item, Listing, Statement, Theme, plain
from graphrag_assets.evidence.scorer import EMBEDDED, PLAINLY, Match, Wanted
from graphrag_assets.evidence.sentences import LONGEST_QUOTE
from graphrag_assets.nlp.terms import term, terms, words
from graphrag_assets.query.methods.reports import by_breadth, coverage, relevance
from graphrag_assets.query.search import Search
from graphrag_assets.retrieval.ranking import Hit, rank
from graphrag_assets.retrieval.reader import Rows, Scores, best
from graphrag_assets.retrieval.signals import Signals
from graphrag_assets.retrieval.timeline import timeline

_PASSAGES = 16
"""So many of the best passages are read, besides those that retrieval led with."""
_PASSAGES_IN_HINT = 48
"""The same within one report or one speaker's turns, where the best sentence may be in any passage."""
_PASSAGE_WORTH = 0.1
"""What it adds to a sentence's score that its passage matches best."""
_HINT_WORTH = 0.5
"""What it adds that it is from the period, the document or the speaker that the question seems to name."""
_RECENCY_WORTH = 0.3
"""What it adds to be the newest, where the question seems to ask how things stand now."""
_EARLY_WORTH, _EARLY = 0.3, 20_000
"""What it adds to open a document, which gives the whole before its parts; and where half of that is left."""
_EXCERPTS = 4
_NEARLY = 0.75
"""The share of the best score from which another sentence is worth showing."""
_WHOLE = 0.85
"""A sentence with this share of the question needs no further link."""
_LEADS = 3
"""The most excerpts from further passages that the walk over the graph led to."""
_SHORT_PARAGRAPH = 400
"""In characters. Such a paragraph is one rule or one fact, with its exceptions, and is quoted whole."""
_COPIES_NAMED = 20

_SOME, _MOST = 0.3, 0.55
"""The shares of a question that a sentence must hold: to be shown, and to be shown without a caution."""
_NEAR, _CLOSE = 0.45, 0.65
"""The cosines with the question that do as well."""

_THEMES, _FINDINGS, _PASSAGES_OF_THEME = 8, 3, 2
_WORTH_SHOWING = 0.5
"""The share of the best theme's relevance from which another is shown."""


def best_excerpts(search: Search, hits: Sequence[Hit], more: Iterable[Item] = ()) -> Listing:
    """The sentences that best match the question, and one for each thing that it names. `more` follows."""
    signals = Signals(search.question, search.reader, search.allowed)
    matches = _best_matches(search, signals, hits)
    items = _unrepeated(chain(_excerpts(search, signals, matches, hits), more))
    return checked(search, matches, "the sentences that best match the question", items)


def checked(search: Search, matches: Sequence[Match], content: str, items: Iterable[Item]) -> Listing:
    """The items under a line that says what they are, unless the best matches are too poor to show."""
    question, scorer = search.question.own, search.scorer
    if search.question.follow_up:
        # The earlier turns' words would vouch for a question on anything.
        matches = scorer.rank(scorer.question(question), {match.quote: 0.0 for match in matches})
    share = max((match.share for match in matches), default=0) if question.subject else float(bool(matches))
    meaning = max((match.meaning for match in matches), default=0)
    is_partial = share < _MOST and meaning < _CLOSE
    is_poor = share < _SOME and meaning < _NEAR
    unmatched = ", ".join(map(plain, _unmatched_words(search, matches)[:8]))
    missing = f" The search found no match for: {unmatched}." if unmatched else ""
    if is_poor or not (shown := list(items)):
        return Listing(
            f"{NOTHING_FOUND}{missing}\n\n*Extractive search: no passage matches enough of the question.*"
        )
    caution = "The search matched only part of this question.\n\n" if is_partial else ""
    return Listing(f"{caution}*{_authorship(shown)}: {content}.{missing}*", shown)


def _authorship(items: Sequence[Item]) -> str:
    if any(isinstance(item, Theme) and item.by_model for item in items):
        return "Extractive answer, with themes that a model wrote at indexing"
    return "Extractive answer, not written by a model"


def _unmatched_words(search: Search, matches: Sequence[Match]) -> list[str]:
    question, held = search.question.own, {key for match in matches for key in match.held}
    named = {key for name in question.names if name.entities for key in name.terms}
    written = {term(word): word for word in words(question.text) if term(word) in question.subject}
    owners = search.reader.unit_terms.find(written)
    return [
        word
        for (key, word), owner in zip(written.items(), owners, strict=True)
        if owner < 0 and key not in held | named and not question.related.get(key)
    ]


def sentence_priors(search: Search, units: Iterable[int], fits: Scores, worth: float) -> dict[Quote, float]:
    """What speaks for each sentence of some text units before its own words are read."""
    hints, units = search.question.hints, list(dict.fromkeys(units))
    times = timeline(search.reader).times[units]
    recency = np.unique(times, return_inverse=True)[1] / max(len(set(times)) - 1, 1)
    priors = {}
    for unit, newness in zip(units, recency.tolist(), strict=True):
        prior = worth * max(float(fits[unit]), 0) + _HINT_WORTH * sum(
            bool(mask[unit]) for mask in hints.masks
        )
        prior -= 0 if hints.other_versions is None else _HINT_WORTH * hints.other_versions[unit]
        prior += _EARLY_WORTH / (1 + search.reader.units["start_char"][unit] / _EARLY)
        prior += _RECENCY_WORTH * newness * (hints.order == "latest")
        sentences = search.scorer.quoter.sentences(unit)
        for quote in search.scorer.readings(unit):
            priors[quote] = prior + _HINT_WORTH * (sentences[quote].speaker in hints.speakers)
    return priors


def _best_matches(search: Search, signals: Signals, hits: Sequence[Hit]) -> list[Match]:
    scorer, wanted = search.scorer, search.scorer.question(search.question)

    def ranked(units: Iterable[int], count: int = EMBEDDED) -> list[Match]:
        return scorer.rank(wanted, sentence_priors(search, units, signals.matches, _PASSAGE_WORTH), count)

    aspects: dict[str, list[int]] = {}
    for hit in hits:
        aspects.setdefault(hit.aspect, []).append(hit.unit)
    aspects.pop("", None)
    if len(aspects) > 1:
        return [match for units in aspects.values() for match in ranked(units, _EXCERPTS)[:1] if match.share]
    count = _PASSAGES_IN_HINT if search.question.hints.masks else _PASSAGES
    nearest = best(np.where(signals.allowed, signals.matches, -np.inf), count)
    units = [*(hit.unit for hit in hits[:5]), *nearest[signals.allowed[nearest]].tolist()]
    found = ranked(units)
    if not found:
        return []
    # Measured above the priors, which all sentences of the right period share.
    least = found[0].score - (1 - _NEARLY) * (found[0].score - found[0].prior)
    good = [match for match in found if match.score >= least][:_EXCERPTS]
    good += scorer.covering(wanted, found)
    # A hint is a guess, so it must not hide a sentence that plainly matches better.
    [plainest, *_] = scorer.rank_in(wanted, dict.fromkeys(units, 0.0), _EXCERPTS)
    if plainest.score > max(match.score - match.prior for match in good) + PLAINLY:
        good.insert(0 if max(match.share for match in good) < _MOST else len(good), plainest)
    good = list({match.quote: match for match in good}.values())
    return good if found[0].share >= _WHOLE else good + _leads(search, wanted, hits[:5], good)


def _leads(search: Search, wanted: Wanted, hits: Sequence[Hit], found: Sequence[Match]) -> list[Match]:
    """A sentence from each passage that the walk went on to, for a question that needs a chain of facts."""
    quoted = {match.quote.unit for match in found}
    leads = (
        hit
        for hit in hits
        if len(hit.via) > 1 and hit.unit not in quoted and hit.score >= 0.1 * hits[0].score
    )
    matches = [
        match for hit in leads for match in search.scorer.rank_in(wanted, {hit.unit: 0}, _EXCERPTS)[:1]
    ]
    held = {key for match in found for key, worth in match.held.items() if worth == 1}
    return [match for match in matches if match.held.keys() - held][:_LEADS]


def _excerpts(
    search: Search, signals: Signals, matches: Sequence[Match], hits: Sequence[Hit]
) -> Iterator[Excerpt]:
    quoter, shown = search.scorer.quoter, list[Quote]()
    if search.question.hints.order:
        # Only the order of showing: each excerpt has its date, and nothing claims that it is the latest.
        times, sign = timeline(search.reader).times, -1 if search.question.hints.order == "latest" else 1
        if all(times[match.quote.unit] for match in matches):
            matches = sorted(matches, key=lambda match: sign * times[match.quote.unit])
    for match in matches:
        quote, lead = _in_context(match.quote, quoter)
        if not any(quote.overlaps(other) or _repeats(quote, other, quoter) for other in shown):
            shown.append(quote)
            search.context.append(passage_record(quote.unit, quoter))
            yield Excerpt(quote, lead, list(_notes(search, signals, quote, hits)))


def _repeats(quote: Quote, other: Quote, quoter: Quoter) -> bool:
    """The same words of another date or speaker are news."""
    return quoter.text(quote) == quoter.text(other) and quoter.place(quote)[:2] == quoter.place(other)[:2]


def _in_context(quote: Quote, quoter: Quoter) -> tuple[Quote, Quote | None]:
    """A sentence with what its layout binds to it, and the line to quote before it if that stands apart."""
    sentences, lead = quoter.sentences(quote.unit), quoter.lead(quote)
    block = sentences[quote].block
    if lead and block.kind != "table" and block.end - lead.start <= LONGEST_QUOTE:
        return Quote(quote.unit, lead.start, block.end), None
    if (
        block.kind == "paragraph"
        and block.end - block.start <= _SHORT_PARAGRAPH
        and quoter.place(quote).section
    ):
        quote = Quote(quote.unit, block.start, block.end)
    # A question is shown with the paragraph that follows it, which in a list of questions is its answer.
    if quoter.announces(quote) or quoter.text(quote).rstrip("*_").endswith(("?", "？")):
        following = [each for each in sentences if each.start >= quote.end]
        own = [each for each in following if sentences[each].block == sentences[following[0]].block]
        fitting = [each for each in own if each.end - quote.start <= LONGEST_QUOTE]
        if fitting and quoter.place(fitting[0]) == quoter.place(quote):
            quote = quote._replace(end=fitting[-1].end)
    return quote, lead


def _notes(search: Search, signals: Signals, quote: Quote, hits: Sequence[Hit]) -> Iterator[str]:
    """The fields that the question names, the way that led to a passage, and its copies."""
    reader, quoter, unit = search.reader, search.scorer.quoter, quote.unit
    fields, asked = short_metadata(quoter.document(unit)), set(search.question.subject)
    # A value that only repeats the quote's words adds nothing.
    unquoted = asked.difference(terms(quoter.text(quote)))
    for name, value in fields.items():
        is_shown = name.lower() == "status" or f"{name} (as shown)" in fields
        label = name.removesuffix(" (as shown)")
        if not is_shown and (asked.intersection(terms(label)) or unquoted.intersection(terms(value))):
            yield f"{label}: {value}"
    via = next((hit.via for hit in hits if hit.unit == unit), ())
    # A passage that names the question's entity needs no explaining.
    if len(via) > 1 and via[0] not in reader.unit_entities[unit][0]:
        yield f"via {' → '.join(reader.entity_titles[entity] for entity in via)}"
    rows = dict.fromkeys(reader.unit_documents[[unit, *signals.copies_of(unit)]].tolist())
    if others := list(rows)[1:]:
        more = f" and {len(others) - _COPIES_NAMED:,} more" if len(others) > _COPIES_NAMED else ""
        yield f"also in {', '.join(sorted(reader.documents['id'].gather(others))[:_COPIES_NAMED])}{more}"


def best_themes(search: Search, rows: Rows) -> Listing:
    """The reports that best fit the question, or the largest if it has no subject, with a few findings."""
    reader, candidates = search.reader, len(rows)
    relevant = relevance(search.question, reader)
    if relevant.any():
        merit = relevant[rows] ** 2 * np.log1p(reader.reports["rank"].to_numpy()[rows])
        order = best(merit, 20 * _THEMES)
        rows = rows[order[merit[order] >= _WORTH_SHOWING**2 * merit.max()]]
    else:
        rows = by_breadth(reader, rows, relevant)
    themes = list(islice(_distinct(search, rows), _THEMES))
    items = _unrepeated(item for row in themes for item in _theme(search, row, _FINDINGS))
    if search.question.subject:
        matches = _best_matches(search, Signals(search.question, reader, None), [])
        listing = checked(
            search, matches, "the themes that best match the question, with their findings", items
        )
    else:
        shown = list(items)
        listing = Listing(f"*{_authorship(shown)}: the largest themes, with their findings.*", shown)
    search.coverage = (search.coverage or {}) | coverage(reader, themes if listing.items else [], candidates)
    return listing


def followed_themes(search: Search, rows: Rows) -> Listing:
    """The best sentences, and then each near theme with the best sentences of its own passages."""
    reader, question = search.reader, search.question
    if not question.subject and len(rows):
        return best_themes(search, rows)
    # A theme blends speakers and periods.
    themes = () if question.hints.masks or question.hints.order else _near_themes(search, rows)
    return best_excerpts(search, rank(question, reader, 20), themes)


def _near_themes(search: Search, rows: Rows) -> Iterator[Item]:
    scorer, relevant = search.scorer, relevance(search.question, search.reader)[rows]
    wanted = scorer.question(search.question)
    for row in _distinct(search, rows[relevant >= _WORTH_SHOWING * relevant.max(initial=0)]):
        yield from _theme(search, row, 1)
        found = scorer.among(wanted, report_record(row, search.reader).evidence)[:_PASSAGES_OF_THEME]
        yield from (Excerpt(*_in_context(m.quote, scorer.quoter)) for m in found if m.share >= _SOME)


def _theme(search: Search, row: int, most: int) -> Iterator[Item]:
    """A report's title and summary, and those of its findings that are nearest to the question."""
    report, record = search.reader.reports.row(row, named=True), report_record(row, search.reader)
    search.context.append(record)
    yield Theme(report["title"], own_summary(report), bool(report["model"]))
    subject = search.question.subject
    findings = [
        (f["explanation"] or f["summary"], part.source)
        for f, part in zip(report["findings"], record.parts, strict=True)
    ]
    findings.sort(key=lambda finding: -sum(subject.get(key, 0) for key in set(terms(finding[0]))))
    supported = ((text, search.scorer.support(text, of)) for text, of in findings if isinstance(of, Evidence))
    for text, quotes in islice((each for each in supported if each[1]), most):
        yield (
            Statement(text, quotes)
            if report["model"]
            else Excerpt(*_in_context(quotes[0], search.scorer.quoter))
        )


def _unrepeated(items: Iterable[Item]) -> Iterator[Item]:
    shown: list[Quote] = []
    for item in items:
        if not isinstance(item, Excerpt):
            yield item
        elif not any(map(item.quote.overlaps, shown)):
            shown.append(item.quote)
            yield item


def _distinct(search: Search, rows: Rows) -> Iterator[int]:
    """Without a community that is part of an earlier one, or holds one."""
    shown: set[str] = set()
    for row in rows.tolist():
        if shown.isdisjoint(members := search.reader.reports["entity_ids"][row].to_list()):
            shown.update(members)
            yield row
