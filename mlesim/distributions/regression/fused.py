"""For a narrow design: the predictors, a row's derivatives and their sums in one compiled loop.

The density is still differentiated in its local parameters alone, so the loop grows only by a
product for each sum. No value for each row is stored, which is most of the cost otherwise.
"""

from collections.abc import Hashable, Mapping, Sequence
from functools import lru_cache
from itertools import combinations_with_replacement

import numpy as np

from mlesim.arrays import Floats, Ints
from mlesim.compiler.codegen.loop import Loop
from mlesim.compiler.compiled import hoisting_loops
from mlesim.compiler.derivatives import expansion
from mlesim.compiler.graph import Graph, Node, make, reachable
from mlesim.compiler.interface import TermGraph
from mlesim.distributions.regression.linear import LinearPredictor

#: With more coordinates, their 90 and more sums run quicker as matrix products.
MOST_COORDINATES = 12


class FusedSums:
    def __init__(self, graph: TermGraph, predictors: Sequence[LinearPredictor]) -> None:
        sizes = tuple(len(predictor.triangle) for predictor in predictors)
        offsets = tuple(predictor.has_offset for predictor in predictors)
        compiled = _compiled(graph.value.graph, graph.value.index, sizes, offsets)
        if not compiled:
            compiled[:] = _loops(graph, sizes, offsets)
        self._once, self._each = compiled
        columns = [*graph.data_values]
        for predictor in predictors:
            columns += [*predictor.basis.transpose(1, 0, 2), predictor.offset]
        self._columns = [np.ascontiguousarray(column)[None] for column in columns]
        self._constants = np.ascontiguousarray(graph.constant_values)[:, None]

    def __call__(self, point: Floats, local: Floats, rows: Ints) -> tuple[Floats, Floats, Floats]:
        """The value (B,), score (B, m) and Hessian (B, m, m), as `weighted_sums` gives them.

        `point`, (m, B), has each basis's coordinates and then the other parameters, and `local` has
        the local parameters' units.
        """
        size, count = point.shape
        inputs = np.ascontiguousarray(np.vstack([point, local]))[:, None]
        none = np.empty((0, 1, 1))
        hoisted = self._once(np.zeros(1, dtype=np.int64), count, self._constants, inputs)[:, 0]
        rows, n = np.ascontiguousarray(rows, dtype=np.int64), self._columns[0].shape[2]
        out = self._each(rows, n, hoisted, none, none, *self._columns).T
        upper, hessian = np.triu_indices(size), np.empty((count, size, size))
        hessian[:, *upper] = hessian[:, *upper[::-1]] = out[:, 1 + size :]
        return out[:, 0].copy(), out[:, 1 : 1 + size].copy(), hessian


@lru_cache(maxsize=64)
def _compiled(*key: Hashable) -> list[Loop]:
    """A place for one formula's loops. Equal formulas share their graph, which is their key."""
    return []


def _loops(term: TermGraph, sizes: tuple[int, ...], offsets: tuple[bool, ...]) -> tuple[Loop, Loop]:
    graph = Graph()

    def inputs(role: object, count: int) -> list[Node]:
        return [graph.input((role, j)) for j in range(count)]

    given = [*term.parameters, *term.constants, *term.data]
    own = {node.index: graph.input(node.index, positive=node.positive) for node in given}
    parameters, constants, columns = (
        [own[node.index] for node in nodes]
        for nodes in (term.parameters, term.constants, term.data)
    )
    (value,) = _substituted(graph, [term.value], own, given)
    units = inputs("unit", len(parameters))
    directions = [{one.index: unit} for one, unit in zip(parameters, units, strict=True)]
    derivatives = expansion(value, list(directions), 2, careful=False)

    # For each coordinate: the local parameter that it moves, and by how much.
    moves: list[tuple[int, Node]] = []
    point, predictors = list[Node](), dict[int, Node]()
    for k, (size, has_offset) in enumerate(zip(sizes, offsets, strict=True)):
        coordinates, (*basis, offset) = inputs(("at", k), size), inputs(("basis", k), size + 1)
        predictor = offset if has_offset else graph.constant(0)
        for coordinate, column in zip(coordinates, basis, strict=True):
            predictor = make("fma", coordinate, column, predictor)
        predictors[parameters[k].index] = predictor
        point, columns = point + coordinates, [*columns, *basis, offset]
        moves += [(k, column) for column in basis]
    moves += [(k, graph.constant(1)) for k in range(len(sizes), len(parameters))]

    value, *derivatives = _substituted(graph, derivatives, predictors)
    pairs = combinations_with_replacement(range(len(parameters)), 2)
    second = dict(zip(pairs, derivatives[len(parameters) :], strict=True))
    terms = [value, *(derivatives[k] * column for k, column in moves)]
    terms += [second[a, b] * u * v for (a, u), (b, v) in combinations_with_replacement(moves, 2)]
    point += [*parameters[len(sizes) :], *units]
    sums = [make("sum", one) for one in terms]
    return hoisting_loops(sums, point, [], constants, columns, [], summed=True)


def _substituted(
    graph: Graph, outputs: list[Node], values: Mapping[int, Node], stop: Sequence[Node] = ()
) -> list[Node]:
    """`outputs` in `graph`, with some of their nodes replaced."""
    copies = dict(values)
    for node in reachable(outputs, stop):
        if node.index not in copies:
            copies[node.index] = graph.copy(node, [copies[arg.index] for arg in node.args])
    return [copies[output.index] for output in outputs]
