"""A recursion of which some part cannot be traced: the user's functions, and finite differences."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from mlesim.arrays import Floats, Ints
from mlesim.compiler.interface import Point
from mlesim.compiler.recursion.steps import GENERATOR, Batched, Steps
from mlesim.compiler.untraced import UntracedFormula

#: The states held at once take at most 32 MB, or else are those of one series.
_MOST_STATES = 1 << 22
#: Terms per call: enough to pay for Python, and few enough that temporaries stay in the cache.
_CHUNK = 1 << 15

#: The state before each step, (state, B, n), from theta, rows and columns.
States = Callable[[Floats, Ints, list[Floats]], Floats]


class Stepper:
    """Takes each step in Python, for all the series at once."""

    def __init__(
        self, steps: Steps, constants: Mapping[str, float], examples: Mapping[str, Floats]
    ) -> None:
        self.steps, self._constants = steps, dict(constants)
        self._examples: dict[str, Any] = {**constants, **examples}

    @cached_property
    def _initial(self) -> Batched:
        return Batched("initial", self.steps.initial, len(self.steps.state), self._examples)

    @cached_property
    def _update(self) -> Batched:
        return Batched("update", self.steps.update, len(self.steps.state), self._examples)

    @cached_property
    def _term(self) -> Batched:
        return Batched("logpdf", self.steps.term, 1, self._examples)

    @cached_property
    def _draw(self) -> Batched:
        assert self.steps.draw is not None
        theta = {name: self._examples[name][0] for name in self.steps.parameters}
        examples = {**self._examples, **theta, GENERATOR: np.random.default_rng(0)}
        return Batched("sample", self.steps.draw, len(self.steps.series), examples)

    def _values(self, theta: Floats) -> dict[str, Any]:
        return self._constants | dict(zip(self.steps.parameters, theta.copy(), strict=True))

    def states(self, theta: Floats, rows: Ints, columns: list[Floats]) -> Floats:
        steps, values, count = self.steps, self._values(theta), len(rows)
        by_step = [rows_of(column, rows).T.copy() for column in columns]
        states = np.empty((len(by_step[0]), len(steps.state), count))
        for t, known in enumerate(zip(*by_step, strict=True)):
            now = dict(zip(steps.columns, known, strict=True))
            state = self._update(values, count) if t else self._initial(values | now, count)
            states[t] = state
            values |= now | dict(zip(steps.state, state, strict=True))
        return states.transpose(1, 2, 0)

    def terms(self, theta: Floats, states: Floats, rows: Ints, columns: list[Floats]) -> Floats:
        """(B, n). Once the states are known, one call serves many steps."""
        count, n = states.shape[1:]
        out, size = np.empty((count, n)), max(1, _CHUNK // n)
        names = (*self.steps.state, *self.steps.columns)
        for start in range(0, count, size):
            part = slice(start, start + size)
            arrays = [*states[:, part], *(rows_of(column, rows[part]) for column in columns)]
            values = self._values(np.repeat(theta[:, part], n, axis=1))
            values |= {name: array.flatten() for name, array in zip(names, arrays, strict=True)}
            out[part] = self._term(values, out[part].size).reshape(-1, n)
        return out

    def draw(self, rng: np.random.Generator, theta: Floats, n: int, known: list[Floats]) -> Floats:
        """(entries, B, n), for B columns of `theta` that are all the same."""
        steps, count = self.steps, theta.shape[1]
        values, out = self._values(theta), np.full((len(steps.series), count, n), np.nan)
        shared = self._values(theta[:, 0]) | {GENERATOR: rng}
        for t in range(n):
            now = {k: np.full(count, c[0, t]) for k, c in zip(steps.known, known, strict=True)}
            state = self._update(values, count) if t else self._initial(values | now, count)
            values |= now | dict(zip(steps.state, state, strict=True))
            out[..., t] = drawn = self._draw(values | shared, count)
            if not np.isfinite(drawn).all():
                break
            values |= dict(zip(steps.series, drawn, strict=True))
        return out


def rows_of(column: Floats, rows: Ints) -> Floats:
    """A column with a single row serves all rows."""
    return column[rows if len(column) > 1 else np.zeros_like(rows)]


class StepwiseRecursion(UntracedFormula):
    def __init__(self, stepper: Stepper, states: States, columns: list[Floats]) -> None:
        self._stepper, self._states, self._series = stepper, states, columns
        self.count, self.n = columns[0].shape
        self.errors = {}

    def _evaluate(self, theta: Point, rows: Ints, *, summed: bool) -> Floats:
        theta = np.asarray(theta)
        out = np.empty(len(rows) if summed else (len(rows), self.n))
        size = max(1, _MOST_STATES // (self.n * len(self._stepper.steps.state)))
        with np.errstate(all="ignore"):
            for start in range(0, len(rows), size):
                part = slice(start, start + size)
                states = self._states(theta[:, part], rows[part], self._series)
                terms = self._stepper.terms(theta[:, part], states, rows[part], self._series)
                out[part] = terms.sum(axis=1) if summed else terms
        return out
