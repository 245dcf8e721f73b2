"""A study shares its process with the user's other threads, pools and output."""

import os
import subprocess
import sys
import threading
import time
import warnings
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context
from types import SimpleNamespace

import loky
import pytest
import threadpoolctl

import mlesim
from mlesim import thread_limits
from mlesim.simulation.execution import executors


def run(estimator="mle", **options):
    options = {"n": 5, "replicates": 2, "estimators": {"mine": estimator}, "workers": 1} | options
    return mlesim.simulate("poisson", {"rate": 2}, **options)


def test_other_threads_keep_their_printing_and_warnings(capsys):
    def other_thread():
        print("theirs")
        warnings.warn("shown", stacklevel=1)
        with pytest.raises(RuntimeWarning):  # This suite's filter still holds for them.
            warnings.warn("raised", RuntimeWarning, stacklevel=1)

    def estimator(x):
        pool.submit(other_thread).result()
        print("mine")
        return x.mean()

    with ThreadPoolExecutor(1) as pool, warnings.catch_warnings(record=True) as warned:
        before = list(warnings.filters), warnings.showwarning, sys.stdout
        study = run(estimator)
        assert (warnings.filters, warnings.showwarning, sys.stdout) == before
    assert study.failures().empty
    assert study.remarks().message.tolist() == ["printed: mine"]
    assert capsys.readouterr().out == "theirs\n" * 2
    assert {str(warning.message) for warning in warned} == {"shown"}


def test_openmp_is_limited_and_restored_in_each_thread(monkeypatch):
    class OpenMP(threading.local):
        user_api, num_threads = "openmp", 8

        def set_num_threads(self, count):
            self.num_threads = count

        def info(self, **options):
            return {"user_api": "openmp", "prefix": self.prefix, "num_threads": self.num_threads}

        prefix = filepath = "libgomp"

    library = OpenMP()
    controller = threadpoolctl.ThreadpoolController._from_controllers([library])
    monkeypatch.setattr(thread_limits, "ThreadpoolController", lambda: controller)
    limiter, together = thread_limits._OneThread(), threading.Barrier(2, timeout=30)

    def work(_):
        with limiter.held():
            together.wait()
            inside = library.num_threads
            together.wait()
        return inside, library.num_threads

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(work, range(2))) == [(1, 8), (1, 8)]


def test_a_worker_that_dies_is_explained_and_the_users_pool_lives_on():
    parent, own = os.getpid(), loky.get_reusable_executor(1)

    def crashing(x):
        if os.getpid() != parent:
            os._exit(1)
        time.sleep(0.02)
        return x.mean()

    message = r"estimator 'mine' \(crashing\). The replicates in hand were \d+ to \d+ at n = 5"
    with own:
        with pytest.raises(mlesim.InputError, match=message):
            run(crashing, replicates=5000, workers=2)
        assert own.submit(abs, -1).result() == 1


def test_a_worker_ends_with_its_parent_although_getppid_stays_the_same(monkeypatch):
    ended = threading.Event()
    monkeypatch.setattr(executors, "os", SimpleNamespace(_exit=lambda status: ended.set()))
    with subprocess.Popen([sys.executable, "-Sc", "input()"], stdin=subprocess.PIPE) as parent:
        threading.Thread(target=executors._end_with, args=[parent.pid], daemon=True).start()
        assert not ended.wait(0.1)
        parent.kill()
        assert ended.wait(30)


@pytest.mark.parametrize(
    "call",
    [
        run,
        lambda **more: mlesim.verify("poisson", {"rate": 2}, properties="maximum", **more),
        lambda **more: mlesim.fit("poisson", [1, 3] * 500).check(replicates=200, **more),
    ],
)
def test_progress_true_shows_one_bar(call, capsys):
    call(progress=True)
    shown = capsys.readouterr()
    assert shown.err.count("100%") == 1 and shown.out == ""
    with pytest.raises(mlesim.InputError, match="progress must be"):
        call(progress="yes")


def test_a_notebook_gets_a_bar_without_widgets(monkeypatch):
    shown = []

    def display(output, raw, display_id=None):
        shown.append(output["text/html"])
        return SimpleNamespace(update=display)

    shell = SimpleNamespace(kernel=None)
    monkeypatch.setitem(sys.modules, "IPython", SimpleNamespace(get_ipython=lambda: shell))
    monkeypatch.setitem(sys.modules, "IPython.display", SimpleNamespace(display=display))
    run(progress=True)
    assert shown[0].startswith('<progress value="0.0') and '"1.000"' in shown[-1]


def test_a_death_in_the_users_executor_names_the_replicate():
    with (
        ProcessPoolExecutor(1, get_context("spawn")) as pool,
        pytest.raises(mlesim.InputError, match=r"'mine'.*were 0 to 1 at n = 5, \{'rate': 2"),
    ):
        run(lambda x: os._exit(1), executor=pool)
