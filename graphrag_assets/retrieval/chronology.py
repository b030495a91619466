"""The order of passages for a question on change over time, or on how things stand now."""

import numpy as np

from graphrag_assets.retrieval.reader import Rows, Scores, best

_BEARS, _RIVALS = 0.4, 0.6
"""The share of the best match that makes a passage evidence for its period, and a rival to the best."""


def one_for_each_period(matches: Scores, times: Rows, count: int) -> Rows:
    """Oldest first. Where there are more periods than places, neighbouring periods share one."""
    units = np.flatnonzero((matches >= _BEARS * matches.max()) & (matches > 0) & (times > 0))
    distinct, periods = np.unique(times[units], return_inverse=True)
    if len(distinct) > count:
        periods = periods * count // len(distinct)
    order = np.lexsort((-matches[units], periods))
    return units[order][np.unique(periods[order], return_index=True)[1]]


def newest_rivals(matches: Scores, times: Rows, count: int) -> Rows:
    """The best passage and those that match nearly as well, newest first."""
    units = np.flatnonzero((matches >= _RIVALS * matches.max()) & (matches > 0) & (times > 0))
    units = units[np.lexsort((-matches[units], -times[units]))]
    kept, [first] = units[:count], best(matches, 1)
    return kept if first in kept or first not in units or count == 1 else np.append(kept[:-1], first)
