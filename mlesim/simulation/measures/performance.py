"""Performance measures for results that other software made."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from mlesim.arrays import Floats, Ints
from mlesim.distributions.reading import find_column, is_table
from mlesim.errors import InputError, probability, suggest
from mlesim.inference.intervals import wald_multiplier
from mlesim.simulation.measures.definitions import (
    FROM_THEORY,
    Measures,
    Pairing,
    Replicates,
    read_measures,
)
from mlesim.simulation.measures.group_means import Groups

if TYPE_CHECKING:
    import pandas as pd

_METHOD_NAMES = ("method", "estimator")
_REPLICATE_NAMES = ("replicate", "replication", "rep", "dataset")
_OWN_COLUMNS = ("measure", "value", "mcse", "used")


def performance(
    frame: Any,
    *,
    estimate: str = "estimate",
    se: str | None = None,
    true: float | str | None = None,
    by: str | Sequence[str] | None = None,
    lower: str | None = None,
    upper: str | None = None,
    level: float = 0.95,
    null: float = 0.0,
    method: str | None = None,
    reference: Any = None,
    replicate: str | None = None,
    measures: Measures = None,
) -> pd.DataFrame:
    """The measures of a table with a row for each replicate, in each group of the `by` columns.

    `true` is a number or a column. Intervals are Wald's at `level`, unless `lower` and `upper`
    name their columns. A missing estimate is a failed fit. `relative_precision` compares each value
    of the column `method` with `reference`, on the rows that share a `replicate`.
    """
    import pandas as pd

    from mlesim.simulation.measures.long_tables import measure_columns

    if not is_table(frame):
        raise InputError(f"The results must be a DataFrame, not {type(frame).__name__}.")
    frame = pd.DataFrame(frame)
    if frame.empty:
        raise InputError("The results have no rows.")
    if not isinstance(null, Real):
        raise InputError(f"null must be a number, not {null!r}.")
    wanted = [] if by is None else list(by) if isinstance(by, list | tuple) else [by]
    keys = list(dict.fromkeys(_name(frame, key) for key in [*wanted, method] if key is not None))
    if clash := set(keys).intersection(_OWN_COLUMNS):
        raise InputError(f"The result has its own column {clash.pop()!r}; rename yours.")
    codes = _codes(frame, keys)
    groups = Groups(np.bincount(codes))
    order = np.argsort(codes.astype(np.min_scalar_type(len(groups.sizes))), kind="stable")
    firsts = frame[keys].iloc[order[groups.starts]].reset_index(drop=True)
    estimates = _numbers(frame, estimate)[order]
    uncertainty = _uncertainty(frame, order, estimates, (se, lower, upper), level)
    nulls = np.full(len(firsts), float(null))
    results = Replicates(groups, estimates, _truth(frame, true, order), *uncertainty, nulls)
    names = {k: f for k, f in read_measures(measures).items() if measures or k not in FROM_THEORY}
    compared = _name(frame, method) if method else _method_column(firsts, reference)
    if compared is not None and "relative_precision" in names:
        group = _reference_groups(firsts, compared, reference)
        samples = _samples(frame, replicate, order)
        results.pairing = Pairing(group, _partners(groups, group, samples, replicate))
    left = firsts.iloc[np.repeat(np.arange(len(firsts)), len(names))].reset_index(drop=True)
    return pd.concat(
        [left, pd.DataFrame(measure_columns(list(names), results.measure(names)))], axis=1
    )


def _name(frame: pd.DataFrame, wanted: Any) -> Any:
    exact = list(frame.columns).count(wanted) == 1
    return wanted if exact else find_column(frame.columns, str(wanted))


def _codes(frame: pd.DataFrame, keys: Sequence[Any]) -> Ints:
    """Each row's group, numbered in order of appearance. A missing key is a group too."""
    if not keys:
        return np.zeros(len(frame), dtype=np.int64)
    grouped = frame.groupby(list(keys), sort=False, dropna=False, observed=True)
    return np.asarray(grouped.ngroup(), dtype=np.int64)


def _numbers(frame: pd.DataFrame, wanted: Any) -> Floats:
    import pandas as pd

    column = frame[_name(frame, wanted)]
    numbers = column if column.dtype.kind in "biuf" else pd.to_numeric(column, errors="coerce")
    if numbers is not column:
        wrong = column[numbers.isna() & column.notna()]
        if len(wrong) or column.dtype.kind in "cmM":
            first = wrong if len(wrong) else column
            raise InputError(
                f"Column {column.name!r} holds {first.iloc[0]!r} in row {first.index[0]}, which is "
                "not a real number. Leave the cell empty (NaN) if the fit failed."
            )
    return np.asarray(numbers.to_numpy(dtype=float, na_value=np.nan))


def _truth(frame: pd.DataFrame, true: Any, order: Ints) -> Floats:
    if isinstance(true, str):
        return _numbers(frame, true)[order]
    if true is not None and not (isinstance(true, Real) and np.isfinite(float(true))):
        raise InputError(f"true must be a finite number or the name of a column, not {true!r}.")
    return np.broadcast_to(np.nan if true is None else float(true), len(order))


def _uncertainty(
    frame: pd.DataFrame, order: Ints, estimates: Floats, names: Sequence[str | None], level: float
) -> tuple[Floats, Floats, Floats]:
    """The standard errors and the intervals' ends."""
    z = wald_multiplier(probability("level", level))
    absent = np.broadcast_to(np.nan, len(order))
    se, lower, upper = (absent if k is None else _numbers(frame, k)[order] for k in names)
    if (names[1] is None) != (names[2] is None):
        raise InputError("An interval needs both ends: give the columns lower and upper.")
    for wrong, problem in (
        (se < 0, f"Column {names[0]!r} holds a negative standard error"),
        (lower > upper, f"Column {names[1]!r} is above {names[2]!r}"),
    ):
        if wrong.any():
            row = frame.index[order[wrong].min()]
            raise InputError(f"{problem} in row {row}. Leave the cell empty if it is missing.")
    if names[1] is None:
        with np.errstate(invalid="ignore"):
            lower, upper = estimates - z * se, estimates + z * se
    return se, lower, upper


def _method_column(groups: pd.DataFrame, reference: Any) -> Any:
    """The `by` column that tells the methods apart, where the user has not said."""
    keys = list(groups.columns)
    named = [key for key in keys if str(key).strip().casefold() in _METHOD_NAMES]
    worded = [key for key in reversed(keys) if groups[key].dtype.kind not in "biuf"]
    likely = [*named, *(key for key in worded if str(key).casefold() != "parameter")]
    if reference is None:
        return next(iter(likely), None)
    holding = [key for key in [*likely, *keys] if _matches(groups[key], reference).any()]
    if not holding and not likely:
        raise InputError(f"No `by` column holds the reference {reference!r}; name one as method=.")
    return (holding or likely)[0]


def _matches(column: pd.Series, value: Any) -> Any:
    """A command line gives the reference as text, even where the methods are numbered."""
    return (column.isin([value]) | (column.astype(str) == str(value))).to_numpy()


def _reference_groups(groups: pd.DataFrame, method: Any, reference: Any) -> Ints:
    chosen = (
        _codes(groups, [method]) == 0 if reference is None else _matches(groups[method], reference)
    )
    if not chosen.any():
        known = [str(value) for value in groups[method].unique()]
        raise InputError(
            f"reference must be one of {known}, from the column {method!r}, not {reference!r}."
            + suggest(reference, known)
        )
    settings = _codes(groups, [key for key in groups.columns if key != method])
    by_setting = np.full(settings.max() + 1, -1)
    by_setting[settings[chosen]] = np.flatnonzero(chosen)
    return by_setting[settings]


def _samples(frame: pd.DataFrame, replicate: str | None, order: Ints) -> Ints | None:
    """A number for each row's sample, if a column says which it is."""
    usual = [key for key in frame.columns if str(key).strip().casefold() in _REPLICATE_NAMES]
    if replicate is None and not usual:
        return None
    column = frame[usual[0] if replicate is None else _name(frame, replicate)]
    whole = isinstance(column.dtype, np.dtype) and column.dtype.kind == "i"
    numbers = column.to_numpy() if whole else column.factorize(use_na_sentinel=False)[0]
    return np.asarray(numbers[order], dtype=np.int64)


def _partners(groups: Groups, group: Ints, samples: Ints | None, replicate: str | None) -> Ints:
    """For each row, the reference method's row on the same sample, or -1."""
    in_order = np.arange(groups.sizes.sum()) + groups.spread(groups.starts[group] - groups.starts)
    alike = (group >= 0) & (groups.sizes[group] == groups.sizes)
    in_order = np.where(groups.spread(alike), in_order, -1)
    if samples is None or (alike[group >= 0].all() and _agree(samples, in_order)):
        return in_order
    import pandas as pd

    samples = pd.factorize(samples)[0]
    span = samples.max() + 1
    index = pd.Index(groups.spread(np.arange(len(group))) * span + samples)
    if index.is_unique:
        return np.asarray(index.get_indexer(groups.spread(group) * span + samples), dtype=np.int64)
    if replicate is not None:
        raise InputError(
            f"Column {replicate!r} repeats a value within a group. Add to `by` whatever else "
            "tells the rows apart, such as the parameter or the scenario."
        )
    return in_order


def _agree(samples: Ints, partners: Ints) -> bool:
    return bool(((samples[partners] == samples) | (partners < 0)).all())
