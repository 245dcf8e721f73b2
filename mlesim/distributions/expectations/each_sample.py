"""Expectations from the model as it is given each sample in turn."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from mlesim.arrays import Floats, Ints
from mlesim.distributions.expectations.base import Expectations, Expected
from mlesim.distributions.expectations.one_at_a_time import OneAtATime
from mlesim.distributions.expectations.simulated import Simulated
from mlesim.distributions.samples import Samples

if TYPE_CHECKING:
    from mlesim.distributions.base import Distribution


class GivenEachSample(Expectations):
    """For a model with no batched way, or one that needs each sample, as for censoring times."""

    def __init__(self, model: Distribution, samples: Samples) -> None:
        self._model, self._samples = model, samples
        self._found: dict[int, Expectations] = {}
        self.precision = self._for(0).precision

    def _for(self, row: int) -> Expectations:
        if row not in self._found:
            sample = self._samples.take(slice(row, row + 1))
            given = self._model.given(sample).prepared()
            # Thousands of samples are too many for a likelihood that is not compiled.
            general = Simulated(given, sample) if given.path.compiled else OneAtATime(given, sample)
            self._found[row] = given.expectations(sample) or general
        return self._found[row]

    def at(self, theta: Floats, units: Floats, rows: Ints) -> Expected:
        result = Expected.unknown(*theta.shape)
        for row in np.unique(rows).tolist():
            own = np.flatnonzero(rows == row)
            result.put(own, self._for(row).at(theta[:, own], units[:, own], np.zeros_like(own)))
        return result
