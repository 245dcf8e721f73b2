"""The answer to "can I trust this fit at my n?"."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from mlesim.checks.evidence import Curve
from mlesim.results import Result, plain

if TYPE_CHECKING:
    import pandas as pd

    from mlesim.distributions.base import Distribution
    from mlesim.simulation import Study


@dataclass(frozen=True)
class BiasAtN:
    name: str
    estimate: float
    bias: float
    mcse: float
    #: The standard deviation of the estimates.
    sd: float
    within_tolerance: bool
    #: About the n from which it is within tolerance; None if that is past the largest n tried.
    enough_n: int | None
    #: The median error, and a standard deviation that outliers do not inflate.
    median_bias: float
    robust_sd: float


@dataclass(frozen=True)
class IntervalAtN:
    name: str
    #: "wald" or "profile".
    method: str
    coverage: float
    mcse: float
    #: The shares of intervals that lie wholly below, and wholly above, the true value.
    too_low: float
    too_high: float
    within_tolerance: bool
    enough_n: int | None


@dataclass(frozen=True, eq=False, repr=False)
class FiniteSampleCheck(Result):
    model: Distribution
    theta: dict[str, float]
    n: int
    level: float
    replicates: int
    seed: int
    failure_rate: float
    bias: tuple[BiasAtN, ...]
    intervals: tuple[IntervalAtN, ...]
    #: The answer in plain words, a paragraph for each quantity.
    advice: tuple[str, ...]
    #: By name and n: `bias` (over the robust sd), `coverage_wald` and `coverage_profile`.
    curves: tuple[Curve, ...]
    #: The simulation, with the estimators "wald" and "profile".
    study: Study

    @property
    def title(self) -> str:
        return f"Can the {self.model.name} fit be trusted at n = {self.n:,}?"

    def table(self) -> pd.DataFrame:
        """A row for each quantity and kind of interval."""
        import pandas as pd

        bias = {row.name: row for row in self.bias}
        return pd.DataFrame(
            {
                "parameter": row.name,
                "estimate": bias[row.name].estimate,
                "bias": float(f"{bias[row.name].bias:.3g}"),
                "interval": row.method,
                "coverage": round(row.coverage, 3),
                "too low": round(row.too_low, 3),
                "too high": round(row.too_high, 3),
                "enough n": f"{row.enough_n:,}" if row.enough_n else "not reached",
            }
            for row in self.intervals
        )

    def sections(self) -> list[str | pd.DataFrame]:
        return [
            f"{self.title}\nThis rests on {self.replicates:,} samples of that size, simulated from "
            "the fitted model. It takes the model to be right.",
            *self.advice,
            *([self.table()] if self.intervals else []),
        ]

    def to_dict(self) -> dict[str, Any]:
        return {
            "model": self.model.name,
            "theta": plain(self.theta),
            "n": self.n,
            "level": self.level,
            "replicates": self.replicates,
            "seed": self.seed,
            "failure_rate": plain(self.failure_rate),
            "bias": plain([asdict(row) for row in self.bias]),
            "intervals": plain([asdict(row) for row in self.intervals]),
            "advice": list(self.advice),
        }
