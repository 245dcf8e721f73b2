"""The batched maximum likelihood fitter, and `fit` on top of it."""

from mlesim.fitting.climbs import Kind, Peaks
from mlesim.fitting.fits import Fits, fit_samples
from mlesim.fitting.local import climb_from
from mlesim.fitting.result import Fit, fit
from mlesim.fitting.status import Status

__all__ = ["Fit", "Fits", "Kind", "Peaks", "Status", "climb_from", "fit", "fit_samples"]
