"""Choose the links through which linear predictors set a family's parameters."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from mlesim.compiler.special import smooth_switch
from mlesim.distributions.domains import Domain
from mlesim.distributions.entries import array_name, entries_of
from mlesim.distributions.links import (
    LINK_FUNCTIONS,
    LOG_PROBABILITIES,
    PREDICTOR,
    Link,
    LinkFunction,
    LinkHints,
    Values,
    for_successes,
)
from mlesim.distributions.model import Model
from mlesim.distributions.signatures import wanted_names
from mlesim.distributions.symmetry import Symmetry
from mlesim.errors import InputError, suggest

_CENTRES = ("mean", "mu", "loc", "location", "scale", "rate", "p")


class Linked(NamedTuple):
    """A linear predictor's link, and where its formula and its coefficients' names come from."""

    link: Link
    #: What stands before the names of its coefficients.
    prefix: str
    #: The entry of `formulas` that gives its formula; None if the main formula does.
    key: str | None


def links_for(
    family: Model,
    hints: LinkHints,
    on: str | None,
    name: str | None,
    further: Mapping[str, str | None],
) -> list[Linked]:
    """The link called `name` on the parameter `on`, and those named for `further` parameters.

    None stands for the usual choice. An array has a predictor for each of its entries. The links
    are those of the family as declared, so that a coefficient means the same in a restricted one.
    """
    continuous = {key for key, domain in family.params.items() if not domain.discrete}
    usual = hints.default if on is None else None
    usual = usual if usual and continuous >= {*usual.replaced} else None
    if usual and name in (None, usual.name):
        chosen = [Linked(replace(usual, single_peaked=hints.single_peaked), "", None)]
    elif usual and len(usual.replaced) != 1:
        # The usual link acts on no one parameter, to which another link could be applied.
        raise InputError(
            f"The covariates of {family.name} act through the {usual.name} link, not the {name} "
            "link. For another, write a Model with a mean or a location, or choose one of "
            f"{', '.join(family.params)} with on=."
        )
    elif entries := entries_of(centre := _centre_or(on, family), family.params):
        keys = [entry if entry in further else None for entry in entries]
        chosen = [
            Linked(_plain(family, entry, family.declared[entry], name), f"{entry}.", key)
            for entry, key in zip(entries, keys, strict=True)
        ]
    else:
        chosen = [Linked(_main_link(family, hints, centre, name), "", None)]
    for key in [key for key in further if key not in (one.key for one in chosen)]:
        for entry in entries_of(key, family.params) or [key]:
            link = _further_link(family, [one.link for one in chosen], entry, further[key])
            chosen.append(Linked(link, f"{entry}.", key))
    links = _on_simplexes(family, [one.link for one in chosen])
    pairs = zip(chosen, links, strict=True)
    return [one._replace(link=_restricted(family, link)) for one, link in pairs]


def _further_link(family: Model, earlier: Sequence[Link], on: str, name: str | None) -> Link:
    replaced, added = {k for link in earlier for k in link.replaced}, earlier[0].added
    left = [k for k, d in {**family.params, **added}.items() if not (k in replaced or d.discrete)]
    choices = f"It may name {', '.join(left)}." if left else "No other parameter is left."
    if on in replaced:
        raise InputError(f"Another formula already sets {on}, so formulas cannot. {choices}")
    if on not in left:
        raise InputError(
            f"formulas must name a free, continuous parameter of {family.name}, not {on!r}."
            f"{suggest(on, left)} {choices}"
        )
    return _plain(family, on, {**family.declared, **added}[on], name)


def _on_simplexes(family: Model, links: list[Link]) -> list[Link]:
    """Where all of several shares have a logit link, it becomes the log odds against the last."""
    for last in family.implied:
        shares = tuple(wanted_names(family.derived[last], []))
        own = {k.replaced[0]: k for k in links if k.name == "logit" and len(k.replaced) == 1}
        if len(shares) > 1 and own.keys() >= {*shares}:
            odds = {id(own[share]): _log_odds(share, shares) for share in shares}
            links = [odds.get(id(link), link) for link in links]
    return links


def _log_odds(on: str, shares: tuple[str, ...]) -> Link:
    return Link(
        "logit",
        (on,),
        lambda eta, _: {on: np.exp(eta)},
        lambda values: {PREDICTOR: np.log(values[on] / (1 - sum(values[k] for k in shares)))},
        odds_among=shares,
    )


def _restricted(family: Model, link: Link) -> Link:
    narrowed = {
        k: d for k, d in family.params.items() if k in link.replaced and d != family.declared[k]
    }
    if not narrowed or link.odds_among:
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


def _centre_or(on: str | None, family: Model) -> str:
    if (centre := _centre(family.params) if on is None else on) is None:
        raise InputError(
            f"{family.name} has no mean, location or scale for the covariates to act on. "
            f"Choose one of {', '.join(family.params)} with on=."
        )
    return centre


def _main_link(family: Model, hints: LinkHints, centre: str, name: str | None) -> Link:
    if centre not in family.params or family.params[centre].discrete:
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
    """The parameter, or the array, that covariates act on by default."""
    names = set(map(array_name, names))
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

    # Of a vector's entries, the parameter may move just one.
    symmetries = family.entry_symmetries or [family.symmetry]
    responses = [_response(symmetry, family.support, on, name) for symmetry in symmetries]
    entry, response = next(((k, r) for k, r in enumerate(responses) if r), (0, None))
    return Link(
        name,
        (on,),
        parameters,
        lambda values: {PREDICTOR: scale.to((values[on] - origin) / span)},
        response=response if (origin, span) == (0, 1) else None,
        entry=entry,
        logpdf=family.link_hints.logpdfs.get((on, name)),
    )


def shifting_scale(row: Model) -> LinkFunction | None:
    """The scale on which the predictor alone shifts a row's whole distribution, if there is one."""
    symmetry = row.symmetry
    rescaled = {name for name, power in symmetry.powers.items() if power} | {*symmetry.offsets}
    moved = symmetry.locations or rescaled
    is_alone = moved == {PREDICTOR} and not row.support.shape
    return _response(symmetry, row.support, PREDICTOR, "identity") if is_alone else None


def _response(symmetry: Symmetry, support: Domain, on: str, link: str) -> LinkFunction | None:
    if link == "identity" and on in symmetry.locations:
        return LINK_FUNCTIONS["identity"]
    power = {"identity": symmetry.offsets, "log": symmetry.powers}.get(link, {}).get(on)
    if not power or support.low != 0:
        return None
    return LinkFunction(lambda y: power * np.log(y), lambda eta: np.exp(eta / power))


def _log_count(x: Any, known: Values) -> Any:
    return np.log((x + 0.5) / known.get("exposure", 1))
