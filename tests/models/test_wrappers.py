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


def test_a_discrete_distribution_with_a_known_integer():
    fit = mlesim.fit(from_scipy(stats.binom, n=10), [4, 3, 6])
    assert fit.params == pytest.approx({"p": 13 / 30})


def test_a_frozen_distribution_is_refused():
    with pytest.raises(InputError, match="without calling it"):
        from_scipy(stats.gamma(2))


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
    check = mlesim.verify(autoregression(), {"phi": 0.6})
    assert check.ok, check
    assert check["efficiency"].verdict == "holds"
