"""Where tasks run: the calling thread, threads, processes, or a user's executor."""

from __future__ import annotations

import math
import os
import signal
import sys
import threading
import time
import warnings
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, ClassVar

from mlesim.errors import InputError
from mlesim.simulation.estimates import Chunk
from mlesim.simulation.execution.jobs import Job, Task
from mlesim.simulation.execution.pickling import TaskPickler, load

TaskFuture = Future[tuple[Chunk, float]]

#: A new worker process imports NumPy, SciPy and mlesim, which takes about this long.
_START_SECONDS = 1.0
#: One that is already running has only to load and compile the model.
_LOAD_SECONDS = 0.1
#: Worker processes are kept this long for a later call.
_IDLE_SECONDS = 120


class TaskExecutor(ABC):
    #: How many tasks run at once.
    workers = 1

    @property
    def capacity(self) -> int:
        """How many tasks to submit ahead: a spare one each, so that no worker waits for work."""
        return 2 * self.workers

    @abstractmethod
    def submit(self, task: Task) -> TaskFuture: ...


class CallingThread(TaskExecutor):
    capacity = 1

    def submit(self, task: Task) -> TaskFuture:
        future: TaskFuture = Future()
        future.set_result(task.run())
        return future


class Threads(TaskExecutor):
    def __init__(self, workers: int) -> None:
        self.workers = workers
        self._pool = ThreadPoolExecutor(workers, thread_name_prefix="mlesim")

    def submit(self, task: Task) -> TaskFuture:
        return self._pool.submit(task.run)

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)


class Processes(TaskExecutor):
    """A pool of mlesim's own, since loky's reusable pool may be the user's too."""

    #: The pool that no study is using, and when it was last used, by what its workers inherited.
    _idle: ClassVar[dict[Hashable, tuple[Any, float]]] = {}
    _idle_lock = threading.Lock()

    def __init__(self, workers: int) -> None:
        self.workers = workers
        #: False once the code has failed to pickle, or to load in a worker.
        self.usable = True
        self._pickler = TaskPickler()
        self._pool: Any = None
        self._loading: Future[None] | None = None

    @property
    def ready(self) -> bool:
        return self._loading is not None and self._loading.done()

    @property
    def start_seconds(self) -> float:
        """About how long a task that was submitted now would wait for a worker."""
        if self.ready:
            return 0.0
        idle = self._idle.get(self._inherited())
        running = idle is not None and time.monotonic() < idle[1] + _IDLE_SECONDS
        return _LOAD_SECONDS if running else _START_SECONDS

    def start(self, jobs: Iterable[Job], *, wait: bool) -> bool:
        """Start the workers, and say whether they can be used as far as is known yet."""
        jobs = list(jobs)
        try:
            codes = [self._pickler.code(job) for job in jobs]
            if self._loading is None:
                self._open_pool()
                self._loading = self._pool.submit(load, codes[0])
            if wait:
                self._loading.result()
        except Exception as error:
            self.usable = False
            if not all(job.compiled for job in jobs):
                warnings.warn(
                    f"The work runs on one core, as it cannot go to other processes: {error!r}",
                    stacklevel=2,
                )
        return self.usable

    def submit(self, task: Task) -> TaskFuture:
        future: TaskFuture = self._pool.submit(*self._pickler.call(task))
        return future

    def close(self, *, kill: bool) -> None:
        if self._pool is None:
            return
        if kill:
            self._pool.shutdown(kill_workers=True)
            return
        with self._idle_lock:
            while self._idle:
                self._idle.popitem()[1][0].shutdown(wait=False)
            self._idle[self._pool_key] = self._pool, time.monotonic()

    def _inherited(self) -> Hashable:
        """Idle workers are reused only if this is unchanged. pytest sets a variable per test."""
        environment = [item for item in os.environ.items() if item[0] != "PYTEST_CURRENT_TEST"]
        return self.workers, os.getpid(), os.getcwd(), *sys.path, *environment

    def _open_pool(self) -> None:
        from loky import ProcessPoolExecutor

        self._pool_key = self._inherited()
        with self._idle_lock:
            self._pool, _ = self._idle.pop(self._pool_key, (None, 0.0))
        if self._pool is not None:
            with suppress(BrokenExecutor):  # A worker may have been killed while it was idle.
                self._pool.submit(int)
                return
        self._pool = ProcessPoolExecutor(
            self.workers, timeout=_IDLE_SECONDS, initializer=_follow_parent, initargs=[os.getpid()]
        )


class UserExecutor(TaskExecutor):
    """A user's executor or Dask client, which stays theirs to shut down."""

    def __init__(self, executor: Any, workers: int) -> None:
        self._client = executor if hasattr(executor, "get_executor") else None
        if self._client is None and not isinstance(executor, Executor):
            raise InputError(
                f"executor must be a concurrent.futures.Executor or a Dask Client, not "
                f"{executor!r}. For a number of cores, use workers=."
            )
        self._executor = executor.get_executor(pure=False) if self._client else executor
        self._pickler = TaskPickler()
        self.workers = int(getattr(executor, "_max_workers", workers))
        self._counted_at = -math.inf

    @property
    def capacity(self) -> int:
        # A cluster's workers come and go, but to count them takes a request to its scheduler.
        if self._client is not None and time.monotonic() > self._counted_at + _START_SECONDS:
            self.workers = max(sum(self._client.nthreads().values()), 1)
            self._counted_at = time.monotonic()
        return super().capacity

    def submit(self, task: Task) -> TaskFuture:
        if isinstance(self._executor, ThreadPoolExecutor):
            return self._executor.submit(task.run)
        try:
            call = self._pickler.call(task)
        except Exception as error:
            raise InputError(
                f"The model or an estimator cannot be sent to the executor: {error}. Open files, "
                "locks and connections inside the function that uses them."
            ) from error
        future: TaskFuture = self._executor.submit(*call)
        return future


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def _follow_parent(parent: int) -> None:
    """Leave Ctrl-C to the parent, and end with it even if it is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with, args=[parent], daemon=True).start()


def _end_with(pid: int) -> None:
    """Exit when process `pid` does. On Windows, `os.getppid` would not show that."""
    import psutil

    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(pid)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.5)
    os._exit(1)


def is_worker_death(error: BaseException | None) -> bool:
    """Whether a task failed because the process that ran it ended. Dask has its own error."""
    return isinstance(error, BrokenExecutor) or type(error).__name__ == "KilledWorker"
