"""What all models share: parameters that can be fixed, restricted or derived."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping
from functools import lru_cache
from numbers import Real
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np

from mlesim.arrays import Bools, Floats
from mlesim.calculus import Path
from mlesim.distributions.domains import Domain, real, require_domain
from mlesim.distributions.likelihood import Likelihood
from mlesim.distributions.samples import Samples
from mlesim.distributions.signatures import derived_values, wanted_names
from mlesim.distributions.symmetry import Symmetry
from mlesim.errors import InputError, suggest

if TYPE_CHECKING:
    from mlesim.distributions.model import Model
    from mlesim.distributions.quadrature import Quadrature

#: A known value: a number, the name of a column of the data, or one number for each row.
Known = float | str | Floats


class Distribution(ABC):
    """Models are immutable: `fix`, `restrict` and `derive` return new ones."""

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
        self.expression = "model"
        #: Work that a prepared model keeps for the length of one public call.
        self._memo: dict[Hashable, Any] | None = None

    # What a kind of model must supply.

    @abstractmethod
    def draw(self, rng: np.random.Generator, theta: Floats, replicates: int, n: int) -> Samples: ...

    @abstractmethod
    def read(self, data: Any) -> Samples:
        """A user's data set, validated, as a batch of one."""

    @abstractmethod
    def likelihood(self, samples: Samples) -> Likelihood: ...

    @property
    @abstractmethod
    def path(self) -> Path:
        """Whether the likelihood is compiled, and if not, why."""

    # What it may supply.

    #: Whether the likelihood is a sum over independent rows, which can then be weighted.
    has_rows = False
    #: The most data sets to draw from one generator. A change to it changes every study's data.
    max_block = 1024

    @property
    def response_model(self) -> Model | None:
        """The plain model of one row's value, before any censoring; None if there are no rows."""
        row = getattr(self, "row", self)
        return cast("Model", getattr(row, "family", row)) if self.has_rows else None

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

    def admits(self, samples: Samples) -> Bools:
        """Which of another model's samples lie in this one's support."""
        return np.ones(samples.count, dtype=bool)

    def quadrature(self, theta: Floats) -> Quadrature | None:
        return None

    @property
    def symmetry(self) -> Symmetry:
        return Symmetry()

    def closed_form(self, samples: Samples) -> Floats | None:
        """The exact MLEs, (p, B), if there is a formula."""
        return None

    def first_guess(self, samples: Samples) -> Floats | None:
        """Start values, (p, B), if the model has its own. NaN leaves one to the fitter."""
        return None

    def lengths(self, samples: Samples) -> Floats | None:
        """A sizeable step, (p, B), for the parameters on the whole line, if the model knows it."""
        return None

    def thinned(self, samples: Samples, most: int) -> Samples:
        """A cheaper stand-in for large samples, on which to look for competing maxima."""
        return samples

    @property
    def structure(self) -> Hashable | None:
        """A key shared by models with the same likelihood function, where that can be known."""
        return None

    #: True if it is known that a local maximum is the highest; None leaves it to be tested.
    single_peaked: bool | None = None

    # Changing a model.

    def fix(self, **values: Any) -> Self:
        """The model with these parameters or constants known. A string names a column."""
        model = self._changed("fix", {key: _source(value) for key, value in values.items()})
        domains = {**self.declared, **self.constants, **self.params}
        for name, value in values.items():
            self._require_name(name, domains)
            model.fixed[name] = _known(name, value, domains[name])
            model.params.pop(name, None)
        model.defaults = self.defaults - values.keys()
        if not model.params:
            raise InputError(f"That fixes every parameter of {self.name}; leave one to estimate.")
        return model

    def restrict(self, **domains: Domain) -> Self:
        """The model with these parameters on smaller domains."""
        model = self._changed("restrict", {key: repr(value) for key, value in domains.items()})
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
        model.expression = "model"
        for name, function in functions.items():
            known = [*self.declared, *self.constants, *model.derived]
            if name in known:
                raise InputError(f"{self.name} already has {name!r}; choose another name.")
            if not callable(function):
                raise InputError(f"{name} must be a function of parameters, not {function!r}.")
            for wanted in wanted_names(function, known):
                self._require_name(wanted, dict.fromkeys(known))
            model.derived[name] = function
        return model

    def prepared(self) -> Self:
        """The model, traced at most once from here on.

        A user's function may read variables that change between calls, so each public call
        prepares the model afresh.
        """
        if self._memo is not None:
            return self
        model = copy.copy(self)
        model._memo = {}
        return model

    def remembered(self, key: Hashable, compute: Callable[[], Any]) -> Any:
        """`compute()`, which a prepared model runs only once for each key."""
        if self._memo is None:
            return compute()
        if key not in self._memo:
            self._memo[key] = compute()
        return self._memo[key]

    def by_structure(self, key: Hashable, compute: Callable[[], Any]) -> Any:
        """`compute()`, kept across calls for all models with the same `structure`."""
        structure = self.structure
        if structure is None:
            return self.remembered(key, compute)
        facts = self.remembered("facts", lambda: _facts(structure))
        if key not in facts:
            facts[key] = compute()
        return facts[key]

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_memo": None if self._memo is None else {}}

    def _changed(self, method: str, arguments: Mapping[str, str]) -> Self:
        model = copy.copy(self)
        model.params, model.fixed = dict(self.params), dict(self.fixed)
        model.derived, model._memo = dict(self.derived), None
        if self.expression != "model":
            start = self.expression
            if start.startswith('"'):
                start = f"mlesim.models.{start[1:-1]}"
            written = ", ".join(f"{key}={value}" for key, value in arguments.items())
            if not all(key.isidentifier() for key in arguments):
                written = "**{" + ", ".join(f"{k!r}: {v}" for k, v in arguments.items()) + "}"
            model.expression = f"{start}.{method}({written})"
        return model

    # Parameter values.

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
            self._require_name(name, {**self.declared, **self.constants})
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
            # A fourth-order difference allows a step large enough to survive a far origin.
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

    def information(self, theta: Mapping[str, float]) -> Floats:
        """The Fisher information of one observation, in `params` order."""
        from mlesim.distributions.information import information_matrix

        model, values = self.at(theta)
        return information_matrix(model.prepared(), values)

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
        parts += [f"{name} = {_source(value, most=6)}" for name, value in self.fixed.items()]
        parts += [f"{name} derived" for name in self.derived]
        return f"<{self.name}: {'; '.join(parts)}>"


@lru_cache(maxsize=256)
def _facts(structure: Hashable) -> dict[Hashable, Any]:
    return {}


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
    from mlesim.distributions.reading import numeric_column

    return numeric_column(value, name, domain)


def _source(value: Any, most: int = 1000) -> str:
    if np.ndim(value) == 0:
        return repr(value.item() if isinstance(value, np.generic) else value)
    return repr(np.asarray(value).tolist()) if len(value) <= most else "..."
