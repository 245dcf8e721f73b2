"""Maximum likelihood estimates and standard errors for a batch of samples."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress

import numpy as np

from mlesim.arrays import Bools, Floats
from mlesim.distributions import Distribution, Likelihood, Samples
from mlesim.distributions.constraints import ConstrainedLikelihood
from mlesim.inference.algebra import sandwich
from mlesim.inference.multistart.search import Search
from mlesim.inference.optimize.optimizer_state import Codes, Peaks
from mlesim.inference.status import Status

#: In differences for a parameter without a standard error, whose own unit vanishes at an edge.
_LEAST_UNIT = 1e-3
#: The faintest barrier leaves such a quantity about 1e-4 of the errors that go into it, or less.
_HELD_ON_EDGE = 1e-3


@dataclass(frozen=True)
class Fits:
    """Arrays with one column for each sample. A failed fit has NaN for its estimates."""

    model: Distribution
    search: Search
    peaks: Peaks
    #: Why fits failed, by sample, where the status alone would not say.
    reasons: Mapping[int, str] = field(default_factory=dict)
    #: The estimates of `model.names`, if they are not simply those at theta.
    quantities: Floats | None = None
    #: Finds the maxima of the likelihood to profile, if these estimates are not they.
    profiled_fits: Callable[[], "Fits"] | None = None

    @cached_property
    def profiled(self) -> "Fits":
        with np.errstate(all="ignore"):
            return self if self.profiled_fits is None else self.profiled_fits()

    def with_covariance(self, covariance: Floats) -> "Fits":
        """The same estimates, with another covariance of theta / units."""
        return replace(self, peaks=replace(self.peaks, covariance=covariance))

    @property
    def likelihood(self) -> Likelihood:
        return self.search.likelihood

    @property
    def lengths(self) -> Floats:
        """What `climb_from` needs to search these samples again."""
        return self.search.starts.lengths

    @property
    def theta(self) -> Floats:
        return self.peaks.theta

    @property
    def loglik(self) -> Floats:
        return self.peaks.value

    @cached_property
    def status(self) -> Codes:
        status, raised = self.peaks.status, list(self.likelihood.errors)
        status[raised] = np.where(
            status[raised] == Status.NOT_CONVERGED, Status.ERROR, status[raised]
        )
        # The other estimates stand, but the maximum is not at one point.
        status[self.peaks.found & np.isnan(self.theta).any(axis=0)] = Status.NO_MLE
        return status

    @cached_property
    def success(self) -> Bools:
        return np.logical_and(self.peaks.found, np.isfinite(self.theta).all(axis=0))

    @cached_property
    def estimate(self) -> Floats:
        """The parameters and then the derived quantities."""
        return self.model.quantities(self.theta) if self.quantities is None else self.quantities

    @cached_property
    def _scaled_covariance(self) -> tuple[Floats, Floats]:
        """Units, (q, B), and the covariance of estimate / units, by the delta method."""
        units, inner = self.peaks.units, self.peaks.covariance
        if not self.model.derived:
            return units, inner
        with np.errstate(all="ignore"):
            spread = np.sqrt(np.diagonal(inner).T)
            shorter = np.fmin(spread, 1)  # Differences should stay within a standard error.
            steps = np.where(np.isnan(spread), np.fmax(units, _LEAST_UNIT), units)
            jacobian = self.model.jacobian(self.theta, steps * shorter) / shorter
            jacobian[: len(units)] = np.eye(len(units))[..., None] * np.where(units > 0, units, 1)
            scale = np.abs(jacobian).max(axis=1)
            outer = np.where(jacobian == 0, 0, jacobian / scale[:, None])
            unknown = ((outer != 0) & np.isnan(spread)).any(axis=1)
            covariance = sandwich(outer, np.nan_to_num(inner))
            # What a joint constraint holds on its edge, as a + b = 1, has no standard error.
            parts = (np.abs(outer) * np.nan_to_num(spread)).sum(axis=1)
            held = np.less(np.diagonal(covariance).T, (_HELD_ON_EDGE * parts) ** 2)
            unknown |= held & self.peaks.on_boundary
        return scale, np.where(unknown | unknown[:, None], np.nan, covariance)

    @cached_property
    def se(self) -> Floats:
        units, covariance = self._scaled_covariance
        with np.errstate(all="ignore"):
            return np.sqrt(np.diagonal(covariance).T) * units

    @property
    def covariance(self) -> Floats:
        units, covariance = self._scaled_covariance
        with np.errstate(all="ignore"):
            return covariance * units * units[:, None]


def fit_samples(model: Distribution, samples: Samples, *, restricted: bool = False) -> Fits:
    """Each column of the result depends on its own sample alone, to the last bit.

    If `restricted`, it is the restricted likelihood that is maximised.
    """
    model = model.prepared()
    with np.errstate(all="ignore"):
        search = Search(model, samples)
        if restricted:
            search.likelihood = model.restricted_likelihood(samples)
            if model.constraints:
                search.likelihood = ConstrainedLikelihood(search.likelihood, model.region)
        peaks = search.run(trusts_formula=not restricted)
    failed = ~peaks.found
    if failed.any():
        peaks.theta[:, failed] = peaks.value[failed] = peaks.covariance[..., failed] = np.nan
    if (unknown := model.undetermined(samples)) is not None:
        peaks.theta[unknown] = peaks.covariance[unknown | unknown[:, None]] = np.nan
        for row in np.flatnonzero(unknown.any(axis=0) & ~failed).tolist():
            names = ", ".join(compress(model.params, unknown[:, row]))
            search.likelihood.errors[row] = f"the covariates leave {names} undetermined"
    return Fits(model, search, peaks)
