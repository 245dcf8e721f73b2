"""Quadrature rules for a group's posterior, after it has been centred and scaled at its mode."""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import special

from mlesim.arrays import Floats
from mlesim.compiler.special import HALF_LOG_TWO_PI

#: By the number of effects, the nodes along each axis of the rules that are tried in turn.
NODES = {
    1: (8, 11, 15, 20, 40, 80, 160, 512),
    2: (7, 11, 17, 32, 56, 128),
    3: (5, 7, 11, 17, 32, 56),
}
#: A posterior that needs more Gauss-Hermite nodes than this is far from normal, as where all of a
#: group's outcomes are 0: it is steep on one side, and as wide as the prior on the other. Evenly
#: spaced nodes then do better, since their spacing falls as 1 / nodes, and not as its root.
_MOST_HERMITE = 20
#: Those are spaced evenly in s, where t = _STRETCH sinh(s / _STRETCH), which reaches t = 50.
_STRETCH, _REACH = 3.0, 10.5
#: In a product of Gauss-Hermite rules, corners with under this share of the weight are left out.
_LEAST_WEIGHT = 1e-12


class Rule(NamedTuple):
    """The integral of f over the normal constant is about the sum of exp(log_weights) f(nodes)."""

    #: (nodes, effects)
    nodes: Floats
    log_weights: Floats


@cache
def rule(effects: int, count: int) -> Rule:
    if count <= _MOST_HERMITE:
        t, weights = special.roots_hermitenorm(count)
        log_weights = np.log(weights) + t**2 / 2
    else:
        s, step = np.linspace(-_REACH, _REACH, count, retstep=True)
        t, log_weights = _STRETCH * np.sinh(s / _STRETCH), np.log(step * np.cosh(s / _STRETCH))
    grid = np.indices((count,) * effects).reshape(effects, -1).T
    nodes, log_weights = t[grid], (log_weights - HALF_LOG_TWO_PI)[grid].sum(axis=1)
    squares = (nodes**2).sum(axis=1)
    kept = log_weights - squares / 2 > np.log(_LEAST_WEIGHT)
    if count > _MOST_HERMITE:
        kept = squares <= t[-1] ** 2
    return Rule(nodes[kept], log_weights[kept])
