"""A study's results for one name at a time, as the measures read them."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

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
        if self.is_test:
            return measure == "failure_rate" or (asked and measure == "power")
        return measure == "mean"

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
