"""Which peaks may not be the highest, and so are worth the cost of a wider search."""

from dataclasses import dataclass

import numpy as np

from mlesim.arrays import Bools, Floats
from mlesim.compiler.codegen.instructions import LANES
from mlesim.distributions import Distribution, Likelihood
from mlesim.inference.algebra import inverse
from mlesim.inference.multistart.multimodality import (
    LARGE_SAMPLE,
    PEAK_AND_LIMIT,
    ManyClimbs,
    Modality,
    Rivals,
    has_rivals_in_large_samples,
    is_series,
)
from mlesim.inference.multistart.rival_search import SMALL_SAMPLE
from mlesim.inference.multistart.valleys import has_valleys
from mlesim.inference.multistart.varied_starts import VariedStarts
from mlesim.inference.objective import Objective
from mlesim.inference.optimize.optimizer_state import Peaks

#: With a smaller standard error, a profile falls by 4 within a factor of 2, so no limit is near.
_WEAK_SHAPE = 0.25
#: After a model's own start in a larger sample, only a shape this vague is worth following.
_VAGUE_SHAPE = 2.0
#: A recursion has rival peaks where the data hardly show how long its memory is. In simulated
#: GARCH, ARMA and hidden Markov series, none was higher than a peak with smaller standard errors.
_CLEAR_SHAPE = 0.5
#: It also has them where it does not suit the data. An outlier multiplies the squared scores by
#: more than this factor, which the heavy tails of a GARCH model's own scores seldom do.
_GROSS_MISFIT = 2.0
#: With this many parameters it may have regimes, and the data more of them. That shows as a smaller
#: misfit, which counts if it is over 7.5 / sqrt(n), as in 1% of good fits, and over a tenth.
_REGIME_PARAMETERS, _CHANCE_MISFIT, _HARMLESS_MISFIT = 4, 7.5, 0.1
#: The single scores that are held at once, which stay in the cache.
_MOST_SCORES = 1 << 17


@dataclass(frozen=True)
class Doubts:
    model: Distribution
    starts: VariedStarts
    modality: Modality
    trial_climbs: ManyClimbs

    def about(self, objective: Objective, peaks: Peaks) -> tuple[Bools, Bools]:
        """Which searches to repeat from varied starts, and which to follow along their profiles."""
        doubtful = self._has_rivals(objective, peaks)
        if self._is_screened or self.is_long_series(objective.likelihood):
            return doubtful, doubtful
        return doubtful, np.asarray(self.weak_shapes(objective, peaks).any(axis=0))

    def weak_shapes(self, objective: Objective, peaks: Peaks) -> Bools:
        """The parameters, (p, B), whose profiles may lead to a higher limit."""
        if self.modality.rivals in (Rivals.NOWHERE, Rivals.AT_EDGES):
            return np.zeros_like(peaks.nonsmooth)
        is_started = self._has_own_start and objective.likelihood.total > SMALL_SAMPLE
        weak = self._shapes_beyond(_VAGUE_SHAPE if is_started else _WEAK_SHAPE, peaks)
        return weak & peaks.found & ~peaks.nonsmooth.any(axis=0) & objective.free

    def is_long_series(self, likelihood: Likelihood) -> bool:
        """Whether this is a long series, of a model in which rivals are to be expected."""
        is_long = likelihood.total >= LARGE_SAMPLE
        return is_series(self.model) and is_long and self.modality.rivals is Rivals.ANYWHERE

    @property
    def _is_screened(self) -> bool:
        """Whether each value costs a Python call, and a few of them can show all the likelihood."""
        model = self.model
        return model.structure is None and not model.has_rows and len(model.params) < PEAK_AND_LIMIT

    @property
    def _has_own_start(self) -> bool:
        """A model's own start was written for the model as declared, not with a parameter fixed."""
        return self.starts.own is not None and self.model.params == self.model.declared

    def _shapes_beyond(self, se: float, peaks: Peaks) -> Bools:
        beyond: Bools = ~(se**2 > np.diagonal(peaks.covariance).T) & self.starts.shapes[:, None]
        return beyond

    def _has_rivals(self, objective: Objective, peaks: Peaks) -> Bools:
        model, rivals, n = self.model, self.modality.rivals, objective.likelihood.total
        doubtful: Bools = ~peaks.found | (peaks.on_boundary & (rivals is not Rivals.NOWHERE))
        if rivals in (Rivals.NOWHERE, Rivals.AT_EDGES):
            return doubtful
        is_vague = (self._shapes_beyond(_CLEAR_SHAPE, peaks) & objective.free).any(axis=0)
        if self.starts.candidates is not None and not objective.free.all():
            # Along a profile, a mixture has another branch only where it is very vague.
            return doubtful | is_vague
        if n <= SMALL_SAMPLE and not self._is_screened:
            return np.ones_like(doubtful)
        if rivals is Rivals.IN_SMALL_SAMPLES:
            return doubtful
        if self.starts.candidates is not None:
            # They lead to the broad rivals, and a narrow one can beat only a vague maximum.
            return doubtful | self._shapes_beyond(_WEAK_SHAPE, peaks).any(axis=0)
        if self.is_long_series(objective.likelihood):
            doubtful |= is_vague
            misfit = _misfit(objective.take(~doubtful), peaks.take(~doubtful))
            least = (
                _HARMLESS_MISFIT
                if len(model.params) >= _REGIME_PARAMETERS
                else np.log(_GROSS_MISFIT)
            )
            doubtful[~doubtful] = ~(misfit < max(_CHANCE_MISFIT / n**0.5, least))
            return doubtful
        if self._has_own_start and n > SMALL_SAMPLE:
            return doubtful | ~peaks.concave
        if n >= LARGE_SAMPLE and not has_rivals_in_large_samples(model, self.trial_climbs):
            return doubtful
        if model.single_peaked is not None or model.structure is not None:
            return np.ones_like(doubtful)
        # Nothing is known of a model that is not compiled, and every climb is dear.
        if len(clear := np.flatnonzero(~doubtful)):
            doubtful[clear] = has_valleys(objective.take(clear), peaks.take(clear), self.starts)
        return doubtful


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
        squares[:, part] = np.inf if scores is None else np.square(scores, out=scores).sum(axis=-1)
    curvature = np.diagonal(inverse(peaks.covariance)[0]).T
    return np.asarray(np.where(objective.free, np.abs(np.log(squares / curvature)), 0).max(axis=0))
