"""What the checks of one verification share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from mlesim.arrays import Floats
from mlesim.checks.budget import Budget
from mlesim.checks.call import Call
from mlesim.checks.exact.criterion import Criterion, Objective
from mlesim.checks.exact.model_validity import ModelValidity, examine
from mlesim.checks.reference import (
    NO_LIKELIHOOD,
    SMALL_N,
    WRONG_MODEL,
    Reference,
    TrueModelReference,
    WrongModelReference,
)
from mlesim.checks.sequential.ladder import Ladder
from mlesim.checks.verdicts import Finding, Verdict
from mlesim.distributions.base import Distribution
from mlesim.distributions.domains import real
from mlesim.distributions.parameters import Parameterized
from mlesim.simulation.cell import Cell
from mlesim.simulation.estimators import Estimator
from mlesim.simulation.execution.scheduler import Scheduler
from mlesim.simulation.sources import DataSource, ModelSource
from mlesim.simulation.targets import PSEUDO_TRUE, Targets


@dataclass(eq=False)
class Case:
    """An estimator on the data of one scenario."""

    source: DataSource
    targets: Targets
    estimator: Estimator
    seed: int
    alpha: float
    budget: Budget
    objective: Objective | None
    #: How the user called `verify`, for the lines that reproduce a finding.
    call: Call
    #: Whether limits will be judged too, for which the exact checks must leave most of the budget.
    has_limits: bool
    scheduler: Scheduler
    #: What an exact check keeps for its second look, by its name.
    memo: dict[str, Any] = field(default_factory=dict)

    @property
    def alpha_each(self) -> float:
        """Noise can mislead the examination of the model and the limits, which get half each."""
        return self.alpha / 2

    @property
    def _true(self) -> ModelSource:
        true = self.source.with_likelihood()
        assert true is not None
        return true

    @property
    def model(self) -> Distribution:
        """The model that drew the data, for the checks that apply only where there is one."""
        return self._true.model

    @property
    def theta(self) -> Floats:
        return self._true.theta

    @cached_property
    def validity(self) -> ModelValidity:
        """Examined whether or not `model` is asked for, since the other checks rest on it."""
        if self.source.with_likelihood() is None:
            Cell(self.source, max(SMALL_N, self.budget.min_n), self.seed).sampler_checksum()
            return ModelValidity()
        return examine(self.model, self.theta, self.seed, self.alpha_each)

    @cached_property
    def ladder(self) -> Ladder:
        return Ladder(self._reference(), self.estimator, self.budget)

    def _reference(self) -> Reference:
        source, targets, fitted = self.source, self.targets, self.estimator.fitted_model
        true, trusts_score = source.with_likelihood(), self.validity.score_is_valid
        if true is not None and not targets.misspecified:
            return TrueModelReference(true, self.estimator, self.seed, self.scheduler, trusts_score)
        # Finding theta* from a generator's data is slow, so it is done only for a target.
        pseudo = targets.pseudo if true or PSEUDO_TRUE in targets.kinds.values() else None
        if pseudo is not None and np.isfinite(pseudo.theta).all():
            shared = self.seed, self.scheduler
            return WrongModelReference(source, self.estimator, targets, pseudo, *shared)
        estimands = fitted or Parameterized(dict.fromkeys(targets.values, real), name=source.name)
        return Reference(source, estimands, targets.values, self.seed, self.scheduler)

    @cached_property
    def criterion(self) -> Criterion:
        """What `maximum` and `invariance` hold the estimator to."""
        reference = self.ladder.reference
        sample = reference.cell(max(SMALL_N, self.budget.min_n)).samples(0, 1)
        if self.objective is None:
            return Criterion.of_likelihood(self.estimator, reference.theta, sample)
        return Criterion.of_objective(self.objective, reference.model, reference.theta, sample)

    @property
    def exact_share(self) -> float:
        """Of the budget, for one batch of an exact check."""
        return 1 / 16 if self.has_limits else 1 / 4


class Check(ABC):
    name: ClassVar[str]
    claim: ClassVar[str]
    #: Whether it gates when the user does not name the properties.
    gates: ClassVar[bool] = True
    #: Whether it still does for an estimator that maximises an objective of the user's.
    gates_with_objective: ClassVar[bool] = True
    #: The default tolerance, if a user may set one.
    tolerance: ClassVar[float | None] = None

    def gates_by_default(self, has_objective: bool) -> bool:
        return self.gates and (self.gates_with_objective or not has_objective)

    def inapplicable(self, brief: str, reason: str = "") -> Finding:
        """`brief` is a clause, which serves as the reason if there is no other."""
        reason = reason or f"{brief[0].upper()}{brief[1:]}."
        return self.finding(Verdict.not_applicable, reason, brief=brief)

    def finding(self, verdict: Verdict, reason: str, **evidence: Any) -> Finding:
        return Finding(self.name, verdict, reason, self.claim, **evidence)


class ExactCheck(Check):
    """A property that single data sets can refute."""

    def excuse(self, case: Case) -> Finding | None:
        """The finding if it does not apply. By default it needs an estimator of the true model."""
        if case.source.with_likelihood() is None:
            return self.inapplicable(NO_LIKELIHOOD)
        return self.inapplicable(WRONG_MODEL) if case.targets.misspecified else None

    @abstractmethod
    def judge(self, case: Case, tolerance: float) -> Finding: ...

    def second_look(self, case: Case, tolerance: float) -> Finding | None:
        """The finding anew, in the light of the fits that other checks have added since `judge`."""
        return None
