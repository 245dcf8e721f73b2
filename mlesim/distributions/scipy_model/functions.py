"""A SciPy distribution's functions in the form that a Model takes, as fast as is safe.

SciPy's public methods cannot be traced, and cost 50 microseconds a call. Its standardised methods
(`_logpdf` and so on, which subclasses override) often can, and are used where they agree.
"""

import operator
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from mlesim.arrays import Floats
from mlesim.compiler import Formula
from mlesim.compiler.graph import Graph, Node, Untraceable
from mlesim.distributions.domains import Domain, real
from mlesim.distributions.scipy_model.traceable import TraceableCopy
from mlesim.errors import InputError

#: Shapes at which formulas often branch, so that a trace may have the wrong slope just there.
_SPECIAL_SHAPES = (0.0, 1.0, 2.0, -1.0, 0.5)


def is_discrete(distribution: Any) -> bool:
    return hasattr(distribution, "logpmf")


def overrides(distribution: Any, method: str) -> bool:
    """Whether the distribution has a formula for this, and not SciPy's slow general fallback."""
    module = getattr(type(distribution), method).__module__
    return not module.endswith("_distn_infrastructure")


def shape_domains(distribution: Any) -> dict[str, Domain]:
    names = (distribution.shapes or "").replace(",", " ").split()
    if hasattr(distribution, "_shape_info"):
        described = {info.name: _domain(info) for info in distribution._shape_info()}
        if list(described) == names:
            return described
    # A user's subclass says no more than its `_argcheck` does, which by default wants positives.
    return dict.fromkeys(names, real if overrides(distribution, "_argcheck") else Domain(low=0.0))


def _domain(info: Any) -> Domain:
    low, high = map(float, info.endpoints)
    closed_low, closed_high = (bool(f) for f in np.isfinite([low, high]) & info.inclusive)
    return Domain(low, high, closed_low, closed_high, integer=bool(info.integrality))


@dataclass(frozen=True)
class Function:
    """`logpdf`, `logsf` or `logcdf` of x, with the shapes, loc and scale as keywords."""

    distribution: Any
    shapes: tuple[str, ...]
    #: "logsf" or "logcdf"; None for the density.
    tail: str | None
    #: Whether the standardised method gives the public one's values on arrays, and when traced.
    direct: bool = False
    traceable: bool = False
    #: Whether the shapes constrain one another, beyond their own domains.
    constrained: bool = False

    @property
    def _method(self) -> str:
        density = "logpmf" if is_discrete(self.distribution) else "logpdf"
        return self.tail or density

    def __call__(self, x: Any, **theta: Any) -> Any:
        if isinstance(x, Node) and not self.traceable:
            raise Untraceable(f"SciPy's {self.distribution.name}.{self._method} cannot be traced")
        if isinstance(x, Node):
            return self.standardised(x, theta)
        values = None
        with np.errstate(all="ignore"):
            with suppress(IndexError, ValueError):  # It may not accept arrays of this shape.
                values = self.standardised(np.asarray(x), theta) if self.direct else None
            return self.public(x, theta) if values is None else values

    def public(self, x: Any, theta: Mapping[str, Any]) -> Any:
        return getattr(self.distribution, self._method)(x, **theta)

    def standardised(self, x: Any, theta: Mapping[str, Any]) -> Any:
        """None if an array has values that the standardised method is not meant to see."""
        traced, scale = isinstance(x, Node), theta.get("scale", 1.0)
        shapes = [theta[k] if traced else np.atleast_1d(theta[k]) for k in self.shapes]
        z = (x - theta["loc"]) / scale
        low, high = self.distribution._get_support(*shapes)
        inside = True
        for end, within in ((low, operator.ge), (high, operator.le)):
            if isinstance(end, Node) or np.isfinite(end).any():
                inside = inside & within(z, end)
        if not traced or self.constrained:
            inside = inside & (self.distribution._argcheck(*shapes) != 0)
        if not traced and not (np.all(inside & (scale > 0)) and np.isfinite(z).all()):
            return None
        source = TraceableCopy(self.distribution) if traced else self.distribution
        values = getattr(source, "_" + self._method)(z, *shapes)
        values = values if self.tail else values - np.log(scale)
        if traced and inside is not True:
            values = np.where(inside, values, -np.inf)
            if self.tail:
                values = np.where(z < low if self.tail == "logsf" else z > high, 0.0, values)
        return values


@lru_cache(maxsize=256)
def fastest(distribution: Any, tail: str | None = None) -> Function:
    """The function with every short cut that gives the public method's answers."""
    domains = shape_domains(distribution)
    plain = Function(distribution, tuple(domains), tail)
    density = "pmf" if is_discrete(distribution) else "pdf"
    if not (overrides(distribution, f"_log{density}") or overrides(distribution, f"_{density}")):
        return plain
    if tail and (is_discrete(distribution) or not overrides(distribution, "_cdf")):
        return plain
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        x, theta = _trial_points(distribution, domains)
        for constrained in (False, True):
            function = replace(plain, traceable=True, constrained=constrained)
            if _holds(_trace_agrees, function, x, theta, domains):
                return function
        return replace(plain, direct=_holds(_direct_agrees, plain, x, theta))


def _holds(test: Callable[..., bool], *arguments: Any) -> bool:
    try:
        return test(*arguments)
    except Exception:  # A private method may fail in any way on input that it was not written for.
        return False


def _trial_points(
    distribution: Any, domains: Mapping[str, Domain]
) -> tuple[Floats, dict[str, Floats]]:
    """Observations (12, 6), and a column of each parameter to go with their rows."""
    rng, theta = np.random.default_rng(0), {}
    for name, domain in domains.items():
        values = domain.move(domain.centre, rng.uniform(-1.5, 1.5, 12))
        values = np.ceil(4 * values) if domain.integer else values
        special = [s for s in _SPECIAL_SHAPES if domain.edge_distance(s) > 0 and domain.contains(s)]
        values[: len(special)] = rng.permutation(special)
        theta[name] = values[:, None]
    if is_discrete(distribution):
        return np.tile([-1.0, 0, 1, 2, 3, 9], (12, 1)), theta | {"loc": np.zeros((12, 1))}
    theta |= {"loc": np.full((12, 1), 0.25), "scale": np.full((12, 1), 1.5)}
    return np.tile([-2.1, -0.37, 0.43, 1.13, 2.3, 5.9], (12, 1)), theta


def _same(ours: Floats, theirs: Floats, tolerance: float = 1e-9) -> bool:
    ours, theirs = np.fmax(ours, -np.inf), np.fmax(theirs, -np.inf)
    return bool(np.allclose(ours, theirs, rtol=tolerance, atol=tolerance))


def _trace_agrees(
    function: Function, x: Floats, theta: dict[str, Floats], domains: Mapping[str, Domain]
) -> bool:
    examples = {"x": x[0, :5], **{name: values[-5:, 0] for name, values in theta.items()}}
    free = [name for name in theta if not domains.get(name, real).integer]
    columns = {"x": x, **{k: np.broadcast_to(theta[k], x.shape) for k in theta if k not in free}}
    function.standardised(*_stand_ins(theta))  # Raises at once if it cannot be traced.
    formula = Formula(function, list(columns), free, {}, examples)
    if not formula.path.compiled:
        return False
    point = np.array([theta[name][:, 0] for name in free])
    ours = formula.bind(columns).terms(point, np.ones_like(point), np.arange(len(x)), order=1)
    theirs = function.public(x, theta)
    # SciPy takes the log of some densities after they have underflowed, which the trace does not.
    underflowed = (theirs == -np.inf) & (ours.value < np.log(np.finfo(float).tiny))
    if not (np.isfinite(theirs).any() and _same(ours.value[~underflowed], theirs[~underflowed])):
        return False
    for name, score in zip(free, ours.score, strict=True):
        up, down = (function.public(x, theta | {name: theta[name] + h}) for h in (1e-6, -1e-6))
        slope = (up - down) / 2e-6
        smooth = np.abs(up + down - 2 * theirs) < 1e-9
        if not _same(score[smooth], slope[smooth], 1e-3):
            return False
    return True


def _stand_ins(theta: Mapping[str, Floats]) -> tuple[Node, dict[str, Node]]:
    graph = Graph()
    return graph.input("x"), {name: graph.input(("theta", name)) for name in theta}


def _direct_agrees(function: Function, x: Floats, theta: dict[str, Floats]) -> bool:
    theirs = function.public(x, theta)
    # Each row with its impossible observations replaced by its likeliest one.
    rows = np.flatnonzero(np.isfinite(theirs).any(axis=1))
    x, theirs, theta = x[rows], theirs[rows], {name: v[rows] for name, v in theta.items()}
    usable = np.isfinite(theirs) & (theirs != 0)
    x = np.where(usable, x, x[np.arange(len(x)), usable.argmax(axis=1), None])
    first = {name: float(values[-1, 0]) for name, values in theta.items()}
    return all(
        _same(function.standardised(at, values), function.public(at, values))
        for at, values in ((x, theta), (x[-1], first))
    )


@dataclass(frozen=True)
class Sampler:
    distribution: Any
    whole: tuple[str, ...]

    def __call__(self, rng: np.random.Generator, count: int, /, **theta: Any) -> Any:
        theta |= {name: np.asarray(theta[name], dtype=np.int64) for name in self.whole}
        return self.distribution.rvs(size=count, random_state=rng, **theta)


def require_distribution(distribution: Any) -> None:
    from scipy import stats

    if isinstance(distribution, stats.rv_continuous | stats.rv_discrete):
        return
    if hasattr(distribution, "dist"):
        raise InputError(
            f"Pass scipy.stats.{distribution.dist.name} itself, without calling it. Keyword "
            "arguments of from_scipy fix parameters, as in from_scipy(scipy.stats.gamma, loc=0)."
        )
    if hasattr(distribution, "logccdf"):
        raise InputError(
            f"{distribution} has values for all its parameters. Pass its class without calling it, "
            "as in from_scipy(scipy.stats.Normal, sigma=1), where a keyword fixes a parameter."
        )
    raise InputError(
        "from_scipy needs a distribution of one variable, such as scipy.stats.fisk or "
        f"scipy.stats.Normal, not {distribution!r}."
    )
