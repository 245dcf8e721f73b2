"""The form of a case. A module of cases has a dict of them: MODELS, ESTIMATORS or DEFECTS."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

Theta = dict[str, float]

#: The default tolerances of the five limits, as docs/method.md defines them.
LIMIT_TOLERANCES = {
    "consistency": 0.005,
    "unbiasedness": 0.005,
    "efficiency": 0.02,
    "normality": 0.03,
    "coverage": 0.015,
}


@dataclass(frozen=True)
class ModelCase:
    """A correct, identified model, on which the built-in MLE is verified."""

    model: Any
    thetas: list[Theta]
    #: The properties that truly fail, each with the reason that theory gives.
    violated: Mapping[str, str] = field(default_factory=dict)


def thetas(names: str, *rows: tuple[float, ...]) -> list[Theta]:
    return [dict(zip(names.split(), row, strict=True)) for row in rows]


@dataclass(frozen=True)
class EstimatorCase:
    """An efficient estimator that is not the MLE, so it has the five limits."""

    model: Any
    theta: Theta
    estimator: Any


class Kind(StrEnum):
    EVERY_SAMPLE = "on every sample"
    RARE = "rare"
    SMALL_N = "only at small n"
    LARGE_N = "only at large n"
    DERIVED = "in a derived quantity"
    STANDARD_ERRORS = "in standard errors"
    FAILURE = "raises or returns NaN"
    MODEL = "in the sampler or the density"
    #: `verify` promises these only a chance of 95%, so they are counted apart.
    ONE_IN_A_THOUSAND = "on 1 sample in 1,000"


@dataclass(frozen=True)
class Multiple:
    """A size: the discrepancy that theory gives for one limit, or a lower bound on it."""

    limit: str
    discrepancy: float

    @property
    def value(self) -> float:
        return float(abs(self.discrepancy) / LIMIT_TOLERANCES[self.limit])


@dataclass(frozen=True)
class Frequency:
    """A size: the share of samples that the fault touches, at the n that its name gives."""

    value: float


@dataclass(frozen=True)
class Defect:
    model: Any
    theta: Theta
    #: None for the built-in MLE, where the fault is in the model.
    estimator: Any
    kind: Kind
    #: The properties for which `holds` would be wrong, between spaces. Others may fail too.
    breaks: str
    size: Multiple | Frequency
