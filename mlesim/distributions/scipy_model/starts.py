"""Start values for shapes, loc and scale together, which is where general fitters go wrong.

For each of a grid of shapes, loc and scale come from a straight line through the sample's quantile
plot, stretched until the support covers the sample. The likeliest of these is the start.
"""

import warnings
from collections.abc import Mapping
from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np

from mlesim.arrays import Floats
from mlesim.distributions.domains import Domain, real
from mlesim.distributions.quadrature import NumericalDistribution
from mlesim.distributions.scipy_model.functions import Function, overrides

_ORDER_STATISTICS = 24
#: Grid points for each shape, by how many shapes are free.
_GRID = {0: 1, 1: 12, 2: 6, 3: 4}


def best_start(
    logpdf: Function, x: Floats, free: Mapping[str, Domain], fixed: Mapping[str, float]
) -> dict[str, Floats] | None:
    """For samples x of shape (B, n), each parameter's start, (B,)."""
    n = x.shape[1]
    ranks = np.unique(np.linspace(0, n - 1, _ORDER_STATISTICS).round().astype(int))
    domains = tuple(free.get(name) or fixed[name] for name in logpdf.shapes)
    candidates = _candidates(logpdf, domains, tuple((ranks + 0.6) / (n + 0.2)))
    if not candidates:
        return None
    ordered = np.sort(x, axis=1)[:, ranks].copy()
    # Each order statistic stands for those around it, so the two extremes count once each.
    weights = np.gradient(ranks.astype(float)) if n > 1 else np.ones(1)
    weights[[0, -1]] = 1
    best = np.full(len(x), -np.inf)
    start = {name: np.full(len(x), np.nan) for name in (*logpdf.shapes, "loc", "scale")}
    for shapes, ends, quantiles in candidates:
        loc, scale = _line(ordered, quantiles, ends, fixed)
        theta: dict[str, Any] = {**shapes, "loc": loc, "scale": scale}
        columns = {name: np.reshape(value, (-1, 1)) for name, value in theta.items()}
        value = (logpdf(ordered, **columns) * weights).sum(axis=1)
        better = (value > best) & (value < np.inf)
        best[better] = value[better]
        for name, values in start.items():
            np.copyto(values, theta[name], where=better)
    return start


def _line(
    x: Floats, z: Floats, ends: tuple[float, float], fixed: Mapping[str, float]
) -> tuple[Floats, Floats]:
    """The loc and scale that take the quantiles z near each row of x, inside the support."""
    low, high = len(z) // 4, len(z) - 1 - len(z) // 4
    # The line runs through the quartiles, or through the extreme at an end that the support has.
    first, last = (0 if np.isfinite(ends[0]) else low), (-1 if np.isfinite(ends[1]) else high)
    if "loc" in fixed:
        loc = np.full(len(x), fixed["loc"])
        middle = slice(low, high + 1)
        scale = np.abs(x[:, middle] - fixed["loc"]).sum(axis=1) / np.abs(z[middle]).sum()
        for end, extreme in zip(ends, (0, -1), strict=True):
            if np.isfinite(end) and end != 0:
                fitted = (x[:, extreme] - loc) / z[extreme]
                scale = (np.maximum if (end > 0) == (extreme == -1) else np.minimum)(scale, fitted)
        return loc, np.full(len(x), fixed["scale"]) if "scale" in fixed else scale
    scale = (x[:, last] - x[:, first]) / (z[last] - z[first])
    scale = np.where(scale > 0, scale, (x[:, -1] - x[:, 0]) / (z[-1] - z[0]))
    scale = np.full(len(x), fixed["scale"]) if "scale" in fixed else scale
    return (x[:, first] - scale * z[first] + x[:, last] - scale * z[last]) / 2, scale


@lru_cache(maxsize=256)
def _candidates(
    logpdf: Function, shapes: tuple[Domain | float, ...], levels: tuple[float, ...]
) -> list[tuple[dict[str, float], tuple[float, float], Floats]]:
    """Each valid set of shapes, with the ends of its standard support and its quantiles."""
    distribution, found = logpdf.distribution, []
    size = _GRID.get(sum(isinstance(shape, Domain) for shape in shapes), 3)
    with warnings.catch_warnings(action="ignore"):
        for values in product(*(_grid(shape, size) for shape in shapes)):
            low, high = map(float, distribution.support(*values))
            if low < high:
                named = dict(zip(logpdf.shapes, values, strict=True))
                quantiles = _quantiles(logpdf, named, levels)
                if np.isfinite(quantiles).all():
                    found.append((named, (low, high), quantiles))
    return found


def _grid(shape: Domain | float, size: int) -> Any:
    if not isinstance(shape, Domain):
        return [shape]
    if shape.values is not None:
        return shape.values[:: max(len(shape.values) // size, 1)]
    if (
        not shape.bounded
    ):  # Fine near 0, where the tail index of an extreme value distribution lies.
        return np.sinh(np.linspace(-4, 4, size)) / 5
    two_sided = np.isfinite([shape.low, shape.high]).all()
    return shape.move(shape.centre, np.linspace(*((-2.5, 2.5) if two_sided else (-1.5, 3.5)), size))


def _quantiles(logpdf: Function, shapes: dict[str, float], levels: tuple[float, ...]) -> Floats:
    if overrides(logpdf.distribution, "_ppf"):
        return np.asarray(logpdf.distribution.ppf(levels, **shapes), dtype=float)
    standard = NumericalDistribution(
        lambda z: logpdf(z, **shapes, loc=0.0, scale=1.0), real, [1.0, *shapes.values()]
    )
    return (
        standard.quantile(levels) if abs(standard.mass - 1) < 0.01 else np.full(len(levels), np.nan)
    )
