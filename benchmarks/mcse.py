"""Is each Monte Carlo standard error the real spread of its measure over repeated studies?

    python benchmarks/mcse.py [studies]

Prints the root mean square of the reported errors over the standard deviation of the values. With
500 studies, that standard deviation is itself uncertain by about 3%.
"""

import sys

import numpy as np
import pandas as pd

import mlesim

REPLICATES = 1000
TOLERANCE = 0.15
# A family, theta, n, a null at which power is middling, and an estimator to compare precision with.
CASES = [
    ("exponential", {"rate": 2}, 20, {"rate": 1.3}, lambda x: {"rate": 1 / x[:, :15].mean(1)}),
    ("normal", {"mu": 1, "sigma": 2}, 20, {"mu": 0}, lambda x: {"mu": np.median(x, 1)}),
    (
        "gamma",
        {"shape": 2, "scale": 3},
        50,
        {"shape": 1.3},
        lambda x: {"shape": x.mean(1) ** 2 / x.var(1)},
    ),
]


def ratios(family, theta, n, null, rival, studies):
    estimators = {"rival": mlesim.batched(rival), "mle": "mle"}
    results = pd.concat(
        mlesim.simulate(
            family, theta, n=n, replicates=REPLICATES, estimators=estimators, seed=seed, workers=1
        ).performance(null=null)
        for seed in range(studies)
    )
    (parameter,) = null
    chosen = results[(results.estimator == "mle") & (results.parameter == parameter)]
    grouped = chosen.groupby("measure", sort=False)
    spread = grouped.value.std()
    # No fit fails here, and the sample mean leaves the control variate nothing but rounding.
    return (grouped.mcse.apply(lambda m: np.sqrt((m**2).mean())) / spread).where(spread > 1e-12)


def main():
    studies = int(sys.argv[1]) if len(sys.argv) > 1 else 500
    table = pd.DataFrame(
        {
            f"{case[0]} {next(iter(case[3]))}, n = {case[2]}": ratios(*case, studies)
            for case in CASES
        }
    )
    print(table.round(2).to_string(na_rep="-"))
    study = mlesim.simulate("gamma", {"shape": 2, "scale": 3}, n=400, replicates=20_000, workers=1)
    errors = study.performance(["bias", "bias_controlled"]).set_index(["measure", "parameter"]).mcse
    saving = (errors["bias"] / errors["bias_controlled"]) ** 2
    print(
        f"\nReplicates saved by bias_controlled, gamma(2, 3) at n = 400: {saving.round().to_dict()}"
    )
    return int((abs(table - 1) > TOLERANCE).any(axis=None) or saving.min() < 50)


if __name__ == "__main__":
    sys.exit(main())
