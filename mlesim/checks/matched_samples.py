"""Find pairs of different samples to which an estimator gives the same estimate."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from mlesim.arrays import Bools, Floats, Ints
from mlesim.checks.bands import robust_sd
from mlesim.checks.ladder import Ladder
from mlesim.models import ColumnSamples, Samples
from mlesim.models.domains import real
from mlesim.models.samples import ObjectSamples

#: Estimates are the same if they are this close, in their own standard deviations.
SAME = 1e-7
#: An optimiser's noise may stop a restoration short. Further off than this, a pair is of no use.
NEAR = 1e-3
#: A restoration goes on to this gap, near rounding error, so that a slight departure still shows.
_EXACT = 1e-11
_PAIRS, _ROUNDS, _NUDGE = 4, 12, 1e-3


@dataclass(frozen=True, eq=False)
class Pair:
    first: Samples
    second: Samples
    estimate: Floats
    #: How far apart the two estimates still are, in standard deviations.
    gap: float


def numbers_of(samples: Samples) -> Floats | None:
    """The observations, a row for each sample, if they are plain arrays of numbers."""
    if isinstance(samples, ColumnSamples):
        return samples.values
    assert isinstance(samples, ObjectSamples)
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
    """Samples of one size with their estimates, (p, B), of which none failed."""

    def __init__(self, ladder: Ladder, samples: Samples, theta: Floats, allowance: int) -> None:
        self.ladder, self.samples, self.theta, self.allowance = ladder, samples, theta, allowance
        self.values = numbers_of(samples)
        errors = self._difference(theta, ladder.theory.theta[:, None])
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

    def restored(self) -> list[Pair]:
        """Pairs with close estimates, after the second sample is moved to make them the same."""
        if self.values is None:
            return []
        free, size, used = movable(self.values), len(self.theta), set[int]()
        pairs: list[Pair] = []
        for first, second, gap in zip(*self._closest(), strict=True):
            if len(pairs) == _PAIRS or len(used) == 4 * _PAIRS:
                break
            if gap > SAME and free[second].sum() > size and used.isdisjoint((first, second)):
                used |= {first, second}
                entries = np.flatnonzero(free[second])[: 2 * size + 6]
                pairs += self._restore(first, second, entries)
        return pairs

    def _restore(self, first: int, second: int, entries: Ints) -> list[Pair]:
        """Gauss-Newton on the data: the least move of `entries` that brings the estimate back."""
        target, moves = self.theta[:, [first]], np.zeros(len(entries))
        nudges = np.vstack([np.zeros(len(entries)), _NUDGE * np.eye(len(entries))])
        best: tuple[float, Samples | None] = (NEAR, None)
        for _ in range(_ROUNDS):
            if len(nudges) > min(self.allowance, self.ladder.budget.room(self.samples.n)):
                break
            self.allowance -= len(nudges)
            trials = self._moved(second, entries, moves + nudges)
            found = self.ladder.apply(trials)
            theta = found.rows_for("estimate", list(self.ladder.model.params))
            misses = self._difference(theta, target) / self.sd[:, None]
            if not (found.success.all() and np.isfinite(misses).all()):
                break
            gap = float(np.abs(misses[:, 0]).max())
            stalled = best[1] is not None and gap > best[0] / 2
            if gap < best[0]:
                best = (gap, trials.take(np.array([0])))
            if gap < _EXACT or stalled:
                break
            step = np.linalg.lstsq((misses[:, 1:] - misses[:, :1]) / _NUDGE, -misses[:, 0])[0]
            moves = moves + step / max(1.0, float(np.abs(step).max()))
        return [] if best[1] is None else [Pair(self._one(first), best[1], target[:, 0], best[0])]

    def _moved(self, row: int, entries: Ints, moves: Floats) -> Samples:
        """Copies of one sample, with `entries` moved inside the support by each row of `moves`."""
        assert self.values is not None
        model, copies = self.ladder.model, self.samples.take(np.full(len(moves), row))
        support = getattr(getattr(model, "family", model), "support", real)
        values, old = np.tile(self.values[row], (len(moves), 1)), self.values[row, entries]
        spread = robust_sd(self.values[np.isfinite(self.values)]) / 2
        reach = np.minimum(spread / support.unit(old), 1) if support.bounded else spread
        values[:, entries] = support.move(old, moves * reach)
        if isinstance(copies, ObjectSamples):
            return replace(copies, items=list(values.reshape(-1, *copies.items[0].shape)))
        assert isinstance(copies, ColumnSamples)
        moved = {next(iter(copies.columns)): values}
        if "right" in copies.columns:  # An exact observation has two ends that must move together.
            right = copies.columns["right"]
            moved["right"] = np.where(right == copies.values, values, right)
        return replace(copies, columns=copies.columns | moved)
