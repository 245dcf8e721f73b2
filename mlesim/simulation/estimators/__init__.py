"""The forms of an estimator, behind one interface."""

from __future__ import annotations

import inspect
import statistics
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from mlesim.arrays import Floats
from mlesim.errors import InputError, one_of, suggest
from mlesim.fitting import Fits, Status, climb_from, fit_samples
from mlesim.fitting.intervals import METHODS
from mlesim.fitting.intervals import interval as fitted_interval
from mlesim.models import FAMILIES, resolve
from mlesim.models.base import BaseModel
from mlesim.models.samples import Samples
from mlesim.simulation.cell import within_blocks
from mlesim.simulation.estimates import Estimates
from mlesim.simulation.estimators.estimator_output import AmbiguousAxesError, Estimate, OutputReader
from mlesim.simulation.estimators.isolation import Isolation, isolated
from mlesim.simulation.object_graph import ObjectGraph

__all__ = ["Estimate", "Estimates", "Estimator", "as_estimator", "batched", "mle"]


class BatchPosition(NamedTuple):
    """Where a batch of samples stands in its cell: that fixes seeds, and a batched call's rows."""

    key: int = 0
    start: int = 0
    batch: int = 1024


_ANYWHERE = BatchPosition()
#: How the label of a built-in estimator begins.
BUILT_IN_LABELS = ("the built-in MLE", "the MLE of ")


class Estimator(ABC):
    #: Whether it runs a user's function on each sample.
    opaque = False
    takes_batches = False

    @property
    @abstractmethod
    def label(self) -> str:
        """A few words that name it in a sentence."""

    @property
    @abstractmethod
    def expression(self) -> str:
        """Python source for it, as far as that can be known."""

    @abstractmethod
    def apply(
        self, model: BaseModel, samples: Samples, level: float, place: BatchPosition = _ANYWHERE
    ) -> Estimates:
        """Its results on `samples`, which were drawn from `model`."""

    def at(self, model: BaseModel) -> Estimator:
        """The estimator, ready for samples from `model`, with a scenario's constants fixed."""
        return self

    def fitted(self, model: BaseModel) -> BaseModel:
        """The model whose parameters it estimates, when the samples come from `model`."""
        return model

    def __repr__(self) -> str:
        return self.expression


@dataclass(frozen=True, repr=False)
class MaximumLikelihood(Estimator):
    interval: str = "wald"
    #: The model to fit, if not the one that the samples are drawn from.
    model: BaseModel | None = None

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

    def at(self, model: BaseModel) -> Estimator:
        if self.model is None:
            return self
        # A constant that the user fixed in the estimator stays: it may be wrong on purpose.
        unset = self.model.constants.keys() - self.model.fixed.keys() | self.model.defaults
        constants = {name: value for name, value in model.fixed.items() if name in unset}
        other = self.model.fix(**constants) if constants else self.model
        other.require_constants()
        return replace(self, model=other.prepared())

    def fitted(self, model: BaseModel) -> BaseModel:
        return self.model or model

    def apply(
        self, model: BaseModel, samples: Samples, level: float, place: BatchPosition = _ANYWHERE
    ) -> Estimates:
        if self.model is None:
            return self._fit(model, samples, level)
        admitted = self.model.admits(samples)
        if admitted.all():
            return self._fit(self.model, samples, level)
        inside, outside = np.flatnonzero(admitted), np.flatnonzero(~admitted)
        message = f"the sample has values that {self.model.name} does not allow"
        parts = [Estimates.failed(self.model.names, len(outside), Status.NO_MLE, message)]
        if inside.size:
            parts.append(self._fit(self.model, samples.take(inside), level))
        return Estimates.join(parts).take(np.argsort(np.concatenate([outside, inside])))

    def near(self, model: BaseModel, samples: Samples, level: float, start: Floats) -> Estimates:
        """Its results at the local maxima above the estimates `start`."""
        fits = fit_samples(self.fitted(model), samples)
        theta = np.ascontiguousarray(start[: len(fits.theta)])
        peaks = climb_from(fits.likelihood, theta, lengths=fits.lengths)
        return self._results(replace(fits, peaks=peaks), level)

    def _fit(self, model: BaseModel, samples: Samples, level: float) -> Estimates:
        return self._results(fit_samples(model, samples), level)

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


class UserFunction(Estimator):
    """A function of one sample."""

    opaque = True

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    @property
    def label(self) -> str:
        inner = getattr(self.function, "func", self.function)
        return str(getattr(inner, "__name__", type(inner).__name__))

    @property
    def expression(self) -> str:
        owner: Any = getattr(getattr(self.function, "func", self.function), "__self__", None)
        if type(owner).__module__.startswith("scipy.stats") and hasattr(owner, "name"):
            return f"scipy.stats.{owner.name}.{self.label}"
        for name, module in (("np", np), ("statistics", statistics)):
            if getattr(module, self.label, None) is self.function:
                return f"{name}.{self.label}"
        return self.label if self.label.isidentifier() else "estimator"

    def at(self, model: BaseModel) -> Estimator:
        # A SciPy model tells its distribution's own `fit` which parameters are fixed.
        adapt = getattr(model, "adapt", None)
        return self if adapt is None else type(self)(adapt(self.function))

    @cached_property
    def _generators(self) -> list[Any]:
        return ObjectGraph(self.function).generators

    @cached_property
    def _takes_rng(self) -> bool:
        try:
            parameter = inspect.signature(self.function).parameters.get("rng")
        except (TypeError, ValueError):
            return False
        return parameter is not None and (
            parameter.default is None or parameter.default is parameter.empty
        )

    def __getstate__(self) -> dict[str, Any]:
        return {"function": self.function}

    def apply(
        self, model: BaseModel, samples: Samples, level: float, place: BatchPosition = _ANYWHERE
    ) -> Estimates:
        reader = OutputReader(model, self.label, samples.count, level)
        with isolated(self._generators) as isolation:
            self._ask_all(samples, place, isolation, reader)
        return reader.finished(samples)

    def _ask_all(
        self, samples: Samples, place: BatchPosition, isolation: Isolation, reader: OutputReader
    ) -> None:
        for row in range(samples.count):
            self._ask(samples.one(row), row, place, isolation, reader)

    def _ask(
        self,
        data: Any,
        rows: int | slice,
        place: BatchPosition,
        isolation: Isolation,
        reader: OutputReader,
    ) -> bool:
        """Call the function, and say whether it returned."""
        first = rows if isinstance(rows, int) else rows.start
        isolation.seed(place.key, place.start + first)
        try:
            if self._takes_rng:
                rng = np.random.default_rng([place.start + first, place.key])
                output = self.function(data, rng=rng)
            else:
                output = self.function(data)
        except (Exception, SystemExit) as error:
            returned = False
            if isinstance(rows, int) or rows.stop == first + 1:
                reader.fail(rows, Status.ERROR, f"{type(error).__name__}: {error}")
        else:
            returned = True
            reader.add(rows, output)
        if remark := isolation.remark():
            reader.remarks[first] = remark
        return returned


class BatchedFunction(UserFunction):
    """A function of many samples at once."""

    takes_batches = True

    @property
    def expression(self) -> str:
        return f"mlesim.batched({super().expression})"

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return self.function(*arguments, **options)

    def _ask_all(
        self, samples: Samples, place: BatchPosition, isolation: Isolation, reader: OutputReader
    ) -> None:
        def ask(low: int, high: int) -> None:
            rows = slice(low, high)
            try:
                returned = self._ask(samples.take(rows).batch(), rows, place, isolation, reader)
            except AmbiguousAxesError:
                returned = False
            if not returned and high > low + 1:  # One bad sample must not fail its neighbours.
                ask(low, (low + high) // 2)
                ask((low + high) // 2, high)

        for low, high in within_blocks(place.start, place.start + samples.count, place.batch):
            ask(low - place.start, high - place.start)


def mle(interval: str = "wald", model: BaseModel | str | None = None) -> Estimator:
    """The built-in MLE with "wald" or "profile" intervals; `model` is another one to fit."""
    one_of("interval", interval, METHODS)
    return MaximumLikelihood(interval, None if model is None else resolve(model))


def batched(function: Callable[..., Any]) -> Estimator:
    """Mark an estimator that takes an array of shape (replicates, n) and returns arrays."""
    _require_one_argument(function)
    return BatchedFunction(function)


def read_estimator(spec: object) -> Estimator:
    """The estimator that a user means by `spec`."""
    if isinstance(spec, UserFunction):
        return type(spec)(spec.function)  # What it can reach is looked up afresh in each call.
    if isinstance(spec, Estimator):
        return spec
    if spec is None or spec is mle or (isinstance(spec, str) and spec == "mle"):
        return MaximumLikelihood()
    if isinstance(spec, BaseModel) or (isinstance(spec, str) and spec in FAMILIES):
        return mle(model=spec)
    if not callable(spec):
        raise InputError(
            f'An estimator is "mle", a model or a function of the sample, not {spec!r}.'
            + (suggest(spec, ["mle", *FAMILIES]) if isinstance(spec, str) else "")
        )
    _require_one_argument(spec)
    return UserFunction(spec)


def as_estimator(spec: object, model: BaseModel) -> Estimator:
    """The estimator that a user means by `spec`, ready for samples from `model`."""
    return read_estimator(spec).at(model)


def _require_one_argument(function: Any) -> None:
    if not callable(function):
        raise InputError(f"An estimator must be a function of the sample, not {function!r}.")
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):  # Some compiled functions have none.
        return
    try:
        signature.bind(None, **({"rng": None} if "rng" in signature.parameters else {}))
    except TypeError as error:
        raise InputError(
            f"An estimator is called with the sample alone, but this one takes {signature}: "
            f"{error}. Wrap it, as in lambda x: my_fit(x, ...)."
        ) from None
