"""The errors of the estimates at several sample sizes: as a funnel, histograms and Q-Q plots."""

from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from scipy.special import ndtr, ndtri

from mlesim.arrays import Floats
from mlesim.checks import Errors
from mlesim.checks.bands import NORMAL_IQR
from mlesim.report.figures import style
from mlesim.report.figures.curves import draw_theory
from mlesim.report.figures.panels import Panel

REACH = 4.2  # Standard deviations on each side; a normal error is beyond once in 37,000 times.
_DOTS = 250


def normal_density(z: Floats) -> Floats:
    return np.asarray(np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi))


def bin_edges(values: Floats, low: float, high: float, bins: int) -> Floats:
    """About `bins` equal bins. On a lattice each holds as many of its points, or it would comb."""
    width = (high - low) / bins
    inside = np.unique(values[(values >= low) & (values <= high)])
    gaps = np.diff(inside)
    gaps = gaps[gaps > 1e-6 * width]
    if len(gaps) and len(inside) < 0.8 * len(values):
        step = gaps.min()
        if np.allclose(gaps / step, np.round(gaps / step), atol=0.01):
            width = step * max(1, round(width / step))
            low = inside[0] - step / 2 - width * np.ceil((inside[0] - low) / width)
    return np.asarray(low + width * np.arange(np.ceil((high - low) / width) + 1))


def density(values: Floats, edges: Floats) -> Floats:
    """Bar heights as shares of all the values, so that those off the scale are not hidden."""
    return np.asarray(np.histogram(values, edges)[0] / np.diff(edges) / len(values))


def _standardised(errors: Errors) -> tuple[Floats, bool]:
    """The errors over their standard deviation, or over its robust twin where outliers rule it."""
    robust = np.ptp(np.quantile(errors.errors, [0.25, 0.75])) / NORMAL_IQR
    wild = bool(robust > 0 and not errors.sd < 2.5 * robust)
    return errors.errors / (robust if wild else errors.sd or errors.errors.std()), wild


def _varying(ladder: Sequence[Errors], most: int) -> list[Errors]:
    """Up to `most` rungs, spread over the ladder, with enough different errors to have a shape."""
    usable = [rung for rung in ladder if len(rung.errors) > 1 and np.ptp(rung.errors) > 0]
    full = [rung for rung in usable if len(rung.errors) >= 200] or usable
    picks = np.unique(np.linspace(0, len(full) - 1, min(most, len(full))).round().astype(int))
    return [full[pick] for pick in picks]


def _error_label(name: str, rungs: Sequence[Errors]) -> str:
    wild = any(_standardised(rung)[1] for rung in rungs)
    return f"error of {style.short(name, 16)}, in {'robust ' * wild}standard deviations"


def histograms(ladder: Sequence[Errors]) -> list[Panel]:
    rungs = _varying(ladder, 4)
    if not rungs:
        return []
    name = rungs[0].name

    def paint(ax: Axes) -> None:
        z = np.linspace(-REACH, REACH, 161)
        for floor, rung in enumerate(reversed(rungs)):
            values = _standardised(rung)[0]
            bins = int(np.clip(2.6 * len(values) ** (1 / 3), 14, 42))
            edges = bin_edges(values, -REACH, REACH, bins)
            heights = density(values, edges)
            scale = 0.92 / max(0.45, heights.max())
            tops = floor + scale * heights
            look: style.Look = {"color": style.SIMULATED, "alpha": 0.55, "linewidth": 0}
            ax.stairs(tops, edges, baseline=floor, fill=True, label="simulated", **look)
            draw_theory(ax, z, floor + scale * normal_density(z), "standard normal")
        ax.set_yticks(range(len(rungs)), [f"{rung.n:,}" for rung in reversed(rungs)])
        ax.set(xlim=(-REACH, REACH), ylim=(-0.05, len(rungs)))
        style.frame(ax, _error_label(name, rungs), "sample size n")

    subtitle = "The errors should take the shape of the bell as n grows."
    return [Panel("histogram", name, f"Normality of {style.short(name)}", subtitle, paint)]


def quantiles(ladder: Sequence[Errors]) -> list[Panel]:
    rungs = _varying(ladder, 4)
    if not rungs:
        return []
    name = rungs[0].name

    def paint(ax: Axes) -> None:
        fewest = min(len(rung.errors) for rung in rungs)
        z = np.linspace(-1, 1, 25) * min(3.0, float(ndtri(1 - 1 / max(4, fewest / 2))))
        shares = ndtr(z)
        for index, rung in enumerate(rungs):
            shade = colormaps["viridis"](0.8 * (1 - index / max(1, len(rungs) - 1)))
            look: style.Look = style.series_style(index) | {
                "color": shade,
                "markersize": 3,
                "linewidth": 1,
            }
            found = np.quantile(_standardised(rung)[0], shares)
            ax.plot(z, found, **look, label=f"n = {rung.n:,}")
        # A sample quantile has the variance p (1 - p) / (B f^2), with f the density there.
        noise = 1.96 * np.sqrt(shares * (1 - shares) / fewest) / normal_density(z)
        ax.fill_between(z, z - noise, z + noise, color=style.GRID, linewidth=0, label="noise")
        draw_theory(ax, z, z, "normal")
        ax.set_ylim(-REACH, REACH)
        style.frame(
            ax, "quantile of the standard normal", "quantile of the standardised error", grid=""
        )

    subtitle = "The quantiles should move onto the line as n grows."
    return [Panel("qq", name, f"Q-Q plot of {style.short(name)}", subtitle, paint)]


def funnel(ladder: Sequence[Errors]) -> list[Panel]:
    rungs = [rung for rung in ladder if len(rung.errors)]
    if not rungs:
        return []
    name, true = rungs[0].name, rungs[0].true

    def paint(ax: Axes) -> None:
        n = np.array([rung.n for rung in rungs], dtype=float)
        spread = np.log(n[-1] / n[0] * 1.8) * min(0.03, 0.25 / len(n))
        jitter = np.exp(spread * (2 * (np.arange(_DOTS) * 0.618034 % 1) - 1))
        x = np.concatenate([rung.n * jitter[: len(rung.errors)] for rung in rungs])
        y = true + np.concatenate([rung.errors[:_DOTS] for rung in rungs])
        low, high = true + np.array([np.quantile(r.errors, [0.05, 0.95]) for r in rungs]).T
        look: style.Look = {"color": style.SIMULATED, "linewidth": 0}
        ax.scatter(x, y, s=5, alpha=0.45, label="estimates", zorder=3, **look)
        ax.fill_between(n, low, high, alpha=0.15, label="middle 90%", **look)
        ax.axhline(true, color=style.INK, linewidth=0.9, label="true value", zorder=4)
        bound = float(ndtri(0.95)) * np.array([rung.bound_sd for rung in rungs])
        if np.isfinite(bound).all():
            draw_theory(ax, n, true + bound, "90% in theory")
            draw_theory(ax, n, true - bound, "90% in theory")
        style.sizes_axis(ax, n)
        limits = max((style.view(true + rung.errors[:_DOTS], [true]) for rung in rungs), key=np.ptp)
        reach = 0.35 * (high.max() - low.min()) or np.inf
        ends = np.clip(limits, min(low.min(), true) - reach, max(high.max(), true) + reach)
        ax.set_ylim(min(ends[0], low.min()), max(ends[1], high.max()))
        style.mark_beyond(ax, x, y)
        style.frame(ax, "sample size n", f"estimate of {style.short(name)}")

    subtitle = "The estimates should close in on the true value."
    return [Panel("funnel", name, f"Consistency of {style.short(name)}", subtitle, paint)]
