"""A model's parameters and known constants, which can be fixed, restricted or derived."""

import copy
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any, Self

import numpy as np

from mlesim.arrays import Floats
from mlesim.distributions.array_domains import SUM_TOLERANCE, arrays_among
from mlesim.distributions.array_functions import taking_entries
from mlesim.distributions.cache import Cached
from mlesim.distributions.constraints import Constraint, Region, array_constraint, user_constraint
from mlesim.distributions.domains import Domain, real, require_domain
from mlesim.distributions.entries import entries_of, split_arrays, transposed_name, whole_arrays
from mlesim.distributions.expressions import UNKNOWN, literal, method_call
from mlesim.distributions.labels import LikeComponents, in_order
from mlesim.distributions.reading import Known, numeric_column
from mlesim.distributions.signatures import call_with, derived_values, in_terms_of, wanted_names
from mlesim.errors import InputError, suggest


class Parameterized(Cached):
    """It is immutable: `fix`, `restrict` and `derive` return new models.

    An array among the parameters is held as its entries, so theta is always a flat vector.
    """

    #: The constants that may be fixed at a function f(rng, size), which draws a value for each row.
    may_be_random: frozenset[str] = frozenset()
    #: The components of a mixture that can be exchanged, and so are kept in order.
    like_components: tuple[LikeComponents, ...] = ()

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
        params = {key: _parameter_domain(key, domain) for key, domain in params.items()}
        constants = {k: require_domain(k, domain) for k, domain in (constants or {}).items()}
        #: The names that this model's own functions take, with each array whole.
        self.arguments_declared = params | constants
        #: The parameters as first declared, fixed ones included.
        self.declared, self.constants = _entry_domains(params), _entry_domains(constants)
        self.params = dict(self.declared)
        self.fixed: dict[str, Known] = {}
        #: The fixed constants that are only defaults, which a study's scenario may set.
        self.defaults: frozenset[str] = frozenset()
        self.derived: dict[str, Callable[..., Any]] = {}
        #: The domains of the derived names that are entries of an array, as a simplex's last is.
        self.implied: dict[str, Domain] = {}
        #: Conditions on several parameters together.
        self.constraints: tuple[Constraint, ...] = ()
        #: The user's own conditions among those, which `restrict` has added.
        self.restrictions: tuple[Callable[..., Any], ...] = ()
        for key, array in arrays_among(self.arguments_declared).items():
            implied = array.implied(key)
            self.derived |= implied
            self.implied |= {entry: array.domains(key)[entry] for entry in implied}
            self.constraints += tuple(array_constraint(key, array))
        #: The constants that are fixed at such a function.
        self.random: dict[str, Callable[..., Any]] = {}
        self.expression = UNKNOWN
        #: For each parameter that comes from a built-in family, the family's name.
        self.family_of: Mapping[str, str] = {}

    # Changing a model.

    def fix(self, **values: Any) -> Self:
        """The model with these parameters or constants known. A string names a column."""
        model, domains = self._changed("fix", values), self.domains | self.params
        values = self.entries(values)
        implied = {name: values.pop(name) for name in self.implied if name in values}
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
            raise InputError(
                f"That fixes every parameter of {self.name}; leave one to estimate. For a known "
                "component of a mixture, mix first, and fix its parameters in the result."
            )
        if self.implied or self.constraints:
            model._settle_arrays(implied)
        return model

    def _settle_arrays(self, implied: Mapping[str, Any]) -> None:
        """After `fix`: check what has become known of the arrays and the constraints."""
        numbers = {name: value for name, value in self.fixed.items() if isinstance(value, float)}
        for name in self.implied.keys() - self.params.keys():
            wanted = wanted_names(self.derived[name], [])
            if name in implied and not numbers.keys() >= set(wanted):
                raise InputError(
                    f"{name} follows from {', '.join(wanted)}, so fix those, or the whole array."
                )
        self.require_implied(implied, numbers)
        if fault := Region(self.constraints, {}, numbers).fault(np.empty(0)):
            raise InputError(f"In {self.name}, {fault}.")

    def restrict(self, *conditions: Callable[..., Any], **domains: Domain) -> Self:
        """The model with these parameters on smaller domains, or under joint conditions.

        A condition is a function of the parameters that it names, as in `lambda a, b: a + b < 1`.
        """
        model = self._changed("restrict", domains)
        for condition in conditions:
            flat = self._of_names(condition, "A condition")
            model.constraints += (
                user_constraint(in_terms_of(flat, self.derived, [*self.domains])),
            )
            model.restrictions, model.expression = (*model.restrictions, condition), UNKNOWN
        for name, domain in self._entries_restricted(domains).items():
            self._require_name(name, self.params)
            if not self.params[name].includes(_parameter_domain(name, domain)):
                raise InputError(
                    f"{domain} is not inside {self.params[name]}, the domain of {name}; "
                    "restrict can only make a domain smaller."
                )
            model.params[name] = domain.within(self.params[name])
        return model

    def _entries_restricted(self, domains: Mapping[str, Domain]) -> dict[str, Domain]:
        """A domain that is given for an array applies to each of its free entries."""
        found: dict[str, Domain] = {}
        for name, domain in domains.items():
            entries = [] if name in self.params else list(entries_of(name, self.params))
            if arrays := arrays_among({name: domain}):
                if array_constraint(name, arrays[name]):
                    raise InputError(f"To restrict {name} to {domain}, give restrict a condition.")
                domain = arrays[name].each
            found |= dict.fromkeys(entries or [name], domain)
        return found

    def _of_names(self, function: Any, title: str) -> Callable[..., Any]:
        """A user's function of parameters, as one of their entries."""
        if not callable(function):
            raise InputError(f"{title} must be a function of parameters, not {function!r}.")
        known = [*self.domains, *self.derived]
        flat = taking_entries(function, known)
        for wanted in wanted_names(flat, known):
            self._require_name(wanted, dict.fromkeys(known))
        return flat

    def derive(self, **functions: Callable[..., Any]) -> Self:
        """The model with functions of its parameters, which then act as parameters."""
        model = self._changed("derive", {})
        model.expression = UNKNOWN
        for name, function in functions.items():
            known = [*self.domains, *model.derived]
            if name in known:
                raise InputError(f"{self.name} already has {name!r}; choose another name.")
            model.derived[name] = model._of_names(function, name)
        return model

    def with_settings_of(self, other: "Parameterized") -> Self:
        """This model as `other` has been restricted, fixed and derived, for the names it shares."""
        own = self.domains
        model = self.restrict(**{k: d for k, d in other.params.items() if k in self.params})
        model = model.fix(**{k: v for k, v in (other.fixed | other.random).items() if k in own})
        model.derived, model.defaults = dict(other.derived), other.defaults.intersection(own)
        # A derived name or a constraint may be of names that only `other` has.
        model.implied, model.restrictions = dict(other.implied), other.restrictions
        model.constraints += tuple(c for c in other.constraints if c not in model.constraints)
        return model

    def _inherit(self, inner: "Parameterized") -> None:
        """For a combinator's constructor: start as `inner` is restricted, fixed and derived."""
        self.params = {
            k: inner.params.get(k, d) for k, d in self.params.items() if k not in inner.fixed
        }
        self.fixed, self.random = dict(inner.fixed), dict(inner.random)
        self.derived, self.defaults = self.derived | inner.derived, inner.defaults
        self.implied, self.constraints = (
            self.implied | inner.implied,
            self.constraints + inner.constraints,
        )
        self.restrictions, self.like_components = inner.restrictions, inner.like_components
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
        """That of a parameter. A derived quantity has the whole line."""
        return self.params.get(name) or self.implied.get(name, real)

    @property
    def region(self) -> Region:
        """The thetas that meet the joint constraints."""

        def region() -> Region:
            numbers = {k: value for k, value in self.fixed.items() if isinstance(value, float)}
            return Region(self.constraints, self.params, numbers)

        return self.remembered("region", region)

    def edge_distances(self, theta: Floats) -> dict[str, float]:
        """For each of `names`, how far it is from the edge of its domain or of a constraint."""
        values = self.quantities(theta[:, None])[:, 0]
        room = np.full(len(values), np.inf)
        if self.constraints:
            room[: len(theta)] = self.region.room(theta)
        return {
            name: np.inf if domain.discrete else float(min(domain.edge_distance(value), more))
            for name, domain, value, more in zip(
                self.names, map(self.domain, self.names), values, room, strict=True
            )
        }

    def entries(self, values: Mapping[str, Any], batch: tuple[int, ...] = ()) -> dict[str, Any]:
        """`values` with each whole array split into its entries. `batch` is their leading shape."""
        return split_arrays(values, [*self.domains, *self.derived], batch)

    def whole(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """`values` with the entries of each array joined, as `fit.model.whole(fit.params)`."""
        values = {**{k: v for k, v in self.fixed.items() if "[" in k}, **values}
        for name in self.implied:
            if name not in values and values.keys() >= set(wanted_names(self.derived[name], [])):
                values[name] = call_with(self.derived[name], values)
        return whole_arrays(values)

    def require_implied(self, given: Mapping[str, Any], values: Mapping[str, Any]) -> None:
        """Refuse a simplex's last entry that does not follow from the other `values`."""
        for name, value in given.items():
            others = wanted_names(self.derived[name], [])
            miss = _number(name, value, self.implied[name]) - call_with(self.derived[name], values)
            if abs(miss) > SUM_TOLERANCE:
                raise InputError(
                    f"{' + '.join([*others, name])} must sum to 1, but they sum to {1 + miss:.7g}."
                )

    def at(self, scenario: Mapping[str, Any]) -> tuple[Self, Floats]:
        """The model with the scenario's constants fixed, and its parameters as an array."""
        if not isinstance(scenario, Mapping):
            example = ", ".join(f'"{name}": {d.centre:g}' for name, d in self.params.items())
            raise InputError(f"theta must be a dict such as {{{example}}}, not {scenario!r}.")
        scenario = self.entries(scenario)
        implied = {name: scenario.pop(name) for name in self.implied if name in scenario}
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
        model = self.fix(**constants) if constants else self
        model.require_implied(implied, model.arguments(theta))
        if model.constraints and (fault := model.region.fault(theta)):
            raise InputError(f"That theta is not allowed in {self.name}: {fault}.")
        return model, in_order(model, theta[:, None])[:, 0]

    def named(self, theta: Floats) -> dict[str, float]:
        """An array in the order of `params`, as a dict by name."""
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
        """Refuse to go on while some constant has no value."""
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
                + suggest(upper if (upper := transposed_name(name)) in known else name, known)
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


def _entry_domains(domains: Mapping[str, Domain]) -> dict[str, Domain]:
    """With each array replaced by its free entries."""
    arrays, found = arrays_among(domains), dict[str, Domain]()
    for name, domain in domains.items():
        implied = arrays[name].implied(name) if name in arrays else {}
        entries = arrays[name].domains(name) if name in arrays else {name: domain}
        found |= {entry: each for entry, each in entries.items() if entry not in implied}
    return found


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
