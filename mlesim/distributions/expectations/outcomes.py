"""The moments of one row's score, over its outcomes, at many values of its parameters at once.

For k parameters they form a table with the shape (1 + k, 1 + k + k * k): the expectations of
[1, U] times [1, U, U U' + H], where U is the score and H the Hessian.
"""

from __future__ import annotations

from collections.abc import Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING

import numpy as np

from mlesim.arrays import Bools, Floats, Ints
from mlesim.compiler import Derivatives
from mlesim.distributions.expectations.rules import Integral, Panels, Rule, Sum
from mlesim.distributions.likelihood import Likelihood
from mlesim.distributions.samples import ColumnSamples
from mlesim.distributions.supports import ComposedSupport, has_atom

if TYPE_CHECKING:
    from mlesim.distributions.model import Model

#: Distributions integrated at once, whose hundred nodes each then stay in the processor's cache.
_AT_ONCE = 512
#: A tail is followed until its outermost node adds less than this to the third moment.
_NEGLIGIBLE = 1e-10
#: Halving a panel across a jump this often leaves 1e-7 of the error.
_MOST_ROUNDS = 24
#: An owner with this many panels to split at once has rounding error, or no such moment.
_MOST_SPLITS = 24
#: A total probability that is further from 1 suggests a mode that the first panels missed.
_MASS_ERROR = 1e-5


class Coarsening:
    """How true values are recorded: here all exactly, and under censoring some only as a range.

    `known` has a value of each of `columns`, and of the family's constants, for each of M rows.
    """

    #: What it must know about each row of the samples.
    columns: Mapping[str, Floats] = MappingProxyType({})
    #: The values at which `exact_share` jumps in every row.
    breaks: Floats = np.empty(0)

    def exact_share(self, x: Floats, known: Mapping[str, Floats]) -> Floats | float:
        """The chance that each true value, (M, K), is recorded as it is."""
        return 1.0

    def ranges(self, known: Mapping[str, Floats]) -> tuple[Likelihood, Floats] | None:
        """The other records, as one sample or one for each row. The chance of each record is its
        likelihood times the share that comes with it, (1 or M, K).
        """
        return None


def moment_table(terms: Derivatives, chances: Floats) -> Floats:
    """The sums over the last axis, (P, 1 + k, 1 + k + k * k), of terms that are (P, K)."""
    size, (count, nodes) = len(terms.score), chances.shape
    right = np.empty((1 + size + size * size, count, nodes))
    right[0], right[1 : 1 + size] = 1, terms.score
    squares = right[1 + size :].reshape(size, size, count, nodes)
    np.multiply(terms.score[:, None], terms.score, out=squares)
    squares += terms.hessian
    right[:, chances == 0] = 0
    return (right[: 1 + size] * chances).transpose(1, 0, 2) @ right.transpose(1, 2, 0)


def integrated_moments(
    family: Model,
    coarsening: Coarsening,
    theta: Floats,
    units: Floats,
    known: Mapping[str, Floats],
    guess: Floats,
) -> Floats:
    """A table for each of the M columns of theta, on a last axis; NaN if it did not converge.

    `known` and `guess`, an outcome that is not too unlikely, have M values as well.
    """
    tables = []
    for first in range(0, len(guess), _AT_ONCE):
        part = slice(first, first + _AT_ONCE)
        own = {name: values[part] for name, values in known.items()}
        integrand = _Integrand(family, coarsening, theta[:, part], units[:, part], own)
        tables.append(integrand.moments(guess[part]))
    return np.concatenate(tables).transpose(1, 2, 0)


class _Integrand:
    def __init__(
        self,
        family: Model,
        coarsening: Coarsening,
        theta: Floats,
        units: Floats,
        known: Mapping[str, Floats],
    ) -> None:
        self._family, self._coarsening, self._known = family, coarsening, known
        self._theta, self._units = theta, units
        self._size, self._count = theta.shape

    def moments(self, guess: Floats) -> Floats:
        rule, owners = self._rule(guess), np.arange(self._count)
        lumps = self._of_ranges() + self._of_atom()
        table = self._integrate(rule, rule.first_panels(owners, fine=False), lumps)
        if len(missed := np.flatnonzero(table[:, 0, 0] < 1 - _MASS_ERROR)):
            finer = self._integrate(rule, rule.first_panels(missed, fine=True), lumps)
            table[missed] = finer[missed]
        # A density may lack a constant factor. Any other fault shows in the mean of the score.
        normalised: Floats = table / table[:, :1, :1]
        return normalised

    def _rule(self, guess: Floats) -> Rule:
        support = self._family.support
        if support.discrete:
            return Sum(support, self._log_densities, guess)
        guess = np.where(guess == 0, support.move(support.centre, 0.5), guess)  # 0 may be an atom.
        # A row's constant may be where its density jumps, as an entry time is.
        ends = [end for span in ComposedSupport.of(support).spans for end in (span.low, span.high)]
        shared = np.tile([*self._coarsening.breaks, *ends], (self._count, 1))
        breaks = np.column_stack([shared, *self._known.values()])
        return Integral(support, self._log_densities, guess, breaks)

    def _terms(self, x: Floats, owners: Ints, *, derivatives: bool) -> Derivatives:
        """With -inf outside the support, where the user's function is not called."""
        family, inside = self._family, self._family.support.contains(x)
        columns = {family.response: np.where(inside, x, family.support.extremes[0])}
        for name in family.row_constants:
            columns[name] = np.broadcast_to(self._known[name][owners, None], x.shape)
        theta, units = self._theta[:, owners], self._units[:, owners]
        if derivatives:
            terms = family.likelihood(ColumnSamples(columns)).terms(theta, units)
            assert terms is not None
        else:  # Each outcome as a sample of its own.
            singly = ColumnSamples({k: column.reshape(-1, 1) for k, column in columns.items()})
            values = family.likelihood(singly).value(np.repeat(theta, x.shape[1], axis=1))
            terms = Derivatives(values.reshape(x.shape), theta[:0], theta[:0])
        return terms._replace(value=np.where(inside & (terms.value < np.inf), terms.value, -np.inf))

    def _log_densities(self, x: Floats, owners: Ints) -> Floats:
        return self._terms(x, owners, derivatives=False).value

    def _of_ranges(self) -> Floats:
        found, size = self._coarsening.ranges(self._known), self._size
        if found is None:
            return np.zeros((self._count, 1 + size, 1 + size + size * size))
        likelihood, shares = found
        terms = likelihood.terms(
            self._theta, self._units, np.arange(self._count) % likelihood.count
        )
        assert terms is not None
        return moment_table(terms, _chances(terms, shares))

    def _of_atom(self) -> Floats | float:
        if not has_atom(self._family.support):
            return 0.0
        zero = np.zeros((self._count, 1))
        terms = self._terms(zero, np.arange(self._count), derivatives=True)
        return moment_table(terms, _chances(terms, self._coarsening.exact_share(zero, self._known)))

    def _integrate(self, rule: Rule, panels: Panels, start: Floats) -> Floats:
        """`start` plus the integrals, by halving rough panels and adding outer ones."""
        table, variances = start.copy(), None
        diagonal = np.arange(1, 1 + self._size)
        for _ in range(_MOST_ROUNDS):
            nodes, owners = rule.nodes(panels), panels.owner
            terms = self._terms(nodes.outcomes, owners, derivatives=True)
            known = {name: values[owners] for name, values in self._known.items()}
            share = self._coarsening.exact_share(nodes.outcomes, known)
            chances = _chances(terms, nodes.weights * share)
            sums = moment_table(terms, chances)
            if variances is None:
                variances = start[:, diagonal, diagonal] + self._by_owner(
                    sums[:, diagonal, diagonal], owners
                )
                variances = np.where(variances > 0, variances, np.inf).T[..., None]
            # One smooth function that is as large as any of the standardised third moments.
            squares = 1 + sum(terms.score**2 / variances[:, owners])
            sizes = np.where(chances == 0, 0, chances * squares * np.sqrt(squares))
            rough = np.abs((sizes * nodes.null_rules).sum(axis=-1)).max(axis=0) > rule.tolerance
            outermost = np.where(panels.side < 0, sizes[:, 0], sizes[:, -1])
            further = rule.beyond(panels.take((panels.side != 0) & (outermost > _NEGLIGIBLE)))
            table += self._by_owner(sums[~rough], owners[~rough])
            hopeless: Bools = np.bincount(owners, rough, self._count) > _MOST_SPLITS
            table[hopeless] = np.nan
            panels = panels.take(rough).halves().followed_by(further)
            panels = panels.take(~hopeless[panels.owner])
            if not len(panels.owner):
                break
        table[panels.owner] = np.nan
        return table

    def _by_owner(self, values: Floats, owners: Ints) -> Floats:
        """The sums over each owner's panels, in an order that no other owner affects."""
        width = int(np.prod(values.shape[1:]))
        places = (owners[:, None] * width + np.arange(width)).ravel()
        sums = np.bincount(places, values.ravel(), self._count * width)
        return sums.astype(float).reshape(self._count, *values.shape[1:])


def _chances(terms: Derivatives, weights: Floats | float) -> Floats:
    """Of each outcome. Far out in a tail, where derivatives may overflow, it counts as 0."""
    chances = weights * np.exp(terms.value)
    spoiled = ~np.isfinite(terms.hessian).all(axis=(0, 1)) | ~(np.abs(terms.score) < 1e90).all(0)
    return np.where((spoiled & (np.abs(chances) < _NEGLIGIBLE)) | np.isnan(chances), 0, chances)
