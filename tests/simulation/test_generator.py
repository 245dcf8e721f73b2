"""Studies of data that have no likelihood."""

from concurrent.futures import Executor, Future

import cloudpickle
import numpy as np
import pandas as pd
import pytest

import mlesim

SMALL = {"n": 30, "replicates": 24, "workers": 1}


def draw(rng, n, effect, errors="normal"):
    x = rng.normal(size=n)
    noise = rng.normal(size=n) if errors == "normal" else rng.laplace(size=n)
    return pd.DataFrame({"x": x, "site": rng.choice(["a", "b"], n), "y": effect * x + noise})


def slope(data):
    return {"x": np.polyfit(data["x"], data["y"], 1)[0]}


TRIAL = mlesim.DataGenerator(draw, {"x": lambda effect: effect})


def test_scenarios_may_hold_text_and_the_truth_follows_them():
    theta = mlesim.grid(effect=[0, 0.5], errors=["normal", "laplace"])
    study = mlesim.simulate(TRIAL, theta, estimators={"slope": slope}, **SMALL)
    rows = study.estimates
    assert (rows["true"] == rows["effect"]).all() and set(rows["errors"]) == {"normal", "laplace"}
    again = slope(study.sample(30, 7, scenario=3))["x"]
    assert rows.query("scenario == 3 and replicate == 7")["estimate"].item() == again
    assert rows["estimate"].nunique() == len(rows)


def test_a_regression_reads_each_table_with_its_own_covariates():
    model = mlesim.regression("normal", "y ~ x", draw(np.random.default_rng(0), 30, 1))
    study = mlesim.simulate(TRIAL, {"effect": 2}, estimators={"f": slope, "m": model}, **SMALL)
    both = study.estimates.query("parameter == 'x'").pivot(
        index="replicate", columns="estimator", values="estimate"
    )
    np.testing.assert_allclose(both["m"], both["f"], rtol=1e-9)


def test_data_sets_of_any_length_are_fitted_and_unreadable_ones_are_counted():
    def some_missing(rng, n):
        x = rng.exponential(size=n)[: rng.integers(n - 3, n)]
        return x if rng.random() < 0.8 else -x

    generator = mlesim.DataGenerator(some_missing, {"rate": 1})
    study = mlesim.simulate(generator, {}, estimators={"m": "exponential"}, **SMALL)
    means = np.array([study.sample(30, k).mean() for k in range(24)])
    expected = np.where(means > 0, 1 / means, np.nan)
    np.testing.assert_allclose(study.estimates["estimate"], expected, rtol=1e-12)
    assert study.failures()["count"].sum() == (means < 0).sum() > 0


def test_a_model_fits_the_data_of_a_joint_model():
    joint = mlesim.JointModel(
        lambda x, mu: -0.5 * np.sum((x - mu) ** 2),
        lambda rng, n, mu: rng.normal(mu, size=n),
        {"mu": mlesim.real},
    )
    fitted = mlesim.models.normal.fix(sigma=1)
    study = mlesim.simulate(joint, {"mu": 3}, estimators={"m": fitted}, **SMALL)
    assert study.estimates["estimate"][5] == pytest.approx(study.sample(30, 5).mean())


class Pickling(Executor):
    def submit(self, *call):
        function, *arguments = cloudpickle.loads(cloudpickle.dumps(call))
        future = Future()
        future.set_result(function(*arguments))
        return future


def test_a_store_extends_keeps_names_and_tests_and_notices_other_data(tmp_path):
    def tested(data):
        return mlesim.Estimate(slope(data), pvalue={"t": data["y"].gt(0).mean()}, extra={"k": 2})

    theta = {"none": {"effect": 0}, "x": {"effect": 1, "errors": "x"}}
    options = SMALL | {"estimators": {"f": tested}}
    mlesim.simulate(TRIAL, theta, store=tmp_path, **options | {"replicates": 10})
    mlesim.simulate(TRIAL, theta, store=tmp_path, executor=Pickling(), **options)
    whole, loaded = mlesim.simulate(TRIAL, theta, **options), mlesim.load(tmp_path, TRIAL)
    pd.testing.assert_frame_equal(loaded.estimates, whole.estimates)
    assert list(loaded.performance("bias")["scenario"]) == ["none", "x"]
    pd.testing.assert_frame_equal(loaded.sample(30, 3, "x"), whole.sample(30, 3, 1))
    other = mlesim.DataGenerator(lambda rng, n, **s: draw(rng, n, **s).assign(site="a"))
    with pytest.raises(mlesim.InputError, match="changed after this study ran"):
        mlesim.load(tmp_path, other).sample(30, 3)


def test_scenarios_that_differ_only_in_a_function_are_told_apart():
    generator = mlesim.DataGenerator(lambda rng, n, law: law(rng, n), {"centre": 0})
    laws = [lambda rng, n: rng.normal(size=n), lambda rng, n: 9 + rng.normal(size=n)]
    study = mlesim.simulate(generator, mlesim.grid(law=laws), estimators={"m": np.mean}, **SMALL)
    np.testing.assert_allclose(study.performance("bias")["value"], [0, 9], atol=0.2)


def test_arrays_work_in_scenarios_truths_and_estimates(tmp_path):
    def estimate(x):
        mean, se = x.mean(axis=0), x.std(axis=0)
        return mlesim.Estimate({"mean": mean}, {"mean": se}, {"mean": (mean - 1, mean + 2)})

    generator = mlesim.DataGenerator(
        lambda rng, n, mean: rng.normal(mean, size=(n, 2)), {"mean": lambda mean: mean}
    )
    cases = [(generator, {}), (mlesim.models.multivariate_normal(2), {"cov": [np.eye(2)]})]
    for k, (model, more) in enumerate(cases):
        theta = mlesim.grid(mean=np.array([[0, 5], [1, 7]]), **more)
        for _ in range(2):
            mlesim.simulate(
                model, theta, estimators={"f": estimate}, store=tmp_path / str(k), **SMALL
            )
        study = mlesim.load(tmp_path / str(k), model)
        row = study.estimates.query("scenario == 1 and parameter == 'mean[1]'").iloc[0]
        x = study.sample(30, 0, 1)[:, 1]
        found = row[["true", "estimate", "se", "lower", "upper"]].to_numpy(float)
        np.testing.assert_allclose(found, [7, x.mean(), x.std(), x.mean() - 1, x.mean() + 2])
        assert list(study.table(parameter="mean")["parameter"]) == ["mean[0]", "mean[1]"] * 2


@pytest.mark.parametrize(
    ("generator", "theta", "estimator", "message"),
    [
        (TRIAL, {"efect": 1}, slope, "Did you mean 'effect'"),
        (TRIAL, {}, slope, "needs a value for effect"),
        (TRIAL, {"effect": 1, "n": 5}, slope, "sample size as n="),
        (TRIAL, {"effect": 1}, "mle", "has no likelihood"),
        (TRIAL, {"effect": 1}, "normal", "needs one column"),
        (TRIAL, {"effect": 1}, lambda d: {"X": 1.0}, "Did you mean 'x'"),
        (mlesim.DataGenerator(draw, {"x": "big"}), {"effect": 1}, slope, "finite numbers"),
        (
            mlesim.DataGenerator(lambda rng, n: np.random.default_rng().random(n)),
            {},
            len,
            "from the same seed",
        ),
        (
            mlesim.DataGenerator(lambda rng, n: {"y": np.random.default_rng(1).random(n)}),
            {},
            len,
            "from different seeds",
        ),
    ],
)
def test_mistakes_are_named(generator, theta, estimator, message):
    with pytest.raises(mlesim.InputError, match=message):
        mlesim.simulate(generator, theta, estimators={"e": estimator}, **SMALL)


def test_rare_events_beside_a_fixed_covariate_are_not_taken_for_a_fixed_seed():
    generator = mlesim.DataGenerator(lambda rng, n: (np.arange(n), rng.random(n) < 0.003), {"p": 0})
    assert mlesim.simulate(generator, {}, estimators={"e": lambda d: d[1].mean()}, **SMALL).complete
