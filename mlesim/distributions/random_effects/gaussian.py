"""The exact likelihood of the linear mixed model.

A group's rows are split in two. Their projection on the q columns of the random effects is a normal
vector of length q, with the covariance sigma**2 I + R C R', where R is the triangle of those
columns' QR decomposition. The rest are independent errors, of which one triangle for each sample
keeps all that matters. So an evaluation costs the groups, and not the rows.
"""

from functools import cache
from itertools import product as pairs
from typing import Any

import numpy as np

from mlesim.arrays import Floats, Ints
from mlesim.compiler import Derivatives, Formula
from mlesim.compiler.special import HALF_LOG_TWO_PI
from mlesim.distributions.links import OFFSET, PREDICTOR
from mlesim.distributions.random_effects.covariance import (
    cholesky,
    dot,
    factor_entries,
    inverse_of_lower,
    lower_triangle,
    product,
    transposed,
)
from mlesim.distributions.random_effects.likelihood import EffectScores, Marginal
from mlesim.distributions.random_effects.samples import Groups, of_samples
from mlesim.distributions.regression.linear import LinearPredictor, block_diagonal, weighted_sums
from mlesim.distributions.rows import RowDistribution

#: A column that the earlier ones leave less of, within a group, depends on them up to rounding.
_DEPENDENT = 1e-12
#: Coefficients conflict with the rows within groups if they add so many sigma**2 to the squares
#: there, and 2 more for each coefficient. For the true ones, that chi-squared is rare.
_CONFLICT = 6.0
#: Values, means and sds at which a density is compared with the normal's, out to 40 sds.
_PROBES = np.array([[0.3, -41.0, 9.7, 1e3], [-0.4, 2.1, -3.0, 990.0], [0.8, 1.1, 0.33, 7.0]])


def normal_scale(row: RowDistribution) -> str | None:
    """The name of the sd, if a row is observed exactly and is normal around its predictor."""
    family, names = row.family, [name for name in row.domains if name not in (PREDICTOR, OFFSET)]
    if family is not row or family is None or len(names) != 1 or row.support.bounded:
        return None
    x, mean, sd = _PROBES
    try:
        with np.errstate(all="ignore"):
            theirs = family.logpdf(x, **{PREDICTOR: mean, OFFSET: 0.0, names[0]: sd})
        normal = -0.5 * ((x - mean) / sd) ** 2 - np.log(sd) - HALF_LOG_TWO_PI
        return names[0] if np.allclose(theirs, normal, rtol=1e-12, atol=0) else None
    except Exception:  # A user's density may refuse such values, and quadrature then serves.
        return None


@cache
def _projection_formula(size: int) -> Formula:
    """The log-density of a group's projection, without its constant."""
    entries = range(len(factor_entries(size)))
    columns, factors = ([f"{role}{j}" for j in entries] for role in ("triangle", "factor"))
    errors = [f"error{a}" for a in range(size)]

    def log_density(sigma: Any, **nodes: Any) -> Any:
        triangle, factor = (lower_triangle([nodes[k] for k in x], size) for x in (columns, factors))
        root = product(transposed(triangle), factor)
        covariance = product(root, transposed(root))
        for a in range(size):
            covariance[a][a] += sigma * sigma
        lower = cholesky(covariance)
        white = [dot(row, [nodes[name] for name in errors]) for row in inverse_of_lower(lower)]
        return -0.5 * dot(white, white) - sum(np.log(lower[a][a]) for a in range(size))

    return Formula(log_density, columns, [*errors, *factors, "sigma"], {}, {}, only_traced=True)


class GaussianMarginal(Marginal):
    """`known_sd`, (samples, rows), takes the place of the last coordinate, sigma."""

    def __init__(
        self,
        y: Floats,
        predictor: LinearPredictor,
        loadings: Floats,
        known_sd: Floats | None,
        groups: Groups,
    ) -> None:
        (self.count, rows), self.n, self.errors = y.shape, groups.sizes.shape[1], {}
        self.groups, self.effects, self.has_sigma = groups, loadings.shape[1], known_sd is None
        sd = np.ones((1, rows)) if known_sd is None else known_sd
        self._constant = -groups.sums(np.log(sd) + HALF_LOG_TWO_PI)
        self._axes: list[Floats] = []
        #: R, (effects, effects, samples, n).
        self.triangle = self._orthogonalise(loadings / sd[:, None])
        #: The projections, (effects, samples, n), and the rest, (samples, rows).
        self._y, self._y_rest = self._split((y - predictor.offset) / sd)
        self.size, designs = predictor.basis.shape[1], len(groups.sizes)
        #: The same for the basis: (effects, samples, size, n) and (samples, size, rows).
        self.x = np.empty((self.effects, designs, self.size, self.n))
        self._x_rest = np.empty((designs, self.size, rows))
        for j in range(self.size):
            self.x[:, :, j], self._x_rest[:, j] = self._split(predictor.basis[:, j] / sd)
        #: The triangle of the rest of [basis, y], for each sample.
        self.within = self._within_triangle()
        entries = [self.triangle[b, a] for a, b in factor_entries(self.effects)]
        self._formula = _projection_formula(self.effects).bind(
            {f"triangle{j}": entry for j, entry in enumerate(entries)}
        )
        local = self.effects + len(entries) + 1
        self.footprint = 2 * self.n * local * (local + self.size) + 4 * (local + self.size) ** 2

    def _split(self, values: Floats) -> tuple[Floats, Floats]:
        projections = np.empty((len(self._axes), len(values), self.n))
        for a, axis in enumerate(self._axes):
            projections[a] = self.groups.sums(values * axis)
            values = values - self.groups.spread(projections[a]) * axis
        return projections, values

    def _orthogonalise(self, loadings: Floats) -> Floats:
        """Gram-Schmidt within each group. A column that adds nothing gets an axis of zeros."""
        groups, size = self.groups, self.effects
        triangle = np.zeros((size, size, *groups.sizes.shape))
        for a, column in enumerate(loadings.swapaxes(0, 1)):
            triangle[:a, a], rest = self._split(column)
            length = np.sqrt(groups.sums(rest**2))
            adds = length > _DEPENDENT * np.abs(triangle[:a, a]).max(axis=0, initial=0)
            triangle[a, a] = np.where(adds, length, 0)
            self._axes.append(rest / groups.spread(np.where(adds, length, np.inf)))
        return triangle

    def _within_triangle(self) -> Floats:
        within = np.zeros((self.count, self.size + 1, self.size + 1))
        for alike, length in self.groups.by_length():
            y = self._y_rest[alike, :length]
            columns = np.empty((len(y), self.size + 1, length))
            columns[:, :-1], columns[:, -1] = self._x_rest[alike, :, :length], y
            within[alike, :length] = np.linalg.qr(columns.swapaxes(1, 2), mode="r")
        return within

    def variances(self, point: Floats) -> Floats:
        """The factor's entries and sigma, (entries + 1, B)."""
        own = point[:, self.size :].T
        return own if self.has_sigma else np.vstack([own, np.ones(len(point))])

    def trimmed(self, value: Floats, score: Floats, hessian: Floats) -> Derivatives:
        """Without sigma, if it is no coordinate."""
        own = slice(None if self.has_sigma else -1)
        return Derivatives(value, score[..., own], hessian[..., own, own])

    def _errors(self, point: Floats, rows: Ints) -> list[Floats]:
        along = np.ascontiguousarray(point[:, None, : self.size])
        both = zip(self._y, self.x, strict=True)
        return [y[rows] - (along @ of_samples(x, rows))[:, 0] for y, x in both]

    def expansion(self, point: Floats, rows: Ints, order: int, by_group: bool) -> Derivatives:
        variances, size = self.variances(point), self.size
        local = [*self._errors(point, rows), *variances]
        own_rows = rows * (self._formula.count > 1)
        between = self._formula.terms(local, np.ones((len(local), 1)), own_rows, 2 * (order > 0))
        squares, slope, bend = (self._within_groups if by_group else self._within_samples)(
            point[:, :size], rows, order
        )
        values = between.value + of_samples(self._constant, rows)
        spare = of_samples(self.groups.sizes, rows) - self.effects
        if not by_group:
            values, spare = (x.sum(axis=1, keepdims=True) for x in (values, spare))
        sigma = variances[-1][:, None]
        values -= squares / (2 * sigma**2) + spare * np.log(sigma)
        if not order:
            return Derivatives(values, values[:0], values[:0])
        score, hessian = self._in_coordinates(between, rows, by_group)
        precision = sigma[..., None] ** -2
        score[..., :size] += slope * precision
        score[..., -1] += (squares / sigma**2 - spare) / sigma
        hessian[..., :size, :size] -= bend * precision[..., None]
        cross = 2 * slope * precision / sigma[..., None]
        hessian[..., :size, -1] -= cross
        hessian[..., -1, :size] -= cross
        hessian[..., -1, -1] += (spare - 3 * squares / sigma**2) / sigma**2
        return self.trimmed(values, score, hessian)

    def _within_samples(self, along: Floats, rows: Ints, order: int) -> tuple[Floats, ...]:
        """With r the rest of the residuals, and X that of the basis: r'r, X'r and X'X."""
        within = self.within[rows]
        x = within[:, :, :-1]
        residuals = within[:, :, -1:] - x @ along[..., None]
        squares, slope = (residuals.swapaxes(1, 2) @ other for other in (residuals, x))
        return squares[:, 0], slope, (x.swapaxes(1, 2) @ x)[:, None]

    def _within_groups(self, along: Floats, rows: Ints, order: int) -> tuple[Floats, ...]:
        groups, x = Groups(of_samples(self.groups.sizes, rows)), of_samples(self._x_rest, rows)
        x, size = x[..., : groups.lengths.max()].swapaxes(0, 1), self.size
        residuals = self._y_rest[rows, : x.shape[-1]] - dot(list(along.T[..., None]), list(x))
        slope, bend = (
            np.zeros((len(rows), self.n, size)),
            np.zeros((x.shape[1], self.n, size, size)),
        )
        for j in range(size):
            slope[..., j] = groups.sums(x[j] * residuals)
        for j, k in pairs(range(size if order == 2 else 0), repeat=2):
            bend[..., j, k] = groups.sums(x[j] * x[k])
        return groups.sums(residuals**2), slope, bend

    def _in_coordinates(
        self, between: Derivatives, rows: Ints, by_group: bool
    ) -> tuple[Floats, Floats]:
        """The projections' derivatives. Each error falls with the coordinates, by a row of `x`."""
        bases, others = [of_samples(x, rows) for x in self.x], len(between.score) - self.effects
        if by_group:
            slopes = np.zeros((len(bases[0]), self.n, len(between.score), self.size + others))
            slopes[..., : self.effects, : self.size] = -np.array(bases).transpose(1, 3, 0, 2)
            slopes[..., self.effects :, self.size :] = np.eye(others)
            score, hessian = between.score.transpose(1, 2, 0), between.hessian.transpose(2, 3, 0, 1)
        else:
            sums = weighted_sums(bases, between.score, between.hessian)
            score, hessian = (total[:, None] for total in sums)
            errors = np.tile(-np.eye(self.size), (self.effects, 1))
            slopes = block_diagonal([errors, np.eye(others)])
        score, hessian = np.ascontiguousarray(score), np.ascontiguousarray(hessian)
        return (score[..., None, :] @ slopes)[..., 0, :], slopes.swapaxes(-1, -2) @ hessian @ slopes

    def effect_scores(self, point: Floats, rows: Ints) -> EffectScores:
        triangle = np.array([[of_samples(x, rows) for x in row] for row in self.triangle])
        if self.has_sigma:
            ranks = (np.diagonal(triangle) > 0).sum(axis=(1, 2))
            freedom = of_samples(self.groups.lengths, rows) - ranks
            sigma = np.abs(self.within[rows, -1, -1]) / np.sqrt(freedom)
            point = point.copy()
            point[:, -1] = np.where((freedom > self.size) & (sigma > 0), sigma, point[:, -1] / 2)
        precision = self.variances(point)[-1][:, None] ** -2
        errors = self._errors(point, rows)
        score = dot(list(triangle), [error * precision for error in errors])
        information = sum(row * row[:, None] for row in triangle) * precision
        squares = self._within_samples(point[:, : self.size], rows, 0)[0]
        excess = (squares - self.within[rows, -1, -1:] ** 2) * precision
        return EffectScores(point, score, information, excess[:, 0] > _CONFLICT + 2 * self.size)
