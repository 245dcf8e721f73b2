"""What a likelihood adds to a reference: the influence L of each sample, and the built-in MLE."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from mlesim.arrays import Bools, Floats
from mlesim.checks.reference.base import FIRST_N, LEVEL, SMALL_N, Reference, quartile_sd
from mlesim.simulation.estimates import Chunk
from mlesim.simulation.estimators import Estimator, MaximumLikelihood
from mlesim.simulation.execution.scheduler import Scheduler
from mlesim.simulation.predictions import Prediction
from mlesim.simulation.sources import DataSource

#: The built-in MLE's name in a study.
MLE_KEY = "mle"
#: The fits behind a quartile range, which they give to within a tenth.
_QUARTILE_REPLICATES = 128
#: As many as any verification goes on to use.
_LEAST_BATCH = 64
#: The skewness and excess kurtosis that L may have. The first moves its cdf by 0.25 / 6 * 0.4.
_MOST_SHAPE = 0.25
#: An information that is off by this share moves a coverage of 95% by 0.001.
_MOST_NOISE = 0.01
#: Log-likelihoods that differ by less are taken for equal.
_LOGLIK_ROUNDING = 1e-6


class InfluenceShape(NamedTuple):
    """Of one observation's influence on each parameter. The kurtosis is the excess over 3."""

    skewness: Floats
    kurtosis: Floats
    #: Whether these come from quadrature, and the relative error of a simulated information.
    exact: bool
    noise: float


class LikelihoodReference(Reference, ABC):
    def __init__(
        self,
        source: DataSource,
        estimator: Estimator,
        targets: Mapping[str, float],
        seed: int,
        scheduler: Scheduler,
    ) -> None:
        """The likelihood is that of the model which `estimator` fits."""
        model = estimator.fitted_model
        assert model is not None
        super().__init__(source, model, targets, seed, scheduler)
        # An estimator that is the MLE, with intervals that cost little, need not be fitted twice.
        own = estimator if isinstance(estimator, MaximumLikelihood) else MaximumLikelihood()
        is_mle = own is estimator and own.is_plain_mle and own.interval == "wald"
        self._mle_estimator = own if is_mle else MaximumLikelihood(model=own.model).at(source.model)
        self._mle: dict[int, Chunk] = {}
        self._predicted, self.shape = cache(self._prediction), cache(self._shape)

    @abstractmethod
    def _prediction(self, n: int) -> Prediction: ...

    @abstractmethod
    def _shape(self, n: int) -> InfluenceShape: ...

    def replicates(
        self, key: str, estimator: Estimator, n: int, had: Chunk | None, stop: int
    ) -> Chunk:
        if estimator is not self._mle_estimator:
            return super().replicates(key, estimator, n, had, stop)
        chunk = self.mle(n, stop)
        return replace(chunk, estimates={key: chunk.estimates[MLE_KEY]})

    def as_likely_as_target(self, chunk: Chunk) -> Bools:
        assert chunk.true_loglik is not None
        found = next(iter(chunk.estimates.values()))
        return found.loglik >= chunk.true_loglik - _LOGLIK_ROUNDING

    def _sd_of_one(self, name: str) -> float | None:
        if self.has_bound(name):
            return float(self.bound(name, FIRST_N) * FIRST_N**0.5)
        sds = (self.mle_sd(name, n) * n**0.5 for n in (25, SMALL_N, FIRST_N))
        return next((sd for sd in sds if sd > 0), None)

    # The score.

    def bound(self, name: str, n: int) -> float:
        row = self.model.names.index(name)
        return float(self._predicted(n).bound[row]) if self.regular.any() else np.nan

    def first_order_bias(self, name: str, n: int) -> float:
        row = self.model.names.index(name)
        return float(self._predicted(n).bias[row]) if self.regular.any() else np.nan

    def loadings(self, name: str, n: int) -> Floats:
        loadings: Floats = self._predicted(n).weights[self.model.names.index(name)]
        return loadings

    def is_noisy(self, n: int) -> bool:
        return self.shape(n).noise > _MOST_NOISE

    def normal_from(self, j: int, n: int) -> float:
        """The n from which the influence on a parameter has about a normal law's shape."""
        skewness, kurtosis = self.shape(n).skewness[j], self.shape(n).kurtosis[j]
        return float(np.fmax((skewness / _MOST_SHAPE) ** 2, abs(kurtosis) / _MOST_SHAPE))

    def is_normal(self, n: int) -> bool:
        regular = np.flatnonzero(self.regular).tolist()
        return n > SMALL_N and not any(self.normal_from(j, n) > n for j in regular)

    # The built-in MLE.

    @property
    def _mle_score_units(self) -> Floats | None:
        return self.score_units

    def mle(self, n: int, count: int) -> Chunk:
        """Its fits to the first replicates at n. No sample is fitted twice."""
        start = self._mle[n].count if n in self._mle else 0
        if count > start:
            # Small samples are asked for a few at a time, and a batch's cost is mostly fixed.
            is_cheap = n <= SMALL_N and self._mle_estimator.compiled
            stop = max(count, _LEAST_BATCH) if is_cheap else count
            estimators, units = {MLE_KEY: self._mle_estimator}, self._mle_score_units
            chunk = self._scheduler.run(self.cell(n), estimators, start, stop, LEVEL, units)
            self._mle[n] = Chunk.join([self._mle[n], chunk]) if start else chunk
        return self._mle[n].take(np.arange(count))

    def mle_errors(self, name: str, n: int) -> Floats:
        """NaN where a fit failed."""
        return self.errors_in(self.mle(n, _QUARTILE_REPLICATES).estimates[MLE_KEY], name)

    def mle_sd(self, name: str, n: int) -> float:
        """Its standard deviation, from its quartiles. NaN if it mostly fails."""
        return quartile_sd(self.mle_errors(name, n))
