"""One classified local search from each start, over every value of any `choice`."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from mlesim.arrays import Bools, Floats, Ints
from mlesim.distributions import Likelihood
from mlesim.errors import InputError
from mlesim.inference.covariance import inverse_information
from mlesim.inference.fixed_parameters import Held
from mlesim.inference.maxima.classification import classify, on_edges
from mlesim.inference.maxima.constrained import classify_in_region, inside_region, mark_edges
from mlesim.inference.maxima.unconstrained import climb_unconstrained
from mlesim.inference.objective import Objective
from mlesim.inference.optimize.ascent import ascend_smoothly
from mlesim.inference.optimize.optimizer_state import OptimizerState, Peaks, Stop

MOST_COMBINATIONS = 100_000
_MOST_SEARCHES = 1 << 16
#: Of a sample's undecided searches, this many of the highest are finished. A model with three
#: parameters seldom has more than two limits.
_CONTENDERS = 2
#: A search that stopped further than this below a known maximum will not overtake it.
_MOST_LAG = 1.0
#: In standard errors. An estimate with a score over this is at a kink or an end of the support.
_STATIONARY = 0.01
#: In free coordinates: so far toward an edge that, in any units, the rest is of no account.
_BESIDE_EDGE = 100.0


def climb_from(
    likelihood: Likelihood,
    start: Floats,
    rows: Ints | None = None,
    *,
    lengths: Floats | None = None,
    held: Bools | None = None,
    rivals: Ints | None = None,
    to_beat: Floats | None = None,
) -> Peaks:
    """The local maximum above each column of `start`.

    `lengths`, (p, B), is a sizeable step for the parameters on the whole line (by default 1). Those
    marked in `held`, (p, B), keep their start values. Searches with the same number in `rivals`
    compete, with one another and with `to_beat`, and the hopeless ones are left unknown.
    """
    rows = likelihood.rows(rows)
    lengths = np.ones_like(start) if lengths is None else lengths
    choices = [j for j, domain in enumerate(likelihood.domains) if domain.discrete]
    with np.errstate(all="ignore"):
        if choices:
            return _over_choices(likelihood, start, rows, lengths, held, choices)
        objective = Objective.of(likelihood, rows, lengths)
        inside = objective.space.inside(start)
        if held is not None:
            objective, inside = objective.holding(held), np.where(held, start, inside)
            if held.all():
                return _as_they_are(likelihood, start, rows)
        if likelihood.unconstrained is None:
            return _climb(objective, inside, rivals, to_beat)
        peaks = climb_unconstrained(likelihood.unconstrained, objective, inside)
        if len(rest := np.flatnonzero(~peaks.found)):
            rivals = None if rivals is None else rivals[rest]
            to_beat = None if to_beat is None else to_beat[rest]
            peaks.put(rest, _climb(objective.take(rest), inside[:, rest], rivals, to_beat))
        return peaks


def _climb(
    objective: Objective, start: Floats, rivals: Ints | None, to_beat: Floats | None
) -> Peaks:
    region = objective.likelihood.region
    inside = start if region is None else inside_region(objective, region, start)
    climbs = ascend_smoothly(objective, inside)
    wanted = None if rivals is None else _contenders(climbs, rivals, to_beat)
    if region is None:
        return classify(objective, climbs, wanted)
    return classify_in_region(objective, region, inside, climbs, wanted)


def _contenders(climbs: OptimizerState, group: Ints, to_beat: Floats | None) -> Bools:
    """The few undecided searches of each group that could still give its best maximum."""
    known = np.full(group.max(initial=0) + 1, -np.inf)
    np.maximum.at(known, group, np.where(climbs.stop == Stop.CONVERGED, climbs.value, -np.inf))
    known = known[group] if to_beat is None else np.fmax(known[group], to_beat)
    open_ = np.flatnonzero(climbs.undecided & (climbs.value > known - _MOST_LAG))
    ranked = open_[np.lexsort((-climbs.value[open_], group[open_]))]
    rank = np.arange(len(ranked)) - np.searchsorted(group[ranked], group[ranked])
    return np.isin(np.arange(len(group)), ranked[rank < _CONTENDERS])


def at_known_maxima(likelihood: Likelihood, theta: Floats, lengths: Floats) -> Peaks:
    """The results for estimates that came from a formula, which are left as they are."""
    objective = Objective.of(likelihood, likelihood.rows(None), lengths)
    space, climbs = objective.space, OptimizerState.beginning(theta)
    climbs.value, score, hessian = objective.derivatives(theta)
    low, high = (space.on_edges(theta, np.full(theta.shape, side)) for side in (-1, 1))
    edge = 1.0 * (theta >= high) - (theta <= low)
    # A formula that breaks down, as a zero scale does, is the mark of an unbounded likelihood.
    climbs.stop[:] = np.where(np.isfinite(climbs.value), Stop.CONVERGED, Stop.UNBOUNDED)
    climbs.covariance = inverse_information(objective, theta, -hessian)
    distance = np.abs(score) * np.sqrt(np.diagonal(climbs.covariance).T)
    regular = (distance < _STATIONARY).all(axis=0) & ~edge.any(axis=0) & (not likelihood.nonsmooth)
    peaks = Peaks.at(climbs, space.units(theta))
    if (irregular := ~regular & climbs.at_rest).any():
        edge, remainder = edge[:, irregular], np.zeros(irregular.sum())
        part = objective.take(irregular).holding(edge != 0)
        found = on_edges(part, climbs.take(irregular), edge, remainder)
        found.point = part.space.move(part.space.inside(found.point), _BESIDE_EDGE * edge)
        peaks.put(irregular, found)
    if likelihood.region is not None:
        mark_edges(objective, likelihood.region, peaks, irregular)
    return peaks


def _as_they_are(likelihood: Likelihood, theta: Floats, rows: Ints) -> Peaks:
    climbs = OptimizerState.beginning(theta)
    climbs.value = likelihood.value(theta, rows)
    climbs.stop[climbs.value > -np.inf] = Stop.CONVERGED
    climbs.stop[climbs.value == np.inf] = Stop.UNBOUNDED
    climbs.concave[:] = True
    return Peaks.at(climbs, np.ones_like(theta))


def _over_choices(
    likelihood: Likelihood,
    start: Floats,
    rows: Ints,
    lengths: Floats,
    held: Bools | None,
    choices: list[int],
) -> Peaks:
    held = np.zeros(start.shape, dtype=bool) if held is None else held
    varied = [j for j in choices if not held[j].all()]
    options = [likelihood.domains[j].values or () for j in varied]
    total = int(np.prod([float(len(values)) for values in options]))
    if total > MOST_COMBINATIONS:
        raise InputError(
            f"The `choice` parameters have {total:,} combinations, and the limit is "
            f"{MOST_COMBINATIONS:,}. Use fewer values, or an interval."
        )
    combinations, parts = np.array(list(product(*options))).T, []
    size = max(1, _MOST_SEARCHES // total)
    for first in range(0, len(rows), size):
        group = np.repeat(np.arange(first, min(first + size, len(rows))), total)
        starts, kept = start[:, group], held[:, group]
        tried = np.tile(combinations, len(group) // total)
        starts[varied] = np.where(kept[varied], starts[varied], tried)
        peaks = _at_choices(likelihood, starts, rows[group], lengths[:, group], kept, choices)
        parts.append(peaks.best_of_each(group - first))
    return Peaks.join(parts)


def _at_choices(
    likelihood: Likelihood,
    start: Floats,
    rows: Ints,
    lengths: Floats,
    held: Bools,
    choices: Sequence[int],
) -> Peaks:
    peaks = _as_they_are(likelihood, start, rows)
    if free := [j for j in range(len(start)) if j not in choices]:
        smooth = Held(likelihood, start, rows, free)
        rest = climb_from(smooth, start[free], lengths=lengths[free], held=held[free])
        peaks.value, peaks.kind, peaks.concave = rest.value, rest.kind, rest.concave
        peaks.on_boundary, peaks.covariance[np.ix_(free, free)] = rest.on_boundary, rest.covariance
        peaks.theta[free], peaks.point[free] = rest.theta, rest.point
        peaks.units[free], peaks.nonsmooth[free] = rest.units, rest.nonsmooth
    return peaks
