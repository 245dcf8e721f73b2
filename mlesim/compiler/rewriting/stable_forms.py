"""A traced graph in a form that keeps its digits where the written one would cancel or overflow."""

from collections.abc import Callable, Collection
from typing import Any

from mlesim.compiler.graph import Graph, Node, reachable
from mlesim.compiler.rewriting.collecting import collected
from mlesim.compiler.rewriting.complements import OF_EXPONENTIALS, OF_FUNCTIONS, complemented
from mlesim.compiler.rewriting.logarithms import Logarithms
from mlesim.compiler.rewriting.normal_tails import completed_square

_SUMS = ("add", "sub", "neg")


def rewritten(output: Node) -> Node:
    output = _rebuilt(output, lambda node: complemented(node, OF_FUNCTIONS))
    output = _rebuilt(output, Logarithms())
    output = _rebuilt(output, lambda node: complemented(node, OF_EXPONENTIALS))
    # Part of a sum could pair its terms wrongly, so only whole sums are collected.
    users = [node for node in reachable([output]) if node.op not in _SUMS]
    whole = {output.index, *(arg.index for node in users for arg in node.args)}
    return _rebuilt(output, lambda node: completed_square(collected(node)), only=whole)


def expanded(output: Node) -> Node:
    """The same value in a new graph, with each deferred function written out."""
    return _rebuilt(output, lambda node: node, defers=False)


def _rebuilt(
    output: Node, rule: Callable[[Node], Any], only: Collection[int] = (), *, defers: bool = True
) -> Node:
    """A copy in a new graph, with `rule` applied to each node in turn, or `only` to some."""
    graph, copies = Graph(defers=defers), dict[int, Node]()
    for node in reachable([output]):
        copy = graph.copy(node, [copies[arg.index] for arg in node.args])
        copies[node.index] = rule(copy) if node.index in only or not only else copy
    return copies[output.index]
