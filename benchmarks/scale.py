"""How time and memory grow with a study's size: python benchmarks/scale.py

Each size runs in a process of its own, so that its peak memory is its own.
"""

import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pandas as pd
from calibration.garch import garch

import mlesim

GROUPS = pd.DataFrame({"g": np.arange(10_000) // 10, "x": np.cos(np.arange(10_000))})
MODELS = {
    "Weibull": (mlesim.models.weibull, {"shape": 1.5, "scale": 2}),
    "GARCH": (garch, {"omega": 0.05, "alpha": 0.1, "beta": 0.85}),
    "linear mixed": (
        mlesim.regression("normal", "y ~ x", GROUPS, groups="g"),
        {"Intercept": 0, "x": 1, "sd[Intercept]": 1, "sigma": 1},
    ),
}
SIZES = [
    ("Weibull", 1000, 10**6, False),
    ("Weibull", 1000, 10**6, True),
    ("Weibull", 10**6, 1000, False),
    ("GARCH", 10_000, 10**5, False),
    ("linear mixed", 1000, 10**5, False),
]


def measure_size(name, n, replicates, stored):
    model, theta = MODELS[name]
    mlesim.simulate(model, theta, n=100, replicates=10).estimates  # noqa: B018
    began = time.process_time()
    with tempfile.TemporaryDirectory() as folder:
        store = folder if stored else None
        study = mlesim.simulate(model, theta, n=n, replicates=replicates, workers=1, store=store)
        assert len(study.estimates) == len(theta) * replicates
    seconds = time.process_time() - began
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return {
        "model": name,
        "n": n,
        "replicates": replicates,
        "store": stored,
        "CPU s": seconds,
        "ns an observation": 1e9 * seconds / (n * model.unit_size * replicates),
        "peak MB": peak / (1e6 if sys.platform == "darwin" else 1e3),
    }


if __name__ == "__main__":
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        rows = [pool.submit(measure_size, *case).result() for case in SIZES]
    print(pd.DataFrame(rows).round(1).to_string(index=False))
