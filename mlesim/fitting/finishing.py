"""From the end of a search to its result: the estimate on its edge, and the covariance."""

import numpy as np

from mlesim.arrays import Floats, Ints
from mlesim.fitting.algebra import newton_step
from mlesim.fitting.climbs import Climbs, Peaks
from mlesim.fitting.coordinates import Coordinates
from mlesim.fitting.covariance import covariance
from mlesim.fitting.status import Status
from mlesim.fitting.surroundings import Surroundings
from mlesim.models import Likelihood


def at_known_maxima(likelihood: Likelihood, theta: Floats, lengths: Floats) -> Peaks:
    """Statuses and covariances for estimates that came from a formula, which are left as given."""
    rows, space = likelihood.rows(None), Coordinates.of(likelihood.domains, lengths)
    with np.errstate(all="ignore"):
        climbs = Climbs.beginning(theta)
        value, score, hessian = likelihood.derivatives(theta, space.units(theta), rows)
        low, high = (space.on_edges(theta, np.full(theta.shape, side)) for side in (-1, 1))
        climbs.edge, climbs.value = 1.0 * (theta >= high) - (theta <= low), value
        climbs.status[:] = np.where(climbs.edge.any(axis=0), Status.BOUNDARY, Status.OK)
        # A formula that breaks down, as a zero scale does, is the mark of an unbounded likelihood.
        climbs.status[~np.isfinite(value)] = Status.NO_MLE
        if not likelihood.rough:
            step = newton_step(score, -hessian, np.full(len(rows), np.inf))
            stationary = step.concave & (step.decrement < 1e-4) & (climbs.status == Status.OK)
            climbs.information = np.where(stationary, -hessian, np.nan)
        return finished(likelihood, climbs, rows, space)


def around_climbs(
    likelihood: Likelihood, climbs: Climbs, rows: Ints, space: Coordinates, which: Ints
) -> Surroundings:
    theta, value = climbs.theta[:, which], climbs.value[which]
    return Surroundings(likelihood, theta, value, rows[which], space.take(which))


def finished(likelihood: Likelihood, climbs: Climbs, rows: Ints, space: Coordinates) -> Peaks:
    spread = covariance(likelihood, climbs, rows, space)
    theta, value, units = climbs.theta, climbs.value, space.units(climbs.theta)
    _find_plateaus(likelihood, climbs, rows, space, spread)
    _apply_exact_limits(likelihood, climbs, rows, units, spread)
    edge = np.flatnonzero(climbs.status == Status.BOUNDARY)
    if len(edge):
        theta[:, edge] = space.on_edges(theta[:, edge], climbs.edge[:, edge])
        edge = edge[
            np.all([d.contains(t[edge]) for d, t in zip(space.domains, theta, strict=True)], axis=0)
        ]
        exact = likelihood.value(theta[:, edge], rows[edge])
        value[edge] = np.where(np.abs(exact - value[edge]) < 1e-4, exact, value[edge])
    return Peaks(theta, value, climbs.status, units, spread, climbs.concave)


def _find_plateaus(
    likelihood: Likelihood, climbs: Climbs, rows: Ints, space: Coordinates, spread: Floats
) -> None:
    """A likelihood that has risen to its limit, as with no events at all, looks like a maximum."""
    level = (np.diagonal(spread).max(axis=1) > 1e12) | (np.abs(climbs.value) < 1e-9)
    suspect = np.flatnonzero(level & (climbs.status == Status.OK))
    if len(suspect):
        edge = around_climbs(likelihood, climbs, rows, space, suspect).open_sides()
        chosen = suspect[edge.any(axis=0)]
        climbs.edge[:, suspect], climbs.status[chosen], spread[..., chosen] = (
            edge,
            Status.BOUNDARY,
            np.nan,
        )


def _apply_exact_limits(
    likelihood: Likelihood, climbs: Climbs, rows: Ints, units: Floats, spread: Floats
) -> None:
    """Where a standard error is missing or over ten units, the model's own test decides."""
    vague = ~(np.diagonal(spread).max(axis=1) < 10**2)
    suspect = np.flatnonzero(vague & np.isfinite(climbs.value) & (climbs.status != Status.NO_MLE))
    found = len(suspect) and likelihood.limits(
        climbs.theta[:, suspect], units[:, suspect], rows[suspect]
    )
    if found:
        signs, finite_part = found
        endless = signs.any(axis=0)
        chosen, bounded = suspect[endless], [[domain.bounded] for domain in likelihood.domains]
        climbs.status[chosen], spread[..., chosen] = Status.BOUNDARY, finite_part[..., endless]
        climbs.edge[:, chosen] = np.where(bounded, climbs.edge[:, chosen], signs[:, endless])
