"""Whether a peak suits its data, as shown by the squared scores agreeing with the curvature."""

import numpy as np

from mlesim.arrays import Bools, Floats
from mlesim.compiler.codegen.instructions import LANES
from mlesim.inference.algebra import inverse
from mlesim.inference.objective import Objective
from mlesim.inference.optimize.optimizer_state import Peaks

#: Their log ratio counts if it is over 7.5 / sqrt(n), as in 1% of good fits, and over a tenth.
_CHANCE_MISFIT, HARMLESS_MISFIT = 7.5, 0.1
#: The single scores that are held at once, which stay in the cache.
_MOST_SCORES = 1 << 17


def _misfit(objective: Objective, peaks: Peaks) -> Floats:
    """How far, as a log ratio, some parameter's squared scores are from its curvature.

    The two agree at the highest peak of a model that suits the data.
    """
    likelihood, squares = objective.likelihood, np.empty_like(peaks.point)
    size = LANES * max(_MOST_SCORES // (LANES * likelihood.n * len(squares)), 1)
    for first in range(0, len(objective.rows), size):
        part = slice(first, first + size)
        scores = likelihood.term_scores(
            peaks.point[:, part], peaks.units[:, part], objective.rows[part]
        )
        if scores is not None and likelihood.weights is not None:
            scores /= np.sqrt(likelihood.weights)
        squares[:, part] = np.inf if scores is None else np.square(scores, out=scores).sum(axis=-1)
    curvature = np.diagonal(inverse(peaks.covariance)[0]).T
    return np.asarray(np.where(objective.free, np.abs(np.log(squares / curvature)), 0).max(axis=0))


def misfits(objective: Objective, peaks: Peaks, least: float = HARMLESS_MISFIT) -> Bools:
    """Which peaks have a misfit of over `least`, and of more than chance gives."""
    most = max(_CHANCE_MISFIT / objective.likelihood.total**0.5, least)
    return ~(_misfit(objective, peaks) < most)
