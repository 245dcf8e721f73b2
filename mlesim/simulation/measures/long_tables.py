"""A study's results as long DataFrames."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from mlesim.arrays import Floats
from mlesim.inference import Status
from mlesim.simulation.cell_results import CellResult
from mlesim.simulation.estimates import PER_NAME, Estimates
from mlesim.simulation.measures.definitions import ChosenMeasures
from mlesim.simulation.measures.series import EstimateSeries, measured, series_of

if TYPE_CHECKING:
    from mlesim.simulation.study import Study


def labels(names: Sequence[str], codes: Any) -> Any:
    """Ordinary strings, which compare, group and pivot as users expect and categoricals do not."""
    return pd.Index(list(names), dtype=None if names else str).array.take(codes)


def cell_columns(
    study: Study, cell_results: Sequence[CellResult], repeats: Any = 1
) -> dict[str, Any]:
    """The columns that say which cell a row is from, with `repeats` rows for each cell."""
    scenarios = np.repeat(np.array([o.scenario for o in cell_results], dtype=np.int64), repeats)
    columns: dict[str, Any] = {"scenario": pd.Index(study.scenario_labels).array.take(scenarios)}
    for column, name in study.factor_columns.items():
        values = [s.values.get(name, s.truth.get(name)) for s in study.design]
        shown = [str(value) if isinstance(value, list | dict) else value for value in values]
        columns[column] = pd.Series(shown).array.take(scenarios)
    return columns | {
        "n": np.repeat(np.array([o.n for o in cell_results], dtype=np.int64), repeats)
    }


def estimates_frame(study: Study) -> pd.DataFrame:
    """A test has rows as a parameter does, with its `pvalue`. Each extra output is a column."""
    pieces = [(o, name, e) for o in study.cell_results for name, e in o.chunk.estimates.items()]
    reported = [list(dict.fromkeys([*e.names, *e.pvalues])) for _, _, e in pieces]
    sizes = np.array([p[2].count * len(k) for p, k in zip(pieces, reported, strict=True)], np.int64)
    estimators = list(study.methods)
    parameters = list(dict.fromkeys(name for names in reported for name in names))
    floats = {key: np.empty(sizes.sum()) for key in ("true", *PER_NAME, "loglik")}
    whole = {key: np.empty(sizes.sum(), np.int64) for key in ("replicate", "parameter", "status")}
    outputs = {key: np.full(sizes.sum(), np.nan) for key in ["pvalue"] * bool(study.tests)}
    outputs |= {column: np.full(sizes.sum(), np.nan) for column in study.extra_columns.values()}
    for (cell_result, estimator, estimates), names, stop, size in zip(
        pieces, reported, sizes.cumsum(), sizes, strict=True
    ):
        targets = study.design[cell_result.scenario].targets(estimator)
        fields = {key: estimates.rows_for(key, names) for key in PER_NAME}
        for row, name in enumerate(names):
            rows = slice(stop - size + row, stop, len(names))
            for key in PER_NAME:
                floats[key][rows] = fields[key][row]
            floats["true"][rows] = targets.get(name, np.nan) if name in estimates.names else np.nan
            floats["loglik"][rows] = estimates.loglik
            whole["replicate"][rows] = cell_result.chunk.replicates
            whole["parameter"][rows] = parameters.index(name)
            whole["status"][rows] = estimates.status
            if name in estimates.pvalues:
                outputs["pvalue"][rows] = estimates.pvalues[name]
            for extra, values in estimates.extras.items():
                outputs[study.extra_columns[extra]][rows] = values
    codes = np.array([estimators.index(name) for _, name, _ in pieces], dtype=np.int64)
    columns = {
        **cell_columns(study, [cell_result for cell_result, _, _ in pieces], sizes),
        "estimator": labels(estimators, np.repeat(codes, sizes)),
        "replicate": whole["replicate"],
        "parameter": labels(parameters, whole.pop("parameter")),
        **floats,
        "status": labels([Status(code).label for code in range(len(Status))], whole.pop("status")),
    }
    return pd.DataFrame(columns | outputs, copy=False)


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

    messages = {row: message(row) for row in rows}
    for test, pvalues in estimates.pvalues.items():
        for row in np.flatnonzero(np.isnan(pvalues)).tolist():
            messages.setdefault(row, f"no p-value for {test}")
    return _by_text(estimates, messages)


def _remarks(estimates: Estimates) -> dict[tuple[int, str], list[int]]:
    return _by_text(estimates, dict(sorted(estimates.remarks.items())))


def _by_text(estimates: Estimates, texts: Mapping[int, str]) -> dict[tuple[int, str], list[int]]:
    found: dict[tuple[int, str], list[int]] = {}
    for row, text in texts.items():
        found.setdefault((int(estimates.status[row]), text), []).append(row)
    return found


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


def performance_frame(
    study: Study,
    series: Sequence[EstimateSeries],
    measures: ChosenMeasures,
    null: Mapping[str, float],
    reference: str,
    *,
    asked: bool,
) -> pd.DataFrame:
    """A row for each measure that a series has."""
    values = measure_columns(list(measures), measured(study, series, measures, null, reference))
    frame = pd.DataFrame(series_columns(study, series, len(measures)) | values)
    kept = [
        one.has(name, asked=asked) if function is None else one.is_estimate or one.is_test
        for one in series
        for name, function in measures.items()
    ]
    return frame if all(kept) else frame[kept].reset_index(drop=True)


def targets_frame(study: Study) -> pd.DataFrame:
    distinct = {(s.cell_result.scenario, *s[1:]): s for s in series_of(study.cell_results)}
    series = list(distinct.values())
    targets = pd.DataFrame([s.target(study) for s in series], columns=["target", "value", "mcse"])
    return pd.concat(
        [pd.DataFrame(series_columns(study, series)).drop(columns="n"), targets], axis=1
    )
