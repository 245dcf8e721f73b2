"""How a linear predictor sets a family's parameters."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import special

from mlesim.calculus.special import log_one_minus_exp, seam
from mlesim.distributions.domains import Domain, positive, real
from mlesim.distributions.families import FAMILIES
from mlesim.distributions.model import Model
from mlesim.distributions.regression.corners import SOLVERS, Solver
from mlesim.errors import InputError, suggest

#: In the model of one row, the linear predictor is the sum of this parameter and this constant.
PREDICTOR, OFFSET = "(predictor)", "(offset)"
Values = Mapping[str, Any]


@dataclass(frozen=True)
class Scale:
    """A link function `to` the whole line, and its inverse."""

    to: Callable[[Any], Any]
    back: Callable[[Any], Any]


_SCALES = {
    "identity": Scale(lambda value: value, lambda eta: eta),
    "log": Scale(np.log, np.exp),
    "logit": Scale(special.logit, special.expit),
    "probit": Scale(special.ndtri, special.ndtr),
    "cloglog": Scale(lambda p: np.log(-np.log1p(-p)), lambda eta: -np.expm1(-np.exp(eta))),
    "half-tangent": Scale(lambda mu: np.tan(mu / 2), lambda eta: 2 * np.arctan(eta)),
}
#: log p and log(1 - p) straight from the predictor, since 1 - p itself rounds to 0.
_LOG_CHANCES: dict[str, Callable[[Any, Any], Any]] = {
    "logit": lambda eta, success: special.log_expit(seam(success, eta, -eta)),
    "probit": lambda eta, success: special.log_ndtr(seam(success, eta, -eta)),
    "cloglog": lambda eta, success: seam(success, log_one_minus_exp(-np.exp(eta)), -np.exp(eta)),
}
_CENTRES = ("mean", "mu", "loc", "location", "scale", "rate", "p")
#: With their usual links, these have a log-likelihood that is concave in suitable coordinates.
_SINGLE_PEAKED = {
    *("bernoulli", "binomial", "poisson", "geometric", "exponential", "gamma"),
    *("normal", "lognormal", "weibull", "logistic", "gumbel", "laplace"),
}


@dataclass(frozen=True)
class Link:
    name: str
    #: The family's parameters that the predictor replaces, and any that come in with it.
    replaced: tuple[str, ...]
    parameters: Callable[[Any, Values], Values]
    #: The predictor, and the added parameters, from the family's.
    predictor: Callable[[Values], Values]
    added: Mapping[str, Domain] = field(default_factory=dict)
    #: A scale on which a continuous response moves one for one with the predictor.
    response: Scale | None = None
    #: A rough predictor for each count, from the counts and the known constants.
    working: Callable[[Any, Values], Any] | None = None
    logpdf: Callable[[Any, Any, Values], Any] | None = None
    single_peaked: bool = False
    #: The exact MLE for uncensored data, where a climb would not find it.
    solver: Solver | None = None

    def row_model(self, family: Model) -> Model:
        """The family with the predictor as its first parameter, and nothing fixed."""

        def arguments(theta: Values) -> Values:
            rest = {k: v for k, v in theta.items() if k not in (PREDICTOR, OFFSET, *self.added)}
            return {**rest, **self.parameters(theta[PREDICTOR] + theta[OFFSET], theta)}

        def logpdf(x: Any, /, **theta: Any) -> Any:
            if self.logpdf is not None:
                return self.logpdf(x, theta[PREDICTOR] + theta[OFFSET], theta)
            return family.logpdf(x, **arguments(theta))

        def linked(function: Callable[..., Any] | None) -> Callable[..., Any] | None:
            return function and (lambda *leading, **theta: function(*leading, **arguments(theta)))

        others = {k: d for k, d in family.declared.items() if k not in self.replaced}
        return Model(
            logpdf,
            linked(family.sample),
            {PREDICTOR: real, **others, **self.added},
            family.support,
            logsf=linked(family.logsf),
            logcdf=linked(family.logcdf),
            constants={**family.constants, OFFSET: real},
            name=family.name,
        )


def link_for(family: Model, on: str | None, name: str | None) -> Link:
    """The link called `name` on the parameter `on`; by default the usual ones.

    It is that of the family as declared, so that a coefficient means the same in a restricted one.
    """
    link = _unrestricted_link(family, on, name)
    narrowed = {
        k: family.params[k] for k in link.replaced if family.params[k] != family.declared[k]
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

    # Without the link's short cuts, the search starts with every row at one allowed value.
    return Link(link.name, link.replaced, parameters, predictor, link.added)


def _inside(value: Any, domain: Domain) -> Any:
    """NaN outside the domain, which makes such coefficients impossible."""
    return seam((value >= domain.low) & (value <= domain.high), value, np.nan)


def _unrestricted_link(family: Model, on: str | None, name: str | None) -> Link:
    builtin = next((key for key, f in FAMILIES.items() if f.logpdf is family.logpdf), None)
    usual = _USUAL.get(builtin or "")
    continuous = {key for key, domain in family.params.items() if not domain.discrete}
    if usual and continuous >= {*usual.replaced} and on is None and name in (None, usual.name):
        return replace(usual, single_peaked=builtin in _SINGLE_PEAKED)
    centre = _centre(family) if on is None else on
    if centre not in continuous:
        raise InputError(
            f"on must name a free, continuous parameter of {family.name} "
            f"({', '.join(family.params)}), not {centre!r}." + suggest(centre, family.params)
        )
    link = _plain(family, centre, name)
    if builtin in ("bernoulli", "binomial") and link.name in _LOG_CHANCES:
        return _for_trials(link)
    if family.support.discrete and link.name == "log" and centre in ("mean", "rate", "mu"):
        link = replace(link, working=_log_count)
    if (
        builtin is None
        or centre != _centre(FAMILIES[builtin], centre)
        or link.name != _usual_scale(family.declared[centre])
    ):
        return link
    return replace(link, single_peaked=builtin in _SINGLE_PEAKED, solver=SOLVERS.get(builtin))


def _centre(family: Model, *otherwise: str) -> str:
    candidates = [*(name for name in _CENTRES if name in family.params), *otherwise]
    if candidates or len(family.params) == 1:
        return [*candidates, *family.params][0]
    raise InputError(
        f"{family.name} has no mean, location or scale for the covariates to act on. "
        f"Choose one of {', '.join(family.params)} with on=."
    )


def _usual_scale(domain: Domain) -> str:
    edges = int(domain.low > -np.inf) + int(domain.high < np.inf)
    return "half-tangent" if domain.circular else ("identity", "log", "logit")[edges]


def _plain(family: Model, on: str, name: str | None) -> Link:
    domain = family.declared[on]
    name = _usual_scale(domain) if name is None else name
    if name not in _SCALES:
        raise InputError(
            f"link must be one of {', '.join(_SCALES)}, not {name!r}." + suggest(name, _SCALES)
        )
    scale, origin, span = _SCALES[name], 0.0, 1.0
    if name in _LOG_CHANCES:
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


def _response(family: Model, on: str, link: str) -> Scale | None:
    symmetry = family.symmetry
    if link == "identity" and on in symmetry.locations:
        return _SCALES["identity"]
    power = {"identity": symmetry.offsets, "log": symmetry.powers}.get(link, {}).get(on)
    if not power or family.support.low != 0:
        return None
    return Scale(lambda y: power * np.log(y), lambda eta: np.exp(eta / power))


def _for_trials(link: Link) -> Link:
    log_chance = _LOG_CHANCES[link.name]

    def logpdf(x: Any, eta: Any, known: Values) -> Any:
        if "trials" not in known:
            return log_chance(eta, x > 0)
        trials = known["trials"]
        ways = np.where(
            x <= trials, -np.log1p(trials) - special.betaln(x + 1, trials - x + 1), -np.inf
        )
        successes = seam(x > 0, x * log_chance(eta, True), 0.0)
        return ways + successes + seam(x < trials, (trials - x) * log_chance(eta, False), 0.0)

    def working(x: Any, known: Values) -> Any:
        # For one trial, 0.1 gives the logit 2.4, near the 2 of Newton's first step from p = 1/2.
        return _SCALES[link.name].to((x + 0.1) / (known.get("trials", 1) + 0.2))

    return replace(link, logpdf=logpdf, working=working, single_peaked=True)


def _log_count(x: Any, known: Values) -> Any:
    return np.log((x + 0.5) / known.get("exposure", 1))


#: The families whose mean is not one of their parameters.
_USUAL = {
    "exponential": Link(
        "log",
        ("rate",),
        lambda eta, _: {"rate": np.exp(-eta)},
        lambda v: {PREDICTOR: -np.log(v["rate"])},
        response=_SCALES["log"],
    ),
    "gamma": Link(
        "log",
        ("scale",),
        lambda eta, v: {"scale": np.exp(eta) / v["shape"]},
        lambda v: {PREDICTOR: np.log(v["shape"] * v["scale"])},
        response=_SCALES["log"],
    ),
    "geometric": Link(  # The mean number of failures before the success is exp(predictor).
        "log",
        ("p",),
        lambda eta, _: {"p": special.expit(-eta)},
        lambda v: {PREDICTOR: -special.logit(v["p"])},
        working=lambda x, _: np.log(x - 0.5),
    ),
    "beta": Link(
        "logit",
        ("a", "b"),
        lambda eta, v: {
            "a": v["precision"] * special.expit(eta),
            "b": v["precision"] * special.expit(-eta),
        },
        lambda v: {PREDICTOR: np.log(v["a"] / v["b"]), "precision": v["a"] + v["b"]},
        added={"precision": positive},
        response=_SCALES["logit"],
    ),
}
