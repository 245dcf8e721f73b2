"""Compute some stored replicates again, to confirm that a store holds this very study."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

import mlesim
from mlesim.arrays import Bools, Floats, Ints
from mlesim.inference import Status
from mlesim.simulation.cell import Cell, checksums
from mlesim.simulation.estimates import PER_NAME, Chunk, Estimates
from mlesim.simulation.estimators import Estimator, UserFunction
from mlesim.simulation.estimators.conversion import batches_for
from mlesim.simulation.execution.jobs import Job, Task
from mlesim.simulation.execution.scheduler import Scheduler
from mlesim.simulation.object_graph import ObjectGraph
from mlesim.thread_limits import one_thread

if TYPE_CHECKING:
    from mlesim.simulation.store.parts import Part

# A twentieth of the stored replicates are replayed, within these limits.
_SHARE, _FEWEST, _MOST = 20, 8, 32
_FEWEST_IN_A_CELL = 4
# Results must agree within this share of the estimates' spread. An optimiser can magnify another
# processor's rounding that far, and a bias of that size would take 1e10 replicates to detect.
_SAME_RESULT = 1e-5
# Another version of the fitter stops elsewhere on the same peak.
_SAME_PEAK = 1e-3
# The tolerance per observation. Other data would move a log-likelihood by about the root of n.
_SAME_LOGLIK = 1e-7
_ROUNDING = 1e-11


def same_data(cell: Cell, chunk: Chunk, replicate: int) -> bool:
    """Whether `cell` still draws what `chunk` saw, in all the block that holds `replicate`.

    Two samples of a few counts can agree by chance, but a block of them does not.
    """
    start = replicate - replicate % cell.block
    rows = np.arange(*np.searchsorted(chunk.replicates, [start, start + cell.block]))
    if not len(rows):
        return True
    samples = cell.samples(start, start + cell.block).take(chunk.replicates[rows] - start)
    same = np.ones(len(rows), dtype=bool)
    if chunk.checksum is not None:
        stored = chunk.checksum[rows]
        same &= np.isnan(stored) | np.isclose(checksums(samples), stored, rtol=1e-9, atol=0)
    if chunk.true_loglik is not None and (true := cell.source.with_likelihood()):
        loglik, _ = true.loglik_and_score(samples)
        same &= _same_loglik(loglik, chunk.true_loglik[rows], cell.n)
    return bool(same.all())


def _same_loglik(one: Floats, other: Floats, n: int) -> Bools:
    return np.isclose(one, other, rtol=_SAME_LOGLIK, atol=_SAME_LOGLIK * n, equal_nan=True)


def replay_budget(stored_replicates: int, cells: int) -> tuple[Ints, int]:
    """Which of a store's cells to replay, and how many replicates of each."""
    total = min(max(stored_replicates // _SHARE, _FEWEST), _MOST)
    chosen = _spread(cells, total // _FEWEST_IN_A_CELL)
    return chosen, total // max(len(chosen), 1)


def _spread(available: int, wanted: int) -> Ints:
    """Evenly spaced positions, from the last back to the first."""
    return np.linspace(available - 1, 0, min(available, wanted)).round().astype(np.int64)


@dataclass(eq=False)
class Replay:
    """One cell's stored results, and the estimators that should give them again."""

    cell: Cell
    estimators: Mapping[str, Estimator]
    level: float
    parts: Sequence[Part]
    scheduler: Scheduler

    @cached_property
    def _stored(self) -> Chunk:
        return Chunk.join([part.chunk for part in self.parts])

    def differences(self, count: int) -> Iterator[str]:
        """What differs on about `count` replicates, in words."""
        replicates = self._stored.replicates
        own = {name: e for name, e in self.estimators.items() if e.is_user_function}
        built_in = {name: e for name, e in self.estimators.items() if not e.is_user_function}
        if built_in:  # It fits a range of replicates as fast as one.
            start, stop = self._stored.runs()[-1]
            job = Job(self.cell, built_in, self.level)
            yield from self._compare([Task(job, max(start, stop - _FEWEST), stop)], replicates)
        if own:
            job = Job(self.cell, own, self.level)
            unusual = replicates[self._unusual_rows(list(own))[: count // 2]]
            ordinary = replicates[_spread(len(replicates), count - len(unusual))]
            calls = dict.fromkeys(self._call_of(job, int(r)) for r in (*ordinary, *unusual))
            yield from self._compare(list(calls)[: max(count // job.batch, 1)], ordinary)

    def _unusual_rows(self, estimators: Sequence[str]) -> list[int]:
        """Failures and extreme estimates, which are the likeliest to have taken a rare branch."""
        results = [self._stored.estimates[name] for name in estimators]
        rows = [row for r in results for row in np.unique(r.status, return_index=True)[1][1:]]
        for values in (values for result in results for values in result.estimate):
            if not np.isnan(values).all():
                rows += [np.nanargmax(values), np.nanargmin(values)]
        return list(dict.fromkeys(map(int, rows)))

    def _part_of(self, replicate: int) -> Part:
        return next(part for part in self.parts if replicate in part.chunk.replicates)

    def _call_of(self, job: Job, replicate: int) -> Task:
        """The replicates that went with this one into a batched estimator's call."""
        runs = self._part_of(replicate).chunk.runs()
        low, high = next(run for run in runs if run[0] <= replicate < run[1])
        start = replicate - replicate % job.batch
        return Task(job, max(start, low), min(start + job.batch, high))

    def _compute(self, ranges: Sequence[Task]) -> Chunk:
        return Chunk.join([chunk for _, chunk in self.scheduler.stream(ranges)])

    def _compare(self, ranges: Sequence[Task], ordinary: Ints) -> Iterator[str]:
        fresh = self._compute(ranges)
        replicates = fresh.replicates
        stored = self._stored.take(np.searchsorted(self._stored.replicates, replicates))
        for name, now in fresh.estimates.items():
            then, estimator = stored.estimates[name], self.estimators[name]
            differs = ~self._agree(name, then, now, _SAME_RESULT)
            if differs.any() and _uses_fitter(estimator):
                versions = [self._part_of(r).version for r in replicates.tolist()]
                older = np.array([version != mlesim.__version__ for version in versions])
                judged = np.flatnonzero(older & np.isin(replicates, ordinary))
                if self._differs_by_fitter(
                    name, then.take(judged), now.take(judged), replicates[judged]
                ):
                    differs &= ~older
            if not differs.any():
                continue
            again = self._compute(ranges).estimates[name]
            if self._agree(name, now, again, _SAME_RESULT).all():
                yield (
                    f"the estimator {name!r} has changed (it gives another result for replicate "
                    f"{replicates[differs][0]} at n = {self.cell.n})"
                )
            else:
                warnings.warn(
                    f"The estimator {name!r} gives another result each time, so the stored ones "
                    "cannot be confirmed as its own. If it draws random numbers, give it an "
                    "argument `rng`.",
                    stacklevel=2,
                )

    def _agree(self, name: str, one: Estimates, other: Estimates, tolerance: float) -> Bools:
        whole = self._stored.estimates[name]
        names = list(dict.fromkeys([*whole.names, *(other.names if other.named else ())]))
        spread = np.array([_spread_of(row) for row in whole.rows_for("estimate", names)])[:, None]
        # Far out, as on a flat ridge, a result is only as certain as its own standard error.
        spread = np.fmax(spread, np.nan_to_num(one.rows_for("se", names), posinf=0))
        agree: Bools = one.status == other.status
        for key in PER_NAME:
            pair = one.rows_for(key, names), other.rows_for(key, names)
            agree &= np.isclose(*pair, _ROUNDING, tolerance * spread, equal_nan=True).all(axis=0)
        # Extra outputs are not compared, since one may be a timing.
        absent = np.full(one.count, np.nan)
        for test in one.pvalues | other.pvalues:
            pair = one.pvalues.get(test, absent), other.pvalues.get(test, absent)
            agree &= np.isclose(*pair, _ROUNDING, tolerance, equal_nan=True)
        return agree

    def _differs_by_fitter(
        self, name: str, then: Estimates, now: Estimates, replicates: Ints
    ) -> bool:
        """Whether another version of the fitter explains the differences.

        A new fitter changes only the hard samples, so most ordinary ones must still agree. The
        built-in MLE is defined by its likelihood, and not by the search, so for that it is enough
        that a stored estimate still has its stored log-likelihood.
        """
        agree = same = self._agree(name, then, now, _SAME_PEAK)
        if (
            not self.estimators[name].is_user_function
            and then.names == now.names
            and len(replicates)
        ):
            same = agree | self._same_likelihood(name, then, replicates)
        explained = 2 * same.sum() >= len(same)
        if explained and not agree.all():
            warnings.warn(
                f"Another version of mlesim's fitter made the stored results of {name!r}, and on "
                "some samples this one gives others. They are kept; use a new store to fit every "
                "sample with this version.",
                stacklevel=2,
            )
        return bool(explained)

    def _same_likelihood(self, name: str, then: Estimates, replicates: Ints) -> Bools:
        model, first = self.estimators[name].fitted_model, int(replicates[0])
        assert model is not None
        samples = self.cell.samples(first, int(replicates[-1]) + 1)
        rows = np.flatnonzero(then.status == Status.OK)
        estimate, same = then.estimate[:, rows], np.ones(then.count, dtype=bool)
        if len(rows):
            theta = np.ascontiguousarray(estimate[: len(model.params)])
            with one_thread(), np.errstate(all="ignore"):
                loglik = np.full(len(rows), np.nan)
                for own, batch in batches_for(model, samples.take(replicates[rows] - first))[0]:
                    loglik[own] = model.likelihood(batch).value(theta.take(own, axis=1))
            same[rows] = _same_loglik(loglik, then.loglik[rows], self.cell.n)
            same[rows] &= np.isclose(model.quantities(theta), estimate, 1e-9, 0, True).all(axis=0)
        return same


def _uses_fitter(estimator: Estimator) -> bool:
    return not isinstance(estimator, UserFunction) or ObjectGraph(estimator.function).calls_fitter


def _spread_of(values: Floats) -> float:
    finite = values[np.isfinite(values)]
    return float(np.ptp(np.quantile(finite, [0.25, 0.75], method="nearest"))) if finite.size else 0
