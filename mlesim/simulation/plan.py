"""The validated arguments of `simulate`, turned into cells that are ready to run."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from mlesim.distributions.base import Distribution
from mlesim.simulation.cell import Cell
from mlesim.simulation.design import EstimatorInfo, Scenario, require_distinct
from mlesim.simulation.estimators import Estimator
from mlesim.simulation.sources import ModelSource

_LONGEST_CALL = 2000


@dataclass(frozen=True, eq=False)
class PreparedScenario:
    """One scenario, with its data source and estimators ready to run."""

    scenario: Scenario
    #: At the study's smallest n.
    cell: Cell
    estimators: dict[str, Estimator]
    sampler_checksum: list[float]


@dataclass(eq=False)
class StudyPlan:
    model: Distribution
    theta: list[Any]
    sizes: list[int]
    replicates: int
    estimators: dict[str, Estimator]
    level: float
    seed: int

    def __post_init__(self) -> None:
        self._prepared: dict[str, tuple[Distribution, dict[str, Estimator]]] = {}
        self.settings = [self.setting(values) for values in self.theta]
        require_distinct([setting.scenario for setting in self.settings])
        self.methods = {
            name: EstimatorInfo.of(e, self.model) for name, e in self.estimators.items()
        }

    def setting(self, values: Mapping[str, Any]) -> PreparedScenario:
        model, theta = self.model.at(values)
        model.require_constants()
        functions = [value for _, value in sorted(values.items()) if callable(value)]
        variant = _variant(ModelSource(model, theta), self.seed, functions) if functions else ""
        scenario = Scenario.of(Cell(ModelSource(model, theta, variant), 1, self.seed), values)
        # Scenarios with the same constants share one traced model.
        constants = repr([(k, v) for k, v in scenario.values.items() if k in model.constants])
        constants += variant
        if constants not in self._prepared:
            model = model.prepared()
            self._prepared[constants] = model, {k: e.at(model) for k, e in self.estimators.items()}
        model, estimators = self._prepared[constants]
        cell = Cell(ModelSource(model, theta, variant), min(self.sizes), self.seed)
        return PreparedScenario(scenario, cell, estimators, cell.sampler_checksum())

    def cells(self) -> Iterator[tuple[int, PreparedScenario, Cell]]:
        for index, setting in enumerate(self.settings):
            for n in self.sizes:
                yield index, setting, setting.cell.at_size(n)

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


def _variant(source: ModelSource, seed: int, functions: list[Callable[..., Any]]) -> str:
    """A digest of what a scenario's functions draw; they are samplers of censoring times.

    Single precision drops the last digits, in which processors differ.
    """
    Cell(source, 1, seed).samples(0, 1)  # If a function is faulty, the model gives a clear error.
    drawn = np.array([function(np.random.default_rng(0), 1024) for function in functions])
    with np.errstate(over="ignore"):
        return "~" + hashlib.sha256(drawn.astype("<f4").tobytes()).hexdigest()[:16]
