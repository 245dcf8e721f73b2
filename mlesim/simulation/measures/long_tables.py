"""A study's results as long DataFrames."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import compress
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from mlesim.arrays import Floats, Ints
from mlesim.distributions.domains import circle
from mlesim.inference import Status
from mlesim.simulation.cell_results import CellResult
from mlesim.simulation.estimates import PER_NAME, Estimates
from mlesim.simulation.measures.definitions import ChosenMeasures, Pairing, Replicates, size_of_test
from mlesim.simulation.measures.group_means import Groups
from mlesim.simulation.targets import PSEUDO_TRUE, TRUE

if TYPE_CHECKING:
    from mlesim.simulation.study import Study

# Cells are measured together up to this many rows, which bounds both memory and overhead.
_ROWS_AT_ONCE = 2**18


class EstimateSeries(NamedTuple):
    """One estimator's results for one name in one cell: a parameter, a test or an extra output."""

    cell_result: CellResult
    estimator: str
    parameter: str

    @property
    def estimates(self) -> Estimates:
        return self.cell_result.chunk.estimates[self.estimator]

    @property
    def is_estimate(self) -> bool:
        return self.parameter in self.estimates.names

    @property
    def is_test(self) -> bool:
        return self.parameter in self.estimates.pvalues

    def has(self, measure: str, *, asked: bool) -> bool:
        """Whether it gets a row for one of our measures, which was `asked` for or is a default."""
        if measure == "rejection_rate":  # Intervals stand in for an estimator that has no tests.
            return self.is_test or (asked and self.is_estimate and not self.estimates.pvalues)
        if self.is_estimate:
            return asked or measure != "mean"
        return measure == ("failure_rate" if self.is_test else "mean")

    def target(self, study: Study) -> tuple[str, float, float]:
        """Its kind, its value, and that value's Monte Carlo error."""
        scenario = study.design[self.cell_result.scenario]
        if pseudo := scenario.pseudo_true.get(self.estimator, {}).get(self.parameter):
            return (PSEUDO_TRUE, *pseudo)
        if self.is_estimate and self.parameter in scenario.truth:
            return TRUE, scenario.truth[self.parameter], 0.0
        return "none", np.nan, np.nan

    def _theory_row(self, study: Study) -> int | None:
        """Theory is about the true model's names, and not about a pseudo-true namesake."""
        known = self.parameter in study.names and self.target(study)[0] == TRUE
        return study.names.index(self.parameter) if known else None

    def predicted(self, study: Study) -> tuple[float, float, float]:
        """The target, the Cramér-Rao standard deviation and the first-order bias."""
        true, theory, row = self.target(study)[1], self.cell_result.theory, self._theory_row(study)
        if theory is None or row is None:
            return true, np.nan, np.nan
        method = study.methods[self.estimator]
        bias = theory.bias[row] if method.plain_mle and method.true_model else np.nan
        return true, theory.bound[row], bias

    def control(self, study: Study) -> Floats | float:
        theory, score = self.cell_result.theory, self.cell_result.chunk.score
        row = self._theory_row(study)
        if theory is None or score is None or row is None:
            return np.nan
        return theory.influence(row, score)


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


def series_of(
    cell_results: Sequence[CellResult], names: Collection[str] | None = None
) -> list[EstimateSeries]:
    """By default, those of the parameters."""
    return [
        EstimateSeries(cell_result, estimator, name)
        for cell_result in cell_results
        for estimator, e in cell_result.chunk.estimates.items()
        for name in dict.fromkeys([*e.names, *e.pvalues, *e.extras])
        if name in (e.names if names is None else names)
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


def measured(
    study: Study,
    series: Sequence[EstimateSeries],
    measures: ChosenMeasures,
    null: Mapping[str, float],
    reference: str,
) -> Floats:
    """The measures of each series, as `Replicates.measure` gives them."""
    parts = [
        replicates_of(study, batch, null, reference).measure(measures) for batch in _batches(series)
    ]
    return np.concatenate([np.empty((3, 0, len(measures))), *parts], axis=1)


def _batches(series: Sequence[EstimateSeries]) -> Iterator[Sequence[EstimateSeries]]:
    """A cell's series stay together, since its estimators are compared."""
    start = rows = 0
    for stop, one in enumerate(series, 1):
        rows += one.estimates.count
        if stop == len(series) or (
            rows >= _ROWS_AT_ONCE and series[stop].cell_result is not one.cell_result
        ):
            yield series[start:stop]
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
    results = Replicates(groups, estimate, true, se, lower, upper, nulls, pairing, bounds, control)
    results.true_error = np.array([one.target(study)[2] for one in series])

    def joined(outputs: Iterable[Floats | None]) -> Floats:
        pairs = zip(outputs, groups.sizes, strict=True)
        return np.concatenate([np.full(size, np.nan) if v is None else v for v, size in pairs])

    if study.tests:
        results.is_test = np.array([one.is_test for one in series])
        results.pvalue = joined(one.estimates.pvalues.get(one.parameter) for one in series)
        results.alpha = size_of_test(study.level)
    results.extras = {
        column: joined(one.estimates.extras.get(name) for one in series)
        for name, column in study.extra_columns.items()
    }
    return results


def _fill(columns: Floats, one: EstimateSeries) -> None:
    estimates = one.estimates
    if not one.is_estimate:
        columns[0], columns[1:] = (estimates.extras | estimates.pvalues)[one.parameter], np.nan
        return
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
