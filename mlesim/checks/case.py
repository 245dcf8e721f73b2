"""What the checks of one verification share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

from mlesim.arrays import Floats
from mlesim.checks.budget import Budget
from mlesim.checks.exact.model_validity import ModelValidity, examine
from mlesim.checks.reference import Reference
from mlesim.checks.sequential.ladder import Ladder
from mlesim.checks.verdicts import Finding, Verdict
from mlesim.distributions.base import Distribution
from mlesim.simulation.estimators import Estimator
from mlesim.simulation.execution.scheduler import Scheduler


@dataclass(eq=False)
class Case:
    """An estimator on a prepared model at one theta."""

    model: Distribution
    theta: Floats
    estimator: Estimator
    seed: int
    alpha: float
    budget: Budget
    max_n: int | None
    #: Whether limits will be judged too, for which the exact checks must leave most of the budget.
    has_limits: bool
    scheduler: Scheduler
    #: What an exact check keeps for its second look, by its name.
    memo: dict[str, Any] = field(default_factory=dict)

    @property
    def alpha_each(self) -> float:
        """Noise can mislead the examination of the model and the limits, which get half each."""
        return self.alpha / 2

    @cached_property
    def validity(self) -> ModelValidity:
        """Examined whether or not `model` is asked for, since the other checks rest on it."""
        return examine(self.model, self.theta, self.seed, self.alpha_each)

    @cached_property
    def ladder(self) -> Ladder:
        theory = Reference(
            self.model, self.theta, self.seed, self.scheduler, self.validity.score_is_valid
        )
        return Ladder(theory, self.estimator, self.budget, self.scheduler)


class Check(ABC):
    name: ClassVar[str]
    claim: ClassVar[str]
    #: Whether it gates when the user does not name the properties.
    gates: ClassVar[bool] = True
    #: The default tolerance, if a user may set one.
    tolerance: ClassVar[float | None] = None

    def finding(self, verdict: Verdict, reason: str, **evidence: Any) -> Finding:
        return Finding(self.name, verdict, reason, self.claim, **evidence)


class ExactCheck(Check):
    """A property that single data sets can refute."""

    @abstractmethod
    def judge(self, case: Case, tolerance: float) -> Finding: ...

    def second_look(self, case: Case, tolerance: float) -> Finding | None:
        """The finding anew, in the light of the fits that the limits have added since `judge`."""
        return None
