"""Choose a family's links, and write its density in terms of the linear predictors."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mlesim.compiler.special import smooth_switch
from mlesim.distributions.domains import Domain, real
from mlesim.distributions.links import (
    LINK_FUNCTIONS,
    LOG_PROBABILITIES,
    OFFSET,
    PREDICTOR,
    Link,
    LinkFunction,
    LinkHints,
    Values,
    for_successes,
)
from mlesim.distributions.model import Model
from mlesim.distributions.sampling import sampler_of
from mlesim.errors import InputError, suggest

_CENTRES = ("mean", "mu", "loc", "location", "scale", "rate", "p")


def row_model(links: Sequence[Link], family: Model, *, vectorised: bool = False) -> Model:
    """The family with a predictor for each link as its first parameters, and nothing fixed.

    A family without a sampler is tabulated for each distinct row, unless it is to be `vectorised`.
    """
    main, names = links[0], predictor_names(len(links))
    predictors, offsets = zip(*names, strict=True)

    def further(theta: Values) -> Values:
        """Theta with the parameters that the further predictors set. The main link may use them."""
        values = dict(theta)
        for link, (predictor, offset) in zip(links[1:], names[1:], strict=True):
            values |= link.parameters(theta[predictor] + theta[offset], theta)
        return values

    def arguments(theta: Values) -> Values:
        theta = further(theta)
        rest = {k: v for k, v in theta.items() if k not in (*predictors, *offsets, *main.added)}
        return {**rest, **main.parameters(theta[PREDICTOR] + theta[OFFSET], theta)}

    def logpdf(x: Any, /, **theta: Any) -> Any:
        if main.logpdf is not None:
            return main.logpdf(x, theta[PREDICTOR] + theta[OFFSET], further(theta))
        return family.logpdf(x, **arguments(theta))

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


def predictor_names(count: int) -> list[tuple[str, str]]:
    """In the model of one row, each predictor is the sum of a parameter and a constant."""
    return [(PREDICTOR + "'" * k, OFFSET + "'" * k) for k in range(count)]


def further_link(family: Model, main: Link, on: str, name: str | None) -> Link:
    """The link for covariates on `on`, a parameter that the `main` link has left."""
    left = {k: d for k, d in {**family.params, **main.added}.items() if k not in main.replaced}
    if on in main.replaced:
        raise InputError(
            f"The main formula already sets {on}, so formulas cannot name it. "
            + (f"It may name {', '.join(left)}." if left else "No other parameter is left.")
        )
    if on not in left or left[on].discrete:
        raise InputError(
            f"formulas must name a free, continuous parameter of {family.name} that the main "
            f"formula leaves ({', '.join(left) or 'there is none'}), not {on!r}."
            + suggest(on, left)
        )
    domain = {**family.declared, **main.added}[on]
    return _restricted(family, _plain(family, on, domain, name))


def link_for(family: Model, hints: LinkHints, on: str | None, name: str | None) -> Link:
    """The link called `name` on the parameter `on`; by default the usual ones.

    It is that of the family as declared, so that a coefficient means the same in a restricted one.
    """
    return _restricted(family, _unrestricted_link(family, hints, on, name))


def _restricted(family: Model, link: Link) -> Link:
    narrowed = {
        k: d for k, d in family.params.items() if k in link.replaced and d != family.declared[k]
    }
    if not narrowed:
        return link

    def parameters(eta: Any, others: Values) -> Values:
        values = link.parameters(eta, others)
        return {k: _inside(v, narrowed[k]) if k in narrowed else v for k, v in values.items()}

    def predictor(values: Values) -> Values:
        moved = {
            k: np.where(d.contains(values[k]), values[k], d.centre) for k, d in narrowed.items()
        }
        return link.predictor({**values, **moved})

    # The link's hints assume the whole domain, so the search starts from one allowed value.
    return Link(link.name, link.replaced, parameters, predictor, link.added)


def _inside(value: Any, domain: Domain) -> Any:
    """NaN outside the domain, which makes such coefficients impossible."""
    return smooth_switch((value >= domain.low) & (value <= domain.high), value, np.nan)


def _unrestricted_link(family: Model, hints: LinkHints, on: str | None, name: str | None) -> Link:
    usual = hints.default
    continuous = {key for key, domain in family.params.items() if not domain.discrete}
    if usual and continuous >= {*usual.replaced} and on is None and name in (None, usual.name):
        return replace(usual, single_peaked=hints.single_peaked)
    centre = _centre(family.params) if on is None else on
    if centre is None:
        raise InputError(
            f"{family.name} has no mean, location or scale for the covariates to act on. "
            f"Choose one of {', '.join(family.params)} with on=."
        )
    if centre not in continuous:
        raise InputError(
            f"on must name a free, continuous parameter of {family.name} "
            f"({', '.join(family.params)}), not {centre!r}." + suggest(centre, family.params)
        )
    link = _plain(family, centre, family.declared[centre], name)
    if hints.binomial and link.name in LOG_PROBABILITIES:
        return for_successes(link)
    if family.support.discrete and link.name == "log" and centre in ("mean", "rate", "mu"):
        link = replace(link, working=_log_count)
    is_default = _centre(family.declared) in (centre, None)
    if is_default and link.name == _usual_link(family.declared[centre]):
        return replace(link, single_peaked=hints.single_peaked, solver=hints.solver)
    return link


def _centre(names: Collection[str]) -> str | None:
    """The parameter that covariates act on by default."""
    only = next(iter(names)) if len(names) == 1 else None
    return next((name for name in _CENTRES if name in names), only)


def _usual_link(domain: Domain) -> str:
    edges = int(domain.low > -np.inf) + int(domain.high < np.inf)
    return "half-tangent" if domain.circular else ("identity", "log", "logit")[edges]


def _plain(family: Model, on: str, domain: Domain, name: str | None) -> Link:
    name = _usual_link(domain) if name is None else name
    if name not in LINK_FUNCTIONS:
        raise InputError(
            f"link must be one of {', '.join(LINK_FUNCTIONS)}, not {name!r}."
            + suggest(name, LINK_FUNCTIONS)
        )
    scale, origin, span = LINK_FUNCTIONS[name], 0.0, 1.0
    if name in LOG_PROBABILITIES:
        origin, span = domain.low, domain.high - domain.low
        if span == np.inf:
            raise InputError(f"The {name} link needs two edges, but {on} is in {domain}.")
    elif name == "log" and domain.high - domain.low == np.inf and domain.bounded:
        origin, span = (domain.low, 1.0) if domain.high == np.inf else (domain.high, -1.0)

    def parameters(eta: Any, _: Values) -> Values:
        value = origin + span * scale.back(eta)
        if (name == "identity" and domain.bounded) or (
            name == "log" and domain.high - domain.low < np.inf
        ):
            value = _inside(value, domain)
        return {on: value}

    return Link(
        name,
        (on,),
        parameters,
        lambda values: {PREDICTOR: scale.to((values[on] - origin) / span)},
        response=_response(family, on, name) if (origin, span) == (0, 1) else None,
    )


def _response(family: Model, on: str, link: str) -> LinkFunction | None:
    symmetry = family.symmetry
    if link == "identity" and on in symmetry.locations:
        return LINK_FUNCTIONS["identity"]
    power = {"identity": symmetry.offsets, "log": symmetry.powers}.get(link, {}).get(on)
    if not power or family.support.low != 0:
        return None
    return LinkFunction(lambda y: power * np.log(y), lambda eta: np.exp(eta / power))


def _log_count(x: Any, known: Values) -> Any:
    return np.log((x + 0.5) / known.get("exposure", 1))
