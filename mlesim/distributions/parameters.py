"""A model's parameters and known constants, which can be fixed, restricted or derived."""

import copy
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any, Self

import numpy as np

from mlesim.arrays import Floats
from mlesim.distributions.cache import Cached
from mlesim.distributions.domains import Domain, real, require_domain
from mlesim.distributions.expressions import UNKNOWN, literal, method_call
from mlesim.distributions.reading import Known, numeric_column
from mlesim.distributions.signatures import derived_values, wanted_names
from mlesim.errors import InputError, suggest


class Parameterized(Cached):
    """It is immutable: `fix`, `restrict` and `derive` return new models."""

    #: The constants that may be fixed at a function f(rng, size), which draws a value for each row.
    may_be_random: frozenset[str] = frozenset()

    def __init__(
        self,
        params: Mapping[str, Domain],
        *,
        constants: Mapping[str, Domain] | None = None,
        name: str = "model",
    ) -> None:
        if not isinstance(params, Mapping) or not params:
            raise InputError(
                f'params must map names to domains, as in {{"rate": mlesim.positive}}, '
                f"not {params!r}."
            )
        self.name = name
        #: The parameters as first declared, fixed ones included.
        self.declared = {key: _parameter_domain(key, domain) for key, domain in params.items()}
        self.params = dict(self.declared)
        self.constants = {k: require_domain(k, domain) for k, domain in (constants or {}).items()}
        self.fixed: dict[str, Known] = {}
        #: The fixed constants that are only defaults, which a study's scenario may set.
        self.defaults: frozenset[str] = frozenset()
        self.derived: dict[str, Callable[..., Any]] = {}
        #: The constants that are fixed at such a function.
        self.random: dict[str, Callable[..., Any]] = {}
        self.expression = UNKNOWN
        #: For each parameter that comes from a built-in family, the family's name.
        self.family_of: Mapping[str, str] = {}

    # Changing a model.

    def fix(self, **values: Any) -> Self:
        """The model with these parameters or constants known. A string names a column."""
        model, domains = self._changed("fix", values), self.domains | self.params
        for name, value in values.items():
            self._require_name(name, domains)
            if name in self.may_be_random and callable(value):
                model.fixed.pop(name, None)
                model.random[name], model.expression = value, UNKNOWN
            else:
                model.random.pop(name, None)
                model.fixed[name] = _known(name, value, domains[name])
                model.params.pop(name, None)
        model.defaults = self.defaults - values.keys()
        if not model.params:
            raise InputError(f"That fixes every parameter of {self.name}; leave one to estimate.")
        return model

    def restrict(self, **domains: Domain) -> Self:
        """The model with these parameters on smaller domains."""
        model = self._changed("restrict", domains)
        for name, domain in domains.items():
            self._require_name(name, self.params)
            if not self.params[name].includes(_parameter_domain(name, domain)):
                raise InputError(
                    f"{domain} is not inside {self.params[name]}, the domain of {name}; "
                    "restrict can only make a domain smaller."
                )
            model.params[name] = domain.within(self.params[name])
        return model

    def derive(self, **functions: Callable[..., Any]) -> Self:
        """The model with functions of its parameters, which then act as parameters."""
        model = self._changed("derive", {})
        model.expression = UNKNOWN
        for name, function in functions.items():
            known = [*self.domains, *model.derived]
            if name in known:
                raise InputError(f"{self.name} already has {name!r}; choose another name.")
            if not callable(function):
                raise InputError(f"{name} must be a function of parameters, not {function!r}.")
            for wanted in wanted_names(function, known):
                self._require_name(wanted, dict.fromkeys(known))
            model.derived[name] = function
        return model

    def with_settings_of(self, other: "Parameterized") -> Self:
        """This model as `other` has been restricted, fixed and derived, for the names it shares."""
        own = self.domains
        model = self.restrict(**{k: d for k, d in other.params.items() if k in self.params})
        model = model.fix(**{k: v for k, v in (other.fixed | other.random).items() if k in own})
        model.derived, model.defaults = dict(other.derived), other.defaults.intersection(own)
        return model

    def _inherit(self, inner: "Parameterized") -> None:
        """For a combinator's constructor: start as `inner` is restricted, fixed and derived."""
        self.params = {
            k: inner.params.get(k, d) for k, d in self.params.items() if k not in inner.fixed
        }
        self.fixed, self.random = dict(inner.fixed), dict(inner.random)
        self.derived, self.defaults = dict(inner.derived), inner.defaults
        self.may_be_random |= inner.may_be_random
        self.family_of = inner.family_of

    def _changed(self, method: str, arguments: Mapping[str, Any]) -> Self:
        model = copy.copy(self)
        model.params, model.fixed = dict(self.params), dict(self.fixed)
        model.derived, model.random, model._memo = dict(self.derived), dict(self.random), None
        model.expression = method_call(self.expression, method, arguments)
        return model

    # Parameter values.

    @property
    def domains(self) -> dict[str, Domain]:
        """The declared domain of every parameter and constant."""
        return self.declared | self.constants

    @property
    def row_constants(self) -> list[str]:
        """The fixed names that have a value for each observation."""
        return [name for name, value in self.fixed.items() if not isinstance(value, float)]

    @property
    def names(self) -> tuple[str, ...]:
        """Everything that is estimated: the free parameters, then the derived quantities."""
        return (*self.params, *self.derived)

    def domain(self, name: str) -> Domain:
        return self.params.get(name, real)

    def at(self, scenario: Mapping[str, Any]) -> tuple[Self, Floats]:
        """The model with the scenario's constants fixed, and its parameters as an array."""
        if not isinstance(scenario, Mapping):
            example = ", ".join(f'"{name}": {d.centre:g}' for name, d in self.params.items())
            raise InputError(f"theta must be a dict such as {{{example}}}, not {scenario!r}.")
        for name, value in scenario.items():
            self._require_name(name, self.domains)
            is_fixed = name in self.declared and name in self.fixed
            if is_fixed and not np.array_equal(value, self.fixed[name]):
                raise InputError(
                    f"{name} is fixed at {self.fixed[name]!r} in this model, but theta gives "
                    f"{value!r}. Leave it out of theta."
                )
        missing = [name for name in self.params if name not in scenario]
        if missing:
            raise InputError(f"{self.name} needs a value for {', '.join(missing)}.")
        theta = np.array([_number(name, scenario[name], d) for name, d in self.params.items()])
        constants = {name: scenario[name] for name in self.constants if name in scenario}
        return (self.fix(**constants) if constants else self), theta

    def named(self, theta: Floats) -> dict[str, float]:
        return dict(zip(self.params, map(float, theta), strict=True))

    def arguments(self, theta: Floats) -> dict[str, Any]:
        """The keyword arguments of the user's functions at one theta."""
        return {**self.fixed, **self.named(theta)}

    def quantities(self, theta: Floats) -> Floats:
        """The value of each of `names`, (q, B), for theta of shape (p, B)."""
        if not self.derived:
            return theta
        values: dict[str, Any] = {**self.fixed, **dict(zip(self.params, theta, strict=True))}
        for name, function in self.derived.items():
            arguments = {key: values[key] for key in wanted_names(function, list(values))}
            values[name] = derived_values(name, function, arguments, theta.shape[1:])
        return np.array([values[name] for name in self.names])

    def jacobian(self, theta: Floats, units: Floats) -> Floats:
        """The derivatives of `quantities` with respect to theta / units, (q, p, B)."""
        size = len(theta)
        jacobian = np.zeros((len(self.names), *theta.shape))
        jacobian[range(size), range(size)] = units
        for j, domain in enumerate(self.params.values() if self.derived else ()):
            # A fourth-order difference allows a step so large that rounding theta does not matter.
            with np.errstate(all="ignore"):
                step = np.fmin(units[j], domain.edge_distance(theta[j])) / 256
                step = (theta[j] + np.where(step > 0, step, units[j] / 256)) - theta[j]
                slope = np.zeros((len(self.derived), *theta.shape[1:]))
                for multiple, weight in ((1, 2 / 3), (2, -1 / 12)):
                    up, down = theta.copy(), theta.copy()
                    up[j] += multiple * step
                    down[j] -= multiple * step
                    slope += weight * (self.quantities(up)[size:] - self.quantities(down)[size:])
                jacobian[size:, j] = np.where(slope == 0, 0, slope * (units[j] / step))
        return jacobian

    def require_constants(self) -> None:
        for name in self.constants:
            if name not in self.fixed:
                raise InputError(
                    f"{self.name} needs its constant {name}: use model.fix({name}=...), "
                    f"give it in theta, or pass --fix {name}=... to the command."
                )

    def _require_name(self, name: str, known: Mapping[str, Any]) -> None:
        if name not in known:
            raise InputError(
                f"{self.name} has no parameter {name!r}; it has {', '.join(known)}."
                + suggest(name, known)
            )

    def __repr__(self) -> str:
        parts = [f"{name} in {domain}" for name, domain in self.params.items()]
        parts += [f"{name} = {literal(value, most=6)}" for name, value in self.fixed.items()]
        parts += [f"{name} derived" for name in self.derived]
        return f"<{self.name}: {'; '.join(parts)}>"


def _parameter_domain(name: object, domain: object) -> Domain:
    if not isinstance(name, str):
        raise InputError(f"A parameter's name must be a string, not {name!r}.")
    checked = require_domain(name, domain)
    if checked.integer:
        raise InputError(
            f"{name} cannot range over all the integers. List the candidates, as in "
            "mlesim.choice(*range(1, 101))."
        )
    return checked


def _number(name: str, value: object, domain: Domain) -> float:
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if not isinstance(value, Real):
        raise InputError(f"{name} must be a number, not {value!r}.")
    if not domain.contains(float(value)):
        raise InputError(f"{name} = {value} is outside its domain; choose a value in {domain}.")
    return float(value)


def _known(name: str, value: Any, domain: Domain) -> Known:
    if isinstance(value, str):
        return value
    if np.ndim(value) != 1 or len(value) == 0:
        return _number(name, value, domain)
    return numeric_column(value, name, domain)
