"""Objectives, least sizes, small budgets, and what a maintainer reads afterwards."""

import re

import numpy as np
import pytest
from scipy import optimize

import mlesim
from mlesim import DataGenerator, Estimate, InputError, models, verify
from mlesim.testing import Violated, assert_maximum, parametrize_with_checks

MEAN = models.normal.fix(sigma=1), {"mu": 1}
NORMAL = "normal", {"mu": 1, "sigma": 2}
EXACT = {"properties": ["maximum", "invariance"], "max_fits": 400, "workers": 1}


def ridge(x):
    return x.sum() / (len(x) + 3)


def penalised(x, mu):
    return -((x - mu) ** 2).sum() / 2 - 3 * mu**2 / 2


def normal_mle(x):
    se = x.std() / np.sqrt([len(x), 2 * len(x)])
    return Estimate([x.mean(), x.std()], se=se)


# objective= and min_n=.


def test_a_penalised_fit_is_judged_on_its_objective(capsys):
    assert not verify(*MEAN, estimator=ridge, **EXACT).ok
    assert verify(*MEAN, estimator=ridge, objective=penalised, **EXACT).ok
    found = verify(*MEAN, estimator=np.mean, objective=penalised, **EXACT)["maximum"]
    assert found.witness.better["mu"] == pytest.approx(ridge(found.witness.sample), abs=1e-5)
    exec(found.reproduce, {"penalised": penalised})
    _, estimate, higher = map(float, capsys.readouterr().out.split())
    assert higher - estimate == pytest.approx(found.witness.gain)


def test_a_partial_likelihood_uses_only_some_of_the_names():
    def partial(data, **theta):
        x = data["x"].to_numpy()[np.argsort(-data["y"].to_numpy())]
        return np.sum(theta["x"] * x - np.log(np.cumsum(np.exp(theta["x"] * x))))

    def cox(data, factor=1.0):
        best = optimize.minimize_scalar(lambda b: -partial(data, x=b), bounds=(-9, 9)).x
        return {"x": factor * best}

    model = mlesim.regression("exponential", "y ~ x", {"x": np.linspace(-1, 1, 10)})
    options = {"objective": partial, "min_n": 20, "properties": ["maximum"], "max_fits": 40}
    theta = {"Intercept": 0, "x": 0.5}
    assert verify(model, theta, estimator=cox, **options).ok
    assert verify(model, theta, estimator=lambda d: cox(d, 1.2), **options).exit_status == 1


def test_an_objective_gets_whole_arrays_and_serves_a_generator():
    cloud = DataGenerator(lambda rng, n: rng.normal(size=(n, 2)), {"loc": [0, 0]})

    def objective(x, loc):
        return -((x - loc) ** 2).sum()

    for centre, status in ((np.mean, 0), (np.median, 1)):

        def estimator(x, centre=centre):
            return {"loc": centre(x, axis=0)}

        check = verify(cloud, {}, estimator=estimator, objective=objective, **EXACT)
        assert check.exit_status == status


@pytest.mark.parametrize("min_n", [50, 150, 2000])
def test_no_sample_is_under_min_n(min_n):
    sizes = []
    options = {"min_n": min_n, "max_fits": 1500, "max_n": 25_600, "workers": 1}
    check = verify(*MEAN, estimator=lambda x: sizes.append(len(x)) or x.mean(), **options)
    assert min(sizes) == min_n
    assert check.ok


def test_a_bias_is_still_violated_when_min_n_removes_the_first_size():
    options = {"properties": ["unbiasedness"], "min_n": 150, "max_n": 6400}
    assert verify(*MEAN, estimator=lambda x: x.mean() + 0.05, **options).exit_status == 1


def test_the_assertions_take_both():
    data = np.array([0.3, 1.9, 2.4, 0.8])
    assert_maximum(MEAN[0], data, estimator=ridge, objective=penalised)
    assert_maximum(MEAN[0], data, estimator=lambda x: 1 / 0, min_n=5)
    with pytest.raises(Violated, match="objective=penalised"):
        assert_maximum(MEAN[0], data, estimator=np.mean, objective=penalised, min_n=4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"objective": 3}, "must be a function"),
        ({"objective": lambda x, mean: 0}, "takes 'mean'"),
        ({"objective": lambda x, mu: x - mu}, "one number"),
        ({"objective": lambda x, mu: 1.0}, "depends on none"),
        ({"objective": lambda x, sigma: -sigma, "estimator": lambda x: {"mu": 0}}, "none of them"),
        ({"min_n": 500, "max_n": 400}, "no size is left"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(InputError, match=message):
        verify(*NORMAL, **options, **EXACT)


# Budgets.


def test_1500_calls_give_a_full_verdict_that_says_what_they_exclude():
    check = verify(*NORMAL, estimator=normal_mle, max_fits=1500, workers=1)
    assert check.ok
    # No failure in 576 fits excludes a share of 1 - 0.00135^(1 / 576) = 1.14%.
    assert "under 1.2% of the fits fail" in check["consistency"].reason


@pytest.mark.parametrize(
    "limit", [{"max_fits": 200}, {"max_observations": 200_000}, {"max_n": 400}], ids=str
)
def test_an_inconclusive_run_names_its_limit_and_one_budget_that_settles_it(limit):
    options = {"estimator": lambda x: x.mean() + 4 / len(x), "workers": 1}
    options["properties"] = ["consistency", "unbiasedness"]
    check = verify(*MEAN, **options, **limit)
    met, suggested = (dict(re.findall(r"(\w+)=([\d_]+)", s)) for s in check.advice.split(";"))
    assert {name: int(value) for name, value in met.items()} == limit
    assert repr(check).count("try ") == 1
    assert verify(*MEAN, **options, **{name: int(v) for name, v in suggested.items()}).ok


# What is printed.


def test_a_pass_is_short_unless_details_are_asked_for():
    check = verify(*NORMAL, workers=1)
    assert len(repr(check).split()) < 150
    for finding in check.values():
        assert re.search(rf"^  {finding.name} +{finding.word} ", repr(check), re.M)
        assert finding.reason in " ".join(check.details().split())

    filled = check.for_figures()
    sizes = filled["coverage"].curves[0].n
    assert (sizes[2:] == 2 * sizes[1:-1]).all() and sizes[-1] == check.study.sizes[-1]
    assert [f.reason for f in filled.values()] == [f.reason for f in check.values()]
    assert len(check.study.sizes) < len(sizes)


def test_one_penalty_is_one_cause():
    check = verify(*MEAN, estimator=lambda x: x.mean() / 1.1, max_n=1600)
    violated = check.gating("violated")
    assert len(violated) > 4
    assert {check.cause_of(finding).name for finding in violated} == {"maximum"}
    assert check.summary.startswith("Violated: maximum.")
    assert len(re.findall(r"\d\.\d{12}", repr(check))) < 20


def test_wrong_standard_errors_are_a_cause_of_their_own():
    def estimator(x):
        return Estimate([ridge(x)], se=[0.7 / len(x) ** 0.5])

    check = verify(*MEAN, estimator=estimator, max_n=6400)
    assert check.summary.startswith("Violated: maximum, coverage.")


def test_a_counterexample_is_in_the_estimators_own_names(capsys):
    model = models.exponential.derive(mean=lambda rate: 1 / rate)

    def by_mean(x):
        return {"mean": 1.5 * x.mean()}

    found = verify(model, {"rate": 2}, estimator=by_mean, **EXACT)["maximum"]
    mean = found.witness.sample.mean()
    assert f"mean = {mean:.6g} has" in found.reason and "rate =" not in found.reason
    exec(found.reproduce, {"model": model, "by_mean": by_mean})
    assert str(1.5 * mean) in capsys.readouterr().out


def test_an_exception_comes_with_its_traceback():
    def inner(x):
        return x.nope

    for name in ("maximum", "consistency"):
        check = verify(*MEAN, estimator=lambda x: inner(x), properties=[name], max_n=1600)
        assert "in inner\n" in check[name].traceback
        assert "return x.nope" in repr(check)
    with pytest.raises(Violated, match=r"return x\.nope"):
        assert_maximum(MEAN[0], [1.0, 2.0], estimator=inner)


def test_under_pytest_what_does_not_apply_is_skipped():
    @parametrize_with_checks(
        MEAN[0], estimator=np.mean, theta=[MEAN[1]], properties=["coverage"], max_n=1600
    )
    def test(check):
        check()

    with pytest.raises(pytest.skip.Exception, match="neither standard errors"):
        test(*test.pytestmark[0].args[1][0].values)
