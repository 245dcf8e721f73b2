"""Small symmetric systems, many at once, with the batch on the last axis.

LAPACK would cost half a microsecond for each 2 x 2 matrix. Sums over parameters use Python's `sum`,
whose order, unlike NumPy's, does not depend on the size of the batch.
"""

from typing import NamedTuple

import numpy as np

from mlesim.arrays import Bools, Floats

#: A pivot this small beside its diagonal entry has lost more than half of its digits.
ILL_CONDITIONED = 1e-8


class Step(NamedTuple):
    step: Floats
    #: Twice the gain that the quadratic model predicts; near a maximum, the squared distance to
    #: it in standard errors.
    decrement: Floats
    concave: Bools
    ill_conditioned: Bools


def newton_step(score: Floats, information: Floats, radius: Floats) -> Step:
    """Solve information @ step = score by elimination, made safe for any matrix.

    A pivot that is negative counts as positive, so the step always leads uphill, and one that is
    too small is raised until its part of the step is within `radius`.
    """
    size = len(score)
    matrix, step = information.copy(), score.copy()
    decrement, reach = np.zeros_like(radius), np.maximum(radius, 1)
    concave, ill = matrix[0, 0] > 0, radius < 0
    for j in range(size):
        pivot = np.abs(matrix[j, j])
        concave = concave & (matrix[j, j] > 0)
        ill = ill | (pivot < ILL_CONDITIONED * np.abs(information[j, j]))
        # A radius that rejections have shrunk must not pass for convergence.
        slope = np.abs(step[j])
        decrement += slope * np.fmin(slope / pivot, reach)
        pivot = np.maximum(pivot, slope / radius + 1e-300)
        if j + 1 < size:
            # After a pivot has been altered, the full multipliers could be of any size.
            multipliers = matrix[j, j + 1 :] / pivot
            multipliers = np.where(concave, multipliers, np.clip(multipliers, -1, 1))
            matrix[j + 1 :, j + 1 :] -= multipliers[:, None] * matrix[j, j + 1 :]
            step[j + 1 :] -= multipliers * step[j]
            matrix[j + 1 :, j] = multipliers
        step[j] /= pivot
    for j in range(size - 1, 0, -1):
        step[:j] -= matrix[j, :j] * step[j]
    return Step(step, decrement, concave, ill)


def inverse(information: Floats) -> tuple[Floats, Bools]:
    """The inverses, NaN unless positive definite, and which were ill conditioned."""
    matrix = information.copy()
    definite, ill = np.ones(matrix.shape[2], dtype=bool), np.zeros(matrix.shape[2], dtype=bool)
    for j in range(len(matrix)):  # The sweep operator, which leaves minus the inverse.
        definite &= matrix[j, j] > 0
        ill |= np.abs(matrix[j, j]) < ILL_CONDITIONED * np.abs(information[j, j])
        reciprocal = 1 / matrix[j, j]
        row = matrix[j] * reciprocal
        matrix -= row[:, None] * matrix[j]
        matrix[j], matrix[:, j] = row, row
        matrix[j, j] = -reciprocal
    return matrix * np.where(definite, -1.0, np.nan), ill


def sandwich(outer: Floats, inner: Floats) -> Floats:
    """outer @ inner @ outer.T for each member of the batch."""
    left, middle = (np.ascontiguousarray(np.moveaxis(m, -1, 0)) for m in (outer, inner))
    return np.moveaxis(left @ middle @ left.transpose(0, 2, 1), 0, -1)


def eigenvectors(matrices: Floats) -> tuple[Floats, Floats]:
    """The eigenvalues, (p, B), largest first, and their vectors as [entry, vector, member]."""
    finite = np.nan_to_num(np.moveaxis(matrices, -1, 0), posinf=0, neginf=0)
    values, vectors = np.linalg.eigh(finite)
    return values.T[::-1], np.moveaxis(vectors, 0, -1)[:, ::-1]


def diagonal_matrices(entries: Floats | Bools) -> Floats:
    """From (p, B) to (p, p, B)."""
    return np.where(np.eye(len(entries), dtype=bool)[..., None], entries, 0.0)


def turned_back(axes: Floats, vector: Floats) -> Floats:
    """A vector given along `axes`, in the parameters' own coordinates."""
    return np.asarray(sum(axes[:, k] * entry for k, entry in enumerate(vector)))
