"""The powers that `sample_size` simulated, and where they reach their goal."""

from matplotlib.axes import Axes

from mlesim.report.figures import style
from mlesim.report.figures.curves import draw_limit
from mlesim.report.figures.panels import Panel
from mlesim.simulation import SampleSize


def power_curve(found: SampleSize, name: str) -> list[Panel]:
    curve = found.curve.dropna()
    curve = curve[curve["n"].between(found.n / 2, found.n * 2)]

    def paint(ax: Axes) -> None:
        low, high = found.interval
        label = f"95% range of n: {low:,} to {high:,}"
        ax.axvspan(low - 0.5, high + 0.5, color=style.TOLERATED, linewidth=0, label=label)
        look, half = style.series_style(0), 1.96 * curve["mcse"]
        ends = (curve["power"] - half).clip(lower=0), (curve["power"] + half).clip(upper=1)
        ax.vlines(curve["n"], *ends, color=look["color"], alpha=0.3, linewidth=3)
        ax.plot(curve["n"], curve["power"], linestyle="", markersize=4.5, label="simulated", **look)
        draw_limit(ax, found.power, None, "goal")
        style.percent_axis(ax.yaxis)
        style.frame(ax, "sample size n", "share of tests that reject")

    title = f"Power for {style.short(name, 16)}: n = {found.n:,}"
    return [Panel("power", name, title, "The bars are 95% Monte Carlo intervals.", paint)]
