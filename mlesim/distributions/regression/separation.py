"""Separation: a direction in which the coefficients can diverge while the fit gets no worse."""

from typing import Any, NamedTuple, cast

import numpy as np

from mlesim.arrays import Bools, Floats, Ints
from mlesim.distributions.likelihood import Likelihood

#: A singular value, or a margin, that is only rounding. The design is orthonormal.
_ZERO = 1e-9
#: A row whose log-likelihood is this near its limit no longer holds its predictor in place.
_SATURATED = 1e-3
#: A predictor that is as good as infinite, and one for densities that give NaN there.
_INFINITE, _LARGE = 1e300, 50.0
#: A search has stopped on its way to a limit only if that is no lower, but for rounding.
_LEVEL = 1e-7


class Saturation(NamedTuple):
    """For each predictor in turn, a value for each row."""

    #: Whether the row's log-likelihood has almost reached a limit at an infinite predictor.
    saturated: Bools
    #: The sign of that infinity, or 0 if the row has the same limit at both.
    sides: Floats
    #: What the row would still gain by going there.
    gains: Floats


class Separation(NamedTuple):
    direction: Floats
    #: As columns, the directions that the unseparated rows leave free, and those that they fix.
    free: Floats
    determined: Floats


def saturation(row: Likelihood, point: Floats, predictors: int, sample: Ints) -> Saturation:
    """For one sample. The first `predictors` entries of `point` have a value for each row."""

    def terms_with(k: int, predictor: Floats) -> Floats:
        moved = cast(Floats, [*point[:k], predictor, *point[k + 1 :]])
        terms = row.terms(moved, np.ones((len(point), 1)), sample)
        assert terms is not None
        return cast(Floats, terms.value[0])

    def limit(k: int, side: int) -> Floats:
        values = terms_with(k, point[k] + side * _INFINITE)
        if not np.isnan(values).any():
            return values
        nearer = terms_with(k, side * (np.maximum(side * point[k], 0) + _LARGE))
        return np.where(np.isnan(values), nearer, values)

    here = terms_with(0, point[0])
    low, high = (np.hstack([limit(k, side) - here for k in range(predictors)]) for side in (-1, 1))
    falls, rises = np.abs(low) < _SATURATED, np.abs(high) < _SATURATED
    gains = np.where(falls == rises, 0, np.where(rises, high, low))
    return Saturation(falls | rises, 1.0 * rises - falls, gains)


def find_separation(design: Floats, rows: Saturation, guess: Floats) -> Separation | None:
    """`design` is (rows, p). Only saturated rows can be separated.

    `guess`, the point that the search reached, usually shows the direction without a linear
    program.
    """
    saturated = rows.saturated
    free, determined = _null_space(design[~saturated])
    if not free.size:
        return None
    signed = (design[saturated] * rows.sides[saturated, None]) @ free
    apart = np.abs(signed).max(axis=1, initial=0) > _ZERO
    along = guess @ free
    if not apart.any():
        return None
    if (signed[apart] @ along > _ZERO * np.abs(along).max()).all():
        found = Separation(free @ along, free, determined)
    else:
        along, apart = _most_separated(signed)
        holding = np.vstack([design[~saturated], design[saturated][~apart]])
        found = Separation(free @ along, *_null_space(holding))
    return found if apart.any() and rows.gains[saturated][apart].sum() > -_LEVEL else None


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
