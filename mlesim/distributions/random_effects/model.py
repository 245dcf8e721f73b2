"""A regression whose main predictor has normal random effects for one grouping factor."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from functools import partial
from typing import Any, Self, cast

import numpy as np

from mlesim.arrays import Bools, Floats, Ints
from mlesim.compiler import Path
from mlesim.distributions.base import Distribution
from mlesim.distributions.information.scores import ScoreDistribution, SimulatedScores
from mlesim.distributions.random_effects.cholesky_form import CholeskyForm
from mlesim.distributions.random_effects.covariance import EffectsCovariance, dot, lower_triangle
from mlesim.distributions.random_effects.gaussian import GaussianMarginal, normal_scale
from mlesim.distributions.random_effects.grouping import RandomGroups, groups_of
from mlesim.distributions.random_effects.likelihood import (
    Coordinates,
    Marginal,
    MixedLikelihood,
    Start,
)
from mlesim.distributions.random_effects.quadrature import QuadratureMarginal, Slots
from mlesim.distributions.random_effects.restricted import LinearMarginal
from mlesim.distributions.random_effects.samples import GroupedSamples, at_rows
from mlesim.distributions.reading import find_column, folded_name
from mlesim.distributions.regression.design import Design, RegressionSamples
from mlesim.distributions.regression.formula import Covariates
from mlesim.distributions.regression.model import RegressionModel
from mlesim.distributions.samples import Samples, spread_rows
from mlesim.errors import InputError

#: The score's moments come from about this many rows. In groups of 10 they give the information to
#: within 0.5%, and in larger groups more coarsely, which the checks allow for.
_SIMULATED_ROWS = 400_000
#: They are shared among so many samples, whose rows together stay under the last number.
_FEWEST_SAMPLES, _MOST_SAMPLES, _MOST_ROWS = 64, 4000, 4_000_000
#: Each sample has at least this many groups if n does, which fill the lanes of a compiled loop.
_ENOUGH_GROUPS = 32
_INTERCEPT_SD = "sd[Intercept]"


class MixedModel(Distribution):
    """Its n counts groups. `mlesim.regression(..., groups=)` makes one."""

    # A covariates' function is called for each data set, so few draws should be wasted.
    max_block = 256
    unit_name = "group"

    def __init__(
        self,
        regression: RegressionModel,
        column: Any,
        effects: Covariates,
        source: RandomGroups | None,
    ) -> None:
        """If the groups are drawn from a `source`, the design of `regression` is a pilot draw."""
        self._regression, self._effects, self._source = regression, effects, source
        self.column, self.coefficients = column, regression.coefficients
        self._covariance = EffectsCovariance(effects.names)
        declared, first = list(regression.declared.items()), len(self.coefficients)
        params = dict(declared[:first]) | self._covariance.params | dict(declared[first:])
        name = regression.name.replace(" regression", " mixed model")
        super().__init__(params, constants=regression.constants, name=name)
        self._inherit(regression)
        self.constraints += self._covariance.constraints
        self.single_peaked, self.support = regression.single_peaked, regression.support
        self._use_design(regression.design)

    def _use_design(self, design: Design) -> None:
        self._regression = copy.copy(self._regression)
        self._regression.design, self._regression._memo = design, None
        self._groups, self._order = groups_of(design.frame, self.column)
        self.unit_size = round(float(self._groups.sizes.mean()))

    def with_base(self, change: Callable[[Distribution], Distribution]) -> MixedModel:
        """The same model, with a changed one for its rows."""
        regression = self._regression.with_base(change)
        model = MixedModel(regression, self.column, self._effects, self._source)
        return model.with_settings_of(self)

    def fix(self, **values: Any) -> Self:
        model = super().fix(**values)
        for name in (*self.coefficients, *self._covariance.params):
            if not isinstance(model.fixed.get(name, 0.0), float):
                raise InputError(f"{name} can be fixed only at one number.")
        return model

    @property
    def conditional(self) -> RegressionModel:
        """The regression for given effects. All its coefficients are free."""

        def build() -> RegressionModel:
            own = self._regression.domains.keys() - {*self.coefficients}
            narrowed = {name: domain for name, domain in self.params.items() if name in own}
            known = {k: v for k, v in (self.fixed | self.random).items() if k in own}
            return self._regression.restrict(**narrowed).fix(**known).prepared()

        return self.remembered("conditional", build)

    @property
    def has_rows(self) -> bool:
        return False

    def require_constants(self) -> None:
        self.conditional.require_constants()

    @property
    def path(self) -> Path:
        return self.conditional.path

    def _loadings(self, design: Design, positions: Ints) -> Floats:
        """What each effect is multiplied by in these rows, (samples, effects, rows)."""
        if not self._effects.variables:
            return np.ones((len(np.atleast_2d(positions)), 1, positions.shape[-1]))
        matrix = self.conditional.while_alive(
            design, "loadings", lambda: self._effects.matrix(design.frame)
        )
        return matrix[np.atleast_2d(positions)].swapaxes(1, 2)

    # The likelihood.

    @property
    def _normal_scale(self) -> str | None:
        return self.remembered("normal scale", lambda: normal_scale(self.conditional.row))

    @property
    def is_linear(self) -> bool:
        """Whether the response is normal around its predictor, so that no quadrature is needed."""
        return self._normal_scale is not None

    def _grouped(self, samples: Samples) -> GroupedSamples:
        if not isinstance(samples, GroupedSamples) or folded_name(samples.column) != folded_name(
            self.column
        ):
            raise InputError(
                f"This {self.name} needs data in the groups {self.column!r}. To fit it to other "
                "data, give an estimator that calls mlesim.fit(model, data)."
            )
        return samples

    def likelihood(self, samples: Samples) -> MixedLikelihood:
        return self._likelihood(samples, restricted=False)

    def restricted_likelihood(self, samples: Samples) -> MixedLikelihood:
        if not self.is_linear:
            raise InputError(
                'method="reml" needs a linear mixed model: a normal response that is not censored, '
                f"with the identity link and no formula for its sd. For this {self.name}, use "
                'method="ml".'
            )
        return self._likelihood(samples, restricted=True)

    def _likelihood(self, samples: Samples, *, restricted: bool) -> MixedLikelihood:
        grouped = self._grouped(samples)
        conditional, first = self.conditional, len(self.coefficients)
        names = [*self.coefficients, *self._covariance.params, *list(conditional.params)[first:]]
        free = np.array([name in self.params for name in names])
        declared = np.array([self.fixed.get(name, 0.0) for name in names])
        marginal, triangles = self.conditional.while_alive(
            samples, "marginal", lambda: self._marginal(grouped)
        )
        if self.is_linear:
            exact, columns = cast(GaussianMarginal, marginal), triangles[0][:, free[:first]]
            marginal = LinearMarginal(exact, columns, restricted=restricted)
        coordinates = Coordinates.of(triangles, self._covariance, declared, free)
        domains, start = list(self.params.values()), partial(self._start, samples)
        likelihood = MixedLikelihood(marginal, coordinates, domains, start)
        if self._has_free_factor:
            likelihood.unconstrained = CholeskyForm(likelihood)
        return likelihood

    @property
    def _has_free_factor(self) -> bool:
        """Whether the allowed covariances are those of a Cholesky factor with some entries free."""
        own = self._covariance.params
        names, size = list(own), self._covariance.size
        free = [name for name in names if name in self.params]
        are_independent = all(self.fixed.get(name) == 0 for name in names[size:])
        return (
            bool(free)
            and all(self.params[name] == own[name] for name in free)
            and (are_independent or free == names)
            and len(self.constraints) == len(self._covariance.constraints)
        )

    def _marginal(self, samples: GroupedSamples) -> tuple[Marginal, list[Floats]]:
        conditional, rows, scale = self.conditional, samples.rows, self._normal_scale
        if scale is None:
            slots = Slots(samples.groups)
            rows = at_rows(rows, slots.rows)
        predictors, responses = conditional.linear(rows), conditional.responses(rows)
        loadings = self._loadings(rows.design, rows.positions)
        triangles = [predictor.triangle for predictor in predictors]
        if scale is None:
            row = conditional.row.likelihood(responses)
            return QuadratureMarginal(row, predictors, loadings, slots), triangles
        known = responses.columns.get(scale) if scale in self.row_constants else None
        if known is None and scale in self.fixed:
            known = np.full((1, rows.n), self.fixed[scale])
        exact = GaussianMarginal(responses.values, predictors[0], loadings, known, samples.groups)
        return exact, triangles

    # Hints for the fitter.

    def _pooled_rows(self, samples: Samples) -> RegressionSamples:
        """The rows without their groups. Samples with their own rows each give equally many, spread
        evenly, since the padding of a batch must not matter.
        """
        grouped, count = self._grouped(samples), samples.n * self.unit_size
        if grouped.rows.shares_rows or (grouped.groups.lengths == count).all():
            return grouped.rows
        return at_rows(grouped.rows, np.arange(count) * grouped.groups.lengths[:, None] // count)

    def _ignoring_groups(
        self, samples: Samples, hint: Callable[[RegressionSamples], Floats], otherwise: float
    ) -> Floats:
        """A hint of the regression for its own parameters, (p, B)."""
        rows = self.conditional.while_alive(samples, "pooled", lambda: self._pooled_rows(samples))
        named = dict(zip(self.conditional.params, hint(rows), strict=True))
        return np.array([named.get(k, np.full(samples.count, otherwise)) for k in self.params])

    def _start(self, samples: Samples) -> Start:
        def find() -> Start:
            likelihood, units = self.likelihood(samples), self.lengths(samples)
            pooled = self._ignoring_groups(samples, self.conditional.first_guess, 0.0)
            centres = [[domain.centre] for domain in self.params.values()]
            pooled = np.where(np.isfinite(pooled), pooled, centres)
            if self._normal_scale in self.row_constants:
                # Rows of unequal precision need weighted least squares, which is one Newton step.
                own = slice(sum(name in self.params for name in self.coefficients))
                _, score, hessian = likelihood.derivatives(pooled, units)
                inverse = np.linalg.pinv(-np.nan_to_num(hessian[own, own].T), hermitian=True)
                pooled[own] += units[own] * (inverse @ score[own].T.copy()[..., None])[..., 0].T
            return likelihood.guess(pooled, units)

        return self.conditional.while_alive(samples, "start", find)

    def first_guess(self, samples: Samples) -> Floats:
        return self._start(samples).theta.copy()

    def lengths(self, samples: Samples) -> Floats:
        find = partial(self._ignoring_groups, samples, self.conditional.lengths, 1.0)
        return self.conditional.while_alive(samples, "lengths", find)

    def thinned(self, samples: Samples, most: int) -> Samples:
        return self._grouped(samples).thinned(most)

    def admits(self, samples: Samples) -> Bools:
        return self.conditional.admits(self._grouped(samples).rows)

    # The score's distribution.

    def simulated_scores(self, theta: Floats, n: int) -> ScoreDistribution:
        """Groups are independent, so a larger n than the design's only repeats its moments."""
        period = 1 if self._source else self._groups.sizes.shape[1]
        affordable = max(_MOST_ROWS // (_FEWEST_SAMPLES * self.unit_size), _ENOUGH_GROUPS)
        size = min(n, period * math.ceil(_ENOUGH_GROUPS / period), affordable)

        def simulate() -> ScoreDistribution:
            count = min(_SIMULATED_ROWS // (size * self.unit_size), _MOST_SAMPLES)
            count = max(count, _FEWEST_SAMPLES, 4 * len(theta))
            likelihood = self.likelihood(self.draw(np.random.default_rng(0), theta, count, size))
            scores = SimulatedScores(likelihood, theta)
            across = np.ones(count if self._source else 1)
            points = np.outer(theta, across), np.outer(np.diag(scores.basis), across)
            exact = likelihood.expected_information(*points, np.arange(len(across)))
            if exact is not None and scores.regular.all():
                scores.information = scores.curvature = exact.mean(axis=2) / size
                spread = np.diagonal(exact).std(axis=0) / np.diagonal(exact).mean(axis=0)
                scores.noise = float(spread.max() / len(across) ** 0.5)
            return scores

        return self.remembered(("simulated scores", theta.tobytes(), size), simulate)

    # Data, simulated and real.

    def draw(self, rng: np.random.Generator, theta: Floats, replicates: int, n: int) -> Samples:
        conditional, size = self.conditional, self._covariance.size
        if self._source is None:
            design, available = conditional.design, self._groups.sizes.shape[1]
            groups, index = self._groups.chosen(spread_rows(available, n))
            positions, renumbered = self._order[index[0]], n > available
        else:
            frame, groups, positions = self._source.draw(rng, replicates, n)
            design, renumbered = conditional.design_for(frame), False
        values = self.arguments(theta)
        own = np.array([[values[name]] for name in self._covariance.params])
        factor = lower_triangle(self._covariance.factor(own).value[0], size)
        standard = list(rng.standard_normal((size, replicates, n)))
        effects = [groups.spread(dot(row, standard)) for row in factor]
        shift = dot(list(self._loadings(design, positions).swapaxes(0, 1)), effects)
        at = np.array([values[name] for name in conditional.params])
        rows = conditional.draw_at(rng, at, design, positions, replicates, shift)
        if positions.ndim == 2:  # The padding was drawn afresh, and must repeat the last row.
            rows = at_rows(rows, groups.row_numbers)
        label = find_column(design.frame.columns, self.column)
        return GroupedSamples(rows, groups, label, renumbered)

    def read(self, data: Any) -> GroupedSamples:
        rows = self.conditional.read(data)
        groups, order = groups_of(rows.design.frame, self.column)
        self._loadings(rows.design, order)
        if groups.sizes.max() == 1 and self.params.keys() >= {_INTERCEPT_SD, self._normal_scale}:
            raise InputError(
                f"Each group in {self.column!r} has one row, so {_INTERCEPT_SD} cannot be told "
                f"from {self._normal_scale}. Check the column, or if each row's standard error is "
                f'known, as in a meta-analysis, give {self._normal_scale}="its column".'
            )
        label = find_column(rows.design.frame.columns, self.column)
        return GroupedSamples(rows.at_rows(order), groups, label)

    @property
    def named_columns(self) -> list[str]:
        own = [*super().named_columns, *self._regression.named_columns]
        return [*own, self.column, *self._effects.variables]

    def at_rows(self, kept: Bools) -> Self:
        model = copy.copy(super().at_rows(kept))
        model._regression, model._memo = self._regression.at_rows(kept), None
        model._use_design(model._regression.design)
        return model

    def given(self, samples: Samples) -> MixedModel:
        rows = self._grouped(samples).take(slice(1)).rows
        model = self.fix(**self.conditional.row.estimated_constants(rows))
        model._use_design(self.conditional.given(rows).design)
        model._source = None
        return model
