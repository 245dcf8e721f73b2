"""Draws that floating point rounds onto an open edge never bias a study."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import digamma

import mlesim

EDGY = {"a": 0.05, "b": 0.05}


def run(model, theta, estimator="mle", replicates=1000):
    return mlesim.simulate(
        model, theta, n=50, replicates=replicates, estimators={"a": estimator}, workers=1
    )


@pytest.mark.parametrize(
    ("model", "theta", "estimator"),
    [
        ("beta", EDGY, "mle"),
        ("beta", {"a": 2, "b": 0.1}, "mle"),
        ("beta", EDGY, lambda x: {"b": -1 / np.log1p(-x).mean()}),
        ("gamma", {"shape": 0.002, "scale": 1}, "mle"),
        (mlesim.censored("gamma", at=1).fix(scale=1), {"shape": 0.002}, "mle"),
        (
            mlesim.regression("gamma", "y ~ x", pd.DataFrame({"x": [0, 1]})),
            {"Intercept": 0, "x": 0, "shape": 0.002},
            "mle",
        ),
    ],
)
def test_a_theta_at_which_rounding_would_show_is_refused(model, theta, estimator):
    with pytest.raises(mlesim.InputError, match="than floating point can hold"):
        run(model, theta, estimator, replicates=200)


def test_rare_rounding_is_only_remarked_on():
    study = run("beta", {"a": 1, "b": 0.25}, lambda x: {"b": np.log1p(-x).mean()}, 2000)
    assert "floating point" in str(study)
    mean = study.performance("mean")
    assert abs(mean.value[0] - (digamma(0.25) - digamma(1.25))) < 3 * mean.mcse[0]


def test_an_estimator_that_rounding_does_not_move_keeps_working():
    mean = run("beta", EDGY, lambda x: {"a": x.mean()}).performance("mean")
    assert abs(mean.value[0] - 0.5) < 3 * mean.mcse[0]


def test_verify_stays_inconclusive():
    check = mlesim.verify("beta", EDGY, properties=["model", "unbiasedness"], workers=1)
    assert check["unbiasedness"].verdict == "inconclusive"
