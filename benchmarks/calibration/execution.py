"""Performs runs side by side, and keeps their results in a file of JSON lines.

Each run has a process of its own, so that it pays for its own compilation as a user's call does,
and can be stopped even inside machine code. This needs `fork`, which Windows lacks.
"""

import json
import multiprocessing
import signal
import time
import traceback
from collections import deque
from collections.abc import Iterator, Sequence
from multiprocessing.connection import Connection, wait
from pathlib import Path

from threadpoolctl import threadpool_limits

from .runs import KEY, Row, Run


def read_rows(path: Path) -> list[Row]:
    return [json.loads(line) for line in path.read_text().splitlines()]


def complete(runs: Sequence[Run], path: Path, workers: int, cpu_limit: float) -> None:
    """Append the results of the runs that the file does not have yet."""
    with path.open("a") as file:
        done = {tuple(row[name] for name in KEY) for row in read_rows(path)}
        left = [run for run in runs if tuple(run.label[name] for name in KEY) not in done]
        for count, row in enumerate(_results(left, workers, cpu_limit), 1):
            print(json.dumps(row), file=file, flush=True)
            which = f"{row['name']}, seed {row['seed']}, {row['method']}"
            print(f"{count}/{len(left)} {which}: {row['outcome']}", flush=True)


def _results(runs: Sequence[Run], workers: int, cpu_limit: float) -> Iterator[Row]:
    context = multiprocessing.get_context("fork")
    waiting, running = deque(runs), {}
    while waiting or running:
        while waiting and len(running) < workers:
            run, (receiver, sender) = waiting.popleft(), context.Pipe(duplex=False)
            process = context.Process(target=_perform, args=(run, cpu_limit, sender), daemon=True)
            process.start()
            sender.close()
            running[receiver] = run, process
        for receiver in wait(list(running)):
            run, process = running.pop(receiver)
            try:
                result = receiver.recv()
            except EOFError:
                result = None
            process.join()
            yield run.label | (result or _without_answer(process.exitcode, cpu_limit))


def _perform(run: Run, cpu_limit: float, sender: Connection) -> None:
    threadpool_limits(1)
    signal.setitimer(signal.ITIMER_PROF, cpu_limit)  # Its signal ends the process.
    start = time.process_time()
    try:
        result = {"outcome": "finished", **run.perform()}
    except Exception:
        result = {"outcome": "error", "error": traceback.format_exc()}
    sender.send(result | {"seconds": round(time.process_time() - start, 2)})


def _without_answer(exit_code: int, cpu_limit: float) -> Row:
    if exit_code == -signal.SIGPROF:
        return {"outcome": "timeout", "seconds": cpu_limit}
    return {"outcome": "error", "error": f"The process ended with the code {exit_code}."}
