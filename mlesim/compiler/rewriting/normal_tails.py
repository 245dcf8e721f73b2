"""A normal tail probability beside the exponential that offsets it, as in the ex-Gaussian density.

Far out, log Phi(z) is nearly -z**2 / 2. With z = p + q, the rest of the sum may be p q + q**2 / 2,
and then only -p**2 / 2 is left of the two, however large q is.
"""

import math
from collections import defaultdict
from typing import Any

import numpy as np
from scipy import special

from mlesim.compiler.graph import Node
from mlesim.compiler.rewriting.terms import (
    Polynomial,
    from_polynomial,
    polynomial,
    terms,
    times,
    without,
)
from mlesim.compiler.special import ROOT_HALF, smooth_switch

#: Coefficients come from a few products of constants such as sqrt(2), each rounded.
_SAME_COEFFICIENT = 1e-14


def completed_square(total: Node) -> Any:
    nodes, parts = total.graph.nodes, terms(total)
    for index, weight in parts.items():
        if nodes[index].op != "log_ndtr" or not weight:
            continue
        z = nodes[index].args[0]
        others = {k: polynomial(w / weight * nodes[k]) for k, w in parts.items() if k != index}
        whole = polynomial(z)
        q = {m: c for m, c in whole.items() if m and any(times(m, m) in o for o in others.values())}
        p = {m: c for m, c in whole.items() if m not in q}
        needed = _offset(p, q)
        offsets = {k: other for k, other in others.items() if other.keys() <= needed.keys()}
        if q and all(
            math.isclose(c, sum(o.get(m, 0) for o in offsets.values()), rel_tol=_SAME_COEFFICIENT)
            for m, c in needed.items()
        ):
            tail = np.log(special.erfcx(-(z * ROOT_HALF)) / 2) - _part(z, p) ** 2 / 2
            near = without(total, parts.keys() - {index, *offsets})
            return without(total, {index, *offsets}) + smooth_switch(z < 0, weight * tail, near)
    return total


def _offset(p: Polynomial, q: Polynomial) -> Polynomial:
    """p q + q**2 / 2."""
    found: Polynomial = defaultdict(float)
    for share, side in ((1.0, p), (0.5, q)):
        for a, b in ((a, b) for a in side for b in q):
            found[times(a, b)] += share * side[a] * q[b]
    return found


def _part(z: Node, wanted: Polynomial) -> Node:
    """Some monomials of z, grouped as they were written if they make up whole terms of it."""
    nodes = z.graph.nodes
    written = without(z, [k for k in terms(z) if not polynomial(nodes[k]).keys() <= wanted.keys()])
    whole = polynomial(written).keys() == wanted.keys()
    return written if whole else from_polynomial(z.graph, wanted)
