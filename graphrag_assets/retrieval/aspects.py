"""The several things that a question names, such as companies, measures or periods.

One ranking would give most places to the thing that matches best. So each thing gets a match of its own.
"""

import re
from collections.abc import Iterable, Sequence
from itertools import chain, product

import numpy as np

from graphrag_assets.nlp.lexicon import FUNCTION, LEGAL_FORMS
from graphrag_assets.nlp.sentences import Span
from graphrag_assets.nlp.terms import normalised, terms, words
from graphrag_assets.retrieval.question import SURE, Question
from graphrag_assets.retrieval.reader import Mask, Reader, Scores
from graphrag_assets.retrieval.signals import Signals
from graphrag_assets.retrieval.timeline import periods_asked, timeline

_SEPARATOR = re.compile(r"(?P<last>,? (?:and|or|versus|vs\.?|und|oder|et|ou|y|и|или|і|або) |、|和|与)|, ")
_CHUNK = re.compile(r"[^\s?!:;？，。]+")
_PERIOD = "\0"
"""It stands in for a period, which ends an item and is none itself."""
_ARTICLES = ("a", "an", "the")
_BOUNDS = FUNCTION - {"per"}
"""The words that end an item. "Earnings per share" is one item."""
_LONGEST_ITEM = 8
"""In words. More between two commas make a clause."""
_MOST_ITEMS = 12
"""Each aspect costs a pass over the text units, and a longer list is pasted text."""
_MOST_ASPECTS = 36
"""The same for items and periods together."""
_BEARS = 0.4
"""With this share of the best match, a text unit is evidence for its period."""
_ITEM_ALONE = 0.1
"""This is added to the match with the shared words, so that a text unit with only the item still ranks."""
_MEANING = 0.15
"""Its share of an item's match. It is small, since the question's vector blends all of the items."""


def aspects_of(question: Question, reader: Reader, signals: Signals, count: int) -> dict[str, Scores]:
    """Pair each item of the question's list with each of its periods. Most questions have no aspects.

    Each label has its match with every text unit, which is minus infinity for those of other periods.
    """
    items = _items(question.own, reader, signals)
    if question.follow_up:
        # Only `hybrid` knows what the conversation is about.
        items = {item: (match + signals.hybrid) / 2 for item, match in items.items()}
    periods = _periods(question, reader, signals, min(count, _MOST_ASPECTS // max(len(items), 1)))
    if not items and not periods:
        return {}
    pairs = product(periods.items() or [("", signals.allowed)], items.items() or [("", signals.hybrid)])
    return {
        ", ".join(filter(None, (item, period))): np.where(inside, match - signals.penalty, -np.inf)
        for (period, inside), (item, match) in pairs
    }


def _items(question: Question, reader: Reader, signals: Signals) -> dict[str, Scores]:
    """Match each item together with the words that all items share."""
    listed = {item: [key for key in terms(item) if key in question.terms] for item in _listed(question)}
    if not 1 < len(listed) <= _MOST_ITEMS:
        return {}
    own = {item: match for item, keys in listed.items() if (match := signals.words_matching(keys)).any()}
    in_items = set().union(*listed.values())
    # Two things that the best match has together, as in "How did Ann and Bo meet?", are one.
    if len(own) < 2 or (len(own) == 2 and signals.matches.argmax() in reader.unit_terms.holding(in_items)):
        return {}
    shared = signals.words_matching(question.subject.keys() - in_items) + _ITEM_ALONE
    # A product, so that no amount of one makes up for a lack of the other.
    both = {item: np.sqrt(match * shared) for item, match in own.items()}
    return {item: (1 - _MEANING) * m / m.max() + _MEANING * signals.meaning for item, m in both.items()}


def _listed(question: Question) -> list[str]:
    """Find the items of the question's longest list, such as "sales, margins and tax"."""
    text = normalised(question.text)
    names = [name.span for name in question.names if name.entities and name.sureness >= SURE]
    cuts = [match for match in _SEPARATOR.finditer(text) if not _is_in_a_name(match, text, names)]
    if not any(cut["last"] for cut in cuts):
        return []
    for start, end in (period.span for period in periods_asked(text)):
        text = text[:start] + _PERIOD.ljust(end - start) + text[end:]
    edges = [0, *chain.from_iterable(cut.span() for cut in cuts), len(text)]
    parts = list(zip(edges[::2], edges[1::2], strict=True))
    lists = []
    for last in (place for place, cut in enumerate(cuts) if cut["last"]):
        first = last
        while first and _is_item(text[slice(*parts[first])]):
            first -= 1
        before, after = ([m.span() for m in _CHUNK.finditer(text, *parts[at])] for at in (first, last + 1))
        opening, closing = _outer_item(text, reversed(before), names), _outer_item(text, after, names)
        spans = [*opening, *parts[first + 1 : last + 1], *closing]
        items = (" ".join(text[start:end].replace(_PERIOD, "").split()) for start, end in spans)
        lists.append(list(filter(None, items)))
    return max(lists, key=len)


def _is_in_a_name(cut: re.Match[str], text: str, names: Sequence[Span]) -> bool:
    """As in "Romeo and Juliet" and "Crocs, Inc."."""
    following = words(text[cut.end() : cut.end() + 20])
    is_legal_form = not cut["last"] and following and following[0].lower() in LEGAL_FORMS
    return bool(is_legal_form) or any(start < cut.start() and cut.end() < end for start, end in names)


def _is_item(text: str) -> bool:
    written = [word.lower() for word in words(text)]
    opening = next((word for word in written if word not in _ARTICLES), "the")
    return len(written) <= _LONGEST_ITEM and opening not in _BOUNDS


def _outer_item(text: str, chunks: Iterable[Span], names: Sequence[Span]) -> list[Span]:
    """Find the first or last item. Only one of its ends is marked, so it runs on to a function word."""
    kept: list[Span] = []
    for start, end in chunks:
        word = text[start:end]
        if not kept and word in _ARTICLES:
            continue
        # "Did Crocs and Skechers grow?" lists two names.
        is_after_name = bool(kept) and text[kept[0][0]].isupper() and word.islower()
        is_owner = bool(kept) and start < kept[0][0] and word.endswith(("'s", "’s"))
        ends = is_after_name or word.lower() in _BOUNDS or len(kept) == _LONGEST_ITEM
        if is_owner or word == _PERIOD or (ends and not any(a <= start < b for a, b in names)):
            break
        kept.append((start, end))
    return [(min(kept)[0], max(kept)[1])] if kept else []


def _periods(question: Question, reader: Reader, signals: Signals, most: int) -> dict[str, Mask]:
    """Find each period's text units, the earliest first. A year of quarterly reports is four periods."""
    hints, times = question.hints, timeline(reader)
    if not hints.periods and hints.order != "over time":
        return {}
    named = {label: fit == 1 for label, fit in hints.periods.items()} or {"": times.times > 0}
    found: dict[str, Mask] = {}
    for label, inside in named.items():
        bearing = signals.bearing * inside
        units = np.flatnonzero((bearing >= _BEARS * bearing.max()) & (bearing > 0) & (times.times > 0))
        are_reports = len(units) and times.reports[units].all()
        if are_reports or (len(units) and hints.order == "over time" and len(named) == 1):
            starts = times.reported[:, 0] if are_reports else times.times
            distinct, firsts = np.unique(starts[units], return_index=True)
            labels = [times.label(unit) or reader.units["date"][unit] for unit in units[firsts].tolist()]
            # Where there are more periods than places, neighbours share one.
            places = min(len(distinct), max(most // len(named), 1))
            for group in np.array_split(np.arange(len(distinct)), places):
                name = " to ".join(dict.fromkeys((labels[group[0]], labels[group[-1]])))
                found[name] = inside & np.isin(starts, distinct[group])
        elif label and inside.any():
            found[label] = inside
    return {label: mask & signals.allowed for label, mask in found.items()} if len(found) > 1 else {}
