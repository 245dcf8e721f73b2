"""Send a task to another process, with the user's code that it needs."""

from __future__ import annotations

import pickle
import sys
from collections.abc import Hashable
from contextlib import ExitStack, suppress
from functools import lru_cache
from typing import Any

from mlesim.simulation.cell import Cell
from mlesim.simulation.estimates import Chunk
from mlesim.simulation.execution.jobs import Job, Task
from mlesim.simulation.object_graph import ObjectGraph


class TaskPickler:
    """Pickles each data source's code and its estimators once, for all the jobs that share them."""

    def __init__(self) -> None:
        self._pickled: dict[Hashable, tuple[bytes, Job]] = {}

    def code(self, job: Job) -> bytes:
        source = job.cell.source
        shared = source.arguments()[0]
        key = id(shared), *((name, id(e)) for name, e in job.estimators.items())
        if key not in self._pickled:  # The job is kept so that these ids are not reused.
            self._pickled[key] = _pickled((type(source), shared, dict(job.estimators))), job
        return self._pickled[key][0]

    def call(self, task: Task) -> tuple[Any, ...]:
        """A function and its arguments that do `task.run()`, and that any executor can pickle."""
        job, cell = task.job, task.job.cell
        scenario = cell.source.arguments()[1:]
        options = job.level, job.at_truth, job.score_units
        return _run, self.code(job), scenario, cell.n, cell.seed, options, task.start, task.stop


def load(code: bytes) -> None:
    """Raise if this process cannot unpickle `code`."""
    _unpickled(code)


def _run(
    code: bytes,
    scenario: tuple[Any, ...],
    n: int,
    seed: int,
    options: tuple[Any, ...],
    start: int,
    stop: int,
) -> tuple[Chunk, float]:
    source_class, shared, estimators = _unpickled(code)
    cell = Cell(source_class(shared, *scenario), n, seed)
    return Task(Job(cell, estimators, *options), start, stop).run()


def _pickled(code: object) -> bytes:
    """`code` as bytes that a process without the user's files can load."""
    import cloudpickle

    already = cloudpickle.list_registry_pickle_by_value()
    own = [sys.modules[name] for name in ObjectGraph(code).modules - already if name in sys.modules]
    # If a user's module holds something that cannot be pickled, the worker must import it.
    with ExitStack() as registered, suppress(TypeError, pickle.PicklingError):
        for module in own:
            cloudpickle.register_pickle_by_value(module)
            registered.callback(cloudpickle.unregister_pickle_by_value, module)
        return bytes(cloudpickle.dumps(code))
    return bytes(cloudpickle.dumps(code))


@lru_cache(maxsize=8)
def _unpickled(code: bytes) -> Any:
    """Kept from task to task, so that a worker traces each model once."""
    return pickle.loads(code)
