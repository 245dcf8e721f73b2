"""The covariance of an estimate, from the observed information."""

import numpy as np

from mlesim.arrays import Floats, Ints
from mlesim.fitting.algebra import along_axes, inverse, sandwich
from mlesim.fitting.climbs import Climbs
from mlesim.fitting.coordinates import Coordinates
from mlesim.fitting.status import Status
from mlesim.fitting.surroundings import Surroundings
from mlesim.models import Likelihood

#: Per-observation scores are held for at most this many observations at a time.
_MOST_TERMS = 1 << 16


def covariance(likelihood: Likelihood, climbs: Climbs, rows: Ints, space: Coordinates) -> Floats:
    """Of theta / units, (p, p, B), with NaN for whatever has none."""
    result, ill = inverse(climbs.information)
    if ill.any():
        axes, _, information = along_axes(
            likelihood,
            climbs.theta[:, ill],
            space.take(ill),
            climbs.information[..., ill],
            rows[ill],
        )
        result[..., ill] = sandwich(axes, inverse(information)[0])
    irregular = (climbs.status <= Status.BOUNDARY) & np.isnan(climbs.information[0, 0])
    irregular &= (climbs.edge == 0).any(axis=0)
    if irregular.any():
        chosen = climbs.take(irregular)
        around = Surroundings(
            likelihood, chosen.theta, chosen.value, rows[irregular], space.take(irregular)
        )
        result[..., irregular] = _irregular(around, chosen.edge)
    return result


def _irregular(around: Surroundings, edge: Floats) -> Floats:
    """At an edge, a kink or the end of a support.

    A parameter on an edge or a wall has no normal approximation, and is taken as known for the
    others. At a kink the Hessian says nothing, but the squares of the scores still estimate the
    information.
    """
    likelihood, theta, rows = around.likelihood, around.theta, around.rows
    units = around.space.units(theta)
    information = -likelihood.derivatives(theta, units, rows).hessian
    lost = edge != 0
    unsure = ~around.smooth(information) & ~lost
    if unsure.any():
        lost |= unsure & around.walls()
    kinked = unsure & ~lost
    columns = np.flatnonzero(kinked.any(axis=0))
    size = max(1, _MOST_TERMS // likelihood.n)
    for part in (columns[k : k + size] for k in range(0, len(columns), size)):
        scores = likelihood.term_scores(theta[:, part], units[:, part], rows[part])
        products = np.nan if scores is None else (scores[:, None] * scores).sum(axis=-1)
        both = kinked[:, None, part] & kinked[:, part]
        information[..., part] = np.where(both, products, information[..., part])
    either = lost[:, None] | lost
    result, ill = inverse(np.where(either, np.eye(len(theta))[..., None], information))
    return np.where(either | ill, np.nan, result)
