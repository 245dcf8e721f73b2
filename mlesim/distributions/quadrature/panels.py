"""Adaptive Gauss-Legendre integration or summation, which keeps its polynomials for the CDF.

A panel covers [low, high). For counts it stands for the integers low, ..., high - 1, each at the
middle of its own unit, so that one set of formulas serves integrals and sums.
"""

from dataclasses import dataclass, fields

import numpy as np
from numpy.polynomial import legendre

from mlesim.arrays import Bools, Floats
from mlesim.distributions.quadrature.grid import LogDensity, spacing

_ORDER = 16
_NODES, _ = legendre.leggauss(_ORDER)
_TO_SERIES = np.linalg.inv(legendre.legvander(_NODES, _ORDER - 1))
_AT_EDGES = legendre.legvander([-1, 1], _ORDER - 1).T
# From a density's Legendre series to those of its integral, and of its change of slope, since -1.
_INTEGRAL = legendre.legint(np.eye(_ORDER), lbnd=-1).T
_SLOPE_CHANGE = np.pad(
    legendre.legint(legendre.legder(np.eye(_ORDER), 2), lbnd=-1).T, [(0, 0), (0, 2)]
)

#: The error allowed in a panel's polynomial, as mass. That of its integral is far smaller.
_TOLERANCE = 1e-11
#: In a panel with fewer integers or floats than this, nodes would coincide, so each value is used.
_FEWEST_VALUES = 256
_MOST_PANELS = 4096


@dataclass(frozen=True)
class Panels:
    low: Floats
    high: Floats
    #: For each panel, the Legendre series of the mass since `low`.
    series: Floats
    #: The nodes of all the panels, and the mass of each.
    points: Floats
    weights: Floats
    errors: Floats

    def mass_below(self, x: Floats) -> Floats:
        """Needs the panels in order, as `integrate` returns them."""
        before = np.cumsum(np.r_[0, self.series.sum(axis=1)])
        panel = np.maximum(np.searchsorted(self.low, x, side="right") - 1, 0)
        low, high = self.low[panel], self.high[panel]
        t = np.clip(2 * (x - low) / (high - low) - 1, -1, 1)
        inside = legendre.legval(t, self.series.T[:, panel], tensor=False)
        below: Floats = np.clip(before[panel] + inside * (t > -1), before[panel], before[panel + 1])
        return below


def integrate(log_density: LogDensity, low: Floats, high: Floats, discrete: bool) -> Panels:
    """Bisect the panels until a polynomial follows the density, of mass about 1, on each."""
    narrow = _values_in(low, high, discrete) < _FEWEST_VALUES
    done = [_enumerated(log_density, low[narrow], high[narrow], discrete)]
    low, high, count = low[~narrow], high[~narrow], 0
    parents_error = None
    while low.size:
        panels = _gauss(log_density, low, high, discrete)
        mass = np.abs(panels.weights).sum(axis=1)
        relative_error = panels.errors / mass
        # Panels of little mass need some relative accuracy too, or far quantiles would have none.
        split = panels.errors > np.clip(1e-6 * mass, 1e-20, _TOLERANCE)
        if parents_error is not None:
            # A kink affects one half. A small error that persists in both is rounding noise.
            stuck = (relative_error.reshape(2, -1) > parents_error / 8).all(axis=0)
            split &= ~(np.tile(stuck, 2) & (relative_error < 1e-5))
        count += len(low)
        split &= count < _MOST_PANELS
        done.append(_chosen(panels, ~split))
        narrow = split & (_values_in(low, high, discrete) < 2 * _FEWEST_VALUES + 2)
        if narrow.any():
            done.append(_enumerated(log_density, low[narrow], high[narrow], discrete))
        split &= ~narrow
        middle = low[split] / 2 + high[split] / 2
        middle = np.floor(middle) if discrete else middle
        low, high = np.concatenate([low[split], middle]), np.concatenate([middle, high[split]])
        parents_error = relative_error[split]
    return _joined(done)


def _values_in(low: Floats, high: Floats, discrete: bool) -> Floats:
    return (high - low) / spacing(np.maximum(np.abs(low), np.abs(high)), discrete)


def _gauss(log_density: LogDensity, low: Floats, high: Floats, discrete: bool) -> Panels:
    half, shift = (high - low)[:, None] / 2, 0.5 * discrete
    points = low[:, None] + (half * (1 + _NODES) - shift)
    points = np.rint(points) if discrete else points
    # A jump could hide between the last node and the edge, so the edges are looked at too.
    inset = (
        0
        if discrete
        else np.maximum(half[:, 0] * 1e-13, spacing(np.abs(low) + np.abs(high), False))
    )
    at = np.column_stack([points, low + inset, high - inset])
    values = np.exp(log_density(at.ravel())).reshape(at.shape)
    densities, at_edges = values[:, :_ORDER], values[:, _ORDER:]

    # The midpoint rule's Euler-Maclaurin term turns an integral into a sum over integers.
    correction = discrete / (24 * half)
    moments = half * _INTEGRAL.sum(axis=1) - correction * _SLOPE_CHANGE.sum(axis=1)
    series, weights = densities @ _TO_SERIES.T, moments @ _TO_SERIES
    rounded = _values_in(low, high, discrete) < 1e9
    if rounded.any():  # Rounding has moved the nodes, so they need weights of their own.
        t = (points[rounded] - low[rounded, None] + shift) / half[rounded] - 1
        to_series = np.linalg.inv(legendre.legvander(t, _ORDER - 1))
        series[rounded] = np.einsum("pkn,pn->pk", to_series, densities[rounded])
        weights[rounded] = np.einsum("pk,pkn->pn", moments[rounded], to_series)

    errors = np.abs(series[:, -2:]).sum(axis=1)
    # The edge values lie up to one float from the edges, over which the density changes a little.
    slack = 2 * np.abs(series[:, 1:]) @ np.arange(1, _ORDER) ** 2 / _values_in(low, high, discrete)
    missed = np.abs(series @ _AT_EDGES - at_edges).max(axis=1) - 4 * slack
    errors = np.maximum(errors, missed * (1 + _NODES[0])) * half[:, 0]
    cumulative = half * (series @ _INTEGRAL) - correction * (series @ _SLOPE_CHANGE)
    return Panels(low, high, cumulative, points, weights * densities, errors)


def _enumerated(log_density: LogDensity, low: Floats, high: Floats, discrete: bool) -> Panels:
    """A panel of its own for each integer or float between `low` and `high`."""
    counts = np.ceil(_values_in(low, high, discrete)).astype(np.int64)
    step = np.repeat((high - low) / counts, counts)
    place = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
    points = np.repeat(low, counts) + place * step
    weights = np.exp(log_density(points)) * step if points.size else points
    series = np.zeros((len(points), _ORDER + 1))
    series[:, :2] = weights[:, None] / 2
    # Between floats the density is unknown; between integers there is none.
    errors = np.zeros_like(weights) if discrete else np.abs(np.diff(weights, prepend=0)) / 2
    return _chosen(Panels(points, points + step, series, points, weights, errors), weights > 0)


def _chosen(panels: Panels, which: Bools) -> Panels:
    return Panels(*(getattr(panels, field.name)[which] for field in fields(Panels)))


def _joined(parts: list[Panels]) -> Panels:
    low = np.concatenate([part.low for part in parts])
    points = np.concatenate([part.points.ravel() for part in parts])
    by_low, by_point = np.argsort(low), np.argsort(points)
    return Panels(
        low[by_low],
        np.concatenate([part.high for part in parts])[by_low],
        np.concatenate([part.series for part in parts])[by_low],
        points[by_point],
        np.concatenate([part.weights.ravel() for part in parts])[by_point],
        np.concatenate([part.errors for part in parts])[by_low],
    )
