"""Composed models and regressions, from the command and from a study file."""

import json
import shlex

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import mlesim
from mlesim import InputError, censored, models, regression
from mlesim.cli import main
from mlesim.distributions.parsing import parse
from mlesim.simulation.study_file import read_study_file


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        with pytest.raises(SystemExit) as stop:
            main([*shlex.split(line), "--json"])
        out, err = capsys.readouterr()
        assert stop.value.code == status, err
        return err if status else json.loads(out)

    return run


@pytest.fixture
def rows(tmp_path):
    rng, n = np.random.default_rng(0), 80
    age, arm = rng.uniform(20, 80, n).round(1), rng.choice(["none", "low", "high"], n)
    frame = pd.DataFrame({"age": age, "arm": arm, "years": rng.integers(1, 5, n)}).assign(
        visits=rng.poisson(age / 20) * (rng.random(n) > 0.3),
        hours=rng.weibull(2, n).round(2) + 0.01,
        failed=rng.integers(0, 2, n),
    )
    frame.to_csv(tmp_path / "rows.csv", index=False)
    return frame


def test_a_regression_from_a_file_as_people_save_it(run, rows, tmp_path):
    messy = rows.rename(columns={"age": " Age "}).astype({"years": object})
    messy.loc[len(rows)] = [None, "low", 1, 5, 1.0, 0]
    text = "Clinic export\n\n" + messy.to_csv(sep=";", decimal=",", index=False)
    (tmp_path / "saved.csv").write_text(text, encoding="utf-16")
    line = "fit poisson saved.csv --formula 'visits ~ age + arm' --regression exposure=years"
    assert "Row 84, column 'Age' is empty" in run(line, 2)
    other = smf.poisson("visits ~ age + arm", rows, exposure=rows.years).fit(disp=0, tol=1e-12)
    assert run(f"{line} --skip-missing")["params"] == pytest.approx(other.params.to_dict(), 1e-6)


@pytest.mark.parametrize(
    ("line", "family", "formula", "options"),
    [
        (
            "'zero_inflated(poisson)' --formula 'visits ~ age' --formula 'zero ~ C(years)'",
            mlesim.zero_inflated("poisson"),
            "visits ~ age",
            {"formulas": {"zero": "C(years)"}},
        ),
        (
            "weibull --formula 'Surv(hours, failed) ~ age'",
            censored("weibull"),
            "hours + failed ~ age",
            {},
        ),
        (
            "weibull --formula 'hours ~ age' --event failed",
            censored("weibull"),
            "hours + failed ~ age",
            {},
        ),
        (
            "normal --formula 'np.log(hours) ~ . - visits'",
            "normal",
            "np.log(hours) ~ . - visits",
            {},
        ),
        ("'ordinal(4)' --formula 'years ~ arm'", models.ordinal(4), "years ~ arm", {}),
    ],
)
def test_the_command_fits_what_the_function_does(run, rows, line, family, formula, options):
    model, rest = line.split(" ", 1)
    fit = mlesim.fit(regression(family, formula, rows, **options), rows)
    assert run(f"fit {model} rows.csv {rest}")["params"] == pytest.approx(fit.params)


def test_vectors_are_read_from_the_columns_named(run, rows):
    line = "fit 'multivariate_normal(2)' rows.csv"
    assert "--column a,b" in run(line, 2)
    found = run(f"{line} --column hours,age --interval wald")
    assert found["params"]["mean[1]"] == pytest.approx(rows.age.mean())
    assert np.mean(found["confint"]["mean[0]"]) == pytest.approx(rows.hours.mean())


def test_two_spellings_of_a_category_are_refused_unless_meant(run, rows, tmp_path):
    rows.assign(arm=[*["Low"] * 9, *rows.arm[9:]]).to_csv(tmp_path / "rows.csv", index=False)
    assert "Spell them alike" in run("fit poisson rows.csv --formula 'visits ~ arm'", 2)
    assert len(run("fit poisson rows.csv --formula 'visits ~ C(arm)'")["params"]) == 4


def test_no_row_of_a_series_is_skipped(run, tmp_path):
    (tmp_path / "my.py").write_text(
        "import mlesim\n"
        "walk = mlesim.TimeSeriesModel(initial=lambda: 0.0, update=lambda x: x,\n"
        "    logpdf=lambda x, state, rho: -(x - rho * state) ** 2 / 2,\n"
        "    sample=lambda rng, size, state, rho: rng.normal(rho * state, 1, size),\n"
        "    params={'rho': mlesim.real})\n"
    )
    (tmp_path / "x.csv").write_text("x\n1\n2\n\n0.5\n-1\n")
    assert "Fill in row 4" in run("fit my.py:walk x.csv", 2)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("mixture(normal, 'normal').fix(sigma=[1, 1/2])", {"weight[0]", "mu[0]", "mu[1]"}),
        ("censored(truncated(weibull, low=unit), stop_share=0.6)", {"shape", "scale"}),
        ("mlesim.models.dirichlet(2).restrict(alpha=interval(1, inf))", {"alpha[0]", "alpha[1]"}),
    ],
)
def test_a_call_builds_its_model(text, names):
    assert set(parse(text, str).params) == names


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("print(1)", "cannot be called here"),
        ("normal.copy()", "cannot be called here"),
        ("normal.restrict(lambda mu: mu > 0)", "Put a function in a Python file"),
        ("mixtur(normal, normal)", "Did you mean 'mixture'"),
        ("truncated(normal, lower=0)", "takes model, low, high"),
        ("mixture(normal", "cannot be read"),
    ],
)
def test_text_is_never_run_as_python(text, message):
    with pytest.raises(InputError, match=message):
        parse(text, str)


def study(tmp_path, text):
    (tmp_path / "study.toml").write_text("n = 400\nreplicates = 2\n" + text)
    return read_study_file(tmp_path / "study.toml")


def test_a_study_file_with_random_covariates_and_named_scenarios(tmp_path):
    options = study(
        tmp_path,
        """
        [model]
        family = "zero_inflated(poisson)"
        [model.regression]
        formula = "y ~ arm"
        formulas = { zero = "~ x" }
        data = { x = { family = "normal", mu = 5, sigma = 1 }, arm = { a = 0.9, b = 0.1 } }
        [theta]
        Intercept = 1
        zero.Intercept = -1
        zero.x = 0
        [scenarios]
        null = { "arm[T.b]" = 0 }
        strong = { "arm[T.b]" = 1 }
        [estimators.plain]
        model = { family = "poisson", regression = { formula = "y ~ arm" } }
        se = "sandwich"
        """,
    )
    assert options["theta"]["strong"] == {
        "Intercept": 1,
        "zero.Intercept": -1,
        "zero.x": 0,
        "arm[T.b]": 1,
    }
    result = mlesim.simulate(**options, workers=1)
    sample, first = result.sample(), result.estimates.iloc[1]
    assert (sample.x.mean(), (sample.arm == "b").mean()) == pytest.approx((5, 0.1), abs=0.2)
    other = smf.poisson("y ~ arm", sample).fit(disp=0, cov_type="HC0")
    assert (first.estimate, first.se) == pytest.approx((other.params.iloc[1], other.bse.iloc[1]))


def test_a_study_file_takes_arrays_but_no_other_list_in_theta(tmp_path):
    options = study(tmp_path, 'model = "dirichlet(2)"\n[theta]\nalpha = [1, 2]')
    assert options["theta"] == [{"alpha": [1, 2]}]
    with pytest.raises(InputError, match="belongs under"):
        study(tmp_path, 'model = "poisson"\n[theta]\nrate = [1, 2]')
