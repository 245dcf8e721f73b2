"""Where a likelihood is not smooth: kinks, ends of the support, poles and collapsed scales."""

import numpy as np

from mlesim.arrays import Bools, Floats
from mlesim.inference.algebra import diagonal_matrices
from mlesim.inference.objective import MOST_ROUNDING, Objective

#: A step of this many units in the last place survives the rounding in a model's own arithmetic.
_SAFE_ULPS = 64
#: Squares and cubes of a scale under this underflow.
_SMALLEST_SCALE = 1e-60
#: Floats end at exp(709), and this leaves room for two of the longest steps.
_LAST_LOG = 670
#: No density is below exp(-1000) at a maximum, so a point that low is only on a steep slope.
_LOWEST_LOG_DENSITY = -1000
#: Longer than the error with which a search finds a kink, and shorter than the gap to the next.
_KINK_STEP = 1e-7
#: Newton's method gives up well within this distance of an end of the support.
_SUPPORT_REACH = 1e-3
#: No float that is near 1 moves by a shorter step.
_FINEST_STEP = 2e-17
#: Up to this n, 15 values of a compiled likelihood take less time than one call from Python.
_CHEAP_SAMPLE = 100
#: The nearer of the two distances from a pole at which the fall is measured.
_POLE_STEP = 1e-10
#: At this many standard errors the log-likelihood is quadratic to within the share below.
_QUADRATIC_RANGE, _QUADRATIC_ERROR = 0.1, 0.2
#: Past this step, the curving of the free coordinates would spoil that comparison.
_LONGEST_QUADRATIC_STEP = 0.05


def is_collapsed(objective: Objective, theta: Floats, value: Floats, information: Floats) -> Bools:
    """Whether a peak is too narrow for floating point, as when a scale collapses onto ties."""
    space, n = objective.space, objective.likelihood.total
    ulps = np.where(space.bounded, _SAFE_ULPS, 1)
    narrowest = np.maximum(space.resolution(theta) * ulps, _SMALLEST_SCALE)
    narrow = (np.abs(np.diagonal(information).T) * narrowest**2 > n) & objective.free
    collapsed: Bools = narrow.any(axis=0) & (value > _LOWEST_LOG_DENSITY * n)
    return collapsed


def rises_to_end_of_floats(
    objective: Objective, theta: Floats, score: Floats, information: Floats
) -> Bools:
    """Whether the likelihood still rises in step with a logarithm where floating point ends."""
    space = objective.space
    logs = np.log(space.units(theta)) * space.bounded
    outward = score * np.sign(logs) * np.where([[d.low > -np.inf] for d in space.domains], 1, -1)
    curvature = np.abs(np.diagonal(information).T - space.bends(theta, score))
    rises: Bools = ((np.abs(logs) > _LAST_LOG) & (outward > 1000 * curvature + MOST_ROUNDING)).any(
        axis=0
    )
    return rises


def _short_step(objective: Objective, theta: Floats, least: float) -> Floats:
    return np.maximum(least, _SAFE_ULPS * objective.space.resolution(theta))


def is_on_pole(objective: Objective, theta: Floats, value: Floats) -> Bools:
    """Whether the likelihood rises to the point as log(distance), or within the last digits."""
    last_digits = value - objective.either_side(theta, _short_step(objective, theta, 0)).max(axis=0)
    collapsed = (last_digits > objective.likelihood.total) & np.isfinite(last_digits)
    near = _short_step(objective, theta, _POLE_STEP)
    short, long = (value - objective.either_side(theta, k * near).max(axis=0) for k in (1, 1000))
    # Off a kink the fall grows a thousandfold with the step. Off a pole, which is at least
    # _SAFE_ULPS times nearer than `near`, it grows by at most log(64,000) / log(64) = 2.7.
    pole = (
        (short > 10 * objective.most_rounding)
        & (long < 4 * short)
        & (long > short)
        & np.isfinite(long)
    )
    plausible = value > _LOWEST_LOG_DENSITY * objective.likelihood.total
    found: Bools = (pole | collapsed).any(axis=0) & plausible
    return found


def up_to_support_end(
    objective: Objective, theta: Floats, value: Floats
) -> tuple[Floats, Floats, Bools]:
    """The points moved onto a nearby end of the support, if that is no worse, and which were."""
    size, count = theta.shape
    theta, value, moved = theta.copy(), value.copy(), np.zeros(count, dtype=bool)
    beyond = ~np.isfinite(objective.either_side(theta, _SUPPORT_REACH)).reshape(2 * size, count)
    if not len(near := np.flatnonzero(beyond.any(axis=0))):
        return theta, value, moved
    part, origin = objective.take(near), theta[:, near]
    direction = np.hstack([np.eye(size), -np.eye(size)])[:, beyond[:, near].argmax(axis=0)]
    # On a small sample a call costs more than its points, so it tries several.
    parts = 16 if objective.likelihood.n <= _CHEAP_SAMPLE else 2
    inside, width = np.zeros(len(near)), _SUPPORT_REACH
    while width > _FINEST_STEP:
        width /= parts
        tried = inside + width * np.arange(1, parts)[:, None]
        possible = np.isfinite(part.values(part.space.moves(origin, tried * direction[:, None])))
        inside += width * np.logical_and.accumulate(possible).sum(axis=0)
    end = part.space.move(origin, inside * direction)
    reached = part.value(end)
    better = reached >= value[near] - objective.most_rounding
    moved[near[better]], theta[:, near[better]] = True, end[:, better]
    value[near[better]] = reached[better]
    return theta, value, moved


def nonsmooth_maxima(objective: Objective, theta: Floats, value: Floats) -> Bools:
    """The parameters, (p, B), each of which alone has a maximum at a kink or a support's end."""
    step = _short_step(objective, theta, _KINK_STEP)
    short, long = (value - objective.either_side(theta, k * step) for k in (1, 8))
    rounding = _SAFE_ULPS * np.spacing(np.abs(value) + objective.likelihood.total)
    bend, wider_bend = short.sum(axis=0), long.sum(axis=0)
    # Over 8 times the step, a kink bends 8 times as much and a smooth function 64 times.
    kinked = (bend > rounding) & (wider_bend < 24 * bend)
    found: Bools = (kinked | (bend == np.inf)) & (long.min(axis=0) > -rounding)
    if found.any():  # A steep kink that is a little way off still has much to give.
        shortest = _short_step(objective, theta, _KINK_STEP / 1000)
        gain = objective.either_side(theta, shortest).max(axis=0) - value
        found &= gain * 1000 < MOST_ROUNDING + 1000 * rounding
    return found & objective.free


def sides_beyond_support(objective: Objective, theta: Floats) -> Floats:
    """The short step of each parameter alone that makes the sample impossible, or else 0."""
    step = _short_step(objective, theta, _KINK_STEP)
    up, down = objective.either_side(theta, step) == -np.inf
    return np.where(up, step, np.where(down, -step, 0))


def is_on_sloping_end(objective: Objective, theta: Floats, steps: Floats) -> Bools:
    """Whether one parameter can undo another's step past the end; `steps` are those steps."""
    size = len(theta)
    past = diagonal_matrices(steps)
    # Slopes of up to a thousand are seen.
    pairs = (past[:, :, None] - 1000 * past[:, None]).reshape(size, size * size, -1)
    possible = objective.values(objective.space.moves(theta, pairs)) > -np.inf
    both = (steps != 0) & (steps != 0)[:, None] & ~np.eye(size, dtype=bool)[..., None]
    sloping: Bools = (possible.reshape(both.shape) & both).any(axis=(0, 1))
    return sloping


def is_quadratic(objective: Objective, theta: Floats, curvature: Floats) -> Bools:
    """For each parameter alone, (p, B), whether its curvature foretells the likelihood's fall."""
    steps = np.fmin(_QUADRATIC_RANGE / np.sqrt(curvature), _LONGEST_QUADRATIC_STEP)
    falls = 2 * objective.value(theta) - objective.either_side(theta, steps).sum(axis=0)
    agrees: Bools = np.abs(falls / (curvature * steps**2) - 1) < _QUADRATIC_ERROR
    return (agrees & (curvature > 0)) | ~objective.free


def approaches_pole(objective: Objective, theta: Floats, value: Floats) -> Bools:
    """Whether the point is on a pole, or beside an end of the support that is one."""
    reliable = objective.is_reliable(theta)
    theta, value, _ = up_to_support_end(objective, theta, value)
    return reliable & is_on_pole(objective, theta, value)
