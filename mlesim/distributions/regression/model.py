"""A family in which one parameter follows a linear predictor."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from mlesim.arrays import Bools, Floats, Ints
from mlesim.compiler import Path
from mlesim.distributions.base import Distribution
from mlesim.distributions.domains import real
from mlesim.distributions.families import resolve
from mlesim.distributions.information.moments import score_distribution
from mlesim.distributions.information.scores import IntegratedScores, ScoreDistribution
from mlesim.distributions.links import OFFSET, PREDICTOR, Link
from mlesim.distributions.model import Model
from mlesim.distributions.reading import known_values
from mlesim.distributions.regression import starts
from mlesim.distributions.regression.design import Design, RegressionSamples
from mlesim.distributions.regression.information import NoQuadrature, RegressionScores, RowMoments
from mlesim.distributions.regression.likelihood import RegressionLikelihood
from mlesim.distributions.regression.predictor import link_for, row_model
from mlesim.distributions.regression.tables import Tables
from mlesim.distributions.rows import RowDistribution
from mlesim.distributions.samples import ColumnSamples, Samples
from mlesim.distributions.signatures import wanted_names
from mlesim.errors import InputError

if TYPE_CHECKING:
    import pandas as pd


class RegressionModel(Distribution):
    def __init__(
        self,
        family: Model,
        row: RowDistribution,
        base: Distribution,
        link: Link,
        tables: Tables,
        design: Design,
    ) -> None:
        """`row` is `base` with the predictor in place of some parameters of its `family`."""
        self._family, self._row, self.link = family, row, link
        self._tables, self.design, self.support = tables, design, row.support
        self.coefficients = tables.covariates.names
        others = {k: family.params.get(k, d) for k, d in row.declared.items() if k != PREDICTOR}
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
        self.single_peaked = link.single_peaked
        for name, function in base.derived.items():
            wanted = wanted_names(function, [*base.domains, *base.derived])
            if varying := [key for key in wanted if key in link.replaced]:
                raise InputError(
                    f"{name} is derived from {varying[0]}, which differs from row to row in this "
                    f"regression. Derive it from the coefficients instead, as in regression(...)"
                    f".derive({name}=lambda {self.coefficients[0]}, ...: ...)."
                )

    def fix(self, **values: Any) -> Self:
        model = super().fix(**values)
        if any(not isinstance(model.fixed.get(name, 0.0), float) for name in self.coefficients):
            raise InputError("A coefficient can be fixed only at one number.")
        return model

    def require_constants(self) -> None:
        self.row.require_constants()

    # One row, and the linear predictor.

    def _known(self, design: Design) -> dict[str, Floats]:
        """The constants that have a value for each row of `design`."""
        return self.remembered(
            ("known", design),
            lambda: {
                k: known_values(k, self.fixed[k], self.domains[k], design.frame, design.rows)
                for k in self.row_constants
            },
        )

    @property
    def row(self) -> RowDistribution:
        """The model of one row, whose first parameter is the predictor."""

        def build() -> RowDistribution:
            row = self._row.with_settings_of(self).fix(**self._known(self.design), **{OFFSET: 0.0})
            row.derived = {}  # They may be functions of the coefficients.
            return row.prepared()

        return self.remembered("row", build)

    @property
    def path(self) -> Path:
        return self.row.path

    @property
    def _free(self) -> Bools:
        return np.array([name in self.params for name in self.coefficients])

    def _split(self, theta: Floats) -> tuple[Floats, Floats]:
        """Each row's predictor, to pass as the row model's offset, and that model's theta."""
        arguments = self.arguments(theta)
        predictor = self.design.predictor(np.array([arguments[k] for k in self.coefficients]))
        return predictor, np.r_[0.0, theta[self._free.sum() :]]

    def _linear(self, samples: Samples) -> tuple[Floats, Floats, Floats]:
        """The basis and the offset for these samples, and the free coefficients' triangle."""
        design, positions = self._rows_of(samples)
        fixed = np.array([self.fixed.get(name, 0.0) for name in self.coefficients])
        offset = design.predictor(fixed) if fixed.any() else design.offset
        if len(positions) == design.rows and (np.diff(positions) == 1).all():
            return design.basis, design.triangle[:, self._free], offset
        return (
            design.basis.take(positions, axis=1),
            design.triangle[:, self._free],
            offset[positions],
        )

    def _rows_of(self, samples: Samples) -> tuple[Design, Ints]:
        """The design and its rows for samples, which may come from another regression."""
        if not isinstance(samples, RegressionSamples):
            return self.design, self.design.positions(samples.n)
        theirs = samples.design
        if theirs.key == self.design.key:
            return theirs, samples.positions
        design = self.remembered(theirs.key, lambda: self._tables.redesign(theirs, self.design))
        return design, samples.positions

    def _responses(self, samples: Samples) -> Samples:
        """The samples, with this model's known constants for their rows."""
        design, positions = self._rows_of(samples)
        known = {name: column[None, positions] for name, column in self._known(design).items()}
        if not known or not isinstance(samples, ColumnSamples):
            return samples
        shared = samples.shared | set(known)
        return ColumnSamples(samples.columns | known, shared, weights=samples.weights)

    # Fitting.

    def likelihood(self, samples: Samples) -> RegressionLikelihood:
        row = self.row.likelihood(self._responses(samples))
        likelihood = RegressionLikelihood(row, *self._linear(samples), list(self.params.values()))
        likelihood.weights = row.weights
        return likelihood

    def admits(self, samples: Samples) -> Bools:
        return self.row.admits(self._responses(samples))

    def thinned(self, samples: Samples, most: int) -> Samples:
        return samples.thinned(most) if isinstance(samples, RegressionSamples) else samples

    def _plain(self, samples: Samples) -> ColumnSamples:
        return self.row.as_exact(self._responses(samples))

    def first_guess(self, samples: Samples) -> Floats:
        def pooled_family() -> Model:
            fixed = {k: v for k, v in self.row.fixed.items() if k in self._family.domains}
            return self._family.fix(**fixed).prepared()

        basis, triangle, offset = self._linear(samples)
        family = self.remembered("family", pooled_family)
        fit = starts.LeastSquares(basis, triangle, samples.weights)
        coefficients, rest = starts.first_guess(
            family, self.link, self._plain(samples), offset, fit
        )
        return np.vstack(
            [coefficients, *(rest[name] for name in list(self.params)[len(coefficients) :])]
        )

    def closed_form(self, samples: Samples) -> Floats | None:
        declared = self.declared | self._family.declared
        narrowed = any(domain != declared[name] for name, domain in self.params.items())
        if self.link.solver is None or narrowed or not self._free.any():
            return None
        basis, triangle, offset = self._linear(samples)
        rotation, upper = np.linalg.qr(triangle)
        theta, design = np.empty((len(self.params), samples.count)), basis.T @ rotation
        weights = np.ones(samples.n) if samples.weights is None else samples.weights
        for row, y in enumerate(self._plain(samples).values):
            along, rest = self.link.solver(design, y, offset, weights)
            theta[:, row] = [
                *np.linalg.solve(upper, along),
                *(rest[k] for k in self.params if k in rest),
            ]
        return theta

    def require_solvable(self) -> None:
        """Refuse covariates on a steep end of the support, where a gradient search stalls."""
        row = self.row.family
        if row is None or self.link.solver or row.support.discrete or self.link.added:
            return
        if any(name not in row.fixed for name in row.constants):
            return
        known = self._known(self.design)
        first = row.fix(**{name: known[name][0] for name in row.row_constants})
        centre = np.array([domain.centre for domain in row.params.values()])
        scores = score_distribution(first.prepared(), centre)
        if isinstance(scores, IntegratedScores) and scores.moves_support[0]:
            raise InputError(
                f"The covariates would move an end of the support of {self._family.name}, and such "
                "a maximum is found only for uncensored uniform and pareto data. Put them on "
                "another parameter with on=."
            )

    def lengths(self, samples: Samples) -> Floats:
        lengths = np.ones((len(self.params), samples.count))
        size = self._free.sum()
        lengths[:size] = self._rows_of(samples)[0].lengths[self._free, None]
        if self.link.name == "identity":
            basis, triangle, offset = self._linear(samples)
            y = self._plain(samples).values
            y = self.link.response.to(y) if self.link.response else y
            lengths[:size] *= starts.residual_spread(
                y, offset, starts.LeastSquares(basis, triangle)
            )
        return lengths

    def integrated_scores(self, theta: Floats, n: int | None) -> ScoreDistribution | None:
        predictor, at = self._split(theta)

        def scores_at(eta: float, known: Mapping[str, float]) -> ScoreDistribution | None:
            row = self.row.fix(**known).prepared() if known else self.row
            return score_distribution(row, np.r_[eta, at[1:]])

        def moments() -> RowMoments | None:
            try:
                return RowMoments(scores_at, predictor, self._known(self.design))
            except NoQuadrature:
                return None

        local = self.remembered(("moments", theta.tobytes()), moments)
        if local is None or not self._free.any():
            return None
        triangle = self.design.triangle[:, self._free]
        return RegressionScores(local, self.design.basis, triangle, self.design.shares(n))

    # Data, simulated and real.

    def draw(self, rng: np.random.Generator, theta: Floats, replicates: int, n: int) -> Samples:
        def with_rows() -> tuple[RowDistribution, Floats, Ints]:
            (predictor, at), positions = self._split(theta), self.design.positions(n)
            columns = {**self._known(self.design), OFFSET: predictor}
            return (
                self.row.fix(**{k: v[positions] for k, v in columns.items()}).prepared(),
                at,
                positions,
            )

        row, at, positions = self.remembered(("rows", theta.tobytes(), n), with_rows)
        drawn = row.draw(rng, at, replicates, n)
        columns = {
            name: column for name, column in drawn.columns.items() if name not in drawn.shared
        }
        return self._tables.samples(columns, self.design, positions)

    def read(self, data: Any) -> RegressionSamples:
        samples = self._tables.read(data)
        self._known(samples.design)
        return samples

    @property
    def named_columns(self) -> list[str]:
        return [*super().named_columns, *self._tables.named_columns]

    def at_rows(self, kept: Bools) -> Self:
        model = copy.copy(super().at_rows(kept))
        model._tables, model._memo, own = self._tables.at_rows(kept), None, self.design
        if own.rows == len(kept):
            rows = {"basis": own.basis[:, kept], "offset": own.offset[kept]}
            model.design = replace(own, frame=own.frame[kept], weights=None, **rows)
        return model

    def given(self, samples: Samples) -> RegressionModel:
        model = self.fix(**self.row.estimated_constants(samples))
        model.design = replace(self._rows_of(samples)[0], weights=samples.weights)
        return model


def regression(
    model: Distribution | str,
    formula: str,
    data: pd.DataFrame | Mapping[str, Any],
    *,
    exposure: Any = None,
    offset: Any = None,
    on: str | None = None,
    link: str | None = None,
    **known: Any,
) -> RegressionModel:
    """Covariates on the family's mean, location or scale, or on the parameter named by `on`.

    The coefficients are named as the design's columns. `offset`, and the logarithm of `exposure`,
    are added to the linear predictor; each is a column's name or its values. Other keywords fix
    the family's constants, as in `trials="tested"`. Only a fit needs the response in `data`.
    """
    base = resolve(model)
    base = base.fix(**known) if known else base
    family = base.family
    if family is None:
        raise InputError(f"A regression needs a family or a censored one, not {base.name}.")
    chosen = link_for(family, base.link_hints, on, link)
    row = base.with_family(row_model(chosen, family))
    if exposure is not None and chosen.name != "log":
        raise InputError(
            f"An exposure multiplies a mean, which needs the log link, but this is the "
            f"{chosen.name} link. Use offset= to add a column to the linear predictor."
        )
    tables, design = Tables.of(
        formula, data, exposure, offset, known=base.named_columns, format=row.response_format
    )
    result = RegressionModel(family, row, base, chosen, tables, design)
    result.prepared().require_solvable()
    return result
