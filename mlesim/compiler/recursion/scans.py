"""A traced recursion as scans, which carry the state's derivatives along with the state."""

import math
import threading
from collections.abc import Mapping
from functools import partial
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from mlesim.arrays import Floats, Ints
from mlesim.compiler.codegen.scan import Carried, Scan
from mlesim.compiler.compiled import CompiledFormula
from mlesim.compiler.derivatives import expansion
from mlesim.compiler.graph import Node, dependents, reachable
from mlesim.compiler.interface import Point
from mlesim.compiler.recursion.stepwise import rows_of
from mlesim.compiler.recursion.traces import Trace
from mlesim.compiler.rounding import rounding_error
from mlesim.compiler.tracing import is_nonsmooth

#: The operations times their derivatives that take about five seconds to compile.
_MOST_WORK = 40_000


class _Variant(NamedTuple):
    order: int
    summed: bool
    #: How many there are; 0 for one along each parameter.
    general_directions: int
    careful: bool
    #: Whether the outputs are instead each term's size, and what its own step rounds away.
    rounding: bool


class ScanProgram:
    """The scans of one trace, each compiled when first needed."""

    def __init__(self, trace: Trace) -> None:
        self._trace, self._lock = trace, threading.Lock()
        self._variants: dict[_Variant, Scan] = {}
        self._nodes = reachable([*trace.outputs, *trace.state.first, *trace.state.following])
        #: Whether derivatives are better taken two directions at a time.
        self.is_large = len(self._nodes) * math.comb(len(trace.parameters) + 2, 2) > _MOST_WORK
        varying = self._moved_by(trace.parameters)
        steps = (*trace.outputs, *trace.state.first, *trace.state.following)
        self.nonsmooth = any(is_nonsmooth(node, varying) for node in steps)

    def _moved_by(self, parameters: list[Node]) -> set[int]:
        """The nodes that depend on these parameters, at once or through earlier steps."""
        moved = dependents(self._nodes, parameters)
        for _ in self._trace.state.inputs:
            reached = [
                entry
                for entry, first, following in zip(*self._trace.state, strict=True)
                if first.index in moved or following.index in moved
            ]
            moved = dependents(self._nodes, [*parameters, *reached])
        return moved

    def __call__(
        self,
        constants: Floats,
        n: int,
        columns: list[Floats],
        theta: Floats,
        rows: Ints,
        units: Floats | None = None,
        order: int = 0,
        *,
        summed: bool = False,
        careful: bool = False,
        rounding: bool = False,
    ) -> Floats:
        """The outputs, as `expansion` orders them."""
        steps = np.empty((0, 1)) if units is None or not order else units
        variant = _Variant(order, summed, steps.shape[1] * (steps.ndim == 3), careful, rounding)
        with self._lock:
            if variant not in self._variants:
                self._variants[variant] = self._compile(variant)
        known = columns[len(columns) - len(self._trace.firsts) :]
        firsts = [rows_of(column[:, 0], rows)[None] for column in known]
        steps = steps.reshape(math.prod(steps.shape[:-1]), steps.shape[-1])
        parts, start = (theta, constants[:, None], *firsts, steps), 0
        point = np.empty((sum(map(len, parts)), len(rows)))
        for part in filter(len, parts):
            point[start : (start := start + len(part))] = part
        return self._variants[variant](rows, n, point, columns)

    def _compile(self, variant: _Variant) -> Scan:
        trace, order = self._trace, variant.order
        graph, count = trace.outputs[0].graph, len(trace.parameters) if order else 0
        size = variant.general_directions or count
        units = {
            (j, k): graph.input(("unit", j, k))
            for j in range(count)
            for k in range(size)
            if j == k or variant.general_directions
        }
        directions = [
            {trace.parameters[j].index: unit for (j, along), unit in units.items() if along == k}
            for k in range(size)
        ]
        moved = [self._moved_by([graph.nodes[index] for index in seeds]) for seeds in directions]
        # Each derivative by the directions that it is along, in the order that `expansion` has.
        kinds = [
            kind
            for degree in range(order + 1)
            for kind in combinations_with_replacement(range(size), degree)
        ]
        carried: list[Mapping[tuple[int, ...], Node]] = []
        for entry in trace.state.inputs:
            own = {
                kind: graph.input(("carried", entry.index, kind)) if kind else entry
                for kind in kinds
                if all(entry.index in moved[k] for k in kind)
            }
            for kind, derivative in list(own.items())[1:]:
                directions[kind[-1]][own[kind[:-1]].index] = derivative
            carried.append(own)

        def expanded(node: Node) -> list[Node]:
            return expansion(node, list(directions), order, careful=variant.careful)

        state = Carried([], [], [])
        for known, first, following in zip(carried, *trace.state[1:], strict=True):
            for kind, start, then in zip(kinds, expanded(first), expanded(following), strict=True):
                if kind in known:
                    for nodes, node in zip(state, (known[kind], start, then), strict=True):
                        nodes.append(node)
        outputs = [derivative for output in trace.outputs for derivative in expanded(output)]
        if variant.rounding:
            outputs = [abs(outputs[0]), rounding_error(outputs[0], careful=variant.careful)]
        point = [*trace.parameters, *trace.constants, *trace.firsts, *units.values()]
        return Scan(outputs, state, point, trace.columns, summed=variant.summed)


class CompiledRecursion(CompiledFormula):
    carries_state = True

    def __init__(self, program: ScanProgram, constants: Floats, columns: list[Floats]) -> None:
        self.count, self.n = columns[0].shape
        self.nonsmooth, self.errors = program.nonsmooth, {}
        self._program = program  # type: ignore[assignment]
        self._scan = partial(program, constants, self.n, columns)

    def _run(
        self, theta: Point, units: Floats | None, rows: Ints, order: int, **kind: bool
    ) -> Floats:
        return self._scan(np.asarray(theta), rows, units, order, **kind)
