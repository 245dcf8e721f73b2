"""Sums read as their signed terms, so that what two of them share can cancel exactly."""

from collections.abc import Collection, Iterator
from typing import Any

from mlesim.compiler.graph import Graph, Node, make

#: The coefficient of each term, by the term's index. A constant is a multiple of the node 1.
Terms = dict[int, float]
#: A product of powers of nodes, as sorted pairs of an index and a power.
Monomial = tuple[tuple[int, int], ...]
Polynomial = dict[Monomial, float]


def _linear_parts(node: Node) -> list[tuple[Node, float]]:
    """The arguments, with their coefficients, of a node that is linear in them."""
    if node.op in ("add", "sub"):
        return [(node.args[0], 1.0), (node.args[1], 1.0 if node.op == "add" else -1.0)]
    if node.op == "neg":
        return [(node.args[0], -1.0)]
    if node.op in ("mul", "div"):
        a, b = node.args
        if b.op == "constant" and b.payload:
            return [(a, b.payload if node.op == "mul" else 1 / b.payload)]
        if a.op == "constant" and node.op == "mul":
            return [(b, a.payload)]
    return []


def _spread(node: Node) -> dict[int, float]:
    """The coefficient in `node` of each linear node and term below it."""
    nodes, weights, pending = node.graph.nodes, {node.index: 1.0}, {node.index}
    while pending:
        pending.remove(index := max(pending))  # Its users all come later, so its weight is whole.
        for part, coefficient in _linear_parts(nodes[index]):
            weights[part.index] = weights.get(part.index, 0.0) + weights[index] * coefficient
            pending.add(part.index)
    return weights


def terms(node: Node) -> Terms:
    """A term that cancels is kept, with the coefficient 0."""
    found: Terms = {}
    for index, weight in sorted(_spread(node).items()):
        part = node.graph.nodes[index]
        if part.op == "constant":
            index, weight = node.graph.constant(1).index, weight * part.payload
        if not _linear_parts(part):
            found[index] = found.get(index, 0.0) + weight
    return found


def without(node: Node, dropped: Collection[int]) -> Node:
    """The sum less some of its terms, with the rest grouped as they were."""
    graph, kept = node.graph, dict[int, Node]()
    for index in sorted(_spread(node)):
        part = graph.nodes[index]
        if _linear_parts(part):
            linear = {arg.index for arg, _ in _linear_parts(part)}
            args = [kept[arg.index] if arg.index in linear else arg for arg in part.args]
            kept[index] = make(part.op, *args)
        else:
            term = graph.constant(1) if part.op == "constant" else part
            kept[index] = graph.constant(0) if term.index in dropped else part
    return kept[node.index]


def shared_terms(a: Node, b: Node) -> set[int]:
    theirs = terms(b)
    return {index for index, weight in terms(a).items() if weight and theirs.get(index) == weight}


def difference(a: Node, b: Node) -> Any:
    """a - b, with the terms that they share left out of both."""
    shared = shared_terms(a, b)
    return without(a, shared) - without(b, shared)


def polynomial(node: Node) -> Polynomial:
    """The node multiplied out, but for products of two sums, which would cancel anew."""
    found: Polynomial = {}
    for index, weight in terms(node).items():
        for monomial, coefficient in _multiplied_out(node.graph.nodes[index]):
            found[monomial] = found.get(monomial, 0.0) + weight * coefficient
    return found


def from_polynomial(graph: Graph, coefficients: Polynomial) -> Node:
    total = graph.constant(0)
    for monomial, weight in sorted(coefficients.items(), key=lambda item: not item[0]):
        product = graph.constant(weight)
        for index, power in monomial:
            size = graph.nodes[index] ** abs(power)
            product = product * size if power > 0 else product / size
        total += product
    return total


def _multiplied_out(term: Node) -> Iterator[tuple[Monomial, float]]:
    if term.op in ("mul", "product", "div"):
        left, right = map(polynomial, term.args)
        if term.op == "div":
            right = _reciprocal(term.args[1], right)
        if min(len(left), len(right)) == 1:
            return ((times(a, b), left[a] * right[b]) for a in left for b in right)
    return iter([(() if term.op == "constant" else ((term.index, 1),), 1.0)])


def _reciprocal(node: Node, expanded: Polynomial) -> Polynomial:
    if len(expanded) > 1 or not all(expanded.values()):
        return {((node.index, -1),): 1.0}
    return {tuple((k, -power) for k, power in key): 1 / c for key, c in expanded.items()}


def times(a: Monomial, b: Monomial) -> Monomial:
    powers = dict(a)
    for index, power in b:
        powers[index] = powers.get(index, 0) + power
    return tuple(sorted(item for item in powers.items() if item[1]))
