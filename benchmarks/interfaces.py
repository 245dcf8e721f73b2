"""Wall-clock time through each interface that users call, small and large. Run it alone.

python benchmarks/interfaces.py [cores cold single features]
"""

import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from speed_cases import CASES

import mlesim

Rows = Iterator[tuple[str, str]]
WEIBULL = "weibull", {"shape": 1.5, "scale": 2}
SCIPY_LOOP = """
import numpy as np
from scipy import stats
for x in 2 * np.random.default_rng(0).weibull(1.5, (1000, 100)):
    stats.weibull_min.fit(x, floc=0)
"""


def seconds(action: Callable[[], Any], runs: int = 2) -> float:
    times = []
    for _ in range(runs):
        began = time.perf_counter()
        action()
        times.append(time.perf_counter() - began)
    return min(times)


def process(*arguments: Any) -> float:
    command = [sys.executable, *map(str, arguments)]
    return seconds(lambda: subprocess.run(command, check=True, capture_output=True), 3)


def study(model: Any, theta: Any, n: int, replicates: int, **options: Any) -> Any:
    return mlesim.simulate(model, theta, n=n, replicates=replicates, **options).estimates


def cores() -> Rows:
    scipy = {"scipy": lambda x: stats.weibull_min.fit(x, floc=0)[::2]}
    jobs = {
        "Weibull, n = 20": partial(study, *WEIBULL, 20, 3_000_000),
        "Weibull, n = 100": partial(study, *WEIBULL, 100, 2_000_000),
        "Weibull, n = 3,000": partial(study, *WEIBULL, 3000, 100_000),
        "a Python estimator": partial(study, *WEIBULL, 100, 4000, estimators=scipy),
    }
    for name, job in jobs.items():
        one, two = (seconds(partial(job, workers=workers), 3) for workers in (1, 2))
        yield f"Two cores over one: {name}", f"{one / two:.2f} times"


def cold() -> Rows:
    verify = "-m", "mlesim", "verify", "gamma", "shape=2", "scale=3"
    yield "`mlesim --help`", f"{process('-m', 'mlesim', '--help'):.2f} s"
    yield "`mlesim verify gamma shape=2 scale=3`", f"{process(*verify):.2f} s"
    yield "1,000 Weibull fits by SciPy, from a cold process", f"{process('-c', SCIPY_LOOP):.2f} s"
    with tempfile.TemporaryDirectory() as folder:
        yield "That verification with `--out`", f"{process(*verify, '--out', folder):.2f} s"
        file = Path(folder, "times.csv")
        pd.DataFrame({"hours": np.random.default_rng(0).weibull(1.5, 10**6)}).to_csv(
            file, index=False
        )
        yield (
            "`mlesim fit` of a million rows",
            f"{process('-m', 'mlesim', 'fit', 'weibull', file):.2f} s",
        )


def single() -> Rows:
    for name, case in CASES.items():
        if not case.closed_form:
            model = mlesim.models.resolve(case.model)
            samples = model.draw(
                np.random.default_rng(0), np.array(case.theta, float), 10, 100
            ).values
            ours, theirs = (
                seconds(lambda fit=fit, samples=samples: [fit(x) for x in samples], 3)
                / len(samples)
                for fit in (partial(mlesim.fit, model), case.scipy)
            )
            yield (
                f"One fit of 100 values: {name}",
                f"{1e3 * ours:.2f} ms; SciPy {1e3 * theirs:.2f} ms",
            )


def features() -> Rows:
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(500, 19))).add_prefix("x")
    wide = mlesim.regression("bernoulli", f"y ~ {' + '.join(frame.columns)}", frame)
    joint = mlesim.JointModel(
        lambda x, mu, sigma: -len(x) * np.log(sigma) - np.sum((x - mu) ** 2) / (2 * sigma**2),
        lambda rng, n, mu, sigma: rng.normal(mu, sigma, n),
        {"mu": mlesim.real, "sigma": mlesim.positive},
    )
    jobs = {
        "`from_scipy(fisk, loc=0)`": (
            mlesim.from_scipy(stats.fisk, loc=0),
            {"c": 3, "scale": 2},
            "mle",
        ),
        "`from_scipy(genextreme)`, not compiled": (
            mlesim.from_scipy(stats.genextreme),
            {"c": -0.2, "loc": 0, "scale": 1},
            "mle",
        ),
        "`JointModel`": (joint, {"mu": 1, "sigma": 2}, "mle"),
        "censored Weibull": (mlesim.censored("weibull", at=2), WEIBULL[1], "mle"),
        "censored gamma": (
            mlesim.censored("gamma", at=6),
            {"shape": 2, "scale": 3},
            "mle",
        ),
        "logistic regression, 20 coefficients": (wide, dict.fromkeys(wide.params, 0.1), "mle"),
        "Weibull with profile intervals": (*WEIBULL, mlesim.mle("profile")),
        "a function that returns at once": (*WEIBULL, lambda x: (1.0, 1.0)),
    }
    for name, (model, theta, estimator) in jobs.items():
        times = []
        for n in (200, 10_000):
            job = partial(study, model, theta, n, estimators={"it": estimator}, workers=1)
            count = int(np.clip(0.3 / seconds(partial(job, 4)) * 16, 4, 4000))
            times.append(f"{1e6 * seconds(partial(job, count), 1) / count:,.0f}")
        yield f"A replicate at n = 200 and 10,000: {name}", f"{' and '.join(times)} us"
    yield (
        "`simulate` with 10 replicates",
        f"{1e3 * seconds(partial(study, *WEIBULL, 100, 10)):.1f} ms",
    )
    rng, rows = np.random.default_rng(0), 10**7
    results = pd.DataFrame({"b": rng.normal(size=rows), "se": 1.0, "method": np.arange(rows) % 4})
    measure = partial(mlesim.performance, results, estimate="b", se="se", true=0, by="method")
    yield "`performance` of ten million rows", f"{seconds(measure):.1f} s"
    with tempfile.TemporaryDirectory() as folder:
        million = partial(study, *WEIBULL, 100, 10**6)
        plain, stored = seconds(million), seconds(partial(million, store=folder), 1)
        loaded = seconds(lambda: mlesim.load(folder).estimates)
        yield (
            "A million replicates: plain, stored, loaded",
            f"{plain:.1f}, {stored:.1f}, {loaded:.1f} s",
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for part in (cores, cold, single, features):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            for what, figure in part():
                print(f"| {what} | {figure} |", flush=True)
