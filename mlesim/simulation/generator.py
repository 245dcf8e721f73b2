"""A data-generating mechanism that has no likelihood."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, Self

import numpy as np

from mlesim.arrays import Floats
from mlesim.distributions.data_sets import draw_data_sets
from mlesim.distributions.entries import entry_name
from mlesim.distributions.expressions import UNKNOWN
from mlesim.distributions.reading import column_names
from mlesim.distributions.samples import ObjectSamples
from mlesim.distributions.signatures import wanted_names
from mlesim.errors import InputError, suggest

#: The sampler's first arguments, `rng` and `n`.
_LEADING = 2


class DataGenerator:
    """Data sets of any type, from `sample(rng, n, **scenario)`, for `simulate` and `verify`.

    A scenario is a dict of the sampler's other arguments: numbers, texts, arrays or anything else.
    `truth` gives the true value of each estimand: a number, an array, or a function of those of
    the scenario's values that it names. A study of tests alone needs none.

        trial = mlesim.DataGenerator(
            sample=lambda rng, n, effect: effect + rng.standard_t(5, size=n),
            truth={"effect": lambda effect: effect},
        )
    """

    expression = UNKNOWN
    #: As for a model. What one unit of n holds is not known.
    unit_size = 1

    def __init__(
        self,
        sample: Callable[..., Any],
        truth: Mapping[str, Any] | None = None,
        *,
        name: str = "generated data",
    ) -> None:
        try:
            inspect.signature(sample).bind_partial(*[None] * _LEADING)
        except (TypeError, ValueError):
            raise InputError(
                "sample must be a function sample(rng, n, ...) that returns one data set, "
                f"not {sample!r}."
            ) from None
        truth = {} if truth is None else truth
        if not (isinstance(truth, Mapping) and all(isinstance(key, str) for key in truth)):
            raise InputError(
                "truth must map names to numbers or to functions of the scenario, as in "
                f'{{"effect": lambda effect: effect}}, not {truth!r}.'
            )
        self.sample, self.truth, self.name = sample, dict(truth), name
        #: The scenario, and the true values there. `at` sets both.
        self.fixed: dict[str, Any] = {}
        self.true_values: dict[str, float] = {}

    @property
    def names(self) -> tuple[str, ...]:
        """The estimands. In a scenario, an array's entries are named one by one."""
        return tuple(self.true_values or self.truth)

    def at(self, scenario: Mapping[str, Any]) -> Self:
        """The generator in one scenario."""
        if not (isinstance(scenario, Mapping) and all(isinstance(key, str) for key in scenario)):
            raise InputError(
                f"A scenario must be a dict of the sampler's arguments, not {scenario!r}."
            )
        arguments = list(inspect.signature(self.sample).parameters.values())[_LEADING:]
        values = {p.name: p.default for p in arguments if p.default is not p.empty} | {**scenario}
        wanted = {"the sampler": wanted_names(self.sample, list(values), _LEADING)}
        wanted |= {
            f"the truth of {name}": wanted_names(function, list(values))
            for name, function in self.truth.items()
            if callable(function)
        }
        known = list(dict.fromkeys(name for names in wanted.values() for name in names))
        for name in scenario:
            if name not in known:
                raise InputError(
                    f"The scenario sets {name!r}, but the sampler and the truth take only "
                    f"{', '.join(known) or 'rng and n'}."
                    + (" Give the sample size as n=." if name == "n" else suggest(name, known))
                )
        for user, names in wanted.items():
            if missing := [name for name in names if name not in values]:
                raise InputError(f"The scenario needs a value for {missing[0]}, for {user}.")
        bound = copy.copy(self)
        bound.fixed = dict(scenario)
        bound.true_values = dict(self._true_values(values))
        return bound

    def _true_values(self, scenario: Mapping[str, Any]) -> Iterator[tuple[str, float]]:
        for name, value in self.truth.items():
            if callable(value):
                try:
                    value = value(**{k: scenario[k] for k in wanted_names(value, list(scenario))})
                except Exception as error:
                    raise InputError(f"The truth of {name} failed: {error!r}.") from error
            array = np.asarray(value)
            if array.dtype.kind not in "biuf" or not np.isfinite(array).all():
                raise InputError(f"The truth of {name} must be finite numbers, not {value!r}.")
            for index in np.ndindex(array.shape):
                yield entry_name(name, index) if index else name, float(array[index])

    def draw(self, rng: np.random.Generator, replicates: int, n: int) -> GeneratedSamples:
        """Data sets in the scenario that `at` has set."""
        wanted = wanted_names(self.sample, list(self.fixed), _LEADING)
        arguments = {name: self.fixed[name] for name in wanted}
        draw = partial(self.sample, rng, n, **arguments)
        return GeneratedSamples(draw_data_sets(draw, replicates, {"n": n} | arguments), n)

    def __repr__(self) -> str:
        return f"<{self.name}: {'; '.join(self.truth) or 'no estimand'}>"


class GeneratedSamples(ObjectSamples):
    """A `DataGenerator`'s data sets."""

    def contents(self, row: int) -> Floats:
        """All the numbers in one data set."""
        return np.concatenate([np.empty(0), *_numbers_in(self.items[row])])

    def numbers(self, most: int) -> Floats:
        """For checksums: multiples of a sum that changes if any of a data set's numbers does."""
        sums = np.empty(self.count)
        for row in range(self.count):
            values = np.append(1.0, self.contents(row))
            values[~np.isfinite(values)] = -1
            # The roots of the positions tell apart data that differ only in their order.
            sums[row] = (values * np.sqrt(np.arange(1, len(values) + 1))).sum()
        return np.outer(sums, np.arange(1.0, most + 1))


def _numbers_in(data: Any, within: tuple[object, ...] = ()) -> Iterator[Floats]:
    """The numbers in arrays, tables, containers and objects' attributes. Text gives its bytes."""
    if isinstance(data, str):
        yield np.frombuffer(data.encode(errors="replace"), np.uint8).astype(float)
        return
    if hasattr(data, "__array__") or isinstance(data, int | float | list):
        with suppress(TypeError, ValueError):
            is_complex = isinstance(data, np.ndarray) and data.dtype.kind == "c"
            yield np.asarray(data.real if is_complex else data, dtype=float).ravel()
            return
    if not any(data is outer for outer in within):
        for part in _parts(data):
            yield from _numbers_in(part, (*within, data))


def _parts(data: Any) -> list[Any]:
    if isinstance(data, Mapping) or hasattr(data, "columns"):
        return [data[key] for key in column_names(data)]
    if isinstance(data, list | tuple) or hasattr(data, "__array__"):
        parts = list(data) if isinstance(data, list | tuple) else np.ravel(data).tolist()
        return ["".join(parts)] if set(map(type, parts)) == {str} else parts
    return list(getattr(data, "__dict__", {}).values())
