"""What the model predicts for any estimator at the true theta: bounds, influences and units."""

from __future__ import annotations

from functools import cache, cached_property

import numpy as np

from mlesim.arrays import Bools, Floats
from mlesim.checks.bands import NORMAL_IQR
from mlesim.fitting.intervals import wald_multiplier
from mlesim.models.base import BaseModel
from mlesim.models.information import ScoreMoments, score_moments
from mlesim.simulation.estimates import Chunk
from mlesim.simulation.estimators import MaximumLikelihood
from mlesim.simulation.runner import Cell, Runner
from mlesim.simulation.theory import Prediction, prediction_for

LEVEL = 0.95
WALD_Z = wald_multiplier(LEVEL)
#: The first n at which a verdict on a limit may be given.
FIRST_N = 1600
PILOT_REPLICATES = 128
#: The skewness and excess kurtosis that L may have. The first moves its cdf by 0.25 / 6 * 0.4.
MOST_SHAPE = 0.25
#: Up to this n, even a symmetric L may be far from normal, as on a coarse lattice.
_SMALL_N = 100
#: Scores that stand for L's own law give a share to within 0.004. They lie past any estimator's.
_REFERENCE = range(2**40, 2**40 + 16_384)


class Theory:
    """With `trust_score` off, as for a faulty sampler, there are no bounds."""

    def __init__(
        self, model: BaseModel, theta: Floats, seed: int, runner: Runner, trust_score: bool = True
    ) -> None:
        self.model, self.theta, self.trust_score = model, theta, trust_score
        self._seed, self._runner = seed, runner
        self.truth = dict(
            zip(model.names, model.quantities(theta[:, None])[:, 0].tolist(), strict=True)
        )
        self.moments, self.pilot = cache(self._moments), cache(self._pilot)
        self.unit, self._predicted = cache(self._unit), cache(self._prediction)
        self.reference_scores = cache(self._reference_scores)

    def cell(self, n: int) -> Cell:
        return Cell(self.model, self.theta, n, self._seed)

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

        Their bound takes the others as known. That is fair only if those converge clearly faster:
        from n = 100 to 1,600 the usual rate gains a factor of 4, and a moving wall one of 16.
        """
        regular = self.moments(FIRST_N).regular & self.trust_score
        others = [name for name, kept in zip(self.model.params, regular, strict=True) if not kept]
        if regular.any() and others:
            walls = [name for name in others if not self.model.domain(name).discrete]
            fast = [self.spread(name, FIRST_N) <= self.spread(name, 100) / 7 for name in walls]
            return regular & all(fast)
        return regular

    @property
    def score_units(self) -> Floats | None:
        return self.moments(FIRST_N).units if self.regular.any() else None

    def _prediction(self, n: int) -> Prediction:
        return prediction_for(self.cell(n), self.score_units)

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
        """Whether the information is a simulated variance, with no curvature to confirm it."""
        moments = self.moments(n)
        pairs = np.ix_(self.regular, self.regular)
        return not (
            moments.exact or np.allclose(moments.information[pairs], moments.curvature[pairs])
        )

    def normal_from(self, j: int, n: int) -> float:
        """The n from which the influence on a parameter has about a normal law's shape."""
        moments = self.moments(n)
        skewness, kurtosis = moments.skewness[j], moments.kurtosis[j]
        return float(np.fmax((skewness / MOST_SHAPE) ** 2, abs(kurtosis) / MOST_SHAPE))

    def is_normal(self, n: int) -> bool:
        """Whether L may be taken for normal."""
        regular = np.flatnonzero(self.regular).tolist()
        return n > _SMALL_N and not any(self.normal_from(j, n) > n for j in regular)

    def _reference_scores(self, n: int) -> Floats | None:
        """Many more samples' scores, where they are cheap. They need no fits."""
        if n > _SMALL_N or not self.model.path.compiled or self.is_noisy(n):
            return None
        span = _REFERENCE.start, _REFERENCE.stop
        return self._runner.run(self.cell(n), {}, *span, LEVEL, self.score_units).score

    # The built-in MLE, as a yardstick where the score is none.

    def _pilot(self, n: int) -> Chunk:
        estimators = {"mle": MaximumLikelihood()}
        return self._runner.run(self.cell(n), estimators, 0, PILOT_REPLICATES, LEVEL)

    def pilot_errors(self, name: str, n: int) -> Floats:
        """NaN where a fit failed."""
        found = self.pilot(n).estimates["mle"]
        estimates = found.rows_for("estimate", [name])[0]
        return self.errors(
            name, np.where(found.success & np.isfinite(estimates), estimates, np.nan)
        )

    def spread(self, name: str, n: int) -> float:
        """The built-in MLE's standard deviation, from its quartiles. NaN if it mostly fails."""
        errors = self.pilot_errors(name, n)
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
            sds = (self.spread(name, n) * n**0.5 for n in (25, 100, FIRST_N))
            sd = next((sd for sd in sds if sd > 0), abs(true) or 1.0)
        return min(sd, self.edge_distance(name) or np.inf)
