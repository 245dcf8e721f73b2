"""The work on a range of replicates, which is the same wherever it runs."""

from __future__ import annotations

import pickle
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from time import perf_counter
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from mlesim.arrays import Floats
from mlesim.simulation import rounding
from mlesim.simulation.cell import Cell, checksums
from mlesim.simulation.estimates import Chunk
from mlesim.simulation.estimators import BatchPosition, Estimator
from mlesim.simulation.object_graph import ObjectGraph

_SMALL_BATCH = 32

# glibc hands big arrays back to the system, whose page faults then cost a third of a task. Freeing
# one block (of at most 32 MiB) teaches it to keep that much for reuse. No page of this is touched.
np.empty(31 * 2**20, dtype=np.uint8)


@dataclass(frozen=True, eq=False)
class Job:
    cell: Cell
    estimators: Mapping[str, Estimator]
    level: float
    #: Whether to evaluate the log-likelihood at the true theta, and the units of a score there.
    at_truth: bool = False
    score_units: Floats | None = None

    @cached_property
    def holds_gil(self) -> bool:
        """Whether most of the time goes on Python code, which only processes can share out."""
        model, estimators = self.cell.model, self.estimators.values()
        models = [model, *(estimator.fitted(model) for estimator in estimators)]
        return any(e.opaque for e in estimators) or not all(m.path.compiled for m in models)

    @cached_property
    def batch(self) -> int:
        """Tasks end at multiples of this, so that a batched estimator's calls are always the same.

        Beside a function of one sample, which may be slow, they are kept small.
        """
        kinds = {e.takes_batches for e in self.estimators.values() if e.opaque}
        if True not in kinds:
            return 1
        block = self.cell.block
        return block if kinds == {True} else min(block, _SMALL_BATCH)

    def compute(self, start: int, stop: int) -> Chunk:
        cell, score, true_loglik = self.cell, None, None
        samples = cell.samples(start, stop)
        if self.at_truth:
            likelihood = cell.model.likelihood(samples)
            theta = np.repeat(cell.theta[:, None], samples.count, axis=1)
            true_loglik = likelihood.value(theta)
            if self.score_units is not None:
                units = np.repeat(self.score_units[..., None], samples.count, axis=-1)
                score = likelihood.score(theta, units)
        place = BatchPosition(cell.key, start, self.batch)
        estimates = {
            name: estimator.apply(cell.model, samples, self.level, place)
            for name, estimator in self.estimators.items()
        }
        for row in rounding.rounded_rows(cell.model, samples).tolist():
            for found in estimates.values():
                found.remarks[row] = rounding.REMARK
        return Chunk(np.arange(start, stop), estimates, score, true_loglik, checksums(samples))

    def timed(self, start: int, stop: int) -> tuple[Chunk, float]:
        with _ONE_THREAD.held():
            began = perf_counter()
            return self.compute(start, stop), perf_counter() - began


def packed(code: object) -> bytes:
    """`code` as bytes that a process without the user's files can load."""
    import cloudpickle

    already = cloudpickle.list_registry_pickle_by_value()
    own = [sys.modules[name] for name in ObjectGraph(code).modules - already if name in sys.modules]
    # An own module that holds what cannot be pickled may still be importable over there.
    with ExitStack() as registered, suppress(TypeError, pickle.PicklingError):
        for module in own:
            cloudpickle.register_pickle_by_value(module)
            registered.callback(cloudpickle.unregister_pickle_by_value, module)
        return bytes(cloudpickle.dumps(code))
    return bytes(cloudpickle.dumps(code))


@lru_cache(maxsize=8)
def unpacked(code: bytes) -> Any:
    """Kept from task to task, so that a worker traces each model once."""
    return pickle.loads(code)


def timed_elsewhere(
    code: bytes, settings: tuple[Any, ...], start: int, stop: int
) -> tuple[Chunk, float]:
    model, estimators = unpacked(code)
    theta, n, seed, *options = settings
    return Job(Cell(model, theta, n, seed), estimators, *options).timed(start, stop)


class _OneThread:
    """Keeps BLAS and OpenMP to one thread while any task runs.

    The scheduler shares out the cores itself, and a sum split among threads has other last digits.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders: list[int] = []
        self._limits = ExitStack()
        self._controller: Any = None
        self._modules = 0

    @contextmanager
    def held(self) -> Iterator[None]:
        with self._lock:
            # Finding the libraries takes milliseconds, and only an import can load another.
            imported = len(sys.modules) != self._modules
            if imported:
                self._controller, self._modules = ThreadpoolController(), len(sys.modules)
            if imported or not self._holders:
                self._limits.enter_context(self._controller.select(user_api="blas").limit(limits=1))
            self._holders.append(threading.get_ident())
        try:
            # Most BLAS libraries have one limit for the process. OpenMP has one for each thread.
            with self._controller.limit(limits=1):
                yield
        finally:
            with self._lock:
                self._holders.remove(threading.get_ident())
                if not self._holders:
                    self._limits.close()

    def held_here(self) -> bool:
        return threading.get_ident() in self._holders


_ONE_THREAD = _OneThread()
one_thread = _ONE_THREAD.held
inside_a_task = _ONE_THREAD.held_here
