"""The model of a SciPy distribution, with SciPy's names for the parameters."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from mlesim.arrays import Floats
from mlesim.distributions.domains import Domain, circle, example_values, positive, real
from mlesim.distributions.model import Model
from mlesim.distributions.samples import Samples
from mlesim.distributions.scipy_model import random_variables
from mlesim.distributions.scipy_model.functions import (
    Function,
    Sampler,
    fastest,
    is_discrete,
    overrides,
    require_distribution,
    shape_domains,
)
from mlesim.distributions.scipy_model.starts import best_start
from mlesim.errors import InputError


class ScipyModel(Model):
    logpdf: Function

    def __init__(self, distribution: Any, listed: dict[str, Domain]) -> None:
        self.distribution = distribution
        domains = shape_domains(distribution)
        if is_discrete(distribution):
            domains["loc"] = Domain(integer=True)
        else:
            domains |= {"loc": circle if self._circular else real, "scale": positive}
        whole = tuple(name for name, domain in domains.items() if domain.integer)
        domains |= {name: listed[name] for name in whole if name in listed}
        quick = overrides(distribution, "_rvs") or overrides(distribution, "_ppf")
        if all(domain.integer for domain in domains.values()):
            raise InputError(
                f"Every parameter of {distribution.name} is an integer. List the candidates for "
                f"one, as in from_scipy(..., {next(iter(domains))}=mlesim.choice(*range(1, 101)))."
            )
        super().__init__(
            fastest(distribution),
            Sampler(distribution, whole) if quick else None,
            {name: domain for name, domain in domains.items() if not domain.integer},
            logsf=_Tail(distribution, "logsf"),
            logcdf=_Tail(distribution, "logcdf"),
            constants={name: domain for name, domain in domains.items() if domain.integer},
            name=distribution.name or "distribution",
        )
        self.support = self._support()

    @property
    def _circular(self) -> bool:
        """SciPy's von Mises density repeats along the whole line, and ignores `scale`."""
        return bool(self.distribution.name == "vonmises")

    def fix(self, **values: Any) -> Self:
        model = super().fix(**values)
        model.support = model._support()
        # A free shape with a free loc gives several maxima, so there is no need to test for one.
        multimodal = "loc" in model.params and model.params.keys() & {*self.logpdf.shapes}
        model.single_peaked = False if multimodal else None
        return model

    def _support(self) -> Domain:
        """As much of the support as no free parameter moves. Elsewhere the density is 0."""
        if self._circular:
            return circle
        discrete = is_discrete(self.distribution)
        known = {k: v for k, v in self.fixed.items() if isinstance(v, float)}
        trial = {
            name: np.full(5, known[name]) if name in known else np.roll(example_values(domain), k)
            for k, (name, domain) in enumerate(self.domains.items())
        }
        shapes = [trial[name] for name in self.logpdf.shapes]
        with np.errstate(all="ignore"):
            standard = self.distribution._get_support(*shapes)
            ends = [trial["loc"] + trial.get("scale", 1.0) * end for end in standard]
            low, high = (
                float(end[0]) if (end == end[0]).all() else limit
                for end, limit in zip(ends, (-math.inf, math.inf), strict=True)
            )
            # An end belongs to the support if an observation on it has a proper likelihood.
            closed = [
                math.isfinite(end)
                and (discrete or np.isfinite(self.logpdf.public(end, trial)).any())
                for end in (low, high)
            ]
        return Domain(low, high, bool(closed[0]), bool(closed[1]), integer=discrete)

    def first_guess(self, samples: Samples) -> Floats | None:
        if self.support.discrete or self._circular or self.row_constants:
            return None
        x = self.columns(samples)[self.response]
        fixed = {name: float(value) for name, value in self.fixed.items()}
        with np.errstate(all="ignore"):
            start = best_start(self.logpdf, x, self.params, fixed)
        return None if start is None else np.array([start[name] for name in self.params])

    def adapt(self, estimator: Callable[..., Any]) -> Callable[..., Any]:
        """The distribution's own `fit`, told of the fixed parameters; any other, as it is."""
        owner = getattr(estimator, "__self__", None)
        if type(owner) is not type(self.distribution) or estimator.__name__ != "fit":
            return estimator
        fixed = {f"f{name}": v for name, v in self.fixed.items() if isinstance(v, float)}
        names = (*self.logpdf.shapes, "loc", "scale")
        return _OwnFit(estimator, fixed, names, tuple(self.params))


@dataclass(frozen=True)
class _Tail:
    """A tail function, whose fastest form is found on first use: most models are never censored."""

    distribution: Any
    method: str

    def __call__(self, x: Any, **theta: Any) -> Any:
        return fastest(self.distribution, self.method)(x, **theta)


@dataclass(frozen=True)
class _OwnFit:
    func: Callable[..., Any]
    fixed: dict[str, float]
    names: tuple[str, ...]
    free: tuple[str, ...]

    def __call__(self, sample: Floats) -> dict[str, float]:
        fitted = dict(zip(self.names, self.func(sample, **self.fixed), strict=True))
        return {name: fitted[name] for name in self.free}


def from_scipy(distribution: Any, /, **known: Any) -> Model:
    """The model of a SciPy distribution. A keyword fixes that parameter, or a domain restricts it.

    An integer parameter must be fixed, or be given its candidates with `mlesim.choice`. The loc of
    a discrete distribution is 0 unless it is given. The newer classes, such as `stats.Normal`, keep
    their own parameters.
    """
    from scipy import stats

    domains = {name: value for name, value in known.items() if isinstance(value, Domain)}
    numbers = {name: value for name, value in known.items() if name not in domains}
    is_class = random_variables.is_random_variable_class(distribution)
    classic = random_variables.classic_source(distribution) if is_class else distribution
    if is_class and classic is None:
        model = random_variables.model_of(distribution, domains)
    else:
        require_distribution(classic)
        model = ScipyModel(classic, domains)
        # What `make_distribution` returns has neither a loc nor a scale.
        if (is_class or "loc" in model.constants) and "loc" not in domains:
            numbers.setdefault("loc", 0)
        if (is_class or model.support.circular) and "scale" in model.params.keys() - domains:
            numbers.setdefault("scale", 1)
    model = model.restrict(**domains).fix(**numbers)
    if getattr(stats, model.name, None) is distribution and not any(map(np.ndim, numbers.values())):
        plain = {k: v.item() if isinstance(v, np.generic) else v for k, v in known.items()}
        arguments = "".join(f", {name}={value!r}" for name, value in plain.items())
        model.expression = f"mlesim.from_scipy(scipy.stats.{model.name}{arguments})"
    return model
