"""Tables and figures that a journal can take as they are."""

import re

import pandas as pd
import pytest

import mlesim
from mlesim.report import pages
from mlesim.report.plotting import figures_of
from mlesim.simulation.measures.wide_tables import wide

THETA = {"no effect": {"mu": 0, "sigma": 1}, "a $trong_effect": {"mu": 0.5, "sigma": 2}}


@pytest.fixture(scope="module")
def study():
    estimators = {"normal": "mle", "logistic": "logistic"}
    return mlesim.simulate("normal", THETA, n=20, replicates=60, estimators=estimators)


def table_of(*cells):
    rows = pd.DataFrame(cells, columns=["value", "mcse"])
    rows = rows.assign(scenario=range(len(rows)), k=range(len(rows)), n=5, measure="bias")
    return wide(rows[["scenario", "k", "n", "measure", "value", "mcse"]])


def test_digits_follow_the_error_and_like_cells_share_them():
    table = table_of((0.94312, 0.0073), (0.88449, 0.0101), (0.1234567, 0.0000321))
    assert list(table["bias"]) == ["0.943 (0.007)", "0.884 (0.010)", "0.123457 (0.000032)"]


@pytest.mark.parametrize("mcse", [True, False])
def test_latex_aligns_decimals_and_has_no_column_of_row_numbers(mcse):
    latex = table_of((-123.456, 12), (0.01234, 0.0011), (-1.5, 0.25)).to_latex(mcse=mcse)
    assert r"k & $n$ & Bias \\" in latex and ("(" in latex) == mcse
    cells = re.findall(r"& \$([^$]*)\$ \\\\", latex)
    # With its padding written out, each cell has the same characters in the same places.
    padded = [re.sub(r"\\phantom|[{}]", "", cell) for cell in cells]
    assert len(cells) == 3 and len({cell.index(".") for cell in padded}) == 1
    assert len(set(map(len, padded))) == 1


def test_scenario_numbers_stay_where_nothing_else_tells_rows_apart():
    assert "Scenario" in table_of((1, 0.1), (2, 0.1)).drop(columns="k").to_latex()


def test_names_stand_for_the_factors_in_tables_and_figures(study):
    table = study.table("bias", parameter="mu", mcse=False)
    assert list(table.columns) == ["scenario", "n", "estimator", "parameter", "bias"]
    assert list(table["scenario"]) == list(THETA) and "(" not in table["bias"][0]
    assert r"a \$trong\_effect" in table.to_latex()
    ticks = study.plot("bias", "mu").axes[0].get_yticklabels()
    assert [tick.get_text() for tick in ticks] == ["no effect", r"a \$trong_effect"]


def test_figures_show_the_estimands_and_every_scenario(study):
    assert figures_of(study).names == ["mu", "sigma"]
    zips = figures_of(study, "mu").panels("zip")
    assert [panel.subtitle.split(",")[0] for panel in zips] == list(THETA)
    assert len(figures_of(study, ["loc"], scenario="no effect").panels("zip")) == 1


def test_a_narrowed_report_shows_power_and_no_other_parameter(study, tmp_path):
    study.save(tmp_path, parameter="mu")
    figures = {path.name for path in tmp_path.glob("*.png")}
    assert "power-mu.png" in figures and all("-mu." in name for name in figures)
    assert set(pd.read_csv(tmp_path / "estimates.csv")["parameter"]) == {"mu"}
    assert "Power" in (tmp_path / "table.tex").read_text()
    assert "power" not in [panel.kind for panel in figures_of(study, "sigma").panels("overview")]


def test_power_is_drawn_against_the_effect():
    study = mlesim.simulate("normal", mlesim.grid(mu=[0.4, 0, 0.2], sigma=1), n=30, replicates=50)
    x, y = study.plot("power", "mu").axes[0].lines[0].get_data()
    power = study.performance("power", parameter="mu").sort_values("mu")
    assert list(x) == [0, 0.2, 0.4] and list(y) == list(power["value"])


@pytest.mark.parametrize(
    ("caption", "written"),
    [
        ("95% intervals for log_or", r"95\% intervals for log\_or"),
        (r"$\beta_1$ at 95% and 99\%", r"$\beta_1$ at 95\% and 99\%"),
    ],
)
def test_a_caption_is_text_unless_it_is_latex(caption, written):
    assert rf"\caption{{{written}}}" in table_of((1, 0.1)).to_latex(caption=caption)


def test_failed_fits_stay_visible_in_zip_plots_and_histograms():
    model = mlesim.regression("bernoulli", "y ~ x", {"x": [0, 1]})
    study = mlesim.simulate(model, {"Intercept": 0, "x": 2}, n=[20, 200], replicates=200)
    (marks,) = (line for line in study.plot("zip", "x").axes[0].lines if line.get_marker() == ">")
    rows = study.estimates.query("n == 20 and parameter == 'x'")
    assert len(marks.get_xdata()) == (rows["estimate"] == float("inf")).sum() > 0
    sizes = study.plot("histogram", "x").axes[0].get_yticklabels()
    assert [size.get_text() for size in sizes] == ["200", "20"]


def test_a_fits_page_names_its_method_and_its_intervals():
    data = [3.1, 0.4, 2.2, 5.0, 1.7]
    fit = mlesim.fit("exponential", data, method="cox_snell", se="sandwich")
    page = pages.of_fit(fit)
    assert eval(page.source, {"mlesim": mlesim, "data": data}).confint() == fit.confint()
    assert "Wald intervals" in page.parts[0].blocks[1]
