"""Covariates that a user's function draws afresh for each replicate."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from mlesim.arrays import Floats
from mlesim.distributions.array_domains import SUM_TOLERANCE
from mlesim.distributions.base import Distribution
from mlesim.distributions.domains import unit
from mlesim.distributions.reading import is_table, numeric_column
from mlesim.distributions.regression.design import Design
from mlesim.distributions.regression.formula import Covariates, as_frame
from mlesim.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

#: The rows that fix a formula's levels and scalings. They miss a level with a share of 1 in 5,000
#: with a probability of 2e-6.
PILOT_ROWS = 1 << 16
#: Over so many rows, the mean square of a normal covariate has a relative standard error of 0.2%,
#: and the Cramér-Rao bound one of 0.1%. A wide design has fewer rows, so that it fits in 64 MB.
_POPULATION_ROWS, _POPULATION_VALUES = 1 << 19, 1 << 23
#: The pilot is cut into this many stretches. Their means have 1 / 1,024 of the variance of
#: independent rows, and all the variance of rows that are laid out in order; the limit is between.
_STRETCHES, _MOST_BETWEEN = 64, 0.1
#: The rows on which a formula is evaluated alone, to see that it treats each row by itself.
_FEW_ROWS = 101


@dataclass(frozen=True)
class RandomCovariates:
    """`function(rng, size)` returns that many independent rows, as a dict or a DataFrame."""

    function: Callable[..., Any]

    def table(self, rng: np.random.Generator, size: int) -> pd.DataFrame:
        try:
            drawn = self.function(rng, size)
        except Exception as error:
            raise InputError(
                f"The covariates' function, called as f(rng, size) with size={size}, raised "
                f"{error!r}."
            ) from error
        if not is_table(drawn):
            raise InputError(
                "The covariates' function must return a dict or a DataFrame, as in "
                f'{{"x": rng.normal(size=size)}}, not {type(drawn).__name__}.'
            )
        frame = as_frame(drawn)
        if len(frame) != size:
            raise InputError(
                f"The covariates' function returned {len(frame)} rows when asked for size={size}. "
                "It must return that many independent rows, which are shared out among replicates."
            )
        return frame.reset_index(drop=True)

    def pilot(self) -> pd.DataFrame:
        return self.table(np.random.default_rng(0), PILOT_ROWS)

    def population(self, coefficients: int) -> pd.DataFrame:
        """Rows enough to stand for the covariates' law."""
        rows = min(_POPULATION_ROWS, max(_POPULATION_VALUES // max(coefficients, 1), PILOT_ROWS))
        return self.table(np.random.default_rng(1), rows)

    def require_valid(self, pilot: Design, formulas: Sequence[Covariates]) -> None:
        """Refuse what would silently go wrong where one draw is shared out among replicates."""
        again = self.pilot()[pilot.frame.columns]
        if not again.equals(pilot.frame):
            raise InputError(
                "The covariates' function gave different rows from the same seed, so no result "
                "could be reproduced. Draw from its `rng` argument alone."
            )
        for formula in formulas:
            whole = formula.matrix(again)
            between = whole.reshape(_STRETCHES, -1, whole.shape[1]).mean(axis=1).var(axis=0)
            ordered = (between > _MOST_BETWEEN * whole.var(axis=0)) & (np.ptp(whole, axis=0) > 0)
            if ordered.any():
                raise InputError(
                    f"The covariates' function returns {formula.names[ordered.argmax()]} in a "
                    "pattern, but its rows must be independent, since many replicates share one "
                    "call. Draw each row at random, or pass a table for a fixed design."
                )
            if not np.allclose(formula.matrix(again[:_FEW_ROWS]), whole[:_FEW_ROWS], 1e-9, 1e-12):
                raise InputError(
                    f"In {formula.text!r}, a row's value depends on the other rows, so the "
                    "coefficients would change their meaning from one replicate to the next. Use "
                    "center(x) or scale(x), which keep one mean and spread, or write the number."
                )


class IndependentColumns:
    """Draws each column from a family at its values, or with no family, labels by their shares."""

    def __init__(
        self, columns: Mapping[str, tuple[Distribution | None, Mapping[str, Any]]]
    ) -> None:
        self._draws = {
            name: _labels(name, values) if family is None else partial(_values, *family.at(values))
            for name, (family, values) in columns.items()
        }

    def __call__(self, rng: np.random.Generator, size: int) -> dict[str, Any]:
        return {name: draw(rng, size) for name, draw in self._draws.items()}


def _values(family: Distribution, theta: Floats, rng: np.random.Generator, size: int) -> Any:
    return family.draw(rng, theta, 1, size).one(0)


def _labels(name: str, shares: Mapping[str, Any]) -> Callable[..., Any]:
    p = numeric_column(list(shares.values()), f"The shares of {name}, which has no family,", unit)
    if abs(p.sum() - 1) > SUM_TOLERANCE:
        raise InputError(f"The shares of {name}, which has no family, sum to {p.sum():g}, not 1.")
    labels = list(shares)
    return lambda rng, size: rng.choice(labels, size, p=p / p.sum())
