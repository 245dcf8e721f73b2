"""A linear predictor, and sums over rows against its design matrix.

Every product is taken one sample at a time, in blocks that depend only on the design, so that a
sample's result does not depend on its batch.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np

from mlesim.arrays import Bools, Floats, Ints
from mlesim.errors import InputError

#: The share of a column that the others must leave unexplained. The cube of a year leaves 1e-8.
_INDEPENDENT = 1e-12
#: An eigenvalue of a correlation matrix that is only rounding, and an entry of its eigenvector
#: that is more than rounding.
_SINGULAR, _INVOLVED = 1e-12, 1e-6
#: Rows at once, where a whole table would need a large temporary array.
_BLOCK = 4096
#: The most values in a temporary array, so that it stays in the processor's cache.
CACHED = 1 << 16


@dataclass(frozen=True, eq=False)
class LinearPredictor:
    """For sample k it is `(triangle @ coefficients) @ basis[k] + offset[k]`.

    The rows of the basis are orthonormal, or nearly so, so that a covariate such as a year costs no
    digits. A first axis of length 1 serves all the samples.
    """

    basis: Floats
    triangle: Floats
    offset: Floats
    #: False if the model's other parameters stand in for an intercept, as an ordinal's cuts do.
    has_intercept: bool = True

    @staticmethod
    def of(matrix: Floats, names: Sequence[str], offset: Floats) -> LinearPredictor:
        """For a design matrix, (rows, p), whose columns must be independent."""
        rows, size = matrix.shape
        if rows < size:
            raise InputError(f"The formula has {size} coefficients for only {rows} rows.")
        step = max(_BLOCK, 4 * size)
        blocks = [np.linalg.qr(matrix[k : k + step], mode="r") for k in range(0, rows, step)]
        triangle = np.linalg.qr(np.vstack(blocks), mode="r") / np.sqrt(rows)
        _require_independent(triangle, names)
        return LinearPredictor((np.linalg.inv(triangle).T @ matrix.T)[None], triangle, offset[None])

    def for_rows(self, matrix: Floats, offset: Floats) -> LinearPredictor:
        """For other rows, in the same coordinates. No row's basis depends on the other rows."""
        inverse, columns = np.linalg.inv(self.triangle), np.ascontiguousarray(matrix.T)
        basis = np.zeros(columns.shape)
        for j, column in enumerate(columns):
            basis[j:] += inverse[j, j:, None] * column
        return replace(self, basis=basis[None], offset=offset[None])

    def at(self, positions: Ints) -> LinearPredictor:
        """At these rows of its table: (n,) for all the samples, or (B, n) for each its own."""
        if positions.shape == self.offset.shape[1:] and (np.diff(positions) == 1).all():
            return self
        positions = np.atleast_2d(positions)
        basis = np.ascontiguousarray(self.basis[0].take(positions, axis=1).transpose(1, 0, 2))
        return replace(self, basis=basis, offset=self.offset[0].take(positions))

    def holding(self, values: Floats, free: Bools) -> LinearPredictor:
        """With the coefficients that are not `free` at `values`, as a part of the offset."""
        offset = self.offset
        if values[~free].any():
            offset = (self.triangle[:, ~free] @ values[~free]) @ self.basis + offset
        return replace(self, triangle=self.triangle[:, free], offset=offset)

    @property
    def size(self) -> int:
        """The number of coefficients."""
        return int(self.triangle.shape[1])

    def basis_for(self, rows: Ints | slice) -> Floats:
        return _of_samples(self.basis, rows)

    def values(self, coefficients: Floats, rows: Ints | slice = slice(None)) -> Floats:
        """From (p, B) to (B, n), where `rows` says which sample goes with each column."""
        along = np.ascontiguousarray(coefficients.T)[:, None] @ self.triangle.T
        values: Floats = (along @ self.basis_for(rows))[:, 0]
        if self.has_offset:
            values += _of_samples(self.offset, rows)
        return values

    @cached_property
    def has_offset(self) -> bool:
        return bool(self.offset.any())

    @cached_property
    def rotation(self) -> tuple[Floats, Floats]:
        """The triangle, which lacks any fixed coefficients' columns, as Q and a square R."""
        rotation, upper = np.linalg.qr(self.triangle)
        return rotation, upper

    @cached_property
    def gram(self) -> Floats:
        """Each sample's sums of squares and products, in the coordinates of `orthonormal`."""
        rotation = self.rotation[0]
        return rotation.T @ (self.basis @ self.basis.transpose(0, 2, 1)) @ rotation

    @cached_property
    def null_space(self) -> Floats | None:
        """For each sample, the projection on the directions of the basis that move no row.

        A small sample that lacks a category has one. It is None if no sample has any.
        """
        gram, rotation = self.gram, self.rotation[0]
        sizes = np.sqrt(np.diagonal(gram, axis1=1, axis2=2))
        sizes = np.where(sizes > 0, sizes, 1)
        if not self.has_intercept:  # The other parameters take up a move of all rows alike.
            sums = self.basis.sum(axis=2)[:, None] @ rotation
            gram = gram - sums.transpose(0, 2, 1) * sums / self.basis.shape[2]
        scaled = gram / sizes[:, None] / sizes[..., None]
        # The other eigenvalues multiply to less than e, so a small one makes the determinant small.
        doubtful = np.flatnonzero(np.linalg.det(scaled) < np.e * _SINGULAR)
        values, vectors = np.linalg.eigh(scaled[doubtful])
        if not (values < _SINGULAR).any():
            return None
        null = rotation @ (vectors * (values < _SINGULAR)[:, None] / sizes[doubtful, :, None])
        projection = np.zeros((len(gram), len(rotation), len(rotation)))
        projection[doubtful] = null @ np.linalg.pinv(null)
        return projection

    def undetermined(self) -> tuple[Bools, Bools]:
        """Which coefficients each sample leaves open, (p, B), and whether also the rows' level."""
        if (null := self.null_space) is None:
            return np.zeros((self.size, 1), dtype=bool), np.zeros(1, dtype=bool)
        inverse = np.linalg.solve(self.rotation[1], self.rotation[0].T)
        moved = np.abs(inverse @ null).max(axis=2) > _INVOLVED * np.abs(inverse).max(axis=1)
        return moved.T, np.abs(null @ self.basis[..., :1]).max(axis=(1, 2)) > _INVOLVED

    def orthonormal(self, row: int = 0) -> tuple[Floats, Floats]:
        """One sample's design matrix as a product: nearly orthonormal columns, and a triangle."""
        rotation, upper = self.rotation
        return self.basis_for(slice(row, row + 1))[0].T @ rotation, upper

    @cached_property
    def lengths(self) -> Floats:
        """A step of each coefficient that moves no row by over 1, as the others adjust."""
        inverse, basis = np.linalg.inv(self.triangle), self.basis[0]
        size = np.abs(inverse).max(axis=1, keepdims=True, initial=0)
        largest = np.zeros(len(inverse))
        for k in range(0, basis.shape[1], _BLOCK):
            moves = np.abs(inverse / size @ basis[:, k : k + _BLOCK])
            largest = np.maximum(largest, moves.max(axis=1))
        lengths: Floats = size.ravel() * ((inverse / size) ** 2).sum(axis=1) / largest
        return lengths


def _of_samples(array: Floats, rows: Ints | slice) -> Floats:
    return array if len(array) == 1 else array[rows]


def _require_independent(triangle: Floats, names: Sequence[str]) -> None:
    sizes = np.abs(triangle).max(axis=0, initial=0)
    dependent = np.flatnonzero(np.abs(np.diag(triangle)) <= _INDEPENDENT * sizes)
    if not len(dependent):
        return
    j = int(dependent[0])
    shares = np.abs(np.linalg.solve(triangle[:j, :j], triangle[:j, j])) * sizes[:j]
    others = [names[k] for k in np.flatnonzero(shares > 1e-7 * sizes[j]).tolist()]
    if not others:
        raise InputError(f"The term {names[j]} is 0 in every row. Take it out of the formula.")
    raise InputError(
        f"The design is collinear: {names[j]} is a combination of {', '.join(others)}, so their "
        "coefficients cannot be told apart. Take one of them out of the formula."
    )


def spans(sizes: Sequence[int]) -> list[slice]:
    """The places of blocks of these sizes, laid end to end."""
    return [slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))]


def block_diagonal(blocks: Sequence[Floats]) -> Floats:
    heights, widths = zip(*(block.shape for block in blocks), strict=True)
    matrix = np.zeros((sum(heights), sum(widths)))
    for block, down, across in zip(blocks, spans(heights), spans(widths), strict=True):
        matrix[down, across] = block
    return matrix


def weighted_sums(bases: Sequence[Floats], score: Floats, hessian: Floats) -> tuple[Floats, Floats]:
    """The chain rule, summed over rows: from (L, B, n) and (L, L, B, n) to (B, m) and (B, m, m).

    The L local parameters are the predictors, one for each of `bases`, and then the others. The m
    are the coordinates of each basis in turn, and then those others.
    """
    (local, count, n), first_other = score.shape, len(bases)
    sizes = [basis.shape[1] for basis in bases]
    places, length = spans(sizes), sum(sizes)
    total = length + local - first_other
    vector, matrix = np.empty((count, total)), np.empty((count, total, total))
    for a, (basis, own) in enumerate(zip(bases, places, strict=True)):
        height = total - own.start + 1
        products = np.zeros((count, height, sizes[a]))
        step = max(CACHED // height, 4 * sizes[a])
        for start in range(0, n, step):
            part = slice(start, start + step)
            left = np.empty((count, height, min(step, n - start)))
            for b, place in enumerate(spans(sizes[a:]), a):
                np.multiply(hessian[a, b, :, None, part], bases[b][..., part], out=left[:, place])
            left[:, length - own.start : -1] = hessian[a, first_other:, :, part].transpose(1, 0, 2)
            left[:, -1] = score[a, :, part]
            products += left @ basis[..., part].transpose(0, 2, 1)
        matrix[:, own, own.start :] = products[:, :-1].transpose(0, 2, 1)
        matrix[:, own.start :, own], vector[:, own] = products[:, :-1], products[:, -1]
    others = slice(first_other, None)
    matrix[:, length:, length:] = hessian[others, others].sum(axis=-1).transpose(2, 0, 1)
    vector[:, length:] = score[others].sum(axis=-1).T
    return vector, matrix
