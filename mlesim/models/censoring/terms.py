"""The log-likelihood of one censored observation, for arrays and for tracing alike."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from mlesim.arrays import Bools, Floats
from mlesim.calculus.graph import Node
from mlesim.calculus.special import log_one_minus_exp, seam
from mlesim.models.domains import Domain

Function = Callable[..., Any]


@dataclass(frozen=True)
class Terms:
    logpdf: Function
    logsf: Function
    support: Domain

    def of_times(self, time: Any, event: Any, **theta: Any) -> Any:
        return seam(
            event > 0,
            _where(event > 0, self.logpdf, time, theta),
            self.survival(time, event <= 0, theta),
        )

    def of_bounds(self, left: Any, right: Any, **theta: Any) -> Any:
        exact = left == right
        before, after = (self.survival(end, left < right, theta) for end in (left, right))
        between = seam(after > -np.inf, before + log_one_minus_exp(after - before), before)
        return seam(exact, _where(exact, self.logpdf, left, theta), between)

    def survival(self, x: Any, wanted: Any, theta: Mapping[str, Any]) -> Any:
        """log P(X > x), also outside the support, where a formula for it need not hold."""
        below = x < self.support.low if self.support.discrete else x <= self.support.low
        above = x >= self.support.high
        x = np.floor(x) if self.support.integer else x
        inside = _where(wanted & ~below & ~above, self.logsf, x, theta)
        return seam(below, 0.0, seam(above, -np.inf, inside))


def _where(wanted: Any, function: Function, x: Any, theta: Mapping[str, Any]) -> Any:
    """`function` where it is wanted. On arrays it is spared the rest, and repeated arguments."""
    if isinstance(x, Node):
        return function(x, **theta)
    shape = np.broadcast_shapes(np.shape(x), *map(np.shape, theta.values()))
    chosen: Bools = np.broadcast_to(wanted, shape)
    values = np.zeros(shape)
    if not chosen.any():
        return values
    points = np.broadcast_to(x, shape)[chosen]
    varying = {k: np.broadcast_to(v, shape)[chosen] for k, v in theta.items() if np.ndim(v)}
    # All who outlive a study are censored at one time.
    fresh = np.r_[True, np.any([v[1:] != v[:-1] for v in (points, *varying.values())], axis=0)]
    arguments = {**theta, **{name: column[fresh] for name, column in varying.items()}}
    computed: Floats = np.broadcast_to(function(points[fresh], **arguments), fresh.sum())
    values[chosen] = computed[np.cumsum(fresh) - 1]
    return values
