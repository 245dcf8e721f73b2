"""Run a user's estimator so that its warnings, printing and random numbers spoil nothing."""

from __future__ import annotations

import io
import random
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import Any

import numpy as np

# Warning filters, standard output and NumPy's global generator belong to the whole process.
_ONE_AT_A_TIME = threading.RLock()
_LONGEST_TEXT = 300


class Shelter:
    def __init__(
        self, generators: list[Any], warned: list[warnings.WarningMessage], printed: io.StringIO
    ) -> None:
        self._seeders = [_seeder(generator) for generator in generators]
        self._warned, self._printed = warned, printed

    def seed(self, key: int, replicate: int) -> None:
        """Give every generator that the estimator can reach this replicate's own stream."""
        for place, seeder in enumerate(self._seeders):
            seeder(_mixed(key + (place << 40) + replicate))

    def remark(self) -> str | None:
        """The first thing warned of or printed since the last call."""
        if not self._warned and not self._printed.tell():
            return None
        if self._warned:
            text = f"{self._warned[0].category.__name__}: {self._warned[0].message}"
        else:
            text = "printed: " + self._printed.getvalue().strip()
        self._warned.clear()
        self._printed.seek(0)
        self._printed.truncate()
        return brief(text)


@contextmanager
def sheltered(reachable: Sequence[Any]) -> Iterator[Shelter]:
    """Leaves the global generator and those in `reachable` in the state it found them in."""
    generators = [np.random.normal.__self__, *reachable]  # type: ignore[attr-defined]
    generators = [getattr(generator, "bit_generator", generator) for generator in generators]
    with (
        _ONE_AT_A_TIME,
        warnings.catch_warnings(record=True) as warned,
        redirect_stdout(io.StringIO()) as printed,
        np.errstate(all="warn", under="ignore"),  # NumPy's default, as in a fresh process.
    ):
        warnings.simplefilter("always")
        restorers = [_restorer(generator) for generator in generators]
        try:
            yield Shelter(generators, warned, printed)
        finally:
            for restore in restorers:
                restore()


def brief(text: str) -> str:
    """`text` on one line of bounded length, with nothing that UTF-8 cannot hold."""
    line = " ".join(text[: 4 * _LONGEST_TEXT].split()).encode(errors="replace").decode()
    return line if len(line) <= _LONGEST_TEXT else line[:_LONGEST_TEXT] + "..."


def _mixed(number: int) -> int:
    """32 well-stirred bits, since a Mersenne Twister's streams from near seeds are related."""
    number = number * 0x9E3779B97F4A7C15 & 0xFFFFFFFFFFFFFFFF  # 2**64 over the golden ratio.
    return ((number ^ number >> 32) * 0x9E3779B97F4A7C15 & 0xFFFFFFFFFFFFFFFF) >> 32


def _seeder(generator: Any) -> Callable[[int], object]:
    if isinstance(generator, np.random.BitGenerator):
        kind: Any = type(generator)
        return lambda seed: setattr(generator, "state", kind(seed).state)
    seeder: Callable[[int], object] = generator.seed
    return seeder


def _restorer(generator: Any) -> Callable[[], object]:
    if isinstance(generator, random.SystemRandom):
        return lambda: None
    if isinstance(generator, random.Random):
        numbers = generator.getstate()
        return lambda: generator.setstate(numbers)
    if isinstance(generator, np.random.RandomState):
        legacy = generator.get_state(legacy=False)
        return lambda: generator.set_state(legacy)
    state = generator.state
    return lambda: setattr(generator, "state", state)
