"""A finite model, given as a table of probabilities."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mlesim.arrays import Floats, Ints
from mlesim.distributions.domains import choice, unit
from mlesim.distributions.model import Model
from mlesim.distributions.reading import is_table, numeric_column
from mlesim.errors import InputError

#: How far a column's sum may be from 1. It allows thirds typed to six places, but not to three.
_ROUNDING = 1e-5


@dataclass(frozen=True, eq=False)
class _Table:
    outcomes: Floats
    thetas: Floats
    #: With a last row and column of zeros, for values that the table does not list.
    probabilities: Floats

    def logpdf(self, x: Any, theta: Any) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(self.probabilities[_place(self.outcomes, x), _place(self.thetas, theta)])

    def sample(self, rng: np.random.Generator, size: int, theta: float) -> Floats:
        column = self.probabilities[:-1, _place(self.thetas, theta)]
        return rng.choice(self.outcomes, size, p=column)


def from_table(frame: Any) -> Model:
    """The model in which `frame.loc[x, theta]` is the probability of the outcome x, a number."""
    import pandas as pd

    if not is_table(frame):
        raise InputError(
            "from_table needs a DataFrame with the outcomes as its index and a column of "
            f"probabilities for each value of theta, not {type(frame).__name__}."
        )
    frame = pd.DataFrame(frame)
    outcomes = _labels(frame.index.tolist(), "The table's index (the outcomes)")
    thetas = _labels(frame.columns.tolist(), "The table's header (the values of theta)")
    columns = [numeric_column(frame[label], f"Column {label!r}", unit) for label in frame.columns]
    for label, column in zip(frame.columns, columns, strict=True):
        if abs(column.sum() - 1) > _ROUNDING:
            raise InputError(
                f"The probabilities for theta = {label} add up to {column.sum():.6g}, not 1. Each "
                "column must be one distribution: write fractions such as 1/3 in full, and if "
                "the rows are the distributions, pass frame.T."
            )
    probabilities = np.array([column / column.sum() for column in columns]).T
    probabilities = probabilities[np.ix_(np.argsort(outcomes), np.argsort(thetas))]
    table = _Table(np.sort(outcomes), np.sort(thetas), np.pad(probabilities, (0, 1)))
    return Model(
        table.logpdf, table.sample, {"theta": choice(*thetas)}, choice(*outcomes), name="table"
    )


def _labels(labels: Sequence[Any], role: str) -> Floats:
    try:
        numbers = numeric_column(labels, role)
    except InputError as error:
        raise InputError(f"{error} Give named outcomes or values a number each.") from None
    distinct, counts = np.unique(numbers, return_counts=True)
    if counts.max() > 1:
        raise InputError(f"{role} lists {distinct[counts.argmax()]:g} twice; list each value once.")
    return numbers


def _place(members: Floats, values: Any) -> Ints:
    """The position of each value among the sorted members, or -1."""
    place = np.minimum(np.searchsorted(members, values), len(members) - 1)
    return np.where(members[place] == values, place, -1)
