"""P-values, degrees of freedom, extra outputs, tracebacks, and the measures of them."""

import numpy as np
import pytest
from scipy import stats

import mlesim
from mlesim.simulation.estimators import as_estimator


def run(estimator, replicates=400, n=5, mu=0.0, **options):
    theta = {"mu": mu, "sigma": 1}
    options = {"estimators": {"e": estimator}, "workers": 1} | options
    return mlesim.simulate("normal", theta, n=n, replicates=replicates, **options)


def t_test(x):
    mean, se, df = x.mean(axis=-1), stats.sem(x, axis=-1), x.shape[-1] - 1
    pvalue = 2 * stats.t.sf(np.abs(mean / se), df)
    extra = {"positive": mean > 0, "n": x.shape[-1]}
    return mlesim.Estimate({"mu": mean}, {"mu": se}, df=df, pvalue={"t": pvalue}, extra=extra)


def test_t_intervals_agree_with_the_t_test_whose_power_is_known():
    study = run(mlesim.batched(t_test), 20_000, mu=1, level=0.9)
    rows = study.performance().set_index(["parameter", "measure"])
    value, mcse, _ = rows.loc["t", "rejection_rate"][["value", "mcse", "used"]]
    assert value == rows.loc["mu", "power"]["value"]
    assert abs(value - stats.nct.sf(stats.t.ppf(0.95, 4), 4, 5**0.5)) < 4 * mcse
    assert set(rows.loc["t"].index) == {"rejection_rate", "failure_rate"}
    assert rows.loc["positive", "mean"]["value"] == pytest.approx(stats.norm.cdf(5**0.5), abs=0.004)
    assert (study.estimates["extra_n"] == 5).all() and "rejection_rate" in study.table()


def test_a_failed_test_is_counted_and_is_not_a_non_rejection():
    def test(x):
        if x[0] > 1:
            raise ValueError("no")
        return mlesim.Estimate({}, pvalue={"a": np.nan if x[0] < -1 else 0.01})

    study = run(test)
    failed = sum(abs(study.sample(5, k)[0]) > 1 for k in range(400))
    rate, failures = study.performance().itertuples()
    rate, failures = sorted([rate, failures], key=lambda row: row.measure, reverse=True)
    assert (rate.value, rate.used, failures.value) == (1, 400 - failed, failed / 400)
    assert study.failures()["count"].sum() == failed
    assert study.performance("power")["value"].item() == 1 and study.table("bias").empty
    assert list(study.table().columns[-2:]) == ["rejection_rate", "failure_rate"]


def test_a_missing_pvalue_leaves_the_estimate_and_is_listed():
    study = run(lambda x: mlesim.Estimate({"mu": 1.0}, pvalue={"mu": np.nan if x[0] > 0 else 0.5}))
    bias, rate, failures = study.performance(
        ["bias", "rejection_rate", "failure_rate"]
    ).itertuples()
    assert bias.used == 400 and rate.used == round(400 * (1 - failures.value)) < 300
    assert list(study.failures()["message"]) == ["no p-value for mu"]


@pytest.mark.parametrize(
    ("output", "message"),
    [
        ({"pvalue": 0.3}, "as a dict by name"),
        ({"pvalue": {"t": 2.1}}, "from 0 to 1"),
        ({"params": {"mu": 0}, "extra": {"mu": 1}}, "rename the extra"),
        ({"extra": {"k": 1}}, "and no p-value"),
    ],
)
def test_faulty_outputs_are_refused(output, message):
    with pytest.raises(mlesim.InputError, match=message):
        run(lambda x: mlesim.Estimate(**output), 4)


def test_median_bias_has_its_known_value_and_error():
    study = mlesim.simulate("exponential", {"rate": 1}, n=5, replicates=40_000)
    row = study.performance("median_bias").iloc[0]
    law = stats.invgamma(5, scale=5)
    assert row["mcse"] == pytest.approx(1 / (2 * law.pdf(law.median()) * 200), rel=0.15)
    assert abs(row["value"] - (law.median() - 1)) < 4 * row["mcse"]


def test_own_measures_take_columns_or_a_frame_and_get_a_bootstrap_error():
    study = run(lambda x: {"mu": x.mean()})
    own = {
        "columns": lambda estimate, true: np.mean(estimate - true),
        "frame": lambda rows: (rows["estimate"] - rows["true"]).mean(),
    }
    bias, *others = study.performance(["bias", own]).itertuples()
    others += mlesim.performance(study.estimates, true=0, measures=own).itertuples()
    for row in others:
        assert (row.value, row.used) == (pytest.approx(bias.value), 400)
        assert row.mcse == pytest.approx(bias.mcse, rel=0.12)
    with pytest.raises(mlesim.InputError, match="lambda estimate, true"):
        study.performance({"ambiguous": lambda x: np.mean(x)})


def test_an_exception_keeps_a_traceback_that_starts_in_the_users_code():
    def broken(x):
        return {"rate": x[99] if x[0] > 1 else 1.0}

    model = mlesim.models.exponential.prepared()
    samples = model.draw(np.random.default_rng(0), np.ones(1), 20, 3)
    found = as_estimator(broken, model).apply(samples, 0.95)
    assert list(found.tracebacks) == np.flatnonzero(samples.values[:, 0] > 1).tolist()
    text = found.take(np.array([max(found.tracebacks)])).tracebacks[0]
    assert "in broken" in text and "IndexError" in text and "user_functions" not in text
