"""The figures are tested on what they draw, and not on pixels."""

import io

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

import mlesim
from mlesim.report.figures.panels import panel_png
from mlesim.report.plotting import figures_of

SIZES = np.array([10, 40, 160])


@pytest.fixture(scope="module")
def results():
    estimators = {
        "mle": "mle",
        "wild": lambda x: 1e30 if x[0] > 2 else None if x[0] < 0.02 else np.log(2) / np.median(x),
    }
    fit = mlesim.fit("weibull", [3.1, 0.4, 2.2, 5.0, 1.7])
    return {
        "check": mlesim.verify("exponential", {"rate": 2}),
        "study": mlesim.simulate(
            "exponential", {"rate": 2}, n=SIZES, replicates=400, estimators=estimators
        ),
        "fit": fit,
        "at n": fit.check(replicates=400),
    }


def line(figure, label):
    return next(one for one in figure.axes[0].lines if one.get_label().startswith(label)).get_data()


def test_bias_is_drawn_with_the_cox_snell_line(results):
    figure = results["check"].plot("unbiasedness")
    n, bias = line(figure, "simulated")
    assert n[0] <= 10
    np.testing.assert_allclose(bias, 2 / (n - 1), rtol=0.35)
    n, theory = line(figure, "Cox-Snell")
    np.testing.assert_allclose(theory, 2 / n, rtol=1e-6)


def test_the_variance_falls_to_the_bound(results):
    n, ratio = line(results["check"].plot("efficiency"), "simulated")
    exact = n**3 / ((n - 1) ** 2 * (n - 2))
    np.testing.assert_allclose(ratio[n >= 100], exact[n >= 100], rtol=0.05)


def test_the_error_shrinks_as_the_root_of_n(results):
    n, fitted = line(results["check"].plot("rate"), "fitted")
    assert np.polyfit(np.log(n), np.log(fitted), 1)[0] == pytest.approx(-0.5, abs=0.05)


def test_a_sufficient_estimate_draws_one_likelihood_twice(results):
    figure = results["check"].plot("sufficiency")
    np.testing.assert_allclose(line(figure, "one sample"), line(figure, "another"), atol=1e-4)


def test_coverage_is_that_of_the_estimates(results):
    rows = results["study"].estimates.query("estimator == 'mle'")
    covered = ((rows["lower"] <= 2) & (rows["upper"] >= 2)).groupby(rows["n"]).mean()
    np.testing.assert_allclose(line(results["study"].plot("coverage"), "mle"), [SIZES, covered])


def test_wild_estimates_do_not_flatten_the_others(results):
    assert np.ptp(results["study"].plot("bias").axes[0].get_ylim()) < 2


def test_the_binomial_likelihood():
    figure = mlesim.fit(mlesim.models.binomial.fix(trials=10), [4]).plot("likelihood")
    p, likelihood = figure.axes[0].lines[0].get_data()
    np.testing.assert_allclose(likelihood, stats.binom.pmf(4, 10, p), atol=1e-12)
    assert np.ravel(line(figure, "MLE")) == pytest.approx([0.4, 0.2508227])


def test_a_finite_parameter_set_is_drawn_as_points():
    fit = mlesim.fit(mlesim.from_table(pd.DataFrame({1: [0.5, 0.5], 2: [0.2, 0.8]})), [1])
    np.testing.assert_allclose(
        fit.plot("likelihood").axes[0].lines[0].get_data(), [[1, 2], [0.5, 0.8]]
    )


@pytest.mark.parametrize("which", ["check", "study", "fit", "at n"])
def test_every_kind_draws_on_given_axes_and_labels_them(results, which):
    before = dict(matplotlib.rcParams)
    for kind in figures_of(results[which]).kinds:
        ax = Figure().add_subplot()
        assert results[which].plot(kind, ax=ax) is ax.figure
        assert ax.has_data() and ax.get_xlabel() and ax.get_ylabel(), kind
    assert dict(matplotlib.rcParams) == before


@pytest.mark.parametrize(
    ("form", "start"), [("png", b"\x89PNG"), ("svg", b"<?xml"), ("pdf", b"%PDF")]
)
def test_a_figure_saves(results, form, start):
    results["fit"].plot("contour").savefig(file := io.BytesIO(), format=form)
    assert file.getvalue().startswith(start)


def test_an_unknown_kind_is_named(results):
    with pytest.raises(mlesim.InputError, match="Did you mean 'coverage'"):
        results["study"].plot("covrage")


def test_the_failures_figure_counts_whichever_parameter_is_infinite():
    study = mlesim.simulate("negative_binomial", {"mean": 3, "size": 10}, n=20, replicates=200)
    samples = np.array([study.sample(replicate=k) for k in range(200)])
    expected = np.mean(samples.var(axis=1) <= samples.mean(axis=1) + 1e-12)
    assert study.plot("failures").axes[0].lines[0].get_xdata() == pytest.approx([expected])


def test_figures_ignore_the_users_settings(tmp_path):
    study = mlesim.simulate("exponential", {"rate": 2}, n=[10, 20], replicates=20)

    def drawn():
        file = io.BytesIO()
        study.plot("bias").savefig(file, format="png", dpi=40)
        return file.getvalue(), panel_png(figures_of(study).panels("bias")[0])

    usual = drawn()
    with matplotlib.style.context(["dark_background", {"text.usetex": True, "font.size": 30}]):
        assert drawn() == usual
        assert matplotlib.rcParams["text.usetex"]


def test_a_panel_on_a_dark_figure_stays_readable(results):
    with matplotlib.style.context("dark_background"):
        ax = Figure().add_subplot()
        results["study"].plot("bias", ax=ax)
    assert ax.get_facecolor() == (1, 1, 1, 1)
    assert {ax.title.get_color(), ax.xaxis.label.get_color()} == {"white"}


def test_a_mixed_models_law_is_that_of_its_rows():
    model = mlesim.regression("normal", "y ~ 1", {"g": np.repeat(np.arange(20), 3)}, groups="g")
    theta = {"Intercept": 1, "sigma": 1, "sd[Intercept]": 2}
    fit = mlesim.fit(model, mlesim.simulate(model, theta, n=20, replicates=1).sample())
    x, fitted = fit.plot("law").axes[0].lines[-1].get_data()
    marginal = stats.norm(fit.params["Intercept"], np.hypot(*list(fit.theta.values())[1:]))
    # About 17,000 groups are drawn, so a share has a standard error of at most 0.004.
    np.testing.assert_allclose(fitted, marginal.sf(x), atol=4 * 0.004)
