"""The places where tasks run: this thread, a pool of threads, processes, or a user's executor."""

from __future__ import annotations

import math
import os
import signal
import sys
import threading
import time
import warnings
from collections.abc import Hashable
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Any, ClassVar

from mlesim.errors import InputError
from mlesim.simulation.estimates import Chunk
from mlesim.simulation.execution.jobs import Job, packed, timed_elsewhere, unpacked

Task = Future[tuple[Chunk, float]]

_IDLE_SECONDS = 120
_LOADING_SECONDS = 0.02
_RECOUNT_SECONDS = 2.0


class Crew:
    """The calling thread alone. Other executors add helpers to it."""

    #: Whether the calling thread takes a task when no helper has room for it.
    works_here = True

    def size(self) -> int:
        """How many tasks run at once."""
        return 1

    def room(self, job: Job, long_run: bool) -> int:
        """How many tasks of this job the helpers should be holding."""
        return 0

    def submit(self, job: Job, start: int, stop: int) -> Task:
        raise NotImplementedError

    def close(self, abandoned: bool) -> None:
        pass


class Threads(Crew):
    works_here = False

    def __init__(self, workers: int) -> None:
        self._workers = workers
        self._pool = ThreadPoolExecutor(workers, thread_name_prefix="mlesim")

    def size(self) -> int:
        return self._workers

    def room(self, job: Job, long_run: bool) -> int:
        return self._workers + 1

    def submit(self, job: Job, start: int, stop: int) -> Task:
        return self._pool.submit(job.timed, start, stop)

    def close(self, abandoned: bool) -> None:
        self._pool.shutdown(cancel_futures=True)


class _Remote(Crew):
    """Sends bytes to a module-level function, which every kind of executor can take."""

    _executor: Any = None

    def __init__(self) -> None:
        self._codes: dict[Hashable, tuple[bytes, Job]] = {}

    def _code(self, job: Job) -> bytes:
        key = id(job.cell.model), *((name, id(e)) for name, e in job.estimators.items())
        if key not in self._codes:  # The job is kept so that its ids stay its own.
            self._codes[key] = packed((job.cell.model, dict(job.estimators))), job
        return self._codes[key][0]

    def submit(self, job: Job, start: int, stop: int) -> Task:
        cell = job.cell
        settings = cell.theta, cell.n, cell.seed, job.level, job.at_truth, job.score_units
        task: Task = self._executor.submit(timed_elsewhere, self._code(job), settings, start, stop)
        return task


class Processes(_Remote):
    """Helpers beside the calling thread, which works on while they start: no run waits for them."""

    #: When helpers last stood ready. They are kept for the next call.
    _ready_at = -math.inf
    #: The pool that no study is using, under what its helpers inherited. It is mlesim's own, as
    #: loky's reusable one may be the user's too.
    _idle: ClassVar[dict[Hashable, Any]] = {}
    _idle_lock = threading.Lock()

    def __init__(self, workers: int) -> None:
        super().__init__()
        self._helpers = workers - 1
        self._trial: Future[None] | None = None
        self._failed = False

    @staticmethod
    def are_warm() -> bool:
        return time.monotonic() < Processes._ready_at + _IDLE_SECONDS

    def size(self) -> int:
        return 1 if self._failed else self._helpers + 1

    def room(self, job: Job, long_run: bool) -> int:
        if self._failed or not long_run:
            return 0
        try:
            code = self._code(job)
            if self._trial is None:
                self._start()
                self._trial = self._executor.submit(_try_loading, code)
                wait([self._trial], timeout=_LOADING_SECONDS * self.are_warm())
            if not self._trial.done():
                return 0
            self._trial.result()
        except Exception as error:
            self._failed = True
            if job.holds_gil:
                warnings.warn(
                    f"The work runs on one core, as it cannot go to other processes: {error!r}",
                    stacklevel=2,
                )
            return 0
        Processes._ready_at = time.monotonic()
        return 2 * self._helpers  # One each in hand, for while the calling thread is busy.

    def _start(self) -> None:
        from loky import ProcessPoolExecutor

        # Helpers are replaced if what they inherited has changed.
        self._inherited = self._helpers, os.getpid(), os.getcwd(), *sys.path, *_environment()
        with Processes._idle_lock:
            self._executor = Processes._idle.pop(self._inherited, None)
        if self._executor is not None:
            with suppress(BrokenExecutor):  # A helper may have been killed while it was idle.
                self._executor.submit(int)
                return
        self._executor = ProcessPoolExecutor(
            self._helpers, timeout=_IDLE_SECONDS, initializer=_follow_parent, initargs=[os.getpid()]
        )

    def close(self, abandoned: bool) -> None:
        if self._executor is None:
            return
        if abandoned:
            self._executor.shutdown(kill_workers=True)
            Processes._ready_at = -math.inf
            return
        with Processes._idle_lock:
            while Processes._idle:
                Processes._idle.popitem()[1].shutdown(wait=False)
            Processes._idle[self._inherited] = self._executor


class Lent(_Remote):
    """A user's executor or Dask client, which stays theirs to shut down."""

    works_here = False

    def __init__(self, executor: Any, workers: int) -> None:
        super().__init__()
        self._client = executor if hasattr(executor, "get_executor") else None
        if self._client is None and not isinstance(executor, Executor):
            raise InputError(
                f"executor must be a concurrent.futures.Executor or a Dask Client, not "
                f"{executor!r}. For a number of cores, use workers=."
            )
        self._executor = executor.get_executor(pure=False) if self._client else executor
        self._size = int(getattr(executor, "_max_workers", workers))
        self._counted = -float("inf")

    def size(self) -> int:
        if self._client is not None and time.monotonic() > self._counted + _RECOUNT_SECONDS:
            self._size = max(sum(self._client.nthreads().values()), 1)  # Workers come and go.
            self._counted = time.monotonic()
        return self._size

    def room(self, job: Job, long_run: bool) -> int:
        return 2 * self.size()

    def submit(self, job: Job, start: int, stop: int) -> Task:
        if isinstance(self._executor, ThreadPoolExecutor):
            return self._executor.submit(job.timed, start, stop)
        try:
            self._code(job)
        except Exception as error:
            raise InputError(
                f"The model or an estimator cannot be sent to the executor: {error}. Open files, "
                "locks and connections inside the function that uses them."
            ) from error
        return super().submit(job, start, stop)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def _environment() -> list[tuple[str, str]]:
    """The environment, without the variable that pytest rewrites for each test."""
    return [item for item in os.environ.items() if item[0] != "PYTEST_CURRENT_TEST"]


def _try_loading(code: bytes) -> None:
    unpacked(code)


def _follow_parent(parent: int) -> None:
    """Leave Ctrl-C to the parent, and end with it even if it is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with, args=[parent], daemon=True).start()


def _end_with(pid: int) -> None:
    """`os.getppid` would not do: on Windows it stays the same when the parent dies."""
    import psutil

    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(pid)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.5)
    os._exit(1)


def lost_its_process(error: BaseException | None) -> bool:
    """Whether a task failed because the process that ran it ended. Dask has its own error."""
    return isinstance(error, BrokenExecutor) or type(error).__name__ == "KilledWorker"
