"""A model whose observations are censored."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from mlesim.arrays import Floats
from mlesim.compiler import Formula, Path
from mlesim.distributions.base import Distribution
from mlesim.distributions.censoring.data import TIMES, CensoredFormat
from mlesim.distributions.censoring.likelihood import of_bounds, of_times
from mlesim.distributions.censoring.scheme import ObservedCensoring, Scheme
from mlesim.distributions.domains import Domain, example_values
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

#: The constants that say how values are censored. The likelihood needs neither.
_LIMITS = ("at", "below")


class CensoredModel(RowDistribution):
    may_be_random = frozenset({"at"})

    def __init__(self, family: Model, visits: Floats) -> None:
        if reserved := {*TIMES, *BOUNDS, *_LIMITS} & family.domains.keys():
            raise InputError(f"Censoring needs the name {min(reserved)!r}; rename that parameter.")
        limits = {
            "at": Domain(family.support.low, np.inf, family.support.discrete, True),
            "below": Domain(family.support.low, np.inf, family.support.discrete),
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
        if np.ndim(values.get("below", 0)) or isinstance(values.get("below"), str):
            raise InputError(f"below must be one number, not {values['below']!r}.")
        model = super().fix(**values)
        if values.keys() - _LIMITS:
            model.support = model.family.support  # Fixing a location can narrow it.
        return model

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
        scheme = Scheme(below=float(self.fixed.get("below", -np.inf)), visits=self.visits)
        if at is None and not scheme.gives_bounds:
            raise InputError(
                f"To simulate {self.name}, say how it is censored: censored(..., at=time) or "
                "at=lambda rng, size: ... on the right, below=limit on the left, or "
                "visits=[times] for intervals. A scenario may also set at or below."
            )
        return scheme if at is None else replace(scheme, at=at)

    def draw(
        self, rng: np.random.Generator, theta: Floats, replicates: int, n: int
    ) -> ColumnSamples:
        scheme, true = self.scheme, self.family.draw(rng, theta, replicates, n)
        known = {name: true.columns[name] for name in true.shared}
        # Under delayed entry, a unit whose time is up before it enters leaves on entering.
        entry = row_ends(self.support, self.family.fixed | known)[0] - self.support.integer
        columns = scheme.observe(true.values, np.maximum(scheme.times(rng, replicates, n), entry))
        return ColumnSamples(columns | known, true.shared)

    def quadrature(self, theta: Floats) -> Quadrature | None:
        scheme = self.scheme
        times = self.remembered("times", scheme.typical_times)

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
) -> Distribution:
    """The model for data with the columns `time, event`, or `left, right` (an empty end is open).

    The rest is needed only to simulate. `at` censors on the right: it is a time, a time for each
    row, or `f(rng, size)`. `below` is a detection limit. `visits` are inspection times.
    """
    times = np.empty(0) if visits is None else np.unique(numeric_column(visits, "visits"))
    given = {name: value for name, value in (("at", at), ("below", below)) if value is not None}

    def censor(base: Distribution) -> Distribution:
        family = base.family
        if family is not base or family.support.circular:
            raise InputError(
                f"Only a model of independent values on a line can be censored, not {base.name}."
            )
        result = CensoredModel(family, times)
        return result.fix(**given) if given else result

    return under_covariates(model, censor)
