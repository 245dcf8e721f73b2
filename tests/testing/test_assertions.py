import numpy as np
import pandas as pd
import pytest
from hypothesis import find, given, settings
from scipy import stats

import mlesim
import mlesim.testing
from mlesim import InputError, models
from mlesim.strategies import datasets, thetas
from mlesim.testing import (
    Inconclusive,
    Violated,
    assert_equivariant,
    assert_invariant,
    assert_maximum,
    assert_order_invariant,
    assert_properties,
    parametrize_with_checks,
)

DATA = [3.1, 0.4, 2.2, 5.0, 1.7]
SEARCH = settings(max_examples=500)


def normal_mle(x):
    return x.mean(), x.std()


def unbiased(x):
    return x.mean(), x.std(ddof=1)


def with_epsilon(x):
    return x.mean(), np.sqrt(x.var() + 1e-9)


def by_raw_moments(x):
    return x.mean(), np.sqrt(np.float32(x @ x / len(x)) - x.mean() ** 2)


def without_the_first(x):
    return normal_mle(x[1:])


def cases(*arguments, **options):
    @parametrize_with_checks(*arguments, **options)
    def test(check):
        check()

    return {case.id: case.values[0] for case in test.pytestmark[0].args[1]}


@pytest.mark.parametrize(
    ("assertion", "broken"),
    [
        (assert_maximum, unbiased),
        (assert_invariant, unbiased),
        (assert_equivariant, with_epsilon),
        (assert_equivariant, by_raw_moments),
        (assert_order_invariant, without_the_first),
    ],
)
def test_an_assertion_fails_with_a_line_that_fails_again(assertion, broken):
    assertion("normal", DATA, estimator=normal_mle)
    with pytest.raises(Violated) as failure:
        assertion("normal", DATA, estimator=broken)
    with pytest.raises(Violated) as again:
        exec(str(failure.value).splitlines()[-1].strip(), globals())
    assert str(again.value) == str(failure.value)


def test_symmetries_do_not_ask_for_the_mle():
    assert_equivariant("normal", DATA, estimator=unbiased)
    assert_order_invariant("normal", DATA, estimator=lambda x: {"mu": np.median(x)})


def test_a_derived_quantity_estimated_on_its_own_is_not_invariant():
    model = models.normal.derive(variance=lambda sigma: sigma**2)
    names = {"mu": np.mean(DATA), "sigma": np.std(DATA)}
    assert_invariant(model, DATA, estimator=lambda x: names | {"variance": x.var()})
    with pytest.raises(Violated, match="variance coordinates"):
        assert_invariant(model, DATA, estimator=lambda x: names | {"variance": x.var(ddof=1)})


def test_a_failure_counts_only_where_an_mle_exists():
    assert_maximum("normal", [2.0, 2.0], estimator=lambda x: 1 / 0)
    with pytest.raises(Violated, match="ZeroDivisionError"):
        assert_maximum("normal", DATA, estimator=lambda x: 1 / 0)


def test_one_theta_fails_if_violated_and_if_inconclusive():
    assert assert_properties("normal", {"mu": 0, "sigma": 1}, estimator=normal_mle).ok
    with pytest.raises(Violated, match="maximum is violated"):
        assert_properties("normal", {"mu": 0, "sigma": 1}, estimator=unbiased)
    with pytest.raises(Inconclusive, match="max_fits"):
        assert_properties("normal", {"mu": 0, "sigma": 1}, max_fits=100)


def test_a_violation_shrinks_to_the_edge_of_the_faulty_region():
    found = cases("exponential", estimator=lambda x: min(1 / x.mean(), 500), properties=["maximum"])
    with pytest.raises(Violated, match=r"exponential at rate = (200|500|1000),"):
        found["maximum"]()


def test_a_case_needs_one_conclusive_theta(capsys):
    options = {"properties": ["efficiency"]}
    cases("bernoulli", theta=[{"p": 1e-7}, {"p": 0.5}], **options)["efficiency"]()
    assert "inconclusive at 1 of 2 thetas" in capsys.readouterr().out
    with pytest.raises(Inconclusive):
        cases("bernoulli", theta=[{"p": 1e-7}], **options)["efficiency"]()


def test_runs_repeat_unless_the_seed_is_changed(monkeypatch):
    def seen():
        means = []
        options = {"properties": ["maximum"], "max_fits": 200, "workers": 1}
        cases("exponential", estimator=lambda x: means.append(x.mean()) or 1 / x.mean(), **options)[
            "maximum"
        ]()
        return means

    monkeypatch.delenv("MLESIM_SEED", raising=False)
    first = seen()
    assert first == seen() and 0 < len(first) <= 200
    monkeypatch.setenv("MLESIM_SEED", "random")
    assert first != seen()


def test_thetas_range_over_units_and_origins_and_shrink():
    assert find(thetas("normal"), lambda theta: True) == {"mu": 0, "sigma": 1}
    assert find(thetas("gamma"), lambda t: t["scale"] < 2e-6, settings=SEARCH)["scale"] == 1e-6
    assert find(thetas("gamma"), lambda t: t["scale"] > 9e5, settings=SEARCH)["shape"] == 1
    far = find(thetas("cauchy"), lambda t: t["loc"] / t["scale"] > 9e4, settings=SEARCH)
    assert far["scale"] == 1


def test_datasets_shrink_to_short_samples_of_round_numbers():
    x = find(datasets("weibull"), lambda x: True)
    assert len(x) == 5
    assert all(len(f"{value:g}") <= 4 for value in x)


@pytest.mark.parametrize(
    "model",
    [
        models.bernoulli.restrict(p=mlesim.interval(0.1, 0.6)),
        mlesim.Model(
            lambda x, shape, rate: np.log(rate) + shape * x - rate / shape * np.expm1(shape * x),
            params={"shape": mlesim.positive, "rate": mlesim.positive},
            support=mlesim.positive,
        ),
        mlesim.from_scipy(stats.fisk, loc=0),
        mlesim.from_table(pd.DataFrame({1: [0.5, 0.5], 2: [0.2, 0.8]})),
        mlesim.censored("weibull", at=2),
        mlesim.regression("poisson", "y ~ x", {"x": np.arange(20.0) * 100}),
        mlesim.JointModel(
            lambda x, mu: -((x - mu) ** 2).sum() / 2,
            lambda rng, n, mu: rng.normal(mu, 1, n),
            {"mu": mlesim.real},
        ),
    ],
    ids=repr,
)
def test_any_model_gets_data_with_an_mle(model):
    @settings(max_examples=8)
    @given(datasets(model))
    def exists(data):
        assert mlesim.fit(model, data).status == "ok"
        assert_maximum(model, data)
        if not isinstance(model, mlesim.JointModel):
            assert_order_invariant(model, data)

    exists()


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: cases("gamma", expected_failures=["maximum"]), "reason"),
        (lambda: cases("gamma", expected_failures={"maximum": ""}), "reason"),
        (lambda: cases("gamma", expected_failures={"maximun": "why"}), "Did you mean 'maximum'"),
        (lambda: cases("gamma", theta=[{"shape": -1, "scale": 1}]), "outside its domain"),
        (lambda: assert_equivariant("poisson", [1, 2]), "does not keep its form"),
        (lambda: assert_equivariant("gamma", DATA, shift=1), "does not keep its form"),
        (lambda: thetas("binomial"), "needs its constant trials"),
    ],
)
def test_bad_input_is_named(action, message):
    with pytest.raises(InputError, match=message):
        action()


@parametrize_with_checks(
    models.normal.derive(cv=lambda mu, sigma: sigma / mu), estimator=normal_mle, max_fits=3000
)
def test_thetas_with_an_infinite_derived_quantity_are_passed_over(check):
    check()


@parametrize_with_checks(models.bernoulli.derive(variance=lambda p: p * (1 - p)), max_fits=3000)
def test_thetas_with_a_level_derived_quantity_are_passed_over(check):
    check()


def test_scenarios_may_have_names():
    theta = {"narrow": {"mu": 0, "sigma": 1}, "wide": {"mu": 0, "sigma": 9}}
    found = cases("normal", estimator=normal_mle, theta=theta, properties="maximum", max_fits=200)
    assert found["maximum"].tallies()["maximum"].held == 2
