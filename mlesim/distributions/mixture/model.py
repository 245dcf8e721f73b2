"""The density, tails and sampler of a finite mixture, and its start values."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from mlesim.arrays import Bools, Floats
from mlesim.distributions.array_domains import ArrayDomain, simplex
from mlesim.distributions.base import Distribution
from mlesim.distributions.domains import Domain, example_values
from mlesim.distributions.families import resolve
from mlesim.distributions.labels import LikeComponents, exchangeable, in_order
from mlesim.distributions.mixture.components import WEIGHT, Component, components_of, kinds_of
from mlesim.distributions.mixture.partitions import partitions
from mlesim.distributions.model import Model
from mlesim.distributions.parameters import Parameterized
from mlesim.distributions.samples import ColumnSamples, Samples
from mlesim.distributions.sampling import at_draws, sampler_of
from mlesim.distributions.signatures import call_with
from mlesim.distributions.supports import union
from mlesim.distributions.tails import Tails, log_weighted_sum
from mlesim.distributions.transform import call_of, chosen_rows, family_of
from mlesim.errors import InputError

#: The time to compile and to search grows with the cube of the components' number.
_MOST_COMPONENTS = 20
#: Start values come from this many observations for each component, and its own from this
#: many of its part.
_START_ROWS, _PART_ROWS = 64, 32
#: Every component starts with one in this many of all the values, so that no start is degenerate.
_SHARED = 40


def mixture(*models: Distribution | str) -> Distribution:
    """Each value comes from component k with the chance `weight[k]`.

    A name that components share gets their index, as in `mu[0]` and `sigma[1]`. Like components are
    put in the order of their first parameter, in theta and in estimates.
    """
    if len(models) == 1 and isinstance(models[0], list | tuple):
        models = tuple(models[0])
    if not 2 <= len(models) <= _MOST_COMPONENTS:
        raise InputError(
            f"A mixture has from 2 to {_MOST_COMPONENTS} components, not {len(models)}. Name each, "
            'as in mixture("normal", "normal").'
        )
    resolved = [resolve(model) for model in models]
    families = [family_of(model) for model in resolved]
    if len({model.observation for model in resolved}) > 1:
        raise InputError(
            "The components are censored in different ways. Mix first, and censor the result: "
            'censored(mixture("weibull", "weibull"), ...).'
        )
    return resolved[0].with_family(MixtureModel(families))


class MixtureModel(Model):
    def __init__(self, families: Sequence[Model]) -> None:
        self._components = components = components_of(families)
        self._kinds = kinds_of(families)
        weights = Parameterized({WEIGHT: simplex(len(families))})
        support = _common_support(families)
        logpdf, sample, logsf, logcdf = _functions(components, weights, support)
        super().__init__(
            logpdf,
            sample,
            weights.declared | _joined(components, lambda family: family.declared),
            support,
            logsf=logsf,
            logcdf=logcdf,
            constants=_joined(components, lambda family: family.constants),
            name=f"mixture of {', '.join(f.name for f in families[:-1])} and {families[-1].name}",
        )
        self._inherit(weights)
        self.params = weights.params | _joined(components, lambda family: family.params)
        self.fixed = _joined(components, lambda family: family.fixed)
        self.implied |= _joined(components, lambda family: family.implied)
        self.family_of = _joined(components, lambda family: family.family_of)
        for one in components:
            self.defaults |= {one.names[name] for name in one.family.defaults}
            self.derived |= {
                one.names[k]: one.renamed_function(f) for k, f in one.family.derived.items()
            }
            self.restrictions += one.family.restrictions
            self.constraints += tuple(c.renamed(one.names) for c in one.family.constraints)
            self.like_components += tuple(
                like.renamed(one.names) for like in one.family.like_components
            )
        self._weights = weights.names
        self.like_components += tuple(map(self._like, sorted(set(self._kinds))))
        self.single_peaked, self.expression = False, call_of("mixture", families)

    def _like(self, kind: int) -> LikeComponents:
        def names(one: Component) -> list[str]:
            own = [one.names[name] for name in (*one.family.domains, *one.family.derived)]
            return sorted(own, key=lambda name: WEIGHT + "[" in name)  # Inner weights come last.

        members = zip(self._components, self._weights, self._kinds, strict=True)
        return LikeComponents(tuple((*names(one), w) for one, w, k in members if k == kind))

    @property
    def has_spikes(self) -> bool:
        """A parameter for each dimension centres a component on a value; one more narrows it."""
        support = self.support
        dimension = support.free_size if isinstance(support, ArrayDomain) else 1
        free = (self.params.keys() & one.names.values() for one in self._components)
        return not support.discrete and max(map(len, free)) > dimension

    # Start values.

    def candidate_starts(self, samples: Samples) -> Floats | None:
        """Each component's own start on its part of the sample, for several partitions."""
        has_starts = self.remembered("has starts", self._has_starts)
        return self._candidates(samples) if has_starts else None

    def _has_starts(self) -> bool:
        """Whether every component gives start values. If not, the fitter's general ones serve."""

        def has_start(family: Model) -> bool:
            known = {name: example_values(family.domains[name]) for name in family.row_constants}
            columns = family.response_format.examples() | known
            guess = family.first_guess(ColumnSamples({k: v[None] for k, v in columns.items()}))
            return guess is not None and not np.isnan(guess).any()

        with np.errstate(all="ignore"):
            return all(has_start(self._family(k)) for k in self._estimated)

    def _roles(self) -> list[int]:
        """For each component, the first that it can still be exchanged with."""
        roles = list(range(len(self._components)))
        owners = {name: k for k, one in enumerate(self._components) for name in one.names.values()}
        for group in exchangeable(self):
            members = [owners[own[0]] for own in group if own and own[0] in owners]
            for k in members:
                roles[k] = min(members)
        return roles

    @property
    def _estimated(self) -> list[int]:
        """The components that have a free parameter."""
        return [
            k for k, one in enumerate(self._components) if self.params.keys() & one.names.values()
        ]

    def _family(self, k: int) -> Model:
        """Component k, with what has been fixed in the mixture."""
        one = self._components[k]
        fixed = {name: self.fixed[new] for name, new in one.names.items() if new in self.fixed}
        return self.remembered(("component", k), lambda: one.family.fix(**fixed).prepared())

    def _candidates(self, samples: Samples) -> Floats:
        few = self.as_exact(samples).expanded().thinned(_START_ROWS * len(self._components))
        values = np.array([c for k, c in few.columns.items() if k not in self.row_constants])
        starts = []
        for labels in partitions(values, self._roles(), circular=self.support.circular):
            guess: dict[str, Floats] = {}
            for k, weight in enumerate(self._weights):
                guess[weight] = ((labels == k).sum(axis=1) + 1) / (few.n + len(self._weights))
            for k in self._estimated:
                guess |= self._component_guess(k, few, labels == k)
            starts.append([guess[name] for name in self.params])
        found = np.array(
            [
                np.where(domain.edge_distance(own) > 0, own, domain.centre)
                for domain, own in zip(self.params.values(), np.stack(starts, -1), strict=True)
            ]
        )
        return in_order(self, found.reshape(len(found), -1)).reshape(found.shape)

    def _component_guess(self, k: int, samples: ColumnSamples, own: Bools) -> dict[str, Floats]:
        family, chosen = self._family(k), own | (np.arange(samples.n) % _SHARED == _SHARED // 2)
        if family.support != self.support:
            chosen &= family.support.contains(samples.values)
        one, part = self._components[k], chosen_rows(samples, chosen, _PART_ROWS)
        old = {new: name for name, new in one.names.items()}
        columns = {old.get(name, name): column for name, column in part.columns.items()}
        return one.renamed(family.named_guess(ColumnSamples(columns)))

    def first_guess(self, samples: Samples) -> Floats | None:
        """The likeliest of the candidates."""
        starts = self.candidate_starts(samples)
        return None if starts is None else self.likeliest(samples, starts)


def _joined(
    components: Sequence[Component], part: Callable[[Model], Mapping[str, Any]]
) -> dict[str, Any]:
    return {k: v for one in components for k, v in one.renamed(part(one.family)).items()}


def _common_support(families: Sequence[Model]) -> Domain:
    first = families[0]
    for other in families[1:]:
        a, b = first.support, other.support
        if a.discrete != b.discrete:
            raise InputError(
                f"{first.name} and {other.name} cannot be mixed, since one has probabilities and "
                "the other a density. For exact zeros among continuous values, use zero_inflated."
            )
        if a != b and (a.shape or b.shape or a.circular or b.circular):
            raise InputError(
                f"{first.name} and {other.name} cannot be mixed, since their values are in {a} and "
                f"in {b}."
            )
    return union([family.support for family in families])


def _functions(
    components: Sequence[Component], weights: Parameterized, support: Domain
) -> tuple[Any, Any, Any, Any]:
    """`logpdf`, `sample`, `logsf` and `logcdf`."""
    families = [one.family for one in components]
    # A vector has no tails, and without a sampler of its own it is drawn from the whole density.
    parts = tuple(family if support.shape else Tails.of(family) for family in families)
    samplers: list[Any] = [
        family.sample if support.shape else sampler_of(family) for family in families
    ]
    *free, last = weights.names

    def shares(theta: Mapping[str, Any]) -> list[Any]:
        return [*(theta[name] for name in free), call_with(weights.derived[last], theta)]

    def mixed(theta: Mapping[str, Any], part: Callable[[Any, dict[str, Any]], Any]) -> Any:
        logs = [part(own, one.arguments(theta)) for own, one in zip(parts, components, strict=True)]
        return log_weighted_sum(shares(theta), logs)

    def logpdf(x: Any, /, **theta: Any) -> Any:
        if support.shape:
            return mixed(theta, lambda own, arguments: own.logpdf(x, **arguments))
        return mixed(theta, lambda own, arguments: own.density(x, arguments, support))

    def logsf(x: Any, /, **theta: Any) -> Any:
        return mixed(theta, lambda own, arguments: own.above(x, arguments))

    def logcdf(x: Any, /, **theta: Any) -> Any:
        return mixed(theta, lambda own, arguments: own.up_to(x, arguments))

    def sample(rng: np.random.Generator, count: int, /, **theta: Any) -> Floats:
        left, labels = rng.random(count), np.zeros(count, dtype=np.int8)
        for share in shares(theta)[:-1]:
            left -= share
            labels += left >= 0
        values = np.empty((count, *support.shape))
        for k, (one, draw) in enumerate(zip(components, samplers, strict=True)):
            if len(own := np.flatnonzero(labels == k)):
                values[own] = draw(rng, len(own), **at_draws(one.arguments(theta), own))
        return values

    if support.shape:
        return logpdf, sample if all(samplers) else None, None, None
    return logpdf, sample, logsf, logcdf
