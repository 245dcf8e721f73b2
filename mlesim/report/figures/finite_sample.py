"""The figures of `fit.check()`: how the fit behaves at the user's n, and from there on."""

from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes

from mlesim.checks import Curve, FiniteSampleCheck
from mlesim.report.figures import style
from mlesim.report.figures.curves import draw_curve, draw_limit, fit_view
from mlesim.report.figures.panels import Panel

_METHODS = {"wald": "Wald", "profile": "profile"}


def _curves(check: FiniteSampleCheck, name: str, measure: str) -> list[Curve]:
    own = [curve for curve in check.curves if curve.name == name and np.isfinite(curve.value).any()]
    return [curve for curve in own if curve.measure.startswith(measure)]


def _mark_own_size(ax: Axes, check: FiniteSampleCheck) -> None:
    ax.axvline(check.n, color=style.INK, linestyle=":", linewidth=1, label=f"your n = {check.n:,}")


def coverage(check: FiniteSampleCheck, name: str) -> list[Panel]:
    curves = _curves(check, name, "coverage_")

    def paint(ax: Axes) -> None:
        for index, curve in enumerate(curves):
            method = curve.measure.removeprefix("coverage_")
            draw_curve(ax, curve, _METHODS.get(method, method), index)
        draw_limit(ax, check.level, curves[0].tolerance, "claimed")
        _mark_own_size(ax, check)
        fit_view(ax, curves, (0, 1))
        style.percent_axis(ax.yaxis)
        style.frame(ax, "sample size n", "intervals that hold the truth")

    subtitle = "How often each interval holds the truth, from your n on."
    panel = Panel("coverage", name, f"Coverage of {style.short(name)}", subtitle, paint)
    return [panel] if curves else []


def tails(check: FiniteSampleCheck, name: str) -> list[Panel]:
    rows = [row for row in check.intervals if row.name == name and np.isfinite(row.coverage)]
    claimed = (1 - check.level) / 2

    def paint(ax: Axes) -> None:
        for index, row in enumerate(rows):
            shares = np.array([row.too_low, row.too_high])
            noise = 1.96 * np.sqrt(shares * (1 - shares) / check.replicates)
            bars = ax.bar(
                np.arange(2) + 0.36 * (index - (len(rows) - 1) / 2),
                shares,
                0.33,
                yerr=noise,
                color=style.series_style(index)["color"],
                error_kw={"ecolor": style.INK, "linewidth": 1},
                label=_METHODS.get(row.method, row.method),
            )
            labels = [f"{share:.1%}" for share in shares]
            ground = {"facecolor": "white", "linewidth": 0, "pad": 1}
            ax.bar_label(bars, labels, padding=3, fontsize=8.5, color=style.INK, bbox=ground)
        draw_limit(ax, claimed, None, "claimed")
        ax.set_xticks([0, 1], ["below the truth", "above the truth"])
        ax.set_ylim(0, 1.25 * max(claimed, *(max(row.too_low, row.too_high) for row in rows)))
        style.percent_axis(ax.yaxis)
        style.frame(ax, "where the whole interval lies", "share of samples")

    subtitle = f"On which side the intervals miss, at n = {check.n:,}."
    return [Panel("tails", name, f"Misses of {style.short(name)}", subtitle, paint)] if rows else []


def bias(check: FiniteSampleCheck, name: str) -> list[Panel]:
    curves = _curves(check, name, "bias")

    def paint(ax: Axes) -> None:
        draw_curve(ax, curves[0])
        draw_limit(ax, 0, curves[0].tolerance)
        _mark_own_size(ax, check)
        fit_view(ax, curves[:1])
        style.frame(ax, "sample size n", "bias / standard deviation")

    subtitle = "The average error, against the scatter of the estimates."
    return [Panel("bias", name, f"Bias of {style.short(name)}", subtitle, paint)] if curves else []


SINGLE: dict[str, Callable[[FiniteSampleCheck, str], list[Panel]]] = {
    "coverage": coverage,
    "tails": tails,
    "bias": bias,
}
