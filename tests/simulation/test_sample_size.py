"""`sample_size`, against the noncentral t distribution."""

import numpy as np
import pytest
from scipy import special, stats

import mlesim
from mlesim.simulation import sample_size


def pvalue(x):
    n = x.shape[-1]
    return 2 * special.stdtr(n - 1, -np.abs(x.mean(-1)) / x.std(-1, ddof=1) * n**0.5)


@mlesim.batched
def t_test(x):
    return mlesim.Estimate(pvalue={"t": pvalue(x)})


def exact(effect):
    n = np.arange(2, 200)
    critical = stats.t.isf(0.025, n - 1)
    power = stats.ncf.sf(critical**2, 1, n - 1, effect**2 * n)
    return n[power >= 0.8][0]


def search(effect, name="t", estimator=t_test, **options):
    theta = {"mu": effect, "sigma": 1}
    return sample_size("normal", theta, name, estimator=estimator, workers=1, **options)


def test_the_range_holds_the_exact_answer_and_replicates_go_near_it():
    n, found = exact(0.3), [search(0.3, seed=seed, replicates=2000) for seed in range(20)]
    assert sum(one.interval[0] <= n <= one.interval[1] for one in found) >= 16
    assert np.median([np.ptp(one.interval) for one in found]) < 0.15 * n
    curve = found[0].curve
    assert (
        curve["replicates"][(curve["n"] / n).between(0.7, 1.35)].sum() > 0.8 * found[0].replicates
    )


@pytest.mark.parametrize("effect", [1.5, 3, 30])
def test_a_tiny_answer_is_exact(effect):
    assert search(effect).n == exact(effect)


def test_a_parameter_is_tested_against_the_null_by_its_interval():
    known = mlesim.models.normal.fix(sigma=1)
    found = sample_size(known, {"mu": 1.2}, "mu", null=1, power=0.9, level=0.99, workers=1)
    assert found.n == pytest.approx((special.ndtri([0.995, 0.9]).sum() / 0.2) ** 2, rel=0.04)


def test_failed_fits_are_reported_and_are_not_non_rejections():
    @mlesim.batched
    def flaky(x, rng):
        return mlesim.Estimate(pvalue={"t": np.where(rng.random(len(x)) < 0.3, np.nan, pvalue(x))})

    with pytest.warns(UserWarning, match="of the fits failed"):
        found = search(0.5, estimator=flaky)
    assert abs(found.n - exact(0.5)) <= 2 and found.failure_rate == pytest.approx(0.3, abs=0.02)


def test_a_size_at_which_the_test_cannot_be_made_is_no_answer():
    @mlesim.batched
    def needs_fifty(x):
        return mlesim.Estimate(pvalue={"t": pvalue(x) if x.shape[-1] >= 50 else np.nan})

    found = search(2, estimator=needs_fifty)
    assert (found.n, found.interval, found.failure_rate) == (50, (50, 50), 0)

    def from_twenty(rng, n):
        return rng.normal(2, size=n if n >= 20 else -1)

    def test(x):
        return mlesim.Estimate(pvalue={"t": pvalue(x)})

    generator = mlesim.DataGenerator(from_twenty)
    assert sample_size(generator, {}, "t", estimator=test, replicates=500, workers=1).n == 20


def test_a_sampler_that_needs_an_even_n_is_not_taken_for_low_power():
    generator = mlesim.DataGenerator(
        lambda rng, n: np.tile([0.2, 0.4], n // 2) + rng.normal(size=n)
    )
    with pytest.raises(mlesim.InputError, match="Every n must work"):
        sample_size(generator, {}, "mu", estimator="normal", replicates=500, workers=1)


@pytest.mark.parametrize(
    ("effect", "options", "message"),
    [
        (0, {"max_n": 5000}, "does not reach 80%"),
        (0, {"name": "mu", "estimator": None}, "which is the null"),
        (1, {"name": "T"}, "Did you mean 't'"),
        (1, {"estimator": lambda x: 1 / 0, "max_n": 100}, "ZeroDivisionError"),
        (1, {"name": "mu", "estimator": lambda x: {"mu": 1.0}, "max_n": 100}, "standard error"),
    ],
)
def test_a_search_that_cannot_end_says_why(effect, options, message):
    with pytest.raises(mlesim.InputError, match=message):
        search(effect, **options)
