"""Regressions whose maximum is at a corner, where a climb stalls and a linear program is exact."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mlesim.arrays import Floats

#: Keeps the observations on the envelope inside the support, whatever the rounding.
_MARGIN = 1e-11

#: From the design (rows, p), a sample and the offset: the coefficients and the other parameters.
Solver = Callable[[Floats, Floats, Floats], tuple[Floats, dict[str, float]]]


def _laplace(design: Floats, y: Floats, offset: Floats) -> tuple[Floats, dict[str, float]]:
    """Least absolute deviations, through the dual program, whose prices are the coefficients."""
    from scipy.optimize import linprog

    start = np.linalg.lstsq(design, y - offset)[0]
    rest = y - offset - design @ start
    unit = np.median(np.abs(rest)) or np.abs(rest).max() or 1.0
    dual = linprog(-rest / unit, A_eq=design.T, b_eq=0 * start, bounds=(-1, 1), method="highs-ipm")
    change = -unit * dual.eqlin.marginals if dual.success else np.nan * start
    return start + change, {"scale": float(np.abs(rest - design @ change).mean())}


def _ceiling(design: Floats, heights: Floats) -> Floats:
    """The coefficients of the plane above all the heights that is lowest on average."""
    from scipy.optimize import linprog

    tight: Any = {"primal_feasibility_tolerance": 1e-10}
    lowest = linprog(
        design.mean(axis=0), -design, -heights - _MARGIN, bounds=(None, None), options=tight
    )
    return np.asarray(lowest.x) if lowest.success else np.full(design.shape[1], np.nan)


def _uniform(design: Floats, y: Floats, offset: Floats) -> tuple[Floats, dict[str, float]]:
    return _ceiling(design, np.log(np.maximum(y, 1e-300)) - offset), {}


def _pareto(design: Floats, y: Floats, offset: Floats) -> tuple[Floats, dict[str, float]]:
    logs = np.log(y) - offset
    coefficients = -_ceiling(design, -logs)
    excess = (logs - design @ coefficients).mean()
    return coefficients, {"shape": float(1 / excess) if excess > 100 * _MARGIN else np.inf}


SOLVERS: dict[str, Solver] = {"laplace": _laplace, "uniform": _uniform, "pareto": _pareto}
