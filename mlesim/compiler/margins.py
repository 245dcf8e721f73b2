"""A condition such as `a + b < 1`, read as smooth functions that must be positive."""

from collections.abc import Callable
from typing import Any

from mlesim.compiler.graph import Node, Untraceable


def margins_of(condition: Callable[[], Any], any_node: Node) -> list[Node]:
    """Run `condition` on nodes, and give the margin of each inequality that it requires.

    Python's `and`, `all` and chained comparisons ask for truth values, which are taken to be true.
    That misreads `or` and `not`, so the caller must try the result.
    """
    graph = any_node.graph
    graph.assumed = []
    try:
        result = condition()
        pending = (
            [*graph.assumed, graph.truth(result)] if isinstance(result, Node) else graph.assumed
        )
        if not isinstance(result, Node) and not result:
            raise Untraceable("it is not a set of inequalities")
    finally:
        graph.assumed = None
    margins = []
    while pending:
        node = pending.pop()
        negated = node.op == "not"
        inner = node.args[0] if negated else node
        if node.op == "and":
            pending += node.args
        elif inner.op in ("lt", "le"):
            low, high = inner.args[::-1] if negated else inner.args
            margins.append(high - low)
        elif node.varies:
            raise Untraceable("it is not a set of inequalities")
    return [margin for margin in margins if margin.varies]
