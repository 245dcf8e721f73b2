"""A study as its figures see it: measures computed once, and the cell that the user chose."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from mlesim.errors import InputError
from mlesim.report.figures.style import number, short
from mlesim.simulation import Study
from mlesim.simulation.cell_results import CellResult
from mlesim.simulation.measures.definitions import Replicates
from mlesim.simulation.measures.series import replicates_of, series_of

_LONGEST_LEVEL = 40


@dataclass
class StudyView:
    study: Study
    #: What the lollipop and nested-loop plots show.
    measure: str = "bias"
    #: None shows every scenario or size where a figure can, and otherwise the first.
    scenario: int | str | None = None
    n: int | None = None
    #: What `power` tests against.
    null: float | Mapping[str, float] = 0.0
    _measured: dict[str, pd.DataFrame] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        if self.scenario is not None:
            self.scenario = self.study.scenario_index(self.scenario)
        if self.study.cell_results and not self.cell_results:
            raise InputError(
                f"The study has no cell with scenario={self.scenario} and n={self.n}; it has the "
                f"scenarios 0 to {len(self.study.design) - 1} and the sizes {self.study.sizes}."
            )

    @property
    def cell_results(self) -> list[CellResult]:
        chosen = [o for o in self.study.cell_results if self.scenario in (None, o.scenario)]
        return sorted((o for o in chosen if self.n in (None, o.n)), key=lambda o: (o.scenario, o.n))

    def _by_position(self, rows: pd.DataFrame) -> pd.DataFrame:
        positions = {label: k for k, label in enumerate(self.study.scenario_labels)}
        return rows.assign(scenario=rows["scenario"].map(positions))

    def performance(self, measure: str, name: str | None) -> pd.DataFrame:
        """The measure where it has a value, for one name, or at each estimator's highest."""
        if measure not in self._measured:
            self._measured[measure] = self._by_position(
                self.study.performance([measure], null=self.null)
            )
        rows = self._measured[measure]
        if name is None:
            cells = rows.groupby(["scenario", "n", "estimator"], sort=False)
            rows = rows.loc[cells["value"].idxmax()]
        else:
            rows = rows[rows["parameter"] == name]
        for column, value in (("scenario", self.scenario), ("n", self.n)):
            rows = rows if value is None else rows[rows[column] == value]
        known: pd.DataFrame = rows[np.isfinite(rows["value"])]
        return known.sort_values(["scenario", "n"], kind="stable")

    def theory(self, scenario: int, name: str) -> pd.DataFrame:
        """The Cox-Snell bias and the Cramér-Rao bound at each n of one scenario."""
        if "theory" not in self._measured:
            self._measured["theory"] = self._by_position(self.study.theory())
        rows = self._measured["theory"]
        own = rows[(rows["scenario"] == scenario) & (rows["parameter"] == name)]
        return own.groupby("n", as_index=False)[["cox_snell_bias", "cramer_rao_se"]].first()

    def replicates(self, cell_result: CellResult, name: str) -> dict[str, Replicates]:
        """By estimator, the results for one name in one cell, as the measures read them."""
        return {
            one.estimator: replicates_of(self.study, [one], {}, one.estimator)
            for one in series_of([cell_result])
            if one.parameter == name
        }

    def index(self, estimator: str) -> int:
        """An estimator's place, which gives it the same colour in every figure."""
        return self.study.estimators.index(estimator)

    def factor_levels(self, scenario: int) -> dict[str, str]:
        """A scenario's name stands for all its factors."""
        own, label = self.study.design[scenario], self.study.scenario_labels[scenario]
        if isinstance(label, str):
            return {"scenario": short(label, _LONGEST_LEVEL)}
        return {
            name: written(own.values.get(name, own.truth.get(name)))
            for name in self.study.factor_columns.values()
        }

    def scenario_label(self, scenario: int) -> str:
        levels = self.factor_levels(scenario)
        if isinstance(self.study.scenario_labels[scenario], str):
            return levels["scenario"]
        return ", ".join(f"{short(name, 12)} = {level}" for name, level in levels.items())

    def cell_label(self, cell_result: CellResult) -> str:
        return ", ".join(
            filter(None, [self.scenario_label(cell_result.scenario), f"n = {cell_result.n:,}"])
        )


def written(value: Any) -> str:
    return number(value) if isinstance(value, int | float) else short(value, _LONGEST_LEVEL)
