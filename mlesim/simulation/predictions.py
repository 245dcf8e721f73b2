"""What theory predicts in one cell, as plain numbers that can be stored without the model."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from mlesim.arrays import Floats
from mlesim.distributions.information import cox_snell, cramer_rao, score_moments
from mlesim.simulation.sources import DataSource, ModelSource
from mlesim.thread_limits import one_thread


@dataclass(frozen=True, eq=False)
class Prediction:
    """Its arrays follow the model's names, with NaN where theory gives no value."""

    #: The Cramér-Rao bound, as a standard deviation.
    bound: Floats
    #: The first-order (Cox-Snell) bias of the MLE.
    bias: Floats
    #: Scores are taken with respect to theta / units.
    units: Floats
    #: (names, parameters): these times a sample's score are the efficient estimator's errors.
    weights: Floats

    @property
    def score_units(self) -> Floats | None:
        """The units, or None if no bound exists, so that scores are of no use."""
        return self.units if np.isfinite(self.bound).any() else None

    def influence(self, row: int, score: Floats) -> Floats:
        """One name's row of the inverse information times each score. Its mean is exactly 0."""
        total = np.full(score.shape[1], 0.0 if np.isfinite(self.bound[row]) else np.nan)
        for weight, values in zip(self.weights[row], score, strict=True):
            if weight != 0:  # An irregular parameter has no weight, and its score may be NaN.
                total += weight * values
        return total


def prediction_for(source: ModelSource, n: int, units: Floats | None = None) -> Prediction:
    """`units` are those of scores that have been computed already."""
    model, theta = source.model, source.theta
    moments = score_moments(model, theta, n)
    units = moments.units if units is None else units
    slopes = model.jacobian(theta[:, None], moments.units[:, None])[:, :, 0]
    with np.errstate(all="ignore"):
        weights = slopes @ moments.inverse * (moments.units / units) / n
    return Prediction(cramer_rao(model, theta, n), cox_snell(model, theta, n), units, weights)


def prediction_if_any(source: DataSource, n: int, units: Floats | None = None) -> Prediction | None:
    """None for a source that has no likelihood."""
    true = source.with_likelihood()
    with one_thread():
        return None if true is None else prediction_for(true, n, units)
