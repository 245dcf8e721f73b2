"""What generates a study's data: one scenario of a data-generating mechanism."""

from __future__ import annotations

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from mlesim.arrays import Floats
from mlesim.distributions import resolve
from mlesim.distributions.base import Distribution
from mlesim.distributions.domains import Domain
from mlesim.distributions.samples import Samples
from mlesim.simulation.generator import DataGenerator
from mlesim.simulation.store.fingerprint import contents

#: What a study's data come from.
Origin = Distribution | DataGenerator


class DataSource(ABC):
    """All that cells, tasks and the store know of where data come from. It needs no likelihood."""

    #: The prepared model, or the generator in its scenario.
    model: Origin
    #: Tells apart scenarios that differ only in a function, such as a sampler of censoring times.
    variant: str = ""

    @abstractmethod
    def draw(self, rng: np.random.Generator, replicates: int, n: int) -> Samples: ...

    @property
    @abstractmethod
    def name(self) -> str: ...

    @property
    @abstractmethod
    def values(self) -> dict[str, Any]:
        """The numbers, arrays and texts that define the scenario. They seed its random streams."""

    @property
    @abstractmethod
    def truth(self) -> dict[str, float]:
        """The true value of everything that an estimator may report."""

    @property
    @abstractmethod
    def max_block(self) -> int:
        """The most replicates to draw from one generator."""

    @property
    def min_block(self) -> int:
        """The fewest replicates that are worth drawing together."""
        return 1

    @abstractmethod
    def arguments(self) -> tuple[Any, ...]:
        """What to call its class with to make a copy, as a worker process does.

        The first holds the code. Scenarios share it, so that it is pickled and compiled once.
        """

    @property
    def scenario(self) -> dict[str, Any]:
        """The values as a user would give them."""
        return self.values

    @property
    def label(self) -> str:
        """The scenario, for a message."""
        return str(self.scenario)

    @property
    def unit_size(self) -> int:
        """The values in one of the n units, such as the rows of a group."""
        return 1

    @property
    def compiled(self) -> bool:
        """Whether it works mostly outside Python, so that threads can share the work."""
        return False

    @property
    def support(self) -> Domain | None:
        """The values that the response can take, if that is known."""
        return None

    def with_likelihood(self) -> ModelSource | None:
        """The true model and theta, for scores and theory; None if there is no likelihood."""
        return None

    def loglik_and_score(
        self, samples: Samples, units: Floats | None = None
    ) -> tuple[Floats | None, Floats | None]:
        """Each sample's log-likelihood at the target and, given its `units`, its score."""
        return None, None


@dataclass(frozen=True, eq=False)
class ModelSource(DataSource):
    """A model at its true theta."""

    model: Distribution
    theta: Floats
    variant: str = ""

    def draw(self, rng: np.random.Generator, replicates: int, n: int) -> Samples:
        return self.model.draw(rng, self.theta, replicates, n)

    @property
    def name(self) -> str:
        return self.model.name

    @property
    def values(self) -> dict[str, Any]:
        return self.model.arguments(self.theta)

    @property
    def truth(self) -> dict[str, float]:
        fixed = {k: value for k, value in self.model.fixed.items() if isinstance(value, float)}
        quantities = self.model.quantities(self.theta[:, None])[:, 0].tolist()
        return fixed | dict(zip(self.model.names, quantities, strict=True))

    @property
    def max_block(self) -> int:
        return self.model.max_block

    @property
    def min_block(self) -> int:
        return self.model.min_block

    @property
    def unit_size(self) -> int:
        return self.model.unit_size

    def arguments(self) -> tuple[Any, ...]:
        return self.model, self.theta, self.variant

    @property
    def scenario(self) -> dict[str, Any]:
        return self.model.named(self.theta)

    @property
    def compiled(self) -> bool:
        return self.model.path.compiled

    @property
    def support(self) -> Domain | None:
        return self.model.support

    def with_likelihood(self) -> ModelSource:
        return self

    def loglik_and_score(
        self, samples: Samples, units: Floats | None = None
    ) -> tuple[Floats, Floats | None]:
        likelihood = self.model.likelihood(samples)
        theta = np.repeat(self.theta[:, None], samples.count, axis=1)
        if units is None:
            return likelihood.value(theta), None
        return likelihood.value_and_score(theta, np.repeat(units[..., None], samples.count, -1))


@dataclass(frozen=True, eq=False)
class GeneratorSource(DataSource):
    """A `DataGenerator` in one scenario."""

    model: DataGenerator
    variant: str = ""

    def draw(self, rng: np.random.Generator, replicates: int, n: int) -> Samples:
        return self.model.draw(rng, replicates, n)

    @property
    def name(self) -> str:
        return self.model.name

    @property
    def values(self) -> dict[str, Any]:
        shown = self.scenario
        return {k: v if isinstance(v, str | int | float) else repr(v) for k, v in shown.items()}

    @property
    def scenario(self) -> dict[str, Any]:
        return dict(shown_value(self.model.fixed))

    @property
    def truth(self) -> dict[str, float]:
        return self.model.true_values

    @property
    def max_block(self) -> int:
        return 8  # Each data set costs a Python call, so few draws should be wasted.

    def arguments(self) -> tuple[Any, ...]:
        return self.model, self.variant


def fitted_namesakes(fitted: Distribution, true: Distribution) -> list[str]:
    """The names that two built-in families share only by accident, such as two shapes."""
    theirs = true.family_of
    return [name for name, family in fitted.family_of.items() if theirs.get(name, family) != family]


def resolve_origin(model: Origin | str) -> Origin:
    """The model or generator itself, or the built-in family of that name."""
    return model if isinstance(model, DataGenerator) else resolve(model)


def source_at(model: Origin | str, scenario: Mapping[str, Any]) -> DataSource:
    """The source of one scenario's data."""
    model = resolve_origin(model)
    if isinstance(model, DataGenerator):
        generator = model.at(scenario)
        if all(isinstance(value, str | int | float | None) for value in scenario.values()):
            return GeneratorSource(generator)
        # Two functions or objects may have the same name, so they are told apart by their contents.
        return GeneratorSource(generator, _variant(repr(contents(dict(scenario))).encode()))
    model, theta = model.at(scenario)
    model.require_constants()
    model = model.prepared()
    functions = [value for _, value in sorted(scenario.items()) if callable(value)]
    if not functions:
        return ModelSource(model, theta)
    # They are samplers of censoring times. If one is faulty, the model gives a clear error.
    model.draw(np.random.default_rng(0), theta, 1, 1)
    drawn = np.array([function(np.random.default_rng(0), 1024) for function in functions])
    with np.errstate(over="ignore"):  # Single precision drops the digits that vary by processor.
        return ModelSource(model, theta, _variant(drawn.astype("<f4").tobytes()))


def _variant(content: bytes) -> str:
    return "~" + hashlib.sha256(content).hexdigest()[:16]


def shown_value(value: Any) -> Any:
    """A scenario's value in plain types. A function or another object goes by its name."""
    if hasattr(value, "__array__"):
        value = np.asarray(value).tolist()
    if isinstance(value, Mapping):
        return {str(key): shown_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [shown_value(item) for item in value]
    if isinstance(value, str | int | float | None):
        return value
    return getattr(value, "__name__", type(value).__name__)
