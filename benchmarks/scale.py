"""How time and memory grow with a study's size, and what a second core gives.

    python benchmarks/scale.py [size] [cores] [table]

Each size runs in a process of its own, so that its peak memory is its own. `cores` compares wall
times, so it needs an idle machine.
"""

import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pandas as pd
from scipy import stats

import mlesim

WEIBULL = {"shape": 1.5, "scale": 2}
SIZES = [
    (1000, 10**5, False),
    (1000, 10**6, False),
    (1000, 10**6, True),
    (10**6, 1000, False),
    (10, 10**6, False),
]


def measure_size(n, replicates, stored):
    mlesim.simulate("weibull", WEIBULL, n=100, replicates=10).estimates  # noqa: B018
    began = time.process_time()
    with tempfile.TemporaryDirectory() as folder:
        store = folder if stored else None
        study = mlesim.simulate(
            "weibull", WEIBULL, n=n, replicates=replicates, workers=1, store=store
        )
        assert len(study.estimates) == 2 * replicates
    seconds = time.process_time() - began
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return {
        "n": n,
        "replicates": replicates,
        "store": stored,
        "CPU s": seconds,
        "ns an observation": 1e9 * seconds / (n * replicates),
        "peak MB": peak / (1e6 if sys.platform == "darwin" else 1e3),
    }


def size():
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        rows = [pool.submit(measure_size, *case).result() for case in SIZES]
    print(pd.DataFrame(rows).round(1).to_string(index=False))


def cores():
    scipy_fit = {"scipy": lambda x: stats.weibull_min.fit(x, floc=0)[::2]}
    for label, options in [
        ("compiled", {"replicates": 10**6}),
        (
            "Python estimator, helpers' start included",
            {"replicates": 4000, "estimators": scipy_fit},
        ),
    ]:
        mlesim.simulate("weibull", WEIBULL, n=100, **options | {"replicates": 10}, workers=1)
        seconds = []
        for workers in (1, 2):
            began = time.perf_counter()
            mlesim.simulate("weibull", WEIBULL, n=100, workers=workers, **options).estimates  # noqa: B018
            seconds.append(time.perf_counter() - began)
        one, two = seconds
        print(f"{label}: {one:.1f} s on one core, {two:.1f} s on two, {one / two:.2f} times")


def table():
    rows, rng = np.arange(10**7), np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "replicate": rows // 4,
            "method": pd.Index(list("abcd")).take(rows % 4),
            "b": rng.normal(size=len(rows)),
            "se": rng.uniform(0.5, 1.5, size=len(rows)),
        }
    )
    began = time.process_time()
    mlesim.performance(frame, estimate="b", se="se", true=0.1, by="method")
    print(f"performance of ten million rows: {time.process_time() - began:.1f} CPU s")


if __name__ == "__main__":
    parts = {"size": size, "cores": cores, "table": table}
    for name in sys.argv[1:] or parts:
        parts[name]()
