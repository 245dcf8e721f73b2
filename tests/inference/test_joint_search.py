"""A JointModel is searched with few calls where it is regular, and in full where it is not."""

import numpy as np
import pytest
from scipy import signal, special

import mlesim
from mlesim import interval, positive, real

REGULAR = {
    "normal, far from 0": (
        lambda x, mu, s: np.sum(-np.log(s) - ((x - mu) / s) ** 2 / 2),
        {"mu": real, "s": positive},
        lambda rng, n: rng.normal(170, 8, n),
    ),
    "weibull": (
        lambda x, k, s: np.sum(np.log(k / s) + (k - 1) * np.log(x / s) - (x / s) ** k),
        {"k": positive, "s": positive},
        lambda rng, n: 50 * rng.weibull(2, n),
    ),
    "beta": (
        lambda x, a, b: np.sum((a - 1) * np.log(x) + (b - 1) * np.log1p(-x) - special.betaln(a, b)),
        {"a": positive, "b": positive},
        lambda rng, n: rng.beta(2, 5, n),
    ),
}


@pytest.mark.parametrize("n", [20, 200])
@pytest.mark.parametrize("name", REGULAR)
def test_a_regular_fit_takes_under_200_calls(name, n):
    (loglik, params, draw), calls = REGULAR[name], []
    model = mlesim.JointModel(
        lambda x, **theta: calls.append(1) or loglik(x, **theta), None, params
    )
    assert mlesim.fit(model, draw(np.random.default_rng(0), n)).status == "ok"
    assert len(calls) < 200


def arma(x, a, b):
    return -len(x) / 2 * np.log(np.sum(signal.lfilter([1, -a], [1, b], x) ** 2))


def two_rates(x, a, b):
    return np.logaddexp(np.log(0.3 * a) - a * x, np.log(0.7 * b) - b * x).sum()


def sine(x, a, b):
    return -np.sum((x - a * np.sin(b * np.arange(len(x)))) ** 2) / 2


INSIDE, RATES = np.linspace(-0.98, 0.98, 25), np.geomspace(0.05, 5, 25)
WITH_RIVALS = {
    "along a ridge": (
        arma,
        (interval(-1, 1), interval(-1, 1)),
        lambda rng: signal.lfilter([1, -0.3], [1, -0.5], rng.normal(size=100)),
        (INSIDE, INSIDE),
    ),
    "with the labels exchanged": (
        two_rates,
        (positive, positive),
        lambda rng: rng.exponential(size=100) * np.where(rng.random(100) < 0.3, 8, 1),
        (RATES, RATES),
    ),
    "along an axis": (
        sine,
        (positive, interval(0, 3.14)),
        lambda rng: rng.normal(size=24) + 1.5 * np.sin(rng.uniform(0.3, 2.8) * np.arange(24)),
        (np.linspace(0.5, 2.5, 9), np.linspace(0, 3.14, 80)),
    ),
}


@pytest.mark.parametrize("name", WITH_RIVALS)
def test_no_point_of_a_grid_is_higher(name):
    loglik, domains, draw, (first, second) = WITH_RIVALS[name]
    model = mlesim.JointModel(loglik, params=dict(zip("ab", domains, strict=True)))
    for seed in range(10):
        x = draw(np.random.default_rng(seed))
        assert mlesim.fit(model, x).loglik >= max(loglik(x, a, b) for a in first for b in second)
