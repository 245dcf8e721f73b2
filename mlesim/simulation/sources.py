"""What generates a study's data: one scenario of a data-generating mechanism."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from mlesim.arrays import Floats
from mlesim.distributions.base import Distribution
from mlesim.distributions.domains import Domain
from mlesim.distributions.samples import Samples


class DataSource(ABC):
    """All that cells, tasks and the store know of where data come from. It needs no likelihood."""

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

    @abstractmethod
    def arguments(self) -> tuple[Any, ...]:
        """What to call its class with to make a copy, as a worker process does.

        The first holds the code. Scenarios share it, so that it is pickled and compiled once.
        """

    @property
    def label(self) -> str:
        """The scenario, for a message."""
        return str(self.values)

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

    def arguments(self) -> tuple[Any, ...]:
        return self.model, self.theta, self.variant

    @property
    def label(self) -> str:
        return str(self.model.named(self.theta))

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
        """Each sample's log-likelihood at the true theta and, given its `units`, its score."""
        likelihood = self.model.likelihood(samples)
        theta = np.repeat(self.theta[:, None], samples.count, axis=1)
        loglik = likelihood.value(theta)
        if units is None:
            return loglik, None
        return loglik, likelihood.score(theta, np.repeat(units[..., None], samples.count, axis=-1))
