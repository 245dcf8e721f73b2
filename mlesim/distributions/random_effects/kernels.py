"""The compiled loops of adaptive quadrature, with a group in each lane.

A *block* is a vector of groups, and a *slot* holds one row of each group of a block. The effects
are `factor @ u`, where u is standard normal. The score is the posterior mean of the conditional
score. The Hessian is the posterior mean of the conditional Hessian, plus the posterior variance of
that score. So a row needs derivatives only in its *local* parameters: its predictors, and the
family's other parameters.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np

from mlesim.compiler.derivatives import expansion
from mlesim.compiler.graph import Node, reachable
from mlesim.compiler.nested_loops import Kernel, LoopNest
from mlesim.compiler.special import smooth_switch
from mlesim.distributions.random_effects.covariance import (
    Matrix,
    cholesky,
    dot,
    factor_entries,
    inverse_of_lower,
    lower_triangle,
    product,
    transposed,
)
from mlesim.distributions.regression.linear import spans

#: A mode is found when Newton's step is under 0.2 posterior sds, and that step is then taken.
_FOUND = 0.2**2
#: The prior's curvature is 1. Where a heavy-tailed family takes most of that away, or all, the
#: search still needs an uphill step of moderate length.
_LEAST_CURVATURE = 0.25


@dataclass(frozen=True, eq=False)
class Term:
    """The nodes of a `TermGraph`. Equal formulas share their nodes, so identity is equality."""

    value: Node
    parameters: list[Node]
    constants: list[Node]
    data: list[Node]

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Term) and other.value is self.value


class Shape(NamedTuple):
    #: The number of coordinates in each predictor.
    bases: tuple[int, ...]
    effects: int
    others: int

    @property
    def locals(self) -> int:
        return len(self.bases) + self.others

    @property
    def first_other(self) -> int:
        return sum(self.bases) + len(factor_entries(self.effects))

    @property
    def size(self) -> int:
        return self.first_other + self.others


class _Span(NamedTuple):
    """Coordinates that move one local parameter, each by its column times the same entry of u."""

    place: slice
    local: int
    entry: int | None


def _spans(shape: Shape) -> list[_Span]:
    count, effects = len(shape.bases), range(shape.effects)
    sizes = [*shape.bases, *(shape.effects - b for b in effects), *[1] * shape.others]
    local = [*range(count), *[0] * shape.effects, *range(count, shape.locals)]
    entry = [*[None] * count, *effects, *[None] * shape.others]
    return [
        span
        for span in map(_Span, spans(sizes), local, entry)
        if span.place.stop > span.place.start
    ]


class _Blocks:
    """A program that visits each block of each point.

    Without a `term` to inline, the rows' derivatives come from a table, one for each node.
    """

    def __init__(self, shape: Shape, term: Term | None) -> None:
        self.shape, self._term, self.nest = shape, term, LoopNest()
        array = self.nest.array
        self.counts, self._rows, self._edges = (
            array(name, 1, "indices") for name in ("counts", "rows", "edges")
        )
        self.point = array("point", 2, "numbers")
        self.columns, self.predictors = array("columns", 3), array("predictors", 3)
        self.state, self._live = array("state", 3), array("live", 2)
        if term is None:
            self._table = array("table", 4)
        else:
            self._constants = array("constants", 1, "numbers")
            self._data = [array(f"data{k}", 2) for k in range(len(term.data))]

    def compiled(self, visit: Callable[[], None]) -> Kernel:
        nest, shape, first = self.nest, self.shape, sum(self.shape.bases)

        def each_point(i: str) -> None:
            self.i, self.sample = i, self._rows[i]
            entries = [self.point[i, j] for j in range(first, shape.first_other)]
            self.factor = lower_triangle(entries, shape.effects)
            self._fixed = [self.point[i, shape.first_other + j] for j in range(shape.others)]
            if self._term is not None:
                self._fixed += [self._constants[j] for j in range(len(self._term.constants))]
            nest.repeat(self.counts[1], each_block)

        def each_block(block: str) -> None:
            self.block, self._slots = block, (self._edges[block], self._edges[nest.add(block, 1)])
            visit()

        nest.repeat(self.counts[0], each_point)
        return nest.compiled()

    def over_rows(self, body: Callable[[str], Any]) -> Any:
        return self.nest.sums(self._slots[1], lambda slot: body(slot) or (), self._slots[0])

    def loadings(self, slot: str) -> list[Node]:
        """What each effect is multiplied by, which are the columns of the factor's first column."""
        first = sum(self.shape.bases)
        return [self.columns[self.sample, first + a, slot] for a in range(self.shape.effects)]

    def row(self, slot: str, node: Any, shift: Node, size: int, order: int) -> list[Node]:
        """A row's `expansion` in its first `size` local parameters; 0 where a slot has no row."""
        if self._term is None:
            count = 1 + size + (order == 2) * size * (size + 1) // 2
            found = [self._table[k, self.i, node, slot] for k in range(count)]
        else:
            main, *rest = (self.predictors[self.i, k, slot] for k in range(len(self.shape.bases)))
            inputs = [main + shift, *rest, *self._fixed]
            value = _copied(self._term, [*inputs, *(one[self.sample, slot] for one in self._data)])
            directions = [{x.index: value.graph.constant(1)} for x in inputs[:size]]
            found = expansion(value, list(directions), order, careful=False)
        is_live = self._live[self.sample, slot] > 0
        return [smooth_switch(is_live, entry, 0.0) for entry in found]


def _copied(term: Term, inputs: list[Node]) -> Node:
    given = [*term.parameters, *term.constants, *term.data]
    copies = {node.index: new for node, new in zip(given, inputs, strict=True)}
    for node in reachable([term.value], stop=given):
        if node.index not in copies:
            copies[node.index] = inputs[0].graph.copy(node, [copies[a.index] for a in node.args])
    return copies[term.value.index]


class State(NamedTuple):
    """What is known of a group's posterior mode. The fields lie in this order in an array."""

    #: 1 once the search has ended.
    ended: Any
    #: The log of likelihood times prior, at `best`.
    top: Any
    #: The u to try next, and in the end the mode.
    centre: list[Any]
    best: list[Any]
    #: The inverse of the Cholesky factor of the curvature.
    scale: list[Any]

    @staticmethod
    def size(effects: int) -> int:
        return 2 + 2 * effects + len(factor_entries(effects))

    @staticmethod
    def of(fields: Any, effects: int) -> "State":
        ended, top, *rest = fields
        return State(ended, top, rest[:effects], rest[effects : 2 * effects], rest[2 * effects :])

    def fields(self) -> list[Any]:
        return [self.ended, self.top, *self.centre, *self.best, *self.scale]


def _loaded_state(program: _Blocks) -> State:
    effects = program.shape.effects
    fields = [program.state[program.i, k, program.block] for k in range(State.size(effects))]
    return State.of(fields, effects)


def _times(matrix: Matrix, vector: list[Any]) -> list[Any]:
    return [dot(row, vector) for row in matrix]


def _posterior_slope(factor: Matrix, scores: list[Any], u: list[Any]) -> list[Any]:
    """The gradient in u of the log posterior, from the rows' score in the effects."""
    return [s - x for s, x in zip(_times(transposed(factor), scores), u, strict=True)]


def _predictors(shape: Shape, term: Term | None) -> Kernel:
    """Adds the columns times their coordinates to `predictors`, which hold the offsets."""
    p = _Blocks(shape, term)

    def add(slot: str) -> None:
        def summand(j: str) -> list[Node]:
            return [p.point[p.i, j] * p.columns[p.sample, j, slot]]

        for k, place in enumerate(spans(shape.bases)):
            if shape.bases[k]:
                p.predictors[p.i, k, slot] += p.nest.sums(place.stop, summand, place.start)[0]

    return p.compiled(lambda: p.over_rows(add))


def _in_effects(p: _Blocks, effects: list[Any]) -> list[Node]:
    """A group's log-likelihood given its effects, then its gradient and its Hessian by rows."""

    def row(slot: str) -> list[Node]:
        z = p.loadings(slot)
        value, slope, bend = p.row(slot, 0, dot(z, effects), 1, 2)
        return [value, *(slope * a for a in z), *(bend * (a * b) for a in z for b in z)]

    return list(p.over_rows(row))


def _without_effects(shape: Shape, term: Term | None) -> Kernel:
    """Writes each group's gradient and Hessian in its effects, where they are 0."""
    p = _Blocks(shape, term)
    results = p.nest.array("results", 3)

    def visit() -> None:
        for k, total in enumerate(_in_effects(p, [0.0] * shape.effects)[1:]):
            results[k, p.i, p.block] = total

    return p.compiled(visit)


def _modes(shape: Shape, term: Term | None) -> Kernel:
    """Takes `counts[2]` safeguarded Newton steps toward the modes that are not yet found."""
    p, size = _Blocks(shape, term), shape.effects

    def tried(old: State) -> State:
        u = old.centre
        value, *sums = _in_effects(p, _times(p.factor, u))
        value -= dot(u, u) / 2
        bends = [sums[size * (a + 1) : size * (a + 2)] for a in range(size)]
        bends = product(transposed(p.factor), product(bends, p.factor))
        curvature = [[(a == b) - bends[a][b] for b in range(size)] for a in range(size)]
        scale = inverse_of_lower(cholesky(curvature, _LEAST_CURVATURE))
        whitened = _times(scale, _posterior_slope(p.factor, sums[:size], u))
        step, decrement = _times(transposed(scale), whitened), dot(whitened, whitened)
        ahead = [x + move for x, move in zip(u, step, strict=True)]
        entries = [scale[a][b] for a, b in factor_entries(size)]
        accepted = State(decrement < _FOUND, value, ahead, u, entries)
        nearer = [best + (x - best) / 4 for x, best in zip(u, old.best, strict=True)]
        rejected = old._replace(ended=old.top == -np.inf, centre=nearer)
        return _chosen((value > old.top) & (decrement < np.inf), accepted, rejected)

    def _chosen(condition: Node, first: State, second: State) -> State:
        pairs = zip(first.fields(), second.fields(), strict=True)
        return State.of([smooth_switch(condition, a, b) for a, b in pairs], size)

    def advance(_: str) -> None:
        is_open = p.state[p.i, 0, p.block] == 0
        with p.nest.if_any(is_open):
            old = _loaded_state(p)
            for k, field in enumerate(_chosen(is_open, tried(old), old).fields()):
                p.state[p.i, k, p.block] = field

    return p.compiled(lambda: p.nest.repeat(p.counts[2], advance))


class _Moments:
    """A block's posterior moments of the conditional score and Hessian, summed node by node."""

    def __init__(self, program: _Blocks) -> None:
        self._p, self._nest, array = program, program.nest, program.nest.array
        self._spans, size = _spans(program.shape), program.shape.locals
        self._pairs = list(combinations_with_replacement(self._spans, 2))
        self._bend_places = list(combinations_with_replacement(range(size), 2))
        #: By slot: a row's derivatives at this node, and its posterior sum for each pair of spans.
        self._at_node, self._bends = array("at_node", 2), array("bends", 2)
        #: The score at this node, and the posterior sums of it and of its products.
        self._now, self._first, self._second = (
            array("now", 1),
            array("first", 1),
            array("second", 2),
        )
        self._score, self._hessian = array("score", 3), array("hessian", 4)

    def keep(self, slot: str, derivatives: list[Node]) -> None:
        for k, entry in enumerate(derivatives):
            self._at_node[slot, k] = entry

    def _over(self, span: _Span, body: Callable[[str], None], last: str | None = None) -> None:
        stop = span.place.stop if last is None else self._nest.add(last, 1)
        self._nest.repeat(stop, body, span.place.start)

    def add(self, weight: Node, u: list[Node]) -> None:
        """A node without weight may have derivatives that are not numbers."""
        p, counts = self._p, weight > 0

        def multiplier(span: _Span) -> Any:
            return 1.0 if span.entry is None else u[span.entry]

        def add_bends(slot: str) -> None:
            for k, (one, other) in enumerate(self._pairs):
                first, second = sorted((one.local, other.local))
                place = self._bend_places.index((first, second))
                bend = smooth_switch(counts, self._at_node[slot, p.shape.locals + place], 0.0)
                self._bends[slot, k] += bend * (weight * multiplier(one) * multiplier(other))

        def add_score(span: _Span, j: str) -> None:
            (total,) = p.over_rows(
                lambda slot: [p.columns[p.sample, j, slot] * self._at_node[slot, span.local]]
            )
            score = self._now[j] = smooth_switch(counts, total * multiplier(span), 0.0)
            self._first[j] += weight * score

            def add_product(k: str) -> None:
                self._second[j, k] += weight * score * self._now[k]

            self._nest.repeat(self._nest.add(j, 1), add_product)

        p.over_rows(add_bends)
        for span in self._spans:
            self._over(span, lambda j, span=span: add_score(span, j))  # type: ignore[misc]

    def finish(self, mass: Node) -> None:
        """Writes the score and the Hessian's lower triangle, and clears the sums."""
        p, share = self._p, 1 / mass

        def write_score(j: str) -> None:
            self._score[p.i, p.block, j], self._first[j] = self._first[j] * share, 0.0

        def write_row(pair: int, j: str) -> None:
            def write(k: str) -> None:
                (bend,) = p.over_rows(
                    lambda slot: [
                        p.columns[p.sample, j, slot]
                        * p.columns[p.sample, k, slot]
                        * self._bends[slot, pair]
                    ]
                )
                square = self._score[p.i, p.block, j] * self._score[p.i, p.block, k]
                self._hessian[p.i, p.block, j, k] += (bend + self._second[j, k]) * share - square
                self._second[j, k] = 0.0

            earlier, later = self._pairs[pair]
            self._over(earlier, write, j if earlier == later else None)

        def clear(slot: str) -> None:
            for pair in range(len(self._pairs)):
                self._bends[slot, pair] = 0.0

        self._nest.repeat(self._spans[-1].place.stop, write_score)
        for pair, (_, later) in enumerate(self._pairs):
            self._over(later, lambda j, pair=pair: write_row(pair, j))  # type: ignore[misc]
        p.over_rows(clear)


def _integrals(shape: Shape, term: Term | None, with_derivatives: bool) -> Kernel:
    """Writes each group's log-likelihood and error, by a rule of `counts[2]` nodes.

    With g the log posterior, the exact means of dg/du and of 1 + u dg/du are 0. What the rule gives
    for them is its error in the scores of the effects' means and log sds.
    """
    p, size = _Blocks(shape, term), shape.effects
    nodes, log_weights = (
        p.nest.array("nodes", 2, "numbers"),
        p.nest.array("log_weights", 1, "numbers"),
    )
    results, moments = p.nest.array("results", 3), _Moments(p) if with_derivatives else None

    def visit() -> None:
        state = _loaded_state(p)
        scale = lower_triangle(state.scale, size)

        def at_node(k: str) -> list[Node]:
            away = _times(transposed(scale), [nodes[k, a] for a in range(size)])
            u = [centre + step for centre, step in zip(state.centre, away, strict=True)]
            effects = _times(p.factor, u)

            def row(slot: str) -> list[Node]:
                z, wanted = p.loadings(slot), (shape.locals, 2) if moments else (1, 1)
                value, *derivatives = p.row(slot, k, dot(z, effects), *wanted)
                if moments:
                    moments.keep(slot, derivatives)
                return [value, *(derivatives[0] * a for a in z)]

            value, *scores = p.over_rows(row)
            weight = np.exp(value - dot(u, u) / 2 - state.top + log_weights[k])
            weight = smooth_switch(weight > 0, weight, 0.0)
            if moments:
                moments.add(weight, u)
            slope = _posterior_slope(p.factor, scores, u)
            zeros = [*slope, *(1 + x * s for x, s in zip(u, slope, strict=True))]
            return [weight, *(smooth_switch(weight > 0, weight * x, 0.0) for x in zeros)]

        mass, *misses = p.nest.sums(p.counts[2], at_node)
        log_volume = sum(np.log(scale[a][a]) for a in range(size))
        results[0, p.i, p.block] = state.top + np.log(mass) + log_volume
        results[1, p.i, p.block] = sum(map(abs, misses)) / mass
        if moments:
            moments.finish(mass)

    return p.compiled(visit)


class Kernels:
    """The loops for one family and one shape of model, each compiled when first needed."""

    def __init__(self, shape: Shape, term: Term | None) -> None:
        self.pairs = len(_spans(shape)) * (len(_spans(shape)) + 1) // 2
        self.predictors, self.modes = _predictors(shape, term), _modes(shape, term)
        self.without_effects = _without_effects(shape, term)
        self.integrals = lru_cache(lambda derivatives: _integrals(shape, term, derivatives))


kernels_for = lru_cache(maxsize=64)(Kernels)
