import math

import numpy as np
import pandas as pd
import pytest
from scipy import integrate

import mlesim

binomial = mlesim.models.binomial.fix(trials=10)


def test_four_cases_in_ten():
    fit = mlesim.fit(binomial, [4])
    assert (fit.params, fit.status) == ({"p": 0.4}, "ok")
    table = fit.likelihood(p=[0, 0.2, 0.4, 0.5, 0.6, 0.8, 1])
    assert table.round(3).tolist() == [0, 0.088, 0.251, 0.205, 0.111, 0.006, 0]
    assert fit.likelihood(p=0.5) == pytest.approx(210 / 1024, rel=1e-13)
    assert integrate.quad(lambda p: fit.likelihood(p=p), 0, 1)[0] == pytest.approx(1 / 11)


def test_the_peak_ignores_logarithms_and_constants():
    grid = np.linspace(0, 1, 101)
    fit = mlesim.fit(binomial, [4])
    assert fit.likelihood(p=grid).argmax() == fit.log_likelihood(p=grid).argmax() == 40
    people = mlesim.fit("bernoulli", [1] * 4 + [0] * 6)
    assert people.params == fit.params
    assert fit.loglik - people.loglik == pytest.approx(math.log(210))


def test_a_limited_domain():
    fit = mlesim.fit(binomial.restrict(p=mlesim.interval(0, 0.3)), [4])
    assert (fit.params, fit.status) == ({"p": 0.3}, "boundary")
    assert fit.loglik == pytest.approx(math.log(210 * 0.3**4 * 0.7**6), abs=1e-13)


@pytest.mark.parametrize("model", [binomial, binomial.restrict(p=mlesim.interval(0, 0.3))])
def test_no_cases(model):
    fit = mlesim.fit(model, [0])
    assert (fit.params, fit.status) == ({"p": 0}, "boundary")
    assert fit.likelihood(p=0) == pytest.approx(1)


def test_a_rate():
    fit = mlesim.fit(mlesim.models.poisson.fix(exposure=160), [8])
    assert fit.params == {"rate": 0.05}
    assert fit.se["rate"] == pytest.approx(math.sqrt(8) / 160)


def test_unequal_follow_up_gives_the_rate_of_the_totals():
    people = pd.DataFrame({"events": [0, 3, 1, 4], "PYears ": [10, 70, 25.5, 54.5], "id": 0})
    fit = mlesim.fit(mlesim.models.poisson.fix(exposure="pyears"), people, column="events")
    assert fit.params["rate"] == pytest.approx(0.05)
    assert fit.se["rate"] == pytest.approx(math.sqrt(8) / 160)
    assert fit.model.fixed["exposure"].tolist() == [10, 70, 25.5, 54.5]
