import random
import warnings
from collections import namedtuple

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import mlesim

NORMAL = {"mu": 1, "sigma": 2}


def run(estimator, model="normal", theta=NORMAL, replicates=20, **options):
    return mlesim.simulate(
        model, theta, n=12, replicates=replicates, estimators={"a": estimator}, workers=1, **options
    )


def with_errors(x):
    se = x.std(axis=-1) / np.sqrt([12, 24]).reshape((2,) + (1,) * (x.ndim - 1))
    return mlesim.Estimate([x.mean(axis=-1), x.std(axis=-1)], se=list(se))


@pytest.mark.parametrize(
    "estimator",
    [
        lambda x: {"sigma": x.std(), "mu": x.mean()},
        lambda x: [x.mean(), x.std()],
        lambda x: np.array([x.mean(), x.std()]),
        lambda x: pd.Series({"sigma": x.std(), "mu": x.mean()}),
        lambda x: namedtuple("Output", "sigma mu")(x.std(), x.mean()),
        stats.norm.fit,
        mlesim.batched(lambda x: (x.mean(axis=1), x.std(axis=1))),
        mlesim.batched(lambda x: np.column_stack([x.mean(axis=1), x.std(axis=1)])),
        mlesim.batched(lambda x: np.array([x.mean(axis=1), x.std(axis=1)])),
        mlesim.batched(lambda x: [stats.norm.fit(row) for row in x]),
        mlesim.batched(lambda x: pd.DataFrame({"mu": x.mean(axis=1), "sigma": x.std(axis=1)})),
    ],
)
@pytest.mark.parametrize("replicates", [1, 2, 5])
def test_every_form_of_output_is_read(estimator, replicates):
    columns = ["parameter", "estimate", "loglik", "status"]
    frame = run(estimator, replicates=replicates).estimates
    pd.testing.assert_frame_equal(
        frame[columns], run("mle", replicates=replicates).estimates[columns]
    )
    assert frame.se.isna().all() and frame.lower.isna().all()


@pytest.mark.parametrize(
    "estimator", [with_errors, mlesim.batched(with_errors), lambda x: mlesim.fit("normal", x)]
)
def test_standard_errors_give_wald_intervals_at_the_level(estimator):
    frame = run(estimator, level=0.9).estimates
    pd.testing.assert_frame_equal(frame, run("mle", level=0.9).estimates, rtol=1e-6)
    np.testing.assert_allclose(frame.upper - frame.estimate, stats.norm.ppf(0.95) * frame.se)


@pytest.mark.parametrize("wrap", [lambda f: f, mlesim.batched])
def test_an_own_interval_is_kept_and_other_parameters_are_absent(wrap):
    def extremes(x):
        return mlesim.Estimate({"mu": x.mean(-1)}, interval={"mu": (x.min(-1), x.max(-1))})

    study = run(wrap(extremes))
    assert set(study.estimates.parameter) == {"mu"}
    assert study.estimates.lower[3] == study.sample(replicate=3).min()


@pytest.mark.parametrize(
    "output", [stats.norm.fit, lambda x: {"mu": x.mean(), "sigma": 2}, np.mean]
)
def test_the_output_may_include_the_fixed_names(output):
    study = run(output, mlesim.models.normal.fix(sigma=2), {"mu": 1})
    assert study.estimates.estimate[0] == pytest.approx(study.sample().mean())


def test_scipy_fit_is_told_what_a_scipy_model_fixes():
    study = run(stats.gamma.fit, mlesim.from_scipy(stats.gamma, loc=0), {"a": 2, "scale": 3}, 2)
    assert study.estimates.estimate[0] == stats.gamma.fit(study.sample(), floc=0)[0]


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (lambda x: stats.gamma.fit(x), r"shape \(3,\).*SciPy"),
        (np.mean, "2 to estimate"),
        (lambda x: {"mu": 1, "sigam": 2}, "Did you mean 'sigma'"),
        (lambda x: {}, "none of"),
        (lambda x: "good", "real numbers"),
        (lambda x: {"mu": x}, "one number"),
        (lambda x, start: 1, "sample alone"),
        (mlesim.batched(lambda x: {"mu": x.mean()}), "for each sample"),
        (lambda x: mlesim.Estimate([1, 2], interval=[1, 2]), "pair"),
    ],
)
def test_output_of_the_wrong_form_is_refused_at_once(estimator, message):
    with pytest.raises(mlesim.InputError, match=message):
        run(estimator, replicates=10**6)


@pytest.mark.parametrize("wrap", [lambda f: f, mlesim.batched])
def test_failures_are_rows_counted_by_message(wrap):
    def fragile(x):
        if (x[..., 0] > 2).any():
            raise RuntimeError("too high")
        return {"mu": np.where(x[..., 0] < 0, np.nan, x.mean(-1))}

    study = run(wrap(fragile), replicates=60)
    first = np.array([study.sample(replicate=r)[0] for r in range(60)])
    expected = np.select([first > 2, first < 0], ["error", "not_converged"], "ok")
    assert study.estimates.status.tolist() == expected.tolist()
    assert study.failures().set_index("message")["count"].to_dict() == {
        "RuntimeError: too high": (first > 2).sum(),
        "returned NaN for mu": (first < 0).sum(),
    }
    measures = study.performance().set_index("measure")
    assert measures.value["failure_rate"] == (expected != "ok").mean()
    assert measures.used["bias"] == (expected == "ok").sum()


@pytest.mark.parametrize("estimator", [lambda x: None, lambda x: np.nan, lambda x: 1 / 0])
def test_an_estimator_that_always_fails_still_gives_a_study(estimator):
    study = run(estimator)
    assert study.performance("failure_rate").value.tolist() == [1, 1]
    assert "failed" in repr(study)


def test_warnings_and_prints_are_counted_and_spoil_nothing(capsys):
    def noisy(x):
        if x[0] > 1:
            warnings.warn("careful", RuntimeWarning, stacklevel=1)
        else:
            print("converged")
        return x.mean(), x.std()

    study = run(noisy)
    assert capsys.readouterr().out == ""
    assert (study.estimates.status == "ok").all()
    assert set(study.remarks().message) == {"RuntimeWarning: careful", "printed: converged"}
    assert study.remarks()["count"].sum() == 20


@pytest.mark.parametrize("wrap", [lambda f: f, mlesim.batched])
def test_an_estimator_cannot_spoil_the_sample_for_another(wrap):
    def vandal(x):
        x[...] = 0
        return {"mu": x[..., 0]}

    estimators = {"vandal": wrap(vandal), "a": "mle"}
    frame = mlesim.simulate("normal", NORMAL, n=12, replicates=20, estimators=estimators).estimates
    assert frame[frame.estimator == "a"].estimate.tolist() == run("mle").estimates.estimate.tolist()


OWN = np.random.default_rng(5)


@pytest.mark.parametrize(
    "estimator",
    [
        lambda x: {"mu": stats.uniform.rvs()},
        lambda x: {"mu": random.random()},
        lambda x: {"mu": OWN.random()},
        lambda x, rng: {"mu": rng.random()},
    ],
)
def test_random_numbers_belong_to_the_replicate(estimator):
    def states():
        return str(np.random.get_state()), random.getstate(), str(OWN.bit_generator.state)  # noqa: NPY002

    before = states()
    many = run(estimator, replicates=400).estimates.estimate
    assert states() == before
    estimator(None, *[OWN][: estimator.__code__.co_argcount - 1])  # Moves its generator on.
    assert run(estimator, replicates=7).estimates.estimate.tolist() == many[:7].tolist()
    assert many.is_unique
    assert stats.kstest(many, "uniform").pvalue > 1e-4


def test_a_rival_model_fails_on_data_outside_its_support():
    study = run("exponential", theta={"mu": 1.5, "sigma": 1}, replicates=40)
    negative = [study.sample(replicate=r).min() < 0 for r in range(40)]
    assert 0 < sum(negative) < 40
    assert (study.estimates.status != "ok").tolist() == negative
    assert study.estimates.true.isna().all()
    good = negative.index(False)
    assert study.estimates.estimate[good] == pytest.approx(1 / study.sample(replicate=good).mean())


def test_profile_intervals_are_those_of_fit():
    study = run(mlesim.mle(interval="profile"))
    row = study.estimates.iloc[1]
    assert (row.lower, row.upper) == pytest.approx(
        mlesim.fit("normal", study.sample()).confint()["sigma"]
    )


def test_a_constant_fixed_in_an_estimator_is_kept_and_a_default_is_not():
    poisson, theta = mlesim.models.poisson, {"rate": 3, "exposure": 10}
    told, wrong = (
        run(fitted, "poisson", theta).estimates["estimate"]
        for fitted in (poisson, poisson.fix(exposure=5))
    )
    np.testing.assert_allclose(told, run("mle", "poisson", theta).estimates["estimate"])
    np.testing.assert_allclose(wrong, 2 * told)


def test_intervals_in_a_frame_go_by_its_row_labels():
    def estimator(x):
        ends = pd.DataFrame([[1.5, 2.5], [0.5, 1.4]], index=["sigma", "mu"])
        return mlesim.Estimate([1, 2], interval=ends)

    rows = run(estimator).estimates.groupby("parameter")[["lower", "upper"]].first()
    assert rows.to_numpy().tolist() == [[0.5, 1.4], [1.5, 2.5]]


def test_an_infinite_parameter_does_not_take_the_others_with_it():
    study = run("mle", "negative_binomial", {"mean": 3, "size": 10}, replicates=300)
    values = study.performance().set_index(["parameter", "measure"])["value"]
    means = [study.sample(replicate=k).mean() for k in range(300)]
    assert values["size", "failure_rate"] > 0.1
    assert values["mean", "bias"] == pytest.approx(np.mean(means) - 3, abs=1e-6)
    assert study.failures()["message"].tolist() == ["size is infinite"]


def test_a_failed_row_needs_no_true_value():
    frame = pd.DataFrame({"estimate": [1, 2, np.nan, 6], "true": [2, 2, np.nan, 2]})
    assert mlesim.performance(frame, true="true", measures="bias")["value"].tolist() == [1]


def test_a_setting_beside_working_state_still_belongs_to_the_design(tmp_path):
    def shifted(shift):
        held = np.array([shift, 0.0])

        def estimator(x):
            held[1] = x.std()
            return {"mu": x.mean() + held[0]}

        return estimator

    run(shifted(0), store=tmp_path)
    run(shifted(0), store=tmp_path, replicates=30)
    with pytest.raises(mlesim.InputError, match="another study"):
        run(shifted(5), store=tmp_path, replicates=40)


@pytest.mark.parametrize("n", [10, 100, 1000])
def test_the_first_order_bias_of_a_joint_model(n):
    model = mlesim.JointModel(
        loglik=lambda x, mu, sigma: -len(x) * np.log(sigma) - ((x - mu) ** 2).sum() / 2 / sigma**2,
        sample=lambda rng, n, mu, sigma: rng.normal(mu, sigma, n),
        params={"mu": mlesim.real, "sigma": mlesim.positive},
    )
    theory = mlesim.simulate(model, NORMAL, n=n, replicates=5, workers=1).theory()
    # The MLE of sigma is too low by 3 sigma / (4 n).
    assert (n * theory["cox_snell_bias"]).tolist() == pytest.approx([0, -1.5], abs=0.5)
