"""The ends of many parameters' profile intervals, predicted without any further Hessian."""

import numpy as np

from mlesim.arrays import Floats
from mlesim.inference.profile import Profile

#: With more parameters, the scores for a prediction cost less than the Hessians that it saves.
_MANY_PARAMETERS = 12
#: Each step gains about a digit. An end is settled when it moves by less than this many strides,
#: which is a tenth of the error that the interval's own search allows.
_MOST_STEPS, _SETTLED = 30, 1e-9


def predicted_ends(profile: Profile, sides: Floats, z: float) -> Floats:
    """For each member, the theta at which its profile has fallen by z**2 / 2; NaN if not found.

    This is Venzon and Moolgavkar's iteration, with the Hessian kept as it is at the estimate. Each
    step goes to where the quadratic model, with the present value and score, has the end.
    """
    fits, ends = profile.fits, np.full(profile.point.shape, np.nan)
    likelihood, size = fits.likelihood, len(ends)
    is_smooth = likelihood.analytic and not likelihood.nonsmooth
    if size <= _MANY_PARAMETERS or profile.index[0] >= size or not is_smooth:
        return ends
    members, theta = np.arange(len(sides)), profile.point
    covariance = np.ascontiguousarray(fits.peaks.covariance.transpose(2, 0, 1))
    value, score = fits.loglik[profile.rows], np.zeros_like(theta)
    for _ in range(_MOST_STEPS):
        rows, index = profile.rows[members], profile.index[members]
        each, units = np.arange(len(rows)), fits.peaks.units[:, rows]
        inverse, score = covariance[rows] if len(covariance) > 1 else covariance, score.T.copy()
        newton, column = (inverse @ score[..., None])[..., 0], covariance[rows, index]
        spare = 2 * (value - fits.loglik[rows]) + z**2 + (score * newton).sum(axis=1)
        pull = sides[members] * np.sqrt(spare / column[each, index])
        step = (newton + pull[:, None] * column).T
        theta = theta + step * units
        pairs = zip(likelihood.domains, theta, strict=True)
        inside = np.all([domain.contains(values) for domain, values in pairs], axis=0)
        spreads = np.sqrt(np.diagonal(fits.peaks.covariance)[rows]).T
        settled = inside & (np.abs(step) < _SETTLED * spreads).all(axis=0)
        ends[:, members[settled]] = theta[:, settled]
        if not (going := inside & ~settled).any():
            break
        members, theta, rows = members[going], theta[:, going], rows[going]
        value, score = likelihood.value_and_score(theta, units[:, going], rows)
    return ends
