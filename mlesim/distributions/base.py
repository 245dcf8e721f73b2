"""`Distribution`: what every model is, and what every combinator takes and returns."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from mlesim.arrays import Bools, Floats
from mlesim.compiler import Path
from mlesim.distributions.constraints import ConstrainedLikelihood
from mlesim.distributions.domains import Domain
from mlesim.distributions.expectations.base import Expectations
from mlesim.distributions.hints import FitHints
from mlesim.distributions.information import HasScores, information_matrix
from mlesim.distributions.information.scores import (
    IntegratedScores,
    ScoreDistribution,
    SimulatedScores,
)
from mlesim.distributions.likelihood import Likelihood
from mlesim.distributions.quadrature import Quadrature
from mlesim.distributions.samples import Samples
from mlesim.distributions.signatures import wanted_names
from mlesim.errors import InputError

if TYPE_CHECKING:
    from mlesim.distributions.model import Model
    from mlesim.distributions.rows import RowDistribution

#: Enough rows to rank starts that differ by a tenth in the log-likelihood of each.
_RANKING_ROWS = 256


class Distribution(FitHints, HasScores):
    """The distribution of a data set, at each value of its parameters."""

    # What a kind of model must supply.

    @abstractmethod
    def draw(self, rng: np.random.Generator, theta: Floats, replicates: int, n: int) -> Samples:
        """A batch of data sets of size n. Theta is in the order of `params`."""

    @abstractmethod
    def read(self, data: Any) -> Samples:
        """A user's data set, validated, as a batch of one."""

    @abstractmethod
    def likelihood(self, samples: Samples) -> Likelihood:
        """The log-likelihood of each data set in a batch, with its derivatives."""

    @property
    @abstractmethod
    def path(self) -> Path:
        """Whether the likelihood is compiled, and if not, why."""

    def constrained_likelihood(self, samples: Samples) -> Likelihood:
        """The likelihood, which is -inf where theta breaks a joint constraint."""
        for constraint in self.constraints:
            if columns := set(wanted_names(constraint.holds, [])).intersection(self.row_constants):
                raise InputError(
                    f"A constraint cannot depend on {min(columns)}, which varies by row."
                )
        whole = self.likelihood(samples)
        return ConstrainedLikelihood(whole, self.region) if self.constraints else whole

    def reparameterize(
        self, params: Mapping[str, Domain], **functions: Callable[..., Any]
    ) -> Distribution:
        """The model in the new `params`, with each old parameter given as a function of them.

        An old parameter that is listed in `params`, and has no function, stays as it is:
        `negative_binomial.reparameterize({"mean": positive, "alpha": positive},
        size=lambda alpha: 1 / alpha)`.
        """
        from mlesim.distributions.reparameterization import reparameterized

        return reparameterized(self, params, functions)

    # What it may supply.

    def restricted_likelihood(self, samples: Samples) -> Likelihood:
        """A function of all the parameters whose maximum is the REML estimate."""
        raise InputError(
            f'method="reml" is for a normal response with normal random effects, as in '
            f'regression("normal", "y ~ x", data, groups="school"), but {self.name} has none.'
        )

    #: Where a row's true value lies; None if the data are not independent rows.
    support: Domain | None = None
    #: The most data sets to draw from one generator. A change to it changes every study's data.
    max_block = 1024
    #: About how many values each of the n units holds. It sizes tasks and budgets.
    unit_size = 1
    #: What n counts.
    unit_name = "observation"

    @property
    def min_block(self) -> int:
        """The fewest data sets worth drawing together. It sets the streams, as `max_block` does."""
        return 1

    @property
    def has_rows(self) -> bool:
        """Whether the likelihood is a sum over independent rows, which can then be weighted."""
        return self.support is not None

    @property
    def is_series(self) -> bool:
        """Whether each term of the likelihood rests on a recursion through those before it."""
        return False

    @property
    def independent_rows(self) -> bool:
        """False if the likelihood is a sum over rows, but they are not drawn independently."""
        return True

    @property
    def why_no_limits(self) -> str | None:
        """Why the information does not grow with n, if the design itself prevents that."""
        return None

    @property
    def observation(self) -> Hashable:
        """Equal for models that observe their families' values in the same way; None if exactly."""
        return None

    @property
    def family(self) -> Model | None:
        """The density of a row's true value, in this model's parameters, if there is one.

        It is the model itself if those values are observed as they are.
        """
        return None

    def with_family(self, family: Model) -> RowDistribution:
        """Values from another family, observed in the same way. It needs a `family` of its own."""
        raise NotImplementedError

    def adapt(self, estimator: Callable[..., Any]) -> Callable[..., Any]:
        """A user's estimator, told of the fixed parameters if the model knows how to tell it."""
        return estimator

    @property
    def named_columns(self) -> list[str]:
        """The columns of the data that it asks for by name."""
        return [value for value in self.fixed.values() if isinstance(value, str)]

    def at_rows(self, kept: Bools) -> Self:
        """The model for some of a table's rows: values given for each row are cut to match."""
        arrays = {k: v for k, v in self.fixed.items() if isinstance(v, np.ndarray)}
        cut = {name: values[kept] for name, values in arrays.items() if len(values) == len(kept)}
        return self.fix(**cut) if cut else self

    def given(self, samples: Samples) -> Distribution:
        """The model, able to simulate data with the same known columns as `samples`."""
        return self

    def read_batch(self, data_sets: Sequence[Any]) -> Samples | None:
        """Data sets with equally many rows as one batch; None if they must be read one by one."""
        return None

    def likeliest(self, samples: Samples, starts: Floats) -> Floats:
        """For each sample the best of its `starts`, (p, B, K), as a part of its rows judges."""
        few = self.likelihood(self.thinned(samples, _RANKING_ROWS))
        values = [few.value(np.ascontiguousarray(start)) for start in np.moveaxis(starts, -1, 0)]
        return starts[:, np.arange(samples.count), np.argmax(values, axis=0)]

    def admits(self, samples: Samples) -> Bools:
        """Which of another model's samples lie in this one's support."""
        return np.ones(samples.count, dtype=bool)

    def quadrature(self, theta: Floats) -> Quadrature | None:
        """A row's outcomes with their probabilities, if expectations can be integrated."""
        return None

    # The score, and the Fisher information.

    def information(self, theta: Mapping[str, float]) -> Floats:
        """The Fisher information of one observation, in `params` order."""
        model, values = self.at(theta)
        if model.why_no_limits:
            raise InputError(model.why_no_limits)
        return information_matrix(model.prepared(), values)

    def expectations(self, samples: Samples) -> Expectations | None:
        """The information and the bias at each sample's own theta, if it knows a batched way."""
        return None

    def integrated_scores(self, theta: Floats, n: int | None) -> ScoreDistribution | None:
        def integrate() -> ScoreDistribution | None:
            rule = self.quadrature(theta)
            if rule is None or not 0 < rule.mass < np.inf:
                return None
            return IntegratedScores(self.likelihood(rule.as_rows()), theta, rule)

        return self.remembered(("integrated scores", theta.tobytes()), integrate)

    def simulated_scores(self, theta: Floats, n: int) -> ScoreDistribution:
        # More data sets than parameters, or their scores could not span them all.
        count = max(min(400_000 // (n * self.unit_size), 1000), 64, 4 * len(theta))
        samples = self.draw(np.random.default_rng(0), theta, count, n)
        likelihood = self.likelihood(samples)
        scores = SimulatedScores(likelihood, theta)
        if len(likelihood.errors) == count:
            raise InputError(f"The log-likelihood of {self.name} raised {likelihood.errors[0]}.")
        return scores
