"""A method of estimation and a kind of standard error, applied to a batch of samples."""

from dataclasses import dataclass, replace

import numpy as np

from mlesim.arrays import Floats
from mlesim.distributions import Distribution, Samples
from mlesim.errors import one_of
from mlesim.inference.bias_reduction import cox_snell, firth
from mlesim.inference.fits import Fits, fit_samples
from mlesim.inference.maxima.local_search import climb_from
from mlesim.inference.standard_errors import (
    expected_covariance,
    observed_covariance,
    sandwich_covariance,
)

#: Each choice, and how a sentence names it.
METHODS = {
    "ml": "maximum likelihood",
    "cox_snell": "maximum likelihood less the Cox-Snell bias",
    "firth": "Firth's adjusted score",
    "reml": "restricted maximum likelihood",
}
STANDARD_ERRORS = {
    "observed": "the observed information",
    "expected": "the expected information",
    "sandwich": "the sandwich (HC0)",
}
_BIAS_REDUCING = ("cox_snell", "firth")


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
        fits = self.estimates(model, samples, near)
        # A maximum comes with the observed information, and a reduced bias with the expected.
        has = "expected" if self.method in _BIAS_REDUCING else "observed"
        with np.errstate(all="ignore"):
            if has == "expected" != self.se:
                fits = fits.with_covariance(observed_covariance(fits))
            if self.se == "expected" != has:
                fits = fits.with_covariance(expected_covariance(fits, samples))
            if self.se == "sandwich":
                fits = fits.with_covariance(sandwich_covariance(fits))
        return fits

    def estimates(self, model: Distribution, samples: Samples, near: Floats | None = None) -> Fits:
        """The fits, with whichever standard errors come at no further cost."""
        model = model.prepared()
        start = None if near is None else np.ascontiguousarray(near[: len(model.params)])
        with np.errstate(all="ignore"):
            if self.method == "firth":
                return firth(model, samples, start)
            fits = fit_samples(model, samples, restricted=self.method == "reml")
            if start is not None:
                fits = replace(fits, peaks=climb_from(fits.likelihood, start, lengths=fits.lengths))
            return cox_snell(fits, samples) if self.method == "cox_snell" else fits
