"""What the model predicts for any estimator at the true theta: bounds, influences and units."""

from __future__ import annotations

from functools import cache, cached_property

import numpy as np

from mlesim.arrays import Bools, Floats
from mlesim.checks.bands import NORMAL_IQR
from mlesim.distributions.base import Distribution
from mlesim.distributions.information import ScoreMoments, score_moments
from mlesim.inference.intervals import wald_multiplier
from mlesim.simulation.cell import ModelCell
from mlesim.simulation.estimates import Chunk
from mlesim.simulation.estimators import MaximumLikelihood
from mlesim.simulation.execution.scheduler import Scheduler
from mlesim.simulation.predictions import Prediction, prediction_for

LEVEL = 0.95
WALD_Z = wald_multiplier(LEVEL)
#: The first n at which a verdict on a limit may be given.
FIRST_N = 1600
#: The fits behind a quartile range, which they give to within a tenth.
_QUARTILE_REPLICATES = 128
#: The skewness and excess kurtosis that L may have. The first moves its cdf by 0.25 / 6 * 0.4.
MOST_SHAPE = 0.25
#: Up to this n, even a symmetric L may be far from normal, as on a coarse lattice.
SMALL_N = 100
#: From n = 100 to 1,600, errors fall by a factor of 4 at the usual rate, and of 16 at the rate 1/n
#: of the end of a support. This factor lies between.
_FAST_FACTOR = 7
#: An information that is off by this share moves a coverage of 95% by 0.001.
_MOST_NOISE = 0.01


class Reference:
    """With `trust_score` off, as for a faulty sampler, there are no bounds."""

    def __init__(
        self,
        model: Distribution,
        theta: Floats,
        seed: int,
        scheduler: Scheduler,
        trust_score: bool = True,
    ) -> None:
        self.model, self.theta, self.trust_score = model, theta, trust_score
        self._seed, self._scheduler = seed, scheduler
        self.truth = dict(
            zip(model.names, model.quantities(theta[:, None])[:, 0].tolist(), strict=True)
        )
        self.moments, self.normal_from = cache(self._moments), cache(self._normal_from)
        self.unit, self._predicted = cache(self._unit), cache(self._prediction)
        self._mle: dict[int, Chunk] = {}

    def cell(self, n: int) -> ModelCell:
        return ModelCell(self.model, self.theta, n, self._seed)

    def errors(self, name: str, estimates: Floats) -> Floats:
        return self.model.domain(name).difference(estimates, self.truth[name])

    def edge_distance(self, name: str) -> float:
        """Infinite for a finite set, whose ends are members like any other."""
        domain = self.model.domain(name)
        return np.inf if domain.discrete else float(domain.edge_distance(self.truth[name]))

    @property
    def on_edge(self) -> list[str]:
        return [name for name in self.model.params if self.edge_distance(name) == 0]

    # The score.

    def _moments(self, n: int) -> ScoreMoments:
        return score_moments(self.model, self.theta, n)

    @cached_property
    def regular(self) -> Bools:
        """The parameters whose score may be used.

        Their bound takes the others as known. That is fair only if those converge clearly faster.
        """
        regular = self.moments(FIRST_N).regular & self.trust_score
        others = [name for name, kept in zip(self.model.params, regular, strict=True) if not kept]
        return regular & bool(regular.any() and all(map(self._converges_fast, others)))

    def _converges_fast(self, name: str) -> bool:
        return (
            self.model.domain(name).discrete
            or self.mle_sd(name, FIRST_N) <= self.mle_sd(name, SMALL_N) / _FAST_FACTOR
        )

    @cached_property
    def singular(self) -> list[str]:
        """The parameters of a direction in which the information is 0, and the MLE slow.

        A parameter that only moves the support has a score of 0 too, but its MLE is fast.
        """
        if not self.trust_score:
            return []
        moments = self.moments(FIRST_N)
        rows = zip(self.model.params, moments.null_directions, moments.regular, strict=True)
        return [
            name
            for name, involved, regular in rows
            if involved.any() and (regular or not self._converges_fast(name))
        ]

    @property
    def score_units(self) -> Floats | None:
        return self.moments(FIRST_N).units if self.regular.any() else None

    def _prediction(self, n: int) -> Prediction:
        return prediction_for(self.cell(n).source, n, self.score_units)

    def bound(self, name: str, n: int) -> float:
        """The Cramér-Rao standard deviation, or NaN if there is none."""
        row = self.model.names.index(name)
        return float(self._predicted(n).bound[row]) if self.regular.any() else np.nan

    def first_order_bias(self, name: str, n: int) -> float:
        row = self.model.names.index(name)
        return float(self._predicted(n).bias[row]) if self.regular.any() else np.nan

    def has_bound(self, name: str) -> bool:
        return not np.isnan(self.bound(name, FIRST_N))

    def loadings(self, name: str, n: int) -> Floats:
        """What turns a sample's score, in `score_units`, into the influence on `name`."""
        loadings: Floats = self._predicted(n).weights[self.model.names.index(name)]
        return loadings

    def is_noisy(self, n: int) -> bool:
        """Whether the information is simulated, and too coarsely to stand for the true one."""
        return self.moments(n).noise > _MOST_NOISE

    def _normal_from(self, j: int, n: int) -> float:
        """The n from which the influence on a parameter has about a normal law's shape."""
        moments = self.moments(n)
        skewness, kurtosis = moments.skewness[j], moments.kurtosis[j]
        return float(np.fmax((skewness / MOST_SHAPE) ** 2, abs(kurtosis) / MOST_SHAPE))

    def is_normal(self, n: int) -> bool:
        """Whether L may be taken for normal."""
        regular = np.flatnonzero(self.regular).tolist()
        return n > SMALL_N and not any(self.normal_from(j, n) > n for j in regular)

    # The built-in MLE.

    def mle(self, n: int, count: int) -> Chunk:
        """Its fits to the first replicates at n. No sample is fitted twice."""
        start = self._mle[n].count if n in self._mle else 0
        if count > start:
            moments, estimators = self.moments(FIRST_N), {"mle": MaximumLikelihood().at(self.model)}
            units = moments.units if moments.regular.any() else None
            chunk = self._scheduler.run(self.cell(n), estimators, start, count, LEVEL, units)
            self._mle[n] = Chunk.join([self._mle[n], chunk]) if start else chunk
        return self._mle[n].take(np.arange(count))

    def mle_errors(self, name: str, n: int) -> Floats:
        """NaN where a fit failed."""
        found = self.mle(n, _QUARTILE_REPLICATES).estimates["mle"]
        estimates = found.rows_for("estimate", [name])[0]
        return self.errors(
            name, np.where(found.success & np.isfinite(estimates), estimates, np.nan)
        )

    def mle_sd(self, name: str, n: int) -> float:
        """Its standard deviation, from its quartiles. NaN if it mostly fails."""
        errors = self.mle_errors(name, n)
        if np.isnan(errors).mean() > 0.5:
            return np.nan
        return float(np.ptp(np.nanquantile(errors, [0.25, 0.75]))) / NORMAL_IQR

    def _unit(self, name: str) -> float:
        """u: one observation's standard deviation, or the distance to an edge if that is less."""
        domain, true = self.model.domain(name), self.truth[name]
        if domain.values is not None:
            return min((abs(value - true) for value in domain.values if value != true), default=1.0)
        if self.has_bound(name):
            sd = self.bound(name, FIRST_N) * FIRST_N**0.5
        else:
            sds = (self.mle_sd(name, n) * n**0.5 for n in (25, SMALL_N, FIRST_N))
            sd = next((sd for sd in sds if sd > 0), abs(true) or 1.0)
        return min(sd, self.edge_distance(name) or np.inf)
