"""A traced graph in a form that keeps its digits where the written one would cancel or overflow."""

from collections.abc import Callable, Collection
from typing import Any

from mlesim.calculus.collecting import collected
from mlesim.calculus.complements import OF_EXPONENTIALS, OF_FUNCTIONS, complemented
from mlesim.calculus.graph import Graph, Node, reachable
from mlesim.calculus.logarithms import Logarithms

_SUMS = ("add", "sub", "neg")


def rewritten(output: Node) -> Node:
    output = _rebuilt(output, lambda node: complemented(node, OF_FUNCTIONS))
    output = _rebuilt(output, Logarithms())
    output = _rebuilt(output, lambda node: complemented(node, OF_EXPONENTIALS))
    # Part of a sum could pair its terms wrongly, so only whole sums are collected.
    users = [node for node in reachable([output]) if node.op not in _SUMS]
    whole = {output.index, *(arg.index for node in users for arg in node.args)}
    return _rebuilt(output, collected, only=whole)


def _rebuilt(output: Node, rule: Callable[[Node], Any], only: Collection[int] = ()) -> Node:
    """Applies `rule` to each node, or `only` to some, after its arguments."""
    graph, copies = output.graph, dict[int, Node]()
    for node in reachable([output]):
        copy = graph.copy(node, [copies[arg.index] for arg in node.args])
        copies[node.index] = rule(copy) if node.index in only or not only else copy
    return copies[output.index]


def expanded(outputs: list[Node]) -> list[Node]:
    """The same values in a new graph, with each deferred function written out."""
    graph, copies = Graph(), dict[int, Node]()
    for node in reachable(outputs):
        copies[node.index] = graph.copy(node, [copies[arg.index] for arg in node.args])
    return [copies[output.index] for output in outputs]
