"""A model bound to a batch of samples: log-likelihoods, scores and Hessians.

Every method takes `theta` of shape (p, B), and `rows`, which says which sample goes with each of
its columns (by default all, in order). Derivatives are with respect to theta / units. `units` has
the shape of `theta`, or is (p, p, B) for general directions, indexed [parameter, direction].
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import numpy as np

from mlesim.arrays import Floats, Ints
from mlesim.calculus import BoundFormula, Derivatives, differentiate
from mlesim.models.domains import Domain


class Likelihood(ABC):
    #: Whether it may have kinks or jumps, so that a Hessian must be checked before it is trusted.
    rough: bool = True
    #: Whether `derivatives` is exact, and so can be taken along a unit of zero.
    analytic: bool = False
    #: How many observations each of the n terms stands for, if not one. Terms include them.
    weights: Floats | None = None

    def __init__(self, domains: Sequence[Domain], count: int, n: int) -> None:
        self.domains, self.count, self.n = tuple(domains), count, n
        #: What the user's code raised, by sample.
        self.errors: dict[int, str] = {}

    def rows(self, rows: Ints | None) -> Ints:
        return np.arange(self.count) if rows is None else rows

    @abstractmethod
    def value(self, theta: Floats, rows: Ints | None = None) -> Floats:
        """The log-likelihoods, which are -inf where a sample is impossible."""

    def derivatives(self, theta: Floats, units: Floats, rows: Ints | None = None) -> Derivatives:
        chosen = self.rows(rows)
        return differentiate(lambda at, index: self.value(at, chosen[index]), theta, units, self.n)

    def score(self, theta: Floats, units: Floats, rows: Ints | None = None) -> Floats:
        return self.derivatives(theta, units, rows).score

    def terms(self, theta: Floats, units: Floats, rows: Ints | None = None) -> Derivatives | None:
        """The derivatives of each observation's term, on a last axis; None if there are none."""
        return None

    def limits(self, theta: Floats, units: Floats, rows: Ints) -> tuple[Floats, Floats] | None:
        """For a model with an exact test of which parameters run off to infinity: their signs,
        (p, B), and the covariance of theta / units for the rest.
        """
        return None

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
        self.rough, self.errors = formula.rough, formula.errors
        self.analytic = formula.analytic

    def value(self, theta: Floats, rows: Ints | None = None) -> Floats:
        return np.fmax(self._formula.value(theta, self.rows(rows)), -np.inf)  # fmax drops NaN

    def derivatives(self, theta: Floats, units: Floats, rows: Ints | None = None) -> Derivatives:
        return self._formula.sums(theta, units, self.rows(rows))

    def score(self, theta: Floats, units: Floats, rows: Ints | None = None) -> Floats:
        return self._formula.sums(theta, units, self.rows(rows), order=1).score

    def terms(self, theta: Floats, units: Floats, rows: Ints | None = None) -> Derivatives:
        return self._formula.terms(theta, units, self.rows(rows))

    def term_scores(self, theta: Floats, units: Floats, rows: Ints | None = None) -> Floats:
        return self._formula.terms(theta, units, self.rows(rows), order=1).score
