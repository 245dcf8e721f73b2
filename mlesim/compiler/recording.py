"""Run a user's function on nodes, so that their graph records what it does."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from mlesim.compiler.graph import Graph, Untraceable
from mlesim.compiler.substitutes import substituted

#: Past this many operations, the derivatives would take longer to compile than they could save.
_MOST_NODES = 3000
#: An operation on the data alone is compiled once, and has no derivatives, so it counts for less.
_SHARE_OF_DATA_NODES = 0.2


def traced(function: Callable[..., Any], nodes: Mapping[str, Any]) -> Any:
    try:
        return function(**nodes)
    except Exception:  # It may have called one of the functions that need a substitute.
        with suppress(Exception):
            return substituted(function)(**nodes)
        raise


def require_few_nodes(graph: Graph) -> None:
    if sum(1 if node.varies else _SHARE_OF_DATA_NODES for node in graph.nodes) > _MOST_NODES:
        raise Untraceable(f"it has more than {_MOST_NODES} operations")
