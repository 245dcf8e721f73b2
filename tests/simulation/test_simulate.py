import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mlesim
from mlesim.simulation.cell import ModelCell

GAMMA = {"shape": 2, "scale": 3}


def value(study, measure, **options):
    (row,) = study.performance(measure, **options).itertuples()
    return row


def test_the_frame_has_plain_columns_that_group_and_pivot():
    study = mlesim.simulate(
        "gamma", mlesim.grid(shape=[1, 2], scale=3), n=[10, 20], replicates=5, workers=1
    )
    frame = study.estimates
    assert " ".join(frame.columns) == (
        "scenario shape n estimator replicate parameter true estimate se lower upper loglik status"
    )
    assert len(frame) == 2 * 2 * 5 * 2
    assert (frame.status == "ok").all()
    assert frame.status.value_counts().to_dict() == {"ok": 40}
    shapes = frame[frame.parameter == "shape"]
    assert (shapes["true"] == shapes["shape"]).all()
    assert list(shapes.groupby("parameter").size().index) == ["shape"]
    wide = frame.pivot(index=["scenario", "n", "replicate"], columns="parameter", values="estimate")
    assert wide.shape == (20, 2)


def test_a_replayed_sample_gives_the_same_fit():
    study = mlesim.simulate("weibull", GAMMA, n=[30, 100], replicates=700)
    row = study.estimates.query("n == 100 and replicate == 699 and parameter == 'shape'").iloc[0]
    fit = mlesim.fit("weibull", study.sample(n=100, replicate=699))
    assert (fit.params["shape"], fit.se["shape"], fit.loglik) == (row.estimate, row.se, row.loglik)


def test_data_depend_on_nothing_else_in_the_design():
    small = mlesim.simulate("gamma", GAMMA, n=10, replicates=3)
    others = [{"shape": 1, "scale": 1}, {"scale": 3.0, "shape": 2.0}]
    large = mlesim.simulate("gamma", others, n=[5, 10], replicates=1500)
    np.testing.assert_array_equal(small.sample(replicate=2), large.sample(10, 2, scenario=1))
    reseeded = mlesim.simulate("gamma", GAMMA, n=10, replicates=3, seed=1)
    assert not np.isin(reseeded.sample(), small.sample()).any()


@given(st.integers(0, 40), st.integers(1, 40))
def test_any_range_of_a_cell_is_a_slice_of_the_whole(start, count):
    cell = ModelCell(*mlesim.models.exponential.at({"rate": 1}), n=5000, seed=3)
    whole = cell.samples(0, 80).values
    np.testing.assert_array_equal(cell.samples(start, start + count).values, whole[start:][:count])
    assert len(np.unique(whole[:, 0])) == 80


def test_a_factor_named_like_a_column_keeps_both():
    study = mlesim.simulate("uniform", mlesim.grid(upper=[1, 2]), n=5, replicates=4)
    assert study.estimates.true_upper.tolist() == [1] * 4 + [2] * 4
    assert "upper" in study.estimates


def test_a_scenario_sets_constants_for_a_rival_model_too():
    rival = mlesim.models.poisson.restrict(rate=mlesim.interval(0, 100))
    theta = mlesim.grid(rate=2, exposure=[1, 50])
    frame = mlesim.simulate(
        "poisson", theta, n=20, replicates=10, estimators={"a": "mle", "b": rival}
    ).estimates
    a, b = (frame[frame.estimator == name].estimate.to_numpy() for name in "ab")
    np.testing.assert_allclose(a, b, rtol=1e-6)
    assert set(frame.exposure) == {1, 50}


def test_scenarios_may_differ_in_a_censoring_law():
    def early(rng, size):
        return rng.uniform(0, 1, size)

    def late(rng, size):
        return rng.uniform(50, 60, size)

    theta = mlesim.grid(rate=1, at=[early, late])
    study = mlesim.simulate(mlesim.censored("exponential"), theta, n=50, replicates=2)
    assert study.estimates["at"].tolist() == ["early", "early", "late", "late"]
    assert study.sample(scenario=1).event.all() and not study.sample(scenario=0).event.all()


def test_the_exponential_rate_has_its_exact_mean_and_variance():
    n = 10
    study = mlesim.simulate("exponential", {"rate": 2}, n=n, replicates=40_000)
    sd = 2 * n / ((n - 1) * np.sqrt(n - 2))
    for measure, exact in [
        ("bias", 2 / (n - 1)),
        ("bias_controlled", 2 / (n - 1)),
        ("mean", 2 * n / (n - 1)),
        ("empirical_se", sd),
        ("efficiency", 4 / n / sd**2),
    ]:
        row = value(study, measure)
        assert abs(row.value - exact) < 4 * row.mcse, measure


@pytest.mark.parametrize(("p", "exact"), [(0.5, 0.891), (0.1, 0.650)])
def test_wald_coverage_of_a_proportion_counts_the_edges(p, exact):
    row = value(mlesim.simulate("bernoulli", {"p": p}, n=10, replicates=40_000), "coverage")
    assert row.used == 40_000
    assert abs(row.value - exact) < 4 * row.mcse


@pytest.mark.parametrize(
    ("family", "theta", "n", "name", "published"),
    [
        ("weibull", {"shape": 1.5, "scale": 2}, 50, "shape", 1.379530692 * 1.5 / 50),
        ("gamma", {"shape": 4.0082, "scale": 1}, 254, "shape", 0.0448278),
        ("normal", {"mu": 0, "sigma": 2}, 40, "sigma", -3 * 2 / (4 * 40)),
    ],
)
def test_theory_gives_the_published_first_order_bias(family, theta, n, name, published):
    theory = mlesim.simulate(family, theta, n=n, replicates=5).theory().set_index("parameter")
    assert theory.cox_snell_bias[name] == pytest.approx(published, rel=1e-4)


def test_the_control_variate_saves_fifty_times_the_replicates():
    study = mlesim.simulate("gamma", GAMMA, n=400, replicates=4000)
    plain, controlled = (
        study.replicates_needed(m, 1e-4).needed for m in ("bias", "bias_controlled")
    )
    assert (plain / controlled > 50).all()


def test_the_control_variate_stays_unbiased_when_fits_fail():
    def fails_when_low(x):
        return np.nan if x.mean() < 0 else x.mean()

    model = mlesim.models.normal.fix(sigma=1)
    study = mlesim.simulate(
        model, {"mu": 0}, n=4, replicates=4000, estimators={"a": fails_when_low}, workers=1
    )
    row = value(study, "bias_controlled")
    assert abs(row.value - 0.5 * np.sqrt(2 / np.pi)) < 4 * row.mcse  # A half-normal's mean.


def test_an_irregular_model_has_no_bound():
    study = mlesim.simulate("uniform", {"upper": 3}, n=20, replicates=50)
    assert study.performance(["efficiency", "bias_controlled"]).value.isna().all()


def test_a_derived_quantity_is_an_estimand():
    model = mlesim.models.exponential.derive(mean=lambda rate: 1 / rate)
    estimators = {"mle": "mle", "own": lambda x: 1 / x.mean()}
    study = mlesim.simulate(model, {"rate": 2}, n=25, replicates=200, estimators=estimators)
    rows = study.performance("bias_controlled").query("parameter == 'mean'")
    np.testing.assert_allclose(rows.value, [0, 0], atol=1e-7)  # The sample mean is exactly L.
    assert study.theory().query("parameter == 'mean'").cramer_rao_se.iloc[0] == pytest.approx(0.1)


def test_errors_wrap_on_the_circle():
    study = mlesim.simulate("von_mises", {"mu": 3.1, "kappa": 2}, n=50, replicates=2000)
    rows = study.performance().query("parameter == 'mu'").set_index("measure")
    assert (study.estimates.query("parameter == 'mu'").estimate < 0).mean() > 0.2
    assert abs(rows.value["bias"]) < 4 * rows.mcse["bias"] < 0.02
    assert rows.value["coverage"] > 0.92


def test_the_likelihood_ratio_is_exactly_chi_squared_for_a_normal_mean():
    study = mlesim.simulate(mlesim.models.normal.fix(sigma=1), {"mu": 1}, n=5, replicates=10_000)
    means = study.estimates.estimate.to_numpy()
    statistics = study.likelihood_ratio_statistics().statistic
    np.testing.assert_allclose(statistics, 5 * (means - 1) ** 2, atol=1e-9)
    (row,) = study.likelihood_ratio().itertuples()
    assert row.chi2_quantile == pytest.approx(3.841459)
    assert abs(row.rejection_rate - 0.05) < 4 * row.rejection_rate_mcse
    assert row.distance < 2 / np.sqrt(10_000)


def test_two_models_on_a_boundary_put_half_the_ratio_at_zero():
    normal = mlesim.models.normal
    estimators = {"null": normal.fix(mu=0), "free": normal.restrict(mu=mlesim.interval(0, np.inf))}
    study = mlesim.simulate(
        normal, {"mu": 0, "sigma": 1}, n=100, replicates=4000, estimators=estimators
    )
    (row,) = study.likelihood_ratio(null="null").itertuples()
    assert row.degrees == 1
    assert abs(row.share_zero - 0.5) < 4 * 0.5 / np.sqrt(4000)
    with pytest.raises(mlesim.InputError, match="larger model first"):
        study.likelihood_ratio("null", "free")


def test_a_model_edited_after_the_run_is_not_replayed():
    width = [1.0]
    model = mlesim.Model(
        lambda x, mu: -((x - mu) ** 2) / 2,
        lambda rng, size, mu: rng.normal(mu, width[0], size),
        {"mu": mlesim.real},
    )
    study = mlesim.simulate(model, {"mu": 0}, n=5, replicates=5)
    width[0] = 2.0
    with pytest.raises(mlesim.InputError, match="changed after"):
        study.sample()
    with pytest.warns(UserWarning, match="changed after"):
        assert study.performance("bias_controlled").value.isna().all()


def test_a_sampler_that_ignores_its_generator_is_refused():
    model = mlesim.Model(
        lambda x, mu: -((x - mu) ** 2) / 2,
        lambda rng, size, mu: np.random.default_rng().normal(mu, 1, size),
        {"mu": mlesim.real},
    )
    with pytest.raises(mlesim.InputError, match="`rng` argument"):
        mlesim.simulate(model, {"mu": 0}, n=5, replicates=5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n": 0}, "n must be"),
        ({"n": []}, "empty"),
        ({"n": [5, 5]}, "twice"),
        ({"n": "100"}, "'100'"),
        ({"replicates": 2.5}, "replicates"),
        ({"replicates": 10**12}, "The limit .* Lower replicates"),
        ({"n": 10**13}, "Lower n"),
        ({"level": 95}, "level"),
        ({"seed": -1}, "seed"),
        ({"workers": 0}, "workers"),
        ({"executor": 4}, "workers="),
        ({"estimators": [np.mean]}, "map names"),
        ({"estimators": {"a": "mel"}}, "Did you mean 'mle'"),
        ({"theta": [GAMMA, GAMMA]}, "same samples"),
        ({"theta": {"shape": -1, "scale": 1}}, "shape = -1"),
        ({"theta": [2, 3]}, "dict"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(mlesim.InputError, match=message):
        mlesim.simulate("gamma", **({"theta": GAMMA, "n": 5, "replicates": 5} | options))


def test_a_study_prints_and_becomes_json_even_with_one_replicate():
    import json

    study = mlesim.simulate("gamma", pd.DataFrame([GAMMA]), n=np.array([1, 5]), replicates=1)
    assert "failed" in repr(study)
    assert json.loads(json.dumps(study.to_dict(), allow_nan=False))["n"] == [1, 5]
