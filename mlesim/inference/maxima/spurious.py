"""Local maxima that rest on a few observations, beside the spikes of an unbounded likelihood."""

import numpy as np

from mlesim.arrays import Bools, Floats, Ints
from mlesim.distributions import Likelihood
from mlesim.inference.covariance import in_parts
from mlesim.inference.optimize.optimizer_state import Kind, Peaks

#: A component with a weight, a centre and a width fits this many observations whatever they are.
_FEW = 5
#: In a tiny sample everything rests on a few, so they must also be under this share of it.
_SMALL_SHARE = 1 / 4
#: And the parameter must act on them this many times as sharply as any does on the many. A few
#: values apart from the rest, and spread as widely, are a small component and not a spike.
_NARROWER = 3
#: The closest pair of n values gains about 2 log n, and this much more in one sample of 200.
_LUCKY_GAIN = 9
#: A row adds at most about 2 to the information on a log width, so a peak on a few has a larger
#: variance than this in some parameter that has an edge.
_LEAST_VARIANCE = 1 / (4 * 2 * _FEW)
#: Searches that end within this of one another are on the same peak.
_SAME_PEAK = 1e-6
#: The highest peaks of a sample that are examined, until one is not spurious.
_MOST_EXAMINED = 8


def best_genuine(
    likelihood: Likelihood, peaks: Peaks, group: Ints, rows: Ints, unbounded: Bools
) -> Peaks:
    """The best of each group of searches, where group k is on the sample `rows[k]`.

    Where the likelihood is `unbounded`, a spurious peak wins only by more than chance gives.
    """
    handicap = 2 * np.log(likelihood.total) + _LUCKY_GAIN
    best, pending = peaks.best_of_each(group, handicap), np.flatnonzero(unbounded)
    for _ in range(_MOST_EXAMINED):
        suspect = (best.kind <= Kind.LIMIT) & _may_be_narrow(likelihood, best)
        pending = pending[suspect[pending]]
        pending = pending[rests_on_few(likelihood, best.take(pending), rows[pending])]
        if not len(pending):
            break
        same = np.isin(group, pending) & (np.abs(peaks.value - best.value[group]) < _SAME_PEAK)
        peaks.kind[same & peaks.found] = Kind.SPURIOUS
        best = peaks.best_of_each(group, handicap)
    return best


def _may_be_narrow(likelihood: Likelihood, peaks: Peaks) -> Bools:
    """Only where a width may be a parameter with an edge can its variance rule that out."""
    bounded = [domain.bounded for domain in likelihood.domains]
    variances = np.diagonal(peaks.covariance)[:, bounded]
    return np.asarray(~(variances < _LEAST_VARIANCE).all(axis=1) | (not any(bounded)))


def rests_on_few(likelihood: Likelihood, peaks: Peaks, rows: Ints) -> Bools:
    """Whether some parameter acts sharply on only a few rows. Without terms, it cannot be told."""
    few = np.zeros(len(rows), dtype=bool)
    for part in in_parts(np.arange(len(rows)), likelihood.n):
        terms = likelihood.terms(peaks.point[:, part], peaks.units[:, part], rows[part])
        if terms is None:
            break
        weights = np.ones(1) if likelihood.weights is None else likelihood.weights
        curvatures = np.moveaxis(np.diagonal(terms.hessian), -1, 0) / weights
        # How fast each term changes with each parameter. The score alone vanishes at a centre.
        pace = np.sqrt((terms.score / weights) ** 2 + np.abs(curvatures))
        counts: Floats = (pace * weights).sum(axis=-1) ** 2 / (pace**2 * weights).sum(axis=-1)
        on_few = counts < min(_FEW, _SMALL_SHARE * likelihood.total)
        typical = (pace**2 * weights).sum(axis=-1) / (pace * weights).sum(axis=-1)
        ordinary = np.where(on_few | np.isnan(typical), 0, typical).max(axis=0)
        few[part] = (on_few & (typical > _NARROWER * ordinary)).any(axis=0)
    return few
