"""A model whose values are replaced by 0 with some probability."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from mlesim.arrays import Floats
from mlesim.compiler.special import smooth_switch
from mlesim.distributions.base import Distribution
from mlesim.distributions.domains import Domain, unit
from mlesim.distributions.links import LinkHints
from mlesim.distributions.model import Model
from mlesim.distributions.samples import ColumnSamples, Samples
from mlesim.distributions.sampling import at_draws, sampler_of
from mlesim.distributions.supports import ComposedSupport, has_atom, union
from mlesim.distributions.tails import Tails, constant_like, log_weighted_sum, only_where
from mlesim.distributions.transform import TransformedModel, call_of, chosen_rows, transform
from mlesim.errors import InputError

#: A start stays this share of the way from either end of what the observed zeros allow.
_MARGIN = 0.05
#: A start needs one digit, which this many rows give.
_START_ROWS = 100


def zero_inflated(model: Distribution | str) -> Distribution:
    """The model with a further parameter `zero`, the chance that a value is an extra zero.

    For a continuous model, such as a gamma for rainfall, that is the chance of an exact 0. A hurdle
    model is `zero_inflated(truncated("poisson", low=1))`.
    """
    return transform(model, ZeroInflatedModel)


class ZeroInflatedModel(TransformedModel):
    def __init__(self, family: Model) -> None:
        own = family.support
        if own.circular or own.shape:
            raise InputError(f"Only values on a line can have extra zeros, not {family.name}.")
        inner, draw = Tails.of(family), sampler_of(family)
        origin = Domain(0.0, 0.0, True, True, own.integer, values=own.values and (0.0,))
        support = union([own, replace(ComposedSupport.of(origin), atom=not own.discrete)])
        has_zeros = has_atom(own) or (own.discrete and bool(own.contains(0)))
        nonzero = replace(ComposedSupport.of(support), atom=has_atom(own))

        def logpdf(x: Any, /, zero: Any, **theta: Any) -> Any:
            other = np.log1p(-zero) + inner.density(x, theta, nonzero)
            if not has_zeros:
                return smooth_switch(x == 0, np.log(zero), other)
            at_zero = only_where(True, inner.logpdf, constant_like(x, 0), theta)
            return smooth_switch(x == 0, log_weighted_sum([zero, 1 - zero], [0.0, at_zero]), other)

        def from_logit(x: Any, logit: Any, values: Mapping[str, Any]) -> Any:
            """The same in a regression on `zero`, at half of the cost."""
            theta = {name: value for name, value in values.items() if name != "zero"}
            other = inner.density(x, theta, nonzero)
            at_zero = np.logaddexp(logit, other) if has_zeros else logit
            return smooth_switch(x == 0, at_zero, other) + special.log_expit(-logit)

        def tail(holds_zero: Any, zero: Any, log: Any) -> Any:
            both = log_weighted_sum([zero, 1 - zero], [0.0, log])
            return smooth_switch(holds_zero, both, np.log1p(-zero) + log)

        def logsf(x: Any, /, zero: Any, **theta: Any) -> Any:
            return tail(x < 0, zero, inner.above(x, theta))

        def logcdf(x: Any, /, zero: Any, **theta: Any) -> Any:
            return tail(x >= 0, zero, inner.up_to(x, theta))

        def sample(rng: np.random.Generator, count: int, /, zero: Any, **theta: Any) -> Floats:
            values, drawn = np.zeros(count), np.flatnonzero(rng.random(count) >= zero)
            if len(drawn):
                values[drawn] = draw(rng, len(drawn), **at_draws(theta, drawn))
            return values

        super().__init__(
            family,
            logpdf,
            logsf=logsf,
            logcdf=logcdf,
            sample=sample,
            support=support,
            params={"zero": unit},
            link_hints=LinkHints(
                family.link_hints.default, logpdfs={("zero", "logit"): from_logit}
            ),
            name=f"zero-inflated {family.name}",
        )
        self._has_zeros, self.expression = has_zeros, call_of("zero_inflated", [family])

    def inner_samples(self, samples: Samples) -> Samples:
        samples = self.as_exact(samples).expanded()
        return chosen_rows(samples, samples.values != 0, min(samples.n, _START_ROWS))

    def first_guess(self, samples: Samples) -> Floats:
        """The family's start on the values other than 0, and the zeros that it leaves over."""
        samples = self.as_exact(samples).expanded()
        guess = self.inner_guess(samples)
        observed = share = (samples.values == 0).mean(axis=1)
        if self._has_zeros:
            expected = self._chance_of_zero(samples, guess)
            excess = np.maximum((observed - expected) / (1 - expected), _MARGIN * observed)
            share = np.where(np.isnan(excess), observed / 2, excess)
        least = _MARGIN / samples.n
        guess["zero"] = np.clip(share, least, 1 - least)
        return np.array([guess[name] for name in self.params])

    def _chance_of_zero(self, samples: ColumnSamples, guess: dict[str, Floats]) -> Floats:
        """Without inflation, at the guess and the first row's constants. NaN if there is none."""
        first = samples.at_rows(np.zeros(1, dtype=int))
        zeros = replace(first, columns=first.columns | {self.response: 0 * first.values})
        theta = np.array([guess.get(name, np.zeros(samples.count)) for name in self.params])
        return np.where(
            np.isnan(theta).any(axis=0), np.nan, np.exp(self.likelihood(zeros).value(theta))
        )
