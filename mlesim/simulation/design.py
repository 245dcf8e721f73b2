"""What a study is asked to do: its scenarios, sizes and estimators, checked before any work."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from mlesim.distributions.base import Distribution
from mlesim.errors import InputError, whole_number
from mlesim.simulation.cell import Cell
from mlesim.simulation.estimators import Estimator, read_estimator
from mlesim.simulation.sources import Origin, shown_value
from mlesim.simulation.targets import Targets, same_model

MOST_CELLS = 100_000
# The results as arrays (48), as `study.estimates` (115), and the copies that build it.
_BYTES_PER_ROW = 200
# A sample, its copy for the estimator, and the temporaries of a log-density that is not compiled.
_BYTES_PER_OBSERVATION = 96
#: A study this small fits on any machine, so the memory is not looked up.
_SURELY_FITS = 2**28


@dataclass(frozen=True)
class Scenario:
    """One data-generating mechanism, in plain values."""

    #: The values as the user gave them.
    values: dict[str, Any]
    #: The true value of every name, fixed and derived ones included.
    truth: dict[str, float]
    key: str
    #: What the user calls it, if anything.
    name: str | None = None
    #: By estimator and name: the targets that are pseudo-true, each with its Monte Carlo error.
    pseudo_true: dict[str, dict[str, tuple[float, float]]] = field(default_factory=dict)

    @staticmethod
    def of(cell: Cell, values: Mapping[str, Any], targets: Mapping[str, Targets]) -> Scenario:
        pseudo = {key: own.pseudo_true for key, own in targets.items() if own.pseudo_true}
        return Scenario(shown_value(values), cell.source.truth, cell.scenario_key, None, pseudo)

    def targets(self, estimator: str) -> dict[str, float]:
        """What this estimator's results are judged against."""
        pseudo = self.pseudo_true.get(estimator)
        return self.truth | {k: value for k, (value, _) in pseudo.items()} if pseudo else self.truth


@dataclass(frozen=True)
class EstimatorInfo:
    """What the tables and the store need to know of an estimator, without its code."""

    label: str
    #: The number of free parameters in the model whose likelihood it reports.
    parameters: int
    #: Whether that is the model which the samples are drawn from.
    true_model: bool
    #: The names whose errors wrap around the circle.
    circular: list[str]
    #: Whether it is the built-in MLE with no correction, whose bias theory predicts.
    plain_mle: bool

    @staticmethod
    def of(estimator: Estimator, model: Origin) -> EstimatorInfo:
        fitted = estimator.fitted(model)
        params = fitted.params if isinstance(fitted, Distribution) else {}
        circular = [name for name, domain in params.items() if domain.circular]
        same = bool(params) and same_model(fitted, model)
        return EstimatorInfo(estimator.label, len(params), same, circular, estimator.is_plain_mle)


def grid(**factors: Any) -> list[dict[str, Any]]:
    """Every combination of the factors' values, with the last factor changing fastest."""
    levels = {name: _listed(values) for name, values in factors.items()}
    count = 1
    for name, values in levels.items():
        if not values:
            raise InputError(f"The factor {name} has no values; give at least one.")
        count *= len(values)
    _require_few_cells(count)
    return [dict(zip(levels, row, strict=True)) for row in itertools.product(*levels.values())]


def _listed(values: Any) -> list[Any]:
    if isinstance(values, np.ndarray):
        values = values.tolist()
    if isinstance(values, set | frozenset):
        return sorted(values)
    single = isinstance(values, str | Mapping) or not isinstance(values, Iterable)
    return [values] if single else list(values)


def read_scenarios(theta: Any) -> list[tuple[str | None, Any]]:
    """Each scenario, after its name if it has one."""
    if isinstance(theta, Mapping) and theta and all(isinstance(v, Mapping) for v in theta.values()):
        if not all(isinstance(name, str) and name for name in theta):
            raise InputError(f"Scenarios' names must be non-empty strings, not {list(theta)}.")
        return list(theta.items())
    scenarios = theta.to_dict("records") if hasattr(theta, "columns") else _listed(theta)
    if not scenarios:
        raise InputError("theta is an empty list; give at least one scenario.")
    return [(None, values) for values in scenarios]


def read_sizes(n: Any) -> list[int]:
    sizes = [whole_number("n", size) for size in _listed(n)]
    if not sizes:
        raise InputError("n is an empty list; give at least one sample size.")
    if len(set(sizes)) < len(sizes):
        raise InputError(f"n lists a size twice, in {sizes}; both would get the same samples.")
    return sizes


def read_estimators(estimators: Any) -> dict[str, Estimator]:
    if estimators is None:
        estimators = {"mle": "mle"}
    if not isinstance(estimators, Mapping) or not estimators:
        raise InputError(
            'estimators must map names to estimators, as in {"mle": "mle", "mine": my_fit}, '
            f"not {estimators!r}."
        )
    for name in estimators:
        if not isinstance(name, str) or not name:
            raise InputError(f"An estimator's name must be a non-empty string, not {name!r}.")
    return {name: read_estimator(spec) for name, spec in estimators.items()}


def require_distinct(scenarios: Sequence[Scenario]) -> None:
    first: dict[str, int] = {}
    for index, scenario in enumerate(scenarios):
        if first.setdefault(scenario.key, index) != index:
            one, other = (scenarios[k].name or k for k in (first[scenario.key], index))
            raise InputError(
                f"Scenarios {one!r} and {other!r} are both {scenario.values}, and "
                "would get the same samples. Remove one; for more samples, raise replicates."
            )


def _require_few_cells(count: int) -> None:
    if count > MOST_CELLS:
        raise InputError(
            f"The design has {count:,} combinations, and the limit is {MOST_CELLS:,}. Use fewer "
            "levels, or split it into several studies."
        )


def require_memory(
    cells: int, replicates: int, names: int, n: int, workers: int, unit_size: int = 1
) -> None:
    """Refuse a study that memory cannot hold. `names` counts over all the estimators."""
    _require_few_cells(cells)
    rows = cells * replicates * names
    results, samples = (
        rows * _BYTES_PER_ROW,
        n * unit_size * _BYTES_PER_OBSERVATION * min(workers, replicates),
    )
    if results + samples < _SURELY_FITS:
        return
    memory = _memory()
    if samples > memory / 2:
        most = int(n * memory / 2 / samples)
        raise InputError(
            f"Samples of n = {n:,} need about {samples / 1e9:,.1f} GB, and the limit is half of "
            f"this machine's {memory / 1e9:.1f} GB of memory. Lower n to {most:,} or less, or use "
            "fewer workers."
        )
    if results + samples > memory:
        most = (memory - samples) // _BYTES_PER_ROW
        raise InputError(
            f"This study has {rows:,} rows of results, which need about {results / 1e9:,.1f} GB. "
            f"The limit with this machine's {memory / 1e9:.1f} GB of memory is {most:,} rows, or "
            f"{most // (cells * names):,} replicates of this design. Lower replicates (a pilot's "
            "replicates_needed says how many you need), or run the scenarios and sizes in "
            "separate calls, each with its own store: they get the same samples either way."
        )


def _memory() -> int:
    """The bytes that this process may use: the machine's, or its container's or ulimit's."""
    import psutil

    limits = [int(psutil.virtual_memory().total)]
    if sys.platform == "linux":
        limits.append(psutil.Process().rlimit(psutil.RLIMIT_AS)[0])
        with suppress(OSError, ValueError):  # Absent, or "max".
            limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return min(limit for limit in limits if limit > 0)
