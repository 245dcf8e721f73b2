"""An estimator on one data set, and on copies of it that should give the same fit."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from mlesim.arrays import Floats
from mlesim.checks.exact.criterion import Criterion, Objective, read_objective
from mlesim.checks.exact.loglik_gap import GAIN_TOLERANCE, loglik_at
from mlesim.checks.reference import LEVEL
from mlesim.checks.wording import function_source, listed, literal
from mlesim.distributions import ColumnSamples, Distribution, Samples, resolve
from mlesim.errors import InputError, whole_number
from mlesim.inference import Kind, Status, fit_samples
from mlesim.simulation.estimates import Estimates
from mlesim.simulation.estimators import as_estimator
from mlesim.testing.failures import Violated, message

#: An assertion's data cannot be drawn again, so its line to paste holds up to this many values.
_MOST_PASTED = 200
_CLAIMS = {
    "maximum": "maximum",
    "invariant": "invariance",
    "equivariant": "equivariance",
    "order_invariant": "indifference to order",
}


class Trial:
    def __init__(
        self,
        assertion: str,
        model: Distribution | str,
        data: Any,
        estimator: object,
        tolerance: float,
        objective: Objective | None,
        min_n: int | None,
        **options: float,
    ) -> None:
        if not (isinstance(tolerance, int | float) and 0 < tolerance < math.inf):
            raise InputError(f"tolerance must be a positive number, not {tolerance!r}.")
        self.model = resolve(model).prepared()
        self.samples, self.estimator = self.model.read(data), as_estimator(estimator, self.model)
        self._assertion, self._tolerance = assertion, tolerance
        self._objective = read_objective(objective)
        #: Whether the estimator may be given these data.
        self.is_large_enough = min_n is None or self.samples.total >= whole_number("min_n", min_n)
        self._options: dict[str, object] = dict(options)
        if tolerance != GAIN_TOLERANCE:
            self._options["tolerance"] = tolerance
        if objective is not None:
            self._options["objective"] = function_source(objective, "objective")

    @cached_property
    def _found(self) -> Estimates:
        return self.estimator.apply(self.samples, LEVEL)

    @cached_property
    def criterion(self) -> Criterion:
        """Its searches start from the estimate, as far as there is one."""
        model = self.estimator.fitted_model or self.model
        estimate = self._found.rows_for("estimate", list(model.params))[:, 0]
        start = np.where(np.isfinite(estimate), estimate, [d.centre for d in model.params.values()])
        if self._objective is None:
            return Criterion.of_likelihood(self.estimator, start, self.samples)
        return Criterion.of_objective(self._objective, model, start, self.samples)

    def estimates(self, samples: Samples | None = None, words: str = "these data") -> Floats | None:
        """A row for each of the criterion's names; None if there is nothing to judge.

        That is so if the data are too few, or if the estimator fails where no maximum exists.
        """
        __tracebackhide__ = True
        if not self.is_large_enough:
            return None
        samples = self.samples if samples is None else samples
        found = self._found if samples is self.samples else self.estimator.apply(samples, LEVEL)
        model = self.criterion.model
        if found.success[0]:
            return found.rows_for("estimate", model.names)
        fits = fit_samples(model, samples)
        if fits.peaks.kind[0] != Kind.ATTAINED:
            return None
        why = found.messages.get(0) or Status(found.status[0]).label
        raise self.violation(
            f"The estimator failed on {words} ({why}), though the likelihood has a maximum at "
            f"{listed(model.named(fits.theta[:, 0]))}.",
            found.tracebacks.get(0),
        )

    def compare(
        self,
        first: Samples,
        second: Samples,
        words: str,
        hint: str,
        unit: float = 1.0,
        origin: float = 0.0,
    ) -> None:
        """Estimates agree if they are equally likely, which allows for ties and for flat tops."""
        __tracebackhide__ = True
        one, other = self.estimates(first), self.estimates(second, words)
        if one is None or other is None:
            return
        model, back = self.criterion.model, other
        if unit != 1 or origin:
            symmetry, size = (self.estimator.fitted_model or self.model).symmetry, len(model.params)
            theta = symmetry.transform(model.named(other[:size, 0]), shift=-origin)
            back = np.array(list(symmetry.transform(theta, 1 / unit).values()))[:, None]
        one = one[: len(back)]
        if np.allclose(one, back, rtol=1e-13, atol=0, equal_nan=True):
            return
        with np.errstate(all="ignore"):
            fits = fit_samples(model, first)
            gap = abs(np.subtract(*(loglik_at(fits, at)[0] for at in (one, back))))
        if fits.peaks.kind[0] == Kind.ATTAINED and not gap <= self._tolerance:
            moved = " when moved back" * (back is not other)
            raise self.violation(
                f"The estimate is {self._shown(one)}, but on {words} it is {self._shown(back)}"
                f"{moved}. Their log-likelihoods differ by {gap:.3g}. {hint}"
            )

    def _shown(self, estimates: Floats) -> str:
        pairs = zip(self.criterion.model.names, estimates[:, 0].tolist(), strict=False)
        return listed({name: value for name, value in pairs if not math.isnan(value)})

    def columns(self, samples: Samples) -> ColumnSamples:
        if not isinstance(samples, ColumnSamples):
            raise InputError(f"{self.model.name} does not take its data for independent rows.")
        return samples

    def mapped(self, samples: Samples, unit: float, origin: float) -> Samples:
        """The observations in other units, without any known constants or event flags."""
        own = self.columns(samples)
        observed = {next(iter(own.columns)), "right"} & own.columns.keys()
        return replace(
            own,
            columns=own.columns | {name: unit * own.columns[name] + origin for name in observed},
        )

    def violation(self, reason: str, traceback: str | None = None) -> Violated:
        data = literal(self.samples.one(0), _MOST_PASTED) or "data"
        options = {"estimator": self.estimator.expression, **self._options}
        call = (
            f"mlesim.testing.assert_{self._assertion}({self.model.expression}, {data}, "
            f"{', '.join(f'{key}={value}' for key, value in options.items())})"
        )
        headline = (
            f"{_CLAIMS[self._assertion]} is violated for {self.model.name}, estimated by "
            f"{self.estimator.label}, on a sample of {self.samples.n:,}."
        )
        return Violated(message(headline, reason, call, traceback))
