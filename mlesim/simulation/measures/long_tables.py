"""A study's results as long DataFrames."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import compress
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from mlesim.arrays import Floats, Ints
from mlesim.distributions.domains import circle
from mlesim.inference import Status
from mlesim.simulation.cell_results import CellResult
from mlesim.simulation.estimates import PER_NAME, Estimates
from mlesim.simulation.measures.definitions import Pairing, Replicates
from mlesim.simulation.measures.group_means import Groups

if TYPE_CHECKING:
    from mlesim.simulation.study import Study

# Cells are measured together up to this many rows, which bounds both memory and overhead.
_ROWS_AT_ONCE = 2**18


class EstimateSeries(NamedTuple):
    """One estimator's results for one name in one cell. Each measure has a value for it."""

    cell_result: CellResult
    estimator: str
    parameter: str

    @property
    def estimates(self) -> Estimates:
        return self.cell_result.chunk.estimates[self.estimator]

    def predicted(self, study: Study) -> tuple[float, float, float]:
        """The true value, the Cramér-Rao standard deviation and the first-order bias."""
        true = study.design[self.cell_result.scenario].truth.get(self.parameter, np.nan)
        theory = self.cell_result.theory
        if theory is None or self.parameter not in study.names:
            return true, np.nan, np.nan
        row = study.names.index(self.parameter)
        return true, theory.bound[row], theory.bias[row]

    def control(self, study: Study) -> Floats | float:
        theory, score = self.cell_result.theory, self.cell_result.chunk.score
        if theory is None or score is None or self.parameter not in study.names:
            return np.nan
        return theory.influence(study.names.index(self.parameter), score)


def labels(names: Sequence[str], codes: Any) -> Any:
    """Ordinary strings, which compare, group and pivot as users expect and categoricals do not."""
    return pd.Index(list(names), dtype=None if names else str).array.take(codes)


def cell_columns(
    study: Study, cell_results: Sequence[CellResult], repeats: Any = 1
) -> dict[str, Any]:
    """The columns that say which cell a row is from, with `repeats` rows for each cell."""
    scenarios = np.repeat(np.array([o.scenario for o in cell_results], dtype=np.int64), repeats)
    columns: dict[str, Any] = {"scenario": scenarios}
    for column, name in study.factor_columns.items():
        values = [s.values.get(name, s.truth.get(name)) for s in study.design]
        shown = [str(value) if isinstance(value, list) else value for value in values]
        columns[column] = pd.Series(shown).array.take(scenarios)
    return columns | {
        "n": np.repeat(np.array([o.n for o in cell_results], dtype=np.int64), repeats)
    }


def estimates_frame(study: Study) -> pd.DataFrame:
    pieces = [(o, name, e) for o in study.cell_results for name, e in o.chunk.estimates.items()]
    sizes = np.array([e.count * len(e.names) for _, _, e in pieces], dtype=np.int64)
    estimators = list(study.methods)
    parameters = list(dict.fromkeys(name for _, _, e in pieces for name in e.names))
    floats = {key: np.empty(sizes.sum()) for key in ("true", *PER_NAME, "loglik")}
    whole = {key: np.empty(sizes.sum(), np.int64) for key in ("replicate", "parameter", "status")}
    for (cell_result, _, estimates), stop, size in zip(pieces, sizes.cumsum(), sizes, strict=True):
        truth = study.design[cell_result.scenario].truth
        for row, name in enumerate(estimates.names):
            rows = slice(stop - size + row, stop, len(estimates.names))
            for key in PER_NAME:
                floats[key][rows] = getattr(estimates, key)[row]
            floats["true"][rows] = truth.get(name, np.nan)
            floats["loglik"][rows] = estimates.loglik
            whole["replicate"][rows] = cell_result.chunk.replicates
            whole["parameter"][rows] = parameters.index(name)
            whole["status"][rows] = estimates.status
    codes = np.array([estimators.index(name) for _, name, _ in pieces], dtype=np.int64)
    columns = {
        **cell_columns(study, [cell_result for cell_result, _, _ in pieces], sizes),
        "estimator": labels(estimators, np.repeat(codes, sizes)),
        "replicate": whole["replicate"],
        "parameter": labels(parameters, whole.pop("parameter")),
        **floats,
        "status": labels([Status(code).label for code in range(len(Status))], whole.pop("status")),
    }
    return pd.DataFrame(columns, copy=False)


def messages_frame(study: Study, kind: str) -> pd.DataFrame:
    """Failures or remarks, counted by message, each with the first replicate that gave it."""
    cell_results, rows = [], []
    for cell_result in study.cell_results:
        for name, estimates in cell_result.chunk.estimates.items():
            found = _failures(estimates) if kind == "failures" else _remarks(estimates)
            for (status, message), positions in found.items():
                first, count = int(cell_result.chunk.replicates[min(positions)]), len(positions)
                cell_results.append(cell_result)
                rows.append(
                    (name, Status(status).label, message, count, count / estimates.count, first)
                )
    names = ["estimator", "status", "message", "count", "share", "first_replicate"]
    cells = pd.DataFrame(cell_columns(study, cell_results))
    return pd.concat([cells, pd.DataFrame(rows, columns=names)], axis=1)


def _failures(estimates: Estimates) -> dict[tuple[int, str], list[int]]:
    rows = np.flatnonzero(~estimates.success).tolist()

    def message(row: int) -> str:
        infinite = compress(estimates.names, np.isinf(estimates.estimate[:, row]))
        return estimates.messages.get(row) or ", ".join(f"{name} is infinite" for name in infinite)

    return _by_text(estimates, {row: message(row) for row in rows})


def _remarks(estimates: Estimates) -> dict[tuple[int, str], list[int]]:
    return _by_text(estimates, dict(sorted(estimates.remarks.items())))


def _by_text(estimates: Estimates, texts: Mapping[int, str]) -> dict[tuple[int, str], list[int]]:
    found: dict[tuple[int, str], list[int]] = {}
    for row, text in texts.items():
        found.setdefault((int(estimates.status[row]), text), []).append(row)
    return found


def series_of(cell_results: Sequence[CellResult]) -> list[EstimateSeries]:
    return [
        EstimateSeries(cell_result, estimator, parameter)
        for cell_result in cell_results
        for estimator, estimates in cell_result.chunk.estimates.items()
        for parameter in estimates.names
    ]


def series_columns(
    study: Study, series: Sequence[EstimateSeries], repeats: int = 1
) -> dict[str, Any]:
    rows = np.repeat(np.arange(len(series)), repeats)
    return {
        **cell_columns(study, [one.cell_result for one in series], repeats),
        "estimator": labels([one.estimator for one in series], rows),
        "parameter": labels([one.parameter for one in series], rows),
    }


def measure_columns(measures: Sequence[str], measured: Floats) -> dict[str, Any]:
    """The last columns of a long table, from `Replicates.measure`."""
    value, mcse, used = measured.reshape(3, -1)
    return {
        "measure": labels(measures, np.tile(np.arange(len(measures)), measured.shape[1])),
        "value": value,
        "mcse": np.where(np.isnan(value), np.nan, mcse),
        "used": used.astype(np.int64),
    }


def measured(
    study: Study, measures: Sequence[str], null: Mapping[str, float], reference: str
) -> Floats:
    """The measures of every series of the study, as `Replicates.measure` gives them."""
    parts = [
        replicates_of(study, series_of(batch), null, reference).measure(measures)
        for batch in _batches(study.cell_results)
    ]
    return np.concatenate([np.empty((3, 0, len(measures))), *parts], axis=1)


def _batches(cell_results: Sequence[CellResult]) -> Iterator[Sequence[CellResult]]:
    start = rows = 0
    for stop, cell_result in enumerate(cell_results, 1):
        rows += sum(estimates.estimate.size for estimates in cell_result.chunk.estimates.values())
        if rows >= _ROWS_AT_ONCE or stop == len(cell_results):
            yield cell_results[start:stop]
            start, rows = stop, 0


def replicates_of(
    study: Study, series: Sequence[EstimateSeries], null: Mapping[str, float], reference: str
) -> Replicates:
    groups = Groups(np.array([one.estimates.count for one in series]))
    truth, bounds, _ = np.transpose([one.predicted(study) for one in series])
    columns = np.empty((5, groups.sizes.sum()))
    nulls = np.array([null.get(one.parameter, np.nan) for one in series], dtype=float)
    for index, (one, start) in enumerate(zip(series, groups.starts, strict=True)):
        own = columns[:, start : start + one.estimates.count]
        _fill(own[:4], one)
        if one.parameter in study.methods[one.estimator].circular and math.isfinite(truth[index]):
            near = truth[index] + circle.difference(own[0], truth[index])
            own[[0, 2, 3]] += near - own[0]
            nulls[index] = truth[index] + circle.difference(nulls[index], truth[index])
        own[4] = one.control(study)
    estimate, se, lower, upper, control = columns
    true = groups.spread(truth)
    pairing = _pairing(series, groups, reference)
    return Replicates(groups, estimate, true, se, lower, upper, nulls, pairing, bounds, control)


def _fill(columns: Floats, one: EstimateSeries) -> None:
    estimates = one.estimates
    row = estimates.names.index(one.parameter)
    for column, key in zip(columns, PER_NAME, strict=True):
        column[:] = getattr(estimates, key)[row]
    # Where one parameter has run off to infinity, leaving out the others would bias them.
    infinite = np.isinf(estimates.estimate).any(axis=0)
    columns[0, ~estimates.success & (estimates.status != Status.BOUNDARY) & ~infinite] = np.nan


def _pairing(series: Sequence[EstimateSeries], groups: Groups, reference: str) -> Pairing:
    position = {one: index for index, one in enumerate(series)}
    group: Ints = np.array([position.get(one._replace(estimator=reference), -1) for one in series])
    row = np.arange(groups.sizes.sum()) + groups.spread(groups.starts[group] - groups.starts)
    return Pairing(group, np.where(groups.spread(group >= 0), row, -1))
