"""How often `verify` is wrong, beside two usual practices. About 20 minutes on two cores.

python benchmarks/calibration.py [--correct 1140] [--seeds 20] [--first-seed 1]
"""

import argparse
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np
import pandas as pd
from defects import DEFECTS
from scipy import stats

import mlesim

USUAL_N, USUAL_REPLICATES = 1000, 2000
#: One theta in this many is drawn near a degenerate corner, where verdicts may stay open.
CORNER_EVERY = 10


def random_theta(family: str, rng: np.random.Generator, corner: bool) -> dict[str, float]:
    def between(low: float, high: float) -> float:
        return float(np.exp(rng.uniform(np.log(low), np.log(high))))

    def shape(ordinary: tuple[float, float], *corners: tuple[float, float]) -> float:
        return between(*(corners[rng.integers(len(corners))] if corner else ordinary))

    scale = between(1e-6, 1e6)
    loc = scale * rng.choice([-1, 1]) * between(0.1, 1e4)
    p, tail = shape((0.05, 0.5), (1e-5, 0.05)), shape((0.85, 1.6), (0.55, 0.85), (1.6, 4)) - 1
    gamma_like = shape((0.3, 50), (0.02, 0.3), (50, 1e6))
    return {
        "bernoulli": {"p": p},
        "binomial": {"p": 1 - p, "trials": round(between(2, 1000))},
        "poisson": {"rate": shape((0.1, 1e8), (1e-4, 0.1))},
        "geometric": {"p": shape((1e-6, 0.8), (0.8, 0.999))},
        "negative_binomial": {
            "mean": between(2, 1e4),
            "size": shape((0.3, 4), (0.02, 0.3), (4, 100)),
        },
        "exponential": {"rate": scale},
        "normal": {"mu": loc, "sigma": scale},
        "lognormal": {"mu": np.log(scale), "sigma": shape((0.01, 3), (3, 20))},
        "gamma": {"shape": gamma_like, "scale": scale},
        "weibull": {"shape": gamma_like**0.75, "scale": scale},
        "beta": {"a": gamma_like, "b": between(0.3, 50)},
        **{
            name: {"loc": loc, "scale": scale}
            for name in ("cauchy", "logistic", "laplace", "gumbel")
        },
        "student_t": {"df": shape((1, 6), (0.3, 1), (6, 100)), "loc": loc, "scale": scale},
        "gev": {"loc": loc, "scale": scale, "shape": tail},
        "generalized_pareto": {"scale": scale, "shape": tail},
        "von_mises": {
            "mu": rng.uniform(-np.pi, np.pi),
            "kappa": shape((0.5, 100), (0.01, 0.5), (100, 1e6)),
        },
    }[family]


def usual_practice(
    model: Any, theta: dict[str, float], estimator: Any, seed: int
) -> dict[str, bool]:
    """Whether significance tests at 1%, and whether a 10% tolerance, would raise an alarm."""
    study = mlesim.simulate(
        model,
        theta,
        n=USUAL_N,
        replicates=USUAL_REPLICATES,
        estimators={"it": estimator or "mle"},
        seed=seed,
        workers=1,
    )
    tests = tolerance = False
    for row in study.theory().itertuples():
        own = study.estimates.query("parameter == @row.parameter")["estimate"]
        errors = study.model.domain(row.parameter).difference(own[np.isfinite(own)], row.true)
        if len(errors) < 20 or not errors.std() > 0:
            return {"tests": True, "tolerance": True}
        z = errors / errors.std()
        tests |= min(stats.ttest_1samp(z, 0).pvalue, stats.normaltest(z).pvalue) < 0.01
        size = max(abs(row.true), row.cramer_rao_se * USUAL_N**0.5 if not row.true else 0)
        tolerance |= (
            abs(row.bias) > 0.1 * size or abs((row.empirical_se / row.cramer_rao_se) ** 2 - 1) > 0.1
        )
    return {"tests": bool(tests), "tolerance": bool(tolerance)}


def correct_case(seed: int) -> dict[str, Any]:
    regular = [name for name in mlesim.models.FAMILIES if name not in ("uniform", "pareto")]
    family, corner = regular[seed % len(regular)], seed % CORNER_EVERY == 0
    theta = random_theta(family, np.random.default_rng(seed), corner)
    check = mlesim.verify(family, theta, seed=seed, workers=1)
    if check.exit_status == 1 or not (check.ok or corner):
        print(f"{check.call}: {check.summary}", flush=True)
    outcome = {"violated": check.exit_status == 1, "settled": check.ok}
    return {"corner": corner, **outcome, **usual_practice(family, theta, None, seed)}


def planted_case(case: tuple[str, int]) -> dict[str, Any]:
    (name, seed), (model, theta, estimator, breaks) = case, DEFECTS[case[0]]
    check = mlesim.verify(model, theta, estimator=estimator, seed=seed, workers=1)
    verdicts = [check[broken].verdict for broken in breaks.split()]
    return {
        "defect": name,
        "caught": check.exit_status == 1,
        "each named": all(verdict == "violated" for verdict in verdicts),
        "wrong holds": "holds" in verdicts,
        **usual_practice(model, theta, estimator, seed),
        "fits": check.fits,
    }


def run(function: Callable[[Any], dict[str, Any]], cases: Any, workers: int | None) -> pd.DataFrame:
    with ProcessPoolExecutor(workers) as pool:
        return pd.DataFrame(pool.map(function, cases))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--correct", type=int, default=1140, help="verifications of correct MLEs")
    parser.add_argument("--seeds", type=int, default=20, help="seeds for each planted defect")
    parser.add_argument("--first-seed", type=int, default=1)
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    first = options.first_seed
    if options.correct:
        correct = run(correct_case, range(first, first + options.correct), options.workers)
        print("Correct MLEs; `tests` and `tolerance` count the usual practices' false alarms.")
        print(correct.assign(runs=1).groupby("corner").sum().to_string(), flush=True)
    if options.seeds:
        cases = [(name, first + k) for name in DEFECTS for k in range(options.seeds)]
        planted = run(planted_case, cases, options.workers).assign(runs=1)
        table = planted.groupby("defect", sort=False).sum()
        table.loc["all"] = table.sum()
        print("\nPlanted defects; `tests` and `tolerance` count what the usual practices catch.")
        print(table.assign(fits=table["fits"] // table["runs"]).to_string())


if __name__ == "__main__":
    main()
