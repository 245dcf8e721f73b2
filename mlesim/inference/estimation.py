"""A method of estimation and a kind of standard error, applied to a batch of samples."""

from dataclasses import dataclass, replace

import numpy as np

from mlesim.arrays import Floats
from mlesim.distributions import Distribution, Samples
from mlesim.errors import one_of
from mlesim.inference.fits import Fits, fit_samples
from mlesim.inference.maxima.local_search import climb_from
from mlesim.inference.standard_errors import sandwich_covariance

#: Each choice, and how a sentence names it.
METHODS = {"ml": "maximum likelihood"}
STANDARD_ERRORS = {"observed": "the observed information", "sandwich": "the sandwich (HC0)"}


@dataclass(frozen=True)
class Estimation:
    method: str = "ml"
    se: str = "observed"

    @classmethod
    def of(cls, method: str, se: str | None) -> "Estimation":
        """A user's choices, validated. Without `se`, the method's usual standard errors."""
        one_of("method", method, METHODS)
        usual = "observed" if method == "ml" else "expected"
        return cls(method, usual if se is None else one_of("standard error", se, STANDARD_ERRORS))

    @property
    def unusual(self) -> dict[str, str]:
        """The keyword arguments that differ from their defaults."""
        method = {} if self.method == "ml" else {"method": self.method}
        return method if self == self.of(self.method, None) else method | {"se": self.se}

    @property
    def description(self) -> str:
        return (
            f"Estimated by {METHODS[self.method]}, with standard errors from "
            f"{STANDARD_ERRORS[self.se]}."
        )

    def fit(self, model: Distribution, samples: Samples, near: Floats | None = None) -> Fits:
        """Each column of the result depends on its own sample alone, to the last bit.

        With the estimates `near`, (q, B), it is the solution that a search from them finds.
        """
        return self.with_standard_errors(self.estimates(model, samples, near), samples)

    def estimates(self, model: Distribution, samples: Samples, near: Floats | None = None) -> Fits:
        """The fits, with the method's usual standard errors."""
        fits = fit_samples(model, samples)
        if near is None:
            return fits
        start = np.ascontiguousarray(near[: len(fits.theta)])
        return replace(fits, peaks=climb_from(fits.likelihood, start, lengths=fits.lengths))

    def with_standard_errors(self, fits: Fits, samples: Samples) -> Fits:
        if self.se == "observed":
            return fits
        with np.errstate(all="ignore"):
            return fits.with_covariance(sandwich_covariance(fits))
