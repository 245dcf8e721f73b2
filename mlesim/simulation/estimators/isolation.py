"""Run a user's estimator with its own random streams, and capture its warnings and printing."""

from __future__ import annotations

import io
import random
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

# NumPy's global generator, and the hooks on warnings and printing, belong to the whole process.
_ONE_AT_A_TIME = threading.RLock()
_LONGEST_TEXT = 300


class _Running(threading.local):
    """The isolation of the estimator that this thread is running, if any."""

    isolation: Isolation | None = None


_RUNNING = _Running()


class Isolation:
    def __init__(self, generators: list[Any]) -> None:
        self._seeders = [_seeder(generator) for generator in generators]
        self.warned: list[str] = []
        self.printed = io.StringIO()

    def seed(self, key: int, replicate: int) -> None:
        """Seed each generator that the estimator may use, from the cell's key and the replicate."""
        for index, seeder in enumerate(self._seeders):
            seeder(_hashed(key + (index << 40) + replicate))

    def remark(self) -> str | None:
        """The first thing warned of or printed since the last call."""
        if not self.warned and not self.printed.tell():
            return None
        text = self.warned[0] if self.warned else "printed: " + self.printed.getvalue().strip()
        self.warned.clear()
        self.printed.seek(0)
        self.printed.truncate()
        return brief(text)


@contextmanager
def isolated(own_generators: Sequence[Any]) -> Iterator[Isolation]:
    """Afterwards, NumPy's global generator and `own_generators` are put back as they were."""
    generators = [np.random.normal.__self__, *own_generators]  # type: ignore[attr-defined]
    generators = [getattr(generator, "bit_generator", generator) for generator in generators]
    with (
        _ONE_AT_A_TIME,
        _hooks(),
        np.errstate(all="warn", under="ignore"),  # NumPy's default, as in a fresh process.
    ):
        restorers = [_restorer(generator) for generator in generators]
        outer, _RUNNING.isolation = _RUNNING.isolation, Isolation(generators)
        try:
            yield _RUNNING.isolation
        finally:
            _RUNNING.isolation = outer
            for restore in restorers:
                restore()


class _OutputByThread:
    """Replaces standard output, and captures only what an isolated thread prints."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream or io.StringIO()  # A program without a console has None.

    def __getattr__(self, name: str) -> Any:
        isolation = _RUNNING.isolation
        return getattr(self._stream if isolation is None else isolation.printed, name)


class _MatchesByThread(type):
    def __subclasscheck__(cls, subclass: type) -> bool:
        return _RUNNING.isolation is not None


class _IsolatedWarning(Warning, metaclass=_MatchesByThread):
    """In a warnings filter, this matches every warning of an isolated thread, and no other."""


@contextmanager
def _hooks() -> Iterator[None]:
    """Capture an isolated thread's warnings and printing. Other threads' pass through."""
    stdout, show = sys.stdout, warnings.showwarning

    def record(message: Warning | str, category: type[Warning], *place: Any, **more: Any) -> None:
        if _RUNNING.isolation is None:
            show(message, category, *place, **more)
        else:
            _RUNNING.isolation.warned.append(f"{category.__name__}: {message}")

    if _RUNNING.isolation is not None:  # A study within an estimator finds the hooks in place.
        yield
        return
    sys.stdout = output = _OutputByThread(stdout)
    warnings.showwarning = record
    warnings.simplefilter("always", _IsolatedWarning)
    own_filter = warnings.filters[0]
    try:
        yield
    finally:  # Whatever another thread has set in the meantime stays.
        if sys.stdout is output:
            sys.stdout = stdout
        if warnings.showwarning is record:
            warnings.showwarning = show
        with suppress(ValueError):
            warnings.filters.remove(own_filter)  # type: ignore[attr-defined]


def brief(text: str) -> str:
    """`text` on one line of bounded length, with nothing that UTF-8 cannot hold."""
    line = " ".join(text[: 4 * _LONGEST_TEXT].split()).encode(errors="replace").decode()
    return line if len(line) <= _LONGEST_TEXT else line[:_LONGEST_TEXT] + "..."


def _hashed(number: int) -> int:
    """A 32-bit hash, since a Mersenne Twister's streams from nearby seeds are related."""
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
