"""Regressions whose maximum is at a kink or an end of the support, solved as linear programs."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mlesim.arrays import Floats

#: Keeps the observations on the envelope inside the support, whatever the rounding.
_MARGIN = 1e-11
#: Newton's steps on signs end within about n^(-3/4) of the solution, so of n residuals some n^(1/4)
#: for each coefficient may still change their sign. This many times as many are kept.
_KEPT, _NEWTON_STEPS = 10, 5

#: The coefficients, and the other parameters.
Solution = tuple[Floats, dict[str, float]]
#: From the design (rows, p), a sample, the offset and the rows' weights.
Solver = Callable[[Floats, Floats, Floats, Floats], Solution]


def laplace_regression(design: Floats, y: Floats, offset: Floats, weights: Floats) -> Solution:
    """Least absolute deviations, exactly.

    Near the solution only the smallest residuals can change their sign, so the program is solved
    for those alone. If another one does change, it is solved again for more of them.
    """
    rows, size = design.shape
    start = np.linalg.lstsq(design, y - offset)[0]
    kept = int(_KEPT * max(size, 1) * rows**0.25)
    if kept < rows / 2:
        start = _near_median(design, y - offset, weights, start)
    rest = y - offset - design @ start
    while True:
        free = np.ones(rows, dtype=bool)
        if kept < rows / 2:
            free = np.abs(rest) <= np.partition(np.abs(rest), kept)[kept]
        signs = np.where(free, 0, np.sign(rest))
        change = _least_deviations(
            design[free], rest[free], weights[free], weights * signs @ design
        )
        residuals = rest - design @ change
        if free.all() or (residuals * signs >= 0).all():
            return start + change, {"scale": float(np.average(np.abs(residuals), weights=weights))}
        kept *= 4


def _least_deviations(design: Floats, y: Floats, weights: Floats, pull: Floats) -> Floats:
    """The multipliers of the dual program. `pull` is the score of the rows that are left out."""
    from scipy.optimize import linprog

    unit, least = np.median(np.abs(y)) or np.abs(y).max() or 1.0, weights.min()
    bounds: Any = np.outer(weights / least, [-1, 1])
    dual = linprog(-y / unit, A_eq=design.T, b_eq=-pull / least, bounds=bounds, method="highs-ipm")
    return np.asarray(-unit * dual.eqlin.marginals if dual.success else np.nan * pull)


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
