"""What bias reduction and expected standard errors need to know about a model."""

from abc import ABC, abstractmethod
from typing import NamedTuple, Self

import numpy as np

from mlesim.arrays import Bools, Floats, Ints
from mlesim.distributions.likelihood import Likelihood

#: A pivot this small beside its diagonal entry is rounding error.
_SINGULAR = 1e-13


class Expected(NamedTuple):
    """For whole samples, with respect to theta / units. U is the score, and H the Hessian."""

    #: (p, p, B). Times its transpose it is the inverse V of the information; NaN if there is none.
    root: Floats
    #: (p, B). Firth's term E[U (U' V U + tr(V H))] / 2. The Cox-Snell bias is -V times it.
    adjustment: Floats
    #: The logarithm of the determinant of the information about theta itself.
    log_determinant: Floats
    #: Whether E[U] = 0 with a finite variance, so that the information bounds a variance.
    centred: Bools
    #: Whether also var(U) = -E[H] and the third moments exist, as a bias of order 1/n needs.
    regular: Bools

    @classmethod
    def unknown(cls, size: int, count: int) -> Self:
        numbers = (np.full((*[size] * order, count), np.nan) for order in (2, 1, 0))
        return cls._make([*numbers, *np.zeros((2, count), dtype=bool)])

    def put(self, columns: Ints | slice, other: "Expected") -> None:
        for own, new in zip(self, other, strict=True):
            own[..., columns] = new

    @property
    def covariance(self) -> Floats:
        return covariance_of(self.root)


class Expectations(ABC):
    #: In standard errors, how nearly an equation in these expectations can be solved.
    precision: float

    @abstractmethod
    def at(self, theta: Floats, units: Floats, rows: Ints) -> Expected:
        """`theta` and `units` are (p, B), and `rows` says which sample goes with each column."""

    def with_score(
        self, likelihood: Likelihood, theta: Floats, units: Floats, rows: Ints
    ) -> tuple[Expected, Floats]:
        """Also the samples' own scores, NaN where impossible. The two may share their work."""
        value, score, _ = likelihood.derivatives(theta, units, rows)
        return self.at(theta, units, rows), np.where(np.isfinite(value), score, np.nan)


def covariance_of(root: Floats) -> Floats:
    return np.asarray(sum(column[:, None] * column for column in root.transpose(1, 0, 2)))


def inverse_root(information: Floats) -> Floats:
    """Upper triangles R, (p, p, B), with R R' the inverse; NaN unless it is positive definite."""
    matrix, root = information.copy(), np.zeros(information.shape)
    definite = np.ones(information.shape[2], dtype=bool)
    for j in range(len(matrix)):
        definite &= matrix[j, j] > _SINGULAR * information[j, j]
        multipliers, root[j, j] = matrix[j, j + 1 :] / matrix[j, j], 1
        matrix[j + 1 :, j + 1 :] -= multipliers[:, None] * matrix[j, j + 1 :]
        root[: j + 1, j + 1 :] -= root[: j + 1, j, None] * multipliers
        root[: j + 1, j] /= np.sqrt(matrix[j, j])
    root[..., ~definite] = np.nan
    return root
