"""The map from a model's new parameters to its old ones, and what it carries over."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import reduce
from operator import getitem
from typing import Any

import numpy as np

from mlesim.distributions.array_functions import taking_entries
from mlesim.distributions.constraints import Constraint, Region
from mlesim.distributions.domains import Domain
from mlesim.distributions.entries import Index, entries_of
from mlesim.distributions.parameters import Parameterized
from mlesim.distributions.signatures import call_with, in_terms_of, named_function, wanted_names
from mlesim.errors import InputError, suggest

#: The thetas on which a condition is tried, and their reach in free units. One that holds on all
#: of them is taken to follow from the new domains, and costs a search nothing.
_TRIALS, _TRIAL_REACH = 256, 4.0


def declared_with(inner: Parameterized, params: Mapping[str, Domain]) -> dict[str, Domain]:
    """The new parameters, and the old ones that stay fixed."""
    if not isinstance(params, Mapping):
        raise InputError(f"reparameterize needs the new parameters' domains first, not {params!r}.")
    if taken := params.keys() & {*inner.fixed, *inner.constants}:
        raise InputError(f"{min(taken)} is known in {inner.name}; choose another name.")
    return {**params, **{k: d for k, d in inner.declared.items() if k not in inner.params}}


class Change:
    """`rules` gives each old parameter that has changed, as a function of the new names."""

    def __init__(
        self, inner: Parameterized, new: Parameterized, functions: Mapping[str, Callable[..., Any]]
    ) -> None:
        self._inner, self._known = inner, [*new.domains, *new.implied]
        self.rules: dict[str, Callable[..., Any]] = {}
        for name, function in functions.items():
            entries = {name: ()} if name in inner.params else entries_of(name, inner.names)
            if not entries.keys() & inner.params.keys():
                raise InputError(
                    f"{inner.name} has no parameter {name!r}; it has {', '.join(inner.params)}."
                    + suggest(name, inner.params)
                )
            flat = self._checked(name, function, new)
            self.rules |= {entry: _entry(flat, index) for entry, index in entries.items()}
        self.kept = [name for name in inner.params if name not in self.rules]
        self._require_complete(new)
        self._own = [*inner.params, *inner.fixed, *inner.constants]

    def _checked(self, name: str, function: Any, new: Parameterized) -> Callable[..., Any]:
        if not callable(function):
            raise InputError(f"{name} must be a function of the new parameters, not {function!r}.")
        flat = taking_entries(function, self._known)
        for wanted in wanted_names(flat, self._known):
            if wanted not in self._known:
                raise InputError(
                    f"The function for {name} takes {wanted!r}, but the new parameters are "
                    f"{', '.join(new.params)}.{suggest(wanted, new.params)}"
                )
        return in_terms_of(flat, new.derived, list(new.domains))

    def _require_complete(self, new: Parameterized) -> None:
        for name in self.kept:
            if name not in new.params:
                raise InputError(
                    f"reparameterize needs {name}: list it among the new parameters to keep it, "
                    f"or give it as a function of them."
                )
            if not self._inner.params[name].includes(new.params[name]):
                raise InputError(f"{name} must stay inside {self._inner.params[name]}.")
        used = {name for rule in self.rules.values() for name in wanted_names(rule, [])}
        for name in new.params.keys() - used - {*self.kept, *self._inner.fixed}:
            raise InputError(f"No old parameter depends on {name}, so it could not be estimated.")

    def old(self, **values: Any) -> dict[str, Any]:
        """The old model's arguments."""
        found = {name: values[name] for name in self._own if name in values}
        for name in self._inner.params.keys() & self.rules.keys():
            rule = self.rules[name]
            found[name] = rule(**{k: values[k] for k in wanted_names(rule, [])})
        return found

    def _in_new_names(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """A function of the old parameters, or of what the old model derives from them."""
        direct = in_terms_of(function, self._inner.derived, list(self._inner.domains))
        wanted = wanted_names(direct, [])
        parts = {k: self.rules.get(k) or _identity(k) for k in wanted}

        def composed(**values: Any) -> Any:
            return direct(
                **{k: f(**{n: values[n] for n in wanted_names(f, [])}) for k, f in parts.items()}
            )

        names = dict.fromkeys(name for part in parts.values() for name in wanted_names(part, []))
        return named_function(composed, list(names), takes_arrays=True)

    def carry_over(self, new: Parameterized) -> None:
        """Give `new` what was fixed and derived, and the conditions that it does not imply."""
        inner = self._inner
        new.fixed, new.random, new.defaults = dict(inner.fixed), dict(inner.random), inner.defaults
        new.params = {name: domain for name, domain in new.params.items() if name not in new.fixed}
        new.may_be_random = inner.may_be_random
        new.family_of = {k: family for k, family in inner.family_of.items() if k in self.kept}
        for name, function in inner.derived.items():
            if name not in inner.implied and name not in new.domains:
                new.derived[name] = self._in_new_names(function)
        trials = new.region.scattered(np.random.default_rng(0), _TRIALS, _TRIAL_REACH)
        conditions = [
            replace(c, holds=self._in_new_names(c.holds), fault=self._fault(c), repair=None)
            for c in (*inner.constraints, *self._domain_conditions())
        ]
        for condition in conditions:
            numbers = {k: v for k, v in new.fixed.items() if isinstance(v, float)}
            if not Region([condition], new.params, numbers).contains(trials).all():
                new.constraints += (condition,)
                new.restrictions += (condition.holds,)
        self._require_unit_sums(new, trials)
        if inner.like_components:
            tried = [new.arguments(theta) for theta in trials.T[:5]]
            replaced = {
                k: np.array([call_with(f, v) for v in tried]) for k, f in self.rules.items()
            }
            inputs = {name for rule in self.rules.values() for name in wanted_names(rule, [])}
            new.like_components = tuple(
                like.reparameterized(replaced, inputs) for like in inner.like_components
            )

    def _fault(self, constraint: Constraint) -> Callable[[Mapping[str, Any]], str]:
        return lambda values: constraint.fault(self.old(**values))

    def _domain_conditions(self) -> list[Constraint]:
        domains = self._inner.params
        return [_inside(k, domains[k]) for k in self.rules if k in domains and domains[k].bounded]

    def _require_unit_sums(self, new: Parameterized, trials: Any) -> None:
        """A simplex's last entry is never used, so a slip in it would otherwise pass unseen."""
        for name in self.rules.keys() & self._inner.implied.keys():
            values, rule = new.arguments(trials[:, 0]), self.rules[name]
            given = rule(**{k: values[k] for k in wanted_names(rule, [])})
            self._inner.require_implied({name: float(given)}, self.old(**values))


def _identity(name: str) -> Callable[..., Any]:
    return named_function(lambda **values: values[name], [name])


def _entry(function: Callable[..., Any], index: Index) -> Callable[..., Any]:
    def entry(**values: Any) -> Any:
        return reduce(getitem, index, function(**values))

    return named_function(entry, wanted_names(function, []), takes_arrays=True)


def _inside(name: str, domain: Domain) -> Constraint:
    def holds(**values: Any) -> Any:
        value, (low, high) = values[name], domain.extremes
        ends = [value >= low] * (domain.low > -np.inf) + [value <= high] * (domain.high < np.inf)
        return reduce(np.logical_and, ends)

    return Constraint(
        named_function(holds, [name]),
        lambda values: f"it makes {name} = {values[name]:g}, which is outside {domain}",
    )
