"""`regression`: from a family, formulas and covariates to a model."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from mlesim.distributions.base import Distribution
from mlesim.distributions.families import resolve
from mlesim.distributions.regression.choosing_links import links_for
from mlesim.distributions.regression.formula import as_frame
from mlesim.distributions.regression.model import RegressionModel
from mlesim.distributions.regression.random_covariates import RandomCovariates
from mlesim.distributions.regression.row_model import row_model
from mlesim.distributions.regression.tables import Tables
from mlesim.errors import InputError

if TYPE_CHECKING:
    import pandas as pd


def regression(
    model: Distribution | str,
    formula: str,
    data: pd.DataFrame | Mapping[str, Any] | Callable[..., Any],
    *,
    groups: str | None = None,
    random: str | None = None,
    formulas: Mapping[str, str] | None = None,
    exposure: Any = None,
    offset: Any = None,
    on: str | None = None,
    link: str | None = None,
    links: Mapping[str, str] | None = None,
    **known: Any,
) -> Distribution:
    """Covariates on the family's mean, location or scale, or on the parameter named by `on`.

    `data` is a table of covariates, or a function `f(rng, size)` that draws `size` independent
    rows, afresh for each replicate. Only a fit needs the response. The coefficients are named as
    the design's columns. If the parameter is an array, each entry has its own, as `mu[0].x`.

    `formulas={"zero": "~ z"}` puts covariates on further parameters, with coefficients such as
    `zero.z`. The link is the log for a positive parameter and the logit for a probability, unless
    `link`, or for a further parameter `links`, names another.

    `groups="school"` adds normal random effects to the main predictor: an intercept, or the terms
    of `random="1 + x"`. Their parameters are `sd[Intercept]`, `sd[x]` and `corr[Intercept,x]`. Then
    n counts groups, and a function for `data` returns the rows of `size` groups, with that column.

    `offset`, and the logarithm of `exposure`, are added to the main predictor; each is a column's
    name or its values. Other keywords fix the family's constants, as in `trials="tested"`.
    """
    base = resolve(model)
    base = base.fix(**known) if known else base
    options = {"formula": formula, "formulas": formulas, "on": on, "link": link, "links": links}
    build = partial(_fixed_effects, base, exposure=exposure, offset=offset, **options)
    if groups is not None:
        from mlesim.distributions.random_effects import with_random_effects

        return with_random_effects(build, data, groups, "1" if random is None else random)
    if random is not None:
        raise InputError('random= needs the column of the groups, as in groups="school".')
    return build(data=data)


def _fixed_effects(
    base: Distribution,
    data: Any,
    *,
    formula: Any,
    formulas: Any,
    exposure: Any,
    offset: Any,
    on: Any,
    link: Any,
    links: Any,
) -> RegressionModel:
    family = base.family
    if family is None:
        raise InputError(f"A regression needs a family or a censored one, not {base.name}.")
    formulas, links = _by_parameter("formulas", formulas), _by_parameter("links", links)
    if stray := links.keys() - formulas.keys():
        raise InputError(f"links names {min(stray)!r}, which has no entry in formulas.")
    linked = links_for(family, base.link_hints, on, link, {k: links.get(k) for k in formulas})
    chosen, main = [one.link for one in linked], linked[0].link
    if exposure is not None and main.name != "log":
        raise InputError(
            f"An exposure multiplies a mean, which needs the log link, but this is the "
            f"{main.name} link. Use offset= to add a column to the linear predictor."
        )
    source = RandomCovariates(data) if callable(data) else None
    row = base.with_family(row_model(chosen, family))
    tables, design = Tables.of(
        formula,
        formulas,
        linked,
        source.pilot() if source else as_frame(data),
        exposure,
        offset,
        known=base.named_columns,
        format=row.response_format,
    )
    if source:
        source.require_valid(design, tables.covariates)
    again = partial(
        _fixed_effects, formula=formula, formulas=formulas, on=on, link=link, links=links
    )
    result = RegressionModel(base, row, chosen, tables, design, source, again)
    result.prepared().require_solvable()
    return result


def _by_parameter(role: str, given: Any) -> dict[str, str]:
    if not isinstance(given, Mapping | None):
        example = '{"zero": "~ z"}' if role == "formulas" else '{"zero": "probit"}'
        raise InputError(f"{role} must be a dict by parameter, as in {example}, not {given!r}.")
    return dict(given or {})
