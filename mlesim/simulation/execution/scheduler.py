"""Choose where a run's replicates are computed, and cut them into tasks that keep workers busy.

No result depends on either, so both may follow the clock.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Generator, Hashable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, wait
from dataclasses import dataclass
from typing import Any, Self

from mlesim.arrays import Floats
from mlesim.errors import InputError, whole_number
from mlesim.simulation.cell import Cell
from mlesim.simulation.estimates import Chunk
from mlesim.simulation.estimators import Estimator
from mlesim.simulation.execution.executors import (
    CallingThread,
    Processes,
    TaskExecutor,
    TaskFuture,
    Threads,
    UserExecutor,
    is_worker_death,
    usable_cores,
)
from mlesim.simulation.execution.jobs import Job, Task
from mlesim.simulation.execution.progress import Progress
from mlesim.thread_limits import inside_a_task

#: A task holds all its samples at once, and this many observations take 8 MB a column.
_MAX_TASK_OBSERVATIONS = 2**20
#: However small a sample is, fitting it takes the memory and time of about this many observations.
_MIN_EFFECTIVE_N = 64
#: A task should end well within the second that passes between saves to a store.
_TASK_SECONDS = 0.4
#: A task may be this many times larger than the last, and as many times off its target.
_SIZE_RATIO = 8
#: The share of a compiled fit that is the optimiser's Python, which threads cannot run at once.
#: Two threads were measured to take a fifth longer than two processes: 0.2 + 0.8 / 2 against 0.5.
_COMPILED_SERIAL_SHARE = 0.2

# In a smaller task, fixed costs outweigh what another core saves, and spoil a timing.
_MIN_COMPILED_OBSERVATIONS = _MAX_TASK_OBSERVATIONS // _SIZE_RATIO
_MIN_TASK_SECONDS = _TASK_SECONDS / _SIZE_RATIO

_Finished = tuple[Task, Chunk]


@dataclass
class _TaskSize:
    """The replicates in the next task of one kind, from the time that the last task took."""

    replicates: int
    seconds_each: float = math.inf

    def update(self, replicates: int, seconds: float) -> None:
        self.seconds_each = max(seconds, 1e-9) / replicates
        wanted = int(min(_TASK_SECONDS / self.seconds_each, replicates * _SIZE_RATIO))
        # A task's fixed cost alone may exceed the target, so only a far longer task shrinks.
        too_long = seconds > _TASK_SECONDS * _SIZE_RATIO
        self.replicates = max(wanted, 1 if too_long else self.replicates)


class _Queue:
    """The replicates of a run that no task has taken yet."""

    def __init__(self, ranges: Sequence[Task]) -> None:
        self.ranges = deque(task for task in ranges if task.replicates > 0)
        self.replicates = sum(task.replicates for task in self.ranges)
        self.observations = sum(task.observations for task in self.ranges)

    def take(self, replicates: int) -> Task:
        """About this many from the first range. Whole blocks, if possible, are drawn only once."""
        job, start, stop = self.ranges.popleft()
        whole_blocks = replicates >= job.cell.block and job.batch == 1
        unit = job.cell.block if whole_blocks else job.batch
        end = max((start + replicates) // unit, start // unit + 1) * unit
        if end < stop:
            self.ranges.appendleft(Task(job, end, stop))
        task = Task(job, start, min(end, stop))
        self.replicates -= task.replicates
        self.observations -= task.observations
        return task


class Scheduler:
    """One public call has one scheduler, which may serve many runs, as in `verify`."""

    def __init__(
        self, workers: int | None = None, executor: Any = None, progress: Progress | None = None
    ) -> None:
        if workers is None:
            workers = 1 if inside_a_task() else usable_cores()
        self.workers = whole_number("workers", workers)
        self._progress = progress
        self._given = None if executor is None else UserExecutor(executor, self.workers)
        # Neither starts a thread or a process until it is used.
        self._threads, self._processes = Threads(self.workers), Processes(self.workers)
        self._sizes: dict[Hashable, _TaskSize] = {}
        self._running: dict[TaskFuture, Task] = {}
        #: The time that runs of Python code have taken in the calling thread.
        self._serial_seconds = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        for future in self._running if self._given else ():
            future.cancel()
        self._threads.close()
        self._processes.close(kill=bool(self._running))
        self._threads, self._processes = Threads(self.workers), Processes(self.workers)
        self._running = {}

    def run(
        self,
        cell: Cell,
        estimators: Mapping[str, Estimator],
        start: int,
        stop: int,
        level: float,
        score_units: Floats | None = None,
    ) -> Chunk:
        """One range of replicates, with their log-likelihoods and scores at the true theta."""
        job = Job(cell, estimators, level, True, score_units)
        return Chunk.join([chunk for _, chunk in self.stream([Task(job, start, stop)])])

    def stream(self, ranges: Sequence[Task]) -> Iterator[tuple[Job, Chunk]]:
        """One run: the results of `ranges`, piece by piece as they finish."""
        queue, self._running = _Queue(ranges), {}
        done, total = 0, queue.observations
        try:
            for task, chunk in self._compute(queue):
                yield task.job, chunk
                done += task.observations
                if self._progress is not None:
                    self._progress(done, total, f"n = {task.job.cell.n:,}")
        except Exception as error:
            if not (is_worker_death(error) and self._running):
                raise
            raise InputError(_worker_death_message(list(self._running.values()))) from error

    def _compute(self, queue: _Queue) -> Iterator[_Finished]:
        executor, running = (yield from self._choose_executor(queue)), self._running
        while queue.ranges or running:
            while queue.ranges and len(running) < executor.capacity:
                task = queue.take(self._next_size(queue, executor.workers))
                running[executor.submit(task)] = task
            done = wait(running, return_when=FIRST_COMPLETED).done
            # Results come before errors, so that they are stored.
            for future in sorted(done, key=lambda f: (f.exception() is not None, running[f].start)):
                chunk, seconds = future.result()
                task = running.pop(future)
                self._size(task.job).update(task.replicates, seconds)
                yield task, chunk

    # Choosing the executor.

    def _choose_executor(self, queue: _Queue) -> Generator[_Finished, None, TaskExecutor]:
        """Processes if they would repay their start; else threads, if the work is compiled."""
        if self._given or self.workers == 1 or not queue.ranges:
            return self._given or CallingThread()
        jobs = [task.job for task in queue.ranges]
        compiled = all(job.compiled for job in jobs)
        if compiled and queue.observations < 2 * _MIN_COMPILED_OBSERVATIONS:
            return CallingThread()
        local = self._threads if compiled else CallingThread()
        # A pilot leaves cores idle. Compiled work has one only if it is a 64th of the run or less.
        first_tasks = sum(task.replicates / _first_size(task.job) for task in queue.ranges)
        if compiled and first_tasks < _SIZE_RATIO**2:
            return local
        # Many short runs add up. Then the workers start in the background, for the runs to come.
        if self._processes.usable and self._serial_seconds > self._processes.start_seconds:
            self._processes.start(jobs, wait=False)
        if not self._processes.usable:
            return local
        repays = self._processes.ready or (yield from self._pilot(queue, compiled))
        return self._processes if repays and self._processes.start(jobs, wait=True) else local

    def _pilot(self, queue: _Queue, compiled: bool) -> Generator[_Finished, None, bool]:
        """Time the first tasks in the calling thread, and say if processes would repay their start.

        Fixed costs make a timing too long, never too short, so one is enough to rule processes out.
        Compiled work then goes to threads. Python work can only go on here, and so stays timed.
        """
        # With the largest n first, no later replicate should take longer than those timed.
        queue.ranges = deque(sorted(queue.ranges, key=lambda task: -task.job.cell.n))
        saved_share = (_COMPILED_SERIAL_SHARE if compiled else 1) * (1 - 1 / self.workers)
        seconds, replicates = 0.0, 0
        is_first = self._size(queue.ranges[0].job).seconds_each == math.inf
        while queue.ranges:
            job = queue.ranges[0].job
            task = queue.take(_first_size(job) if compiled else self._next_size(queue, 1))
            chunk, took = task.run()
            self._size(job).update(task.replicates, took)
            yield task, chunk
            seconds, replicates = seconds + took, replicates + task.replicates
            # A run that has outlasted its forecast is expected to last as long again.
            left = max(seconds / replicates * queue.replicates, seconds)
            repays = left * saved_share > self._processes.start_seconds
            if compiled and not repays:
                break
            if is_first:  # It paid for imports and compiling.
                seconds, replicates, is_first = 0.0, 0, False
            elif repays and seconds > _MIN_TASK_SECONDS and queue.ranges:
                return True
        self._serial_seconds += 0 if compiled else seconds
        return False

    # Sizing the tasks.

    def _size(self, job: Job) -> _TaskSize:
        key = job.cell.n, *job.estimators
        return self._sizes.setdefault(key, _TaskSize(_first_size(job)))

    def _next_size(self, queue: _Queue, workers: int) -> int:
        job = queue.ranges[0].job
        size, n = self._size(job), job.cell.observations
        most = min(size.replicates, _MAX_TASK_OBSERVATIONS // max(n, _MIN_EFFECTIVE_N))
        if workers > 1:  # Tasks shorten towards the end, so that all workers end together.
            share = queue.observations / n / workers
            if job.compiled:
                most = min(most, math.ceil(max(share, _MIN_COMPILED_OBSERVATIONS / n)))
            else:  # A worker holds two tasks at once.
                most = min(most, math.ceil(max(share / 2, _MIN_TASK_SECONDS / size.seconds_each)))
        # Compiled work on fewer replicates than a source wants together costs as much as on all.
        return max(most, min(job.cell.source.min_block, job.cell.block) if job.compiled else 1)


def _first_size(job: Job) -> int:
    """The replicates in a task before any has been timed. Python code may be very slow."""
    if not job.compiled:
        return 2
    return max(_MIN_COMPILED_OBSERVATIONS // max(job.cell.observations, _MIN_EFFECTIVE_N), 1)


def _worker_death_message(tasks: Sequence[Task]) -> str:
    job = tasks[0].job
    own = [f"{name!r} ({e.label})" for name, e in job.estimators.items() if e.is_user_function]
    suspect = f"the estimator {' or '.join(own)}" if own else f"the model {job.cell.source.name}"
    in_hand = "; ".join(
        f"{start} to {stop - 1} at n = {job.cell.n}, {job.cell.source.label}"
        for job, start, stop in tasks
    )
    return (
        f"A worker process ended while it ran {suspect}. The replicates in hand were {in_hand}. "
        "Look for a crash in compiled code, a call of os._exit, or a lack of memory. A study with "
        "the same seed and the default estimator gives those data with study.sample."
    )
