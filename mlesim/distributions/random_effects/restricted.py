"""The expected information of a linear mixed model, and its restricted likelihood (REML).

In the notation here, V is the covariance of a sample, P its inverse, and M = X' P X the information
of the coefficients. A subscript is a derivative in a variance coordinate. Stacks of small matrices
have the axes (..., q, q, B, n).
"""

from functools import cached_property

import numpy as np

from mlesim.arrays import Floats, Ints
from mlesim.compiler import Derivatives
from mlesim.compiler.special import HALF_LOG_TWO_PI
from mlesim.distributions.random_effects.covariance import (
    cholesky,
    factor_entries,
    inverse_of_lower,
    lower_triangle,
    product,
    transposed,
)
from mlesim.distributions.random_effects.gaussian import GaussianMarginal
from mlesim.distributions.random_effects.likelihood import EffectScores, Marginal
from mlesim.distributions.random_effects.samples import of_samples


def _times(first: Floats, second: Floats) -> Floats:
    inner = range(first.shape[-3])
    return np.asarray(
        sum(first[..., :, k, None, :, :] * second[..., None, k, :, :, :] for k in inner)
    )


def _trace(first: Floats, second: Floats) -> Floats:
    """Of their product, summed over the groups: (..., B)."""
    size = range(first.shape[-3])
    terms = sum(first[..., a, b, :, :] * second[..., b, a, :, :] for a in size for b in size)
    return np.asarray(np.ascontiguousarray(terms).sum(axis=-1))


class _Covariances:
    """V and its derivatives at some points, with the fixed effects' `axes`, (size, free)."""

    def __init__(self, model: GaussianMarginal, axes: Floats, point: Floats, rows: Ints) -> None:
        *entries, self._sigma = model.variances(point)
        size, sigma = model.effects, self._sigma[:, None]
        self._places, self._identity = factor_entries(size), np.eye(size)[..., None, None]
        self._triangle = np.array([[of_samples(x, rows) for x in row] for row in model.triangle])
        factor = lower_triangle([entry[:, None] for entry in entries], size)
        root: Floats = np.array(product([list(row) for row in self._triangle], factor))
        covariance = _times(root, root.swapaxes(0, 1)) + self._identity * sigma**2
        white = inverse_of_lower(cholesky([list(row) for row in covariance]))
        self._precision: Floats = np.array(product(transposed(white), white))
        slopes = [_both_ways(self._triangle[:, a], root[:, b]) for a, b in self._places]
        slopes.append(np.broadcast_to(2 * self._identity * sigma, covariance.shape))
        #: P V_i
        self._relative = _times(self._precision, np.array(slopes))
        self._x = [axes.T @ of_samples(x, rows) for x in model.x]
        within = model.within[rows, :, :-1] @ axes / sigma[..., None]
        #: The part of M that comes from within the groups.
        self._within = within.swapaxes(1, 2) @ within
        self._spare = of_samples(model.groups.lengths, rows) - size * model.n
        self.coefficient_information = self._sandwiched(self._precision) + self._within

    def _sandwiched(self, middle: Floats) -> Floats:
        """X' middle X over the groups' projections."""
        x, size = self._x, range(len(self._x))
        left = [sum(x[a] * middle[a, b, :, None] for a in size) for b in size]
        return np.asarray(sum(left[b] @ x[b].swapaxes(1, 2) for b in size))

    def variance_information(self) -> Floats:
        """tr(P V_i P V_j) / 2, as (B, i, j)."""
        information = _trace(self._relative[:, None], self._relative) / 2
        information[-1, -1] += 2 * self._spare / self._sigma**2
        return information.transpose(2, 0, 1)

    @cached_property
    def _inverse(self) -> Floats:
        information = self.coefficient_information
        usable = (np.linalg.slogdet(information).sign > 0) & np.isfinite(information).all((1, 2))
        identity = np.eye(information.shape[1])
        inverse = np.linalg.inv(np.where(usable[:, None, None], information, identity))
        return np.where(usable[:, None, None], inverse, np.nan)

    def penalty_derivatives(self) -> tuple[Floats, Floats, Floats]:
        """For -log|M| / 2: its score, and its Hessian without and with the terms in V_ij."""
        inverse, sigma, size = self._inverse, self._sigma, len(self._relative)
        slopes = [-self._sandwiched(one) for one in _times(self._relative, self._precision)]
        slopes[-1] -= 2 * self._within / sigma[:, None, None]
        ratios = np.stack([inverse @ slope for slope in slopes], axis=1)
        flat, turned = (x.reshape(len(sigma), size, -1) for x in (ratios, ratios.swapaxes(2, 3)))
        leverage = np.array([[(a * (inverse @ b)).sum(axis=1) for b in self._x] for a in self._x])
        weighted = _times(self._precision, leverage)
        within = np.trace(inverse @ self._within, axis1=1, axis2=2) / sigma**2
        chained = _trace(_times(self._relative, weighted)[:, None], self._relative)
        chained[-1, -1] += 4 * within
        outer, bends = _times(weighted, self._precision), np.zeros_like(chained)
        for i, (a, b) in enumerate(self._places):
            for j, (c, d) in enumerate(self._places):
                if b == d:
                    bends[i, j] = _trace(
                        outer, _both_ways(self._triangle[:, a], self._triangle[:, c])
                    )
        bends[-1, -1] = 2 * (_trace(outer, self._identity) + within)
        straight = flat @ turned.swapaxes(1, 2) / 2 - chained.transpose(2, 0, 1)
        score = -np.trace(ratios, axis1=2, axis2=3) / 2
        return score, straight, straight + bends.transpose(2, 0, 1) / 2


def _both_ways(first: Floats, second: Floats) -> Floats:
    return first[:, None] * second + second[:, None] * first


class LinearMarginal(Marginal):
    """A `GaussianMarginal` with its expected information, and if `restricted`, REML's penalty.

    The penalty is the log of the integral over the free coefficients, whose columns of the design's
    triangle are `triangle`, less the log of the integrand's peak. So the joint maximum has REML's
    variances and the generalised least squares coefficients.
    """

    def __init__(self, model: GaussianMarginal, triangle: Floats, *, restricted: bool) -> None:
        self._model, self._restricted = model, restricted and triangle.shape[1] > 0
        self.count, self.n, self.errors = model.count, model.n, model.errors
        self.footprint = model.footprint * (model.effects**2 if restricted else 1)
        self._axes, upper = np.linalg.qr(triangle)
        self._constant = len(upper) * HALF_LOG_TWO_PI - np.log(np.abs(np.diag(upper))).sum()

    def effect_scores(self, point: Floats, rows: Ints) -> EffectScores:
        return self._model.effect_scores(point, rows)

    def expansion(self, point: Floats, rows: Ints, order: int, by_group: bool) -> Derivatives:
        value, score, hessian = self._model.expansion(point, rows, order, by_group)
        if self._restricted:
            # Each group takes an equal share of the penalty.
            at, share = _Covariances(self._model, self._axes, point, rows), 1 / value.shape[1]
            sign, size = np.linalg.slogdet(at.coefficient_information)
            value += share * np.where(sign > 0, self._constant - size / 2, np.nan)[:, None]
            if order:
                first, _, second = at.penalty_derivatives()
                _, first, second = self._model.trimmed(value, first, second)
                own = slice(self._model.size, None)
                score[..., own] += share * first[:, None]
                hessian[..., own, own] += share * second[:, None]
        return Derivatives(value, score, hessian)

    def expected_information(self, point: Floats, rows: Ints) -> Floats:
        at, size = _Covariances(self._model, self._axes, point, rows), self._model.size
        variances = at.variance_information()
        if self._restricted:
            variances = variances + at.penalty_derivatives()[1]
        information = np.zeros((len(rows), *[size + variances.shape[1]] * 2))
        information[:, :size, :size] = self._axes @ at.coefficient_information @ self._axes.T
        information[:, size:, size:] = variances
        return information[:, : point.shape[1], : point.shape[1]]
