"""The reference for the MLE of a model that did not draw the data.

It converges to the pseudo-true theta*. With A = -E[Hessian] and B = var(U) there, L = A^-1 U has a
mean of 0 and the sandwich's variance, A^-1 B A^-1.
"""

from __future__ import annotations

import numpy as np

from mlesim.arrays import Bools, Floats
from mlesim.checks.reference.base import FIRST_N, WRONG_MODEL
from mlesim.checks.reference.likelihood import InfluenceShape, LikelihoodReference
from mlesim.simulation.estimators import Estimator
from mlesim.simulation.execution.scheduler import Scheduler
from mlesim.simulation.predictions import Prediction
from mlesim.simulation.pseudo_truth import PseudoTruth
from mlesim.simulation.sources import DataSource
from mlesim.simulation.targets import PSEUDO_TRUE, Targets

#: In standard deviations of an estimate at n = 1,600, a gap between two values that no n can show.
_SAME_VALUE = 1e-4
#: A simulated theta* differs from a true value if it is this many of its standard errors away.
_TELLING_ERRORS = 4


class WrongModelReference(LikelihoodReference):
    lacks_bound = WRONG_MODEL

    def __init__(
        self,
        source: DataSource,
        estimator: Estimator,
        targets: Targets,
        pseudo: PseudoTruth,
        seed: int,
        scheduler: Scheduler,
    ) -> None:
        super().__init__(pseudo.scored(source), estimator, targets.values, seed, scheduler)
        self.theta, self._pseudo, self._targets = pseudo.theta, pseudo, targets
        self._edge_distances = self.model.edge_distances(pseudo.theta)

    def target_error(self, name: str) -> float:
        return self._targets.errors[name]

    def _prediction(self, n: int) -> Prediction:
        return self._pseudo.prediction(n)

    def _shape(self, n: int) -> InfluenceShape:
        pseudo = self._pseudo
        return InfluenceShape(pseudo.skewness, pseudo.kurtosis, pseudo.exact, pseudo.noise)

    @property
    def regular(self) -> Bools:
        return np.full(len(self.theta), self._pseudo.regular)

    @property
    def score_units(self) -> Floats | None:
        return self._pseudo.units if self._pseudo.regular else None

    def is_irregular(self, name: str) -> bool:
        return not self._pseudo.regular

    def bound(self, name: str, n: int) -> float:
        """L predicts the distance from theta*, so it is no use for a target that may be another."""
        is_pseudo_true = self._targets.kinds[name] == PSEUDO_TRUE
        agrees = self._pseudo.exact and not self._is_off_target(name)
        return super().bound(name, n) if is_pseudo_true or agrees else np.nan

    def _is_off_target(self, name: str) -> bool:
        gap = abs(float(self.errors(name, np.array(self._pseudo.values[name]))))
        rounding = np.nan_to_num(_SAME_VALUE * super().bound(name, FIRST_N))
        return bool(gap > rounding + _TELLING_ERRORS * self._pseudo.errors[name])

    def why_off_target(self, name: str) -> str:
        if not self._is_off_target(name):
            return ""
        return (
            "The fitted model is not the true one, and its MLE converges to the pseudo-true "
            f"{name} = {self._pseudo.values[name]:.6g}. To judge against that, pass "
            'target="pseudo_true".'
        )
