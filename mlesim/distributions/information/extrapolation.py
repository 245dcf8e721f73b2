"""Extrapolate a function of the observation, such as a score, into a tail from its three probes."""

import numpy as np

from mlesim.arrays import Bools, Floats
from mlesim.distributions.quadrature.power_tails import PROBE_RATIO, PowerTail

_DEPTHS, DEPTH_WEIGHTS = np.polynomial.laguerre.laggauss(10)
#: A moment counts as divergent if its power is within this of the tail's rate.
_MARGIN = 1e-4


class Extrapolation:
    """At depth s the function is start + slope (exp(power s) - 1) / power.

    That is exact for a power of the distance and, as the power goes to 0, for its logarithm.
    """

    def __init__(self, probes: Floats, tail: PowerTail) -> None:
        self._start, self._rate = probes[..., 0], tail.rate
        near, further = probes[..., 0] - probes[..., 1], probes[..., 1] - probes[..., 2]
        growing = (np.abs(near) > 1e-3 * np.abs(self._start)) & (near * further > 0)
        power = np.where(growing, np.log(near / further) / np.log(PROBE_RATIO), 0.0)
        self._power = np.where(np.abs(power) < 1e-9, 1e-9, power)
        slope = near * self._power / -np.expm1(-self._power * np.log(PROBE_RATIO))
        self._slope = np.where(growing & self.has_moment(1), slope, 0.0)

    def has_moment(self, order: int) -> Bools:
        return order * self._power < self._rate - _MARGIN

    @property
    def mean_gain(self) -> Floats:
        """The mean over the tail, less the start. The depth is exponential."""
        return self._slope / np.maximum(self._rate - self._power, _MARGIN)

    @property
    def product_gain(self) -> Floats:
        """The same for the products of a vector's entries, left out where they diverge."""
        room = self._rate - np.add.outer(self._power, self._power)
        both = np.outer(self.mean_gain, self._slope) / np.where(room > _MARGIN, room, np.inf)
        half: Floats = np.outer(self.mean_gain, self._start) + both
        return half + half.T

    def at_depths(self) -> Floats:
        """The values that go with DEPTH_WEIGHTS."""
        power = np.minimum(self._power, self._rate)[..., None]
        rise = np.expm1(power * _DEPTHS / self._rate) / power
        values: Floats = self._start[..., None] + self._slope[..., None] * rise
        return values
