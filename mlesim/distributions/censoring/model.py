"""A model whose observations are censored."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from mlesim.arrays import Floats
from mlesim.calculus import Formula, Path
from mlesim.distributions import resolve
from mlesim.distributions.base import Distribution
from mlesim.distributions.censoring.data import BOUNDS, TIMES, CensoredSamples, read_columns
from mlesim.distributions.censoring.scheme import ObservedCensoring, Scheme
from mlesim.distributions.censoring.terms import Terms
from mlesim.distributions.domains import Domain
from mlesim.distributions.likelihood import SumLikelihood
from mlesim.distributions.model import Model, example_values
from mlesim.distributions.quadrature import Quadrature, law_of
from mlesim.distributions.quadrature.quadrature import over_rows
from mlesim.distributions.reading import column_names, find_column, numeric_column
from mlesim.distributions.samples import ColumnSamples, Samples
from mlesim.distributions.symmetry import Symmetry
from mlesim.errors import InputError


class CensoredModel(Distribution):
    has_rows = True

    def __init__(self, family: Model, visits: Floats) -> None:
        reserved = {*TIMES, *BOUNDS, "at", "below"} & {*family.declared, *family.constants}
        if reserved:
            raise InputError(f"Censoring needs the name {min(reserved)!r}; rename that parameter.")
        limits = {
            "at": Domain(family.support.low, np.inf, family.support.discrete, True),
            "below": Domain(family.support.low, np.inf, family.support.discrete),
        }
        name = f"censored {family.name}"
        super().__init__(family.declared, constants=family.constants | limits, name=name)
        self.params, self.fixed = dict(family.params), dict(family.fixed)
        self.derived, self.defaults = dict(family.derived), family.defaults
        self._family, self.visits = family, visits
        #: The censoring time as f(rng, size), where it is random.
        self.random_times: Callable[..., Any] | None = None

    @property
    def family(self) -> Model:
        """The model of the true values, with this one's domains and fixed values."""
        fixed = {name: v for name, v in self.fixed.items() if name not in ("at", "below")}
        family: Model = self.remembered(
            "family", lambda: self._family.restrict(**self.params).fix(**fixed).prepared()
        )
        return family

    def over(self, family: Model) -> CensoredModel:
        """Another family under the same censoring."""
        model = CensoredModel(family, self.visits)
        model.random_times = self.random_times
        return model.fix(**{k: v for k, v in self.fixed.items() if k in ("at", "below")})

    def fix(self, **values: Any) -> Self:
        times = values.pop("at") if callable(values.get("at")) else None
        if np.ndim(values.get("below", 0)) or isinstance(values.get("below"), str):
            raise InputError(f"below must be one number, not {values['below']!r}.")
        model = super().fix(**values)
        if times is not None:
            model.fixed.pop("at", None)
            model.random_times, model.expression = times, "model"
        return model

    def require_constants(self) -> None:
        self.family.require_constants()

    # The likelihood.

    def _formula(self, layout: tuple[str, str], *, weighted: bool = False) -> Formula:
        def build() -> Formula:
            family = self.family
            terms, x = Terms.of(family), example_values(family.support)
            if layout == TIMES:
                times = {"time": x, "event": np.arange(5.0) % 2}
                return family.formula(terms.of_times, times, weighted=weighted)
            x = np.sort(x)
            bounds = {"left": np.r_[x[:4], -np.inf], "right": np.r_[x[0], x[2:4], np.inf, x[1]]}
            return family.formula(terms.of_bounds, bounds, weighted=weighted)

        formula: Formula = self.remembered((layout, weighted), build)
        return formula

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

    def _censored(self, samples: Samples) -> CensoredSamples:
        """The columns that the likelihood needs. Plain observations count as uncensored."""
        if not isinstance(samples, ColumnSamples):
            raise InputError(f"{self.name} fits columns of numbers, not a JointModel's data.")
        layout = next((pair for pair in (TIMES, BOUNDS) if samples.columns.keys() >= {*pair}), None)
        if layout is None:
            columns = {"time": samples.values, "event": np.ones_like(samples.values)}
        else:
            columns = {name: samples.columns[name] for name in layout}
        known = self.family.columns(samples)
        del known[self.family.response]
        return CensoredSamples(columns | known, frozenset(known), weights=samples.weights)

    def likelihood(self, samples: Samples) -> SumLikelihood:
        own = self._censored(samples)
        layout = TIMES if "time" in own.columns else BOUNDS
        return self.family.sum_of(partial(self._formula, layout), own)

    def typical(self, samples: Samples) -> ColumnSamples:
        """The samples as if nothing were censored."""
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
        return self.family.first_guess(self.typical(samples))

    def thinned(self, samples: Samples, most: int) -> Samples:
        return self._censored(samples).thinned(most)

    # Data, simulated and real.

    @property
    def scheme(self) -> Scheme:
        at = self.fixed.get("at", self.random_times)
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
    ) -> CensoredSamples:
        scheme, true = self.scheme, self.family.draw(rng, theta, replicates, n)
        columns = scheme.observe(true.values, scheme.times(rng, replicates, n))
        known = {name: true.columns[name] for name in true.shared}
        return CensoredSamples(columns | known, true.shared)

    def quadrature(self, theta: Floats) -> Quadrature | None:
        scheme = self.scheme
        times = self.remembered("times", scheme.typical_times)

        def one_row(family: Model) -> Quadrature:
            model = self if family is self.family else self.over(family)

            def log_probability(columns: Mapping[str, Floats]) -> Floats:
                rows = ColumnSamples({name: column.T for name, column in columns.items()})
                return model.likelihood(rows).value(np.repeat(theta[:, None], rows.count, axis=1))

            def law(breaks: Floats) -> Any:
                return law_of(
                    family, theta, np.floor(breaks) + 1 if family.support.integer else breaks
                )

            return scheme.quadrature(times, law, log_probability)

        return over_rows(self.family, one_row)

    def read(self, data: Any) -> CensoredSamples:
        self.require_constants()
        columns = read_columns(data, self.family.support)
        n = next(iter(columns.values())).size
        known = {}
        for name in self.family.row_constants + ["at"] * isinstance(self.fixed.get("at"), str):
            source, domain = self.fixed[name], {**self.declared, **self.constants}[name]
            if isinstance(source, str):
                label = find_column(column_names(data), source)
                source = numeric_column(data[label], f"Column {label!r}", domain)
            if np.size(source) != n:
                raise InputError(f"{name} has {np.size(source)} values for {n} observations.")
            known[name] = np.reshape(source, (1, n))
        return CensoredSamples(columns | known, frozenset(known))

    def given(self, samples: Samples) -> CensoredModel:
        assert isinstance(samples, ColumnSamples)
        columns = samples.expanded().columns
        known: dict[str, Any] = {k: columns[k][0] for k in self.fixed if k in columns}
        told = self.fixed.keys() & {"at", "below"} or self.random_times or len(self.visits)
        if not told and "time" in columns:
            known["at"] = ObservedCensoring.of(samples)
        return self.fix(**known) if known else self


def censored(
    model: Distribution | str,
    at: Any = None,
    *,
    below: float | None = None,
    visits: ArrayLike | None = None,
) -> CensoredModel:
    """The model for data with the columns `time, event`, or `left, right` (an empty end is open).

    The rest is needed only to simulate. `at` censors on the right: it is a time, a time for each
    row, or `f(rng, size)`. `below` is a detection limit. `visits` are inspection times.
    """
    family = resolve(model)
    if not isinstance(family, Model) or family.support.circular:
        raise InputError(
            f"Only a model of independent values on a line can be censored, not {family.name}. "
            'For covariates, censor first: mlesim.regression(mlesim.censored("weibull"), ...).'
        )
    times = np.empty(0) if visits is None else np.unique(numeric_column(visits, "visits"))
    result = CensoredModel(family, times)
    if family.expression != "model":
        listed = "" if visits is None else f", visits={times.tolist()}"
        result.expression = f"mlesim.censored({family.expression}{listed})"
    given = {name: value for name, value in (("at", at), ("below", below)) if value is not None}
    return result.fix(**given) if given else result
