"""Read a frequency table: rows that each stand for a number of equal observations."""

from dataclasses import replace
from typing import Any

import numpy as np

from mlesim.arrays import Floats
from mlesim.distributions.base import Distribution
from mlesim.distributions.domains import Domain, counts
from mlesim.distributions.reading import (
    column_names,
    find_column,
    folded_name,
    is_table,
    numeric_column,
    place,
)
from mlesim.distributions.rows import RowDistribution
from mlesim.distributions.samples import ColumnSamples
from mlesim.errors import InputError

#: Up to here floating point holds every whole number, so that the counts add up exactly.
_MOST_OBSERVATIONS = 2**53
_ANY_NUMBER = Domain(closed_low=True, closed_high=True)


def split_weights(model: Distribution, data: Any, weights: Any) -> tuple[Any, Floats]:
    """The data without their column of counts, and the counts, validated."""
    if not model.has_rows:
        raise InputError(
            f"Weights need independent observations, which {model.name} does not have. "
            "Write each row out as often as it occurs, or let a JointModel's `loglik` use counts."
        )
    if not isinstance(weights, str):
        return data, _counts(weights, "weights")
    if not is_table(data):
        raise InputError(f"weights={weights!r} needs a DataFrame; these data have no columns.")
    names = column_names(data)
    label = find_column(names, weights)
    if folded_name(label) in map(folded_name, model.named_columns):
        raise InputError(
            f"Column {label!r} holds the weights, but {model.name} reads it too. Take it out of "
            "the model, or if both are meant, pass the weights as an array."
        )
    rest = {name: data[name] for name in names if name != label}
    return rest, _counts(data[label], f"Column {label!r}")


def _counts(values: Any, label: str) -> Floats:
    weights = numeric_column(values, label, _ANY_NUMBER)
    wrong = ~counts.contains(weights)
    if wrong.any():
        first = int(wrong.argmax())
        raise InputError(
            f"{label} holds {weights[first]:.15g} {place(values, first)}, but a weight counts "
            "observations, so it must be a whole number of at least 0."
        )
    if not 0 < weights.sum() <= _MOST_OBSERVATIONS:
        raise InputError(
            f"The counts add up to {weights.sum():g}; a fit needs from 1 to "
            f"{_MOST_OBSERVATIONS:.0e} observations."
        )
    return weights


def read_weighted(model: Distribution, data: Any, weights: Floats) -> ColumnSamples:
    """The samples without the rows of count 0, which may hold anything."""
    if isinstance(model, RowDistribution) and model.support.shape and not is_table(data):
        labels, columns = model.response_format.find(data, [])
        data = {label: values for label, (values, _) in zip(labels, columns, strict=True)}
    samples = model.read(_counted_rows(data, weights))
    assert isinstance(samples, ColumnSamples)
    return replace(samples, weights=weights[weights > 0])


def _counted_rows(data: Any, weights: Floats) -> Any:
    """The rows with a positive count. They keep their labels, by which an error names a row."""
    if is_table(data):
        return {name: _counted_rows(data[name], weights) for name in column_names(data)}
    import pandas as pd

    column = pd.Series(data if np.ndim(data) == 1 else numeric_column(data, "The sample"))
    if len(column) != len(weights):
        raise InputError(f"weights has {len(weights)} values for {len(column)} rows.")
    return column[weights > 0]
