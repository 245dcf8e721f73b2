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


@pytest.mark.parametrize(
    ("name", "theta", "law", "limit"),
    [
        ("normal", {"mu": 0, "sigma": 1}, stats.norm, -45.0),
        ("gumbel", {"loc": 0, "scale": 1}, stats.gumbel_r, -8.0),
        ("gamma", {"shape": 40, "scale": 1}, stats.gamma(40), 2.0),
        ("poisson", {"rate": 90}, stats.poisson(90), 3.0),
    ],
)
@pytest.mark.parametrize("tails", [True, False])
def test_a_limit_far_in_the_lower_tail(name, theta, law, limit, tails):
    family = mlesim.models.FAMILIES[name]
    if not tails:
        family = mlesim.Model(
            family.logpdf, None, family.params, family.support, constants=family.constants
        ).fix(**family.fixed)
    x = law.ppf([0.2, 0.5, 0.9])
    frame = pd.DataFrame({"left": [np.nan, *x], "right": [limit, *x]})
    density = law.logpmf if name == "poisson" else law.logpdf
    expected = law.logcdf(limit) + density(x).sum()
    assert mlesim.fit(censored(family), frame).log_likelihood(**theta) == pytest.approx(expected)


@pytest.mark.parametrize("name", ["normal", "gamma", "weibull"])
@pytest.mark.parametrize("width", [1e-4, 1e-7, 1e-11])
def test_narrow_intervals_fit_as_their_points_do(name, width):
    x = np.random.default_rng(0).gamma(3, size=40)
    frame = pd.DataFrame({"left": x - width, "right": x + width})
    fit, exact = mlesim.fit(censored(name), frame), mlesim.fit(name, x)
    assert fit.params == pytest.approx(exact.params, 1e-6)
    assert fit.se == pytest.approx(exact.se, 1e-4)
