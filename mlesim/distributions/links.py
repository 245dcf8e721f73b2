"""Link functions, and what a family declares about its use in a regression."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import special

from mlesim.compiler.special import log_one_minus_exp, smooth_switch
from mlesim.distributions.domains import Domain
from mlesim.distributions.linear_programs import Solver

#: In the model of one row, the linear predictor is the sum of this parameter and this constant.
PREDICTOR, OFFSET = "(predictor)", "(offset)"
Values = Mapping[str, Any]


@dataclass(frozen=True)
class LinkFunction:
    """A link function `to` the whole line, and its inverse."""

    to: Callable[[Any], Any]
    back: Callable[[Any], Any]


LINK_FUNCTIONS = {
    "identity": LinkFunction(lambda value: value, lambda eta: eta),
    "log": LinkFunction(np.log, np.exp),
    "logit": LinkFunction(special.logit, special.expit),
    "probit": LinkFunction(special.ndtri, special.ndtr),
    "cloglog": LinkFunction(lambda p: np.log(-np.log1p(-p)), lambda eta: -np.expm1(-np.exp(eta))),
    "half-tangent": LinkFunction(lambda mu: np.tan(mu / 2), lambda eta: 2 * np.arctan(eta)),
}
#: log p and log(1 - p) straight from the predictor, since 1 - p itself rounds to 0.
LOG_PROBABILITIES: dict[str, Callable[[Any, Any], Any]] = {
    "logit": lambda eta, success: special.log_expit(smooth_switch(success, eta, -eta)),
    "probit": lambda eta, success: special.log_ndtr(smooth_switch(success, eta, -eta)),
    "cloglog": lambda eta, success: smooth_switch(
        success, log_one_minus_exp(-np.exp(eta)), -np.exp(eta)
    ),
}


@dataclass(frozen=True)
class Link:
    """How a linear predictor sets a family's parameters."""

    name: str
    #: The family's parameters that the predictor replaces, and any that come in with it.
    replaced: tuple[str, ...]
    #: Their values, from the predictor and the other parameters.
    parameters: Callable[[Any, Values], Values]
    #: The predictor, and the added parameters, from the family's.
    predictor: Callable[[Values], Values]
    added: Mapping[str, Domain] = field(default_factory=dict)
    #: A scale on which a continuous response moves one for one with the predictor.
    response: LinkFunction | None = None
    #: Which entry of a response that is a vector.
    entry: int = 0
    #: An approximate predictor for each count, from the counts and the known constants.
    working: Callable[[Any, Values], Any] | None = None
    #: The log-density straight from the predictor, where that keeps more digits.
    logpdf: Callable[[Any, Any, Values], Any] | None = None
    single_peaked: bool = False
    #: The exact MLE where a gradient search would not find it.
    solver: Solver | None = None
    #: False if the family's other parameters already do the work of an intercept.
    has_intercept: bool = True
    #: If the link gives a share's odds against the last of a simplex, all the other shares.
    odds_among: tuple[str, ...] = ()


@dataclass(frozen=True)
class LinkHints:
    #: The default link, if it is not simply the usual one on a mean, location or scale.
    default: Link | None = None
    #: Under the default link: whether the log-likelihood is concave in suitable coordinates,
    single_peaked: bool = False
    #: and a way to the exact MLE.
    solver: Solver | None = None
    #: Whether the values count successes, in one trial or in the constant `trials`.
    binomial: bool = False
    #: By parameter and link: the log-density from that predictor, where it is simpler so.
    logpdfs: Mapping[tuple[str, str], Callable[[Any, Any, Values], Any]] = field(
        default_factory=dict
    )


def for_successes(link: Link) -> Link:
    """A link on a probability of success, with the binomial density in terms of the predictor."""
    log_probability = LOG_PROBABILITIES[link.name]

    def logpdf(x: Any, eta: Any, known: Values) -> Any:
        if "trials" not in known:
            return log_probability(eta, x > 0)
        trials = known["trials"]
        ways = np.where(
            x <= trials, -np.log1p(trials) - special.betaln(x + 1, trials - x + 1), -np.inf
        )
        successes = smooth_switch(x > 0, x * log_probability(eta, True), 0.0)
        return (
            ways
            + successes
            + smooth_switch(x < trials, (trials - x) * log_probability(eta, False), 0.0)
        )

    def working(x: Any, known: Values) -> Any:
        # For one trial, 0.1 gives the logit 2.4, near the 2 of Newton's first step from p = 1/2.
        return LINK_FUNCTIONS[link.name].to((x + 0.1) / (known.get("trials", 1) + 0.2))

    return replace(link, logpdf=logpdf, working=working, single_peaked=True)
