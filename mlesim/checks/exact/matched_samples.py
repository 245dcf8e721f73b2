"""Find pairs of different samples to which an estimator gives the same estimate."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from mlesim.arrays import Bools, Floats, Ints
from mlesim.checks.bands import robust_sd
from mlesim.checks.exact.higher_maxima import nearest_maxima
from mlesim.checks.sequential.ladder import Ladder
from mlesim.distributions import ColumnSamples, Samples
from mlesim.distributions.array_domains import ArrayDomain
from mlesim.distributions.domains import real
from mlesim.distributions.samples import ObjectSamples

#: Estimates are the same if they are this close, in their own standard deviations.
SAME = 1e-7
#: An optimiser's noise may stop a restoration short. Further off than this, a pair is of no use.
NEAR = 1e-3
#: At this gap, a difference between two likelihoods is far more than the gap could explain.
_DECISIVE = 1e-5
#: A restoration goes on to this gap, near rounding error, so that a slight departure still shows.
_EXACT = 1e-11
#: Pairs restored at once, and the Gauss-Newton steps that each usually needs, and may have.
_PAIRS, _USUAL_ROUNDS, _ROUNDS = 6, 6, 10
#: Observations that may move, beyond one for each parameter.
_SPARE_ENTRIES = 4
#: The step of the finite differences, in spreads of the data.
_NUDGE = 1e-3


@dataclass(frozen=True, eq=False)
class Pair:
    first: Samples
    second: Samples
    estimate: Floats
    #: How far apart the two estimates still are, in standard deviations.
    gap: float


@dataclass
class _Restoration:
    """The least move of some entries of the second sample that gives it the first's estimate."""

    first: int
    second: int
    entries: Ints
    moves: Floats
    #: The moved sample that has come closest so far, if any is near, and how close.
    sample: Samples | None = None
    gap: float = NEAR


def numbers_of(samples: Samples) -> Floats | None:
    """The observations, a row for each sample, if they are plain arrays of numbers."""
    if (rows := samples.as_columns()) is not None:
        columns = list(rows.columns.values())[: rows.response_size or 1]
        return np.stack(columns, axis=-1).reshape(samples.count, -1)
    if not isinstance(samples, ObjectSamples):
        return None
    first = samples.items[0]
    if all(isinstance(x, np.ndarray) and x.shape == first.shape for x in samples.items):
        numeric = first.dtype.kind in "biuf"
        return np.array(samples.items, dtype=float).reshape(samples.count, -1) if numeric else None
    return None


def movable(values: Floats) -> Bools:
    """Which observations are continuous. Whole numbers, and values that recur, are atoms."""
    _, place, counts = np.unique(values, return_inverse=True, return_counts=True)
    if (values == np.rint(values)).all():
        return np.zeros(values.shape, dtype=bool)
    return cast(Bools, (counts[place].reshape(values.shape) == 1) & np.isfinite(values))


class Pool:
    """Samples of one size with their estimates, (p, B), of which none failed.

    If those are from mlesim's own search, moved samples get a local climb, which costs far less.
    """

    def __init__(
        self, ladder: Ladder, samples: Samples, theta: Floats, allowance: int, is_our_search: bool
    ) -> None:
        self._is_our_search = is_our_search
        self.ladder, self.samples, self.theta, self.allowance = ladder, samples, theta, allowance
        self.values = numbers_of(samples)
        #: The entries of one observation.
        self._width = (samples.response_size or 1) if isinstance(samples, ColumnSamples) else 1
        errors = self._difference(theta, ladder.reference.theta[:, None])
        #: The spread of each parameter's estimates.
        self.sd = np.array([robust_sd(row) or np.abs(row).max() or 1.0 for row in errors])

    def _difference(self, theta: Floats, other: Floats) -> Floats:
        domains = self.ladder.model.params.values()
        return np.array([d.difference(a, b) for d, a, b in zip(domains, theta, other, strict=True)])

    def _closest(self) -> tuple[Ints, Ints, Floats]:
        """All pairs of samples, those with the closest estimates first."""
        first, second = np.triu_indices(self.samples.count, 1)
        gaps = self._difference(self.theta[:, first], self.theta[:, second]) / self.sd[:, None]
        gap = np.abs(gaps).max(axis=0)
        order = np.argsort(gap, kind="stable")
        return first[order], second[order], gap[order]

    def _one(self, row: int) -> Samples:
        return self.samples.take(np.array([row]))

    def ties(self, most: int) -> list[Pair]:
        """Pairs that have the same estimate as they are, other than reorderings of one sample."""
        first, second, gap = self._closest()
        kept = gap <= SAME
        if self.values is not None and not self.is_binary:
            iid = isinstance(self.samples, ColumnSamples) and len(self.samples.columns) == 1
            forms = np.sort(self.values) if iid else self.values
            kept[kept] = (forms[first[kept]] != forms[second[kept]]).any(axis=1)
        elif self.values is not None:  # With two values, only the order can differ.
            kept[kept] = (self.values[first[kept]] != self.values[second[kept]]).any(axis=1)
        chosen = np.random.default_rng(0).permutation(np.flatnonzero(kept))[:most].tolist()
        return [
            Pair(self._one(first[k]), self._one(second[k]), self.theta[:, first[k]], gap[k])
            for k in chosen
        ]

    @property
    def is_binary(self) -> bool:
        return self.values is not None and len(np.unique(self.values)) <= 2

    def restored(self, is_decisive: Callable[[Pair], bool]) -> list[Pair]:
        """Pairs with close estimates, after the second sample is moved to make them the same.

        The moving ends early once a pair `is_decisive`.
        """
        if self.values is None:
            return []
        free, size, used = movable(self.values), len(self.theta), set[int]()
        moving: list[_Restoration] = []
        moved = size + _SPARE_ENTRIES * self._width
        affordable = self.allowance // (_USUAL_ROUNDS * (moved + 1))
        for first, second, gap in zip(*self._closest(), strict=True):
            if len(moving) == min(_PAIRS, max(affordable, 1)):
                break
            if gap > SAME and free[second].sum() > size and used.isdisjoint((first, second)):
                used |= {first, second}
                entries = np.flatnonzero(free[second])[:moved]
                moving.append(_Restoration(first, second, entries, np.zeros(len(entries))))
        everyone, pairs = list(moving), list[Pair]()
        for _ in range(_ROUNDS):
            moving = self._restore(moving)
            pairs = [
                Pair(self._one(one.first), one.sample, self.theta[:, one.first], one.gap)
                for one in everyone
                if one.sample is not None
            ]
            if not moving or any(is_decisive(pair) for pair in pairs if pair.gap < _DECISIVE):
                break
        return self._confirmed(pairs) if self._is_our_search and pairs else pairs

    def _confirmed(self, pairs: list[Pair]) -> list[Pair]:
        """Those whose moved sample has no higher maximum elsewhere."""
        pairs = pairs[: self.ladder.budget.room(self.samples.n)]
        if not pairs:
            return []
        theta = self._estimates(Samples.join([pair.second for pair in pairs]))
        wanted = np.transpose([pair.estimate for pair in pairs])
        gaps = np.abs(self._difference(theta, wanted) / self.sd[:, None]).max(axis=0)
        return [pair for pair, gap in zip(pairs, gaps, strict=True) if gap < NEAR]

    def _estimates(self, samples: Samples) -> Floats:
        found, names = self.ladder.apply(samples), list(self.ladder.model.params)
        return np.where(found.success, found.rows_for("estimate", names), np.nan)

    def _restore(self, moving: list[_Restoration]) -> list[_Restoration]:
        """One Gauss-Newton step on the data of each, in one batch. Returns those that go on."""
        room = min(self.allowance, self.ladder.budget.room(self.samples.n))
        ends = np.cumsum([len(one.entries) + 1 for one in moving])
        moving = moving[: int(np.searchsorted(ends, room, side="right"))]
        if not moving:
            return []
        nudged = [
            one.moves + _NUDGE * np.eye(len(one.moves) + 1, len(one.moves), -1) for one in moving
        ]
        pairs = zip(moving, nudged, strict=True)
        trials = Samples.join([self._moved(one.second, one.entries, moves) for one, moves in pairs])
        self.allowance -= trials.count
        going = []
        if self._is_our_search:
            seconds = np.repeat([one.second for one in moving], list(map(len, nudged)))
            theta = nearest_maxima(self.ladder.model, trials, self.theta[:, seconds])
        else:
            theta = self._estimates(trials)
        for one, rows in zip(moving, np.split(np.arange(trials.count), ends), strict=False):
            misses = self._difference(theta[:, rows], self.theta[:, [one.first]]) / self.sd[:, None]
            if not np.isfinite(misses).all():
                continue
            gap = float(np.abs(misses[:, 0]).max())
            stalled = one.sample is not None and gap > one.gap / 2
            if gap < one.gap:
                one.gap, one.sample = gap, trials.take(rows[:1])
            if gap >= _EXACT and not stalled:
                step = np.linalg.lstsq((misses[:, 1:] - misses[:, :1]) / _NUDGE, -misses[:, 0])[0]
                one.moves = one.moves + step / max(1.0, float(np.abs(step).max()))
                going.append(one)
        return going

    def _moved(self, row: int, entries: Ints, moves: Floats) -> Samples:
        """Copies of one sample, with `entries` moved inside the support by each row of `moves`."""
        assert self.values is not None
        model, copies = self.ladder.model, self.samples.take(np.full(len(moves), row))
        support = model.support or real
        values, old = np.tile(self.values[row], (len(moves), 1)), self.values[row, entries]
        columns = self.values.reshape(-1, self._width).T
        spread = np.array([robust_sd(x[np.isfinite(x)]) / 2 for x in columns])[
            entries % self._width
        ]
        reach = np.minimum(spread / support.unit(old), 1) if support.bounded else spread
        values[:, entries] = support.move(old, moves * reach)
        if isinstance(copies, ObjectSamples):
            return replace(copies, items=list(values.reshape(-1, *copies.items[0].shape)))
        own = copies.as_columns()
        assert own is not None
        rows = values.reshape(len(moves), -1, self._width)
        if isinstance(support, ArrayDomain) and support.implied(""):
            rows /= rows.sum(axis=-1, keepdims=True)
        moved = dict(zip(own.columns, np.moveaxis(rows, -1, 0).copy(), strict=False))
        if "right" in own.columns:  # An exact observation has two ends that must move together.
            right = own.columns["right"]
            moved["right"] = np.where(right == own.values, values, right)
        return copies.with_columns(own.columns | moved)
