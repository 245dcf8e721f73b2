"""Measures that users write, with standard errors from a bootstrap of the replicates."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mlesim.errors import InputError

#: They give a standard error to within 1 / sqrt(2 * 400), or 3.5%.
_RESAMPLES = 400

Columns = Mapping[str, NDArray[Any]]


def bootstrapped(name: str, function: Callable[..., Any], columns: Columns) -> tuple[float, float]:
    """The function's value on these replicates, and its Monte Carlo standard error."""
    count, evaluate = len(columns["estimate"]), _evaluator(name, function, columns)
    if not count:
        return np.nan, np.nan
    value, rng = evaluate(np.arange(count)), np.random.default_rng(0)
    if count == 1 or np.isnan(value):
        return value, np.nan
    return value, float(
        np.std([evaluate(rng.integers(count, size=count)) for _ in range(_RESAMPLES)], ddof=1)
    )


def _evaluator(name: str, function: Callable[..., Any], columns: Columns) -> Callable[[Any], float]:
    """A function whose arguments are named as columns gets those; any other gets a DataFrame."""
    import pandas as pd

    parameters = inspect.signature(function).parameters.values()
    wanted = [p.name for p in parameters if p.default is p.empty]
    by_name = bool(wanted) and set(wanted) <= columns.keys()
    # The column of text makes np.mean(frame) an error, where it would average all the columns.
    frame = None if by_name else pd.DataFrame({**columns, "measure": name})

    def evaluate(rows: Any) -> float:
        try:
            if frame is None:
                return float(function(**{key: columns[key][rows] for key in wanted}))
            return float(function(frame.take(rows).reset_index(drop=True)))
        except Exception as error:
            raise InputError(
                f"The measure {name!r} failed: {error!r}. It must return one number, from "
                f"arguments named among {', '.join(columns)}, as in lambda estimate, true: ..., "
                "or from one DataFrame with those columns."
            ) from error

    return evaluate
