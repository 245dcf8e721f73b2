"""A model bound to a batch of samples: log-likelihoods, scores and Hessians.

Every method takes `theta` of shape (p, B), and `rows`, which says which sample goes with each of
its columns (by default all, in order). Derivatives are with respect to theta / units. `units` has
the shape of `theta`, or is (p, p, B) for general directions, indexed [parameter, direction].
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from mlesim.arrays import Bools, Floats, Ints
from mlesim.compiler import BoundFormula, Derivatives, differentiate
from mlesim.compiler.interface import TermGraph
from mlesim.distributions.domains import Domain

if TYPE_CHECKING:
    from mlesim.distributions.constraints import Region
    from mlesim.distributions.unconstrained import UnconstrainedForm

#: A relative step that changes the last five digits of a number, and so how it rounds.
_JITTER = 1e-11
#: Values at that spacing. Their fourth differences are rounding error, magnified sqrt(70) times.
_JITTERED = 9
#: Up to this many parameters a Hessian adds little to a pass, so a score needs no loop of its own.
_MOST_FOR_ONE_LOOP = 4


class Likelihood(ABC):
    #: Whether it may have kinks or jumps, so that a Hessian must be checked before it is trusted.
    nonsmooth: bool = True
    #: Whether `derivatives` is exact, and so allows units of zero.
    analytic: bool = False
    #: How many observations each of the n terms stands for, if not one. Terms include them.
    weights: Floats | None = None
    #: The thetas that joint constraints allow, if there are any.
    region: Region | None = None
    #: The same likelihood in parameters without edges, if the model has such. It obeys `region`.
    unconstrained: UnconstrainedForm | None = None

    def __init__(self, domains: Sequence[Domain], count: int, n: int) -> None:
        self.domains, self.count, self.n = tuple(domains), count, n
        #: What the user's code raised, by sample.
        self.errors: dict[int, str] = {}

    @property
    def total(self) -> float:
        """The number of observations in a sample."""
        return self.n if self.weights is None else float(self.weights.sum())

    @property
    def has_kinks(self) -> bool:
        """Whether its formula shows kinks or jumps, which without a formula are only possible."""
        return self.nonsmooth and self.analytic

    def rows(self, rows: Ints | None) -> Ints:
        return np.arange(self.count) if rows is None else rows

    @abstractmethod
    def value(self, theta: Floats, rows: Ints | None = None) -> Floats:
        """The log-likelihoods, which are -inf where a sample is impossible."""

    def derivatives(self, theta: Floats, units: Floats, rows: Ints | None = None) -> Derivatives:
        chosen = self.rows(rows)
        return differentiate(lambda at, index: self.value(at, chosen[index]), theta, units, self.n)

    def rounding(self, theta: Floats, units: Floats, rows: Ints) -> Floats:
        """The rounding error of `value`. Without a formula, it is measured over tiny steps."""
        steps = np.maximum(_JITTER * units, 4 * np.spacing(np.abs(theta)))
        steps = np.where([[domain.discrete] for domain in self.domains], 0, steps)
        middle = _JITTERED // 2
        points = np.hstack([theta + (k - middle) * steps for k in range(_JITTERED)])
        values = self.value(points, np.tile(rows, _JITTERED)).reshape(_JITTERED, len(rows))
        noise = 3 * np.abs(np.diff(values, 4, axis=0)).max(axis=0) / 70**0.5
        # Beside an end of the support some of the values are impossible, which is no noise.
        return np.where(np.isfinite(values[middle]), np.where(np.isfinite(noise), noise, 0), np.inf)

    def value_and_score(
        self, theta: Floats, units: Floats, rows: Ints | None = None
    ) -> tuple[Floats, Floats]:
        value, score, _ = self.derivatives(theta, units, rows)
        return np.fmax(value, -np.inf), score

    def score(self, theta: Floats, units: Floats, rows: Ints | None = None) -> Floats:
        return self.value_and_score(theta, units, rows)[1]

    def terms(self, theta: Floats, units: Floats, rows: Ints | None = None) -> Derivatives | None:
        """The derivatives of each observation's term, on a last axis; None if there are none."""
        return None

    def term_graph(self) -> TermGraph | None:
        """The graph of one term, if the likelihood is a plain sum of a compiled formula."""
        return None

    def rival_starts(self, theta: Floats, value: Floats, rows: Ints) -> tuple[Floats, Ints] | None:
        """For a model that knows where else a maximum may lie, given those at `theta`: starts,
        (p, M), and the column of `theta` that each is for.
        """
        return None

    def limits(self, theta: Floats, units: Floats, rows: Ints) -> tuple[Floats, Floats] | None:
        """For a model with an exact test of which parameters diverge: their signs,
        (p, B), and the covariance of theta / units for the rest.
        """
        return None

    def expected_information(
        self, theta: Floats, units: Floats, rows: Ints | None = None
    ) -> Floats | None:
        """Of each sample, (p, p, B), if there is a formula for it."""
        return None

    def is_past_support(self, theta: Floats, rows: Ints) -> Bools:
        """Where a sample is impossible: whether the support has left some observations outside.

        Otherwise theta itself is impossible, as when probabilities add up to more than 1.
        """
        return np.zeros(len(rows), dtype=bool)

    def term_scores(self, theta: Floats, units: Floats, rows: Ints | None = None) -> Floats | None:
        terms = self.terms(theta, units, rows)
        return None if terms is None else terms.score


class FunctionLikelihood(Likelihood):
    """Any batched function `value(theta, rows)`, differentiated by finite differences."""

    def __init__(
        self,
        value: Callable[[Floats, Ints], Floats],
        domains: Sequence[Domain],
        count: int,
        n: int,
    ) -> None:
        super().__init__(domains, count, n)
        self._value = value

    def value(self, theta: Floats, rows: Ints | None = None) -> Floats:
        with np.errstate(all="ignore"):
            return np.fmax(self._value(theta, self.rows(rows)), -np.inf)


class SumLikelihood(Likelihood):
    """A sum over independent observations of one formula."""

    def __init__(self, formula: BoundFormula, domains: Sequence[Domain]) -> None:
        super().__init__(domains, formula.count, formula.n)
        self._formula = formula
        self.nonsmooth, self.errors = formula.nonsmooth, formula.errors
        self.analytic = formula.analytic

    def value(self, theta: Floats, rows: Ints | None = None) -> Floats:
        return np.fmax(self._formula.value(theta, self.rows(rows)), -np.inf)  # fmax drops NaN

    def derivatives(self, theta: Floats, units: Floats, rows: Ints | None = None) -> Derivatives:
        return self._formula.sums(theta, units, self.rows(rows))

    def rounding(self, theta: Floats, units: Floats, rows: Ints) -> Floats:
        bound = self._formula.rounding(theta, rows)
        if bound is not None and not self._formula.carries_state:
            return bound
        measured = super().rounding(theta, units, rows)
        return measured if bound is None else np.maximum(bound, measured)

    def value_and_score(
        self, theta: Floats, units: Floats, rows: Ints | None = None
    ) -> tuple[Floats, Floats]:
        has_loop = len(theta) <= _MOST_FOR_ONE_LOOP and not self._formula.carries_state
        value, score, _ = self._formula.sums(theta, units, self.rows(rows), 2 if has_loop else 1)
        return np.fmax(value, -np.inf), score

    def terms(self, theta: Floats, units: Floats, rows: Ints | None = None) -> Derivatives:
        return self._formula.terms(theta, units, self.rows(rows))

    def term_graph(self) -> TermGraph | None:
        return self._formula.term_graph()

    def is_past_support(self, theta: Floats, rows: Ints) -> Bools:
        terms = self._formula.terms(theta, np.ones_like(theta), rows, order=0).value
        return np.asarray((terms > -np.inf).any(axis=1))

    def term_scores(self, theta: Floats, units: Floats, rows: Ints | None = None) -> Floats:
        return self._formula.terms(theta, units, self.rows(rows), order=1).score


class Summarised(SumLikelihood):
    """Its sums are in proportion to those of a `few` observations at theta less `origin`."""

    def __init__(self, whole: SumLikelihood, few: SumLikelihood, origin: Floats) -> None:
        super().__init__(whole._formula, whole.domains)
        self._few, self._factor, self._origin = few, whole.n / few.n, origin

    def _moved(self, theta: Floats, rows: Ints | None) -> Floats:
        return theta - self._origin[:, self.rows(rows)]

    def value(self, theta: Floats, rows: Ints | None = None) -> Floats:
        return self._factor * self._few.value(self._moved(theta, rows), rows)

    def derivatives(self, theta: Floats, units: Floats, rows: Ints | None = None) -> Derivatives:
        sums = self._few.derivatives(self._moved(theta, rows), units, rows)
        return Derivatives(*(self._factor * part for part in sums))

    def value_and_score(
        self, theta: Floats, units: Floats, rows: Ints | None = None
    ) -> tuple[Floats, Floats]:
        value, score = self._few.value_and_score(self._moved(theta, rows), units, rows)
        return self._factor * value, self._factor * score
