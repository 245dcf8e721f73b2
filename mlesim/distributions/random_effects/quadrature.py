"""The likelihood of any family with random effects, by adaptive quadrature in each group."""

import copy
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement
from typing import Any, cast

import numpy as np

from mlesim.arrays import Bools, Floats, Ints
from mlesim.compiler import Derivatives
from mlesim.compiler.codegen.instructions import LANES
from mlesim.compiler.nested_loops import Kernel
from mlesim.distributions.likelihood import Likelihood
from mlesim.distributions.random_effects.covariance import (
    dot,
    factor_entries,
    lower_triangle,
    transposed,
)
from mlesim.distributions.random_effects.kernels import Kernels, Shape, State, Term, kernels_for
from mlesim.distributions.random_effects.likelihood import EffectScores, Marginal
from mlesim.distributions.random_effects.rules import NODES, Rule, rule
from mlesim.distributions.random_effects.samples import Groups, along_rows, of_samples
from mlesim.distributions.regression.linear import LinearPredictor

#: A rule is good enough if its errors in the groups' scores add up to less than this many root n,
#: and so would move an estimate by about this many standard errors if they all had one sign.
_TOLERANCE = 1e-3
#: They must also add up to less than this. The log-likelihood's error is about a twentieth of it,
#: so a change of rule moves that by less than any gain that counts against an estimator.
_MOST_ERROR = 0.01
#: With more groups than this, the coarsest rule is seldom good enough, and is not tried.
_MANY_GROUPS = 250
#: The fewest nodes on each axis that see a posterior's skewness, for start values.
_COARSE_NODES = 3
#: Newton's method descends an exponential wall by 1 in each step, so it crosses a factor of e**50.
_MOST_STEPS = 60
#: The rounding error of a sum of log-likelihoods, relative to their sizes.
_ROUNDING = 1e-14
#: Where the rows' derivatives must be tabulated, the most rows times nodes that are tried for one
#: sample beyond the first rule, and that are held for several at once. Each takes about 100 bytes.
_LARGEST_TABLE, _USUAL_TABLE = 1 << 22, 1 << 17


class Slots:
    """Rows laid out for the lanes: groups in blocks by size, each block as tall as its largest."""

    def __init__(self, groups: Groups) -> None:
        count, n = groups.sizes.shape
        self.blocks = -(-n // LANES)
        order = np.argsort(-groups.sizes, axis=1, kind="stable")
        #: The lane of each group, counted through all the blocks.
        self.lanes = np.argsort(order, axis=1)
        sizes, starts = np.zeros((2, count, self.blocks * LANES), dtype=np.int64)
        sizes[:, :n], starts[:, :n] = (along_rows(x, order) for x in (groups.sizes, groups.starts))
        heights = sizes[:, ::LANES].max(axis=0)
        self.edges = np.r_[0, np.cumsum(heights)]
        #: The block of each slot.
        self.block = np.repeat(np.arange(self.blocks), heights)
        depth = (np.arange(len(self.block)) - self.edges[self.block])[:, None]
        sizes, starts = (x.reshape(count, -1, LANES)[:, self.block] for x in (sizes, starts))
        self.live = np.ascontiguousarray(depth < sizes, dtype=float)
        #: The row in each lane of each slot; where there is none, the first.
        self.rows = np.where(depth < sizes, starts + depth, 0).reshape(count, -1)


def _in_lanes(values: Floats) -> Floats:
    return np.ascontiguousarray(values).reshape(*values.shape[:-1], -1, LANES)


class QuadratureMarginal(Marginal):
    """`row`, `predictors` and `loadings`, (samples, effects, rows), are at `slots.rows`."""

    def __init__(
        self, row: Likelihood, predictors: list[LinearPredictor], loadings: Floats, slots: Slots
    ) -> None:
        self.count, self.n, self.errors = row.count, slots.lanes.shape[1], row.errors
        self.row, self.slots, self.loadings = row, slots, _in_lanes(loadings)
        bases = tuple(len(predictor.triangle) for predictor in predictors)
        shape = self.shape = Shape(bases, loadings.shape[1], len(row.domains) - len(bases))
        columns = [predictor.basis for predictor in predictors]
        columns.append(loadings[:, [a for a, _ in factor_entries(shape.effects)]])
        columns.append(np.ones((len(loadings), shape.others, row.n)))
        self.offsets = _in_lanes(np.stack([predictor.offset for predictor in predictors], axis=1))
        self.arrays: dict[str, Any] = {
            "columns": _in_lanes(np.concatenate(columns, axis=1)),
            "edges": slots.edges,
            "live": slots.live,
        }
        self.node_counts = NODES[shape.effects][self.n > _MANY_GROUPS :]
        self._term = None
        if (graph := row.term_graph()) is not None:
            self._term = Term(graph.value, graph.parameters, graph.constants, graph.data)
            self.arrays["constants"] = graph.constant_values
            self.arrays |= {f"data{k}": _in_lanes(x) for k, x in enumerate(graph.data_values)}
        self.footprint = row.n * len(bases) + LANES * (shape.size + 8) * (slots.blocks + shape.size)

    def expansion(self, point: Floats, rows: Ints, order: int, by_group: bool) -> Derivatives:
        return Derivatives(
            *self._integrals(point, rows, order > 0, by_group and order > 1, by_group)[:3]
        )

    def coarse(self) -> Marginal:
        cheaper = copy.copy(self)
        cheaper.node_counts = (_COARSE_NODES,)
        return cheaper

    def error(self, point: Floats, rows: Ints) -> Floats:
        values, _, _, excess = self._integrals(point, rows, False, False, True)
        return cast(Floats, np.fmin(excess + _ROUNDING * (1 + np.abs(values)).sum(axis=1), np.inf))

    def effect_scores(self, point: Floats, rows: Ints) -> EffectScores:
        size = self.shape.effects
        found = _Posteriors.at(self, self._term, point, rows).without_effects()[..., : self.n]
        score, information = found[:size], -found[size:].reshape(size, size, len(rows), self.n)
        return EffectScores(point, score, information, np.zeros(len(rows), dtype=bool))

    def _integrals(self, point: Floats, rows: Ints, *wanted: bool) -> list[Floats]:
        def integrate(term: Term | None, which: Ints | slice) -> list[Floats]:
            return _Posteriors.at(self, term, point[which], rows[which]).integrals(*wanted)

        found = integrate(self._term, slice(None))
        value, *rest = (array.reshape(len(rows), -1).sum(axis=1) for array in found)
        spoiled = np.flatnonzero(np.isfinite(value) & np.isnan(sum(rest)))
        if self._term is not None and len(spoiled):
            # An inlined term gives NaN for 0 times infinity, which the row's likelihood mends.
            for array, mended in zip(found, integrate(None, spoiled), strict=True):
                array[spoiled] = mended
        return found


@dataclass(frozen=True)
class _Posteriors:
    """The groups' posteriors at some points. Without a `term`, the rows are tabulated."""

    marginal: QuadratureMarginal
    term: Term | None
    point: Floats
    rows: Ints
    predictors: Floats
    state: Floats

    @staticmethod
    def at(
        marginal: QuadratureMarginal, term: Term | None, point: Floats, rows: Ints
    ) -> "_Posteriors":
        count, offsets = len(rows), of_samples(marginal.offsets, rows)
        state = np.zeros((count, State.size(marginal.shape.effects), marginal.slots.blocks, LANES))
        State.of(state.swapaxes(0, 1), marginal.shape.effects).top[:] = -np.inf
        predictors = np.broadcast_to(offsets, (count, *offsets.shape[1:])).copy()
        found = _Posteriors(marginal, term, point, rows.astype(np.int64), predictors, state)
        found._run(found._kernels.predictors, 0, table=np.empty((1, 1, 1, 1, LANES)))
        return found

    def take(self, which: Ints) -> "_Posteriors":
        if len(which) == len(self.rows):
            return self
        names = "point", "rows", "predictors", "state"
        return replace(self, **{name: getattr(self, name)[which] for name in names})

    @property
    def _kernels(self) -> Kernels:
        return kernels_for(self.marginal.shape, self.term)

    def _run(self, kernel: Kernel, count: int, **arrays: Any) -> None:
        counts = np.array([len(self.rows), self.marginal.slots.blocks, count], dtype=np.int64)
        kernel({**self.marginal.arrays, **vars(self), "counts": counts, **arrays})

    def _table(self, shift: Floats, size: int, order: int) -> Floats:
        """Rows' expansions in `size` local parameters: (entries, points, nodes, slots, lanes)."""
        row, shape = self.marginal.row, self.marginal.shape
        count, nodes = shift.shape[:2]
        main, *further = self.predictors.swapaxes(0, 1)
        predictors = [main[:, None] + shift, *(np.repeat(x, nodes, axis=0) for x in further)]
        others = np.repeat(self.point[:, shape.first_other :].T, nodes, axis=1)
        units = np.ones((shape.locals, count * nodes))
        for j, values in enumerate(others, len(predictors)):
            units[j] = np.where((unit := row.domains[j].unit(values)) > 0, unit, 1)
        theta: Any = [*(x.reshape(count * nodes, -1) for x in predictors), *others]
        terms = row.terms(theta, units, np.repeat(self.rows, nodes))
        assert terms is not None
        units = units[..., None]
        entries = [terms.value, *(terms.score[:size] / units[:size])]
        pairs = combinations_with_replacement(range(size), 2) if order == 2 else ()
        entries += [terms.hessian[a, b] / units[a] / units[b] for a, b in pairs]
        return np.array(entries).reshape(len(entries), count, nodes, -1, LANES)

    def _tabulated(self, nodes: Floats, size: int, order: int) -> Floats | None:
        if self.term is not None:
            return None
        marginal, effects = self.marginal, self.marginal.shape.effects
        state = State.of(self.state.swapaxes(0, 1)[:, :, None], effects)
        scale = transposed(lower_triangle(state.scale, effects))
        t = list(nodes.T[..., None, None])
        u = [centre + dot(own, t) for centre, own in zip(state.centre, scale, strict=True)]
        entries = self.point[:, sum(marginal.shape.bases) : marginal.shape.first_other]
        factor = lower_triangle(entries.T[..., None, None, None], effects)
        loadings = of_samples(marginal.loadings, self.rows).swapaxes(0, 1)[:, :, None]
        shift = dot(list(loadings), [dot(own, u)[:, :, marginal.slots.block] for own in factor])
        return self._table(shift, size, order)

    def without_effects(self) -> Floats:
        """Each lane's gradient and Hessian in the effects, (entries, points, lanes), at 0."""
        size = self.marginal.shape.effects
        results = np.empty((size + size**2, len(self.rows), self.marginal.slots.blocks, LANES))
        table = self._tabulated(np.zeros((1, size)), 1, 2)
        self._run(self._kernels.without_effects, 0, table=table, results=results)
        return results.reshape(*results.shape[:2], -1)

    def _find_modes(self) -> Bools:
        """Whether they were all found, for each point."""
        effects, steps = self.marginal.shape.effects, 1 if self.term is None else _MOST_STEPS
        state = State.of(self.state.swapaxes(0, 1), effects)
        for _ in range(_MOST_STEPS // steps):
            table = self._tabulated(np.zeros((1, effects)), 1, 2)
            self._run(self._kernels.modes, steps, table=table)
            if state.ended.all():
                break
        return cast(Bools, ((state.ended > 0) & np.isfinite(state.top)).all(axis=(1, 2)))

    def integrals(self, *wanted: bool) -> list[Floats]:
        """The expansion by the first rule that is good enough, and the error where none is."""
        marginal, effects = self.marginal, self.marginal.shape.effects
        has_modes, pending = self._find_modes(), np.arange(len(self.rows))
        found: list[Floats] = []
        tolerance = min(_TOLERANCE * marginal.n**0.5, _MOST_ERROR)
        for count in marginal.node_counts:
            nodes, step = rule(effects, count), len(pending)
            if self.term is None:
                size = len(nodes.nodes) * marginal.row.n
                if found and size > _LARGEST_TABLE:
                    break
                step = max(1, _USUAL_TABLE // size)
            for start in range(0, len(pending), step):
                part = pending[start : start + step]
                arrays = self.take(part)._by_rule(nodes, *wanted)
                found = found or [np.empty((len(self.rows), *x.shape[1:])) for x in arrays]
                for array, values in zip(found, arrays, strict=True):
                    array[part] = values
            error = found[-1]
            error[error <= tolerance] = 0
            if not len(pending := np.flatnonzero((error > 0) & has_modes)):
                break
        found[-1][~has_modes] = np.inf
        return found

    def _by_rule(
        self, nodes: Rule, derivatives: bool, each_hessian: bool, by_group: bool
    ) -> list[Floats]:
        shape, slots, count = self.marginal.shape, self.marginal.slots, len(self.rows)
        size, local = shape.size * derivatives, shape.locals
        dimensions = {
            "results": (2, count, slots.blocks),
            "score": (count, slots.blocks, size),
            "hessian": (count, slots.blocks if each_hessian else 1, size, size),
            "at_node": (len(slots.block), local * (local + 3) // 2),
            "bends": (len(slots.block), self._kernels.pairs),
            "now": (shape.size,),
            "first": (shape.size,),
            "second": (shape.size, shape.size),
        }
        arrays = {name: np.zeros((*axes, LANES)) for name, axes in dimensions.items()}
        table = self._tabulated(nodes.nodes, *((local, 2) if derivatives else (1, 1)))
        kernel = self._kernels.integrals(derivatives)
        self._run(kernel, len(nodes.nodes), table=table, **nodes._asdict(), **arrays)

        def collected(array: Floats, apart: bool) -> Floats:
            """From (points, blocks, ..., lanes) to (points, groups or 1, ...)."""
            flat = np.moveaxis(array, 1, -2)
            flat = np.ascontiguousarray(flat).reshape(*flat.shape[:-2], array.shape[1] * LANES)
            if apart:
                in_order: Floats = along_rows(flat, of_samples(slots.lanes, self.rows))
                return np.moveaxis(in_order, -1, 1)
            return cast(Floats, flat[..., : self.marginal.n].sum(axis=-1)[:, None])

        value, error = arrays["results"]
        lower = collected(arrays["hessian"], each_hessian)
        return [
            collected(value, by_group),
            collected(arrays["score"], by_group),
            lower + np.tril(lower, -1).swapaxes(2, 3),
            collected(error, False)[:, 0],
        ]
