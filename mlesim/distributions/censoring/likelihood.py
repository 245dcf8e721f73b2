"""The log-likelihood of one censored observation, for arrays and for tracing alike."""

from typing import Any

from mlesim.compiler.special import smooth_switch
from mlesim.distributions.tails import Tails, only_where


def of_times(tails: Tails, /, time: Any, event: Any, **theta: Any) -> Any:
    seen = only_where(event > 0, tails.logpdf, time, theta)
    return smooth_switch(event > 0, seen, tails.above(time, theta, event <= 0))


def of_bounds(tails: Tails, /, left: Any, right: Any, **theta: Any) -> Any:
    return tails.between(left, right, theta)
