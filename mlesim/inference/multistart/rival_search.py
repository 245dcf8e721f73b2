"""Climbs from many starts, which begin on a thinned sample where the whole one is large."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain

import numpy as np

from mlesim.arrays import Bools, Floats, Ints
from mlesim.distributions import Likelihood
from mlesim.inference.maxima.local_search import climb_from
from mlesim.inference.multistart.approach import approach
from mlesim.inference.multistart.multimodality import DISTINCT
from mlesim.inference.multistart.varied_starts import VariedStarts
from mlesim.inference.objective import Objective
from mlesim.inference.optimize.optimizer_state import Kind, Peaks

#: Up to this n, a rival maximum can hide from even a well-started, concave climb.
SMALL_SAMPLE = 50
#: Further starts grow with the parameters up to this many, since most are then coefficients.
MOST_VARIED = 8
#: Up to this n, two or three close values can hold the highest maximum.
_TINY_SAMPLE = 25
#: For each parameter, the random starts from which the likeliest are chosen.
_RANKED_STARTS = 24
#: Broad rival peaks show in the first number of observations. A narrow one, on 1% of the data,
#: needs the second. Samples of over twice that size are thinned to it.
_FOR_RANDOM_STARTS, _FOR_SCANS = 256, 1500
#: A series' rivals are mostly accidents of the whole of it, so only a very long one is cut.
_FOR_SERIES = 4096
#: The steps of the first approach to each.
_SERIES_STEPS = 10
#: An unfinished climb is classified if it lags by under 1. In a series, many end on the ridge that
#: is already known, so there it must lead.
_SERIES_HANDICAP = 1 + DISTINCT
#: The distinct maxima of a thinned sample that are finished on the whole.
_LEADERS = 3
#: A lead of d in log-likelihood has a standard error of sqrt(2 d), so one of 15 is not luck.
_CLEAR_LEAD = 15.0

#: Starts, (p, rows, count), and the rule that picks among them by their log-likelihoods.
_Candidates = tuple[Floats, Callable[[Floats], Bools]]


class RivalSearch:
    """`known` has a search of each of `rows`, whose `held` parameters all the climbs keep."""

    def __init__(
        self,
        likelihood: Likelihood,
        starts: VariedStarts,
        thinned: Callable[[Ints, int], Likelihood],
        rows: Ints,
        known: Peaks | None = None,
        held: Bools | None = None,
    ) -> None:
        self._likelihood, self._starts, self._thinned = likelihood, starts, thinned
        self._rows, self._lengths = rows, starts.lengths[:, rows]
        self._point = starts.ordinary[:, rows] if known is None else known.point
        self._held = np.zeros(self._point.shape, dtype=bool) if held is None else held
        self._to_beat = (
            np.full(len(rows), -np.inf) if known is None else value_to_beat(known, starts)
        )

    def run(self, thorough: bool = True, *, varied: bool = True) -> tuple[Peaks, Ints]:
        """The climbs, and each one's place in `rows`. See ManyClimbs for `thorough`.

        Without `varied`, they are from the model's own candidates alone.
        """
        likelihood, rows, parts = self._likelihood, self._rows, []
        broad = chain(self._own(), self._random() if varied else ())
        for candidates, most in ((broad, _FOR_RANDOM_STARTS), (self._scans(), _FOR_SCANS)):
            most = _FOR_SERIES if self._starts.of_series else most
            if likelihood.n <= 2 * most:
                parts += self._picked(likelihood, rows, candidates)
            else:
                parts += self._leaders(self._thinned(rows, most), candidates)
        if self._starts.of_series:  # A first climb that was left unclassified competes with these.
            unknown = np.flatnonzero(self._to_beat == -np.inf)
            parts.insert(0, (self._point[:, unknown], unknown))
        start, group = _joined(parts, len(self._point))
        to_beat = self._to_beat if thorough else np.full(len(rows), np.inf)
        peaks = self._climbs(likelihood, rows, start, group, to_beat)
        # A support that just holds some of the observations shuts out others.
        lost = np.setdiff1d(np.flatnonzero(to_beat == -np.inf), group[peaks.value > -np.inf])
        if likelihood.n <= 2 * _FOR_RANDOM_STARTS or not len(lost):
            return peaks, group
        start, places = _joined(self._picked(likelihood, rows, self._random()), len(self._point))
        start, places = start[:, np.isin(places, lost)], places[np.isin(places, lost)]
        again = self._climbs(likelihood, rows, start, places, to_beat)
        return Peaks.join([peaks, again]), np.concatenate([group, places])

    def _own(self) -> Iterator[_Candidates]:
        if self._starts.candidates is not None:
            yield self._starts.candidates[:, self._rows], lambda values: values > -np.inf

    def _random(self) -> Iterator[_Candidates]:
        size, n = min(len(self._point), MOST_VARIED), self._likelihood.total
        count = 2 + size * (2 if n <= SMALL_SAMPLE else 1)
        scattered = self._starts.scattered(self._rows, _RANKED_STARTS * size)
        yield scattered, lambda values: _promising(values, count)
        yield from ((scan, _crests) for scan in self._starts.scans(self._rows, narrow=False))
        if n <= _TINY_SAMPLE:
            yield self._starts.on_clusters(self._rows), lambda values: values > -np.inf

    def _scans(self) -> Iterator[_Candidates]:
        return ((scan, _crests) for scan in self._starts.scans(self._rows, narrow=True))

    def _picked(
        self, likelihood: Likelihood, rows: Ints, candidates: Iterable[_Candidates]
    ) -> list[tuple[Floats, Ints]]:
        parts = []
        for varied, pick in candidates:
            starts = np.where(self._held[..., None], self._point[..., None], varied)
            group, chosen = np.nonzero(pick(values_at(likelihood, starts, rows)))
            parts.append((starts[:, group, chosen], group))
        return parts

    def _climbs(
        self, likelihood: Likelihood, rows: Ints, start: Floats, group: Ints, to_beat: Floats
    ) -> Peaks:
        if self._starts.of_series and len(group):
            objective = Objective.of(likelihood, rows[group], self._lengths[:, group])
            start = approach(objective.holding(self._held[:, group]), start, _SERIES_STEPS)[0]
        return climb_from(
            likelihood,
            start,
            rows[group],
            lengths=self._lengths[:, group],
            held=self._held[:, group],
            rivals=group,
            to_beat=to_beat[group],
        )

    def _leaders(
        self, thinned: Likelihood, candidates: Iterable[_Candidates]
    ) -> list[tuple[Floats, Ints]]:
        """The thinned samples' highest different maxima, other than the known ones."""
        each, is_known = np.arange(len(self._rows)), self._to_beat > -np.inf
        start, group = _joined(self._picked(thinned, each, candidates), len(self._point))
        if not len(group):
            return []
        # Beside a known maximum, limits are left to the walks along its profiles.
        peaks = self._climbs(thinned, each, start, group, np.where(is_known, np.inf, -np.inf))
        usable = peaks.found | (thinned.nonsmooth & (peaks.kind == Kind.UNKNOWN))
        value = np.where(usable, peaks.value, -np.inf)
        at_known = np.where(is_known, thinned.value(self._point), -np.inf)[group]
        objective = Objective.of(thinned, group, self._lengths[:, group])
        way = objective.space.travel(self._point[:, group], peaks.point)
        halfway = objective.value(objective.space.move(self._point[:, group], way / 2))
        same_peak = (halfway >= np.minimum(value, at_known)) & (value < at_known + _CLEAR_LEAD)
        value[same_peak | (value < at_known - _CLEAR_LEAD)] = -np.inf
        order = np.lexsort((-value, group))
        first = np.diff(group[order], prepend=-1) != 0
        distinct = first | (np.diff(value[order], prepend=0) < -DISTINCT)
        order = order[distinct & (value[order] > -np.inf)]
        order = order[
            np.arange(len(order)) - np.searchsorted(group[order], group[order]) < _LEADERS
        ]
        return [(peaks.point[:, order], group[order])]


def value_to_beat(known: Peaks, starts: VariedStarts) -> Floats:
    """What further climbs compete with, in `climb_from`."""
    return np.where(known.found, known.value + _SERIES_HANDICAP * starts.of_series, -np.inf)


def values_at(likelihood: Likelihood, starts: Floats, rows: Ints) -> Floats:
    """The log-likelihood at each start, (rows, count); -inf where there is none."""
    values, given = np.full(starts.shape[1:], -np.inf), ~np.isnan(starts).any(axis=0)
    if given.any():
        points = np.ascontiguousarray(starts[:, given])
        values[given] = likelihood.value(points, rows[np.nonzero(given)[0]])
    return values


def _joined(parts: list[tuple[Floats, Ints]], size: int) -> tuple[Floats, Ints]:
    starts, groups = zip((np.empty((size, 0)), np.empty(0, dtype=np.int64)), *parts, strict=True)
    return np.hstack(starts), np.concatenate(groups)


def _promising(values: Floats, count: int) -> Bools:
    """The `count` likeliest starts of each sample, and for variety as many other possible ones."""
    chosen = np.zeros(values.shape, dtype=bool)
    np.put_along_axis(chosen, np.argsort(-values, axis=1, kind="stable")[:, :count], True, axis=1)
    others = np.isfinite(values) & ~chosen
    others[:, 0] = False  # The plain start has had its turn.
    return chosen | (others & (np.cumsum(others, axis=1) <= count))


def _crests(values: Floats) -> Bools:
    """The two highest local maxima along each row."""
    around = np.pad(values, ((0, 0), (1, 1)), constant_values=-np.inf)
    crests = np.where((values > around[:, :-2]) & (values >= around[:, 2:]), values, -np.inf)
    second = np.sort(crests)[:, -2:][:, :1]
    return (crests > -np.inf) & (crests >= second)
