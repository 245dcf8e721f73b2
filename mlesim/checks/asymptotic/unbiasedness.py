"""Asymptotic unbiasedness: E[estimate - theta] goes to 0."""

from dataclasses import replace

import numpy as np

from mlesim.arrays import Floats
from mlesim.checks.asymptotic.consistency import centred_on
from mlesim.checks.bands import Band, mean_band, narrowest
from mlesim.checks.evidence import Curve
from mlesim.checks.sequential.discrepancy import Discrepancy
from mlesim.checks.sequential.ladder import Ladder
from mlesim.checks.sequential.limits import LimitCheck
from mlesim.checks.sequential.replicates_at_n import ReplicatesAtN

#: A mean exists while the tail index is under 1. On the top tenth of 256 values, Hill's estimate
#: has an error of a fifth; it reads about 0.2 for normal errors and 0.35 for exponential ones.
_HEAVIEST_TAIL = 0.6


def hill_index(errors: Floats) -> float:
    """Hill's estimate of gamma, where P(|error| > x) falls as x^(-1 / gamma)."""
    sizes = np.sort(np.abs(errors - np.median(errors)))[-(len(errors) // 10) - 1 :]
    return float(np.log(sizes[1:] / sizes[0]).mean()) if sizes[0] > 0 else 0.0


class Bias(Discrepancy):
    measure_name, label = "bias", "bias of {}"
    is_moment = True

    @property
    def scale(self) -> float:
        return self.ladder.reference.unit(self.name)

    def measure(self, at_n: ReplicatesAtN, z: float) -> Band | None:
        errors, control = at_n.errors(self.name), at_n.control(self.name)
        plain = mean_band(errors, z)
        return plain if control is None else narrowest(plain, mean_band(errors - control, z))

    def band_is_valid(self, n: int) -> bool:
        return hill_index(self.ladder[n].errors(self.name)) <= _HEAVIEST_TAIL

    def describe(self, n: int) -> str:
        band = self.measured(n)
        doubt = "" if self.band_is_valid(n) else ", if errors with so heavy a tail have a mean"
        return (
            f"the bias of {self.name} is {band and band.times(self.scale)}, against a tolerance of "
            f"{self.tolerance * self.scale:.3g}{doubt}"
        )

    def diagnosis(self, n: int) -> str:
        return centred_on(self, n)

    def curves(self) -> list[Curve]:
        reference = self.ladder.reference
        curves = super().curves()
        for k, curve in enumerate(curves):
            bias = np.array([reference.first_order_bias(self.name, int(n)) for n in curve.n])
            if np.isfinite(bias).any():
                curves[k] = replace(curve, theory=bias, theory_label="Cox-Snell bias of the MLE")
        return curves


class Unbiasedness(LimitCheck):
    name = "unbiasedness"
    claim = "The bias vanishes as the sample grows."
    tolerance = 0.005

    def discrepancies(self, ladder: Ladder, tolerance: float) -> list[Discrepancy]:
        return [Bias(ladder, name, tolerance) for name in ladder.names]
