"""A distribution function's inverse, as a table of polynomials that is quick to look up."""

from collections.abc import Callable

import numpy as np

from mlesim.arrays import Floats

_DEGREE = 5
_NODES = (1 - np.cos(np.pi * np.arange(_DEGREE + 1) / _DEGREE))[:, None] / 2
#: The error allowed in u. A test of fit would need 1e20 draws to see it.
_TOLERANCE = 1e-11
_PARTS = np.linspace(0, 1, 5)[:, None]
_ROUNDS = 16
_MOST_CELLS = 1 << 16
_GUIDE = 1 << 14


class Inverse:
    def __init__(self, cdf: Callable[[Floats], Floats], low: Floats, high: Floats) -> None:
        """`cdf` must be smooth within each cell from `low` to `high`, and flat between them."""
        cells = []
        for rounds_left in reversed(range(_ROUNDS)):
            last = rounds_left == 0 or len(low) > _MOST_CELLS
            start, mass, terms, good = _interpolated(cdf, low, high, last)
            cells.append(np.vstack([low, start, mass, terms])[:, good & (mass > 0)])
            if good.all():
                break
            edges = low[~good] + (high - low)[~good] * _PARTS
            edges[-1] = high[~good]
            low, high = edges[:-1].ravel(), edges[1:].ravel()
        table = np.hstack(cells)
        table = table[:, np.argsort(table[0])]
        self._start, self._per_mass = np.maximum.accumulate(table[1]), 1 / table[2]
        self._terms = np.vstack([table[0], table[3:]])
        # For each slice of u, its cell, or -1 if it has several.
        cell = self._search(np.arange(_GUIDE + 1) / _GUIDE)
        self._guide = np.append(np.where(cell[:-1] == cell[1:], cell[:-1], -1), -1)

    def _search(self, u: Floats) -> np.ndarray:
        return np.maximum(np.searchsorted(self._start, u, side="left") - 1, 0)

    def __call__(self, u: Floats) -> Floats:
        cell = self._guide.take((u * _GUIDE).astype(np.intp))
        shared = np.flatnonzero(cell < 0)
        cell[shared] = self._search(u[shared])
        v = u - self._start.take(cell)
        v *= self._per_mass.take(cell)
        v[shared] = np.clip(v[shared], 0, 1 - 1e-9)
        x: Floats = self._terms[-1].take(cell)
        for term in self._terms[-2::-1]:
            x *= v
            x += term.take(cell)
        return x


def _interpolated(
    cdf: Callable[[Floats], Floats], low: Floats, high: Floats, last: bool
) -> tuple[Floats, Floats, Floats, np.ndarray]:
    """For each cell: its first u, its mass, x - low as powers of its share of u, and if it fits."""
    width = high - low
    x = low + width * _NODES
    x[-1] = high
    u = cdf(x.ravel()).reshape(x.shape)
    mass = u[-1] - u[0]
    v = (u - u[0]) / mass
    terms = _powers(v, x - low)

    between = (v[:-1] + v[1:]) / 2
    guess = low + np.polynomial.polynomial.polyval(between, terms, tensor=False)
    reached = cdf(np.where(np.isfinite(guess), guess, low).ravel()).reshape(guess.shape)
    error = np.abs(reached - (u[0] + between * mass)).max(axis=0)
    rounding = 4 * mass * np.spacing(np.maximum(np.abs(low), np.abs(high))) / width
    fits = error <= np.clip(1e-6 * mass, 1e-15, _TOLERANCE) + rounding
    fits &= ((guess >= low) & (guess <= high)).all(axis=0) & (rounding < mass / 16)

    straight = ~fits & (last | (mass < 1e-14) | (rounding >= mass / 16) | (width < 1e-305))
    terms[:, straight] = 0
    terms[1, straight] = width[straight]
    return u[0], mass, terms[1:], fits | straight


def _powers(v: Floats, x: Floats) -> Floats:
    """The coefficients, lowest first, of the polynomials through (v, x) down each column."""
    terms = x.copy()
    for k in range(1, _DEGREE + 1):  # Newton's divided differences.
        terms[k:] = (terms[k:] - terms[k - 1 : -1]) / (v[k:] - v[:-k])
    for k in reversed(range(_DEGREE)):  # Multiply the Newton form out.
        terms[k:-1] -= v[k] * terms[k + 1 :]
    return terms
