"""A graph rewritten in the few operations that are machine instructions, or calls."""

from collections.abc import Callable
from typing import Any

from mlesim.compiler.codegen import bessel, elementary, error_functions
from mlesim.compiler.codegen.calls import only_where_used
from mlesim.compiler.graph import Graph, Node, reachable

_LOWERED: dict[str, Callable[..., Any]] = {
    "exp": elementary.exp,
    "expm1": elementary.expm1,
    "log_abs": elementary.log_abs,
    "log1p": elementary.log1p,
    "product": elementary.product,
    "log_sum": elementary.log_sum,
    "tangent_gap": lambda x: elementary.log_abs(x) - (x - 1),
    "softplus": elementary.softplus,
    "log_one_minus_exp": elementary.log_one_minus_exp,
    "log_cosh": elementary.log_cosh,
    "expit": elementary.expit,
    "sin": lambda x: elementary.sine(x, 0),
    "cos": lambda x: elementary.sine(x, 1),
    "arcsinh": elementary.arcsinh,
    "arctanh": elementary.arctanh,
    "arctan": elementary.arctan,
    "erf": error_functions.erf,
    "erfc": error_functions.erfc,
    "erfcx": error_functions.erfcx,
    "ndtr": error_functions.ndtr,
    "log_ndtr": error_functions.log_ndtr,
    "i0e": lambda x: bessel.scaled_i(0, x),
    "i1e": lambda x: bessel.scaled_i(1, x),
    "variable": lambda x: x,
    "frozen": lambda x: x,
    "displacement": lambda x: x.graph.constant(0),
    "apply": lambda variable, body: body,
}


def lowered(outputs: list[Node]) -> list[Node]:
    """The same values in a new graph, which has only operations that `machine` can emit."""
    graph = Graph()
    copies: dict[int, Node] = {}
    for node in reachable(outputs):
        args = [copies[arg.index] for arg in node.args]
        rule = _LOWERED.get(node.op)
        copies[node.index] = rule(*args) if rule else graph.copy(node, args)
    return only_where_used([copies[output.index] for output in outputs])


def lowered_groups(*groups: list[Node]) -> list[list[Node]]:
    """Each group lowered, all into one graph."""
    nodes = iter(lowered([node for group in groups for node in group]))
    return [[next(nodes) for _ in group] for group in groups]
