"""The search for the highest maximum: one climb where that is enough, and many where it is not."""

import numpy as np

from mlesim.arrays import Bools, Floats, Ints
from mlesim.errors import InputError
from mlesim.fitting.climbs import Peaks
from mlesim.fitting.local import at_known_maxima, climb_from
from mlesim.fitting.starts import Starts
from mlesim.fitting.status import Status
from mlesim.models import BaseModel, ColumnSamples, Likelihood, Samples

#: Up to this n, a rival maximum can hide from even a well-started, concave climb.
_SMALL_SAMPLE = 50
#: Larger samples are searched on this many of their observations, then finished on all.
_SEARCHED = 1500
#: Samples searched at once, which bounds the memory for their many starts.
_SAMPLES_AT_ONCE = 1024


class Search:
    def __init__(self, model: BaseModel, samples: Samples) -> None:
        self._model, self._samples = model, samples
        self.likelihood, self.starts = model.likelihood(samples), Starts(model, samples)

    def run(self) -> Peaks:
        exact = self._model.closed_form(self._samples)
        if exact is not None:
            return at_known_maxima(self.likelihood, exact, self.starts.lengths)
        peaks = climb_from(self.likelihood, self._first_starts(), lengths=self.starts.lengths)
        doubtful = np.flatnonzero(self._doubtful(peaks))
        for first in range(0, len(doubtful), _SAMPLES_AT_ONCE):
            rows = doubtful[first : first + _SAMPLES_AT_ONCE]
            rivals, group = self.many_climbs(rows)
            everyone = Peaks.join([peaks.take(rows), rivals])
            peaks.put(rows, everyone.best_of_each(np.concatenate([np.arange(len(rows)), group])))
        return peaks

    def _first_starts(self) -> Floats:
        if self.starts.own is not None or self.starts.informed:
            return self.starts.plain
        few = self._thinned(self.likelihood.rows(None), 32)
        starts = self.starts.scattered(few.rows(None), 8 * len(few.domains))
        return starts[:, few.rows(None), _values(few, starts, few.rows(None)).argmax(axis=1)]

    def _doubtful(self, peaks: Peaks) -> Bools:
        model = self._model
        if any(domain.discrete for domain in model.params.values()) or _single_peaked(model):
            return ~peaks.found
        # A model's own start was written for the model as declared, not with a parameter fixed.
        trusted = self.starts.own is not None and model.params == model.declared
        if not trusted or self.likelihood.n <= _SMALL_SAMPLE:
            return np.ones(self.likelihood.count, dtype=bool)
        doubtful: Bools = (peaks.status != Status.OK) | ~peaks.concave
        return doubtful

    def _thinned(self, rows: Ints, most: int) -> Likelihood:
        return self._model.likelihood(self._model.thinned(self._samples.take(rows), most))

    def many_climbs(self, rows: Ints) -> tuple[Peaks, Ints]:
        """Climbs from varied starts, and for each the place of its sample in `rows`."""
        size = min(len(self.likelihood.domains), 8)
        large = self.likelihood.n > 2 * _SEARCHED
        likelihood = self._thinned(rows, _SEARCHED) if large else self.likelihood
        searched = np.arange(len(rows)) if large else rows
        starts = self.starts.scattered(rows, 24 * size)
        group, chosen = np.nonzero(_promising(_values(likelihood, starts, searched), 2 + size))
        lengths = self.starts.lengths[:, rows[group]]
        peaks = climb_from(
            likelihood, starts[:, group, chosen], searched[group], lengths=lengths, rivals=True
        )
        if large:
            keep = _distinct_leaders(peaks, group)
            start, group = peaks.theta[:, keep], group[keep]
            peaks = climb_from(
                self.likelihood, start, rows[group], lengths=lengths[:, keep], rivals=True
            )
        return peaks, group


def _values(likelihood: Likelihood, starts: Floats, rows: Ints) -> Floats:
    flat = starts.reshape(len(starts), -1)
    return likelihood.value(flat, np.repeat(rows, starts.shape[2])).reshape(starts.shape[1:])


def _promising(values: Floats, count: int) -> Bools:
    """The `count` likeliest starts of each sample, and for variety as many other possible ones."""
    chosen = np.zeros(values.shape, dtype=bool)
    np.put_along_axis(chosen, np.argsort(-values, axis=1, kind="stable")[:, :count], True, axis=1)
    others = np.isfinite(values) & ~chosen
    others[:, 0] = False  # The plain start has had its turn.
    return chosen | (others & (np.cumsum(others, axis=1) <= count))


def _distinct_leaders(peaks: Peaks, group: Ints) -> Ints:
    """The searches that ended on each sample's three highest different maxima."""
    height = np.where(peaks.found, peaks.value, -np.inf)
    order = np.lexsort((-height, group))
    new_group = np.diff(group[order], prepend=-1) != 0
    order = order[new_group | ((np.diff(height[order], prepend=0) < -1e-5) & peaks.found[order])]
    return order[np.arange(len(order)) - np.searchsorted(group[order], group[order]) < 3]


def _single_peaked(model: BaseModel) -> bool:
    if model.single_peaked is not None:
        return model.single_peaked
    return model.structure is not None and bool(
        model.by_structure("single peaked", lambda: _shows_no_rival_maxima(model))
    )


def _shows_no_rival_maxima(model: BaseModel) -> bool:
    """Whether many climbs always agree on samples made to have rival maxima.

    Those are small, and pooled from three values of theta. The outcome depends on the model alone,
    so an estimate still depends on its sample alone.
    """
    rng, count = np.random.default_rng(0), 12
    try:
        pool = [
            model.draw(
                rng,
                np.array(
                    [
                        d.move(d.centre, rng.normal() * (0.8 if d.bounded else 2))
                        for d in model.params.values()
                    ]
                ),
                count,
                len(model.params) + 1,
            )
            for _ in range(12)
        ]
    except InputError:
        return False
    parts = [part for part in pool if isinstance(part, ColumnSamples) and not part.shared]
    if not parts:
        return False
    columns = {
        name: np.vstack(
            [
                np.hstack(
                    [
                        parts[(k + gap) % 12].columns[name][::step]
                        for gap, step in ((0, 1), (1, -1), (5, 1))
                    ]
                )
                for k in range(12)
            ]
        )
        for name in parts[0].columns
    }
    samples = ColumnSamples(columns)
    peaks, group = Search(model, samples).many_climbs(np.arange(samples.count))
    best = peaks.best_of_each(group)
    lower = peaks.found & (peaks.value < best.value[group] - 1e-5)
    spike = (peaks.status == Status.NO_MLE) & best.found[group]
    return bool(best.found.mean() > 0.5 and not (lower | spike).any())
