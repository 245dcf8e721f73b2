"""A study's performance measures: against n, as lollipops, and in nested loops."""

from __future__ import annotations

import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from mlesim.arrays import Floats
from mlesim.report.figures import style
from mlesim.report.figures.curves import draw_limit, draw_series, draw_theory
from mlesim.report.figures.panels import Panel
from mlesim.report.figures.study_view import StudyView
from mlesim.report.figures.style import literal, short

_MOST_LINES, _MOST_LOLLIPOPS = 4, 12
#: There are six colours. With more factors than two, a cell's label would not fit beside its row.
_MOST_FACTOR_LINES, _MOST_LABELLED_FACTORS = 6, 2
_MOST_ROWS, _LABEL_LETTERS = 6, 20
_Z = 1.96
#: For each measure: its title, its axis, and its ideal value given the intervals' level.
_WORDS: dict[str, tuple[str, str, Callable[[float], float] | None]] = {
    "bias": ("Bias", "average error", lambda _: 0),
    "mean": ("Mean", "average value", None),
    "median_bias": ("Median bias", "median error", lambda _: 0),
    "bias_controlled": ("Bias", "average error, score-controlled", lambda _: 0),
    "relative_bias": ("Relative bias", "average error / true value", lambda _: 0),
    "empirical_se": ("Scatter", "empirical standard error", None),
    "mse": ("Mean squared error", "mean squared error", None),
    "rmse": ("Error", "root mean squared error", None),
    "model_se": ("Standard error", "reported standard error", None),
    "model_se_error": ("Standard error", "error of the reported one, %", lambda _: 0),
    "coverage": ("Coverage", "intervals that hold the truth", lambda level: level),
    "miss_low": ("Low misses", "share of intervals", lambda level: (1 - level) / 2),
    "miss_high": ("High misses", "share of intervals", lambda level: (1 - level) / 2),
    "bias_eliminated_coverage": ("Coverage", "coverage without the bias", lambda level: level),
    "interval_width": ("Interval width", "average width", None),
    "power": ("Power", "share of intervals that exclude the null", None),
    "rejection_rate": ("Rejection rate", "share of tests that reject", None),
    "relative_precision": ("Precision", "gain over the first estimator, %", lambda _: 0),
    "efficiency": ("Efficiency", "Cramér-Rao bound / variance", lambda _: 1),
    "failure_rate": ("Failed fits", "share of fits", lambda _: 0),
}
_POWERS = ("power", "rejection_rate")
_SHARES = (
    "coverage",
    "miss_low",
    "miss_high",
    "bias_eliminated_coverage",
    "failure_rate",
    *_POWERS,
)
#: Column of `Study.theory` and its label, for the measures that theory predicts.
_THEORY = {
    "bias": ("cox_snell_bias", "Cox-Snell, for the MLE"),
    "bias_controlled": ("cox_snell_bias", "Cox-Snell, for the MLE"),
    "empirical_se": ("cramer_rao_se", "Cramér-Rao bound"),
    "rmse": ("cramer_rao_se", "Cramér-Rao bound"),
}


@dataclass(frozen=True)
class _Chart:
    view: StudyView
    measure: str
    name: str
    rows: pd.DataFrame

    @property
    def axis(self) -> str:
        return _WORDS.get(self.measure, ("", self.measure))[1]

    @property
    def ideal(self) -> float | None:
        ideal = _WORDS[self.measure][2] if self.measure in _WORDS else None
        return ideal(self.view.study.level) if ideal else None

    def parts(self, rows: pd.DataFrame) -> tuple[Floats, Floats, Floats]:
        """The values, and the ends of their 95% Monte Carlo intervals."""
        value, half = rows["value"].to_numpy(float), _Z * rows["mcse"].fillna(0).to_numpy(float)
        low, high = (0, 1) if self.measure in _SHARES else (-np.inf, np.inf)
        return value, np.maximum(value - half, low), np.minimum(value + half, high)

    @cached_property
    def outlying(self) -> set[str]:
        """The estimators whose values are too large to share a linear axis with the rest."""
        _, low, high = self.parts(self.rows)
        far = pd.Series(np.maximum(high - (self.ideal or 0), (self.ideal or 0) - low))
        extent = far.groupby(self.rows["estimator"].to_numpy()).max().sort_values()
        jumped = ((extent > 30 * extent.shift()) & (extent.shift() > 0)).cummax()
        return set() if self.measure in _SHARES else set(extent.index[jumped])

    def limits(self) -> tuple[float, float]:
        if self.measure in _POWERS and self.rows["value"].max() > 0.5:
            return -0.02, 1.02
        _, low, high = self.parts(self.rows[~self.rows["estimator"].isin(self.outlying)])
        shown = [self.ideal or 0.0, 0.01 if self.measure == "failure_rate" else self.ideal or 0.0]
        return style.padded(min(low.min(), *shown), max(high.max(), *shown))

    def finish(self, ax: Axes, x: str) -> None:
        if self.ideal is not None:
            draw_limit(ax, self.ideal, None, "ideal" if self.ideal else "")
        if self.measure in _POWERS:
            draw_limit(ax, 1 - self.view.study.level, None, "nominal size")
        if self.measure in _SHARES:
            style.percent_axis(ax.yaxis)
        style.frame(ax, x, self.axis)


def _against_n(chart: _Chart, ax: Axes) -> None:
    view, rows = chart.view, chart.rows
    several = rows["scenario"].nunique() > 1
    positive = chart.ideal is None and chart.measure not in _SHARES and (rows["value"] > 0).all()
    if positive:
        ax.set_ylim(rows["value"].min() / 1.5, rows["value"].max() * 1.5)
        style.log_y(ax)
    else:
        ax.set_ylim(chart.limits())
    for place, (_, own) in enumerate(rows.groupby(["scenario", "estimator"], sort=False)):
        estimator, scenario = own["estimator"].iloc[0], own["scenario"].iloc[0]
        names = [short(estimator)] * (not several or rows["estimator"].nunique() > 1)
        label = ", ".join(names + [view.scenario_label(scenario)] * several)
        value, low, high = chart.parts(own)
        index = place if several else view.index(estimator)
        if estimator in chart.outlying and not positive:
            look = style.series_style(index)
            ax.plot(own["n"], value, linestyle="", label=short(label, 50), **look)
            style.mark_beyond(ax, own["n"], value, look["color"])
        else:
            draw_series(ax, own["n"].to_numpy(float), value, (low, high), short(label, 50), index)
    if chart.measure in _THEORY and not several:
        column, label = _THEORY[chart.measure]
        theory = view.theory(int(rows["scenario"].iloc[0]), chart.name).dropna(subset=column)
        if len(theory):
            draw_theory(ax, theory["n"].to_numpy(float), theory[column].to_numpy(float), label)
    style.sizes_axis(ax, rows["n"])
    chart.finish(ax, "sample size n")


def _numeric_factor(view: StudyView, rows: pd.DataFrame) -> str | None:
    """The column of the one factor of unnamed scenarios, if it takes three numbers or more."""
    factors = view.study.factors
    if len(factors) != 1 or isinstance(view.study.scenario_labels[0], str):
        return None
    levels = rows[factors[0]]
    is_scale = levels.dtype.kind in "iuf" and bool(np.isfinite(levels).all())
    return factors[0] if is_scale and levels.nunique() > 2 else None


def _against_factor(column: str, chart: _Chart, ax: Axes) -> None:
    rows = chart.rows.sort_values(column, kind="stable")
    several = rows["n"].nunique() > 1
    ax.set_ylim(chart.limits())
    for place, (_, own) in enumerate(rows.groupby(["n", "estimator"], sort=False)):
        estimator, x = own["estimator"].iloc[0], own[column].to_numpy(float)
        names = [short(estimator)] * (not several or rows["estimator"].nunique() > 1)
        label = ", ".join(names + [f"n = {own['n'].iloc[0]:,}"] * several)
        value, low, high = chart.parts(own)
        index = place if several else chart.view.index(estimator)
        draw_series(ax, x, value, (low, high), label, index)
        style.mark_beyond(ax, x, value, style.series_style(index)["color"])
    chart.finish(ax, short(chart.view.study.factor_columns[column]))


def _cell_labels(view: StudyView, cells: list[tuple[int, int]]) -> list[str]:
    """What tells the cells apart, in lines that are short enough for a margin."""
    scenarios, sizes = (len(set(values)) > 1 for values in zip(*cells, strict=True))
    labels = [[view.scenario_label(s)] * scenarios + [f"n = {n:,}"] * sizes for s, n in cells]
    if len(cells) > _MOST_ROWS:
        return [short(", ".join(parts), 36) for parts in labels]
    # Without its spaces, "n = 100" cannot be broken.
    lines = (", ".join(parts).replace(" = ", "\xa0=\xa0") for parts in labels)
    return [
        textwrap.fill(line, _LABEL_LETTERS, max_lines=3, placeholder="\u2026") for line in lines
    ]


def _lollipops(chart: _Chart, ax: Axes) -> None:
    view, rows = chart.view, chart.rows
    cells = list(dict.fromkeys(zip(rows["scenario"], rows["n"], strict=True)))
    estimators = list(dict.fromkeys(rows["estimator"]))
    base, limits = chart.ideal or 0.0, chart.limits()
    for place, estimator in enumerate(estimators):
        own = rows[rows["estimator"] == estimator]
        y = np.array([cells.index(cell) for cell in zip(own["scenario"], own["n"], strict=True)])
        y = (
            place + y
            if len(cells) == 1
            else y + (place - (len(estimators) - 1) / 2) * 0.8 / len(estimators)
        )
        value, low, high = chart.parts(own)
        look = style.series_style(view.index(estimator))
        ax.hlines(y, base, value, color=look["color"], linewidth=1.2)
        ax.hlines(y, low, high, color=look["color"], linewidth=min(7, 90 / len(rows)), alpha=0.3)
        label = "" if len(cells) == 1 else short(estimator)
        ax.plot(value, y, linestyle="", markersize=min(6, 2 + 60 / len(rows)), label=label, **look)
        for beyond, edge, mark in ((value < limits[0], 0, "<"), (value > limits[1], 1, ">")):
            if beyond.any():
                off: style.Look = {
                    "color": style.INK,
                    "mfc": "white",
                    "clip_on": False,
                    "in_layout": False,
                }
                ax.plot(
                    [limits[edge]] * beyond.sum(), y[beyond], mark, label="off the scale", **off
                )
    ax.axvline(base, color=style.MUTED, linewidth=0.9)
    labels = [short(name, 16) for name in estimators]
    if len(cells) > 1:
        labels = _cell_labels(view, cells)
    every = -(-len(labels) // 14)
    ax.set_yticks(range(0, len(labels), every), [literal(x) for x in labels[::every]])
    ax.set(xlim=limits, ylim=(len(labels) - 0.4, -0.6))
    if chart.measure in _SHARES:
        style.percent_axis(ax.xaxis)
    style.frame(ax, chart.axis, "estimator" if len(cells) == 1 else "scenario", grid="x")


def _nested_loops(chart: _Chart, ax: Axes) -> None:
    """Every cell side by side, above step lines that show each factor's level there."""
    view, rows = chart.view, chart.rows
    cells = list(dict.fromkeys(zip(rows["scenario"], rows["n"], strict=True)))
    places = {cell: place for place, cell in enumerate(cells)}
    edges, (low, high) = np.arange(0.5, len(cells) + 1, dtype=float), chart.limits()
    for estimator, own in rows.groupby("estimator", sort=False):
        parts = np.full((3, len(cells)), np.nan)
        parts[:, [places[c] for c in zip(own["scenario"], own["n"], strict=True)]] = chart.parts(
            own
        )
        look = style.series_style(view.index(str(estimator)))
        colour = look["color"]
        parts[(parts < low) | (parts > high)] = np.nan
        ax.stairs(parts[2], edges, baseline=parts[1], fill=True, color=colour, alpha=0.17, lw=0)
        ax.stairs(parts[0], edges, baseline=None, color=colour, linewidth=1.3)
        size = 3.5 if len(cells) <= 40 else 1
        ax.plot(edges[1:] - 0.5, parts[0], ls="", markersize=size, label=short(estimator), **look)
    ax.set(xlim=(edges[0], edges[-1]), ylim=(low, high))
    style.mark_beyond(
        ax,
        [places[c] + 1 for c in zip(rows["scenario"], rows["n"], strict=True)],
        rows["value"],
        style.INK,
    )
    chart.finish(ax, "cell of the design")
    ax.set_yticks([tick for tick in ax.get_yticks() if low <= tick <= high])
    ax.set_xticks(sorted({1, *(t for t in ax.get_xticks() if t % 1 == 0 and 1 < t <= len(cells))}))
    designs = [view.factor_levels(scenario) | {"n": f"{n:,}"} for scenario, n in cells]
    factors = {name: [design[name] for design in designs] for name in designs[0]}
    factors = {name: levels for name, levels in factors.items() if len(set(levels)) > 1}
    step = (
        (high - low) * 0.17 / (1 - 0.14 * min(len(factors), 4)) * min(1, 4 / max(1, len(factors)))
    )
    for place, (name, levels) in enumerate(factors.items()):
        _staircase(ax, edges, name, levels, low - (place + 1) * step, step)
    ax.set_ylim(low - (len(factors) + 0.1) * step, high)


def _staircase(
    ax: Axes, edges: Floats, name: str, levels: list[str], floor: float, height: float
) -> None:
    distinct = list(dict.fromkeys(levels))
    rank = np.array([distinct.index(level) for level in levels]) / (len(distinct) - 1)
    ax.stairs(floor + 0.36 * height * rank, edges, baseline=None, color=style.MUTED, linewidth=0.9)
    text = literal(short(f"{short(name, 12)}: {', '.join(distinct)}", 56))
    at: style.Look = {"transform": ax.get_yaxis_transform(), "va": "bottom"}
    ax.text(0.01, floor + 0.4 * height, text, fontsize=7.5, color=style.MUTED, **at)


def _suitable_form(view: StudyView, rows: pd.DataFrame) -> Callable[[_Chart, Axes], None]:
    scenarios, sizes, estimators = (rows[key].nunique() for key in ("scenario", "n", "estimator"))
    factor = _numeric_factor(view, rows)
    if factor and scenarios > sizes and sizes * estimators <= _MOST_FACTOR_LINES:
        return partial(_against_factor, factor)
    if sizes > 1 and (scenarios == 1 or scenarios * estimators <= _MOST_LINES):
        return _against_n
    labelled = scenarios == 1 or len(view.factor_levels(0)) <= _MOST_LABELLED_FACTORS
    few = len(rows) <= _MOST_LOLLIPOPS or scenarios * sizes <= _MOST_ROWS
    return _lollipops if labelled and few else _nested_loops


def _panels(
    view: StudyView, name: str, measure: str, form: Callable[[_Chart, Axes], None] | None = None
) -> list[Panel]:
    about_fits = measure == "failure_rate"
    rows = view.performance(measure, None if about_fits else name)
    if rows.empty:
        return []
    form = form or _suitable_form(view, rows)
    title = _WORDS.get(measure, (measure.capitalize(),))[0]
    title, name = (title, "") if about_fits else (f"{title} of {short(name)}", name)
    paint = partial(form, _Chart(view, measure, name, rows))
    subtitle = "The bands are 95% Monte Carlo intervals."
    if measure in _POWERS and (failed := view.performance("failure_rate", name)["value"].max()):
        subtitle += f" Up to {100 * failed:.2g}% of the fits failed."
    return [Panel(measure, name, title, subtitle, paint)]


def of_measure(measure: str) -> Callable[[StudyView, str], list[Panel]]:
    """The measure in whichever form suits the design."""
    return lambda view, name: _panels(view, name, measure)


def lollipops(view: StudyView, name: str) -> list[Panel]:
    return _panels(view, name, view.measure, _lollipops)


def nested_loops(view: StudyView, name: str) -> list[Panel]:
    return _panels(view, name, view.measure, _nested_loops)
