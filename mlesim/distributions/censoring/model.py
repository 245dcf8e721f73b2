"""A model whose observations are censored."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from mlesim.arrays import Floats
from mlesim.compiler import Formula, Path
from mlesim.distributions.base import Distribution
from mlesim.distributions.censoring.coarsening import Censoring
from mlesim.distributions.censoring.data import TIMES, CensoredFormat
from mlesim.distributions.censoring.likelihood import of_bounds, of_times
from mlesim.distributions.censoring.scheme import ObservedCensoring, Scheme
from mlesim.distributions.domains import Domain, example_values, positive_counts
from mlesim.distributions.expectations.base import Expectations
from mlesim.distributions.expectations.sums import Predictor, RowSums
from mlesim.distributions.information.scores import IntegratedScores, ScoreDistribution
from mlesim.distributions.likelihood import SumLikelihood
from mlesim.distributions.model import Model
from mlesim.distributions.quadrature import NumericalDistribution, Quadrature
from mlesim.distributions.reading import numeric_column
from mlesim.distributions.rows import RowDistribution
from mlesim.distributions.samples import BOUNDS, ColumnSamples, Samples
from mlesim.distributions.supports import row_ends
from mlesim.distributions.symmetry import Symmetry
from mlesim.distributions.tails import Tails
from mlesim.distributions.transform import call_of, under_covariates, with_changes
from mlesim.errors import InputError

#: The constants that say how values are censored. The likelihood needs none of them.
_LIMITS = ("at", "below", "stop_after", "stop_share")
_STOPS = frozenset(_LIMITS[2:])


class CensoredModel(RowDistribution):
    may_be_random = frozenset({"at"})

    def __init__(self, family: Model, visits: Floats) -> None:
        if reserved := {*TIMES, *BOUNDS, *_LIMITS} & family.domains.keys():
            raise InputError(f"Censoring needs the name {min(reserved)!r}; rename that parameter.")
        limits = {
            "at": Domain(family.support.low, np.inf, family.support.discrete, True),
            "below": Domain(family.support.low, np.inf, family.support.discrete),
            "stop_after": positive_counts,
            "stop_share": Domain(0.0, 1.0, closed_high=True),
        }
        name = f"censored {family.name}"
        super().__init__(family.declared, constants=family.constants | limits, name=name)
        self._inherit(family)
        self._family, self.visits, self.support = family, visits, family.support
        self.link_hints = replace(family.link_hints, solver=None)
        self.expression = call_of("censored", [family], {"visits": visits} if len(visits) else {})

    @property
    def family(self) -> Model:
        def settled() -> Model:
            family = self._family.with_settings_of(self)
            family.expression = with_changes(self._family, family)
            return family.prepared()

        return self.remembered("family", settled)

    def with_family(self, family: Model) -> CensoredModel:
        limits = {k: v for k, v in (self.fixed | self.random).items() if k in _LIMITS}
        model = CensoredModel(family, self.visits)
        return model.fix(**limits) if limits else model

    def fix(self, **values: Any) -> Self:
        for name in values.keys() & _LIMITS[1:]:
            if np.ndim(values[name]) or isinstance(values[name], str):
                raise InputError(f"{name} must be one number, not {values[name]!r}.")
        if isinstance(values.get("stop_after"), float) and 0 < values["stop_after"] < 1:
            raise InputError(
                "stop_after is a number of failures. For a share of n, use stop_share."
            )
        model = super().fix(**values)
        if model.fixed.keys() >= _STOPS:
            raise InputError("Give stop_after or stop_share, not both.")
        if not model.independent_rows and ("below" in model.fixed or len(self.visits)):
            raise InputError(
                "To stop at a failure its time must be seen, so neither below nor visits can be "
                "given with stop_after or stop_share."
            )
        if values.keys() - _LIMITS:
            model.support = model.family.support  # Fixing a location can narrow it.
        return model

    @property
    def independent_rows(self) -> bool:
        """Under Type II censoring, the time at which a row is censored depends on the others."""
        return not self.fixed.keys() & _STOPS

    @property
    def why_no_limits(self) -> str | None:
        if "stop_after" not in self.fixed:
            return None
        return (
            f"The test stops after {self.fixed['stop_after']:g} failures whatever n is, so the "
            "information does not grow with n, and no large-sample theory applies. Use "
            "stop_share to let the failures grow with n, or simulate at your own n."
        )

    @property
    def observation(self) -> Hashable:
        limits = [(self.fixed | self.random).get(name) for name in _LIMITS]
        return tuple(
            v if callable(v) else repr(np.asarray(v).tolist()) for v in (*limits, self.visits)
        )

    def require_constants(self) -> None:
        self.family.require_constants()

    # The likelihood.

    def _formula(self, layout: tuple[str, str], *, weighted: bool = False) -> Formula:
        def build() -> Formula:
            family = self.family
            tails, x = Tails.of(family), example_values(family.support)
            if layout == TIMES:
                times = {"time": x, "event": np.arange(5.0) % 2}
                return family.formula(
                    lambda **row: of_times(tails, **row), times, weighted=weighted
                )
            x = np.sort(x)
            bounds = {"left": np.r_[x[:4], -np.inf], "right": np.r_[x[0], x[2:4], np.inf, x[1]]}
            return family.formula(lambda **row: of_bounds(tails, **row), bounds, weighted=weighted)

        return self.remembered((layout, weighted), build)

    @property
    def path(self) -> Path:
        return self._formula(TIMES).path

    @property
    def structure(self) -> Hashable | None:
        key = self._formula(TIMES).key
        return key and ("censored", key, self.family.structure)

    @property
    def symmetry(self) -> Symmetry:
        return self.family.symmetry

    def _censored(self, samples: Samples) -> ColumnSamples:
        """The columns that the likelihood needs. Plain observations count as uncensored."""
        samples = self.column_samples(samples)
        layout = next((pair for pair in (TIMES, BOUNDS) if samples.columns.keys() >= {*pair}), None)
        if layout is None:
            columns = {"time": samples.values, "event": np.ones_like(samples.values)}
        else:
            columns = {name: samples.columns[name] for name in layout}
        known = self.family.columns(samples)
        del known[self.family.response]
        return ColumnSamples(columns | known, frozenset(known), weights=samples.weights)

    def likelihood(self, samples: Samples) -> SumLikelihood:
        own = self._censored(samples)
        layout = TIMES if "time" in own.columns else BOUNDS
        return self.family.sum_of(partial(self._formula, layout), own)

    def as_exact(self, samples: Samples) -> ColumnSamples:
        own = self._censored(samples)
        values, support = own.typical(), self.family.support
        values = np.ceil(values) if support.integer else values
        inside = support.contains(values)
        if not inside.all():  # Such as a unit withdrawn at time 0.
            least = np.where(inside, values, np.inf).min(axis=1, keepdims=True)
            values = np.where(inside, values, np.where(least < np.inf, least, support.centre))
        known = {name: own.columns[name] for name in own.shared}
        return ColumnSamples(
            {self.family.response: values, **known}, own.shared, weights=own.weights
        )

    def first_guess(self, samples: Samples) -> Floats | None:
        return self.family.first_guess(self.as_exact(samples))

    def candidate_starts(self, samples: Samples) -> Floats | None:
        return self.family.candidate_starts(self.as_exact(samples))

    def thinned(self, samples: Samples, most: int) -> Samples:
        return self._censored(samples).thinned(most)

    # Data, simulated and real.

    @property
    def scheme(self) -> Scheme:
        at = self.fixed.get("at", self.random.get("at"))
        if isinstance(at, str):
            raise InputError(
                f"The censoring times come from the column {at!r}, so simulating needs them: use "
                f"model.fix(at=frame[{at!r}]), or the `.model` of a fit."
            )
        numbers = {name: float(self.fixed[name]) for name in _LIMITS[1:] if name in self.fixed}
        scheme = Scheme(visits=self.visits, **numbers)
        if at is None and not numbers and not scheme.gives_bounds:
            raise InputError(
                f"To simulate {self.name}, say how it is censored: censored(..., at=time) or "
                "at=lambda rng, size: ... on the right, stop_after=r or stop_share=0.6 to stop at "
                "a failure, below=limit on the left, or visits=[times] for intervals. A scenario "
                "may also set any of these but visits."
            )
        return scheme if at is None else replace(scheme, at=at)

    def draw(
        self, rng: np.random.Generator, theta: Floats, replicates: int, n: int
    ) -> ColumnSamples:
        return self.observe(rng, self.family.draw(rng, theta, replicates, n))

    def observe(self, rng: np.random.Generator, true: ColumnSamples) -> ColumnSamples:
        """What is seen of the family's samples."""
        scheme, known = self.scheme, dict(list(true.columns.items())[1:])
        at = scheme.stopped(true.values, scheme.times(rng, true.count, true.n))
        # Under delayed entry, a unit whose time is up before it enters leaves on entering.
        entry = row_ends(self.support, self.family.fixed | known)[0] - self.support.integer
        return ColumnSamples(
            scheme.observe(true.values, np.maximum(at, entry)) | known, true.shared
        )

    def integrated_scores(self, theta: Floats, n: int | None) -> ScoreDistribution | None:
        if self.independent_rows:
            return super().integrated_scores(theta, n)
        if (rule := self.quadrature(theta, n)) is None:
            return None
        scores = IntegratedScores(self.likelihood(rule.as_rows()), theta, rule)
        # The rows' scores are uncorrelated, but their third moments do not give the Cox-Snell bias.
        scores.has_third_moment[:] = False
        return scores

    def expectations(
        self, samples: Samples, predictors: Sequence[Predictor] = ()
    ) -> Expectations | None:
        samples, model, own_times = self.column_samples(samples), self, None
        if not self.independent_rows:
            return super().expectations(samples, predictors)
        if self.estimated_constants(samples):
            return None
        if "at" in self.row_constants:
            model, own_times = self.fix(at=np.inf), samples.columns.get("at")
            if own_times is None:
                own_times = self.scheme.times(np.random.default_rng(0), 1, samples.n)
        times = self.remembered("shared times", model.scheme.typical_times)
        censoring = Censoring(model.scheme, times, own_times, self.likelihood)
        return RowSums(self, censoring, samples, predictors)

    def _censoring_times(self, theta: Floats, n: int | None) -> tuple[Floats, Floats] | None:
        """A few times and their probabilities, if those are the same for all rows."""
        scheme = self.scheme
        if self.independent_rows:
            return self.remembered("times", scheme.typical_times)
        if self.row_constants or self.random or (n is None and "stop_after" in self.fixed):
            return None
        return scheme.stopping_times(self.family.numerical(theta), n)

    def quadrature(self, theta: Floats, n: int | None = None) -> Quadrature | None:
        scheme, times = self.scheme, self._censoring_times(theta, n)
        if times is None:
            return None

        def one_row(family: Model) -> Quadrature:
            model = self if family is self.family else self.with_family(family)

            def log_probability(columns: Mapping[str, Floats]) -> Floats:
                rows = ColumnSamples({name: column.T for name, column in columns.items()})
                return model.likelihood(rows).value(np.repeat(theta[:, None], rows.count, axis=1))

            def numerical(breaks: Floats) -> NumericalDistribution:
                whole = family.support.integer
                return family.numerical(theta, np.floor(breaks) + 1 if whole else breaks)

            return scheme.quadrature(times, numerical, log_probability)

        return self.family.over_rows(one_row)

    @property
    def response_format(self) -> CensoredFormat:
        return CensoredFormat(self.name, self.support)

    def estimated_constants(self, samples: Samples) -> dict[str, Any]:
        samples = self.column_samples(samples)
        has_scheme = (self.fixed | self.random).keys() & {*_LIMITS} or len(self.visits)
        if has_scheme or "time" not in samples.columns:
            return {}
        return {"at": ObservedCensoring.of(samples)}


def censored(
    model: Distribution | str,
    at: Any = None,
    *,
    below: float | None = None,
    visits: ArrayLike | None = None,
    stop_after: int | None = None,
    stop_share: float | None = None,
) -> Distribution:
    """The model for data with the columns `time, event`, or `left, right` (an empty end is open).

    The rest is needed only to simulate. `at` censors on the right: it is a time, a time for each
    row, or `f(rng, size)`. `below` is a detection limit. `visits` are inspection times.

    Type II censoring stops the test at a failure: the one numbered `stop_after`, or the first at
    which `stop_share` of the n units have failed. With `at` too, whichever comes first ends it.
    """
    times = np.empty(0) if visits is None else np.unique(numeric_column(visits, "visits"))
    limits = zip(_LIMITS, (at, below, stop_after, stop_share), strict=True)
    given = {name: value for name, value in limits if value is not None}

    def censor(base: Distribution) -> Distribution:
        family = base.family
        if family is not base or family.support.circular or family.support.shape:
            raise InputError(
                f"Only a model of independent values on a line can be censored, not {base.name}."
            )
        result = CensoredModel(family, times)
        return result.fix(**given) if given else result

    return under_covariates(model, censor)
