"""Any model in new parameters. Its derivatives come from the old ones by the chain rule."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from mlesim.arrays import Bools, Floats, Ints
from mlesim.compiler import BoundFormula, Derivatives, Formula, Path
from mlesim.distributions.base import Distribution
from mlesim.distributions.domains import Domain
from mlesim.distributions.likelihood import Likelihood
from mlesim.distributions.reparameterization.change import Change, declared_with
from mlesim.distributions.samples import Samples
from mlesim.distributions.signatures import call_with

#: The one column of a formula that has no data.
_NO_DATA = {"(no data)": np.ones((1, 1))}


class Reparameterized(Distribution):
    def __init__(
        self,
        inner: Distribution,
        params: Mapping[str, Domain],
        functions: Mapping[str, Callable[..., Any]],
    ) -> None:
        super().__init__(declared_with(inner, params), constants=inner.constants, name=inner.name)
        self._inner, self._change = inner, Change(inner, self, functions)
        self._change.carry_over(self)
        self.support, self.max_block = inner.support, inner.max_block
        self.unit_size = inner.unit_size

    @property
    def inner(self) -> Distribution:
        """The old model, with the constants that have been fixed here."""

        def with_constants() -> Distribution:
            known = self.fixed | self.random
            new = {k: v for k, v in known.items() if k in self.constants and k not in self.defaults}
            return (self._inner.fix(**new) if new else self._inner).prepared()

        return self.remembered("inner", with_constants)

    def _with_inner(self, inner: Distribution) -> Self:
        model = self.fix(
            **{
                k: v
                for k, v in inner.fixed.items()
                if k in self._inner.fixed or k in self.constants
            }
        )
        model._inner = inner
        return model

    def _old(self, theta: Floats) -> Floats:
        values = self._change.old(**self.arguments(theta))
        return np.array([values[name] for name in self._inner.params], dtype=float)

    def _formulas(self) -> list[Formula]:
        """For each old parameter, its value as a function of the new."""
        numbers = {name: value for name, value in self.fixed.items() if isinstance(value, float)}
        inside = self.region.scattered(np.random.default_rng(0), 5)
        examples = dict(zip(self.params, inside, strict=True)) | dict.fromkeys(_NO_DATA, np.ones(5))

        def formula(name: str) -> Formula:
            rule = self._change.rules.get(name)

            def value(**values: Any) -> Any:
                return values["(no data)"] * (call_with(rule, values) if rule else values[name])

            return Formula(value, list(_NO_DATA), list(self.params), numbers, examples)

        return self.remembered("formulas", lambda: list(map(formula, self._inner.params)))

    def likelihood(self, samples: Samples) -> Likelihood:
        formulas = [formula.bind(_NO_DATA) for formula in self._formulas()]
        return _ChainRule(self.inner.likelihood(samples), formulas, list(self.params.values()))

    def draw(self, rng: np.random.Generator, theta: Floats, replicates: int, n: int) -> Samples:
        return self.inner.draw(rng, self._old(theta), replicates, n)

    def first_guess(self, samples: Samples) -> Floats | None:
        return self._where_kept(self.inner.first_guess(samples), np.nan)

    def lengths(self, samples: Samples) -> Floats | None:
        return self._where_kept(self.inner.lengths(samples), 1.0)

    def _where_kept(self, old: Floats | None, otherwise: float) -> Floats | None:
        if old is None or not self.params.keys() & set(self._change.kept):
            return None
        kept = {
            k: row for k, row in zip(self._inner.params, old, strict=True) if k in self._change.kept
        }
        return np.array([kept.get(name, np.full(old.shape[1], otherwise)) for name in self.params])

    # The data are the old model's.

    @property
    def path(self) -> Path:
        paths = [self.inner.path, *(formula.path for formula in self._formulas())]
        return min(paths, key=lambda path: path.compiled)

    @property
    def min_block(self) -> int:
        return self.inner.min_block

    @property
    def has_rows(self) -> bool:
        return self.inner.has_rows

    @property
    def is_series(self) -> bool:
        return self.inner.is_series

    @property
    def named_columns(self) -> list[str]:
        return self.inner.named_columns

    def read(self, data: Any) -> Samples:
        return self.inner.read(data)

    def read_batch(self, data_sets: Sequence[Any]) -> Samples | None:
        return self.inner.read_batch(data_sets)

    def at_rows(self, kept: Bools) -> Self:
        return self._with_inner(self.inner.at_rows(kept))

    def given(self, samples: Samples) -> Self:
        return self._with_inner(self.inner.given(samples))

    def admits(self, samples: Samples) -> Bools:
        return self.inner.admits(samples)

    def thinned(self, samples: Samples, most: int) -> Samples:
        return self.inner.thinned(samples, most)


class _ChainRule(Likelihood):
    def __init__(
        self, whole: Likelihood, formulas: list[BoundFormula], domains: Sequence[Domain]
    ) -> None:
        super().__init__(domains, whole.count, whole.n)
        self._whole, self._formulas, self.errors = whole, formulas, whole.errors
        self.nonsmooth = whole.nonsmooth or any(formula.nonsmooth for formula in formulas)
        self.analytic = whole.analytic and all(formula.analytic for formula in formulas)
        self.weights = whole.weights

    def _old(self, theta: Floats) -> Floats:
        rows = np.zeros(theta.shape[1], dtype=np.int64)
        return np.array([formula.value(theta, rows) for formula in self._formulas])

    def value(self, theta: Floats, rows: Ints | None = None) -> Floats:
        return self._whole.value(self._old(theta), rows)

    def _change(self, theta: Floats, units: Floats) -> tuple[Derivatives, Floats]:
        """The old parameters' derivatives, each in a unit of its own, and those units."""
        rows = np.zeros(theta.shape[1], dtype=np.int64)
        parts = [formula.sums(theta, units, rows) for formula in self._formulas]
        old, slopes, bends = (np.array(part) for part in zip(*parts, strict=True))
        sizes = np.abs(slopes).max(axis=1)
        sizes = np.where(sizes > 0, sizes, 1)
        return Derivatives(old, slopes / sizes[:, None], bends / sizes[:, None, None]), sizes

    def derivatives(self, theta: Floats, units: Floats, rows: Ints | None = None) -> Derivatives:
        if not self._whole.analytic:
            return super().derivatives(theta, units, rows)
        change, sizes = self._change(theta, units)
        return _chained(self._whole.derivatives(change.value, sizes, rows), change)

    def terms(self, theta: Floats, units: Floats, rows: Ints | None = None) -> Derivatives | None:
        change, sizes = self._change(theta, units)
        terms = self._whole.terms(change.value, sizes, rows)
        return terms and _chained(terms, Derivatives(*(part[..., None] for part in change)))

    def rounding(self, theta: Floats, units: Floats, rows: Ints) -> Floats:
        change, sizes = self._change(theta, units)
        return self._whole.rounding(change.value, sizes, rows)

    def is_past_support(self, theta: Floats, rows: Ints) -> Bools:
        return self._whole.is_past_support(self._old(theta), rows)


def _chained(old: Derivatives, change: Derivatives) -> Derivatives:
    score, hessian = np.zeros(1), np.zeros(1)
    for slope, bend, own, row in zip(*change[1:], old.score, old.hessian, strict=True):
        across = sum(entry * other for entry, other in zip(row, change.score, strict=True))
        score, hessian = score + own * slope, hessian + own * bend + slope[:, None] * across
    return Derivatives(old.value, score, hessian)
