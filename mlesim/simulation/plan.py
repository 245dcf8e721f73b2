"""A checked request for a study, with its cells ready to run."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from mlesim.models.base import BaseModel
from mlesim.simulation.cell import Cell
from mlesim.simulation.design import Method, Scenario, require_distinct
from mlesim.simulation.estimators import Estimator
from mlesim.simulation.reach import Reach

_LONGEST_CALL = 2000


@dataclass(frozen=True, eq=False)
class Setting:
    """One scenario, with its model and estimators prepared."""

    scenario: Scenario
    #: At the study's smallest n.
    cell: Cell
    estimators: dict[str, Estimator]
    witness: list[float]


@dataclass(eq=False)
class Plan:
    model: BaseModel
    theta: list[Any]
    sizes: list[int]
    replicates: int
    estimators: dict[str, Estimator]
    level: float
    seed: int

    def __post_init__(self) -> None:
        self._prepared: dict[str, tuple[BaseModel, dict[str, Estimator]]] = {}
        self.settings = [self._setting(values) for values in self.theta]
        require_distinct([setting.scenario for setting in self.settings])
        self.methods = {name: Method.of(e, self.model) for name, e in self.estimators.items()}

    def _setting(self, values: Mapping[str, Any]) -> Setting:
        model, theta = self.model.at(values)
        model.require_constants()
        functions = {name: value for name, value in values.items() if callable(value)}
        variant = Reach(functions).digest if functions else ""
        scenario = Scenario.of(Cell(model, theta, 1, self.seed, variant), values)
        # Scenarios with the same constants share one traced model.
        constants = repr([(k, v) for k, v in scenario.values.items() if k in model.constants])
        constants += variant
        if constants not in self._prepared:
            estimators = {name: e.at(model) for name, e in self.estimators.items()}
            self._prepared[constants] = model.prepared(), estimators
        model, estimators = self._prepared[constants]
        cell = Cell(model, theta, min(self.sizes), self.seed, variant)
        return Setting(scenario, cell, estimators, cell.witness())

    def cells(self) -> Iterator[tuple[int, Setting, Cell]]:
        for index, setting in enumerate(self.settings):
            for n in self.sizes:
                yield index, setting, replace(setting.cell, n=n)

    @property
    def call(self) -> str:
        """Python source that repeats the study."""
        scenarios = [setting.scenario.values for setting in self.settings]
        theta = repr(scenarios[0] if len(scenarios) == 1 else scenarios)
        estimators = ", ".join(f"{name!r}: {e.expression}" for name, e in self.estimators.items())
        return (
            f"mlesim.simulate({self.model.expression}, "
            f"{theta if len(theta) <= _LONGEST_CALL else 'scenarios'}, n={self.sizes}, "
            f"replicates={self.replicates}, estimators={{{estimators}}}, level={self.level}, "
            f"seed={self.seed})"
        )
