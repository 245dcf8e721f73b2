"""The shared part of the combinators that give a row's true value another density."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from mlesim.arrays import Floats
from mlesim.distributions.base import Distribution
from mlesim.distributions.domains import Domain
from mlesim.distributions.families import resolve
from mlesim.distributions.links import LinkHints
from mlesim.distributions.model import Model
from mlesim.distributions.samples import Samples
from mlesim.errors import InputError


def transform(model: Distribution | str, change: Callable[[Model], Model]) -> Distribution:
    """The model with its family changed. If it is censored, the new values are censored alike."""
    model = resolve(model)
    if model.family is None:
        raise InputError(
            f"{model.name} has no one density for its rows. Build a family or a censored one "
            "first, and add covariates last."
        )
    return model.with_family(change(model.family))


class TransformedModel(Model):
    """A density made from that of `inner`, with any further `params` and `constants`.

    It keeps what was fixed, restricted and derived, the default link, and the start values. A
    closed form or a single peak would not carry over. Other keywords are those of `Model`.
    """

    def __init__(
        self,
        inner: Model,
        logpdf: Callable[..., Any],
        *,
        params: Mapping[str, Domain] | None = None,
        constants: Mapping[str, Domain] | None = None,
        **options: Any,
    ) -> None:
        params, constants = dict(params or {}), dict(constants or {})
        if taken := inner.domains.keys() & {*params, *constants}:
            raise InputError(f"{inner.name} already has {min(taken)!r}; rename that parameter.")
        options.setdefault("support", inner.support)
        options.setdefault("link_hints", LinkHints(inner.link_hints.default))
        super().__init__(
            logpdf, params=inner.declared | params, constants=inner.constants | constants, **options
        )
        self._inner = inner
        self._inherit(inner)

    def first_guess(self, samples: Samples) -> Floats | None:
        if self.start or self.mle or not self.params.keys() & self._inner.params.keys():
            return super().first_guess(samples)
        inner = self.remembered("inner", lambda: self._inner.with_settings_of(self).prepared())
        guess, unknown = inner.named_guess(samples), np.full(samples.count, np.nan)
        return np.array([guess.get(name, unknown) for name in self.params])
