"""The built-in maximum likelihood estimator."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from mlesim.arrays import Floats, Ints
from mlesim.distributions import resolve
from mlesim.distributions.base import Distribution
from mlesim.distributions.samples import Samples
from mlesim.errors import InputError, one_of, whole_number
from mlesim.inference import INTERVALS, Estimation, Fits
from mlesim.inference.bootstrap import FEWEST_RESAMPLES, bootstrap_intervals
from mlesim.inference.intervals import interval as fitted_interval
from mlesim.simulation.estimates import Estimates
from mlesim.simulation.estimators.base import NO_POSITION, BatchPosition, Estimator
from mlesim.simulation.estimators.conversion import fitted_in_batches
from mlesim.simulation.sources import Origin

#: How the label of a built-in estimator begins.
BUILT_IN_LABELS = ("the built-in MLE", "the MLE of ")
#: Each tail of a 95% interval then rests on 25 resamples, which costs about 0.1% of coverage.
_RESAMPLES = 1000
#: Keeps the bootstrap's random numbers apart from the cell's other streams.
_BOOTSTRAP_STREAM = 7


@dataclass(repr=False)
class MaximumLikelihood(Estimator):
    interval: str = "wald"
    #: The model to fit, if the user has chosen one.
    model: Distribution | None = None
    method: str = "ml"
    se: str = "observed"
    resamples: int = _RESAMPLES
    if TYPE_CHECKING:  # `at` always sets a model. As a field, it would be copied and compared.
        fitted_model: Distribution = field(init=False)

    @property
    def estimation(self) -> Estimation:
        return Estimation(self.method, self.se)

    @property
    def is_plain_mle(self) -> bool:
        return self.method == "ml"

    @property
    def label(self) -> str:
        label = "the built-in MLE" if self.model is None else f"the MLE of {self.model.name}"
        unusual = self.estimation.unusual
        features = [f"method {self.method}"] if "method" in unusual else []
        if "se" in unusual:
            features.append(f"{self.se} standard errors")
        if self.interval != "wald":
            count = f" of {self.resamples} resamples" if self.interval == "bootstrap" else ""
            features.append(f"{self.interval} intervals{count}")
        return f"{label} with {' and '.join(features)}" if features else label

    @property
    def expression(self) -> str:
        options = [] if self.interval == "wald" else [f'interval="{self.interval}"']
        options += [f'{key}="{value}"' for key, value in self.estimation.unusual.items()]
        if self.resamples != _RESAMPLES:
            options.append(f"resamples={self.resamples}")
        if not options:
            return '"mle"' if self.model is None else self.model.expression
        if self.model is not None:
            options.append(f"model={self.model.expression}")
        return f"mlesim.mle({', '.join(options)})"

    def at(self, model: Origin) -> Estimator:
        ready = replace(self)
        if self.model is None:
            if not isinstance(model, Distribution):
                raise InputError(
                    "A DataGenerator has no likelihood, so say what estimates from its data: a "
                    'function, a model such as "normal", or mlesim.mle(model=...).'
                )
            ready.fitted_model = model
            return ready
        # A constant that the user fixed in the estimator stays: it may be wrong on purpose.
        unset = self.model.constants.keys() - self.model.fixed.keys() | self.model.defaults
        constants = {name: value for name, value in model.fixed.items() if name in unset}
        other = self.model.fix(**constants) if constants else self.model
        other.require_constants()
        ready.model = ready.fitted_model = other.prepared()
        return ready

    def fitted(self, model: Origin) -> Origin:
        return self.model or model

    def apply(
        self, samples: Samples, level: float, position: BatchPosition = NO_POSITION
    ) -> Estimates:
        replicates = position.start + np.arange(samples.count)
        if self.model is None:
            return self._fit(samples, level, position.key, replicates)
        return fitted_in_batches(
            self.model,
            samples,
            lambda rows, batch: self._fit(batch, level, position.key, replicates[rows]),
        )

    def near(self, samples: Samples, level: float, start: Floats) -> Estimates:
        """Its results at the local maxima that a search from the estimates `start` finds."""
        fits = self.estimation.fit(self.fitted_model, samples, start)
        return self._with_intervals(fits, samples, level, 0, np.zeros(samples.count, np.int64))

    def _fit(self, samples: Samples, level: float, key: int, replicates: Ints) -> Estimates:
        fits = self.estimation.fit(self.fitted_model, samples)
        return self._with_intervals(fits, samples, level, key, replicates)

    def _with_intervals(
        self, fits: Fits, samples: Samples, level: float, key: int, replicates: Ints
    ) -> Estimates:
        """The cell's `key` and the samples' numbers in it, `replicates`, seed a bootstrap."""
        if self.interval != "bootstrap":
            return _results(fits, *fitted_interval(fits, self.interval, level))

        def generator_for(row: int) -> np.random.Generator:
            stream = (_BOOTSTRAP_STREAM, int(replicates[row]))
            return np.random.default_rng(np.random.SeedSequence(key, spawn_key=stream))

        estimation, count = self.estimation, self.resamples
        limits = bootstrap_intervals(fits, samples, estimation, level, count, generator_for)
        return _results(fits, *limits)


def _results(fits: Fits, lower: Floats, upper: Floats) -> Estimates:
    errors = {**fits.reasons, **fits.likelihood.errors}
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


def mle(
    interval: str = "wald",
    model: Distribution | str | None = None,
    *,
    method: str = "ml",
    se: str | None = None,
    resamples: int = _RESAMPLES,
) -> Estimator:
    """The built-in estimator, for `simulate` and `verify`. `model` is another one to fit.

    `method` and `se` are as for `fit`. `interval` is "wald", "profile" or "bootstrap", which takes
    the percentiles of `resamples` fits to data drawn from each replicate's fitted model.
    """
    return MaximumLikelihood(
        one_of("interval", interval, INTERVALS),
        None if model is None else resolve(model),
        method,
        Estimation.of(method, se).se,
        whole_number("resamples", resamples, FEWEST_RESAMPLES),
    )
