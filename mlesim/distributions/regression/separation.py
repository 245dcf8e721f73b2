"""Separation: a direction in which the coefficients can diverge while no row fits worse."""

from typing import Any, NamedTuple

import numpy as np

from mlesim.arrays import Bools, Floats

#: A singular value, or a margin, that is only rounding. The design is orthonormal.
_ZERO = 1e-9


class Separation(NamedTuple):
    direction: Floats
    #: As columns, the directions that the unseparated rows leave free, and those that they fix.
    free: Floats
    determined: Floats


def find_separation(
    design: Floats, sides: Floats, saturated: Bools, guess: Floats
) -> Separation | None:
    """`design` is (rows, p). A row's likelihood rises to 1 toward the infinity in `sides`.

    Only `saturated` rows, which the search has fitted almost perfectly, can be separated.
    `guess`, the point that it reached, usually shows the direction without a linear program.
    """
    free, determined = _null_space(design[~saturated])
    if not free.size:
        return None
    signed = (design[saturated] * sides[saturated, None]) @ free
    moved = np.abs(signed).max(axis=1, initial=0) > _ZERO
    along = guess @ free
    if not moved.any():
        return None
    if (signed[moved] @ along > _ZERO * np.abs(along).max()).all():
        return Separation(free @ along, free, determined)
    along, apart = _most_separated(signed)
    if not apart.any():
        return None
    return Separation(
        free @ along, *_null_space(np.vstack([design[~saturated], design[saturated][~apart]]))
    )


def _null_space(rows: Floats) -> tuple[Floats, Floats]:
    _, sizes, vectors = np.linalg.svd(np.linalg.qr(np.pad(rows, [(0, 1), (0, 0)]), mode="r"))
    rank = int((sizes > _ZERO * np.sqrt(max(len(rows), 1))).sum())
    return vectors[rank:].T, vectors[:rank].T


def _most_separated(signed: Floats) -> tuple[Floats, Bools]:
    """A direction d with signed @ d >= 0, and the most rows in which it is positive."""
    from scipy import optimize, sparse

    count, size = signed.shape
    # Maximise the sum of the margins, each capped at 1. Scaling d takes any positive one to 1.
    margins: Any = sparse.hstack([sparse.csr_array(-signed), sparse.eye_array(count)])
    solution = optimize.linprog(
        np.r_[np.zeros(size), -np.ones(count)],
        A_ub=margins,
        b_ub=np.zeros(count),
        bounds=[(-1 / _ZERO**0.5, 1 / _ZERO**0.5)] * size + [(0, 1)] * count,
    )
    if solution.x is None:
        return np.zeros(size), np.zeros(count, dtype=bool)
    return solution.x[:size], solution.x[size:] > 0.01
