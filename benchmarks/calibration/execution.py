"""Performs runs side by side, and keeps their results in a file of JSON lines.

A run that passes its limit is stopped with its process, even inside machine code. A process keeps
its compiled models, so only a model's first run there pays for compiling. This needs `fork`, which
Windows lacks.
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
    waiting, running, idle = deque(range(len(runs))), {}, []
    while waiting or running:
        while waiting and len(running) < workers:
            if not idle:
                ours, theirs = context.Pipe()
                idle.append((ours, context.Process(target=_serve, args=(runs, cpu_limit, theirs))))
                idle[0][1].daemon = True
                idle[0][1].start()
                theirs.close()
            (connection, process), index = idle.pop(), waiting.popleft()
            connection.send(index)
            running[connection] = runs[index], process
        for connection in wait(list(running)):
            run, process = running.pop(connection)
            try:
                result = connection.recv()
                idle.append((connection, process))
            except EOFError:
                process.join()
                result = _without_answer(process.exitcode, cpu_limit)
            yield run.label | result


def _serve(runs: Sequence[Run], cpu_limit: float, connection: Connection) -> None:
    threadpool_limits(1)
    while True:
        run = runs[connection.recv()]
        signal.setitimer(signal.ITIMER_PROF, cpu_limit)  # Its signal ends the process.
        start = time.process_time()
        try:
            result = {"outcome": "finished", **run.perform()}
        except Exception:
            result = {"outcome": "error", "error": traceback.format_exc()}
        connection.send(result | {"seconds": round(time.process_time() - start, 2)})


def _without_answer(exit_code: int, cpu_limit: float) -> Row:
    if exit_code == -signal.SIGPROF:
        return {"outcome": "timeout", "seconds": cpu_limit}
    return {"outcome": "error", "error": f"The process ended with the code {exit_code}."}
