"""Regressions whose maximum is at a kink or an end of the support, solved as linear programs."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mlesim.arrays import Floats

#: Keeps the observations on the envelope inside the support, whatever the rounding.
_MARGIN = 1e-11
#: Newton's steps on signs end within about n^(-3/4) of the solution, so of n residuals some n^(1/4)
#: for each coefficient may still change their sign. This many times as many are kept.
_KEPT, _NEWTON_STEPS = 10, 4
#: The pivots allowed for each coefficient, of which about two are needed, and the share of a row's
#: weight by which rounding may take its multiplier past its bound.
_PIVOTS, _OPTIMAL = 20, 1e-8

#: The coefficients, and the other parameters.
Solution = tuple[Floats, dict[str, float]]
#: From the design (rows, p), a sample, the offset and the rows' weights.
Solver = Callable[[Floats, Floats, Floats, Floats], Solution]


def laplace_regression(design: Floats, y: Floats, offset: Floats, weights: Floats) -> Solution:
    """Least absolute deviations, exactly.

    Near the solution only the smallest residuals can change their sign, so a large program is
    solved for those alone. If another one does change, it is solved again for more of them.
    """
    rows, size = design.shape
    start, change = np.asarray(np.linalg.lstsq(design, y - offset)[0], float), None
    kept = int(_KEPT * size * rows**0.25)
    if kept < rows / 2:
        start = _near_median(design, y - offset, weights, start)
    rest = y - offset - design @ start
    while change is None and kept < rows / 2:
        free = np.abs(rest) <= np.partition(np.abs(rest), kept)[kept]
        signs = np.where(free, 0, np.sign(rest))
        change = _simplex(design[free], rest[free], weights[free], weights * signs @ design)
        if change is None or ((rest - design @ change) * signs < 0).any():
            change, kept = None, 4 * kept
    change = _whole_program(design, rest, weights) if change is None else change
    scale = np.average(np.abs(rest - design @ change), weights=weights)
    return start + change, {"scale": float(scale)}


def _whole_program(design: Floats, y: Floats, weights: Floats) -> Floats:
    """The multipliers of the dual program are the coefficients."""
    from scipy.optimize import linprog

    unit, zeros = np.median(np.abs(y)) or np.abs(y).max() or 1.0, np.zeros(design.shape[1])
    bounds: Any = np.outer(weights / weights.min(), [-1, 1])
    dual = linprog(-y / unit, A_eq=design.T, b_eq=zeros, bounds=bounds, method="highs-ipm")
    return np.asarray(-unit * dual.eqlin.marginals if dual.success else np.nan * zeros)


def _simplex(design: Floats, y: Floats, weights: Floats, pull: Floats) -> Floats | None:
    """From the rows nearest to 0, a few pivots cost a tenth of a call of SciPy's solver.

    `pull` is the score of the rows that are left out. The answer is None unless the multipliers
    prove it optimal, which ties among the rows may prevent.
    """
    from scipy.linalg import qr

    size, nearness = design.shape[1], 1 / (np.abs(y) + np.median(np.abs(y)) / len(y) + 1e-100)
    basis = qr(design.T * nearness, mode="r", pivoting=True)[1][:size]
    if np.linalg.matrix_rank(design[basis]) < size:
        return None
    for _ in range(_PIVOTS * size):
        inverse = np.linalg.inv(design[basis])
        residuals = y - design @ (solution := inverse @ y[basis])
        residuals[basis] = 0
        multipliers = (weights * np.sign(residuals) @ design + pull) @ inverse
        excess = np.abs(multipliers) - weights[basis]
        if excess[leaving := excess.argmax()] <= _OPTIMAL * weights.max():
            return np.asarray(solution)
        # Along this edge the loss falls by `excess`, and by less after each residual that crosses.
        speeds = design @ inverse[:, leaving] * np.sign(multipliers[leaving])
        crossing = np.flatnonzero(residuals * speeds > 0)
        crossing = crossing[np.argsort(residuals[crossing] / speeds[crossing])]
        turn = np.searchsorted(2 * np.cumsum((weights * np.abs(speeds))[crossing]), excess[leaving])
        if turn == len(crossing):
            return None
        basis[leaving] = crossing[turn]
    return None


def _near_median(design: Floats, y: Floats, weights: Floats, start: Floats) -> Floats:
    """Newton's steps on the residuals' signs, with their density at 0 from the smallest of them."""
    inverse = np.linalg.pinv(design.T * weights @ design, hermitian=True)
    near = int(len(y) ** 0.75)
    for _ in range(_NEWTON_STEPS):
        residuals = y - design @ start
        width = np.partition(np.abs(residuals), near)[near] * len(y) / near
        start = start + width * inverse @ (weights * np.sign(residuals) @ design)
    return start


def _upper_envelope(design: Floats, values: Floats, weights: Floats) -> Floats:
    """The coefficients of the plane above all the values that is lowest on average."""
    from scipy.optimize import linprog

    tight: Any = {"primal_feasibility_tolerance": 1e-10}
    centre = np.average(design, axis=0, weights=weights)
    lowest = linprog(centre, -design, -values - _MARGIN, bounds=(None, None), options=tight)
    return np.asarray(lowest.x) if lowest.success else np.full(design.shape[1], np.nan)


def uniform_regression(design: Floats, y: Floats, offset: Floats, weights: Floats) -> Solution:
    return _upper_envelope(design, np.log(np.maximum(y, 1e-300)) - offset, weights), {}


def pareto_regression(design: Floats, y: Floats, offset: Floats, weights: Floats) -> Solution:
    logs = np.log(y) - offset
    coefficients = -_upper_envelope(design, -logs, weights)
    excess = np.average(logs - design @ coefficients, weights=weights)
    return coefficients, {"shape": float(1 / excess) if excess > 100 * _MARGIN else np.inf}
