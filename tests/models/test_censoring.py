import numpy as np
import pandas as pd
import pytest
from scipy import stats

import mlesim
from mlesim import InputError, censored

TIMES = pd.DataFrame({"time": [3.1, 0.4, 2.2, 5.0, 1.7, 5.0], "event": [1, 1, 0, 0, 1, 1]})
BOUNDS = pd.DataFrame(
    {"left": [np.nan, 1.0, 2.0, 3.5, 0.7, 2.5], "right": [1.0, 2.0, np.nan, 3.5, 0.7, 4.0]}
)


def test_lung_as_the_survival_package_prints_it(shared_data):
    fit = mlesim.fit(censored("weibull"), pd.read_csv(shared_data / "lung.csv"))
    assert fit.params == pytest.approx({"shape": 1 / 0.7593936, "scale": np.exp(6.034904)}, 1e-3)
    assert fit.loglik == pytest.approx(-1153.9, abs=0.05)


def test_salinity_as_fitdistrplus_prints_it(shared_data):
    fit = mlesim.fit(censored("lognormal"), pd.read_csv(shared_data / "salinity.csv"))
    assert fit.params == pytest.approx({"mu": 3.3854, "sigma": 0.4961}, 1e-3)
    assert fit.se == pytest.approx({"mu": 0.06487, "sigma": 0.05455}, 3e-3)
    assert fit.loglik == pytest.approx(-139.1, abs=0.05)


def test_a_rate_is_events_over_time_at_risk():
    fit = mlesim.fit(censored("exponential"), TIMES)
    assert fit.params["rate"] == pytest.approx(4 / 17.4)
    assert fit.se["rate"] == pytest.approx(2 / 17.4)
    assert fit.path.compiled


@pytest.mark.parametrize(
    ("model", "law"),
    [
        ("weibull", lambda shape, scale: stats.weibull_min(shape, scale=scale)),
        ("gamma", lambda shape, scale: stats.gamma(shape, scale=scale)),
        ("normal", lambda mu, sigma: stats.norm(mu, sigma)),
        (
            mlesim.Model(
                lambda x, s: np.log(x / s**2) - (x / s) ** 2 / 2,
                params={"s": mlesim.positive},
                support=mlesim.positive,
            ),
            lambda s: stats.rayleigh(scale=s),
        ),
    ],
    ids=["weibull", "gamma", "normal", "no logsf"],
)
def test_every_kind_of_censoring_at_once(model, law):
    def loglik(theta):
        left, right = BOUNDS["left"].fillna(-np.inf), BOUNDS["right"].fillna(np.inf)
        own = law(**theta)
        return np.log(np.where(left == right, own.pdf(left), own.cdf(right) - own.cdf(left))).sum()

    fit = mlesim.fit(censored(model), BOUNDS)
    assert fit.loglik == pytest.approx(loglik(fit.params), abs=1e-8)
    for name, value in fit.params.items():
        for side in (-1e-3, 1e-3):
            assert loglik(fit.params | {name: value + side * fit.se[name]}) < fit.loglik


def test_no_events_give_no_finite_scale():
    assert not mlesim.fit(censored("weibull"), TIMES.assign(event=0)).success


@pytest.mark.parametrize(
    "scheme",
    [
        {"at": 2.5},
        {"at": lambda rng, size: rng.uniform(0, 5, size)},
        {"below": 1},
        {"visits": [1, 2, 3]},
    ],
    ids=["fixed", "random", "left", "interval"],
)
def test_the_properties_hold_under_censoring(scheme):
    check = mlesim.verify(censored("weibull", **scheme), {"shape": 1.5, "scale": 2})
    assert check.ok, check
    assert check["efficiency"].verdict == "holds"


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (TIMES.assign(event=TIMES["event"] + 1), "subtract 1"),
        (TIMES.rename(columns={"time": "hours"}), "Rename"),
        (BOUNDS.assign(right=0.1), "right is smaller"),
        (TIMES.assign(time=np.nan), "missing"),
    ],
)
def test_bad_data_are_named(data, message):
    with pytest.raises(InputError, match=message):
        mlesim.fit(censored("weibull"), data)
