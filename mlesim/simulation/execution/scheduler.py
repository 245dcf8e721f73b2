"""Cut ranges of replicates into tasks, and keep every worker busy with them.

No result depends on how the ranges are cut, so the cuts are free to follow the clock.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Hashable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, wait
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from mlesim.arrays import Floats
from mlesim.errors import InputError, whole_number
from mlesim.simulation.cell import Cell
from mlesim.simulation.estimates import Chunk
from mlesim.simulation.estimators import Estimator
from mlesim.simulation.execution.executors import (
    Crew,
    Lent,
    Processes,
    Task,
    Threads,
    lost_its_process,
    usable_cores,
)
from mlesim.simulation.execution.jobs import Job, inside_a_task
from mlesim.simulation.execution.progress import Progress

# A task holds its samples at once (8 MB a column), and should end soon enough to be stored.
_MOST_OBSERVATIONS = 2**20
_MOST_REPLICATES = 2**14
_TASK_SECONDS = 0.4
_TOO_SLOW_SECONDS = 2.0
_FASTEST_GROWTH = 8
# Below these, the fitter's fixed cost outweighs what a second core saves.
_SMALLEST_SHARE = 2**17
_SHORTEST_SECONDS = 0.02
# A helper process needs about a second of imports. The first tasks are too short to judge a run's
# length by, and the very first pays for imports and compiling.
_LONG_RUN_SECONDS = 0.5
_TELLING_SECONDS = 0.1
_WARM_UP_SECONDS = 1.0
# Threads take turns at the fitter's own Python, and lose a fifth to that on two cores. Processes
# do not, and earn their start in this much work.
_LONG_FOR_THREADS_SECONDS = 3.0
#: Helpers that are already running are worth a run this many times as short.
_WARM_DISCOUNT = 10


class ReplicateRange(NamedTuple):
    """The replicates of a job from `start` up to, but without, `stop`."""

    job: Job
    start: int
    stop: int


@dataclass
class _Pace:
    """How many replicates of one kind of job make a task, and what each took last."""

    size: int
    seconds: float = 0.0

    def record(self, count: int, seconds: float) -> None:
        self.seconds = seconds / count
        fitting = count * _TASK_SECONDS / max(seconds, 1e-9)
        # Shrinking whenever a task ran long would never end where its fixed cost is high.
        floor = 1 if seconds > _TOO_SLOW_SECONDS else self.size
        self.size = max(floor, int(min(fitting, count * _FASTEST_GROWTH)))


class Scheduler:
    def __init__(
        self, workers: int | None = None, executor: Any = None, progress: Progress | None = None
    ) -> None:
        if workers is None:
            workers = 1 if inside_a_task() else usable_cores()
        self.workers = whole_number("workers", workers)
        self._progress = progress
        self._lent = None if executor is None else Lent(executor, self.workers)
        self._crews: dict[type, Crew] = {}
        self._paces: dict[Hashable, _Pace] = {}
        self._running: dict[Task, ReplicateRange] = {}
        self._spent: float | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        abandoned = bool(self._running)
        if self._lent is not None:
            for task in self._running:
                task.cancel()
        for crew in self._crews.values():
            crew.close(abandoned)
        self._crews.clear()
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
        return Chunk.join([chunk for _, chunk in self.stream([ReplicateRange(job, start, stop)])])

    def stream(self, spans: Sequence[ReplicateRange]) -> Iterator[tuple[Job, Chunk]]:
        """The results of `spans`, piece by piece as they finish."""
        try:
            yield from self._stream(spans)
        except Exception as error:
            if not (lost_its_process(error) and self._running):
                raise
            raise InputError(_process_ended(list(self._running.values()))) from error

    def _stream(self, spans: Sequence[ReplicateRange]) -> Iterator[tuple[Job, Chunk]]:
        waiting = deque(span for span in spans if span.stop > span.start)
        total = unsent = sum((stop - start) * job.cell.n for job, start, stop in waiting)
        crew, done = self._crew(waiting, total), 0
        running = self._running = {}
        while waiting or running:
            finished = []
            if (
                waiting
                and isinstance(crew, Threads)
                and self._outgrows_threads(waiting[0].job, unsent)
            ):
                crew = self._hired(Processes)
            while waiting and len(running) < self._room(crew, waiting[0].job, unsent):
                job, start, stop = self._cut(waiting, unsent, crew)
                unsent -= (stop - start) * job.cell.n
                running[crew.submit(job, start, stop)] = ReplicateRange(job, start, stop)
            if waiting and crew.works_here:
                job, start, stop = self._cut(waiting, unsent, crew)
                unsent -= (stop - start) * job.cell.n
                finished.append((job, *job.timed(start, stop)))
            elif running:
                wait(running, return_when=FIRST_COMPLETED)
            for job, chunk, seconds in self._collect(finished):
                self._pace(job).record(chunk.count, seconds)
                first = max(seconds - _WARM_UP_SECONDS, 0)
                self._spent = first if self._spent is None else self._spent + seconds
                done += chunk.count * job.cell.n
                yield job, chunk
                if self._progress is not None:
                    self._progress(done, total, f"n = {job.cell.n:,}")

    def _collect(
        self, finished: list[tuple[Job, Chunk, float]]
    ) -> Iterator[tuple[Job, Chunk, float]]:
        yield from finished
        done = [task for task in self._running if task.done()]
        # Results come before errors, so that they are stored.
        for task in sorted(done, key=lambda task: task.exception() is not None):
            chunk, seconds = task.result()
            yield self._running.pop(task).job, chunk, seconds

    def _crew(self, spans: Sequence[ReplicateRange], observations: int) -> Crew:
        if self._lent is not None:
            return self._lent
        if self.workers == 1:
            return Crew()
        kind = Processes if any(span.job.holds_gil for span in spans) else Threads
        if kind is Threads and observations < 2 * _SMALLEST_SHARE:
            return Crew()
        return self._hired(kind)

    def _hired(self, kind: type[Threads | Processes]) -> Crew:
        if kind not in self._crews:
            self._crews[kind] = kind(self.workers)
        return self._crews[kind]

    def _outgrows_threads(self, job: Job, unsent: int) -> bool:
        worth = _LONG_FOR_THREADS_SECONDS / (3 if Processes.are_warm() else 1)
        is_long = (self._spent or 0.0) > 4 * _TELLING_SECONDS or Processes.are_warm()
        is_long &= self._seconds_left(job, unsent) > worth
        return is_long and self._hired(Processes).room(job, True) > 0

    def _room(self, crew: Crew, job: Job, unsent: int) -> int:
        # Time already spent says that more is likely to follow, as in a verification.
        haste = _WARM_DISCOUNT if Processes.are_warm() else 1
        spent, left = (self._spent or 0.0) * haste, self._seconds_left(job, unsent)
        is_long = spent > _TELLING_SECONDS and spent + left * haste > _LONG_RUN_SECONDS
        return crew.room(job, is_long and left > _SHORTEST_SECONDS)

    def _seconds_left(self, job: Job, unsent: int) -> float:
        return self._pace(job).seconds * unsent / job.cell.n

    def _pace(self, job: Job) -> _Pace:
        key = job.cell.n, *job.estimators
        if key not in self._paces:
            first = 2 if job.holds_gil else max(_SMALLEST_SHARE // max(job.cell.n, 64), 1)
            self._paces[key] = _Pace(first)
        return self._paces[key]

    def _cut(self, waiting: deque[ReplicateRange], unsent: int, crew: Crew) -> ReplicateRange:
        """Take the next task off the front of `waiting`."""
        job, start, stop = waiting.popleft()
        pace, n, block = self._pace(job), job.cell.n, job.cell.block
        size = min(pace.size, _MOST_REPLICATES, _MOST_OBSERVATIONS // n)
        if crew.size() > 1:  # Tasks shorten towards the end, so that all workers end together.
            if job.holds_gil:
                share = unsent / n / (3 * crew.size())
                least = _SHORTEST_SECONDS / pace.seconds if pace.seconds else 1
            else:
                share, least = unsent / n / crew.size(), _SMALLEST_SHARE / n
            size = min(size, math.ceil(max(share, least)))
        end = start + max(size, 1)
        unit = block if size >= block and job.batch == 1 else job.batch  # Few blocks drawn twice.
        end = max(end // unit, start // unit + 1) * unit
        if end < stop:
            waiting.appendleft(ReplicateRange(job, end, stop))
        return ReplicateRange(job, start, min(end, stop))


def _process_ended(spans: Sequence[ReplicateRange]) -> str:
    """What to say when a worker dies with `spans` in hand."""
    job = spans[0].job
    own = [f"{name!r} ({e.label})" for name, e in job.estimators.items() if e.opaque]
    suspect = f"the estimator {' or '.join(own)}" if own else f"the model {job.cell.model.name}"
    in_hand = "; ".join(
        f"{start} to {stop - 1} at n = {job.cell.n}, {job.cell.model.named(job.cell.theta)}"
        for job, start, stop in spans
    )
    return (
        f"A worker process ended while it ran {suspect}. The replicates in hand were {in_hand}. "
        "Look for a crash in compiled code, a call of os._exit, or a lack of memory. A study with "
        "the same seed and the default estimator gives those data with study.sample."
    )
