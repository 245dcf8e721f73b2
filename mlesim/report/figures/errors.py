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

Z_LIMIT = 4.2  # Standard deviations on each side; a normal error is beyond once in 37,000 times.
_DOTS = 250
#: The tallest of 15 bars then has a relative error of about 15%.
_ENOUGH_FOR_A_SHAPE = 200
#: A histogram says where its errors went if more than this share is beyond one of its ends.
_NOTABLE_SHARE = 0.02


def normal_density(z: Floats) -> Floats:
    return np.asarray(np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi))


def bin_edges(values: Floats, low: float, high: float, bins: int) -> Floats:
    """About `bins` equal bins. For discrete values, each bin spans equally many possible ones."""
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
    """The errors over their standard deviation, or a robust one if outliers dominate it."""
    robust = np.ptp(np.quantile(errors.errors, [0.25, 0.75])) / NORMAL_IQR
    outlying = bool(robust > 0 and not errors.sd < 2.5 * robust)
    return errors.errors / (robust if outlying else errors.sd or errors.errors.std()), outlying


def _varying(by_size: Sequence[Errors], most: int) -> list[Errors]:
    """Up to `most` sample sizes, evenly spread, with enough different errors to have a shape."""
    usable = [at_n for at_n in by_size if len(at_n.errors) > 1 and np.ptp(at_n.errors) > 0]
    # Half of the most, so that a few failed fits do not take a size out of a small study.
    enough = min(_ENOUGH_FOR_A_SHAPE, max((len(at_n.errors) for at_n in usable), default=0) / 2)
    full = [at_n for at_n in usable if len(at_n.errors) >= enough]
    picks = np.unique(np.linspace(0, len(full) - 1, min(most, len(full))).round().astype(int))
    return [full[pick] for pick in picks]


def _error_label(shown_sizes: Sequence[Errors]) -> str:
    outlying = any(_standardised(at_n)[1] for at_n in shown_sizes)
    return f"error, in {'robust ' * outlying}standard deviations"


def _note_beyond(ax: Axes, values: Floats, floor: int) -> None:
    """At each end of one histogram, how many of its errors lie further out, and where."""
    for side, arrow in ((-1, "\u2190 {}"), (1, "{} \u2192")):
        beyond = values[side * values > Z_LIMIT]
        if (share := len(beyond) / len(values)) > _NOTABLE_SHARE:
            amount = "all" if share == 1 else f"{min(share, 0.99):.0%}"
            text = f"{amount} off the scale,\naround {style.number(np.median(beyond), 2)}"
            look: style.Look = {
                "ha": "left" if side < 0 else "right",
                "va": "center",
                "fontsize": 8,
            }
            look["bbox"] = {"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 1}
            ax.text(0.98 * side * Z_LIMIT, floor + 0.6, arrow.format(text), color=style.INK, **look)


def histograms(by_size: Sequence[Errors]) -> list[Panel]:
    shown_sizes = _varying(by_size, 4)
    if not shown_sizes:
        return []
    name = shown_sizes[0].name

    def paint(ax: Axes) -> None:
        z = np.linspace(-Z_LIMIT, Z_LIMIT, 161)
        for floor, at_n in enumerate(reversed(shown_sizes)):
            values = _standardised(at_n)[0]
            bins = int(np.clip(2.6 * len(values) ** (1 / 3), 14, 42))
            edges = bin_edges(values, -Z_LIMIT, Z_LIMIT, bins)
            heights = density(values, edges)
            scale = 0.92 / max(0.45, heights.max())
            tops = floor + scale * heights
            look: style.Look = {"color": style.SIMULATED, "alpha": 0.55, "linewidth": 0}
            ax.stairs(tops, edges, baseline=floor, fill=True, label="simulated", **look)
            draw_theory(ax, z, floor + scale * normal_density(z), "standard normal")
            _note_beyond(ax, values, floor)
        ax.set_yticks(range(len(shown_sizes)), [f"{at_n.n:,}" for at_n in reversed(shown_sizes)])
        ax.set(xlim=(-Z_LIMIT, Z_LIMIT), ylim=(-0.05, len(shown_sizes)))
        style.frame(ax, _error_label(shown_sizes), "sample size n")

    subtitle = "The errors should take the shape of the bell as n grows."
    return [Panel("histogram", name, f"Normality of {name}", subtitle, paint)]


def quantiles(by_size: Sequence[Errors]) -> list[Panel]:
    shown_sizes = _varying(by_size, 4)
    if not shown_sizes:
        return []
    name = shown_sizes[0].name

    def paint(ax: Axes) -> None:
        fewest = min(len(at_n.errors) for at_n in shown_sizes)
        z = np.linspace(-1, 1, 25) * min(3.0, float(ndtri(1 - 1 / max(4, fewest / 2))))
        shares, lines = ndtr(z), []
        for index, at_n in enumerate(shown_sizes):
            shade = colormaps["viridis"](0.8 * (1 - index / max(1, len(shown_sizes) - 1)))
            look: style.Look = style.series_style(index) | {
                "color": shade,
                "markersize": 3,
                "linewidth": 1,
            }
            found = np.quantile(_standardised(at_n)[0], shares)
            middle = float(np.median(found))
            where = f", around {style.number(middle, 2)}" * (abs(middle) > Z_LIMIT)
            ax.plot(z, found, **look, label=f"n = {at_n.n:,}{where}")
            lines.append(found)
        # A sample quantile has the variance p (1 - p) / (B f^2), with f the density there.
        noise = 1.96 * np.sqrt(shares * (1 - shares) / fewest) / normal_density(z)
        ax.fill_between(z, z - noise, z + noise, color=style.GRID, linewidth=0, label="noise")
        draw_theory(ax, z, z, "normal")
        ax.set_ylim(-Z_LIMIT, Z_LIMIT)
        style.mark_beyond(ax, np.tile(z, len(lines)), np.concatenate(lines), style.MUTED)
        style.frame(
            ax, "quantile of the standard normal", "quantile of the standardised error", grid=""
        )

    subtitle = "The quantiles should move onto the line as n grows."
    return [Panel("qq", name, f"Q-Q plot of {name}", subtitle, paint)]


def funnel(by_size: Sequence[Errors], target: str = "true value") -> list[Panel]:
    shown_sizes = [at_n for at_n in by_size if len(at_n.errors)]
    if not shown_sizes:
        return []
    name, true = shown_sizes[0].name, shown_sizes[0].true

    def paint(ax: Axes) -> None:
        n = np.array([at_n.n for at_n in shown_sizes], dtype=float)
        spread = np.log(n[-1] / n[0] * 1.8) * min(0.03, 0.25 / len(n))
        jitter = np.exp(spread * (2 * (np.arange(_DOTS) * 0.618034 % 1) - 1))
        x = np.concatenate([at_n.n * jitter[: len(at_n.errors)] for at_n in shown_sizes])
        y = true + np.concatenate([at_n.errors[:_DOTS] for at_n in shown_sizes])
        low, high = true + np.array([np.quantile(r.errors, [0.05, 0.95]) for r in shown_sizes]).T
        look: style.Look = {"color": style.SIMULATED, "linewidth": 0}
        ax.scatter(x, y, s=5, alpha=0.45, label="estimates", zorder=3, **look)
        ax.fill_between(n, low, high, alpha=0.15, label="middle 90%", **look)
        ax.axhline(true, color=style.INK, linewidth=0.9, label=target, zorder=4)
        bound = float(ndtri(0.95)) * np.array([at_n.bound_sd for at_n in shown_sizes])
        if np.isfinite(bound).all():
            draw_theory(ax, n, true + bound, "90% in theory")
            draw_theory(ax, n, true - bound, "90% in theory")
        style.sizes_axis(ax, n)
        limits = max(
            (style.view(true + at_n.errors[:_DOTS], [true]) for at_n in shown_sizes), key=np.ptp
        )
        extent = 0.35 * (high.max() - low.min()) or np.inf
        ends = np.clip(limits, min(low.min(), true) - extent, max(high.max(), true) + extent)
        ax.set_ylim(min(ends[0], low.min()), max(ends[1], high.max()))
        style.mark_beyond(ax, x, y)
        style.frame(ax, "sample size n", f"estimate of {name}" if len(name) < 20 else "estimate")

    subtitle = f"The estimates should close in on the {target}."
    return [Panel("funnel", name, f"Consistency of {name}", subtitle, paint)]
