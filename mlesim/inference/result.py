"""The fit of one real data set."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from mlesim.arrays import Floats
from mlesim.distributions import ColumnSamples, Distribution, Samples, resolve
from mlesim.distributions.frequencies import read_weighted, split_weights
from mlesim.distributions.reading import column_names, find_column, is_table
from mlesim.errors import InputError, one_of, probability, suggest, whole_number
from mlesim.inference.bootstrap import FEWEST_RESAMPLES, percentile_limits
from mlesim.inference.estimation import Estimation
from mlesim.inference.fits import Fits
from mlesim.inference.intervals import INTERVALS, interval
from mlesim.inference.multistart.varied_starts import VariedStarts
from mlesim.inference.optimize.optimizer_state import Kind
from mlesim.inference.profile import profile_values
from mlesim.inference.status import Status
from mlesim.results import Result, plain
from mlesim.thread_limits import one_thread

if TYPE_CHECKING:
    import pandas as pd

    from mlesim.checks import FiniteSampleCheck


def fit(
    model: Distribution | str,
    data: Any,
    *,
    column: str | None = None,
    weights: Any = None,
    method: str = "ml",
    se: str | None = None,
) -> Fit:
    """The maximum likelihood fit of `model` to one data set.

    `data` is a sequence, an array, a Series, or a DataFrame where the model needs columns.
    `column` picks the observations from a DataFrame that has others too. `weights`, a column's
    name or an array, says how many observations each row stands for.

    `method` is "ml"; "cox_snell" or "firth", which remove the bias of order 1/n; or "reml", for
    normal random effects. `se` is "observed", "expected" or "sandwich", which allows for a wrong
    model. By default it is "observed" for "ml", and "expected" for the other methods.
    """
    model, estimation = resolve(model), Estimation.of(method, se)
    if weights is not None:
        data, weights = split_weights(model, data, weights)
    if column is not None:
        if not is_table(data):
            raise InputError(f"column={column!r} needs a DataFrame; these data have no columns.")
        needed = [column, *model.named_columns]
        data = {name: data[find_column(column_names(data), name)] for name in needed}
    if weights is None:
        prepared = model.prepared()
        samples = prepared.read(data)
    else:
        model = model.at_rows(weights > 0)
        prepared = model.prepared()
        samples = read_weighted(prepared, data, weights)
    fits = estimation.fit(prepared, samples)
    if fits.status[0] in (Status.NOT_CONVERGED, Status.NO_MLE):
        _refuse_impossible_data(fits, samples, weights)
    return Fit(model.given(samples), samples, fits, estimation)


def _refuse_impossible_data(fits: Fits, samples: Samples, weights: Floats | None) -> None:
    """Name an observation to which no theta that was tried gives any probability."""
    if samples.n > 100_000:
        return
    with np.errstate(all="ignore"):
        theta = VariedStarts(fits.model, samples).scattered(np.zeros(1, dtype=np.int64), 32)[:, 0]
        terms = fits.likelihood.terms(theta, np.ones_like(theta), np.zeros(32, dtype=np.int64))
    if terms is not None and (impossible := ~(terms.value > -np.inf).any(axis=0)).any():
        assert isinstance(samples, ColumnSamples)
        first = int(impossible.argmax())
        position = first if weights is None else np.flatnonzero(weights)[first]
        raise InputError(
            f"The value {samples.typical()[0, first]:.15g} at position {position} is "
            f"impossible under {fits.model!r}, whatever theta is. Correct the data, or the model's "
            "constants and support."
        )


class Fit(Result):
    """Estimates, their standard errors, and the likelihood behind them."""

    def __init__(
        self, model: Distribution, samples: Samples, fits: Fits, estimation: Estimation
    ) -> None:
        # Whatever shows the data then needs to know nothing of weights.
        self.model, self.samples, self._fits = model, samples.expanded(), fits
        self.n, self.path = samples.total, fits.model.path
        self.method, self.se_type, self._estimation = estimation.method, estimation.se, estimation
        self.params = self._by_name(fits.estimate[:, 0])
        self.se = self._by_name(fits.se[:, 0])
        self.cov: Floats = fits.covariance[..., 0]
        self.loglik = float(fits.loglik[0])
        self.status = Status(fits.status[0]).label
        self.success = bool(fits.success[0])

    def _by_name(self, values: Floats) -> dict[str, float]:
        return dict(zip(self.model.names, values.tolist(), strict=True))

    @property
    def theta(self) -> dict[str, float]:
        """The free parameters alone, as `simulate` and `verify` take them."""
        return {name: self.params[name] for name in self.model.params}

    @property
    def aic(self) -> float:
        """Akaike's criterion, which counts the free parameters. Lower is better."""
        return 2 * len(self.model.params) - 2 * self.loglik

    @property
    def bic(self) -> float:
        """Schwarz's criterion. In a mixed model, its n is the number of groups."""
        return math.log(self.n) * len(self.model.params) - 2 * self.loglik

    @property
    def message(self) -> str:
        """What the status means for this fit."""
        status = Status(self._fits.status[0])
        if status == Status.ERROR:
            return f"{status.meaning} {self._fits.likelihood.errors[0]}"
        if self._fits.reasons:
            return self._fits.reasons[0]
        if endless := [name for name, value in self.theta.items() if math.isinf(value)]:
            return (
                f"The likelihood keeps rising toward infinite values of {', '.join(endless)}, so "
                "there is no finite estimate, and the log-likelihood is that of the limiting "
                "model. For a regression's coefficients, the covariates separate the outcomes."
            )
        if self._fits.peaks.kind[0] == Kind.SPURIOUS:
            return (
                "The likelihood is unbounded, and this local maximum rests on only a few "
                "observations. No maximum on more of them came near it, so treat it with caution."
            )
        if status == Status.OK and (lacking := [k for k in self.theta if math.isnan(self.se[k])]):
            return (
                "The likelihood has no curvature to give a standard error of "
                f"{', '.join(lacking)}. It is cut off there, discrete, or so flat that other "
                "values fit as well."
            )
        if status == Status.OK and self.method != "ml":
            return self._estimation.description
        return status.meaning

    def log_likelihood(self, **theta: ArrayLike) -> Any:
        """At numbers or arrays, which broadcast. A parameter left out is at its estimate.

        A vector or a matrix may be given whole, at one value.
        """
        theta = self.model.entries(theta)
        implied = {name: theta.pop(name) for name in self.model.implied if name in theta}
        self.model.require_implied(implied, self.model.fixed | self.theta | theta)
        for name, values in theta.items():
            self._require_name(name, list(self.model.params))
            self._require_inside(name, values)
        arrays = np.broadcast_arrays(*(theta.get(k, v) for k, v in self.theta.items()))
        points = np.array([array.ravel() for array in arrays], dtype=float)
        values = self._fits.likelihood.value(points, np.zeros(points.shape[1], dtype=np.int64))
        return values.reshape(arrays[0].shape) if arrays[0].ndim else float(values[0])

    def likelihood(self, **theta: ArrayLike) -> Any:
        """The exponential of `log_likelihood`."""
        with np.errstate(over="ignore"):
            value = np.exp(self.log_likelihood(**theta))
        return value if value.ndim else float(value)

    def profile(self, name: str, values: ArrayLike) -> Floats:
        """The log-likelihood at each of `values`, maximised over the other parameters.

        For Firth's method it includes the penalty, if there is one.
        """
        self._require_name(name, self.model.names)
        self._require_maximum()
        targets = self._require_inside(name, values)
        rows = np.zeros(targets.size, dtype=np.int64)
        with np.errstate(all="ignore"):
            index = self.model.names.index(name)
            return profile_values(self._fits.profiled, index, targets.ravel(), rows).reshape(
                targets.shape
            )

    @property
    def profile_maximum(self) -> float:
        """The height of the profiles' peak. It is `loglik`, unless the bias has been reduced."""
        return float(self._fits.profiled.loglik[0])

    def confint(
        self,
        level: float = 0.95,
        method: str | None = None,
        *,
        replicates: int = 4000,
        seed: int = 0,
    ) -> dict[str, tuple[float, float]]:
        """Limits by name, from the "profile", "wald" or the parametric "bootstrap".

        The default is the profile, but with sandwich standard errors it is Wald's, which alone
        allows for a wrong model. `replicates` and `seed` are for the bootstrap.
        """
        level = probability("level", level)
        method = self.usual_interval if method is None else one_of("interval", method, INTERVALS)
        self._require_maximum()
        if method == "bootstrap":
            replicates = whole_number("replicates", replicates, FEWEST_RESAMPLES)
            limits = self._bootstrap(level, replicates, seed).T
        else:
            # On a busy machine, threads make these many small products 25 times as slow.
            with one_thread() if self.path.compiled else nullcontext():
                limits = np.hstack(interval(self._fits, method, level))
        if method == "wald":
            limits[np.isnan(self._fits.se[:, 0])] = np.nan
        return {k: (low, high) for k, (low, high) in zip(self.params, limits.tolist(), strict=True)}

    @property
    def usual_interval(self) -> str:
        """The method that `confint` uses by default."""
        return "wald" if self.se_type == "sandwich" else "profile"

    def _bootstrap(self, level: float, replicates: int, seed: int) -> Floats:
        from mlesim.simulation import mle, simulate

        if not self.success:
            raise InputError("A bootstrap needs finite estimates to draw from; use the profile.")
        estimators = {"mle": mle(method=self.method)}
        table = simulate(
            self.model,
            self.theta,
            n=self.n,
            replicates=replicates,
            seed=seed,
            estimators=estimators,
        ).estimates
        draws = [table.loc[table["parameter"] == name, "estimate"] for name in self.params]
        centre = self._fits.estimate[:, 0]
        return percentile_limits(self.model, centre, np.array(draws, dtype=float), level)

    def check(self, **options: Any) -> FiniteSampleCheck:
        """Can this fit be trusted at its n? Simulates bias and coverage at the fitted theta."""
        from mlesim.checks.finite_sample.check import check_fit

        return check_fit(self, **options)

    def _require_name(self, name: str, known: Sequence[str]) -> None:
        if name not in known:
            raise InputError(
                f"{name!r} is not one of {', '.join(known)} in this fit." + suggest(name, known)
            )

    def _require_inside(self, name: str, values: ArrayLike) -> Floats:
        domain = self.model.domain(name)
        try:
            array = np.asarray(values, dtype=float)
        except (TypeError, ValueError):
            raise InputError(f"{name} must be a number or an array, not {values!r}.") from None
        outside = array[~domain.contains(array)]
        if outside.size:
            raise InputError(f"{name} = {outside[0]:g} is outside its domain, {domain}.")
        return array

    def _require_maximum(self) -> None:
        if not self._fits.peaks.found[0]:
            raise InputError(f"This fit has the status {self.status}. {self.message}")

    def sections(self) -> list[str | pd.DataFrame]:
        import pandas as pd

        title = f"{self.model.name}, fitted to {self.n:,} {self.model.unit_name}s: {self.status}"
        notes = [] if self.message == Status.OK.meaning else [self.message]
        if self._estimation.unusual and self._estimation.description not in notes:
            notes.append(self._estimation.description)
        if not self.path.compiled:
            notes.append(f"Derivatives came from {self.path}.")
        if not self._fits.peaks.found[0]:
            return [title, *notes]
        table = pd.DataFrame(
            {
                "parameter": list(self.params),
                "estimate": list(self.params.values()),
                "standard error": list(self.se.values()),
            }
        )
        criteria = f"log-likelihood {self.loglik:.7g}, AIC {self.aic:.7g}, BIC {self.bic:.7g}"
        return [title, table, criteria, *notes]

    def to_dict(self) -> dict[str, Any]:
        keys = ["n", "method", "se_type", "status", "message"]
        keys += ["params", "se", "cov", "loglik", "aic", "bic"]
        described = {"model": self.model.name, **{key: getattr(self, key) for key in keys}}
        return dict(plain({**described, "path": str(self.path)}))
