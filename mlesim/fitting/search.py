"""The search for the highest maximum: one climb where that is enough, and many where it is not."""

from collections.abc import Callable, Iterable
from itertools import chain
from typing import cast

import numpy as np

from mlesim.arrays import Bools, Floats, Ints
from mlesim.fitting.climbs import Peaks
from mlesim.fitting.coordinates import Coordinates
from mlesim.fitting.finishing import at_known_maxima
from mlesim.fitting.local import climb_from
from mlesim.fitting.rivals import Rivals, rivals_of
from mlesim.fitting.status import Status
from mlesim.fitting.varied_starts import VariedStarts
from mlesim.models import BaseModel, Likelihood, Samples

#: Up to this n, a rival maximum can hide from even a well-started, concave climb.
_SMALL_SAMPLE = 50
#: Up to this n, two or three close values can hold the highest maximum.
_TINY_SAMPLE = 25
#: Larger samples are searched on this many of their observations, then finished on all.
_SEARCHED = 1500
#: Samples searched at once, which bounds the memory for their many starts.
_SAMPLES_AT_ONCE = 1024


class Search:
    def __init__(self, model: BaseModel, samples: Samples) -> None:
        self._model, self._samples = model, samples
        self.likelihood, self.starts = model.likelihood(samples), VariedStarts(model, samples)

    def run(self) -> Peaks:
        exact = self._model.closed_form(self._samples)
        if exact is not None:
            return at_known_maxima(self.likelihood, exact, self.starts.lengths)
        peaks = climb_from(self.likelihood, self._first_starts(), lengths=self.starts.lengths)
        doubtful = np.flatnonzero(self._doubtful(peaks))
        for first in range(0, len(doubtful), _SAMPLES_AT_ONCE):
            rows = doubtful[first : first + _SAMPLES_AT_ONCE]
            rivals, group = self.many_climbs(rows, peaks.status[rows] == Status.OK)
            everyone = Peaks.join([peaks.take(rows), rivals])
            peaks.put(rows, everyone.best_of_each(np.concatenate([np.arange(len(rows)), group])))
        return peaks

    def _first_starts(self) -> Floats:
        if self.starts.own is not None or self.starts.informed:
            return self.starts.plain
        first, rows = self.starts.ordinary, self.likelihood.rows(None)
        far = rows[~(self.likelihood.value(first) > self.starts.plausible_height)]
        if len(far):
            few = self._thinned(far, 32)
            starts, each = self.starts.scattered(far, 8 * len(few.domains)), few.rows(None)
            first[:, far] = starts[:, each, _values(few, starts, each).argmax(axis=1)]
        return first

    def _doubtful(self, peaks: Peaks) -> Bools:
        model = self._model
        enumerated = any(domain.discrete for domain in model.params.values())
        rivals = (
            Rivals.NOWHERE
            if enumerated
            else rivals_of(
                model, lambda samples: Search(model, samples).many_climbs(np.arange(samples.count))
            )
        )
        if rivals is not Rivals.ANYWHERE:
            return peaks.status > (Status.OK if rivals is Rivals.AT_EDGES else Status.BOUNDARY)
        # A model's own start was written for the model as declared, not with a parameter fixed.
        trusted = self.starts.own is not None and model.params == model.declared
        untested = model.single_peaked is None and model.structure is None
        if self.likelihood.n <= _SMALL_SAMPLE or not (trusted or untested):
            return np.ones(self.likelihood.count, dtype=bool)
        doubtful: Bools = peaks.status != Status.OK
        if trusted:
            return doubtful | ~peaks.concave
        rows = np.flatnonzero(~doubtful)
        doubtful[rows] = self._has_valleys(peaks.theta[:, rows], rows) if len(rows) else False
        return doubtful

    def _has_valleys(self, top: Floats, rows: Ints) -> Bools:
        """Whether the way from any of many starts to the top begins downhill, or ends so."""
        size, count = len(top), 12 * min(len(top), 8)
        space = Coordinates.of(
            self.likelihood.domains, self.starts.lengths[:, np.repeat(rows, count)]
        )
        starts, tops = (
            self.starts.scattered(rows, count).reshape(size, -1),
            np.repeat(top, count, axis=1),
        )
        way = np.stack([starts, space.move(starts, space.travel(starts, tops) / 2)], axis=-1)
        values = _values(self.likelihood, way.reshape(size, len(rows), -1), rows)
        summit = self.likelihood.value(top, rows)[:, None]
        here, halfway = values[:, ::2], values[:, 1::2]
        return cast(Bools, ((halfway < here) | (halfway > summit + 1e-6)).any(axis=1))

    def _thinned(self, rows: Ints, most: int) -> Likelihood:
        return self._model.likelihood(self._model.thinned(self._samples.take(rows), most))

    def many_climbs(self, rows: Ints, has_maximum: Bools | None = None) -> tuple[Peaks, Ints]:
        """Climbs from varied starts, and for each the place of its sample in `rows`."""
        if self.likelihood.n <= 2 * _SEARCHED:
            return self._scattered_climbs(self.likelihood, rows, rows)
        peaks, group = self._scattered_climbs(
            self._thinned(rows, _SEARCHED), np.arange(len(rows)), rows
        )
        keep = _distinct_leaders(peaks, group)
        start, group = peaks.theta[:, keep], group[keep]
        lengths = self.starts.lengths[:, rows[group]]
        peaks = climb_from(self.likelihood, start, rows[group], lengths=lengths, rivals=True)
        # A support that just holds some of the observations shuts out others.
        lost = np.setdiff1d(group, group[peaks.value > -np.inf])
        lost = lost if has_maximum is None else lost[~has_maximum[lost]]
        if not len(lost):
            return peaks, group
        again, place = self._scattered_climbs(self.likelihood, rows[lost], rows[lost])
        return Peaks.join([peaks, again]), np.concatenate([group, lost[place]])

    def _scattered_climbs(
        self, likelihood: Likelihood, searched: Ints, rows: Ints
    ) -> tuple[Peaks, Ints]:
        """`searched` are the rows of `likelihood` that stand for the samples `rows`."""
        size = min(len(likelihood.domains), 8)
        count = 2 + size * (2 if self.likelihood.n <= _SMALL_SAMPLE else 1)
        is_tiny = self.likelihood.n <= _TINY_SAMPLE
        # Each kind of start, with the rule that picks among them by their heights.
        kinds: Iterable[tuple[Floats, Callable[[Floats], Bools]]] = chain(
            [(self.starts.scattered(rows, 24 * size), lambda values: _promising(values, count))],
            ((scan, _crests) for scan in self.starts.scans(rows)),
            [(self.starts.on_clusters(rows), _possible)] if is_tiny else [],
        )
        picked, groups = [], []
        for starts, pick in kinds:
            group, chosen = np.nonzero(pick(_values(likelihood, starts, searched)))
            picked.append(starts[:, group, chosen])
            groups.append(group)
        start, group = np.hstack(picked), np.concatenate(groups)
        lengths = self.starts.lengths[:, rows[group]]
        return climb_from(likelihood, start, searched[group], lengths=lengths, rivals=True), group


def _values(likelihood: Likelihood, starts: Floats, rows: Ints) -> Floats:
    """The log-likelihood at each start; -inf where there is none."""
    values, given = np.full(starts.shape[1:], -np.inf), ~np.isnan(starts).any(axis=0)
    if not given.any():
        return values
    values[given] = likelihood.value(
        np.ascontiguousarray(starts[:, given]), rows[np.nonzero(given)[0]]
    )
    return values


def _promising(values: Floats, count: int) -> Bools:
    """The `count` likeliest starts of each sample, and for variety as many other possible ones."""
    chosen = np.zeros(values.shape, dtype=bool)
    np.put_along_axis(chosen, np.argsort(-values, axis=1, kind="stable")[:, :count], True, axis=1)
    others = np.isfinite(values) & ~chosen
    others[:, 0] = False  # The plain start has had its turn.
    return chosen | (others & (np.cumsum(others, axis=1) <= count))


def _possible(values: Floats) -> Bools:
    return values > -np.inf


def _crests(values: Floats) -> Bools:
    """The two highest local maxima along each row."""
    around = np.pad(values, ((0, 0), (1, 1)), constant_values=-np.inf)
    crests = np.where((values > around[:, :-2]) & (values >= around[:, 2:]), values, -np.inf)
    second = np.sort(crests)[:, -2:][:, :1]
    return (crests > -np.inf) & (crests >= second)


def _distinct_leaders(peaks: Peaks, group: Ints) -> Ints:
    """The searches that ended on each sample's three highest different maxima."""
    height = np.where(peaks.found, peaks.value, -np.inf)
    order = np.lexsort((-height, group))
    new_group = np.diff(group[order], prepend=-1) != 0
    order = order[new_group | ((np.diff(height[order], prepend=0) < -1e-5) & peaks.found[order])]
    return cast(
        Ints, order[np.arange(len(order)) - np.searchsorted(group[order], group[order]) < 3]
    )
