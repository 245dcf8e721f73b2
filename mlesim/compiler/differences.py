"""Batched central differences, for functions that cannot be traced."""

from collections.abc import Callable
from itertools import combinations
from typing import cast

import numpy as np

from mlesim.arrays import Floats, Ints
from mlesim.compiler.interface import Derivatives

# A second difference has a truncation error of h**2 and a rounding error of 1e-16 / h**2, which
# balance at h = 1e-4, in units in which each observation has a curvature of about 1.
_STEP = 1e-4
_LONGEST_STEP = 0.03
_ROUNDS = 5


def differentiate(
    function: Callable[[Floats, Ints], Floats], theta: Floats, units: Floats, n: int
) -> Derivatives:
    """The derivatives along `units` of a sum of `n` terms, or of each term.

    `function(points, index)` gives, for points of shape (p, M) near the columns `index` of theta,
    either the sums, (M,), or the terms, (M, n).
    """
    size, count = theta.shape
    directions = units if units.ndim == 3 else np.eye(size)[:, :, None] * units
    everyone = np.arange(count)

    def either_side(moves: Floats, index: Ints) -> Floats:
        """The function at theta +- each move, (2, moves, len(index), ...), in one call."""
        points = theta[:, None, None, index] + np.stack([moves, -moves], axis=1)
        values = function(points.reshape(size, -1), np.tile(index, 2 * moves.shape[1]))
        return values.reshape(2, moves.shape[1], len(index), *values.shape[1:])

    with np.errstate(all="ignore"):
        centre = function(theta, everyone)
        steps, sides = np.full((size, count), _STEP), np.empty((2, size, *centre.shape))
        pending, shrunk = everyone, np.zeros((size, count), dtype=bool)
        for rounds_left in reversed(range(_ROUNDS)):
            if units.ndim == 2:
                steps[:, pending] = _representable(steps, theta, units)[:, pending]
            sides[:, :, pending] = either_side((directions * steps)[:, :, pending], pending)
            better = _better_steps(steps, sides, centre, n, shrunk)
            shrunk |= better < steps
            pending = np.flatnonzero((better != steps).any(axis=0))
            if not (rounds_left and len(pending)):
                break
            steps = better

        h = steps.reshape(size, count, *(1,) * (centre.ndim - 1))
        bends = (sides[0] - centre) + (sides[1] - centre)
        hessian = np.empty((size, size, *centre.shape))
        hessian[range(size), range(size)] = bends / h**2
        if size > 1:
            j, k = np.array(list(combinations(range(size), 2))).T
            moves = directions * steps
            corners = (either_side(moves[:, j] + moves[:, k], everyone) - centre).sum(axis=0)
            hessian[j, k] = hessian[k, j] = (corners - bends[j] - bends[k]) / (2 * h[j] * h[k])
        return Derivatives(centre, (sides[0] - sides[1]) / (2 * h), hessian)


def _representable(steps: Floats, theta: Floats, units: Floats) -> Floats:
    """The nearest steps that floating point can take exactly, which matters at a far origin."""
    move = np.maximum(steps * units, 2 * np.spacing(np.abs(theta)))
    return cast(Floats, ((theta + move) - theta) / units)


def _better_steps(
    steps: Floats, sides: Floats, centre: Floats, n: int, shrunk: np.typing.NDArray[np.bool_]
) -> Floats:
    """Steps rescaled where the second difference is far from its ideal size, or not finite."""
    if centre.ndim == 2:
        # Terms may be unlikely points of a quadrature rule, so the typical one decides.
        bends = np.abs(sides[0] + sides[1] - 2 * centre)
        bend, total = (
            n * np.median(np.nan_to_num(bends, nan=np.inf), axis=-1),
            np.zeros(len(centre)),
        )
    else:
        bend, total = np.abs(sides[0] + sides[1] - 2 * centre), centre
    ratio = bend / (_STEP**2 * np.maximum(n, np.abs(total) / 10))
    ideal = np.minimum(steps / np.sqrt(ratio), _LONGEST_STEP)
    too_short = (ratio < 1e-3) & (steps < _LONGEST_STEP / 2) & ~shrunk
    better = np.where(
        np.isfinite(ratio), np.where((ratio > 1e3) | too_short, ideal, steps), steps / 64
    )
    return np.where(np.isfinite(total), better, steps)
