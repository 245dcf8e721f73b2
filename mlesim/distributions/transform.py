"""The shared part of the combinators that give a row's true value another density."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from mlesim.arrays import Bools, Floats
from mlesim.distributions.base import Distribution
from mlesim.distributions.domains import Domain
from mlesim.distributions.expressions import UNKNOWN, literal, method_call
from mlesim.distributions.families import resolve
from mlesim.distributions.links import LinkHints
from mlesim.distributions.model import Model
from mlesim.distributions.samples import ColumnSamples, Samples
from mlesim.distributions.symmetry import Symmetry
from mlesim.errors import InputError


def under_covariates(
    model: Distribution | str, change: Callable[[Distribution], Distribution]
) -> Distribution:
    """`change(model)`. In a regression, it is the model of a row that changes."""
    model = resolve(model)
    with_base = getattr(model, "with_base", None)
    return change(model) if with_base is None else with_base(change)


def transform(model: Distribution | str, change: Callable[[Model], Model]) -> Distribution:
    """The model with its family changed. If it is censored, the new values are censored alike."""
    return under_covariates(model, lambda base: base.with_family(change(family_of(base))))


def family_of(model: Distribution) -> Model:
    if model.family is not None:
        return model.family
    advice = (
        'Mix first, and add covariates last: regression(mixture("normal", "normal"), "y ~ x", data)'
        if hasattr(model, "with_base")
        else "Its values are not independent, so write the change into its own density and sampler"
    )
    raise InputError(f"{model.name} has no one density for its rows. {advice}.")


def call_of(
    combinator: str, models: Sequence[Distribution], options: Mapping[str, Any] | None = None
) -> str:
    """The source that rebuilds a combinator's result."""
    parts = [model.expression for model in models]
    if UNKNOWN in parts:
        return UNKNOWN
    parts += [f"{name}={literal(value)}" for name, value in (options or {}).items()]
    return f"mlesim.{combinator}({', '.join(parts)})"


def with_changes(original: Model, changed: Model) -> str:
    """The source of `changed`, which is `original` with more restricted or fixed."""
    if changed.derived:
        return UNKNOWN
    narrowed = {k: d for k, d in changed.params.items() if d != original.params.get(k)}
    fixed = {
        k: v for k, v in changed.fixed.items() if not np.array_equal(v, original.fixed.get(k, ()))
    }
    source = (
        method_call(original.expression, "restrict", narrowed) if narrowed else original.expression
    )
    return method_call(source, "fix", fixed) if fixed else source


def chosen_rows(samples: ColumnSamples, chosen: Bools, size: int) -> ColumnSamples:
    """`size` rows spread over the `chosen` ones of each sample, or over all if none is."""
    chosen = chosen | ~chosen.any(axis=1, keepdims=True)
    counts = np.count_nonzero(chosen, axis=1)[:, None]
    before = np.cumsum(counts, axis=0) - counts
    places = np.flatnonzero(chosen).take(before + np.arange(size) * counts // size)
    return ColumnSamples(
        {
            k: v.take(places if len(v) > 1 else places % samples.n)
            for k, v in samples.columns.items()
        }
    )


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

    @property
    def symmetry(self) -> Symmetry:
        """A known end breaks it, but the parameters keep their units, on which starts rest."""
        own, inner = super().symmetry, self._estimated_inner
        if own.powers or own.locations or inner is None:
            return own
        roles = inner.symmetry
        powers = dict.fromkeys(self.params, 0.0) | dict(roles.powers) if roles.powers else {}
        return Symmetry(roles.locations, powers, roles.offsets)

    def first_guess(self, samples: Samples) -> Floats | None:
        if self.start or self.mle:
            return super().first_guess(samples)
        guess, unknown = self.inner_guess(samples), np.full(samples.count, np.nan)
        values = np.array([guess.get(name, unknown) for name in self.params])
        return None if np.isnan(values).all() else values

    def candidate_starts(self, samples: Samples) -> Floats | None:
        inner = self._estimated_inner
        found = None if inner is None else inner.candidate_starts(self.inner_samples(samples))
        if inner is None or found is None or (guess := self.first_guess(samples)) is None:
            return None
        starts = np.repeat(guess[..., None], found.shape[-1], axis=-1)
        starts[[list(self.params).index(name) for name in inner.params]] = found
        return starts

    def inner_guess(self, samples: Samples) -> dict[str, Floats]:
        """The start values of `inner`, for those of its parameters that are free here."""
        inner = self._estimated_inner
        return {} if inner is None else inner.named_guess(self.inner_samples(samples))

    def inner_samples(self, samples: Samples) -> Samples:
        """What may pass for samples of `inner`, to guess from."""
        return samples

    @property
    def _estimated_inner(self) -> Model | None:
        if not self.params.keys() & self._inner.params.keys():
            return None
        return self.remembered("inner", lambda: self._inner.with_settings_of(self).prepared())
