"""The log-likelihood of one censored observation, for arrays and for tracing alike."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from mlesim.arrays import Bools, Floats
from mlesim.compiler.graph import Node
from mlesim.compiler.special import log_one_minus_exp, smooth_switch
from mlesim.distributions.domains import Domain

Function = Callable[..., Any]


#: Two tails whose logs are nearer than this lose too many digits in their difference.
_NARROW = 3e-3
#: The nodes of the two-point Gauss rule lie this share of an interval's width from its ends.
_GAUSS = (1 - 3**-0.5) / 2


@dataclass(frozen=True)
class CensoredTerms:
    logpdf: Function
    logsf: Function
    logcdf: Function
    support: Domain

    def of_times(self, time: Any, event: Any, **theta: Any) -> Any:
        return smooth_switch(
            event > 0,
            _where(event > 0, self.logpdf, time, theta),
            self._tail(time, event <= 0, theta, upper=True),
        )

    def of_bounds(self, left: Any, right: Any, **theta: Any) -> Any:
        exact, apart = left == right, left < right
        # The probability is a difference of two tails; the smaller pair loses fewer digits.
        beyond = self._tail(right, apart, theta, upper=True)
        low, high = apart & (beyond > -math.log(2)), apart & (beyond <= -math.log(2))
        larger = smooth_switch(
            low,
            self._tail(right, low, theta, upper=False),
            self._tail(left, high, theta, upper=True),
        )
        smaller = smooth_switch(low, self._tail(left, low, theta, upper=False), beyond)
        gap = smaller - larger
        between = smooth_switch(smaller > -np.inf, larger + log_one_minus_exp(gap), larger)
        if self.support.discrete:
            return smooth_switch(exact, _where(exact, self.logpdf, left, theta), between)

        narrow, width = apart & (gap > -_NARROW), right - left
        first = _where(exact | narrow, self.logpdf, left + _GAUSS * width, theta)
        second = _where(narrow, self.logpdf, right - _GAUSS * width, theta)
        integral = (first + second) / 2 + np.log(np.cosh((first - second) / 2) * width)
        # A wide interval between two modes also has little mass, but the Gauss rule fails there.
        miss = np.exp(integral - larger) + np.expm1(gap)
        agrees = narrow & (miss < 1e-10) & (miss > -1e-10)
        return smooth_switch(exact, first, smooth_switch(agrees, integral, between))

    def _tail(self, x: Any, wanted: Any, theta: Mapping[str, Any], *, upper: bool) -> Any:
        """log P(X > x) or log P(X <= x), also outside the support, where no formula need hold."""
        below = x < self.support.low if self.support.discrete else x <= self.support.low
        above = x >= self.support.high
        x = np.floor(x) if self.support.integer else x
        inside = _where(wanted & ~below & ~above, self.logsf if upper else self.logcdf, x, theta)
        whole, nothing = (below, above) if upper else (above, below)
        return smooth_switch(whole, 0.0, smooth_switch(nothing, -np.inf, inside))


def _where(wanted: Any, function: Function, x: Any, theta: Mapping[str, Any]) -> Any:
    """`function` where it is wanted. On arrays, other rows and repeated arguments are skipped."""
    if isinstance(x, Node):
        return function(x, **theta)
    shape = np.broadcast_shapes(np.shape(x), *map(np.shape, theta.values()))
    chosen: Bools = np.broadcast_to(wanted, shape)
    values = np.zeros(shape)
    if not chosen.any():
        return values
    points = np.broadcast_to(x, shape)[chosen]
    varying = {k: np.broadcast_to(v, shape)[chosen] for k, v in theta.items() if np.ndim(v)}
    # Repeats are common, since all who outlive a study are censored at one time.
    fresh = np.r_[True, np.any([v[1:] != v[:-1] for v in (points, *varying.values())], axis=0)]
    arguments = {**theta, **{name: column[fresh] for name, column in varying.items()}}
    computed: Floats = np.broadcast_to(function(points[fresh], **arguments), fresh.sum())
    values[chosen] = computed[np.cumsum(fresh) - 1]
    return values
