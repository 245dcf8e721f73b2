"""Models from SciPy, and of dependent data."""

import numpy as np
import pytest
from scipy import stats

import mlesim
from mlesim import InputError, from_scipy


@pytest.mark.parametrize(
    ("name", "truth"),
    [
        ("t", (3, 1000, 1)),
        ("invgamma", (4, 100, 15)),
        ("truncexpon", (4.7, 0, 1)),
        ("genextreme", (-0.2, 1500, 400)),
    ],
)
def test_where_scipys_fit_is_known_to_fail_ours_beats_the_truth(name, truth):
    distribution = getattr(stats, name)
    for x in distribution.rvs(*truth, size=(3, 100), random_state=0):
        fit = mlesim.fit(from_scipy(distribution), x)
        assert fit.loglik == pytest.approx(distribution.logpdf(x, *fit.params.values()).sum())
        assert fit.loglik > distribution.logpdf(x, *truth).sum()


def test_scipys_own_fit_is_an_estimator():
    model = from_scipy(stats.gumbel_r)
    options = {"estimator": stats.gumbel_r.fit, "properties": ["maximum"], "max_fits": 200}
    assert mlesim.verify(model, {"loc": 100, "scale": 15}, **options).ok


def test_an_underflow_in_scipy_does_not_prevent_compiling():
    assert from_scipy(stats.invweibull).path.compiled


def test_a_discrete_distribution_with_a_known_integer():
    fit = mlesim.fit(from_scipy(stats.binom, n=10), [4, 3, 6])
    assert fit.params == pytest.approx({"p": 13 / 30})


@pytest.mark.parametrize("frozen", [stats.gamma(2), stats.Normal(mu=1, sigma=2)])
def test_a_frozen_distribution_is_refused(frozen):
    with pytest.raises(InputError, match="without calling it"):
        from_scipy(frozen)


class Waiting:
    __make_distribution_version__ = "1.16.0"
    parameters = property(lambda _: {"rate": (0, np.inf)})
    support = (0, np.inf)

    def pdf(self, x, rate):
        return rate * np.exp(-rate * x)

    def icdf(self, p, rate):
        return -np.log1p(-p) / rate


X = np.array([1.0, 2, 2, 7])


@pytest.mark.skipif(not hasattr(stats, "Binomial"), reason="needs SciPy 1.16")
@pytest.mark.parametrize(
    ("family", "known", "expected", "compiled"),
    [
        (lambda: stats.Normal, {}, {"mu": 3, "sigma": X.std()}, True),
        (lambda: stats.Uniform, {}, {"a": 1, "b": 7}, False),
        (lambda: stats.Binomial, {"n": 10}, {"p": 0.3}, False),
        (lambda: stats.make_distribution(stats.poisson), {}, {"mu": 3}, True),
        (
            lambda: stats.make_distribution(stats.lognorm),
            {},
            {"s": np.mean(np.log(X) ** 2) ** 0.5},
            True,
        ),
        (lambda: stats.make_distribution(Waiting()), {}, {"rate": 1 / 3}, True),
    ],
)
def test_the_newer_classes_fit_and_simulate(family, known, expected, compiled):
    model = from_scipy(family(), **known)
    fit = mlesim.fit(model, X)
    assert fit.params == pytest.approx(expected, 1e-6)
    assert fit.path.compiled == compiled
    drawn = model.draw(np.random.default_rng(0), model.at(expected)[1], 1, 4000).values
    law = family()(**known, **expected)
    assert drawn.mean() == pytest.approx(law.mean(), abs=4 * drawn.std() / 4000**0.5)


def test_a_newer_class_can_be_censored():
    times = {"time": X, "event": [1, 1, 0, 1]}
    ours, theirs = (mlesim.censored(model) for model in ("normal", from_scipy(stats.Normal)))
    assert mlesim.fit(theirs, times).params == pytest.approx(mlesim.fit(ours, times).params, 1e-6)


def autoregression():
    from scipy.signal import lfilter

    return mlesim.JointModel(
        loglik=lambda x, phi: -np.sum((x[1:] - phi * x[:-1]) ** 2) / 2,
        sample=lambda rng, n, phi: lfilter([1], [1, -phi], rng.normal(size=n)),
        params={"phi": mlesim.interval(-1, 1)},
    )


def test_an_autoregression_is_fitted_by_least_squares():
    x = np.array([0.3, 0.9, 0.4, -0.2, -0.7, -0.1, 0.5])
    fit = mlesim.fit(autoregression(), x)
    assert fit.params["phi"] == pytest.approx(x[1:] @ x[:-1] / (x[:-1] @ x[:-1]))
    assert fit.se["phi"] == pytest.approx((x[:-1] @ x[:-1]) ** -0.5, 1e-5)
    assert "finite differences" in repr(fit)


def test_the_properties_hold_for_dependent_data():
    check = mlesim.verify(autoregression(), {"phi": 0.6}, max_n=1600, max_fits=1000, workers=1)
    assert check.ok, check
    assert check["efficiency"].verdict == "holds"
