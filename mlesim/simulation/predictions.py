"""What theory predicts in one cell, kept as plain numbers so that it outlives the model's code."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from mlesim.arrays import Floats
from mlesim.models.information import cox_snell, cramer_rao, score_moments
from mlesim.simulation.cell import Cell


@dataclass(frozen=True, eq=False)
class Prediction:
    """Its arrays follow the model's names, with NaN where theory is silent."""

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
        """The units, or None where no use could be made of a score."""
        return self.units if np.isfinite(self.bound).any() else None

    def influence(self, row: int, score: Floats) -> Floats:
        """I^-1 U for one name, whose mean is exactly 0."""
        total = np.full(score.shape[1], 0.0 if np.isfinite(self.bound[row]) else np.nan)
        for weight, values in zip(self.weights[row], score, strict=True):
            if weight != 0:  # An irregular parameter has no weight, and its score may be NaN.
                total += weight * values
        return total


def prediction_for(cell: Cell, units: Floats | None = None) -> Prediction:
    """`units` are those of scores that have been computed already."""
    model, theta, n = cell.model, cell.theta, cell.n
    moments = score_moments(model, theta, n)
    units = moments.units if units is None else units
    slopes = model.jacobian(theta[:, None], moments.units[:, None])[:, :, 0]
    with np.errstate(all="ignore"):
        weights = slopes @ moments.inverse * (moments.units / units) / n
    return Prediction(cramer_rao(model, theta, n), cox_snell(model, theta, n), units, weights)
