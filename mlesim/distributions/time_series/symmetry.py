"""How the parameters of a series follow a change of its units or origin."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mlesim.arrays import Floats
from mlesim.distributions.domains import example_values
from mlesim.distributions.rows import RowDistribution
from mlesim.distributions.samples import ColumnSamples
from mlesim.distributions.symmetry import Symmetry, find_symmetry


def series_symmetry(model: RowDistribution) -> Symmetry:
    """A short series, moved or stretched by one number, stands in for a single observation."""
    pattern = example_values(model.support)

    def found(series: Callable[[Floats], Floats]) -> Symmetry:
        def log_density(x: Floats, theta: Floats) -> Floats:
            values = series(x.T)
            loglik = model.likelihood(ColumnSamples({"x": values})).value(theta)
            return np.where(model.support.contains(values).all(axis=1), loglik, -np.inf) / len(
                pattern
            )

        return find_symmetry(log_density, model.params, model.support, model.region)

    moved, stretched = found(lambda x: x + pattern), found(lambda x: x * pattern)
    return replace(stretched, locations=moved.locations, shiftable=moved.shiftable)
