"""Other values of theta that give the same distribution, found from the densities alone.

Two thetas count as equivalent if they give the same log-likelihood on each of a set of probe data
sets. Only isolated ones count: moving an estimate along a flat ridge would hide a real error.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mlesim.arrays import Bools, Floats, Ints
from mlesim.distributions.base import Distribution

# Single observations as probes: enough to hold some from a component with a weight of 1%.
_OBSERVATIONS = 256
# Log-likelihoods agree to this share of their size. Rounding leaves about 1e-14.
_SAME = 1e-10
# Finite differences leave errors of 1e-8 in the scores, so a weaker direction may be a flat one.
_WEAKEST_DIRECTION = 1e-6
# A bound on the numerical error of a solution, in units in which a probe has a score of 1.
_NEGLIGIBLE = 1e-4
_ITERATIONS, _STARTS, _COLUMNS_AT_ONCE = 60, 6, 1024
# Halfway from the truth to an ordinary estimate, the log-likelihoods have changed about half as
# much as at the estimate. Towards an equivalent theta they change and then change back, so a ratio
# above this starts a search.
_SUSPECT_RATIO = 0.95


@dataclass(frozen=True, eq=False)
class Equivalent:
    """A theta equivalent to the true one. `slope @ theta + offset` maps it to the true one."""

    theta: Floats
    slope: Floats
    offset: Floats
    #: Whether that map preserves the distribution everywhere, as a swap of labels does.
    linear: bool
    #: Sets of parameters that map among themselves, such as a mixture's means. Those that tell
    #: the two thetas apart best come first.
    keys: list[Ints]


class Equivalence:
    """Finds the equivalents of `truth`. `lengths` are the scales of the unbounded parameters."""

    def __init__(self, model: Distribution, truth: Floats, n: int, lengths: Floats) -> None:
        self.model, self.truth, self.found = model, truth, list[Equivalent]()
        self._domains = list(model.params.values())
        self._lengths = np.where([d.bounded for d in self._domains], 1.0, lengths)
        self._few = count = 2 * len(truth) + 16
        if model.family is model and not model.row_constants:  # Identically distributed rows.
            count, n = max(count, _OBSERVATIONS), 1
        elif model.has_rows:
            n = min(n, _OBSERVATIONS)
        self._likelihood = model.likelihood(model.draw(np.random.default_rng(0), truth, count, n))

    # The probes' log-likelihoods, (B, probes), and their scores, (B, probes, p).

    def _values(self, theta: Floats, probes: int | None = None) -> Floats:
        rows = self._likelihood.rows(None)[:probes]
        each = np.repeat(theta, len(rows), axis=1), np.tile(rows, theta.shape[1])
        return self._likelihood.value(*each).reshape(-1, len(rows))

    def _scores(self, theta: Floats) -> Floats:
        rows = self._likelihood.rows(None)
        at, units = (np.repeat(a, len(rows), axis=1) for a in (theta, self._units(theta)))
        scores = self._likelihood.score(at, units, np.tile(rows, theta.shape[1]))
        return np.nan_to_num(scores.T.reshape(-1, len(rows), len(theta)), posinf=0, neginf=0)

    def _units(self, theta: Floats) -> Floats:
        units = [domain.unit(values) for domain, values in zip(self._domains, theta, strict=True)]
        return np.array(units) * self._lengths[:, None]

    def _moved(self, theta: Floats, steps: Floats) -> Floats:
        parts = zip(self._domains, theta, steps * self._lengths[:, None], strict=True)
        return np.array([domain.move(values, step) for domain, values, step in parts])

    def errors(self, theta: Floats, origin: Floats | None = None) -> Floats:
        parts = zip(self._domains, theta, self.truth if origin is None else origin, strict=True)
        return np.array([domain.difference(values, true) for domain, values, true in parts])

    def allows(self, theta: Floats) -> Bools:
        inside = [d.contains(values) for d, values in zip(self._domains, theta, strict=True)]
        return np.asarray(np.all(inside, axis=0))

    @cached_property
    def scale(self) -> Floats:
        """The change in each parameter that moves a probe's log-likelihood by about 1."""
        truth = self.truth[:, None]
        sizes: Floats = np.sqrt((self._scores(truth)[0] ** 2).mean(axis=0))
        return self._units(truth)[:, 0] / sizes

    # Finding equivalents of the true theta.

    def search(self, estimates: Floats) -> bool:
        """Search from the `estimates` that seem to lie near an equivalent. True if one is new."""
        truth = self.truth[:, None]
        halfway = truth + self.errors(estimates) / 2
        values = self._values(np.hstack([truth, halfway, estimates]), self._few)
        there, here = np.linalg.norm(values[1:] - values[0], axis=1).reshape(2, -1)
        ratio = np.nan_to_num(there / here)
        suspects = [k for k in np.argsort(-ratio)[:_STARTS] if ratio[k] > _SUSPECT_RATIO]
        if not suspects or not self._is_identified_locally:
            return False
        known = len(self.found)
        solutions, solved = self._solve(estimates[:, suspects], self._values(truth))
        for theta in solutions[:, solved].T:
            others = np.transpose([self.truth, *(other.theta for other in self.found)])
            gaps = np.abs(self.errors(others, theta)) / self.scale[:, None]
            if gaps.max(axis=0).min() > _NEGLIGIBLE:
                self.found.append(self._equivalent(theta))
        return len(self.found) > known

    @cached_property
    def _is_identified_locally(self) -> bool:
        truth = self.truth[:, None]
        varied = len(np.unique(self._values(truth))) > len(truth)  # Else a match proves nothing.
        return varied and bool(_has_full_rank(self._scores(truth))[0])

    def _equivalent(self, theta: Floats) -> Equivalent:
        both, scale = np.column_stack([self.truth, theta]), self.scale
        here, there = self._scores(both) * (scale / self._units(both).T)[:, None]
        to_plain = scale[:, None] / scale
        slope = np.linalg.lstsq(here, there)[0] * to_plain
        # Whole numbers are made exact, so that a swap changes no digit and an edge stays an edge.
        whole = np.where(np.abs(slope) < _NEGLIGIBLE * to_plain, 0, np.rint(slope))
        slope = np.where(np.abs(slope - whole) < _NEGLIGIBLE * to_plain, whole, slope)
        offset = self.truth - slope @ theta
        offset = np.where(np.abs(offset - np.rint(offset)) < 1e-7 * scale, np.rint(offset), offset)
        nearby = self._moved(theta[:, None], np.sin(np.arange(1.0, len(theta) + 1))[:, None] / 50)
        linear = bool(self._confirmed(slope @ nearby + offset[:, None], nearby)[0])
        depends = np.linalg.matrix_power(np.eye(len(theta)) + (slope != 0), len(theta)) > 0
        sd = np.sqrt(np.diag(np.linalg.inv(here.T @ here)))
        gaps = np.abs(self.errors(theta[:, None])[:, 0]) / scale
        keys = [np.flatnonzero(key) for key in np.unique(depends, axis=0)]
        keys = [key for key in keys if gaps[key].max() > _NEGLIGIBLE]
        keys.sort(key=lambda key: -float(np.mean((gaps / sd)[key] ** 2)))
        return Equivalent(theta, slope, offset, linear, keys)

    # Equivalents of estimates.

    def image(self, equivalent: Equivalent, theta: Floats) -> Floats:
        """Each column of `theta`, under `equivalent`'s map; NaN if its distribution changes."""
        image = equivalent.slope @ theta + equivalent.offset[:, None]
        for start in range(0, theta.shape[1], _COLUMNS_AT_ONCE):
            own, source = (a[:, start : start + _COLUMNS_AT_ONCE] for a in (image, theta))
            if equivalent.linear:
                confirmed = self._confirmed(own, source)
            else:
                begin = np.where(self.allows(own), own, self.truth[:, None])
                own[:], confirmed = self._solve(begin, self._values(source))
            own[:, ~confirmed] = np.nan
        return image

    def _confirmed(self, image: Floats, theta: Floats) -> Bools:
        allowed = self.allows(image)
        return allowed & _same(self._values(np.where(allowed, image, theta)), self._values(theta))

    def _solve(self, start: Floats, target: Floats) -> tuple[Floats, Bools]:
        """Levenberg-Marquardt: thetas with the `target` log-likelihoods, and which converged."""
        theta, size = self._moved(start, np.zeros_like(start)), len(start)
        target = np.broadcast_to(target, (start.shape[1], target.shape[1]))
        misses, damping = self._values(theta) - target, np.full(len(target), 1e-3)
        active = np.flatnonzero(np.isfinite(misses).all(axis=1))
        for _ in range(_ITERATIONS):
            if not len(active):
                break
            scores, norms = _normalised(self._scores(theta[:, active]))
            gram = scores.mT @ scores + damping[active, None, None] * np.eye(size)
            steps = -np.linalg.solve(gram, scores.mT @ misses[active, :, None])[..., 0] / norms
            trial = self._moved(theta[:, active], steps.T)
            new = self._values(trial) - target[active]
            better = (new**2).sum(axis=1) < (misses[active] ** 2).sum(axis=1)
            theta[:, active[better]], misses[active[better]] = trial[:, better], new[better]
            damping[active] = np.maximum(damping[active] * np.where(better, 0.1, 10), 1e-14)
            # It ends where rounding allows no further gain, or where no step helps.
            exact = _same(misses[active] + target[active], target[active]) & ~better
            active = active[~exact & (damping[active] < 1e4)]
        solved = _same(misses + target, target)
        if solved.any():
            solved[solved] = _has_full_rank(self._scores(theta[:, solved]))
        return theta, solved


def _same(values: Floats, target: Floats) -> Bools:
    return np.asarray(np.isclose(values, target, rtol=_SAME, atol=_SAME).all(axis=1))


def _normalised(scores: Floats) -> tuple[Floats, Floats]:
    norms = np.linalg.norm(scores, axis=1)
    norms = np.where(norms > 0, norms, np.inf)
    return scores / norms[:, None], norms


def _has_full_rank(scores: Floats) -> Bools:
    return np.asarray(np.linalg.svdvals(_normalised(scores)[0])[:, -1] > _WEAKEST_DIRECTION)
