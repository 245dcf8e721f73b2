import os
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import numpy as np
import pandas as pd
import psutil
import pytest
from threadpoolctl import threadpool_info

import mlesim
from mlesim.simulation.execution import executors
from mlesim.simulation.study_file import run_study_file

OWN = np.random.default_rng(1)


def run(**options):
    estimators = {
        "mle": "mle",
        "noisy": lambda x: {"scale": x.mean() + OWN.normal()},
        "batch": mlesim.batched(lambda x: {"scale": x.mean(axis=1) + len(x)}),
    }
    theta = mlesim.grid(shape=[1, 2], scale=3)
    return mlesim.simulate(
        "weibull", theta, n=[20, 500], replicates=400, estimators=estimators, **options
    )


def assert_same(one, other):
    pd.testing.assert_frame_equal(one.estimates, other.estimates, check_exact=True)
    pd.testing.assert_frame_equal(one.performance(), other.performance(), check_exact=True)


@pytest.fixture(scope="module")
def alone():
    return run(workers=1)


@pytest.mark.parametrize("family", ["gamma", "weibull"])
def test_threads_give_the_same_bits(family):
    options = {"n": [10, 100, 70_000], "replicates": 12}
    for more in (options, {"n": 30, "replicates": 30_000}):
        one, two = (
            mlesim.simulate(family, {"shape": 2, "scale": 3}, workers=w, **more) for w in (1, 3)
        )
        assert_same(one, two)


@pytest.mark.parametrize(
    "pool", [ThreadPoolExecutor, lambda size: ProcessPoolExecutor(size, get_context("spawn"))]
)
def test_any_executor_gives_the_same_bits(pool, alone):
    with pool(2) as executor:
        assert_same(run(executor=executor), alone)


def test_a_slow_lambda_moves_to_other_processes():
    parent = os.getpid()
    slow_here = [True]

    def estimator(x):
        if os.getpid() == parent and slow_here:
            time.sleep(0.02)
        return {"mu": x.mean() + OWN.normal(), "sigma": os.getpid() == parent}

    options = {"n": 5, "replicates": 3000, "estimators": {"a": lambda x: estimator(x)}}
    shared = mlesim.simulate("normal", {"mu": 0, "sigma": 1}, workers=2, **options).estimates
    assert shared.query("parameter == 'sigma'").estimate.mean() < 0.01
    slow_here.clear()
    single = mlesim.simulate("normal", {"mu": 0, "sigma": 1}, workers=1, **options).estimates
    assert shared.estimate[::2].tolist() == single.estimate[::2].tolist()


def test_what_cannot_be_pickled_runs_here(monkeypatch):
    monkeypatch.setattr(executors, "_START_SECONDS", 0.01)
    lock = threading.Lock()

    def locked(x):
        with lock:
            time.sleep(0.01)
            return x.mean()

    with pytest.warns(UserWarning, match="one core"):
        study = mlesim.simulate(
            "poisson", {"rate": 2}, n=5, replicates=70, estimators={"a": locked}, workers=2
        )
    assert (study.estimates.status == "ok").all()


def test_one_worker_means_one_thread_of_blas():
    def threads(x):
        return max((pool["num_threads"] for pool in threadpool_info()), default=1)

    before = threadpool_info()
    options = {"n": 5, "replicates": 2, "estimators": {"a": threads}, "workers": 1}
    assert mlesim.simulate("poisson", {"rate": 2}, **options).estimates.estimate.tolist() == [1, 1]
    assert threadpool_info() == before


def test_progress_rises_to_its_total():
    seen = []
    run(workers=1, progress=lambda done, total, text: seen.append(done / total))
    assert seen == sorted(seen) and seen[0] < 0.1 and seen[-1] == 1


def test_dask_survives_a_killed_worker_with_the_same_bits(alone, tmp_path):
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with (
        distributed.LocalCluster(n_workers=2, **local) as cluster,
        distributed.Client(cluster) as client,
    ):
        victims = list(client.run(os.getpid).values())[:1]

        def kill(done, total, text):
            if victims and done > total / 100:
                psutil.Process(victims.pop()).kill()

        assert_same(run(executor=client, progress=kill), alone)
        assert not victims

        (tmp_path / "dask_helper.py").write_text("SHIFT = 5")
        (tmp_path / "my.py").write_text(
            "import dask_helper\ndef fit(x):\n    return x.mean() + dask_helper.SHIFT"
        )
        (tmp_path / "study.toml").write_text(
            'model = "poisson"\nn = 5\nreplicates = 40\ntheta.rate = 2\nestimators.a = "my.py:fit"'
        )
        remote = run_study_file(tmp_path / "study.toml", scheduler=cluster.scheduler_address)
    assert remote.estimates.estimate[7] == remote.sample(replicate=7).mean() + 5
