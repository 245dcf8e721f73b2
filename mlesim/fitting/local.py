"""One local search from each start: Newton, then a simplex where that fails, then a diagnosis."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from mlesim.arrays import Bools, Floats, Ints
from mlesim.errors import InputError
from mlesim.fitting.climbs import Climbs, Peaks
from mlesim.fitting.coordinates import Coordinates
from mlesim.fitting.finishing import around_climbs, finished
from mlesim.fitting.held import Held
from mlesim.fitting.newton import newton
from mlesim.fitting.simplex import simplex
from mlesim.fitting.status import Status
from mlesim.models import Likelihood

MOST_COMBINATIONS = 100_000
_MOST_SEARCHES = 1 << 16


def climb_from(
    likelihood: Likelihood,
    start: Floats,
    rows: Ints | None = None,
    *,
    lengths: Floats | None = None,
    held: Sequence[int] = (),
    rivals: bool = False,
) -> Peaks:
    """The local maximum above each column of `start`, over every value of any `choice`.

    `lengths`, (p, B), is a sizeable step for the parameters on the whole line (by default 1). Those
    in `held` keep their start values. With `rivals`, only the best search for each sample matters,
    and the hopeless are dropped.
    """
    rows = likelihood.rows(rows)
    lengths = np.ones_like(start) if lengths is None else lengths
    choices = [j for j, d in enumerate(likelihood.domains) if d.discrete and j not in held]
    with np.errstate(all="ignore"):
        if choices:
            return _over_choices(likelihood, start, rows, lengths, held, choices)
        if held:
            return _with_held(likelihood, start, rows, lengths, held)
        space = Coordinates.of(likelihood.domains, lengths)
        start = space.inside(start)
        climbs = newton(likelihood, start, rows, space)
        if likelihood.rough:
            _doubt_hessians(likelihood, climbs, start, rows, space)
        if climbs.unsettled.any():
            _settle(likelihood, climbs, start, rows, space, rivals)
        return finished(likelihood, climbs, rows, space)


def _doubt_hessians(
    likelihood: Likelihood, climbs: Climbs, start: Floats, rows: Ints, space: Coordinates
) -> None:
    """Reopen the searches that Newton ended on a kink, where it sees a false curvature."""
    # A flat top between two kinks looks like a level run to infinity, but is near the start.
    near = np.abs(space.travel(start, climbs.theta)) < 3
    stayed = (near & (climbs.edge != 0) & [[not d.bounded] for d in space.domains]).any(axis=0)
    climbs.status[stayed], climbs.edge[:, stayed] = Status.NOT_CONVERGED, 0
    ok = np.flatnonzero(climbs.status == Status.OK)
    if len(ok):
        smooth = around_climbs(likelihood, climbs, rows, space, ok).smooth(
            climbs.information[..., ok]
        )
        kinked = ok[~smooth.all(axis=0)]
        climbs.status[kinked], climbs.information[..., kinked] = Status.NOT_CONVERGED, np.nan
        # Newton's last step was taken on trust.
        climbs.value[kinked] = likelihood.value(climbs.theta[:, kinked], rows[kinked])


def _settle(
    likelihood: Likelihood,
    climbs: Climbs,
    start: Floats,
    rows: Ints,
    space: Coordinates,
    rivals: bool,
) -> None:
    def diagnose(which: Ints, level: Bools) -> None:
        """Mark spikes, and edges among the searches that have `level` ground around them."""
        if len(which):
            around = around_climbs(likelihood, climbs, rows, space, which)
            spike = around.spike()
            edge = around.edges(start[:, which]) * (level & ~spike)
            climbs.edge[:, which] = edge
            climbs.status[which[edge.any(axis=0)]] = Status.BOUNDARY
            climbs.status[which[spike]] = Status.NO_MLE

    unsettled = np.flatnonzero(climbs.unsettled)
    diagnose(unsettled, climbs.decrement[unsettled] < 1e-4)
    left = (
        _contenders(climbs, rows, likelihood.rough) if rivals else np.flatnonzero(climbs.unsettled)
    )
    if not len(left):
        return
    theta, value, at_rest = simplex(
        likelihood, climbs.theta[:, left], climbs.value[left], rows[left], space.take(left)
    )
    climbs.theta[:, left], climbs.value[left] = theta, value
    if not likelihood.rough:
        # Short of a wall, a smooth likelihood is at a maximum only where its score is zero.
        polished = newton(likelihood, theta, rows[left], space.take(left))
        polished.concave[:] = False
        climbs.put(left, polished)
        around = around_climbs(likelihood, climbs, rows, space, left)
        at_rest = (at_rest & around.cut_off()) | ((polished.decrement < 1e-4) & ~around.razor())
    still = climbs.status[left] == Status.NOT_CONVERGED
    climbs.status[left[still & at_rest]] = Status.OK
    diagnose(left[still], at_rest[still])
    # A search that is still rising when its ridge has all but closed is following it to a spike.
    rising = left[climbs.unsettled[left]]
    if len(rising):
        climbs.status[rising[around_climbs(likelihood, climbs, rows, space, rising).razor()]] = (
            Status.NO_MLE
        )


def _contenders(climbs: Climbs, rows: Ints, rough: bool) -> Ints:
    """The few unsettled searches of each sample that could still give its best maximum."""
    unsettled = np.flatnonzero(climbs.unsettled)
    if not rough:  # A smooth search that fails beside an interior maximum is chasing a spike.
        unsettled = unsettled[~np.isin(rows[unsettled], rows[climbs.status == Status.OK])]
    ranked = unsettled[np.lexsort((-climbs.value[unsettled], rows[unsettled]))]
    rank = np.arange(len(ranked)) - np.searchsorted(rows[ranked], rows[ranked])
    return ranked[rank < (4 if rough else 2)]


def _with_held(
    likelihood: Likelihood, start: Floats, rows: Ints, lengths: Floats, held: Sequence[int]
) -> Peaks:
    size, count = start.shape
    free = [j for j in range(size) if j not in held]
    theta, units, spread = start.copy(), np.ones_like(start), np.full((size, size, count), np.nan)
    if not free:
        value = likelihood.value(start, rows)
        status = np.select(
            [value == np.inf, value > -np.inf], [Status.NO_MLE, Status.OK], Status.NOT_CONVERGED
        )
        return Peaks(
            theta, value, status.astype(np.int8), units, spread, np.ones(count, dtype=bool)
        )
    rest = climb_from(Held(likelihood, start, rows, free), start[free], lengths=lengths[free])
    theta[free], units[free], spread[np.ix_(free, free)] = rest.theta, rest.units, rest.covariance
    return Peaks(theta, rest.value, rest.status, units, spread, rest.concave)


def _over_choices(
    likelihood: Likelihood,
    start: Floats,
    rows: Ints,
    lengths: Floats,
    held: Sequence[int],
    choices: list[int],
) -> Peaks:
    options = [likelihood.domains[j].values or () for j in choices]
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
        starts = start[:, group]
        starts[choices] = np.tile(combinations, len(group) // total)
        peaks = _with_held(likelihood, starts, rows[group], lengths[:, group], [*held, *choices])
        parts.append(peaks.best_of_each(group - first))
    return Peaks.join(parts)
