"""SciPy's newer classes of distribution: `stats.Normal`, and what `make_distribution` returns.

Their parameters and supports have no public description, so `_parameterizations` and `_variable`
are read. Values come from the public methods, against which a trace is checked.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from mlesim.compiler.graph import Node, Untraceable
from mlesim.distributions.domains import Domain
from mlesim.distributions.model import Model
from mlesim.errors import InputError


def is_random_variable_class(distribution: Any) -> bool:
    return isinstance(distribution, type) and hasattr(distribution, "_parameterizations")


def classic_source(family: Any) -> Any:
    """The `rv_continuous` or `rv_discrete` that `make_distribution` was given, if it was one."""
    formulas = (getattr(family, f"_{k}_formula", None) for k in ("pdf", "logpdf", "pmf", "logpmf"))
    owners = (getattr(formula, "__self__", None) for formula in formulas)
    return next((owner for owner in owners if hasattr(owner, "rvs")), None)


def model_of(family: Any, listed: Mapping[str, Domain]) -> Model:
    """In the first of its parameterizations. `listed` gives candidates for integer parameters."""
    if not family._parameterizations:
        raise InputError(f"{family.__name__} has no parameters to estimate.")
    declared = {k: _domain(p.domain) for k, p in family._parameterizations[0].parameters.items()}
    domains = {k: listed.get(k, d) if d.integer else d for k, d in declared.items()}
    support = _domain(family._variable.domain)
    return Model(
        _Method(family, "logpmf" if support.integer else "logpdf"),
        _Sampler(family),
        {name: domain for name, domain in domains.items() if not domain.integer},
        support,
        logsf=_Method(family, "logccdf"),
        logcdf=_Method(family, "logcdf"),
        constants={name: domain for name, domain in domains.items() if domain.integer},
        name=family.__name__,
    )


def _moves(end: Any) -> bool:
    """Whether an end is the name of a parameter, or a function of them."""
    return isinstance(end, str) or callable(end)


def _domain(interval: Any) -> Domain:
    """Without the ends that move, beyond which SciPy's own methods give no probability."""
    low, high = (
        limit if _moves(end) else float(end)
        for end, limit in zip(interval.endpoints, (-math.inf, math.inf), strict=True)
    )
    closed_low, closed_high = map(bool, np.isfinite([low, high]) & interval.inclusive)
    return Domain(low, high, closed_low, closed_high, integer="Integer" in type(interval).__name__)


@dataclass(frozen=True)
class _Method:
    family: Any
    name: str

    def __call__(self, x: Any, /, **theta: Any) -> Any:
        if not isinstance(x, Node):
            with np.errstate(all="ignore"):
                return getattr(self.family(**theta), self.name)(x)
        parameters = self.family._parameterizations[0].parameters.values()
        ends = [end for p in (self.family._variable, *parameters) for end in p.domain.endpoints]
        if any(map(_moves, ends)):
            raise Untraceable("its parameters move an end of its support, or bound one another")
        blank = object.__new__(self.family)  # The formulas take all that they need as arguments.
        theta = blank._process_parameters(**theta)
        if blank._overrides(formula := f"_{self.name}_formula"):
            return getattr(blank, formula)(x, **theta)
        return np.log(getattr(blank, formula.replace("log", ""))(x, **theta))


@dataclass(frozen=True)
class _Sampler:
    family: Any

    def __call__(self, rng: np.random.Generator, count: int, /, **theta: Any) -> Any:
        varying = any(np.ndim(value) for value in theta.values())
        return self.family(**theta).sample(() if varying else count, rng=rng)
