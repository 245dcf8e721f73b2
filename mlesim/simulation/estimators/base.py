"""The interface that every estimator has."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import NamedTuple

from mlesim.distributions.base import Distribution
from mlesim.distributions.samples import Samples
from mlesim.simulation.estimates import Estimates
from mlesim.simulation.sources import Origin


class BatchPosition(NamedTuple):
    """Which replicates of which cell a batch of samples holds."""

    #: The cell's key and the first replicate's index, which seed an estimator's random numbers.
    key: int = 0
    start: int = 0
    #: A batched estimator's calls end at multiples of this index.
    batch: int = 1024


#: For samples that belong to no cell, such as a user's own data.
NO_POSITION = BatchPosition()


class Estimator(ABC):
    """It sees only samples, and never their source. `at` tells it which model to fit."""

    is_user_function = False
    takes_batches = False
    #: The model whose parameters it estimates, set by `at`. None for a function of generated data.
    fitted_model: Distribution | None

    @property
    @abstractmethod
    def label(self) -> str:
        """A few words that name it in a sentence."""

    @property
    @abstractmethod
    def expression(self) -> str:
        """Python source for it, as far as that can be known."""

    @abstractmethod
    def at(self, model: Origin) -> Estimator:
        """A copy that is ready to `apply`. It fits `model`, unless it has a model of its own."""

    @abstractmethod
    def apply(
        self, samples: Samples, level: float, position: BatchPosition = NO_POSITION
    ) -> Estimates: ...

    def fitted(self, model: Origin) -> Origin:
        """The model that `at(model)` would fit, without a scenario's constants."""
        return model

    @property
    def compiled(self) -> bool:
        """Whether it works mostly outside Python, so that threads can share the work."""
        model = self.fitted_model
        return not self.is_user_function and model is not None and model.path.compiled

    @property
    def is_plain_mle(self) -> bool:
        """Whether it is known to maximise the likelihood, so that theory predicts its bias."""
        return False

    def __repr__(self) -> str:
        return self.expression
