"""Expectations from simulated data, for vectors, for dependent rows and for groups."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from mlesim.arrays import Bools, Floats, Ints
from mlesim.distributions.expectations.base import Expected, inverse_root
from mlesim.distributions.expectations.one_at_a_time import OneAtATime
from mlesim.distributions.likelihood import Likelihood
from mlesim.distributions.samples import Samples

if TYPE_CHECKING:
    from mlesim.distributions.base import Distribution

#: Single rows to draw, or rows in all of some whole samples. Either leaves an error of about 2% in
#: the bias, or less.
_ROWS, _ROWS_OF_SAMPLES, _FEWEST_SAMPLES, _MOST_SAMPLES = 8192, 200_000, 256, 2048
#: Standard errors that Monte Carlo noise exceeds with a probability of 6e-7.
_NOISE = 5
#: In standard errors, the step of the second differences of the score, which may itself come from
#: differences.
_STEP, _STEP_OVER_DIFFERENCES = 1e-3, 0.05


class Simulated(OneAtATime):
    """The score, whose mean is 0, is a control variate. In an exponential family, of any
    parameters, that removes all the noise.
    """

    def __init__(self, model: Distribution, samples: Samples, *, rows_alike: bool = False) -> None:
        """If the rows are independent and alike, single ones are drawn instead of whole samples."""
        super().__init__(model, samples)
        self._size = 1 if rows_alike else samples.total
        whole = np.clip(_ROWS_OF_SAMPLES // self._size, _FEWEST_SAMPLES, _MOST_SAMPLES)
        self._count = _ROWS if rows_alike else int(whole)

    def _likelihoods(self, model: Distribution, theta: Floats) -> Iterator[Likelihood]:
        """Of the same draws each time, in blocks that fit in memory."""
        rng, block = np.random.default_rng(0), max(1, _ROWS_OF_SAMPLES // self._size)
        for first in range(0, self._count, block):
            drawn = model.draw(rng, theta, min(block, self._count - first), self._size)
            yield self._model.likelihood(drawn)

    def _one(self, theta: Floats, units: Floats, row: Ints) -> Expected:
        model = self._given(row)
        found = [
            likelihood.derivatives(*_across(likelihood, theta, units))[1:]
            for likelihood in self._likelihoods(model, theta)
        ]
        score, hessian = (np.concatenate(parts, axis=-1) for parts in zip(*found, strict=True))
        mean, centred = score.mean(axis=1), score - score.mean(axis=1, keepdims=True)
        whitening = inverse_root((centred @ centred.T)[..., None])[..., 0]
        slopes = whitening @ (whitening.T @ centred)  # Times values, their regression on the score.
        weights = 1 / self._count - mean @ slopes
        repeats = self._samples.total / self._size
        root = inverse_root(-repeats * (hessian @ weights)[..., None])[..., 0]
        if not np.isfinite(root).all():
            return Expected.unknown(len(theta), 1)
        # By Bartlett's third identity, from the third derivatives and the covariance of H and U.
        bends = [_bends(one, theta, units, root) for one in self._likelihoods(model, theta)]
        adjustment = -repeats * (np.hstack(bends) @ weights) / 2
        adjustment -= (hessian * slopes[:, None]).sum(axis=(0, 2))
        has_mean_zero = _is_about_zero(score)
        return Expected(
            root[..., None],
            adjustment[:, None],
            -2 * np.log(np.diag(root) * units).sum(keepdims=True),
            has_mean_zero,
            has_mean_zero & _is_about_zero(score**2 + np.diagonal(hessian).T),
        )


def _across(likelihood: Likelihood, theta: Floats, units: Floats) -> tuple[Floats, Floats]:
    return np.outer(theta, np.ones(likelihood.count)), np.outer(units, np.ones(likelihood.count))


def _bends(likelihood: Likelihood, theta: Floats, units: Floats, axes: Floats) -> Floats:
    """The second derivatives of each sample's score, summed over the columns of `axes`."""
    step = _STEP if likelihood.analytic else _STEP_OVER_DIFFERENCES
    centre = likelihood.score(*_across(likelihood, theta, units))
    differences = (
        likelihood.score(*_across(likelihood, theta + side * step * axis * units, units)) - centre
        for axis in axes.T
        for side in (1, -1)
    )
    return np.asarray(sum(differences) / step**2)


def _is_about_zero(values: Floats) -> Bools:
    """Whether every row's mean may be 0, as an array of one."""
    error = values.std(axis=1) / np.sqrt(values.shape[1])
    return np.asarray((np.abs(values.mean(axis=1)) <= _NOISE * error).all(keepdims=True))
