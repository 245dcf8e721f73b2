"""The batched maximum likelihood fitter, and `fit` on top of it."""

from mlesim.inference.estimation import METHODS, STANDARD_ERRORS, Estimation
from mlesim.inference.fits import Fits, fit_samples
from mlesim.inference.intervals import INTERVALS
from mlesim.inference.maxima.local_search import climb_from
from mlesim.inference.optimize.optimizer_state import Kind, Peaks
from mlesim.inference.result import Fit, fit
from mlesim.inference.status import Status

__all__ = [
    "INTERVALS",
    "METHODS",
    "STANDARD_ERRORS",
    "Estimation",
    "Fit",
    "Fits",
    "Kind",
    "Peaks",
    "Status",
    "climb_from",
    "fit",
    "fit_samples",
]
