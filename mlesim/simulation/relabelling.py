"""Where several thetas give one distribution, report the one that is labelled as the truth is."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from mlesim.arrays import Bools, Floats, Ints
from mlesim.distributions.base import Distribution
from mlesim.distributions.samples import spread_rows
from mlesim.errors import InputError
from mlesim.inference import Status
from mlesim.simulation.cell import Cell
from mlesim.simulation.equivalence import Equivalence, Equivalent
from mlesim.simulation.estimates import Chunk, Estimates
from mlesim.simulation.estimators import Estimator, MaximumLikelihood
from mlesim.thread_limits import one_thread

REMARK = "relabelled: the estimate was replaced by an equivalent one, labelled as the truth is"

# Equivalents are sought near this many estimates, and near the most extreme ones.
_SEARCHED = 32
# Each round can find several equivalents, and five components need no more swaps than this.
_ROUNDS = 10


class Relabeller:
    def __init__(self, level: float) -> None:
        self._level = level
        self._known: dict[tuple[str, int], Equivalence] = {}

    def relabelled(
        self,
        cell: Cell,
        truth: Mapping[str, float],
        chunk: Chunk,
        estimators: Mapping[str, Estimator | Distribution],
    ) -> Chunk:
        """`chunk` itself if nothing changes. A loaded study has only the fitted models."""
        changed: dict[str, Estimates] = {}
        for name, estimator in estimators.items():
            model = estimator.fitted_model if isinstance(estimator, Estimator) else estimator
            found = chunk.estimates[name]
            if model is None or not _can_relabel(model, truth, found):
                continue
            # A model that is only fitted need not have a sampler that works.
            with one_thread(), np.errstate(all="ignore"), suppress(InputError):
                new = self._estimates(cell, model, truth, found)
                if new is not None and isinstance(estimator, MaximumLikelihood):
                    self._refit_intervals(cell, estimator, chunk.replicates, found, new)
                changed |= {} if new is None else {name: new}
        return replace(chunk, estimates=chunk.estimates | changed) if changed else chunk

    def _estimates(
        self, cell: Cell, model: Distribution, truth: Mapping[str, float], found: Estimates
    ) -> Estimates | None:
        theta = found.rows_for("estimate", list(model.params))
        rows = np.flatnonzero(np.isfinite(found.loglik) & found.success)
        if not len(rows):
            return None
        theta = theta if len(rows) == found.count else theta[:, rows]
        key, starts = (cell.scenario_key, id(model)), _search_starts(theta)
        if key not in self._known:
            true = np.array([truth[name] for name in model.params])
            lengths = np.abs(starts - true[:, None]).mean(axis=1)
            self._known = {k: v for k, v in self._known.items() if k[0] == key[0]}
            self._known[key] = Equivalence(model, true, cell.n, np.where(lengths > 0, lengths, 1))
        equivalence = self._known[key]
        if not (equivalence.search(starts) or equivalence.found):
            return None
        new, step, mapped_steps = _matched(equivalence, theta)
        moved = (new != theta).any(axis=0)
        if not moved.any():
            return None
        before, after = (theta[:, moved], step[:, moved]), (new[:, moved], mapped_steps[:, moved])
        return _with_estimates(model, found, rows[moved], before, after)

    def _refit_intervals(
        self, cell: Cell, mle: MaximumLikelihood, replicates: Ints, old: Estimates, new: Estimates
    ) -> None:
        """Compute again the standard errors and intervals that could not be carried over."""
        lost = (np.isnan(new.lower) & ~np.isnan(old.lower)).any(axis=0) & (new.status == Status.OK)
        blocks = replicates // cell.block
        for block in np.unique(blocks[lost]).tolist():
            rows, start = np.flatnonzero(lost & (blocks == block)), block * cell.block
            samples = cell.samples(start, start + cell.block).take(replicates[rows] - start)
            again = mle.near(samples, self._level, new.estimate[:, rows])
            same = np.isclose(again.loglik, new.loglik[rows], rtol=0, atol=1e-6)
            for key in ("se", "lower", "upper"):
                getattr(new, key)[:, rows[same]] = getattr(again, key)[:, same]


def _can_relabel(model: Distribution, truth: Mapping[str, float], found: Estimates) -> bool:
    """A likelihood with one peak has no equivalents, and the search needs derivatives."""
    return not model.single_peaked and all(
        name in found.names
        and not domain.discrete
        and domain.edge_distance(truth.get(name, np.nan)) > 0
        for name, domain in model.params.items()
    )


def _search_starts(theta: Floats) -> Floats:
    spread = spread_rows(theta.shape[1], min(theta.shape[1], _SEARCHED))
    return theta[:, np.concatenate([spread, theta.argmin(axis=1), theta.argmax(axis=1)])]


def _matched(equivalence: Equivalence, theta: Floats) -> tuple[Floats, Floats, Floats]:
    """The estimates with the truth's labels; and a small step from each, before and after."""
    # Each parameter gets a step of a different size, by which it can be found after a swap.
    step = 1e-6 * equivalence.scale * np.sqrt(np.arange(len(theta)) + np.pi)
    steps = np.repeat(step[:, None], theta.shape[1], axis=1)
    theta, mapped_steps = theta.copy(), steps.copy()
    for _ in range(_ROUNDS):
        any_moved = False
        for equivalent in equivalence.found:
            image = equivalence.image(equivalent, theta)
            rows = _mislabelled(equivalence, equivalent, theta, image)
            theta[:, rows], mapped_steps[:, rows] = (
                image[:, rows],
                equivalent.slope @ mapped_steps[:, rows],
            )
            any_moved |= bool(rows.any())
        if not (equivalence.search(_search_starts(theta)) or any_moved):
            break
    return theta, steps, mapped_steps


def _mislabelled(
    equivalence: Equivalence, equivalent: Equivalent, theta: Floats, image: Floats
) -> Bools:
    """Which estimates to replace by their image.

    One set of parameters (a key) decides, as when components are put in the order of their means.
    To take whichever is nearer the truth in all the parameters at once would understate the errors.
    If the estimator keeps an order of its own, that is the key.
    """
    before, after = equivalence.errors(theta) ** 2, equivalence.errors(image) ** 2
    confirmed = ~np.isnan(image[0])
    votes = [
        after[key].sum(axis=0) < before[key].sum(axis=0) * (1 - 1e-9) for key in equivalent.keys
    ]
    unanimous = [vote for vote in votes if vote[confirmed].all() or not vote.any()]
    chosen: Bools = (unanimous or votes)[0]
    return chosen


def _with_estimates(
    model: Distribution,
    found: Estimates,
    rows: Ints,
    before: Sequence[Floats],
    after: Sequence[Floats],
) -> Estimates:
    """`before` and `after` are each the theta of these rows, and a small step from it.

    A quantity that moves as an old one does, or as its negative, takes that one's standard error
    and interval. One that mixes several would need their covariance, and is left without.
    """
    reported = [model.names.index(name) for name in found.names]
    (old, old_step), (new, new_step) = (
        (here := model.quantities(theta)[reported], model.quantities(theta + step)[reported] - here)
        for theta, step in (before, after)
    )
    estimate, se, lower, upper = (
        values.copy() for values in (found.estimate, found.se, found.lower, found.upper)
    )
    # A derived quantity that the relabelling leaves alone keeps the estimator's own value.
    kept = np.isclose(new, old, rtol=1e-12, atol=0)
    estimate[:, rows] = np.where(kept, estimate[:, rows], new)
    se[:, rows] = lower[:, rows] = upper[:, rows] = np.nan
    for j, i, sign in itertools.product(range(len(new)), range(len(old)), (1, -1)):
        match = np.isclose(new_step[j], sign * old_step[i], rtol=1e-4, atol=0)
        own, shift = rows[match], (new[j] - sign * old[i])[match]
        ends = sign * found.lower[i, own] + shift, sign * found.upper[i, own] + shift
        se[j, own], (lower[j, own], upper[j, own]) = found.se[i, own], ends[::sign]
    remarks = found.remarks | {
        row: "; ".join(filter(None, [found.remarks.get(row), REMARK])) for row in rows.tolist()
    }
    return replace(found, estimate=estimate, se=se, lower=lower, upper=upper, remarks=remarks)
