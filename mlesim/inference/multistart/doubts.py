"""Which peaks may not be the highest, and so are worth the cost of a wider search."""

from dataclasses import dataclass

import numpy as np

from mlesim.arrays import Bools
from mlesim.distributions import Distribution, Likelihood
from mlesim.inference.multistart.misfit import HARMLESS_MISFIT, misfits
from mlesim.inference.multistart.multimodality import (
    LARGE_SAMPLE,
    PEAK_AND_LIMIT,
    ManyClimbs,
    Modality,
    Rivals,
    has_rivals_in_large_samples,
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
#: Rival peaks arise where the data hardly show some shape, such as the length of a series' memory.
#: In simulated GARCH, ARMA and hidden Markov series, and in 10,000 samples of 20 smooth families, a
#: third of them contaminated, none was higher than a peak with smaller standard errors that fitted.
_CLEAR_SHAPE = 0.5
#: They also arise where a model does not suit its data. An outlier multiplies the squared scores by
#: more than this factor, which the heavy tails of a GARCH model's own scores seldom do.
_GROSS_MISFIT = 2.0
#: With this many parameters a series may have too few regimes, which gives a smaller misfit.
_REGIME_PARAMETERS = 4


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
        return self.model.is_series and is_long and self.modality.rivals is Rivals.ANYWHERE

    @property
    def _is_screened(self) -> bool:
        """Whether each value costs a Python call, and a few of them can show all the likelihood."""
        return self._is_dear and len(self.model.params) < PEAK_AND_LIMIT

    @property
    def _is_dear(self) -> bool:
        return self.model.structure is None and not self.model.has_rows

    @property
    def _has_own_start(self) -> bool:
        """A model's own start was written for the model as declared, not with a parameter fixed."""
        return self.starts.own is not None and self.model.params == self.model.declared

    def _shapes_beyond(self, se: float, peaks: Peaks) -> Bools:
        beyond: Bools = ~(se**2 > np.diagonal(peaks.covariance).T) & self.starts.shapes[:, None]
        return beyond

    def _has_rivals(self, objective: Objective, peaks: Peaks) -> Bools:
        model, rivals, n = self.model, self.modality.rivals, objective.likelihood.total
        # A point that is flat in some direction may be a saddle, as where two components coincide.
        is_flat = np.isnan(np.diagonal(peaks.covariance).T) & ~peaks.nonsmooth & objective.free
        is_irregular = peaks.on_boundary | is_flat.any(axis=0)
        doubtful: Bools = ~peaks.found | (is_irregular & (rivals is not Rivals.NOWHERE))
        if rivals in (Rivals.NOWHERE, Rivals.AT_EDGES):
            return doubtful
        is_vague = (self._shapes_beyond(_CLEAR_SHAPE, peaks) & objective.free).any(axis=0)
        if self.starts.candidates is not None and not objective.free.all():
            # Along a profile, a mixture has another branch only where it is very vague.
            return doubtful | is_vague
        if n <= SMALL_SAMPLE and not self._is_screened:
            if not self._is_dear:
                return np.ones_like(doubtful)
            doubtful |= is_vague
        if rivals is Rivals.IN_SMALL_SAMPLES:
            return doubtful
        if self.starts.candidates is not None:
            # They lead to the broad rivals, and a narrow one can beat only a vague maximum.
            return doubtful | self._shapes_beyond(_WEAK_SHAPE, peaks).any(axis=0)
        if self.is_long_series(objective.likelihood):
            has_regimes = len(model.params) >= _REGIME_PARAMETERS
            least = HARMLESS_MISFIT if has_regimes else np.log(_GROSS_MISFIT)
            doubtful |= is_vague
            doubtful[~doubtful] = misfits(objective.take(~doubtful), peaks.take(~doubtful), least)
            return doubtful
        return self._without_candidates(doubtful, objective, peaks)

    def _without_candidates(self, doubtful: Bools, objective: Objective, peaks: Peaks) -> Bools:
        """For a model that may have rivals at this n, and does not say where."""
        model, n = self.model, objective.likelihood.total
        if self._has_own_start and n > SMALL_SAMPLE:
            return self._with_unconvincing(doubtful, objective, peaks, ~peaks.concave)
        if n >= LARGE_SAMPLE and not has_rivals_in_large_samples(model, self.trial_climbs):
            return doubtful
        suspect = ~doubtful
        # A component that has found one cluster fits well, and knows nothing of a larger one.
        if n > SMALL_SAMPLE and model.support is not None and not self.starts.may_have_components:
            suspect &= self._with_unconvincing(doubtful, objective, peaks, suspect)
        # Nothing is known of a model that is not compiled, and every climb is dear.
        is_unknown = model.single_peaked is None and model.structure is None
        if is_unknown and len(some := np.flatnonzero(suspect)):
            suspect[some] = has_valleys(objective.take(some), peaks.take(some), self.starts)
        return doubtful | suspect

    def _with_unconvincing(
        self, doubtful: Bools, objective: Objective, peaks: Peaks, suspect: Bools
    ) -> Bools:
        """`doubtful`, and the `suspect` peaks that are not both clear and a good fit."""
        if objective.likelihood.has_kinks or not suspect.any():
            return doubtful | suspect
        judged = (self.starts.shapes[:, None] | objective.space.bounded) & objective.free
        vague = (~(np.diagonal(peaks.covariance).T < _CLEAR_SHAPE**2) & judged).any(axis=0)
        doubtful = doubtful | (suspect & (vague | self.starts.has_tight_cluster(objective.rows)))
        rest = suspect & ~doubtful
        doubtful[rest] = misfits(objective.take(rest), peaks.take(rest))
        return doubtful
