"""Estimators that users write: functions of one sample, or of many at once."""

from __future__ import annotations

import inspect
import statistics
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from mlesim.distributions.base import Distribution
from mlesim.distributions.samples import Samples
from mlesim.errors import InputError
from mlesim.simulation.cell import within_blocks
from mlesim.simulation.component_order import with_components_in_order
from mlesim.simulation.estimates import Estimates
from mlesim.simulation.estimators.base import NO_POSITION, BatchPosition, Estimator
from mlesim.simulation.estimators.estimator_output import AmbiguousAxesError, OutputReader
from mlesim.simulation.estimators.isolation import Isolation, isolated
from mlesim.simulation.object_graph import ObjectGraph
from mlesim.simulation.sources import Origin


class UserFunction(Estimator):
    """A function of one sample."""

    is_user_function = True
    #: What its names belong to. It is set by `at`.
    _origin: Origin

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
        # A partial function, a method or a callable object is not what its label would give.
        is_named = inspect.isfunction(self.function) and self.label.isidentifier()
        return self.label if is_named else "estimator"

    def at(self, model: Origin) -> Estimator:
        fitted = model if isinstance(model, Distribution) else None
        ready = type(self)(self.function if fitted is None else fitted.adapt(self.function))
        ready._origin, ready.fitted_model = model, fitted
        return ready

    @cached_property
    def _generators(self) -> list[Any]:
        return ObjectGraph(self.function).generators

    @cached_property
    def takes_rng(self) -> bool:
        try:
            parameter = inspect.signature(self.function).parameters.get("rng")
        except (TypeError, ValueError):
            return False
        return parameter is not None and (
            parameter.default is None or parameter.default is parameter.empty
        )

    def __getstate__(self) -> dict[str, Any]:
        """A worker process finds its own copies of the generators."""
        return {key: value for key, value in vars(self).items() if key != "_generators"}

    def apply(
        self, samples: Samples, level: float, position: BatchPosition = NO_POSITION
    ) -> Estimates:
        reader = OutputReader(self._origin, self.label, samples, level)
        with isolated(self._generators) as isolation:
            self._call_on_all(samples, position, isolation, reader)
        return with_components_in_order(self.fitted_model, reader.finished())

    def _call_on_all(
        self, samples: Samples, position: BatchPosition, isolation: Isolation, reader: OutputReader
    ) -> None:
        for row in range(samples.count):
            self._call(samples.one(row), row, position, isolation, reader)

    def _call(
        self,
        data: Any,
        rows: int | slice,
        position: BatchPosition,
        isolation: Isolation,
        reader: OutputReader,
    ) -> bool:
        """Call the function, and say whether it returned."""
        first = rows if isinstance(rows, int) else rows.start
        isolation.seed(position.key, position.start + first)
        try:
            if self.takes_rng:
                rng = np.random.default_rng([position.start + first, position.key])
                output = self.function(data, rng=rng)
            else:
                output = self.function(data)
        except (Exception, SystemExit) as error:
            returned = False
            if isinstance(rows, int) or rows.stop == first + 1:
                reader.raised(first, error)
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

    def _call_on_all(
        self, samples: Samples, position: BatchPosition, isolation: Isolation, reader: OutputReader
    ) -> None:
        def call_on(low: int, high: int) -> None:
            rows = slice(low, high)
            try:
                returned = self._call(samples.take(rows).batch(), rows, position, isolation, reader)
            except AmbiguousAxesError:
                returned = False
            if not returned and high > low + 1:  # One bad sample must not fail the others.
                call_on(low, (low + high) // 2)
                call_on((low + high) // 2, high)

        for low, high in within_blocks(
            position.start, position.start + samples.count, position.batch
        ):
            call_on(low - position.start, high - position.start)


def batched(function: Callable[..., Any]) -> Estimator:
    """Mark an estimator that takes an array of shape (replicates, n) and returns arrays."""
    require_one_argument(function)
    return BatchedFunction(function)


def require_one_argument(function: Any) -> None:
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
