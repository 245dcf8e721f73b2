"""How a model's parameters follow a change of the data's units or origin, found from its density.

If f(c x; theta moved) = f(x; theta) / c for all c, then the derivative at c = 1 gives
x dl/dx + sum_j (power_j theta_j + offset_j) dl/dtheta_j = -1 at every x and theta: a linear system
in the powers and offsets. A change of origin gives another, with dl/dx and 0.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import cast

import numpy as np

from mlesim.arrays import Floats
from mlesim.distributions.constraints import Region
from mlesim.distributions.domains import Domain

#: A shift, or a factor, that takes ordinary thetas past any constant that a constraint may hold.
_FAR = 2.0**20


@dataclass(frozen=True)
class Symmetry:
    #: The parameters that move with the data's origin.
    locations: frozenset[str] = frozenset()
    #: The power of the data's unit in each parameter; empty if no change of units keeps the form.
    powers: Mapping[str, float] = field(default_factory=dict)
    #: Parameters on a log scale, such as the lognormal's mu, gain this multiple of log(unit).
    offsets: Mapping[str, float] = field(default_factory=dict)
    #: Whether the whole model, domains included, is unchanged by a new origin, and by new units.
    shiftable: bool = False
    scalable: bool = False

    def transform(
        self, theta: Mapping[str, float], scale: float = 1.0, shift: float = 0.0
    ) -> dict[str, float]:
        """The theta of `scale * x + shift`."""
        return {
            name: value * scale ** self.powers.get(name, 0.0)
            + self.offsets.get(name, 0.0) * math.log(scale)
            + (shift if name in self.locations else 0.0)
            for name, value in theta.items()
        }


def find_symmetry(
    log_density: Callable[[Floats, Floats], Floats],
    params: Mapping[str, Domain],
    support: Domain,
    region: Region,
    entry: int | None = None,
) -> Symmetry:
    """`log_density(x, theta)` takes (d, M) entries and a (p, M) array, and gives M values.

    The change is to one `entry` of a vector, or else to all.
    """
    if support.discrete or any(domain.discrete for domain in params.values()):
        return Symmetry()
    width = math.prod(support.shape)
    names, domains = list(params), [*[support] * width, *params.values()]
    rng = np.random.default_rng(0)
    points = np.array([d.move(d.centre, rng.uniform(-1, 1, 24 * len(domains))) for d in domains])
    points[width:] = region.repaired(points[width:], np.ones_like(points[width:]))
    moving = list(range(width)) if entry is None else [entry]

    def at(points: Floats) -> Floats:
        return log_density(points[:width], points[width:])

    with np.errstate(all="ignore"):
        slopes = np.array([_slope(at, points, j, d) for j, d in enumerate(domains)])
    usable = np.isfinite(slopes).all(axis=0)
    everywhere, points, slopes = points, points[:, usable], slopes[:, usable]

    shifts = None
    if not support.bounded:
        shifts = _half_integer_solution(slopes[width:], -slopes[moving].sum(axis=0))
    if shifts is not None and not shifts.any():
        shifts = _shift_of_support(at, everywhere, domains) if width == 1 else None
    locations = (
        frozenset(names[j] for j in np.flatnonzero(shifts == 1))
        if shifts is not None
        else frozenset()
    )
    shiftable = shifts is not None and bool(np.isin(shifts, (0, 1)).all()) and bool(locations)
    shiftable &= not any(params[name].bounded for name in locations)

    scaled = points * slopes
    found = (
        _half_integer_solution(
            np.vstack([scaled[width:], slopes[width:]]), -(1 + scaled[moving]).sum(axis=0)
        )
        if _is_cone(support)
        else None
    )
    if found is None:
        return _within(region, Symmetry(locations, shiftable=shiftable), names, everywhere[width:])
    powers = dict(zip(names, found[: len(names)].tolist(), strict=True))
    offsets = {k: v for k, v in zip(names, found[len(names) :].tolist(), strict=True) if v}
    scalable = all(_is_cone(params[name]) for name, power in powers.items() if power)
    scalable &= not any(params[name].bounded for name in offsets)
    symmetry = Symmetry(locations, powers, offsets, shiftable, scalable)
    return _within(region, symmetry, names, everywhere[width:])


def _within(region: Region, symmetry: Symmetry, names: list[str], theta: Floats) -> Symmetry:
    """A joint constraint such as `mu < 3 * sigma` may tie the model to one origin or unit."""

    def keeps(**change: float) -> bool:
        moved = symmetry.transform(dict(zip(names, theta, strict=True)), **change)
        return bool((region.contains(np.array([*moved.values()])) == region.contains(theta)).all())

    return replace(
        symmetry,
        shiftable=symmetry.shiftable and keeps(shift=-_FAR) and keeps(shift=_FAR),
        scalable=symmetry.scalable and keeps(scale=1 / _FAR) and keeps(scale=_FAR),
    )


def _shift_of_support(
    log_density: Callable[[Floats], Floats], points: Floats, domains: list[Domain]
) -> Floats | None:
    """Test a shift directly, since the slopes of a flat density reveal no location."""
    moves = np.array([float(not domain.bounded) for domain in domains])
    with np.errstate(all="ignore"):
        here, there = (log_density(at) for at in (points, points + moves[:, None] / 2))
    return moves[1:] if np.isfinite(here).any() and np.allclose(here, there) else None


def _is_cone(domain: Domain) -> bool:
    """Whether a change of units maps the domain onto itself."""
    return not domain.circular and {abs(domain.low), abs(domain.high)} <= {0, math.inf}


def _slope(
    log_density: Callable[[Floats], Floats], points: Floats, j: int, domain: Domain
) -> Floats:
    up, down = points.copy(), points.copy()
    up[j], down[j] = domain.move(points[j], 1e-6), domain.move(points[j], -1e-6)
    return cast(Floats, (log_density(up) - log_density(down)) / (up[j] - down[j]))


def _half_integer_solution(terms: Floats, target: Floats) -> Floats | None:
    """The multiples of 1/2 with which `terms` add up to `target`, if there are any."""
    if len(target) < 2 * len(terms):
        return None
    weights = 1 / (1 + np.abs(terms).max(axis=0))
    solution = np.linalg.lstsq((terms * weights).T, target * weights, rcond=1e-7)[0]
    rounded: Floats = np.round(2 * solution) / 2 + 0.0
    return rounded if np.abs((rounded @ terms - target) * weights).max() < 1e-5 else None
