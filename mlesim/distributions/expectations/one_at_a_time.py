"""Expectations for any model, one sample at a time, in some milliseconds each."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from mlesim.arrays import Floats, Ints
from mlesim.distributions.expectations.base import Expectations, Expected, inverse_root
from mlesim.distributions.information.moments import score_distribution
from mlesim.distributions.samples import Samples

if TYPE_CHECKING:
    from mlesim.distributions.base import Distribution

#: In standard errors. Simulated counts change in steps as theta moves, and so do their moments.
_PRECISION = 1e-3


class OneAtATime(Expectations):
    precision = _PRECISION

    def __init__(self, model: Distribution, samples: Samples) -> None:
        self._model, self._samples = model, samples

    def at(self, theta: Floats, units: Floats, rows: Ints) -> Expected:
        result = Expected.unknown(*theta.shape)
        for k in np.flatnonzero(np.isfinite(theta).all(axis=0)).tolist():
            result.put(slice(k, k + 1), self._one(theta[:, k], units[:, k], rows[k : k + 1]))
        return result

    def _given(self, row: Ints) -> Distribution:
        """A copy, so that what it remembers about one theta is freed again."""
        return self._model.given(self._samples.take(row)).fix().prepared()

    def _one(self, theta: Floats, units: Floats, row: Ints) -> Expected:
        model, n = self._given(row), self._samples.total
        scores = score_distribution(model, theta, n)
        if scores is None or len(scores.basis) < len(theta):  # A `choice` has no score.
            return Expected.unknown(len(theta), 1)
        root = inverse_root(n * scores.information[..., None])[..., 0]
        basis = scores.basis / units[:, None]
        centred = bool(scores.regular.all())
        regular = centred and bool(scores.has_third_moment.all()) and scores.smooth
        term = np.full(len(theta), np.nan)
        if regular:
            term = scores.bias_term(n * root @ root.T) / 2
        return Expected(
            (basis @ root)[..., None],
            np.linalg.solve(basis.T, term)[:, None],
            -2 * np.array([np.linalg.slogdet(scores.basis)[1] + np.log(np.diag(root)).sum()]),
            np.array([centred]),
            np.array([regular]),
        )
