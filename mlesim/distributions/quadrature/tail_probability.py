"""The log of a tail probability, integrated from the density of a model that gives none.

One fixed rule serves all the rows at once, each at its own theta, and keeps its digits however far
out a row lies. Adaptive panels, at about 2 ms for each theta, take the rows on which it fails.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from mlesim.arrays import Floats
from mlesim.compiler.graph import Node, Untraceable
from mlesim.compiler.special import log_one_minus_exp
from mlesim.distributions.domains import Domain
from mlesim.distributions.quadrature.numerical import NumericalDistribution

# The double exponential rule for (0, inf): distances exp(2 sinh t), at every 1/12 in t.
_T = np.arange(-42, 43) / 12
_DISTANCES, _LOG_WEIGHTS = np.exp(np.sinh(_T) * 2), np.log(2 * np.cosh(_T) / 12) + 2 * np.sinh(_T)
_PROBES = 4.0 ** np.arange(-22, 23)
#: The rule's error is about the square of its gap from the rule with half the nodes.
_AGREEMENT = 1e-5
_TERMS = 256
#: Down to this log-probability, one minus the other side keeps 13 digits.
_FEW_DIGITS_LOST = -7
_AT_ONCE = 512
#: Any proper tail falls between these two, whose squares are still floats.
_FAR_OUT = (1e75, 1e150)


def on_arrays(function: Callable[..., Any], x: Floats, theta: Mapping[str, Any]) -> Any:
    """`function(x, **theta)`, even if it takes only numbers, as with `math.log` or an `if`."""

    def one(value: float, *arguments: float) -> Any:
        try:
            return function(value, **dict(zip(theta, arguments, strict=True)))
        except (ArithmeticError, ValueError):
            return np.nan

    try:
        return function(x, **theta)
    except (TypeError, ValueError):
        return np.vectorize(one, otypes=[float])(x, *theta.values())


def chance_of_never(
    logsf: Callable[..., Any] | None, support: Domain, theta: Mapping[str, Any]
) -> Any:
    """Where a survival function levels off above 0, as a cure model's does, that level."""
    if logsf is None or isinstance(logsf, NumericalTail) or support.high < np.inf:
        return 0.0
    with np.errstate(all="ignore"):
        far, further = (on_arrays(logsf, np.array([x]), theta) for x in _FAR_OUT)
        return np.squeeze(np.where((far == further) & (far < 0), np.exp(far), 0.0))


@dataclass(frozen=True)
class NumericalTail:
    logpdf: Callable[..., Any]
    support: Domain
    #: 1 for P(X > x), and -1 for P(X <= x).
    side: int

    def __call__(self, x: Any, **theta: Any) -> Floats:
        if isinstance(x, Node):
            raise Untraceable("the model has no logsf, so its density is integrated, which is slow")
        x, *columns = np.broadcast_arrays(np.asarray(x, dtype=float), *theta.values())
        table = np.array([x, *columns], dtype=float).reshape(1 + len(theta), -1, 1)
        values = np.empty(x.size)
        with np.errstate(all="ignore"):
            for start in range(0, x.size, _AT_ONCE):
                at, *arguments = table[:, start : start + _AT_ONCE]
                named = dict(zip(theta, arguments, strict=True))
                values[start : start + _AT_ONCE] = self._from_either_side(at, named)
            hard = np.flatnonzero(np.isnan(values) & np.isfinite(table[1:, :, 0]).all(axis=0))
            distinct, group = np.unique(table[1:, hard, 0], axis=1, return_inverse=True)
            for k, column in enumerate(distinct.T):
                rows = hard[group == k]
                values[rows] = self._from_panels(
                    table[0, rows, 0], dict(zip(theta, column, strict=True))
                )
        return values.reshape(x.shape)

    def _from_either_side(self, x: Floats, theta: Mapping[str, Floats]) -> Floats:
        """Integrate toward the side on which the rule converges; NaN if it does on neither."""
        if self.support.values is not None:
            return np.full(len(x), np.nan)
        # Counts below x are few, and cheaper to sum than those above.
        first = -1 if self.support.integer else self.side
        values = self._from_side(x, theta, first)
        again = np.isnan(values) if first == self.side else ~(values > _FEW_DIGITS_LOST)
        if again.any():
            other = self._from_side(x[again], {k: v[again] for k, v in theta.items()}, -first)
            values[again] = np.where(np.isnan(other), values[again], other)
        return values

    def _from_side(self, x: Floats, theta: Mapping[str, Floats], side: int) -> Floats:
        if self.support.integer:
            mass = self._sum(x, theta, side)
        else:
            mass = self._integral(x, theta, self.support.high if side > 0 else self.support.low)
        return mass if side == self.side else np.asarray(log_one_minus_exp(np.minimum(mass, 0)))

    def _log_density(self, x: Floats, theta: Mapping[str, Any]) -> Floats:
        values = np.where(self.support.contains(x), on_arrays(self.logpdf, x, theta), -np.inf)
        return np.where(values < np.inf, values, -np.inf)

    def _integral(self, x: Floats, theta: Mapping[str, Floats], end: float) -> Floats:
        """The log of the mass from x to `end`; NaN where the rule has not converged."""
        room = np.abs(end - x)

        def log_terms(distance: Floats) -> Floats:
            squeeze = 1 / (1 + distance / room)  # Maps (0, inf) onto the interval from x to `end`.
            at = end + (x - end) * squeeze if np.isfinite(end) else x + np.sign(end) * distance
            return cast(Floats, self._log_density(at, theta) + 2 * np.log(squeeze))

        # The scale moves with theta only in rare steps, so differences in theta stay smooth.
        probes = _PROBES * np.where(x == 0, 1, np.abs(x))
        log_masses = log_terms(probes) + np.log(probes)
        scale = np.take_along_axis(probes, log_masses.argmax(axis=1, keepdims=True), axis=1)
        terms = log_terms(scale * _DISTANCES) + _LOG_WEIGHTS + np.log(scale)
        top = terms.max(axis=1)
        terms = np.exp(terms - top[:, None])
        total = terms.sum(axis=1)
        converged = np.abs(2 * terms[:, ::2].sum(axis=1) / total - 1) < _AGREEMENT
        converged &= np.maximum(terms[:, 0], terms[:, -1]) < 1e-11
        return np.where(converged, top + np.log(total), np.nan)

    def _sum(self, x: Floats, theta: Mapping[str, Floats], direction: int) -> Floats:
        """The log of the mass above x, or at and below it; NaN if more terms would be needed."""
        count = _TERMS if direction > 0 else min(_TERMS, x.max() - self.support.low + 9)
        terms = self._log_density(
            np.floor(x) + (direction > 0) + direction * np.arange(count), theta
        )
        total = np.logaddexp.reduce(terms, axis=1)
        return np.where(terms[:, -8:].max(axis=1) <= total - 36, total, np.nan)

    def _from_panels(self, x: Floats, theta: Mapping[str, float]) -> Floats:
        whole = NumericalDistribution(
            lambda at: on_arrays(self.logpdf, at, theta), self.support, list(theta.values())
        )
        return np.log1p(-whole.cdf(x)) if self.side > 0 else np.log(whole.cdf(x))
