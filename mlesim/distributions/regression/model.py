"""A family in which some parameters follow linear predictors."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from mlesim.arrays import Bools, Floats, Ints
from mlesim.compiler import Path
from mlesim.distributions.base import Distribution
from mlesim.distributions.domains import real
from mlesim.distributions.expectations.base import Expectations
from mlesim.distributions.information.moments import score_distribution
from mlesim.distributions.information.scores import IntegratedScores, ScoreDistribution
from mlesim.distributions.labels import LikeComponents
from mlesim.distributions.links import Link
from mlesim.distributions.model import Model
from mlesim.distributions.reading import known_values
from mlesim.distributions.regression import starts
from mlesim.distributions.regression.choosing_links import shifting_scale
from mlesim.distributions.regression.design import Design, RegressionSamples
from mlesim.distributions.regression.formula import stacked
from mlesim.distributions.regression.information import RegressionScores
from mlesim.distributions.regression.likelihood import RegressionLikelihood
from mlesim.distributions.regression.linear import LinearPredictor, spans
from mlesim.distributions.regression.random_covariates import RandomCovariates
from mlesim.distributions.regression.row_model import predictor_names, row_model, varies
from mlesim.distributions.regression.row_moments import NoQuadrature, RowMoments
from mlesim.distributions.regression.tables import Tables
from mlesim.distributions.rows import RowDistribution
from mlesim.distributions.samples import ColumnSamples, Samples
from mlesim.distributions.supports import require_possible
from mlesim.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

T = TypeVar("T")


class _Rows(NamedTuple):
    """Samples as this model sees them, whichever model drew them."""

    design: Design
    positions: Ints
    #: With this model's known constants for each row.
    responses: ColumnSamples
    #: In the free coefficients alone.
    predictors: list[LinearPredictor]


class RegressionModel(Distribution):
    def __init__(
        self,
        base: Distribution,
        row: RowDistribution,
        links: Sequence[Link],
        tables: Tables,
        design: Design,
        source: RandomCovariates | None,
        build: Callable[..., RegressionModel],
    ) -> None:
        """`row` is `base` with a predictor in place of the parameters of each of the `links`.

        If covariates are drawn from a `source`, `design` is a pilot draw. `build` is `regression`
        with this one's formulas and links.
        """
        family = base.family
        assert family is not None
        self._base, self._family, self._row, self._build = base, family, row, build
        self._tables, self.design, self.source = tables, design, source
        self.links, self.link, self.support = tuple(links), links[0], row.support
        self.coefficients = tuple(name for names in tables.coefficients for name in names)
        self._offsets = [offset for _, offset in predictor_names(len(links))]
        others = {k: family.params.get(k, d) for k, d in list(row.declared.items())[len(links) :]}
        if taken := {*self.coefficients} & {*others, *base.constants}:
            raise InputError(
                f"{min(taken)!r} names both a covariate and a parameter of {base.name}. Rename the "
                f"column, or write I({min(taken)}) in the formula."
            )
        params = dict.fromkeys(self.coefficients, real) | others
        super().__init__(params, constants=base.constants, name=f"{base.name} regression")
        self._inherit(base)
        # A covariate may have the name of the parameter that it replaces, but not its domain.
        self.params |= dict.fromkeys(self.coefficients, real)
        self.single_peaked = self.link.single_peaked and len(links) == 1
        # The row model applies the constraints on parameters that differ from row to row.
        self.constraints = tuple(c for c in self.constraints if not varies(c.holds, family, links))
        self.like_components = self.like_components and self._still_alike()
        for name, function in base.derived.items():
            varying = varies(function, family, links)
            if varying and name in self.implied:
                del self.derived[name], self.implied[name]
            elif varying:
                raise InputError(
                    f"{name} is derived from {varying[0]}, which differs from row to row in this "
                    f"regression. Derive it from the coefficients instead, as in regression(...)"
                    f".derive({name}=lambda {self.coefficients[0]}, ...: ...)."
                )

    def _still_alike(self) -> tuple[LikeComponents, ...]:
        """A mixture's components can be exchanged if they have the same covariates and links."""
        tables, predictors = self._tables, {}
        has_offset = tables.exposure is not None or tables.offset is not None
        for link, names, is_main in zip(
            self.links, tables.coefficients, tables.is_main, strict=True
        ):
            columns = tuple(name.removeprefix(f"{link.replaced[0]}.") for name in names)
            kind = link.name, columns, has_offset and is_main
            predictors[link.replaced[0]] = kind, names
        return tuple(
            new for like in self.like_components for new in like.with_predictors(predictors)
        )

    def with_base(self, change: Callable[[Distribution], Distribution]) -> RegressionModel:
        """The same regression, with a changed model for its rows."""
        data = self.source.function if self.source else self.design.frame
        added = {"exposure": self._tables.exposure, "offset": self._tables.offset}
        return self._build(change(self._base), data=data, **added).with_settings_of(self)

    def fix(self, **values: Any) -> Self:
        model = super().fix(**values)
        if any(not isinstance(model.fixed.get(name, 0.0), float) for name in self.coefficients):
            raise InputError("A coefficient can be fixed only at one number.")
        return model

    def require_constants(self) -> None:
        self.row.require_constants()

    # One row, and the linear predictors.

    def while_alive(self, owner: Design | Samples, role: str, compute: Callable[[], T]) -> T:
        """`compute()`, kept as long as `owner` is. A study draws too many to keep them all."""
        kept: WeakKeyDictionary[Any, T] = self.remembered(role, WeakKeyDictionary)
        if (found := kept.get(owner)) is None:
            found = kept[owner] = compute()
        return found

    def _known(self, design: Design) -> dict[str, Floats]:
        """The constants that have a value for each row of `design`."""

        def read() -> dict[str, Floats]:
            return {
                k: known_values(k, self.fixed[k], self.domains[k], design.frame, design.rows)
                for k in self.row_constants
            }

        return self.while_alive(design, "known", read)

    @property
    def row(self) -> RowDistribution:
        """The model of one row, whose first parameters are the predictors."""
        return self.remembered("row", lambda: self._with_settings(self._row))

    def _with_settings(self, row: RowDistribution) -> RowDistribution:
        row = row.with_settings_of(self)
        row = row.fix(**self._known(self.design), **dict.fromkeys(self._offsets, 0.0))
        # Derived names and constraints may be functions of the coefficients.
        row.derived, row.implied = {}, {}
        row.constraints = tuple(c for c in row.constraints if c in self._base.constraints)
        return row.prepared()

    @property
    def path(self) -> Path:
        return self.row.path

    @property
    def independent_rows(self) -> bool:
        return bool(getattr(self.row, "independent_rows", True))

    @property
    def _free(self) -> Bools:
        return np.array([name in self.params for name in self.coefficients], dtype=bool)

    def _in_free_coefficients(self, predictors: Sequence[LinearPredictor]) -> list[LinearPredictor]:
        fixed, free = np.array([self.fixed.get(k, 0.0) for k in self.coefficients]), self._free
        places = spans([predictor.size for predictor in predictors])
        return [p.holding(fixed[own], free[own]) for p, own in zip(predictors, places, strict=True)]

    def _split(self, theta: Floats, design: Design) -> tuple[Floats, Floats]:
        """The predictors, (K, rows), to pass as the row model's offsets, and that model's theta."""
        arguments = self.arguments(theta)
        values = [
            predictor.values(np.array([arguments[name] for name in names]).reshape(-1, 1))
            for predictor, names in zip(design.predictors, self._tables.coefficients, strict=True)
        ]
        return np.vstack(values), np.r_[np.zeros(len(values)), theta[self._free.sum() :]]

    def _rows(self, samples: Samples) -> _Rows:
        def find() -> _Rows:
            own = self._in_own_design(self.row.column_samples(samples))
            design, positions = own.design, own.positions
            known = {k: v[np.atleast_2d(positions)] for k, v in self._known(design).items()}
            shared = own.shared - set(known) | set(known if own.shares_rows else ())
            responses = ColumnSamples(own.columns | known, shared, weights=own.weights)
            predictors = [predictor.at(positions) for predictor in design.predictors]
            return _Rows(design, positions, responses, self._in_free_coefficients(predictors))

        return self.while_alive(samples, "rows", find)

    def _in_own_design(self, samples: ColumnSamples) -> RegressionSamples:
        tables, own = self._tables, self.design
        if not isinstance(samples, RegressionSamples):
            placed = tables.samples(samples.columns, own, own.positions(samples.n))
            return replace(placed, shared=samples.shared, weights=samples.weights)
        if tables.reads_another_response(samples):
            return tables.read_stacked(samples.stacked(), samples.count, own)
        theirs = samples.design
        if theirs.key == own.key:
            return samples
        if samples.shares_rows:
            design = self.while_alive(theirs, "design", lambda: tables.redesign(theirs, own))
        else:
            design = self.while_alive(theirs, "design", lambda: self.design_for(theirs.frame))
        return replace(samples, design=design)

    def linear(self, samples: Samples) -> list[LinearPredictor]:
        """Each predictor on the rows of the samples, in its free coefficients."""
        return self._rows(samples).predictors

    def responses(self, samples: Samples) -> ColumnSamples:
        """The samples as the model of one row takes them."""
        return self._rows(samples).responses

    def design_for(self, frame: pd.DataFrame) -> Design:
        """For other rows, with the levels and scalings of this model's own."""
        return self._tables.design_like(frame, self.design)

    # Fitting.

    def likelihood(self, samples: Samples) -> RegressionLikelihood:
        row = self.row.likelihood(self.responses(samples))
        return RegressionLikelihood(row, self.linear(samples), list(self.params.values()))

    def undetermined(self, samples: Samples) -> Bools | None:
        predictors = self.linear(samples)
        if all(predictor.null_space is None for predictor in predictors):
            return None
        found = np.zeros((len(self.params), samples.count), dtype=bool)
        places = spans([predictor.size for predictor in predictors])
        for predictor, own in zip(predictors, places, strict=True):
            found[own], level = predictor.undetermined()
            found[places[-1].stop :] |= level
        return found

    def admits(self, samples: Samples) -> Bools:
        try:
            return self.row.admits(self.responses(samples))
        except InputError:
            # A transformed response may be impossible in only some of the samples.
            if not self._tables.reads_another_response(samples):
                raise
        if samples.count == 1:
            return np.zeros(1, dtype=bool)
        halves = slice(samples.count // 2), slice(samples.count // 2, None)
        return np.concatenate([self.admits(samples.take(half)) for half in halves])

    def thinned(self, samples: Samples, most: int) -> Samples:
        return samples.thinned(most) if isinstance(samples, RegressionSamples) else samples

    def _plain(self, samples: Samples) -> ColumnSamples:
        return self.row.as_exact(self.responses(samples))

    def first_guess(self, samples: Samples) -> Floats:
        def pooled_family() -> Model:
            fixed = {k: v for k, v in self.row.fixed.items() if k in self._family.domains}
            return self._family.fix(**fixed).prepared()

        family = self.remembered("family", pooled_family)
        fits = [starts.LeastSquares(one, samples.weights) for one in self.linear(samples)]
        coefficients, rest = starts.first_guess(family, self.links, self._plain(samples), fits)
        return np.vstack(
            [coefficients, *(rest[name] for name in list(self.params)[len(coefficients) :])]
        )

    @property
    def is_solved_exactly(self) -> bool:
        declared = self.declared | self._family.declared
        narrowed = self.restrictions or any(d != declared[k] for k, d in self.params.items())
        has_solver = self.link.solver is not None and len(self.links) == 1
        return bool(has_solver and not narrowed and self._free.any())

    def closed_form(self, samples: Samples) -> Floats | None:
        if not self.is_solved_exactly or self.link.solver is None:
            return None
        (predictor,), values = self.linear(samples), self._plain(samples).values
        theta = np.empty((len(self.params), samples.count))
        weights = np.ones(samples.n) if samples.weights is None else samples.weights
        offsets = np.broadcast_to(predictor.offset, values.shape)
        for row, (y, offset) in enumerate(zip(values, offsets, strict=True)):
            design, upper = predictor.orthonormal(row)
            along, rest = self.link.solver(design, y, offset, weights)
            theta[:, row] = [
                *np.linalg.solve(upper, along),
                *(rest[k] for k in self.params if k in rest),
            ]
        return theta

    def require_solvable(self) -> None:
        """Refuse covariates on a steep end of the support, where a gradient search stalls."""
        row, count = self.row.family, len(self.links)
        is_solved = (self.link.solver and count == 1) or self.link.added
        if row is None or is_solved or row.support.discrete:
            return
        if any(name not in row.fixed for name in row.constants):
            return
        known = self._known(self.design)
        first = row.fix(**{name: known[name][0] for name in row.row_constants})
        centre = np.array([domain.centre for domain in row.params.values()])
        scores = score_distribution(first.prepared(), centre)
        if isinstance(scores, IntegratedScores) and scores.moves_support[:count].any():
            raise InputError(
                f"The covariates would move an end of the support of {self._family.name}, and such "
                "a maximum is found only for uncensored uniform and pareto data with one formula. "
                "Put them on another parameter with on=."
            )

    def lengths(self, samples: Samples) -> Floats:
        rows, lengths = self._rows(samples), np.ones((len(self.params), samples.count))
        # Where each sample has rows of its own, those of the batch must not matter.
        design = rows.design if rows.positions.ndim == 1 else self.design
        steps = np.concatenate([predictor.lengths for predictor in design.predictors])[self._free]
        lengths[: len(steps)] = steps[:, None]
        places = spans([predictor.size for predictor in rows.predictors])
        for link, predictor, own in zip(self.links, rows.predictors, places, strict=True):
            if link.name == "identity" and (link is self.link or link.response):
                y = list(self._plain(samples).columns.values())[link.entry]
                y = link.response.to(y) if link.response else y
                lengths[own] *= starts.residual_spread(y, starts.LeastSquares(predictor))
        return lengths

    # The score's distribution.

    def expectations(self, samples: Samples) -> Expectations | None:
        return self.row.expectations(self.responses(samples), self.linear(samples))

    def integrated_scores(self, theta: Floats, n: int | None) -> ScoreDistribution | None:
        if not (self._free.any() and self.independent_rows):
            return None
        if self.source is None:
            return self._scores(theta, self.design, self.design.shares(n))
        return self.remembered(("random scores", theta.tobytes()), lambda: self._averaged(theta))

    def _averaged(self, theta: Floats) -> ScoreDistribution | None:
        """Over the law of random covariates, for which one large draw stands."""
        source, size = self.source, len(self.coefficients)
        assert source is not None
        design = self.remembered("population", lambda: self.design_for(source.population(size)))
        scores = self._scores(theta, design, np.full(design.rows, 1 / design.rows))
        if scores is not None:
            scores.noise = scores.sampling_error()
        return scores

    def _scores(self, theta: Floats, design: Design, shares: Floats) -> RegressionScores | None:
        def moments() -> RowMoments | None:
            predictors, at = self._split(theta, design)

            def scores_at(etas: Floats, known: Mapping[str, float]) -> ScoreDistribution | None:
                row = self.row.fix(**known).prepared() if known else self.row
                return score_distribution(row, np.r_[etas, at[len(etas) :]])

            try:
                return RowMoments(scores_at, predictors, self._known(design))
            except NoQuadrature:
                return None

        local = self.remembered(("moments", theta.tobytes()), moments)
        predictors = self._in_free_coefficients(design.predictors)
        return None if local is None else RegressionScores(local, predictors, shares)

    # Data, simulated and real.

    def draw(self, rng: np.random.Generator, theta: Floats, replicates: int, n: int) -> Samples:
        if self.source is not None:
            design = self.design_for(self.source.table(rng, replicates * n))
            positions = np.arange(design.rows).reshape(replicates, n)
            return self.draw_at(rng, theta, design, positions, replicates)

        def with_rows() -> tuple[RowDistribution, Floats, Ints]:
            (columns, at), positions = self._columns(theta, self.design), self.design.positions(n)
            row = self.row.fix(**{name: column[positions] for name, column in columns.items()})
            return row.prepared(), at, positions

        row, at, positions = self.remembered(("rows", theta.tobytes(), n), with_rows)
        return self._tables.samples(
            _observed(row.draw(rng, at, replicates, n)), self.design, positions
        )

    def draw_at(
        self,
        rng: np.random.Generator,
        theta: Floats,
        design: Design,
        positions: Ints,
        replicates: int,
        shift: Floats | None = None,
    ) -> RegressionSamples:
        """Responses at these rows of a design. `shift` is added to the main predictor."""

        shape, (columns, at) = (replicates, positions.shape[-1]), self._columns(theta, design)
        columns = {k: np.broadcast_to(v[positions], shape).ravel() for k, v in columns.items()}
        if shift is not None:
            columns[self._offsets[0]] = columns[self._offsets[0]] + shift.ravel()
        # As a function, a column of censoring times is shared out among the replicates.
        drawn = {k: partial(_given, v) for k, v in columns.items() if k in self.may_be_random}
        row = self.remembered("sampling row", self._sampling_row).fix(**columns | drawn).prepared()
        at_zero, size = self.row.family, shape[0] * shape[1]
        assert row.family is not None and at_zero is not None
        if at_zero.sample is None and len(self.links) == 1 and (scale := shifting_scale(at_zero)):
            # One table of quantiles then serves all the rows, and no tail need be integrated.
            values = scale.to(at_zero.draw(rng, at, 1, size).values) + columns[self._offsets[0]]
            flat = ColumnSamples({at_zero.response: scale.back(values)})
        else:
            flat = row.family.draw(rng, at, 1, size)
        true = replace(flat, columns={k: v.reshape(shape) for k, v in flat.columns.items()})
        return self._tables.samples(_observed(row.observe(rng, true)), design, positions)

    def _sampling_row(self) -> RowDistribution:
        family = row_model(self.links, self._family, vectorised=True)
        return self._with_settings(self._base.with_family(family))

    def _columns(self, theta: Floats, design: Design) -> tuple[dict[str, Floats], Floats]:
        """The row model's constants in each row, the predictors among them, and its theta."""
        predictors, at = self._split(theta, design)
        return self._known(design) | dict(zip(self._offsets, predictors, strict=True)), at

    def read(self, data: Any) -> RegressionSamples:
        return self._validated(self._tables.read(data), data)

    def read_batch(self, data_sets: Sequence[Any]) -> RegressionSamples:
        frame = stacked(data_sets)
        samples = self._tables.read_stacked(frame, len(data_sets), self.design)
        return self._validated(samples, frame)

    def _validated(self, samples: RegressionSamples, data: Any) -> RegressionSamples:
        columns = samples.columns | self._known(samples.design)
        flat = {name: column.reshape(1, -1) for name, column in columns.items()}
        require_possible(self.support, flat, data)
        return samples

    @property
    def named_columns(self) -> list[str]:
        return [*super().named_columns, *self._tables.named_columns]

    def at_rows(self, kept: Bools) -> Self:
        model = copy.copy(super().at_rows(kept))
        model._tables, model._memo = self._tables.at_rows(kept), None
        if self.design.rows == len(kept) and self.source is None:
            model.design = self.design.take(np.flatnonzero(kept))
        return model

    def given(self, samples: Samples) -> RegressionModel:
        model, rows = self.fix(**self.row.estimated_constants(samples)), self._rows(samples)
        design = rows.design if rows.positions.ndim == 1 else rows.design.take(rows.positions[0])
        model.design, model.source = replace(design, weights=samples.weights), None
        return model


def _observed(drawn: ColumnSamples) -> dict[str, Floats]:
    """The response, without the constants that it was drawn at."""
    return {name: column for name, column in drawn.columns.items() if name not in drawn.shared}


def _given(values: Floats, rng: np.random.Generator, size: int) -> Floats:
    return values
