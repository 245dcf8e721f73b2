"""Directional derivatives of a graph, with one rule for each operation.

Derivatives run forward from the inputs, so each stays of the size of its own value times the
relative step. That keeps data at 1e-200 or 1e200 in range, and a branch that is not taken cannot
leak a NaN.

The plain rules give NaN for 0 times infinity. The careful ones give 0 where a quantity does not
move, as sqrt(x / s) at x = 0, and where it has overflowed inside a term that it makes negligible.
At a true pole, as of log(p) at p = 0, they too give no number.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from mlesim.compiler.derivative_rules import FIRST_SLOPES, SLOPES
from mlesim.compiler.graph import SELECTIONS, Node, make
from mlesim.compiler.shape_derivatives import shape_slope
from mlesim.compiler.special import smooth_switch

#: Within 1e50 of overflow, which leaves room for the factors of a second derivative.
_HUGE = 1e258


class Direction:
    """Differentiates along one direction, given by the derivative of each seed node."""

    def __init__(self, seeds: Mapping[int, Node], zero: Node, *, careful: bool) -> None:
        self._known, self._zero, self._careful = dict(seeds), zero, careful

    def __call__(self, output: Node) -> Node:
        pending = [output]
        while pending:
            node = pending[-1]
            needed = [arg for arg in _varying_args(node) if arg.index not in self._known]
            if node.index in self._known:
                pending.pop()
            elif needed:
                pending += needed
            else:
                changes = [self._known[arg.index] for arg in _varying_args(node)]
                constant = all(change.is_constant(0) for change in changes)
                self._known[node.index] = self._zero if constant else self._change(node, changes)
        return self._known[output.index]

    def _change(self, node: Node, changes: list[Node]) -> Any:
        if node.op == "apply":
            variable, body = node.args
            one = variable.graph.constant(1)
            inner = Direction({variable.index: one}, self._zero, careful=self._careful)
            return self._times(make("apply", variable, inner(body)), changes[0])
        change = self._chain_rule(node, changes)
        return _guarded(node, changes[-1], change) if self._careful else change

    def _times(self, a: Any, b: Any) -> Node:
        return make("product" if self._careful else "mul", a, b)

    def _chain_rule(self, node: Node, changes: list[Node]) -> Any:
        a, b = node.args[0], node.args[-1]
        da, db = changes[0], changes[-1]
        match node.op:
            case "add" | "sub" | "neg":
                return make(node.op, *changes)
            case "variable" | "displacement":
                return da
            case "mul" | "product":
                return self._times(da, b) + self._times(a, db)
            case "div":
                return self._times(da - self._times(node, db), 1 / b)
            case "log_sum":
                return self._times(da + db, 1 / (a + b))
            case "abs":
                return smooth_switch(a < 0, -da, da)
            case "where" | "smooth_switch":
                return make("smooth_switch", a, da, db)
        moving = [(k, change) for k, change in enumerate(changes) if not change.is_constant(0)]
        return sum(self._times(_slope(node, k), change) for k, change in moving)


def _slope(node: Node, place: int) -> Any:
    if place == len(node.args) - 1:
        return SLOPES[node.op](node, *node.args)
    if node.op in FIRST_SLOPES:
        return FIRST_SLOPES[node.op](node, *node.args)
    return shape_slope(node, place)


def _guarded(node: Node, moved: Node, change: Node) -> Any:
    """The change of `node`, given the plain rule's, when its last argument has `moved`."""
    x = node.args[-1]
    if node.op in SELECTIONS or node.op in ("neg", "abs", "variable", "displacement"):
        return change
    if node.op in ("add", "sub", "mul", "product"):
        return smooth_switch(np.isinf(node) & (change == change), 0.0, change)
    if node.op == "log_sum":
        return smooth_switch(np.isinf(node) & (change != 0), math.nan, change)
    slope = node / x if node.op == "div" else SLOPES[node.op](node, *node.args)
    # The change of a huge argument may overflow before the argument does.
    flat = (abs(x) > _HUGE) & (abs(x) < math.inf) & (abs(slope * x) < 1 / _HUGE)
    pole = np.isinf(slope) & (abs(x) <= 1) & (moved != 0)
    return smooth_switch(
        pole, math.nan, smooth_switch(flat | (np.isinf(node) & (change == change)), 0.0, change)
    )


def _varying_args(node: Node) -> tuple[Node, ...]:
    """The arguments whose changes matter to the node's."""
    if node.op in SELECTIONS:
        return node.args[1:]
    if node.op == "apply":
        return node.args[:1]
    return () if node.op in ("floor", "rint", "exponent", "frozen") else node.args


def expansion(
    value: Node, directions: list[Mapping[int, Node]], order: int, *, careful: bool
) -> list[Node]:
    """The value, then its first derivatives, then the upper triangle of the second, by rows."""
    along = [Direction(seeds, value.graph.constant(0), careful=careful) for seeds in directions]
    first = [derivative(value) for derivative in along] if order else []
    if order < 2:
        return [value, *first]
    return [value, *first, *(later(g) for j, g in enumerate(first) for later in along[j:])]
