"""Covariances other than the inverse of the observed information."""

import numpy as np

from mlesim.arrays import Floats
from mlesim.errors import InputError
from mlesim.inference.covariance import in_parts
from mlesim.inference.fits import Fits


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
