"""The distribution of a regression's score, from the moments of its rows."""

from collections.abc import Sequence

import numpy as np

from mlesim.arrays import Floats, Ints
from mlesim.distributions.information.scores import ScoreDistribution
from mlesim.distributions.regression.linear import (
    LinearPredictor,
    block_diagonal,
    spans,
    weighted_sums,
)
from mlesim.distributions.regression.row_moments import RowMoments

#: The rows over which third and fourth moments are averaged.
_HIGHER_ROWS = 8192
#: Rows at once, which bounds the memory for their moments.
_BLOCK = 1 << 16


class RegressionScores(ScoreDistribution):
    """Averaged over the rows of the `predictors`, each with its share."""

    exact = True

    def __init__(
        self, local: RowMoments, predictors: Sequence[LinearPredictor], shares: Floats
    ) -> None:
        designs, triangles = zip(*(one.orthonormal() for one in predictors), strict=True)
        self._local, self._rows, self._shares = local, np.flatnonzero(shares), shares
        self._designs = [design.T for design in designs]
        others = len(local.units) - len(predictors)
        copies = [*map(len, triangles), *[1] * others]
        blocks = np.array_split(self._rows, len(self._rows) // _BLOCK + 1)
        variance, mean, information, curvature = map(
            sum, zip(*map(self._sums, blocks), strict=True)
        )
        self._scale = np.where(variance > 0, variance, 1.0) ** -0.5
        scale = np.repeat(self._scale, copies)
        self.mean, square = mean * scale, np.outer(scale, scale)
        self.information, self.curvature = information * square, curvature * square
        self.basis = block_diagonal([*map(np.linalg.inv, triangles), np.eye(others)])
        self.basis *= scale * np.repeat(local.units, copies)
        self.regular, self.finite, self.has_third_moment = (
            np.repeat(local.everywhere(quality), copies)
            for quality in ("regular", "finite", "has_third_moment")
        )

    def _sums(self, rows: Ints) -> tuple[Floats, Floats, Floats, Floats]:
        """What these rows add to the local variances, and to the mean and the two matrices."""
        mean, *matrices = (m * self._shares[rows] for m in self._local.moments(rows, (1, 2, 2)))
        bases = [design[None, :, rows] for design in self._designs]
        (total, information), (_, curvature) = (
            weighted_sums(bases, mean[:, None], matrix[:, :, None]) for matrix in matrices
        )
        return np.diag(matrices[0].sum(axis=-1)), total[0], information[0], curvature[0]

    def _higher(self) -> tuple[Floats, Floats, list[Floats]]:
        """For some rows: d (local parameters) / d phi, (L, p, rows), shares, weighted moments."""
        rows = np.sort(np.random.default_rng(0).permutation(self._rows)[:_HIGHER_ROWS])
        shares = self._shares[rows] / self._shares[rows].sum()
        count, places = len(self._designs), spans([len(design) for design in self._designs])
        slopes = np.zeros((len(self._scale), len(self.basis), len(rows)))
        for k, (design, own) in enumerate(zip(self._designs, places, strict=True)):
            slopes[k, own] = design[:, rows]
        slopes[count:, places[-1].stop :] = np.eye(len(slopes) - count)[..., None]
        moments = self._local.moments(rows, (1, 2, 2, 3, 3, 4))
        return slopes * self._scale[:, None, None], shares, [moment * shares for moment in moments]

    def sampling_error(self) -> float:
        """If the rows are a random draw, the largest relative standard error of a variance."""
        slopes, shares, (_, second, *_) = self._higher()
        influence = self.spectrum[0] @ slopes
        own = np.einsum("ajn,bjn,abn->jn", influence, influence, second / shares)
        own = own[own.any(axis=1)]
        return float((own.std(axis=1) / own.mean(axis=1)).max(initial=0) / len(self._rows) ** 0.5)

    def shape(self, loadings: Floats) -> tuple[Floats, Floats]:
        slopes, shares, (_, second, _, third, _, fourth) = self._higher()
        c = loadings @ slopes
        variance = np.einsum("ajn,bjn,abn->j", c, c, second)
        skewness = np.einsum("ajn,bjn,cjn,abcn->j", c, c, c, third) / variance**1.5
        # Cumulants add over rows, so each row's own variance is taken out, not the average.
        own = np.einsum("ajn,bjn,abn->jn", c, c, second) ** 2 / shares
        excess = np.einsum("ajn,bjn,cjn,djn,abcdn->j", c, c, c, c, fourth) - 3 * own.sum(axis=1)
        return skewness, excess / variance**2

    def bias_term(self, inverse: Floats) -> Floats:
        slopes, _, (*_, third, cross, _) = self._higher()
        spread = np.einsum("ajn,bjn->abn", inverse @ slopes, slopes)
        term: Floats = np.einsum("ajn,an->j", slopes, ((third + cross) * spread).sum(axis=(1, 2)))
        return term
