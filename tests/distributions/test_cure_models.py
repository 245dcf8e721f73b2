"""A survival function that levels off: some units never fail."""

import numpy as np
import pytest
from scipy import stats

import mlesim
from mlesim import censored, truncated

cure = mlesim.Model(
    lambda x, cured, rate: np.log((1 - cured) * rate * np.exp(-rate * x)),
    params={"cured": mlesim.unit, "rate": mlesim.positive},
    support=mlesim.positive,
    logsf=lambda x, cured, rate: np.log(cured + (1 - cured) * np.exp(-rate * x)),
)
THETA = np.array([0.3, 2])


def survival(x):
    return 0.3 + 0.7 * np.exp(-2 * x)


@pytest.mark.parametrize(
    ("family", "entry"),
    [(cure, 0), (truncated(cure, 0.5), 0.5), (truncated(cure, [0.5, 0.5]), 0.5)],
)
def test_a_sampler_is_derived(family, entry):
    event = censored(family, at=1).draw(np.random.default_rng(0), THETA, 1, 4000).columns["event"]
    assert stats.binomtest(int(event.sum()), 4000, 1 - survival(1) / survival(entry)).pvalue > 1e-3


def test_only_under_censoring_is_the_total_mass_one():
    assert cure.numerical(THETA).cdf([0.5, 100]) == pytest.approx(1 - survival(np.r_[0.5, 100]))
    assert censored(cure, at=1).quadrature(THETA).mass == pytest.approx(1)
    assert cure.quadrature(THETA).mass == pytest.approx(0.7)
