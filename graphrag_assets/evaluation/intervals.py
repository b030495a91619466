"""Estimates with 95% confidence intervals that hold for few questions too, and at 0% and 100%."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist, fmean, median

_Z = NormalDist().inv_cdf(0.975)


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float | None
    high: float | None
    n: int


def mean_share(scores: Sequence[float]) -> Estimate:
    """Of scores from 0 to 1. Where each is 0 or 1, this is the Agresti-Coull interval."""
    found = _adjusted(scores, 0, 1, _Z**2 / 2)
    # For very few questions that is too narrow. No sample can say more than a perfect one does, exactly.
    best = 0.025 ** (1 / len(scores))
    return replace(found, low=min(found.low or 0, best), high=max(found.high or 0, 1 - best))


def mean_difference(differences: Sequence[float]) -> Estimate:
    """Of two shares on the same questions. Where each is 0 or 1, this is the Bonett-Price interval."""
    return _adjusted(differences, -1, 1, 1)


def _adjusted(values: Sequence[float], least: float, most: float, weight: float) -> Estimate:
    """A normal interval, after adding `weight` made-up values at each end of the scale.

    Without them, a few equal scores would have no variance, and so an interval of no width.
    """
    count = len(values) + 2 * weight
    centre = (sum(values) + weight * (least + most)) / count
    squares = sum(value**2 for value in values) + weight * (least**2 + most**2)
    margin = _Z * math.sqrt((squares / count - centre**2) / count)
    return Estimate(fmean(values), max(least, centre - margin), min(most, centre + margin), len(values))


def median_of(values: Sequence[float]) -> Estimate:
    """The sign test's interval, which assumes no distribution. Fewer than six values give none."""
    ordered, n = sorted(values), len(values)
    rank, ways, tail, outcomes = 0, 1, 1, 2**n
    while 40 * tail <= outcomes:
        rank += 1
        ways = ways * (n - rank + 1) // rank
        tail += ways
    low, high = (ordered[rank - 1], ordered[-rank]) if rank else (None, None)
    return Estimate(median(ordered), low, high, n)
