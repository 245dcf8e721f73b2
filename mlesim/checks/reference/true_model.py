"""The reference for an estimator of the model that drew the data: the Cramér-Rao bound."""

from __future__ import annotations

from dataclasses import replace
from functools import cache, cached_property

from mlesim.arrays import Bools, Floats
from mlesim.checks.reference.base import FIRST_N, SMALL_N
from mlesim.checks.reference.likelihood import InfluenceShape, LikelihoodReference
from mlesim.distributions.information import ScoreMoments, score_moments
from mlesim.simulation.estimates import Chunk
from mlesim.simulation.estimators import Estimator
from mlesim.simulation.execution.scheduler import Scheduler
from mlesim.simulation.predictions import Prediction, prediction_for
from mlesim.simulation.sources import ModelSource

#: From n = 100 to 1,600, errors fall by a factor of 4 at the usual rate, and of 16 at the rate 1/n
#: of the end of a support. This factor lies between.
_FAST_FACTOR = 7


class TrueModelReference(LikelihoodReference):
    """With `trusts_score` off, as for a faulty sampler, there are no bounds."""

    source: ModelSource
    lacks_bound = None

    def __init__(
        self,
        source: ModelSource,
        estimator: Estimator,
        seed: int,
        scheduler: Scheduler,
        trusts_score: bool = True,
    ) -> None:
        targets = {name: source.truth[name] for name in source.model.names}
        super().__init__(source, estimator, targets, seed, scheduler)
        self.trusts_score, self._moments = trusts_score, cache(self._score_moments)

    def _score_moments(self, n: int) -> ScoreMoments:
        return score_moments(self.source.model, self.theta, n)

    def _prediction(self, n: int) -> Prediction:
        return prediction_for(self.source, n, self.score_units)

    def _shape(self, n: int) -> InfluenceShape:
        moments = self._moments(n)
        return InfluenceShape(moments.skewness, moments.kurtosis, moments.exact, moments.noise)

    @cached_property
    def regular(self) -> Bools:
        """Their bound takes the others as known. That is fair only if those converge faster."""
        regular = self._moments(FIRST_N).regular & self.trusts_score
        others = [name for name, kept in zip(self.model.params, regular, strict=True) if not kept]
        return regular & bool(regular.any() and all(map(self._converges_fast, others)))

    def _converges_fast(self, name: str) -> bool:
        return (
            self.model.domain(name).discrete
            or self.mle_sd(name, FIRST_N) <= self.mle_sd(name, SMALL_N) / _FAST_FACTOR
        )

    def is_irregular(self, name: str) -> bool:
        return self.trusts_score and not (self.has_bound(name) or self.regular.all())

    @cached_property
    def singular(self) -> list[str]:
        """A parameter that only moves the support has a score of 0 too, but its MLE is fast."""
        if not self.trusts_score:
            return []
        moments = self._moments(FIRST_N)
        rows = zip(self.model.params, moments.null_directions, moments.regular, strict=True)
        return [
            name
            for name, involved, regular in rows
            if involved.any() and (regular or not self._converges_fast(name))
        ]

    @property
    def score_units(self) -> Floats | None:
        return self._moments(FIRST_N).units if self.regular.any() else None

    @property
    def _mle_score_units(self) -> Floats | None:
        """The MLE's fits help to decide what is `regular`, so they cannot wait for that."""
        moments = self._moments(FIRST_N)
        return moments.units if moments.regular.any() else None

    def replicates(
        self, key: str, estimator: Estimator, n: int, had: Chunk | None, stop: int
    ) -> Chunk:
        chunk = super().replicates(key, estimator, n, had, stop)
        return replace(chunk, score=None) if self.score_units is None else chunk
