"""Lets a user's own density call `scipy.stats.gamma.logpdf` and the like, and still be compiled."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from mlesim.compiler.graph import Node
from mlesim.compiler.node_arrays import elementwise, has_nodes
from mlesim.compiler.scipy_substitutes import Substitute
from mlesim.compiler.special import smooth_switch
from mlesim.distributions.scipy_model.functions import fastest, is_discrete, shape_domains


def substitute_for(distribution: Any) -> Substitute:
    density = "pmf" if is_discrete(distribution) else "pdf"
    methods: dict[str, Callable[..., Any]] = {}
    for name, tail in ((density, None), ("sf", "logsf"), ("cdf", "logcdf")):
        log = methods[f"log{name}"] = partial(_logarithm, distribution, tail)
        methods[name] = partial(_exponential, log)
    return Substitute(**methods)


def _exponential(log: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
    return np.exp(log(*args, **keywords))


def _logarithm(distribution: Any, tail: str | None, x: Any, /, *args: Any, **keywords: Any) -> Any:
    shapes, loc, scale = distribution._parse_args(*args, **keywords)
    function, domains = fastest(distribution, tail), shape_domains(distribution)
    names = [*domains, "loc", *["scale"] * (not is_discrete(distribution))]

    def at(x: Any, *values: Any) -> Any:
        theta = dict(zip(names, values, strict=False))
        if not has_nodes([x, *values]):
            return function.public(x, theta)
        graph = next(value for value in (x, *values) if isinstance(value, Node)).graph
        theta = {name: graph.lift(value) for name, value in theta.items()}
        found = function(graph.lift(x), **theta)
        for name, domain in domains.items():  # SciPy gives NaN outside them.
            low, high = domain.extremes
            if not (theta[name].positive and (domain.low, domain.high) == (0, np.inf)):
                found = smooth_switch((theta[name] >= low) & (theta[name] <= high), found, np.nan)
        return found

    return elementwise(at, x, *shapes, loc, scale)
