"""Pseudo-true values, and the target that each estimate gets."""

import numpy as np
import pytest
from scipy import optimize, special, stats

import mlesim
from mlesim.simulation.cell import Cell
from mlesim.simulation.estimators import as_estimator
from mlesim.simulation.execution.scheduler import Scheduler
from mlesim.simulation.sources import source_at
from mlesim.simulation.targets import targets_for

GAMMA, FEW = {"shape": 2, "scale": 3}, {"observations": 2**17}


def weibull_for_gamma(a=2, scale=3):
    """The root of 1 / k + E[log X] = E[X^k log X] / E[X^k], from the gamma's moments."""
    k = optimize.brentq(lambda k: 1 / k + special.psi(a) - special.psi(a + k), 0.1, 10, xtol=1e-14)
    return {"shape": k, "scale": scale * (special.gamma(a + k) / special.gamma(a)) ** (1 / k)}


def generated(draw):
    return mlesim.DataGenerator(draw)


def test_quadrature_gives_the_values_and_the_sandwich():
    assert mlesim.pseudo_true("gamma", GAMMA, "weibull") == pytest.approx(weibull_for_gamma(), 1e-7)
    found = mlesim.pseudo_true("negative_binomial", {"mean": 4, "size": 2}, "poisson")
    assert found == pytest.approx({"rate": 4}, 1e-8) and found.mcse == {"rate": 0}
    np.testing.assert_allclose([found.A, found.B], [[[1 / 4]], [[12 / 16]]], 1e-7)


def test_quadrature_takes_in_censoring_and_a_heavy_tail():
    true, fitted = mlesim.censored("weibull", at=2), mlesim.censored("exponential")
    exposure = np.sqrt(np.pi) / 2 * special.erf(2)
    rate = mlesim.pseudo_true(true, {"shape": 2, "scale": 1}, fitted)["rate"]
    assert rate == pytest.approx(-np.expm1(-4) / exposure, 1e-7)
    theta = dict(zip(mlesim.models.student_t.params, (3, 0, 1), strict=True))
    found = mlesim.pseudo_true("student_t", theta, "normal")
    assert found["sigma"] == pytest.approx(3**0.5, 1e-4) and np.isnan(found.B).all()


def test_simulated_values_are_within_their_stated_errors():
    generator, exact = generated(lambda rng, n: rng.gamma(2, 3, n)), weibull_for_gamma()
    runs = [mlesim.pseudo_true(generator, {}, "weibull", seed=s, **FEW) for s in range(12)]
    z = [(run[k] - exact[k]) / run.mcse[k] for run in runs for k in exact]
    assert 0.5 < np.sqrt(np.mean(np.square(z))) < 1.6


def test_the_variability_of_clustered_data_counts_their_correlation():
    def in_fours(rng, n):
        return np.repeat(rng.normal(size=n // 4 + 1), 4)[:n]

    found = mlesim.pseudo_true(generated(in_fours), {}, mlesim.models.normal.fix(sigma=1), **FEW)
    assert found.A[0, 0] == pytest.approx(1) and found.B[0, 0] == pytest.approx(4, rel=0.35)


def test_a_kink_and_an_end_of_the_support_have_their_limits():
    found = mlesim.pseudo_true("exponential", {"rate": 1}, "laplace", **FEW)
    (median, spread), errors = found.values(), list(found.mcse.values())
    assert abs(median - np.log(2)) < 4 * errors[0] < 0.02 and abs(spread - np.log(2)) < 0.02
    assert found.A[0, 0] == pytest.approx(2 * 0.5 / np.log(2), rel=0.15)  # 2 f(median) / scale
    ends = mlesim.pseudo_true(generated(lambda rng, n: rng.beta(1, 1, n) * 3), {}, "uniform", **FEW)
    np.testing.assert_allclose(list(ends.values()), [3], atol=1e-3)


def test_a_limit_at_infinity_is_not_taken_for_a_root():
    found = mlesim.pseudo_true("normal", {"mu": 0, "sigma": 1}, "student_t", observations=2**18)
    assert found["df"] == np.inf and found["scale"] == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize(
    ("draw", "fitted", "reason"),
    [
        (lambda rng, n: rng.standard_cauchy(n), "normal", "does not settle"),
        (lambda rng, n: rng.exponential(size=n), "uniform", "does not settle"),
        (lambda rng, n: rng.normal(size=n), "gamma", "cannot read"),
    ],
)
def test_no_value_is_given_where_the_mle_has_no_limit(draw, fitted, reason):
    with pytest.raises(mlesim.InputError, match=reason):
        mlesim.pseudo_true(generated(draw), {}, fitted, **FEW)


def test_namesakes_in_two_families_are_not_compared_but_derived_names_are(tmp_path):
    true = mlesim.models.gamma.derive(mean=lambda shape, scale: shape * scale)
    wrong = mlesim.models.weibull.derive(
        mean=lambda shape, scale: scale * special.gamma(1 + 1 / shape)
    )
    estimators = {"right": "mle", "wrong": wrong, "own": lambda x: {"shape": x.mean() / 3}}
    options = {"n": 50, "replicates": 40, "estimators": estimators, "store": tmp_path}
    mlesim.simulate(true, GAMMA, **options)
    study = mlesim.load(tmp_path)
    targets = study.targets().query("estimator == 'wrong'")
    assert list(targets["target"]) == ["pseudo_true", "pseudo_true", "true"]
    np.testing.assert_allclose(targets["value"], [*weibull_for_gamma().values(), 6], 1e-7)
    assert "wrong is judged against the true value of mean = 6, and the pseudo-true" in str(study)
    shape = study.theory().query("parameter == 'shape'").set_index("estimator")
    assert list(shape["cox_snell_bias"].notna()) == [True, False, False]
    assert list(shape["cramer_rao_se"].notna()) == [True, False, True]
    rows = study.estimates.query("estimator == 'wrong' and parameter == 'shape'")
    assert shape.loc["wrong", "bias"] == pytest.approx((rows["estimate"] - rows["true"]).mean())
    everything = mlesim.simulate(true, GAMMA, target="pseudo_true", **options).targets()
    assert set(everything.query("estimator == 'wrong'")["target"]) == {"pseudo_true"}


def test_a_bias_carries_the_error_of_a_simulated_target():
    generator = generated(lambda rng, n: rng.gamma(2, 3, n))
    study = mlesim.simulate(generator, {}, n=100, replicates=150, estimators={"e": "exponential"})
    bias, mean = study.performance(["bias", "mean"])["mcse"]
    error = study.targets()["mcse"].item()
    assert error > 0 and bias == pytest.approx(np.hypot(mean, error))


def test_scores_at_the_pseudo_true_value_give_the_efficient_error():
    source = source_at(generated(lambda rng, n: rng.negative_binomial(2, 1 / 3, n)), {})
    estimator = as_estimator("poisson", source.model)
    pseudo = targets_for(source, estimator, **FEW).pseudo
    cell = Cell(pseudo.scored(source), 50, 0)
    chunk = Scheduler(1).run(cell, {"e": estimator}, 0, 20, 0.95, pseudo.units)
    errors = chunk.estimates["e"].estimate[0] - pseudo.values["rate"]
    np.testing.assert_allclose(pseudo.prediction(50).influence(0, chunk.score), errors, rtol=0.03)
    x = Cell(source, 50, 0).samples(3, 4).one(0)
    assert chunk.true_loglik[3] == pytest.approx(stats.poisson.logpmf(x, pseudo.theta[0]).sum())


def test_a_studys_call_tells_two_models_apart_and_repeats_it():
    model = mlesim.models.gamma.derive(mean=lambda shape, scale: shape * scale)
    wrong = mlesim.models.exponential.derive(mean=lambda rate: 1 / rate)
    estimators = {"wrong": wrong, "one": lambda x: {"mean": x[0]}, "two": lambda x: {"mean": x[1]}}
    study = mlesim.simulate(
        model, {"only": GAMMA}, n=5, replicates=4, estimators=estimators, target="pseudo_true"
    )
    again = eval(study.call, {"mlesim": mlesim, "model": model, "estimators": estimators})
    assert again.estimates.equals(study.estimates)
