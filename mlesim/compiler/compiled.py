"""A traced formula as loops: terms of the data alone run once for each sample, terms of the
parameters alone once for each point, and only the rest once for each observation.
"""

import math
import threading
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from mlesim.arrays import Floats, Ints
from mlesim.compiler.codegen.loop import Block, Loop
from mlesim.compiler.codegen.lowering import lowered, lowered_groups
from mlesim.compiler.derivatives import expansion
from mlesim.compiler.graph import Node, dependents, make, reachable
from mlesim.compiler.interface import BoundFormula, Derivatives, Point, TermGraph
from mlesim.compiler.rounding import UNIT_ROUNDOFF, rounding_error
from mlesim.compiler.summing import summed
from mlesim.compiler.tracing import is_nonsmooth

#: A term of the data that takes more operations than this is cheaper to store than to recompute.
_WORTH_STORING = 12
#: Beside a larger value than this, derivatives that overflow are no accident.
_ORDINARY = 1e100
#: Past both these parameters and these second derivatives of nodes, one loop for the whole Hessian
#: would take over five seconds to compile.
_MOST_PARAMETERS, _MOST_SECOND_DERIVATIVES = 20, 5000
#: Optimising more operations than this takes over 0.1 s, which one run for a point seldom repays.
_MOST_OPTIMISED = 600
#: Pairs of directions are run for about this many points at once, which bounds the memory.
_MOST_POINTS = 1 << 14
_ONE_ROW = np.zeros(1, dtype=np.int64)


class _Variant(NamedTuple):
    order: int
    summed: bool
    #: How many general directions there are; 0 for one along each parameter.
    directions: int
    #: For each parameter, whether it has a value per observation.
    wide: tuple[bool, ...]
    #: Whether the outputs are instead the terms' sizes and their rounding errors.
    rounding: bool
    #: Whether infinities and zeros are followed with care, which costs several times as much.
    careful: bool


class Program:
    """The loops of one graph, each compiled when first needed."""

    def __init__(
        self, value: Node, columns: list[Node], parameters: list[Node], constants: list[Node]
    ) -> None:
        self._value, self._parameters = value, parameters
        self._columns, self._constants = columns, constants
        self._variants: dict[_Variant, tuple[Loop, Loop]] = {}
        self._lock = threading.Lock()
        nodes = reachable([value])
        varying = dependents(nodes, parameters)
        self.nonsmooth = is_nonsmooth(value, varying)
        #: Whether its Hessian is taken an entry at a time.
        self.is_large = len(parameters) > _MOST_PARAMETERS and (
            _second_derivatives(nodes, parameters) > _MOST_SECOND_DERIVATIVES
        )
        self._stored = [
            node
            for node in _frontier([value], lambda node: node.index not in varying)
            if node.index in dependents(nodes, columns)
            and len(reachable(lowered([node]))) > _WORTH_STORING
        ]
        self._store = self._storing_loop() if self._stored else None

    def _storing_loop(self) -> Loop:
        columns, constants, stored = lowered_groups(self._columns, self._constants, self._stored)
        blocks = [Block(constants, per_observation=False), *(Block([c]) for c in columns)]
        return Loop(stored, blocks, summed=False)

    def stored_terms(self, constants: Floats, columns: list[Floats]) -> Floats:
        count, n = max(c.shape[1] for c in columns), columns[0].shape[2]
        if self._store is None:
            return np.empty((0, 1, n))
        return self._store(np.arange(count), n, constants, *columns)

    def term_graph(self, constants: Floats, data: list[Floats]) -> TermGraph:
        inputs = self._parameters, self._constants, [*self._columns, *self._stored]
        return TermGraph(self._value, *inputs, constants, data)

    def loops(self, variant: _Variant) -> tuple[Loop, Loop]:
        with self._lock:
            if variant not in self._variants:
                self._variants[variant] = self._compile(variant)
            return self._variants[variant]

    def _compile(self, variant: _Variant) -> tuple[Loop, Loop]:
        graph, parameters = self._value.graph, self._parameters
        size = len(parameters) if variant.order else 0
        count = variant.directions or size
        pairs = [(j, k) for j in range(size) for k in range(count)]
        units = {
            (j, k): graph.input(("unit", j, k)) for j, k in pairs if j == k or variant.directions
        }
        directions: list[Mapping[int, Node]] = [
            {parameters[j].index: unit for (j, along), unit in units.items() if along == k}
            for k in range(count)
        ]
        narrow = [p for p, wide in zip(parameters, variant.wide, strict=True) if not wide]
        wide = [p for p, wide in zip(parameters, variant.wide, strict=True) if wide]
        outputs = expansion(self._value, directions, variant.order, careful=variant.careful)
        if variant.rounding:
            error = rounding_error(self._value, careful=variant.careful)
            outputs = [make("sum", abs(self._value)), make("sum", error)]
        elif variant.summed:
            # Along a ridge, the derivatives must cancel within each observation.
            whole = variant.directions or variant.careful
            varying = dependents(reachable(outputs), [*wide, *self._columns])
            outputs = [make("sum", out) for out in outputs] if whole else summed(outputs, varying)
        # The careful bound on rounding is long, and seldom run.
        optimised = not (variant.rounding and variant.careful)
        inputs = [*narrow, *units.values()], wide, self._constants, self._columns, self._stored
        return hoisting_loops(outputs, *inputs, summed=variant.summed, optimised=optimised)


def hoisting_loops(
    outputs: list[Node],
    point: list[Node],
    wide: list[Node],
    constants: list[Node],
    columns: list[Node],
    stored: list[Node],
    *,
    summed: bool,
    optimised: bool = True,
) -> tuple[Loop, Loop]:
    """A loop over points for all that is free of the observations, and one for the rest."""
    outputs, point, wide, constants, columns, stored = lowered_groups(
        outputs, point, wide, constants, columns, stored
    )
    nodes = reachable(outputs)
    sums = [node for node in nodes if node.op == "sum"]
    per_observation = dependents(nodes, [*wide, *columns, *sums])
    hoisted = _frontier(outputs, lambda node: node.index not in per_observation, stop=stored)
    # Across points, the same kind of loop serves: it takes them for one row of observations.
    once = Loop(
        hoisted,
        [Block(constants, per_observation=False), Block(point)],
        summed=False,
        optimised=optimised and len(reachable(hoisted)) <= _MOST_OPTIMISED,
    )
    blocks = [
        Block(hoisted, per_observation=False),
        Block(wide),
        Block(stored, indexed=True),
        *(Block([column], indexed=True) for column in columns),
    ]
    return once, Loop(outputs, blocks, summed=summed, optimised=optimised)


def _second_derivatives(nodes: list[Node], parameters: list[Node]) -> int:
    """How many entries of all the nodes' Hessians may be other than 0."""
    depends = {parameter.index: 1 << j for j, parameter in enumerate(parameters)}
    for node in nodes:
        for arg in node.args:
            depends[node.index] = depends.get(node.index, 0) | depends.get(arg.index, 0)
    products = (node for node in nodes if node.op not in ("add", "sub", "neg", "input", "constant"))
    return sum(math.comb(depends[node.index].bit_count() + 1, 2) for node in products)


def _frontier(
    outputs: list[Node], inside: Callable[[Node], bool], stop: Sequence[Node] = ()
) -> list[Node]:
    """The largest numeric subexpressions of `outputs` that are `inside`, constants aside."""
    found: dict[int, Node] = {}
    seen, pending = {node.index for node in stop}, list(outputs)
    while pending:
        node = pending.pop()
        if node.index in seen or node.op == "constant":
            continue
        seen.add(node.index)
        if inside(node) and not node.boolean:
            found[node.index] = node
        else:
            pending.extend(node.args)
    return [found[index] for index in sorted(found)]


@cache
def _hessian_places(size: int) -> Ints:
    """Where each entry of the Hessian stands among a loop's outputs."""
    places = np.empty((size, size), dtype=np.int64)
    upper = np.triu_indices(size)
    places[upper] = places.T[upper] = 1 + size + np.arange(len(upper[0]))
    return places


def _columns_of(array: Floats, chosen: Ints) -> Floats:
    """Some of the points on the last axis, unless one serves them all."""
    return array if array.shape[-1] == 1 else array[..., chosen]


class CompiledFormula(BoundFormula):
    analytic = True

    def __init__(self, program: Program, constants: Floats, columns: list[Floats]) -> None:
        self.count, self.n = max(map(len, columns)), columns[0].shape[1]
        self.nonsmooth, self.errors = program.nonsmooth, {}
        if any(c.shape not in ((1, self.n), (self.count, self.n)) for c in columns):
            raise ValueError(f"Columns of unequal shapes: {[c.shape for c in columns]}")
        self._program, self._constants = program, constants[:, None]
        self._columns = [np.ascontiguousarray(column, dtype=float)[None] for column in columns]
        self._stored = program.stored_terms(self._constants, self._columns)

    def value(self, theta: Point, rows: Ints) -> Floats:
        return self._expand(theta, None, rows, 0, summed=True).value

    def rounding(self, theta: Point, rows: Ints) -> Floats | None:
        sizes, errors = self._outputs(theta, None, rows, 0, summed=True, rounding=True)
        # The n additions round in either direction, so their errors grow as a random walk.
        bound: Floats = np.fmin(errors + UNIT_ROUNDOFF * np.sqrt(self.n) * sizes, np.inf)
        return bound

    def term_graph(self) -> TermGraph:
        data = [*(column[0] for column in self._columns), *self._stored]
        return self._program.term_graph(self._constants[:, 0], data)

    def sums(self, theta: Point, units: Floats, rows: Ints, order: int = 2) -> Derivatives:
        return self._expand(theta, units, rows, order, summed=True)

    def terms(self, theta: Point, units: Floats, rows: Ints, order: int = 2) -> Derivatives:
        return self._expand(theta, units, rows, order, summed=False)

    def _expand(
        self, theta: Point, units: Floats | None, rows: Ints, order: int, *, summed: bool
    ) -> Derivatives:
        if units is not None and order and self._program.is_large:
            return self._by_pairs(theta, units, rows, order, summed=summed)
        out = self._outputs(theta, units, rows, order, summed=summed)
        hessian = out[_hessian_places(len(theta))] if order == 2 else out[:0]
        return Derivatives(out[0], out[1 : 1 + len(theta)], hessian)

    def _by_pairs(
        self, theta: Point, units: Floats, rows: Ints, order: int, *, summed: bool
    ) -> Derivatives:
        """From a loop in two general directions, whose size does not grow with the parameters."""
        size, count = len(theta), len(rows)
        along = units if units.ndim == 3 else np.eye(size)[..., None] * units
        along = np.broadcast_to(along, (size, size, count))
        first, second = np.triu_indices(size) if order == 2 else np.diag_indices(size)
        shape = (count,) if summed else (count, self.n)
        score, hessian = (
            np.empty((size, *shape)),
            np.empty((size, size, *shape) if order == 2 else 0),
        )
        per_point = 1 if summed and all(entry.ndim == 1 for entry in theta) else self.n
        at_once = max(1, _MOST_POINTS // max(count * per_point, 1))
        for start in range(0, len(first), at_once):
            j, k = first[start : start + at_once], second[start : start + at_once]
            points = np.tile(np.arange(count), len(j))
            steps = np.stack([along[:, j], along[:, k]], axis=1).reshape(size, 2, -1)
            tiled = [_columns_of(entry.T, points).T for entry in theta]
            out = self._outputs(tiled, steps, np.asarray(rows)[points], order, summed=summed)
            out = out.reshape(len(out), len(j), *shape)
            score[j[j == k]] = out[1, j == k]
            if order == 2:
                hessian[j, k] = hessian[k, j] = out[_hessian_places(2)[0, 1]]
        return Derivatives(out[0, 0], score, hessian)

    def _outputs(
        self, theta: Point, units: Floats | None, rows: Ints, order: int, **kind: bool
    ) -> Floats:
        """The quick loop's, mended by the careful one where it met 0 times infinity."""
        out = self._run(theta, units, rows, order, **kind)
        if len(out) == 1 or np.isfinite(out).all():
            return out
        spoiled = (np.abs(out[0]) < _ORDINARY) & ~np.isfinite(out).all(axis=0)
        again = np.flatnonzero(spoiled.reshape(len(rows), -1).any(axis=1))
        if len(again):
            point = [_columns_of(entry.T, again).T for entry in theta]
            steps = None if units is None else _columns_of(units, again)
            mended = self._run(point, steps, np.asarray(rows)[again], order, careful=True, **kind)
            quick = out[:, again]
            out[:, again] = np.where(np.isfinite(quick) | ~np.isfinite(mended), quick, mended)
        return out

    def _run(
        self,
        theta: Point,
        units: Floats | None,
        rows: Ints,
        order: int,
        *,
        summed: bool,
        rounding: bool = False,
        careful: bool = False,
    ) -> Floats:
        rows = np.ascontiguousarray(rows, dtype=np.int64)
        size, count = len(theta), len(rows)
        # The loops check no bounds. Read as unsigned, a negative row is too large as well.
        if count and self.count > 1 and rows.view(np.uint64).max() >= self.count:
            raise IndexError(f"A row is outside the {self.count} samples")
        is_wide = tuple(entry.ndim == 2 for entry in theta)
        narrow = size - sum(is_wide)
        steps = np.empty((0, 1)) if units is None or not order else units
        general = steps.shape[1] if steps.ndim == 3 else 0
        if general:
            steps = steps.reshape(size * general, -1)
        point, wide = (
            np.empty((narrow + len(steps), 1, count)),
            np.empty((size - narrow, count, self.n)),
        )
        point[narrow:, 0] = steps
        targets = iter(point), iter(wide)
        for entry, flag in zip(theta, is_wide, strict=True):
            next(targets[flag])[...] = entry
        once, each = self._program.loops(
            _Variant(order, summed, general, is_wide, rounding, careful)
        )
        hoisted = once(_ONE_ROW, count, self._constants, point)[:, 0]
        return each(rows, self.n, hoisted, wide, self._stored, *self._columns)
