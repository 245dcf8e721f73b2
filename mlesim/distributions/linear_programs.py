"""Regressions whose maximum is at a kink or an end of the support, solved as linear programs."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mlesim.arrays import Floats

#: Keeps the observations on the envelope inside the support, whatever the rounding.
_MARGIN = 1e-11

#: The coefficients, and the other parameters.
Solution = tuple[Floats, dict[str, float]]
#: From the design (rows, p), a sample, the offset and the rows' weights.
Solver = Callable[[Floats, Floats, Floats, Floats], Solution]


def laplace_regression(design: Floats, y: Floats, offset: Floats, weights: Floats) -> Solution:
    """Least absolute deviations. The multipliers of the dual program are the coefficients."""
    from scipy.optimize import linprog

    start = np.linalg.lstsq(design, y - offset)[0]
    rest = y - offset - design @ start
    unit = np.median(np.abs(rest)) or np.abs(rest).max() or 1.0
    bounds: Any = np.outer(weights / weights.min(), [-1, 1])
    dual = linprog(-rest / unit, A_eq=design.T, b_eq=0 * start, bounds=bounds, method="highs-ipm")
    change = -unit * dual.eqlin.marginals if dual.success else np.nan * start
    scale = np.average(np.abs(rest - design @ change), weights=weights)
    return start + change, {"scale": float(scale)}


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
