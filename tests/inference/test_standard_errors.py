import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import mlesim


def test_the_sandwich_of_warpbreaks_is_that_of_r(shared_data):
    folder = shared_data / "models"
    known = json.loads((folder / "reference.json").read_text())["warpbreaks"]["fits"]["poisson"]
    data = pd.read_csv(folder / "warpbreaks.csv")
    model = mlesim.regression("poisson", "breaks ~ woolB + tensionM + tensionH", data)
    fit = mlesim.fit(model, data, se="sandwich")
    assert list(fit.params.values()) == pytest.approx(list(known["estimates"].values()), rel=1e-7)
    assert list(fit.se.values()) == pytest.approx(list(known["se_hc0"].values()), rel=1e-6)
    # A profile would trust the Poisson variance again.
    assert fit.confint() == fit.confint(method="wald")


def test_the_sandwich_of_a_poisson_mean_uses_the_sample_variance_also_with_weights():
    values, counts = np.array([0, 1, 4, 9]), np.array([5, 2, 3, 1])
    x = np.repeat(values, counts)
    model = mlesim.models.poisson.derive(twice=lambda rate: 2 * rate)
    error = x.std() / np.sqrt(len(x))
    for fit in (
        mlesim.fit(model, x, se="sandwich"),
        mlesim.fit(model, values, weights=counts, se="sandwich"),
    ):
        assert fit.se == pytest.approx({"rate": error, "twice": 2 * error})


def test_the_sandwich_needs_independent_units():
    model = mlesim.JointModel(lambda x, mu: -((x - mu) ** 2).sum(), params={"mu": mlesim.real})
    with pytest.raises(mlesim.InputError, match="each independent unit"):
        mlesim.fit(model, np.arange(5.0), se="sandwich")


def test_a_bootstrap_in_a_study_has_the_exact_percentiles_whatever_the_batch():
    def limits(replicates):
        estimators = {"b": mlesim.mle(interval="bootstrap", resamples=4000)}
        study = mlesim.simulate(
            "exponential", {"rate": 2}, n=10, replicates=replicates, estimators=estimators
        )
        return study.estimates[["estimate", "lower", "upper"]].to_numpy()

    many = limits(30)
    assert np.array_equal(limits(7), many[:7])
    ratios = many[:, 1:] / many[:, :1]  # A resample's estimate is the rate times n / gamma(n).
    assert ratios.mean(axis=0) == pytest.approx(10 / stats.gamma(10).ppf([0.975, 0.025]), rel=0.01)
    assert len(np.unique(ratios[:, 0].round(9))) == 30
