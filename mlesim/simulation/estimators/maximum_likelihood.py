"""The built-in maximum likelihood estimator."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from mlesim.arrays import Floats
from mlesim.distributions import resolve
from mlesim.distributions.base import Distribution
from mlesim.distributions.samples import Samples
from mlesim.errors import one_of
from mlesim.inference import Fits, Status, climb_from, fit_samples
from mlesim.inference.intervals import METHODS
from mlesim.inference.intervals import interval as fitted_interval
from mlesim.simulation.estimates import Estimates
from mlesim.simulation.estimators.base import NO_POSITION, BatchPosition, Estimator

#: How the label of a built-in estimator begins.
BUILT_IN_LABELS = ("the built-in MLE", "the MLE of ")


@dataclass(repr=False)
class MaximumLikelihood(Estimator):
    interval: str = "wald"
    #: The model to fit, if the user has chosen one.
    model: Distribution | None = None

    @property
    def label(self) -> str:
        label = "the built-in MLE" if self.model is None else f"the MLE of {self.model.name}"
        return label if self.interval == "wald" else f"{label} with {self.interval} intervals"

    @property
    def expression(self) -> str:
        if self.interval == "wald":
            return '"mle"' if self.model is None else self.model.expression
        other = "" if self.model is None else f", model={self.model.expression}"
        return f'mlesim.mle(interval="{self.interval}"{other})'

    def at(self, model: Distribution) -> Estimator:
        ready = replace(self)
        ready.fitted_model = model
        if self.model is None:
            return ready
        # A constant that the user fixed in the estimator stays: it may be wrong on purpose.
        unset = self.model.constants.keys() - self.model.fixed.keys() | self.model.defaults
        constants = {name: value for name, value in model.fixed.items() if name in unset}
        other = self.model.fix(**constants) if constants else self.model
        other.require_constants()
        ready.model = ready.fitted_model = other.prepared()
        return ready

    def fitted(self, model: Distribution) -> Distribution:
        return self.model or model

    def apply(
        self, samples: Samples, level: float, position: BatchPosition = NO_POSITION
    ) -> Estimates:
        if self.model is None:
            return self._fit(samples, level)
        admitted = self.model.admits(samples)
        if admitted.all():
            return self._fit(samples, level)
        inside, outside = np.flatnonzero(admitted), np.flatnonzero(~admitted)
        message = f"the sample has values that {self.model.name} does not allow"
        parts = [Estimates.failed(self.model.names, len(outside), Status.NO_MLE, message)]
        if inside.size:
            parts.append(self._fit(samples.take(inside), level))
        return Estimates.join(parts).take(np.argsort(np.concatenate([outside, inside])))

    def near(self, samples: Samples, level: float, start: Floats) -> Estimates:
        """Its results at the local maxima that a search from the estimates `start` finds."""
        fits = fit_samples(self.fitted_model, samples)
        theta = np.ascontiguousarray(start[: len(fits.theta)])
        peaks = climb_from(fits.likelihood, theta, lengths=fits.lengths)
        return self._results(replace(fits, peaks=peaks), level)

    def _fit(self, samples: Samples, level: float) -> Estimates:
        return self._results(fit_samples(self.fitted_model, samples), level)

    def _results(self, fits: Fits, level: float) -> Estimates:
        lower, upper = fitted_interval(fits, self.interval, level)
        errors = fits.likelihood.errors
        return Estimates(
            fits.model.names,
            fits.estimate,
            fits.se,
            lower,
            upper,
            fits.loglik,
            fits.status,
            fits.success,
            {int(row): text for row, text in errors.items() if not fits.success[row]},
        )


def mle(interval: str = "wald", model: Distribution | str | None = None) -> Estimator:
    """The built-in MLE with "wald" or "profile" intervals; `model` is another one to fit."""
    one_of("interval", interval, METHODS)
    return MaximumLikelihood(interval, None if model is None else resolve(model))
