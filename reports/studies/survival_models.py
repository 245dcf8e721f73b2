"""The simulation of Morris, White and Crowther (2019): three survival models for one trial."""

from pathlib import Path

import numpy as np
from statsmodels.duration.hazard_regression import PHReg

import mlesim


def draw(rng, n, gamma):
    x = rng.integers(2, size=n)
    time = (rng.exponential(size=n) / (0.1 * np.exp(-0.5 * x))) ** (1 / gamma)
    return {"time": np.minimum(time, 5), "event": time < 5, "x": x}


def hazards(family):
    return mlesim.regression(mlesim.censored(family), "time ~ x", {"x": [0, 1]}, on="rate")


def cox(data):
    return PHReg(data["time"], data["x"][:, None], status=data["event"]).fit()


weibull = mlesim.models.weibull.reparameterize(
    {"rate": mlesim.positive, "shape": mlesim.positive},
    scale=lambda rate, shape: rate ** (-1 / shape),
)
estimators = {"exponential": hazards("exponential"), "Weibull": hazards(weibull), "Cox": cox}
trial = mlesim.DataGenerator(draw, truth={"x": -0.5}, name="a survival trial")
study = mlesim.simulate(trial, {"gamma": 1.5}, n=300, replicates=1600, estimators=estimators)
print(study.table(parameter="x").iloc[:, 2:].to_markdown())
study.plot("zip", "x").savefig(Path(__file__).with_suffix(".png"), dpi=80)
