"""Solve Firth's equation U + A = 0 for a batch, by Fisher's scoring with Broyden's updates.

The equation is seldom the gradient of anything, so no value can judge a step. Steps and residuals
are in standard errors: the residual is R'(U + A), where R R' is the inverse information.
"""

from dataclasses import dataclass

import numpy as np

from mlesim.arrays import Bools, Floats, Ints
from mlesim.distributions.expectations.base import Expectations, covariance_of
from mlesim.inference.algebra import diagonal_matrices, turned_back
from mlesim.inference.objective import Objective
from mlesim.inference.optimize.optimizer_state import Batch

#: Usually under ten are needed, and thirty if the adjustment is as strong as the data.
_MOST_ITERATIONS = 80
#: A residual that is still falling after this many is held up by the expectations' own noise.
_PATIENCE, _NOISY = 25, 30
#: In free coordinates, as for Newton's method. It doubles with each step that is kept.
_FIRST_RADIUS, _LONGEST_STEP = 2.0, 16.0
#: Each rejection quarters the step, so these leave 1e-6 of it.
_MOST_REJECTIONS = 10
#: Toward an edge the residual vanishes too, but the steps stay near 1.
_COLLAPSED_STEP = 0.1
#: Further than this many standard errors from the root, the equation is too curved for a secant.
_SECANT_RANGE = 1.5
#: An update that would lengthen a step over 20 times rests on noise, or on a fold.
_LEAST_SLOPE = 0.05


@dataclass
class Roots(Batch):
    theta: Floats
    #: Of theta / units, from the expected information.
    covariance: Floats
    found: Bools
    #: Whether the expectations failed at the start, so that no step was taken.
    irregular: Bools


@dataclass
class _Active(Batch):
    place: Ints
    theta: Floats
    residual: Floats
    #: The next step, in standard errors and in free coordinates.
    step: Floats
    move: Floats
    #: Broyden's approximation to the inverse of the residual's Jacobian, negated.
    inverse: Floats
    radius: Floats
    rejections: Ints


def solve(objective: Objective, expectations: Expectations, start: Floats) -> Roots:
    """The root that scoring reaches from each column of `start`."""
    (size, count), zeros = start.shape, np.zeros_like(start)
    unknown = np.full((size, size, count), np.nan)
    roots = Roots(start.copy(), unknown, *np.zeros((2, count), dtype=bool))
    active = _Active(
        np.arange(count), start, zeros, zeros, zeros, diagonal_matrices(zeros + 1),
        np.full(count, _FIRST_RADIUS / 2), np.zeros(count, dtype=np.int64),
    )  # fmt: skip
    for iteration in range(_MOST_ITERATIONS if count else 0):
        space, rows = objective.space, objective.rows
        trial = space.move(active.theta, active.move)
        units = space.units(trial)
        expected, score = expectations.with_score(objective.likelihood, trial, units, rows)
        residual = turned_back(expected.root.transpose(1, 0, 2), score + expected.adjustment)
        distance = np.sqrt(_dot(residual, residual))
        kept = expected.regular & np.isfinite(distance)
        # Along a straight residual, a step that fails this has passed the root by twice its way.
        kept &= _dot(active.step, residual + active.residual) >= 0
        _advance(active, kept, trial, residual, expected.root)

        precision = expectations.precision * (_NOISY if iteration >= _PATIENCE else 1)
        small = kept & (distance < precision)
        found = small & (np.abs(active.move).max(axis=0) < _COLLAPSED_STEP)
        finished = small | (active.rejections > (_MOST_REJECTIONS if iteration else 0))
        if not iteration:
            roots.irregular = ~expected.regular
        if finished.any():
            place = active.place[found]
            roots.theta[:, place] = space.move(active.theta, active.move)[:, found]
            roots.covariance[..., place], roots.found[place] = (
                covariance_of(expected.root[..., found]),
                True,
            )
            if finished.all():
                break
            active, objective = active.take(~finished), objective.take(~finished)
    return roots


def _advance(active: _Active, kept: Bools, trial: Floats, residual: Floats, root: Floats) -> None:
    """Move to the points that are kept and plan their next steps; shorten the other steps."""
    last, inverse = active.step, active.inverse
    predicted = turned_back(inverse, active.residual - residual)
    slope = _dot(last, predicted)
    trusted = slope > _LEAST_SLOPE * _dot(last, last)
    trusted &= _dot(active.residual, active.residual) < _SECANT_RANGE**2
    row = turned_back(inverse.transpose(1, 0, 2), last)
    inverse = inverse + ((last - predicted) / slope)[:, None] * row
    step = turned_back(inverse, residual)
    trusted &= _dot(step, residual) > 0
    inverse = np.where(trusted, inverse, np.eye(len(step))[..., None])
    step = np.where(trusted, step, residual)
    move, radius = turned_back(root, step), np.minimum(2 * active.radius, _LONGEST_STEP)
    share = np.minimum(1, radius / np.abs(move).max(axis=0))
    updates = {"theta": trial, "residual": residual, "inverse": inverse, "radius": radius}
    updates |= {"step": step * share, "move": move * share}
    if not kept.all():
        active.step, active.move = active.step / 4, active.move / 4
        active.radius = np.abs(active.move).max(axis=0)
        updates = {k: np.where(kept, v, getattr(active, k)) for k, v in updates.items()}
    vars(active).update(updates, rejections=active.rejections + ~kept)


def _dot(one: Floats, other: Floats) -> Floats:
    return np.asarray(sum(one * other))
