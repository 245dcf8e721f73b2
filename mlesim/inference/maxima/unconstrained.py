"""A climb in a model's unconstrained form, where a maximum on an edge is an ordinary one."""

import numpy as np

from mlesim.arrays import Floats
from mlesim.distributions.unconstrained import UnconstrainedForm
from mlesim.inference.algebra import sandwich
from mlesim.inference.objective import Objective
from mlesim.inference.optimize.newton import newton
from mlesim.inference.optimize.optimizer_state import OptimizerState, Peaks, Stop

#: A climb that needs more is on its way to some other limit, which the usual search follows.
_MOST_ITERATIONS = 30


def climb_unconstrained(form: UnconstrainedForm, objective: Objective, start: Floats) -> Peaks:
    """The maxima that Newton's method finds in the form. The other searches are left unknown."""
    peaks, held = Peaks.at(OptimizerState.beginning(start), np.ones_like(start)), ~objective.free
    points, lengths, places = form.starts(start, objective.space.lengths, objective.rows, held)
    if not len(places):
        return peaks
    inner = Objective.of(form.likelihood, objective.rows[places], lengths).holding(held[:, places])
    climbs = newton(inner, points, _MOST_ITERATIONS)
    converged = np.flatnonzero(climbs.stop == Stop.CONVERGED)
    if not len(converged):
        return peaks
    climbs, places, space = climbs.take(converged), places[converged], inner.space.take(converged)
    theta, inside, jacobian = form.restored(climbs.theta, space.lengths)
    kept = held[:, places]
    theta, inside = (np.where(kept, start[:, places], values) for values in (theta, inside))
    found = Peaks.at(climbs, objective.space.take(places).units(inside))
    slopes = jacobian * space.units(climbs.theta) / found.units[:, None]
    lost = np.asarray(~np.isfinite(slopes).all(axis=1))
    covariance = sandwich(np.where(lost[:, None], 0, slopes), climbs.covariance)
    found.covariance = np.where(lost | lost[:, None], np.nan, covariance)
    found.theta, found.point = theta, inside
    found.on_boundary[:] = (lost & ~kept).any(axis=0)
    peaks.put(places, found)
    return peaks
