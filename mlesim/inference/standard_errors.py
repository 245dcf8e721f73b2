"""The covariance of estimates: from the observed or the expected information, or a sandwich."""

import numpy as np

from mlesim.arrays import Floats
from mlesim.distributions import Samples
from mlesim.errors import InputError
from mlesim.inference.algebra import diagonal_matrices, inverse
from mlesim.inference.covariance import in_parts, inverse_information
from mlesim.inference.expected import ModelExpectations
from mlesim.inference.fits import Fits
from mlesim.inference.objective import Objective


def observed_covariance(fits: Fits) -> Floats:
    """Of theta / units, at estimates that need not be maxima. One on an edge keeps its own."""
    peaks, result = fits.peaks, fits.peaks.covariance.copy()
    rows = np.flatnonzero(peaks.found & ~peaks.on_boundary)
    objective = Objective.of(fits.likelihood, rows, fits.lengths[:, rows])
    theta = peaks.point[:, rows]
    result[..., rows] = inverse_information(objective, theta, -objective.derivatives(theta).hessian)
    return result


def expected_covariance(fits: Fits, samples: Samples) -> Floats:
    """Of theta / units. Unless the likelihood has a formula for it, a fit on an edge or on an end
    of the support keeps the observed covariance, since no integral gives the limiting model's.
    """
    peaks, result = fits.peaks, fits.peaks.covariance.copy()
    known = np.isnan(np.diagonal(result).T)
    rows = np.flatnonzero(peaks.found)
    formula = fits.likelihood.expected_information(peaks.point[:, rows], peaks.units[:, rows], rows)
    if formula is not None:
        either = (known[:, None] | known)[..., rows]
        held = np.where(either, diagonal_matrices(known[:, rows]), formula)
        result[..., rows] = np.where(either, np.nan, inverse(held)[0])
        return result
    rows = np.flatnonzero(peaks.found & ~peaks.on_boundary & ~known.any(axis=0))
    theta, units = peaks.point[:, rows], peaks.units[:, rows]
    expected = ModelExpectations(fits.model, samples).at(theta, units, rows, needs_bias=False)
    result[..., rows] = np.where(expected.centred, expected.covariance, np.nan)
    return result


def sandwich_covariance(fits: Fits) -> Floats:
    """HC0 for theta / units: the observed covariance on both sides of the scores' squares.

    A parameter without a standard error, as on an edge, is taken as known and keeps its NaN.
    """
    likelihood, peaks = fits.likelihood, fits.peaks
    weights = 1.0 if likelihood.weights is None else likelihood.weights
    known = np.isnan(np.diagonal(peaks.covariance).T)
    result = np.full_like(peaks.covariance, np.nan)
    for part in in_parts(np.flatnonzero(~known.all(axis=0)), likelihood.n):
        scores = likelihood.term_scores(peaks.point[:, part], peaks.units[:, part], part)
        if scores is None:
            raise InputError(
                f"The sandwich needs the score of each independent unit, but {fits.model.name} "
                "gives only the log-likelihood of a whole data set."
            )
        scores = np.where(known[:, part, None], 0, scores).transpose(1, 0, 2)
        bread = np.nan_to_num(peaks.covariance[..., part]).transpose(2, 0, 1)
        influence = np.ascontiguousarray(bread) @ np.ascontiguousarray(scores) / np.sqrt(weights)
        result[..., part] = (influence @ influence.transpose(0, 2, 1)).transpose(1, 2, 0)
    return np.where(np.isnan(peaks.covariance), np.nan, result)
