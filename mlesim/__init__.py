"""Check maximum likelihood estimators by simulation."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mlesim.errors import InputError

__version__ = "0.2.0"

# Names load on first use, so that `mlesim --help` does not wait for NumPy, SciPy and pandas.
_NAMES_BY_MODULE = {
    "mlesim.checks": ["Verdict", "Verification", "verify"],
    "mlesim.inference": ["Fit", "fit"],
    "mlesim.distributions": ["Model"],
    "mlesim.distributions.array_domains": ["covariance", "ordered", "simplex", "vector"],
    "mlesim.distributions.censoring": ["censored"],
    "mlesim.distributions.domains": [
        "choice",
        "circle",
        "counts",
        "interval",
        "positive",
        "real",
        "unit",
    ],
    "mlesim.distributions.joint": ["JointModel"],
    "mlesim.distributions.mixture": ["mixture"],
    "mlesim.distributions.regression": ["regression"],
    "mlesim.distributions.scipy_model": ["from_scipy"],
    "mlesim.distributions.time_series": ["TimeSeriesModel"],
    "mlesim.distributions.table": ["from_table"],
    "mlesim.distributions.truncation": ["truncated"],
    "mlesim.distributions.zero_inflation": ["zero_inflated"],
    "mlesim.simulation": [
        "DataGenerator",
        "Estimate",
        "SampleSize",
        "Study",
        "batched",
        "grid",
        "load",
        "mle",
        "performance",
        "pseudo_true",
        "sample_size",
        "simulate",
    ],
}
_MODULE_OF = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names}
_SUBPACKAGES = ["models", "strategies", "testing"]

__all__ = [
    "DataGenerator",
    "Estimate",
    "Fit",
    "InputError",
    "JointModel",
    "Model",
    "SampleSize",
    "Study",
    "TimeSeriesModel",
    "Verdict",
    "Verification",
    "batched",
    "censored",
    "choice",
    "circle",
    "counts",
    "covariance",
    "fit",
    "from_scipy",
    "from_table",
    "grid",
    "interval",
    "load",
    "mixture",
    "mle",
    "models",
    "ordered",
    "performance",
    "positive",
    "pseudo_true",
    "real",
    "regression",
    "sample_size",
    "simplex",
    "simulate",
    "truncated",
    "unit",
    "vector",
    "verify",
    "zero_inflated",
]

if TYPE_CHECKING:
    from mlesim import models
    from mlesim.checks import Verdict, Verification, verify
    from mlesim.distributions import Model
    from mlesim.distributions.array_domains import covariance, ordered, simplex, vector
    from mlesim.distributions.censoring import censored
    from mlesim.distributions.domains import choice, circle, counts, interval, positive, real, unit
    from mlesim.distributions.joint import JointModel
    from mlesim.distributions.mixture import mixture
    from mlesim.distributions.regression import regression
    from mlesim.distributions.scipy_model import from_scipy
    from mlesim.distributions.table import from_table
    from mlesim.distributions.time_series import TimeSeriesModel
    from mlesim.distributions.truncation import truncated
    from mlesim.distributions.zero_inflation import zero_inflated
    from mlesim.inference import Fit, fit
    from mlesim.simulation import (
        DataGenerator,
        Estimate,
        SampleSize,
        Study,
        batched,
        grid,
        load,
        mle,
        performance,
        pseudo_true,
        sample_size,
        simulate,
    )


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return import_module(f"mlesim.{name}")
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'mlesim' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(_MODULE_OF[name]), name)
    return value


def __dir__() -> list[str]:
    return sorted({*__all__, *_SUBPACKAGES})
