"""Sums of logarithms, with the large terms that cancel taken out before they are rounded.

A sum is read as a coefficient for each logarithm, and a log-gamma function as Stirling's formula.
Where a parameter multiplies two logarithms with opposite signs, as k does in
gammaln(x + k) - gammaln(k) and in k log(k) - (k + x) log(k + m), it gets the log of their ratio.
A sum in which nothing cancels stays as it was written.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import permutations
from typing import Any

import numpy as np
from scipy import special

from mlesim.compiler.graph import Node
from mlesim.compiler.rewriting.complements import OF_EXPONENTIALS, complemented
from mlesim.compiler.rewriting.logarithms import log_ratio, whole_log
from mlesim.compiler.rewriting.terms import (
    Monomial,
    Polynomial,
    from_polynomial,
    polynomial,
    shared_terms,
    terms,
    times,
    without,
)
from mlesim.compiler.special import stirling_remainder

#: The argument of each kind of logarithm.
_ARGUMENTS: dict[str, Any] = {
    "log_abs": lambda x: x,
    "log_nonzero": lambda x: x,
    "log1p": lambda x: 1 + x,
    "log_sum": lambda a, b: a + b,
}
_GAMMAS = ("gammaln", "betaln")
_LOGARITHMS = {*_ARGUMENTS, *_GAMMAS, "logaddexp"}

#: A factor, and the term that it multiplies.
_Product = tuple[Node, Node]


def collected(node: Node) -> Any:
    products = list(_products(node, node.graph.constant(1)))
    if sum(term.op in _LOGARITHMS for _, term in products) < 2:
        return node
    total = _Sum(products)
    total.cancel_leading_terms()
    total.pair_logarithms()
    total.absorb_linear_terms()
    return total.node() if total.changed else node


def _is_product(node: Node) -> bool:
    return node.op in ("mul", "product") and node.args[0] is not node.args[1]


def _is_logarithmic(node: Node) -> bool:
    """Whether the node is linear in some logarithm."""
    return any(_side(node.graph.nodes[index]) is not None for index in terms(node))


def _side(term: Node) -> int | None:
    """Which argument of a product holds its logarithms; 0 for a logarithm itself."""
    if term.op != "div" and not _is_product(term):
        return 0 if term.op in _LOGARITHMS else None
    sides = [k for k, arg in enumerate(term.args) if _is_logarithmic(arg)]
    return sides[0] if sides == [0] or (sides == [1] and term.op != "div") else None


def _products(node: Node, factor: Node) -> Iterator[_Product]:
    """Terms without logarithms stay together, so a difference such as x - mu is never split."""
    parts = terms(node)
    sides = {index: _side(node.graph.nodes[index]) for index in parts}
    logarithmic = {index: side for index, side in sides.items() if side is not None}
    yield factor, without(node, logarithmic)
    for index, side in logarithmic.items():
        term, scaled = node.graph.nodes[index], factor * parts[index]
        if term.op in _LOGARITHMS:
            yield scaled, term
        else:
            other = term.args[1 - side]
            yield from _products(
                term.args[side], scaled / other if term.op == "div" else scaled * other
            )


class _Sum:
    def __init__(self, products: list[_Product]) -> None:
        self._graph = products[0][0].graph
        self._products: list[_Product] = []
        self._coefficients: dict[int, Polynomial] = defaultdict(dict)
        #: The terms whose coefficients are no longer those in `_products`.
        self._rewritten: set[int] = set()
        self.changed = False
        gammas = sum(term.op in _GAMMAS and term.varies for _, term in products)
        for factor, term in products:
            if term.op == "betaln" and term.varies and gammas > 1:
                a, b = term.args
                for sign, argument in ((1, a), (1, b), (-1, a + b)):
                    self._add(sign * factor, self._graph.lift(special.gammaln(argument)))
            else:
                self._add(factor, term)

    def _add(self, factor: Node, term: Node) -> None:
        if term.op == "gammaln" and term.varies:
            x = term.args[0]
            self._products.append((factor, stirling_remainder(x)))
            self._add(factor * (x - 0.5), whole_log(x, nonzero=True))
            self._shift(self._graph.constant(1), polynomial(-factor * x))
            return
        self._products.append((factor, term))
        if term.op in _LOGARITHMS:
            coefficient = self._coefficients[term.index]
            for monomial, weight in polynomial(factor).items():
                if coefficient.get(monomial) == -weight and self._varies(monomial):
                    self._rewritten.add(term.index)
                    self.changed = True
                coefficient[monomial] = coefficient.get(monomial, 0.0) + weight

    def _shift(self, term: Node, change: Polynomial) -> None:
        coefficient = self._coefficients[term.index]
        for monomial, weight in change.items():
            coefficient[monomial] = coefficient.get(monomial, 0.0) + weight
        self._rewritten.add(term.index)

    def _move(self, monomial: Monomial, weight: float, old: Node, new: Node) -> None:
        self._shift(old, {monomial: -weight})
        self._shift(new, {monomial: weight})
        self.changed = True

    def _varies(self, monomial: Monomial) -> bool:
        return any(self._graph.nodes[index].varies for index, _ in monomial)

    def _terms(self, *ops: str) -> list[Node]:
        nodes = (self._graph.nodes[index] for index in self._coefficients)
        return [node for node in nodes if node.op in ops]

    def _large(self, term: Node) -> list[tuple[Monomial, float]]:
        """The parts of a term's coefficient that a parameter can make large."""
        parts = self._coefficients[term.index].items()
        return [(key, weight) for key, weight in parts if weight and self._varies(key)]

    def cancel_leading_terms(self) -> None:
        """c logaddexp(a, b) - c a is c logaddexp(0, b - a)."""
        for term in self._terms("logaddexp"):
            for leading, other in permutations(term.args):
                parts = _products(leading, self._graph.constant(1))
                logs = [(polynomial(f), log) for f, log in parts if not log.is_constant(0)]
                for monomial, weight in list(self._coefficients[term.index].items()):
                    changes = [
                        (log, times(monomial, key), weight * coefficient)
                        for factor, log in logs
                        for key, coefficient in factor.items()
                    ]
                    if (
                        changes
                        and weight
                        and all(
                            self._coefficients.get(log.index, {}).get(key) == -change
                            for log, key, change in changes
                        )
                    ):
                        for log, key, change in changes:
                            self._shift(log, {key: change})
                        self._move(monomial, weight, term, np.logaddexp(0, other - leading))

    def pair_logarithms(self) -> None:
        """c log(a) - c log(b) is c log(a / b), for the closest a and b first."""
        logs = [(log, _ARGUMENTS[log.op](*log.args)) for log in self._terms(*_ARGUMENTS)]
        pairs = []
        for (top, a), (bottom, b) in permutations([p for p in logs if self._large(p[0])], 2):
            shared = shared_terms(a, b)
            if any(self._graph.nodes[index].varies for index in shared):
                rest = (terms(a).keys() | terms(b).keys()) - shared
                pairs.append((sum(self._graph.nodes[k].varies for k in rest), top, bottom, a, b))
        for _, top, bottom, a, b in sorted(pairs, key=lambda pair: pair[0]):
            for monomial, weight in self._large(top):
                amount = min(weight, -self._coefficients[bottom.index].get(monomial, 0.0))
                if amount > 0:
                    self._move(monomial, amount, top, log_ratio(a, b, top - bottom))
                    self._shift(bottom, {monomial: amount})

    def absorb_linear_terms(self) -> None:
        """k (z - exp(z)), and the k that Stirling's formula leaves, are k (z - expm1(z))."""
        if any(self._coefficients[self._graph.constant(1).index].values()):
            self._products = [(f, self._absorbing(f, rest)) for f, rest in self._products]

    def _absorbing(self, factor: Node, rest: Node) -> Any:
        one = self._graph.constant(1)
        (monomial, size), *more = polynomial(factor).items()
        if size and not more and (left := self._coefficients[one.index].get(monomial)):
            total = rest + left / size
            if (exact := complemented(total, OF_EXPONENTIALS)) is not total:
                self._shift(one, {monomial: -left})
                return exact
        for index, weight in terms(rest).items():
            term = self._graph.nodes[index]
            for outer, inner in permutations(term.args) if _is_product(term) else ():
                if (exact := self._absorbing(weight * factor * outer, inner)) is not inner:
                    return without(rest, {index}) + weight * outer * exact
        return rest

    def node(self) -> Any:
        zero = self._graph.constant(0)
        by_factor: dict[int, Node] = defaultdict(lambda: zero)
        for factor, term in self._products:
            if term.op not in _LOGARITHMS or term.index not in self._rewritten:
                by_factor[factor.index] += term
        for index in sorted(self._rewritten):
            factor = from_polynomial(self._graph, self._coefficients[index])
            by_factor[factor.index] += self._graph.nodes[index]
        return sum((self._graph.nodes[index] * term for index, term in by_factor.items()), zero)
