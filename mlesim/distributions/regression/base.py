"""What a regression is made of, and how its data are drawn and read."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from mlesim.arrays import Bools, Floats, Ints
from mlesim.compiler import Path
from mlesim.distributions.base import Distribution
from mlesim.distributions.domains import real
from mlesim.distributions.labels import LikeComponents
from mlesim.distributions.links import Link
from mlesim.distributions.reading import known_values
from mlesim.distributions.regression.choosing_links import shifting_scale
from mlesim.distributions.regression.design import Design, RegressionSamples
from mlesim.distributions.regression.formula import stacked
from mlesim.distributions.regression.linear import LinearPredictor, spans
from mlesim.distributions.regression.random_covariates import RandomCovariates
from mlesim.distributions.regression.row_model import predictor_names, row_model, varies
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


class RegressionBase(Distribution):
    """All of a regression but its likelihood, and what a fit needs."""

    def __init__(
        self,
        base: Distribution,
        row: RowDistribution,
        links: Sequence[Link],
        tables: Tables,
        design: Design,
        source: RandomCovariates | None,
        build: Callable[..., Self],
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

    def with_base(self, change: Callable[[Distribution], Distribution]) -> Self:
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
        return self.row.independent_rows

    @property
    def why_no_limits(self) -> str | None:
        return self.row.why_no_limits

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
        require_possible(self._row.support, flat, data)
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

    def given(self, samples: Samples) -> Self:
        model, rows = self.fix(**self.row.estimated_constants(samples)), self._rows(samples)
        design = rows.design if rows.positions.ndim == 1 else rows.design.take(rows.positions[0])
        model.design, model.source = replace(design, weights=samples.weights), None
        return model


def _observed(drawn: ColumnSamples) -> dict[str, Floats]:
    """The response, without the constants that it was drawn at."""
    return {name: column for name, column in drawn.columns.items() if name not in drawn.shared}


def _given(values: Floats, rng: np.random.Generator, size: int) -> Floats:
    return values
