"""A stand-in for NumPy's Generator, whose draws are nodes."""

import inspect
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mlesim.compiler.codegen.draws import DRAW
from mlesim.compiler.graph import Node, Untraceable, make
from mlesim.compiler.node_arrays import elementwise

#: NumPy refuses a larger mean for a count, which must fit in 64 bits.
_LARGEST_COUNT = 9.2e18


def _location_and_scale(loc: Any = 0.0, scale: Any = 1.0) -> Any:
    return scale >= 0


def _few_failures(n: Any, p: Any) -> Any:
    return (n > 0) & (p > 0) & (p <= 1) & ((1 - p) / p * (n + 10 * np.sqrt(n)) < _LARGEST_COUNT)


#: Each method's arguments, and which of their values NumPy accepts. Its C functions check nothing.
_ACCEPTED: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("standard_normal", "standard_exponential", "standard_cauchy"), lambda: True),
    **dict.fromkeys(("normal", "laplace", "logistic", "gumbel"), _location_and_scale),
    **dict.fromkeys(("exponential", "rayleigh"), lambda scale=1.0: scale >= 0),
    **dict.fromkeys(("standard_t", "chisquare"), lambda df: df > 0),
    **dict.fromkeys(("pareto", "power"), lambda a: a > 0),
    "standard_uniform": lambda: True,
    "lognormal": lambda mean=0.0, sigma=1.0: sigma >= 0,
    "standard_gamma": lambda shape: shape >= 0,
    "gamma": lambda shape, scale=1.0: (shape >= 0) & (scale >= 0),
    "weibull": lambda a: a >= 0,
    "beta": lambda a, b: (a > 0) & (b > 0),
    "f": lambda dfnum, dfden: (dfnum > 0) & (dfden > 0),
    "noncentral_chisquare": lambda df, nonc: (df > 0) & (nonc >= 0) & (nonc < _LARGEST_COUNT),
    "wald": lambda mean, scale: (mean > 0) & (scale > 0),
    "vonmises": lambda mu, kappa: kappa >= 0,
    "poisson": lambda lam=1.0: (lam >= 0) & (lam < _LARGEST_COUNT),
    "geometric": lambda p: (p > 0) & (p <= 1),
    "binomial": lambda n, p: (n >= 0) & (n < _LARGEST_COUNT) & (p >= 0) & (p <= 1),
    "negative_binomial": _few_failures,
}

#: These are a standard draw, which need not wait for the state, times their last argument.
_RESCALED = ("normal", "exponential")


class TracedGenerator:
    """`address` is that of the bit generator. A draw that NumPy would refuse is NaN."""

    def __init__(self, address: Node) -> None:
        self._address, self._serial_numbers = address, itertools.count()

    def random(self, size: Any = None) -> Any:
        return self._draw("standard_uniform", size=size)

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        return low + (high - low) * self.random(size)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name not in _ACCEPTED:
            raise Untraceable(f"it calls rng.{name}")
        return lambda *args, **keywords: self._draw(name, *args, **keywords)

    def _draw(self, name: str, /, *args: Any, size: Any = None, **keywords: Any) -> Any:
        signature = inspect.signature(_ACCEPTED[name])
        if len(args) == len(signature.parameters) + 1:
            args, size = args[:-1], args[-1]
        bound = signature.bind(*args, **keywords)
        bound.apply_defaults()
        # One value for each series is a number, like the state.
        places = np.zeros(() if size in (None, 1, (1,)) else size)
        return elementwise(lambda _, *values: self._one(name, values), places, *bound.args)

    def _one(self, name: str, arguments: Sequence[Any]) -> Node:
        graph = self._address.graph
        values = [graph.number(value) for value in arguments]
        accepted = graph.truth(_ACCEPTED[name](*values))
        for value in values:
            accepted = accepted & np.isfinite(value)
        if name in _RESCALED:
            drawn = sum(values[:-1]) + values[-1] * self._one(f"standard_{name}", ())
            return make("smooth_switch", accepted, drawn, math.nan)
        address = make("smooth_switch", accepted, self._address, math.nan)
        return make(DRAW + name, *values, next(self._serial_numbers), address)
