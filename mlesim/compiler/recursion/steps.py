"""The functions that define a recursion, and how to call them for many series at once."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from mlesim.arrays import Floats
from mlesim.errors import InputError

#: It takes `values`, which are numbers by name, and gives a fixed count of numbers.
Step = Callable[[Mapping[str, Any]], Sequence[Any]]
#: The further names that `draw` gets: a NumPy Generator, and how many values to draw.
GENERATOR, SIZE = "<generator>", "<size>"
#: Series from one state, to see that each gets its own draw. Even of a coin that lands one way 99
#: times in 100, so many agree only once in 30,000 times.
_TRIAL_SERIES = 1024


@dataclass(frozen=True)
class Steps:
    """`initial` and `update` give the state, `term` one number, and `draw` the series' entries.

    The rest are names. `initial` and `draw` do not see the `series`. The `known` values change with
    time too, and `initial` sees their first.
    """

    initial: Step
    term: Step
    update: Step
    draw: Step | None
    series: tuple[str, ...]
    known: tuple[str, ...]
    state: tuple[str, ...]
    parameters: tuple[str, ...]

    @property
    def columns(self) -> tuple[str, ...]:
        return (*self.series, *self.known)


class Batched:
    """A step for arrays of one length, in one call if it takes arrays, else value by value."""

    def __init__(self, role: str, step: Step, width: int, examples: Mapping[str, Floats]) -> None:
        self._role, self._step, self._width = role, step, width
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            self._takes_arrays = self._works_on_arrays(examples)

    def __call__(self, values: Mapping[str, Any], count: int) -> Floats:
        """(width, count), with NaN where the arithmetic fails."""
        if self._takes_arrays:
            try:
                return self._together(values, count)
            except (ArithmeticError, ValueError):  # One series must not spoil the others.
                pass
        return self._one_by_one(values, count)

    def _together(self, values: Mapping[str, Any], count: int) -> Floats:
        out = np.empty((self._width, count))
        for row, answer in zip(out, self._step({**values, SIZE: count}), strict=True):
            row[:] = answer
        return out

    def _works_on_arrays(self, examples: Mapping[str, Any]) -> bool:
        count = max(np.size(value) for value in examples.values())
        singly = self._one_by_one(examples, count)
        try:
            if GENERATOR in examples:
                same = _of_series(examples, np.zeros(_TRIAL_SERIES, dtype=np.int64))
                return bool(np.ptp(self._together(same, _TRIAL_SERIES), axis=1).all())
            # With one series fewer as well, since a vector of parameters may be just as long.
            fewer = self._together(_of_series(examples, slice(1, None)), count - 1)
            return agree(self._together(examples, count), singly) and agree(fewer, singly[:, 1:])
        except Exception:
            return False

    def _one_by_one(self, values: Mapping[str, Any], count: int) -> Floats:
        out = np.full((self._width, count), np.nan)
        for k in range(count):
            try:
                out[:, k] = [np.asarray(answer).item() for answer in for_one(self._step, values, k)]
            except InputError:
                raise
            except (ArithmeticError, ValueError):  # `math` raises where NumPy would give NaN.
                continue
            except Exception as error:
                raise InputError(f"{self._role} failed: {error!r}.") from error
        return out


def for_one(step: Step, values: Mapping[str, Any], k: int) -> Sequence[Any]:
    """The step for series k alone, which defines it: on numbers, or else on arrays of one."""
    try:
        return step(_of_series(values, k) | {SIZE: 1})
    except Exception:
        with suppress(Exception):
            return step(_of_series(values, slice(k, k + 1)) | {SIZE: 1})
        raise


def _of_series(values: Mapping[str, Any], which: Any) -> dict[str, Any]:
    return {name: v[which] if isinstance(v, np.ndarray) else v for name, v in values.items()}


def agree(ours: Floats, theirs: Floats) -> bool:
    """Equal up to rounding, wherever `theirs` is a number."""
    known = np.isfinite(theirs)
    return bool(np.allclose(ours[known], theirs[known], rtol=1e-8, atol=1e-8))
