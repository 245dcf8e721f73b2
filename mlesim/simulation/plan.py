"""The validated arguments of `simulate`, turned into cells that are ready to run."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from mlesim.distributions.expressions import UNKNOWN
from mlesim.errors import InputError
from mlesim.simulation.cell import Cell
from mlesim.simulation.design import EstimatorInfo, Scenario, require_distinct
from mlesim.simulation.estimators import Estimator, UserFunction
from mlesim.simulation.estimators.conversion import batches_for
from mlesim.simulation.pseudo_truth_search import FEWEST_OBSERVATIONS, OBSERVATIONS
from mlesim.simulation.sources import DataSource, ModelSource, Origin, shown_value, source_at
from mlesim.simulation.targets import TRUE, Targets

#: With this many times a cell's observations, a simulated target has half the error of its bias.
_TARGET_OBSERVATIONS = 4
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
    model: Origin
    #: Each scenario, after its name if it has one.
    theta: list[tuple[str | None, Any]]
    sizes: list[int]
    replicates: int
    estimators: dict[str, Estimator]
    level: float
    seed: int
    target: str = TRUE

    def __post_init__(self) -> None:
        self._prepared: dict[str, tuple[ModelSource, dict[str, Estimator]]] = {}
        self.methods = {
            name: EstimatorInfo.of(e, self.model) for name, e in self.estimators.items()
        }
        self.settings = [self._with_targets(self.setting(v), name) for name, v in self.theta]
        require_distinct([setting.scenario for setting in self.settings])

    def setting(self, values: Mapping[str, Any]) -> PreparedScenario:
        """With no name, and no pseudo-true values."""
        source, estimators = self._ready(source_at(self.model, values), values)
        cell = Cell(source, min(self.sizes), self.seed)
        if (true := source.with_likelihood()) and true.model.like_components:
            in_order = source.truth | true.model.whole(source.truth)
            values = {name: in_order.get(name, value) for name, value in values.items()}
        scenario = Scenario.of(cell, values, {})
        return PreparedScenario(scenario, cell, estimators, cell.sampler_checksum())

    def _ready(
        self, source: DataSource, values: Mapping[str, Any]
    ) -> tuple[DataSource, dict[str, Estimator]]:
        """Scenarios with the same constants share one traced model, and its estimators."""
        true = source.with_likelihood()
        if true is None:
            return source, {name: e.at(source.model) for name, e in self.estimators.items()}
        constants = {k: v for k, v in values.items() if k in true.model.constants}
        key = repr(shown_value(constants)) + true.variant
        if key not in self._prepared:
            self._prepared[key] = true, {k: e.at(true.model) for k, e in self.estimators.items()}
        first, estimators = self._prepared[key]
        return replace(first, theta=true.theta), estimators

    def _with_targets(self, setting: PreparedScenario, name: str | None) -> PreparedScenario:
        wanted = (
            _TARGET_OBSERVATIONS
            * setting.cell.at_size(max(self.sizes)).observations
            * self.replicates
        )
        observations = min(max(1 << (wanted - 1).bit_length(), FEWEST_OBSERVATIONS), OBSERVATIONS)
        by_model: dict[int, Targets] = {}
        pseudo: dict[str, dict[str, tuple[float, float]]] = {}
        for key, estimator in setting.estimators.items():
            if not self.methods[key].true_model and estimator.fitted_model is not None:
                _require_readable(key, estimator, setting.cell)
                own = Targets(setting.cell.source, estimator, self.target, self.seed, observations)
                own = by_model.setdefault(id(self.estimators[key].fitted(self.model)), own)
                pseudo |= {key: own.pseudo_true} if own.pseudo_true else {}
        return replace(setting, scenario=replace(setting.scenario, name=name, pseudo_true=pseudo))

    def cells(self) -> Iterator[tuple[int, PreparedScenario, Cell]]:
        for index, setting in enumerate(self.settings):
            for n in self.sizes:
                yield index, setting, setting.cell.at_size(n)

    @property
    def call(self) -> str:
        """Python source that repeats the study."""
        scenarios = [setting.scenario.values for setting in self.settings]
        theta = repr(scenarios[0] if len(scenarios) == 1 else scenarios)
        if self.theta[0][0] is not None:
            theta = repr({s.scenario.name: s.scenario.values for s in self.settings})
        target = "" if self.target == TRUE else f", target={self.target!r}"
        if len(theta) > _LONGEST_CALL or any(s.cell.source.variant for s in self.settings):
            theta = "scenarios"
        estimators = ", ".join(f"{name!r}: {self._source_of(name)}" for name in self.estimators)
        return (
            f"mlesim.simulate({self.model.expression}, "
            f"{theta}, n={self.sizes}, "
            f"replicates={self.replicates}, estimators={{{estimators}}}, level={self.level}, "
            f"seed={self.seed}{target})"
        )

    def _source_of(self, name: str) -> str:
        """Two models or functions that have no source must not go by the same word."""
        estimator = self.estimators[name]
        fitted = estimator.fitted(self.model)
        unnamed = fitted is not self.model and fitted.expression == UNKNOWN
        unnamed |= estimator.expression in ("estimator", "mlesim.batched(estimator)")
        if isinstance(estimator, UserFunction):  # A factory's functions all have one name.
            unnamed |= estimator.label in ("model", "scenarios", "estimators") or any(
                isinstance(other, UserFunction)
                and other.label == estimator.label
                and other.function is not estimator.function
                for other in self.estimators.values()
            )
        return f"estimators[{name!r}]" if unnamed else estimator.expression


def _require_readable(name: str, estimator: Estimator, cell: Cell) -> None:
    """A model that can read none of a generator's first data sets was meant for other data."""
    if cell.source.with_likelihood() is None and estimator.fitted_model is not None:
        readable, refused = batches_for(estimator.fitted_model, cell.samples(0, cell.block))
        if not readable:
            raise InputError(f"The estimator {name!r} fails at n = {cell.n}. {refused[0]}")
