"""Where a run goes, on a clock that only the estimator moves, and with no real process."""

from concurrent.futures import Future
from types import SimpleNamespace

import pytest

import mlesim
from mlesim.simulation.cell import ModelCell
from mlesim.simulation.estimators import as_estimator
from mlesim.simulation.execution import executors, jobs
from mlesim.simulation.execution.scheduler import Scheduler

MACHINE = SimpleNamespace()


@pytest.fixture(autouse=True)
def machine(monkeypatch):
    vars(MACHINE).update(seconds=0.0, starts=0, place="caller", calls=[])

    def submit(function, *arguments):
        future, MACHINE.place = Future(), "worker"
        future.set_result(function(*arguments))
        MACHINE.place = "caller"
        return future

    def open_pool(self):
        MACHINE.starts += 1
        self._pool = SimpleNamespace(submit=submit)

    monkeypatch.setattr(jobs, "perf_counter", lambda: MACHINE.seconds)
    monkeypatch.setattr(executors, "_test_machine", MACHINE, raising=False)
    monkeypatch.setattr(executors.Processes, "_idle", {})
    monkeypatch.setattr(executors.Processes, "_open_pool", open_pool)
    monkeypatch.setattr(executors.Processes, "close", lambda self, kill: None)


def costing(seconds):
    def estimator(x):
        machine = executors._test_machine  # A global of this file would be copied by pickling.
        machine.seconds += seconds(x, len(machine.calls))
        machine.calls.append(machine.place)
        return x.mean()

    return estimator


def run(seconds, replicates, theta=None, n=5):
    estimators, theta = {"a": costing(seconds)}, theta or {"rate": 2}
    mlesim.simulate("poisson", theta, n=n, replicates=replicates, estimators=estimators, workers=2)
    return MACHINE.calls


# Two workers save half of the time, so a start of one second is repaid by two seconds of work.
@pytest.mark.parametrize(("replicates", "starts"), [(150, 0), (250, 1)])
def test_processes_start_only_if_they_repay_it(replicates, starts):
    run(lambda x, call: 0.01, replicates)
    assert MACHINE.starts == starts


def test_after_the_pilot_the_caller_runs_no_estimator():
    calls = run(lambda x, call: 0.01, 1000)
    pilot = calls.index("worker")
    assert pilot <= 20 and set(calls[pilot:]) == {"worker"}


def test_a_slow_import_does_not_make_a_short_run_look_long():
    run(lambda x, call: 1.5 if call == 0 else 1e-4, 1000)
    assert MACHINE.starts == 0


def test_the_pilot_times_the_dearest_size():
    calls = run(lambda x, call: 1e-5 * len(x), 400, n=[5, 1000])
    assert calls.count("caller") <= 20


def test_a_run_that_outlasts_its_forecast_goes_to_processes():
    theta = mlesim.grid(rate=[*range(1, 21), 100, 101, 102])
    calls = run(lambda x, call: 0.1 if x.mean() > 50 else 1e-6, 25, theta)
    assert calls.count("worker") == 50


def test_many_short_runs_start_the_processes_once():
    cell = ModelCell(*mlesim.models.poisson.at({"rate": 2}), n=5, seed=0)
    estimators = {"a": as_estimator(costing(lambda x, call: 0.01), cell.model)}
    with Scheduler(2) as scheduler:
        for start in range(0, 300, 30):
            scheduler.run(cell, estimators, start, start + 30, 0.95)
    assert MACHINE.starts == 1 and set(MACHINE.calls[120:]) == {"worker"}


# Processes save a tenth of compiled work on two cores, so they need ten seconds of it.
@pytest.mark.parametrize(("seconds", "starts"), [(8, 0), (12, 1)])
def test_only_a_long_compiled_run_goes_to_processes(seconds, starts, monkeypatch):
    compute, replicates = jobs.Job.compute, 2**17

    def timed(job, start, stop):
        MACHINE.seconds += seconds * (stop - start) / replicates
        return compute(job, start, stop)

    monkeypatch.setattr(jobs.Job, "compute", timed)
    mlesim.simulate("exponential", {"rate": 2}, n=2, replicates=replicates, workers=2)
    assert MACHINE.starts == starts
