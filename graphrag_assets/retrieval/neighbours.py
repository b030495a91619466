"""A subject runs on for several text units, and often only the first of them names it."""

import numpy as np

from graphrag_assets.retrieval.derived import per_reader
from graphrag_assets.retrieval.lists import starts_of
from graphrag_assets.retrieval.reader import Reader, Rows, Scores, best
from graphrag_assets.retrieval.signals import Signals

_KEPT, _LIKELY = 3, 0.1
"""So many of a document's best stay in place, as do all with this score: one may hold the fact sought."""
_SHARPNESS = 3
"""Matches are raised to this power, so that a run of weak ones does not outweigh a strong one."""
_REACH, _ONWARD, _BACK = 4, 0.7, 0.4
"""The share of a match that is handed on at each step, to the text units after it and to those before."""
_SHARES = np.array([_ONWARD**step if step > 0 else _BACK**-step for step in range(-_REACH, _REACH + 1)])


def with_neighbours(ranked: Rows, scores: Scores, signals: Signals, reader: Reader) -> Rows:
    """Give each document's later places to its text units in the stretches that match best.

    A document keeps the places that it has won, so a long one gains nothing on a short one.
    """
    documents, chosen = reader.unit_documents[ranked], ranked.copy()
    found, counts = np.unique(documents, return_counts=True)
    for document in found[counts > _KEPT].tolist():
        order, starts = _reading_order(reader)
        units, places = order[starts[document] : starts[document + 1]], np.flatnonzero(documents == document)
        kept = max(_KEPT, int((scores[ranked[places]] >= _LIKELY).sum()))
        if kept < len(places):
            spread = np.convolve(signals.hybrid[units] ** _SHARPNESS, _SHARES)[_REACH:-_REACH]
            fits = spread / (spread.max() or 1) - signals.penalty[units]
            free = signals.allowed[units] & ~np.isin(units, ranked[places[:kept]])
            chosen[places[kept:]] = units[free][best(fits[free], len(places) - kept)]
    return chosen


@per_reader
def _reading_order(reader: Reader) -> tuple[Rows, Rows]:
    """The text units of each document in turn, and where each document's begin."""
    order = np.lexsort((reader.units["start_char"].to_numpy(), reader.unit_documents))
    return order, starts_of(np.bincount(reader.unit_documents))
