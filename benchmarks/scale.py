"""How time and memory grow with a study's size: python benchmarks/scale.py

Each size runs in a process of its own, so that its peak memory is its own.
"""

import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import pandas as pd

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


if __name__ == "__main__":
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        rows = [pool.submit(measure_size, *case).result() for case in SIZES]
    print(pd.DataFrame(rows).round(1).to_string(index=False))
