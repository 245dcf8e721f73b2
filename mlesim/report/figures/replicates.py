"""A study's single replicates: their intervals, pulls, pairs and likelihood ratios."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from scipy.special import chdtrc

from mlesim.arrays import Floats
from mlesim.checks import Errors
from mlesim.errors import InputError
from mlesim.report.figures import style
from mlesim.report.figures.curves import draw_theory
from mlesim.report.figures.errors import Z_LIMIT, bin_edges, density, normal_density
from mlesim.report.figures.panels import Panel
from mlesim.report.figures.study_view import StudyView
from mlesim.report.figures.style import short
from mlesim.simulation.measures.definitions import Replicates

_MOST_MARKS = 600
#: Beyond this many scenarios, zip plots are drawn only for one that is asked for.
MOST_ZIP_SCENARIOS = 24
#: An estimator keeps a scale of its own if another's intervals are this many times as wide.
_MOST_SHRINKING = 4


def _zip(
    results: Replicates, level: float, name: str, limits: tuple[float, float], ax: Axes
) -> None:
    true = results.true[0]
    known = results.has_interval
    estimate, lower, upper = results.estimate[known], results.lower[known], results.upper[known]
    misses = (lower > true) | (upper < true)
    with np.errstate(all="ignore"):
        arm = np.where(estimate > true, estimate - lower, upper - estimate)
        order = np.lexsort((np.nan_to_num(np.abs(estimate - true) / arm), misses))
    places = np.linspace(0, len(order) - 1, min(len(order), _MOST_MARKS)).round().astype(int)
    shown, y = order[places], (places + 0.5) / len(order)
    width = float(np.clip(150 / len(shown), 0.45, 2))
    for wanted, colour, label in ((False, style.SKY, "holds"), (True, style.INK, "misses")):
        own = misses[shown] == wanted
        ends = np.clip([lower[shown][own], upper[shown][own]], *limits)
        lines = ax.hlines(y[own], ends[0], ends[1], color=colour, linewidth=width)
        ax.plot([], [], color=colour, label=f"{label} ({np.mean(misses == wanted):.1%})")
        lines.set_gid(label)
    for beyond, edge, marker in ((upper < limits[0], 0, "<"), (lower > limits[1], 1, ">")):
        if len(heights := y[beyond[shown]]):
            look: style.Look = {"mfc": "white", "ms": 5, "clip_on": False, "label": "off the scale"}
            ax.plot(np.full(len(heights), limits[edge]), heights, marker, color=style.INK, **look)
    ax.axvline(true, color="white", linewidth=1.2)
    ax.axhline(level, color=style.THEORY, linestyle="--", linewidth=1.5, label="claimed")
    ax.set(xlim=limits, ylim=(0, 1.01))
    style.percent_axis(ax.yaxis)
    style.frame(
        ax, f"interval for {short(name)} (true: {style.number(true)})", "share of samples", grid=""
    )


def zips(view: StudyView, name: str) -> list[Panel]:
    """For each scenario, at its first n, a panel for each estimator; they share their scale."""
    first = {cell.scenario: cell for cell in reversed(view.cell_results)}
    panels = []
    for _, cell in sorted(first.items())[:MOST_ZIP_SCENARIOS]:
        found = {
            estimator: results
            for estimator, results in view.replicates(cell, name).items()
            if np.isfinite(results.true[0]) and results.has_interval.any()
        }
        views = [
            style.view([r.lower[r.has_interval], r.upper[r.has_interval]], [r.true[0]])
            for r in found.values()
        ]
        subtitle = f"{view.cell_label(cell)}; the misses are on top."
        for (estimator, results), own in zip(found.items(), views, strict=True):
            shared = min(low for low, _ in views), max(high for _, high in views)
            limits = shared if np.ptp(shared) < _MOST_SHRINKING * np.ptp(own) else own
            title = f"Intervals for {short(name)} by {short(estimator)}"
            paint = partial(_zip, results, view.study.level, name, limits)
            panels.append(Panel("zip", name, title, subtitle, paint))
    return panels


def pulls(view: StudyView, name: str) -> list[Panel]:
    cell = view.cell_results[0]
    with np.errstate(all="ignore"):
        every = {k: (r.estimate - r.true) / r.se for k, r in view.replicates(cell, name).items()}
    found = {k: pull[np.isfinite(pull)] for k, pull in every.items() if np.isfinite(pull).sum() > 1}

    def paint(ax: Axes) -> None:
        for estimator, pull in found.items():
            edges = bin_edges(
                pull, -Z_LIMIT, Z_LIMIT, int(np.clip(2.6 * len(pull) ** (1 / 3), 14, 56))
            )
            colour = style.series_style(view.index(estimator))["color"]
            moments = f"mean {style.number(pull.mean(), 2)}, sd {style.number(pull.std(ddof=1), 3)}"
            heights = density(pull, edges)
            label = f"{short(estimator, 18)}: {moments}"
            ax.stairs(heights, edges, color=colour, linewidth=1.5, label=label)
            ax.stairs(heights, edges, color=colour, fill=True, alpha=0.12, linewidth=0)
        z = np.linspace(-Z_LIMIT, Z_LIMIT, 161)
        draw_theory(ax, z, normal_density(z), "standard normal")
        ax.set_xlim(-Z_LIMIT, Z_LIMIT)
        style.frame(ax, "(estimate \u2212 truth) / standard error", "density")

    subtitle = f"Honest standard errors give the bell; {view.cell_label(cell)}."
    return [Panel("pull", name, f"Pulls of {short(name)}", subtitle, paint)] if found else []


def _pair(first: tuple[str, Replicates], second: tuple[str, Replicates], ax: Axes) -> None:
    x, y = first[1].estimate[: 3 * _MOST_MARKS], second[1].estimate[: 3 * _MOST_MARKS]
    true = first[1].true[0]
    ax.scatter(x, y, s=7, color=style.SIMULATED, alpha=0.35, linewidth=0, label="one sample")
    across, up = style.view(x, [true]), style.view(y, [true])
    draw_theory(ax, np.array(across), np.array(across), "equal")
    if np.isfinite(true):
        ax.plot(true, true, "P", color=style.INK, mec="white", ms=10, label="truth", zorder=5)
    ax.set(xlim=across, ylim=up)
    style.mark_beyond(ax, np.clip(x, *across), y)
    style.frame(ax, f"estimate by {short(first[0])}", f"estimate by {short(second[0])}", grid="xy")


def comparisons(view: StudyView, name: str) -> list[Panel]:
    cell = view.cell_results[0]
    results = [
        (estimator, own)
        for estimator, own in view.replicates(cell, name).items()
        if np.isfinite(own.estimate).any()
    ]
    subtitle = f"Two estimators on the same samples; {view.cell_label(cell)}."
    different = [
        other
        for other in results[1:]
        if not np.array_equal(other[1].estimate, results[0][1].estimate, equal_nan=True)
    ]
    title = f"Estimates of {short(name)}, in pairs"
    return [
        Panel("comparison", name, title, subtitle, partial(_pair, results[0], other))
        for other in different or results[1:]
    ]


def likelihood_ratios(view: StudyView, name: str) -> list[Panel]:
    """The largest model fitted against the smallest, or if they are alike, against the truth."""
    methods = view.study.methods
    sizes = {key: method.parameters for key, method in methods.items()}
    large, small = max(sizes, key=sizes.__getitem__), min(sizes, key=sizes.__getitem__)
    null = small if sizes[small] < sizes[large] else None
    try:
        rows = view.study.likelihood_ratio_statistics(large, null).dropna(subset="statistic")
    except InputError:  # The study has no two nested models, and none that holds the truth.
        return []
    scenario = view.cell_results[0].scenario
    sizes_shown = [o.n for o in view.cell_results if o.scenario == scenario][:5]
    rows = rows[
        (rows["scenario"] == view.study.scenario_labels[scenario]) & rows["n"].isin(sizes_shown)
    ]
    if rows.empty:
        return []
    degrees = int(rows["degrees"].iloc[0])

    def paint(ax: Axes) -> None:
        x = np.linspace(1e-4, degrees + 5 * np.sqrt(2 * degrees) + 2, 200)
        for index, (_, own) in enumerate(rows.groupby("n")):
            ordered = np.sort(own["statistic"].to_numpy(float))
            above = 1 - np.searchsorted(ordered, x, side="right") / len(ordered)
            half = 1.96 * np.sqrt(above * (1 - above) / len(ordered))
            colour = style.series_style(index)["color"]
            shown = np.where(above > 0, above, np.nan)
            ax.plot(x, shown, color=colour, linewidth=1.6, label=f"n = {own['n'].iloc[0]:,}")
            ax.fill_between(x, shown - half, shown + half, color=colour, alpha=0.15, linewidth=0)
        draw_theory(ax, x, chdtrc(degrees, x), f"chi-squared({degrees})")
        ax.set(xlim=(0, x[-1]), ylim=(chdtrc(degrees, x[-1]) / 3, 1.3))
        style.log_y(ax)
        style.frame(ax, "2 \u00d7 log of the likelihood ratio", "share of samples beyond")

    subtitle = f"{short(large)} against {short(null or 'the true theta')}, beside Wilks' theorem."
    return [Panel("likelihood_ratio", "", "Likelihood ratio", subtitle, paint)]


def over_sizes(
    draw: Callable[[Sequence[Errors]], list[Panel]],
) -> Callable[[StudyView, str], list[Panel]]:
    """A figure of the errors at each n, for each estimator, in the first scenario."""

    def panels(view: StudyView, name: str) -> list[Panel]:
        scenario = view.cell_results[0].scenario
        bounds = view.theory(scenario, name).set_index("n")["cramer_rao_se"]
        by_estimator: dict[str, list[Errors]] = {}
        for cell in (
            cell_result for cell_result in view.cell_results if cell_result.scenario == scenario
        ):
            for estimator, results in view.replicates(cell, name).items():
                errors: Floats = results.estimate - results.true
                if len(errors := errors[np.isfinite(errors)]) > 1:
                    with np.errstate(over="ignore"):
                        sd = float(errors.std(ddof=1))
                    at_n = Errors(
                        name, cell.n, results.true[0], errors, sd, bounds.get(cell.n, np.nan)
                    )
                    by_estimator.setdefault(estimator, []).append(at_n)
        where = view.scenario_label(scenario)
        return [
            replace(
                panel,
                title=f"{panel.title} by {short(estimator)}",
                subtitle=panel.subtitle + f" At {where}." * bool(where),
            )
            for estimator, by_size in by_estimator.items()
            for panel in draw(by_size)
        ]

    return panels
