"""The time of a bias-reduced fit in a study, against brglm2's on the same data.

    python benchmarks/bias_reduction.py [path to Rscript]

Times are CPU times on one thread. Ours cover the whole study: drawing, fitting and intervals.
brglm2's cover `brglmFit` alone, without a formula. Without R, only ours are printed.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import mlesim

N, REPLICATES, R_REPLICATES = 100, 20_000, 500
COVARIATES = pd.DataFrame(np.random.default_rng(0).normal(size=(N, 4)), columns=list("abcd"))
LOGISTIC = mlesim.regression("bernoulli", "y ~ a + b + c + d", COVARIATES)
THETA = {"Intercept": -0.5, "a": 1.0, "b": -0.5, "c": 0.5, "d": 0.0}
BRGLM2 = """
suppressMessages(library(brglm2))
x <- cbind(Intercept = 1, as.matrix(read.csv("x.csv"))); y <- as.matrix(read.csv("y.csv"))
fit <- function(r) brglmFit(x, y[r, ], family = binomial(), control = list(type = "AS_mean"))
invisible(lapply(1:20, fit))
time <- system.time(found <- sapply(seq_len(nrow(y)), function(r) fit(r)$coefficients))
write.csv(t(found), "found.csv", row.names = FALSE)
cat(time[["user.self"]] + time[["sys.self"]])
"""
OTHERS = {
    "gamma": ("gamma", {"shape": 2, "scale": 3}),
    "censored Weibull": (mlesim.censored("weibull", at=3), {"shape": 2, "scale": 3}),
    "Poisson regression": (mlesim.regression("poisson", "y ~ a + b + c + d", COVARIATES), THETA),
    "normal, with a formula for sigma": (
        mlesim.regression("normal", "y ~ a", COVARIATES, formulas={"sigma": "~ b"}),
        {"Intercept": 0, "a": 1, "sigma.Intercept": 0, "sigma.b": 0.3},
    ),
}


def microseconds(model, theta, method, replicates):
    """For each replicate, in the quickest of three studies after one that compiles."""
    times = []
    for count in (50, *[replicates] * 3):
        start = time.process_time()
        estimators = {method: mlesim.mle(method=method)}
        mlesim.simulate(model, theta, n=N, replicates=count, estimators=estimators, workers=1)
        times.append((time.process_time() - start) / count * 1e6)
    return min(times[1:])


def against_brglm2(rscript):
    """Its microseconds for a fit, and the largest difference from our estimates."""
    chances = 1 / (1 + np.exp(-np.c_[np.ones(N), COVARIATES] @ list(THETA.values())))
    outcomes = 1 * (np.random.default_rng(1).random((R_REPLICATES, N)) < chances)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        COVARIATES.to_csv(folder / "x.csv", index=False)
        pd.DataFrame(outcomes).to_csv(folder / "y.csv", index=False)
        seconds = subprocess.check_output([rscript, "-e", BRGLM2], cwd=folder, text=True)
        theirs = pd.read_csv(folder / "found.csv").to_numpy()[:20, :5]
    fits = [mlesim.fit(LOGISTIC, COVARIATES.assign(y=y), method="firth") for y in outcomes[:20]]
    difference = np.abs([list(fit.params.values()) for fit in fits] - theirs).max()
    return float(seconds) / R_REPLICATES * 1e6, difference


if __name__ == "__main__":
    ours = microseconds(LOGISTIC, THETA, "firth", REPLICATES)
    print(f"Firth's logistic regression, n = {N}, 5 coefficients: {ours:.1f} µs")
    if len(sys.argv) > 1:
        theirs, difference = against_brglm2(sys.argv[1])
        print(f"brglm2: {theirs:.0f} µs, {theirs / ours:.0f} times as long")
        print(f"The estimates differ by at most {difference:.0e}")
    for name, (model, theta) in OTHERS.items():
        count = 100 if "sigma.b" in theta else 1000
        times = (
            f"{method} {microseconds(model, theta, method, count):.0f} µs"
            for method in ("ml", "cox_snell", "firth")
        )
        print(f"{name}: {', '.join(times)}")
