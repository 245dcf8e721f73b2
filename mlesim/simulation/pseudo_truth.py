"""What theory says of a wrong model: the limit theta* of its MLE, and its spread about that."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mlesim.arrays import Floats
from mlesim.distributions import Distribution, Samples
from mlesim.simulation.estimators.conversion import batches_for
from mlesim.simulation.predictions import Prediction
from mlesim.simulation.sources import DataSource, ModelSource


@dataclass(frozen=True, eq=False)
class PseudoTruth:
    """Moments are per unit of n, with respect to theta / units. They are NaN unless `regular`."""

    model: Distribution
    theta: Floats
    #: The Monte Carlo standard error of each of the model's names.
    error: Floats
    units: Floats
    #: A = -E[Hessian], and B = var(U).
    sensitivity: Floats
    variability: Floats
    #: Of one observation's influence A^-1 U. The kurtosis is the excess over 3.
    skewness: Floats
    kurtosis: Floats
    #: Whether these come from quadrature, and not from simulation.
    exact: bool
    #: The relative standard error of a simulated B.
    noise: float = 0.0

    @staticmethod
    def irregular(model: Distribution, theta: Floats, error: Floats, exact: bool) -> PseudoTruth:
        square, line = np.full((len(theta), len(theta)), np.nan), np.full(len(theta), np.nan)
        units = np.ones(len(theta))
        return PseudoTruth(model, theta, error, units, square, square, line, line, exact)

    @property
    def regular(self) -> bool:
        """False on an edge, at an end of the support, or if the score has no variance."""
        return bool(np.isfinite(self.variability).all())

    @cached_property
    def values(self) -> dict[str, float]:
        quantities = self.model.quantities(self.theta[:, None])[:, 0]
        return dict(zip(self.model.names, quantities.tolist(), strict=True))

    @property
    def errors(self) -> dict[str, float]:
        return dict(zip(self.model.names, self.error.tolist(), strict=True))

    @cached_property
    def _loadings(self) -> Floats:
        """J A^-1, which turns one observation's score into its influence on each name."""
        if not self.regular:
            return np.full((len(self.model.names), len(self.theta)), np.nan)
        slopes = self.model.jacobian(self.theta[:, None], self.units[:, None])[:, :, 0]
        return np.asarray(np.linalg.solve(self.sensitivity, slopes.T).T, dtype=float)

    def prediction(self, n: int) -> Prediction:
        """Its `bound` is the sandwich's standard deviation, from A^-1 B A^-1."""
        bias = np.full(len(self.model.names), np.nan)
        variances = ((self._loadings @ self.variability) * self._loadings).sum(axis=1)
        return Prediction(np.sqrt(variances / n), bias, self.units, self._loadings / n)

    def scored(self, source: DataSource) -> DataSource:
        """`source`, whose samples get the fitted model's log-likelihood and score at theta*."""
        code, *scenario = source.arguments()
        return _ScoredSource((type(source), code, self.model), self.theta, *scenario)


class _ScoredSource(DataSource):
    def __init__(self, code: tuple[Any, Any, Distribution], theta: Floats, *scenario: Any) -> None:
        kind, own_code, fitted = code
        self._source: DataSource = kind(own_code, *scenario)
        self._fitted, self._arguments = ModelSource(fitted, theta), (code, theta, *scenario)
        self.model, self.variant = self._source.model, self._source.variant

    def draw(self, rng: np.random.Generator, replicates: int, n: int) -> Samples:
        return self._source.draw(rng, replicates, n)

    name = property(lambda self: self._source.name)
    values = property(lambda self: self._source.values)
    truth = property(lambda self: self._source.truth)
    min_block = property(lambda self: self._source.min_block)
    unit_size = property(lambda self: self._source.unit_size)
    max_block = property(lambda self: self._source.max_block)
    scenario = property(lambda self: self._source.scenario)
    compiled = property(lambda self: self._source.compiled)
    support = property(lambda self: self._source.support)

    def arguments(self) -> tuple[Any, ...]:
        return self._arguments

    def with_likelihood(self) -> ModelSource | None:
        return self._source.with_likelihood()

    def loglik_and_score(
        self, samples: Samples, units: Floats | None = None
    ) -> tuple[Floats, Floats | None]:
        """NaN for a sample that the fitted model cannot read."""
        loglik = np.full(samples.count, np.nan)
        score = np.full((len(self._fitted.theta), samples.count), np.nan)
        for rows, batch in batches_for(self._fitted.model, samples).readable:
            loglik[rows], own = self._fitted.loglik_and_score(batch, units)
            score[:, rows] = own
        return loglik, None if units is None else score
