"""Sums such as 1 - erf(z), in which a constant cancels most of a function's value."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from scipy import special

from mlesim.compiler.graph import Node
from mlesim.compiler.rewriting.terms import difference, shared_terms, terms, without

#: By an operation f and a sign s: 1 + s f, from the arguments of f. None where nothing is gained.
Complements = Mapping[tuple[str, int], Callable[..., Any]]

OF_FUNCTIONS: Complements = {
    ("div", -1): lambda a, b: difference(b, a) / b if shared_terms(a, b) else None,
    ("expm1", 1): np.exp,
    ("expit", -1): lambda x: special.expit(-x),
    ("ndtr", -1): lambda x: special.ndtr(-x),
    ("erf", -1): special.erfc,
    ("erf", 1): lambda x: special.erfc(-x),
    ("erfc", -1): special.erf,
    ("tanh", -1): lambda x: 2 * special.expit(-2 * x),
    ("tanh", 1): lambda x: 2 * special.expit(2 * x),
    ("cos", -1): lambda x: -special.cosm1(x),
    ("gammainc", -1): special.gammaincc,
    ("gammaincc", -1): special.gammainc,
    ("betainc", -1): special.betaincc,
    ("stdtr", -1): lambda df, t: special.stdtr(df, -t),
}
#: These wait until logarithms have been taken, which need to see the exponentials.
OF_EXPONENTIALS: Complements = {
    ("exp", -1): lambda x: -np.expm1(x),
    ("signed_exp", -1): lambda sign, x: (1 - sign) - sign * np.expm1(x),
}


def complemented(node: Node, complements: Complements) -> Any:
    if node.op == "log1p":
        # The log of a quotient keeps its digits near 1 too, so nothing is lost by this.
        whole = complemented(1 + node.args[0], complements)
        return np.log(whole) if whole.op == "div" else node
    if node.op not in ("add", "sub"):
        return node
    parts, one = terms(node), node.graph.constant(1).index
    constant = parts.get(one, math.nan)
    if constant == 0:
        return without(node, {one})
    for index, weight in parts.items():
        term = node.graph.nodes[index]
        rule = complements.get((term.op, 1 if weight == constant else -1))
        if rule and abs(weight) == abs(constant) and (whole := rule(*term.args)) is not None:
            return without(node, {one, index}) + constant * whole
    return node
