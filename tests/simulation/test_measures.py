import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mlesim
from mlesim.simulation.measures.wide_tables import with_mcse

PRINTED = {
    "bias": [(0.0168, 0.0048), (0.0009, 0.0042)],
    "empirical_se": [(0.1511, 0.0034), (0.1320, 0.0030)],
    "mse": [(0.0231, 0.0011), (0.0174, 0.0009)],
    "model_se": [(0.1471, 0.0005), (0.1349, 0.0006)],
    "model_se_error": [(-2.6594, 2.2055), (2.2233, 2.3323)],
    "coverage": [(0.943, 0.0073), (0.949, 0.0070)],
    "power": [(0.946, 0.0071), (0.969, 0.0055)],
    "relative_precision": [(0, 0), (31.0463, 3.9375)],
}
ASSUME_NORMALITY = {"empirical_se", "model_se_error", "relative_precision"}


@pytest.mark.parametrize("shuffled", [False, True])
def test_the_table_that_rsimsum_prints(shared_data, shuffled):
    frame = pd.read_csv(shared_data / "MIsim.csv")
    options = {"reference": "CC"} if shuffled else {}
    frame = frame.sample(frac=1, random_state=0) if shuffled else frame
    found = mlesim.performance(frame, estimate="b", se="se", true=0.5, by=["method"], **options)
    found = found.set_index(["measure", "method"])
    for measure, rows in PRINTED.items():
        for method, (value, mcse) in zip(["CC", "MI_LOGT"], rows, strict=True):
            row = found.loc[measure, method]
            assert row.value == pytest.approx(value, abs=5e-5)
            loose = {"rel": 0.15} if measure in ASSUME_NORMALITY else {"abs": 5e-5}
            assert row.mcse == pytest.approx(mcse, **loose), measure


def test_every_mcse_matches_the_spread_of_repeated_studies():
    """The exponential rate at n = 20 is skewed, and its standard error moves with it."""
    studies, replicates = 500, 400
    x = np.random.default_rng(0).exponential(1 / 2, size=(studies * replicates, 20))
    frames = [
        pd.DataFrame({"study": np.arange(len(x)) // replicates, "method": name, "b": b})
        for name, b in [("all", 1 / x.mean(axis=1)), ("most", 1 / x[:, :15].mean(axis=1))]
    ]
    frame = pd.concat(frames).assign(se=lambda f: f.b / np.sqrt(20))
    found = mlesim.performance(
        frame, estimate="b", se="se", true=2, by=["study", "method"], null=1.3
    )
    grouped = found.groupby(["method", "measure"])
    ratios = grouped.mcse.apply(lambda m: np.sqrt((m**2).mean())) / grouped.value.std()
    varying = ratios[grouped.value.std() > 0]
    assert len(varying) == 27  # All but the failure rates, and the reference against itself.
    assert (abs(varying - 1) < 0.15).all(), varying


def small(**changes):
    return pd.DataFrame({"b": [1.0, 2, 4, 9], "se": [1.0, 1, 1, 1]} | changes)


def measures(frame, **options):
    options = {"estimate": "b", "se": "se", "true": 3} | options
    return mlesim.performance(frame, **options).set_index("measure")


def test_four_replicates_by_hand():
    found = measures(small()).value
    by_hand = {
        "bias": 1,
        "relative_bias": 1 / 3,
        "empirical_se": np.sqrt(38 / 3),
        "mse": 10.5,
        "rmse": np.sqrt(10.5),
        "model_se": 1,
        "model_se_error": 100 * (np.sqrt(3 / 38) - 1),
        "coverage": 0.5,
        "miss_low": 0.25,
        "miss_high": 0.25,
        "bias_eliminated_coverage": 0.25,
        "interval_width": 2 * 1.959963985,
        "power": 0.75,
        "failure_rate": 0,
    }
    assert found.dropna().to_dict() == pytest.approx(by_hand)


def test_a_missing_standard_error_keeps_its_estimate():
    found = measures(small(se=[1, np.nan, np.nan, 1]))
    assert (found.value["bias"], found.used["bias"], found.used["coverage"]) == (1, 4, 2)


def test_a_missing_estimate_is_a_failure():
    found = measures(small(b=[1, None, np.inf, 9]))
    assert (found.value["failure_rate"], found.value["bias"]) == (0.5, 2)


def test_full_coverage_still_has_an_error():
    row = measures(small(se=[9.0] * 4)).loc["coverage"]
    assert row.value == 1 and row.mcse > 0.1


def test_a_missing_key_is_a_group():
    found = mlesim.performance(small(g=["a", None, "a", None]), estimate="b", true=0, by="g")
    assert found.query("measure == 'bias'").value.tolist() == [2.5, 5.5]


@given(st.integers(-140, 140))
def test_measures_move_with_the_units(power):
    unit = 10.0**power
    plain, scaled = measures(small()), measures(small() * unit, true=3 * unit)
    for measure, degree in [("empirical_se", 1), ("mse", 2), ("model_se_error", 0), ("rmse", 1)]:
        np.testing.assert_allclose(scaled.loc[measure][:2] / unit**degree, plain.loc[measure][:2])


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (small(), {"estimate": "bb"}, "Did you mean 'b'"),
        (small(b=[1, 2, "n/a", 4]), {}, "'n/a' in row 2"),
        (small(se=[1, -1, 1, 1]), {}, "negative .* row 1"),
        (small(), {"lower": "b"}, "both ends"),
        (small(), {"measures": ["bais"]}, "Did you mean 'bias'"),
        (small(m=list("aabb")), {"by": "m", "reference": "c"}, "reference must be"),
        (small().iloc[:0], {}, "no rows"),
        ([1, 2], {}, "DataFrame"),
    ],
)
def test_bad_results_are_refused(frame, options, message):
    with pytest.raises(mlesim.InputError, match=message):
        measures(frame, **options)


@pytest.mark.parametrize(
    ("value", "mcse", "text"),
    [
        (0.016766, 0.004779, "0.0168 (0.0048)"),
        (-0.00001, 0.00996, "0.000 (0.010)"),
        (12345.6, 234.0, "12350 (230)"),
        (1.2345e-9, 2.1e-11, "1.234e-9 (0.021e-9)"),
        (np.nan, np.nan, "-"),
        (2.0, 0.0, "2 (0)"),
    ],
)
def test_a_cell_shows_only_digits_that_mean_something(value, mcse, text):
    assert with_mcse(value, mcse) == text


def test_tables_keep_names_as_text():
    estimators = {"mle": "mle", "a|b_1 & 5% <i>\\x": lambda x: 1 / np.median(x)}
    study = mlesim.simulate(
        "exponential", {"rate": 1}, n=[9, 18], replicates=9, estimators=estimators
    )
    table = study.table(["bias", "model_se"])
    assert list(table.columns) == ["scenario", "n", "estimator", "parameter", "bias", "model_se"]
    assert r"a\|b_1 &amp; 5% &lt;i&gt;\\x" in table.to_markdown()
    latex = table.drop(columns="scenario").to_latex()
    assert r"a\textbar{}b\_1 \& 5\% \textless{}i\textgreater{}\textbackslash{}x" in latex
    assert r"$n$ & Estimator & Parameter & Bias & Model SE \\" in latex
    assert list(study.table("bias", columns="n").columns[-2:]) == ["n = 9", "n = 18"]


def test_an_interval_counts_where_its_estimate_is_infinite():
    frame = pd.DataFrame(
        {
            "estimate": [2, 3, np.inf, np.inf, np.nan],
            "low": [-1, 1, 1, 5, np.nan],
            "high": [3, 5, np.inf, np.inf, np.nan],
        }
    )
    found = mlesim.performance(frame, true=2, lower="low", upper="high").set_index("measure")
    wanted = ["coverage", "miss_high", "power", "bias", "interval_width", "failure_rate"]
    assert found.value[wanted].tolist() == [0.75, 0.25, 0.75, 0.5, 4, 0.6]
    assert found.used[wanted].tolist() == [4, 4, 4, 2, 2, 5]


def test_an_own_estimator_may_give_an_infinite_estimate_with_an_interval():
    def estimator(x):
        endless = x[0] > 0
        return mlesim.Estimate(
            [np.inf if endless else 0, 1], interval=[(2 * endless - 1, np.inf)] * 2
        )

    theta = {"mu": 0, "sigma": 1}
    study = mlesim.simulate("normal", theta, n=1, replicates=20, estimators={"a": estimator})
    finite = np.mean([study.sample(replicate=k)[0] <= 0 for k in range(20)])
    coverage = study.performance("coverage")
    assert coverage.value.tolist() == [finite, 1] and coverage.used.tolist() == [20, 20]
