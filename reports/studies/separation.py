"""Maximum likelihood against Firth's method, in logistic regressions that often separate."""

from pathlib import Path

import mlesim


def covariates(rng, size):
    return {"exposed": rng.binomial(1, 0.25, size), "age": rng.normal(size=size)}


model = mlesim.regression("bernoulli", "y ~ exposed + age", covariates)
study = mlesim.simulate(
    model,
    {"Intercept": -1, "exposed": 2, "age": 0.5},
    n=[20, 40, 80, 160],
    replicates=4000,
    estimators={
        "ML": mlesim.mle(interval="profile"),
        "Firth": mlesim.mle(method="firth"),
    },
)
measures = ["failure_rate", "bias", "median_bias", "rmse", "coverage", "power"]
table = study.table(measures, parameter="exposed")
print(table.drop(columns=["scenario", "parameter"]).to_markdown())
print(study.failures().groupby(["estimator", "n", "status"])["count"].sum())
study.plot("overview", "exposed").savefig(Path(__file__).with_suffix(".png"), dpi=80)
