"""The model of one row: a family's density in terms of the linear predictors."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from mlesim.compiler.special import smooth_switch
from mlesim.distributions.domains import real
from mlesim.distributions.links import OFFSET, PREDICTOR, Link, Values
from mlesim.distributions.model import Model
from mlesim.distributions.sampling import sampler_of
from mlesim.distributions.signatures import call_with, wanted_names


def predictor_names(count: int) -> list[tuple[str, str]]:
    """Each predictor is the sum of a parameter and a constant, under these names."""
    return [(PREDICTOR + "'" * k, OFFSET + "'" * k) for k in range(count)]


def varies(function: Callable[..., Any], family: Model, links: Sequence[Link]) -> list[str]:
    """The arguments of a function of the family's parameters that differ from row to row."""
    replaced = {name for link in links for name in link.replaced}
    replaced |= {k for k in family.implied if replaced & {*wanted_names(family.derived[k], [])}}
    return [k for k in wanted_names(function, [*family.domains, *family.derived]) if k in replaced]


def row_model(links: Sequence[Link], family: Model, *, vectorised: bool = False) -> Model:
    """The family with a predictor for each link as its first parameters, and nothing fixed.

    A family without a sampler is tabulated for each distinct row, unless it is to be `vectorised`.
    """
    main, names = links[0], predictor_names(len(links))
    predictors, offsets = zip(*names, strict=True)
    conditions = [one for one in family.constraints if varies(one.holds, family, links)]

    def all_values(theta: Values) -> dict[str, Any]:
        values = dict(theta)
        # The main link comes last, since it may use the parameters that the others set.
        for link, (predictor, offset) in reversed(list(zip(links, names, strict=True))):
            values |= link.parameters(theta[predictor] + theta[offset], values)
        for shares in dict.fromkeys(link.odds_among for link in links if link.odds_among):
            total = 1 + sum(values[name] for name in shares)
            values |= {name: values[name] / total for name in shares}
        return values

    def arguments(theta: Values) -> Values:
        return {k: v for k, v in all_values(theta).items() if k in family.domains}

    def logpdf(x: Any, /, **theta: Any) -> Any:
        values = arguments(theta)
        for link, (predictor, offset) in zip(links, names, strict=True):
            if link.logpdf is not None:
                density = link.logpdf(x, theta[predictor] + theta[offset], values)
                break
        else:
            density = family.logpdf(x, **values)
        if not conditions:
            return density
        holds = reduce(np.logical_and, (call_with(one.holds, values) for one in conditions))
        return smooth_switch(holds, density, np.nan)

    def linked(function: Callable[..., Any] | None) -> Callable[..., Any] | None:
        return function and (lambda *leading, **theta: function(*leading, **arguments(theta)))

    replaced = {name for link in links for name in link.replaced}
    others = {k: d for k, d in {**family.declared, **main.added}.items() if k not in replaced}
    return Model(
        logpdf,
        linked(sampler_of(family) if vectorised else family.sample),
        dict.fromkeys(predictors, real) | others,
        family.support,
        logsf=linked(family.logsf),
        logcdf=linked(family.logcdf),
        constants=family.constants | dict.fromkeys(offsets, real),
        name=family.name,
    )
