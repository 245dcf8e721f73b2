"""Asymptotic unbiasedness: E[estimate - theta] goes to 0."""

from dataclasses import replace

import numpy as np

from mlesim.arrays import Floats
from mlesim.checks.bands import Band, mean_band, narrowest
from mlesim.checks.evidence import Curve
from mlesim.checks.ladder import Ladder
from mlesim.checks.limits import LimitCheck
from mlesim.checks.question import Question
from mlesim.checks.rung import Rung

#: A mean exists while the tail index is under 1. On the top tenth of 256 values, Hill's estimate
#: has an error of a fifth; it reads about 0.2 for normal errors and 0.35 for exponential ones.
_HEAVIEST_TAIL = 0.6


def hill_index(errors: Floats) -> float:
    """Hill's estimate of gamma, where P(|error| > x) falls as x^(-1 / gamma)."""
    sizes = np.sort(np.abs(errors - np.median(errors)))[-(len(errors) // 10) - 1 :]
    return float(np.log(sizes[1:] / sizes[0]).mean()) if sizes[0] > 0 else 0.0


class Bias(Question):
    measure_name, label = "bias", "bias of {}"
    uses_moments = True

    @property
    def scale(self) -> float:
        return self.ladder.theory.unit(self.name)

    def measure(self, rung: Rung, z: float) -> Band | None:
        return None if hill_index(rung.errors(self.name)) > _HEAVIEST_TAIL else self._mean(rung, z)

    def _mean(self, rung: Rung, z: float) -> Band:
        errors, control = rung.errors(self.name), rung.control(self.name)
        plain = mean_band(errors, z)
        return plain if control is None else narrowest(plain, mean_band(errors - control, z))

    def describe(self, n: int) -> str:
        band = self.measured(n)
        if band is None:
            return (
                f"the errors of {self.name} have so heavy a tail that their mean may not exist "
                f"(Hill index {hill_index(self.ladder[n].errors(self.name)):.2g}; a mean needs "
                "less than 1). Look for wild estimates"
            )
        return (
            f"the bias of {self.name} is {band.times(self.scale)}, against a tolerance of "
            f"{self.tolerance * self.scale:.3g}"
        )

    def cause(self, n: int) -> str:
        true, band = self.ladder.theory.truth[self.name], self.measured(n)
        assert band is not None
        centre = true + band.value * self.scale
        ratio = f", {centre / true:.4g} times" if true else ", not on"
        return (
            f"The estimates centre on {centre:.6g}{ratio} the true {true:.6g}. Look for a wrong "
            "constant, another parameterisation, or nuisance parameters that multiply with n."
        )

    def curves(self) -> list[Curve]:
        theory = self.ladder.theory
        curves = super().curves()
        for k, curve in enumerate(curves):
            bias = np.array([theory.first_order_bias(self.name, int(n)) for n in curve.n])
            if np.isfinite(bias).any():
                curves[k] = replace(curve, theory=bias, theory_label="Cox-Snell bias of the MLE")
        return curves


class Unbiasedness(LimitCheck):
    name = "unbiasedness"
    claim = "The bias vanishes as the sample grows."
    tolerance = 0.005

    def questions(self, ladder: Ladder, tolerance: float) -> list[Question]:
        return [Bias(ladder, name, tolerance) for name in ladder.names]
