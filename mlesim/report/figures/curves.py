"""A measure against the sample size: its Monte Carlo band, its limit and the theory."""

from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes

from mlesim.arrays import Floats
from mlesim.checks import Curve
from mlesim.report.figures import style


def draw_series(
    ax: Axes, n: Floats, value: Floats, band: tuple[Floats, Floats], label: str, index: int = 0
) -> None:
    look = style.series_style(index)
    ax.plot(n, value, **look, linewidth=1.7, markersize=4.5, label=label, zorder=3)
    if len(n) > 1:
        ax.fill_between(n, *band, color=look["color"], alpha=0.17, linewidth=0, zorder=2)
    else:
        ax.vlines(n, *band, color=look["color"], alpha=0.3, linewidth=7)


def _first_probe(curve: Curve) -> int:
    """The place from which on every size has only a few samples."""
    many = np.flatnonzero(curve.replicates >= 100)
    return int(many[-1]) + 1 if len(many) > 1 else len(curve.n)


def draw_curve(ax: Axes, curve: Curve, label: str = "simulated", index: int = 0) -> None:
    n, value, lower, upper = curve.n.astype(float), curve.value, curve.lower, curve.upper
    # A few samples at far larger sizes only check for a late change. Joined to the curve, their
    # noise would read as a trend.
    first = _first_probe(curve)
    own, apart = slice(first), slice(first, None)
    draw_series(ax, n[own], value[own], (lower[own], upper[own]), label, index)
    if first < len(n):
        look = style.series_style(index)
        ax.vlines(n[apart], lower[apart], upper[apart], color=look["color"], alpha=0.17, lw=6)
        few = "" if index else f"at most {curve.replicates[apart].max()} samples"
        ax.plot(n[apart], value[apart], ls="", mfc="white", ms=4.5, label=few, zorder=3, **look)


def draw_theory(ax: Axes, x: Floats, y: Floats, label: str) -> None:
    marker = "_" if len(x) == 1 else ""
    ax.plot(x, y, "--", marker=marker, color=style.THEORY, linewidth=1.5, label=label, zorder=4)


def draw_limit(ax: Axes, target: float, tolerance: float | None, label: str = "") -> None:
    if label:
        ax.axhline(target, linestyle="--", color=style.THEORY, linewidth=1.5, label=label)
    else:
        ax.axhline(target, color=style.MUTED, linewidth=0.8)
    if tolerance:
        span = (target - tolerance, target + tolerance)
        ax.axhspan(*span, color=style.TOLERATED, linewidth=0, zorder=0, label="tolerance")


def fit_view(
    ax: Axes, curves: list[Curve], within: tuple[float, float] = (-np.inf, np.inf)
) -> None:
    """Scale the axes to the curves and their limit, leaving out outliers at tiny n."""
    first = curves[0]
    n, value, lower, upper = (
        np.concatenate([getattr(curve, part) for curve in curves])
        for part in ("n", "value", "lower", "upper")
    )
    away = np.abs(value - first.target)
    ordered = np.sort(away[np.isfinite(away)])
    margin = first.tolerance or 0.0
    # A bias of order 1/n changes fourfold between sizes, so a thirtyfold jump is an outlier.
    jumps = np.flatnonzero(ordered[1:] > 30 * np.maximum(ordered[:-1], margin))
    jumps = jumps[jumps >= (len(ordered) - 1) // 2]
    most = ordered[jumps[0]] if len(jumps) and ordered[jumps[0]] > 0 else np.inf
    # The noise of a few samples must not set the scale, but a departure that they show does.
    probes = np.concatenate([np.arange(len(c.n)) >= _first_probe(c) for c in curves])
    noise = probes & (lower <= first.target + margin) & (upper >= first.target - margin)
    ordinary = (away <= most) & ~noise
    extent = 2 * max(away[ordinary].max(initial=0), margin) or np.inf
    ends = np.concatenate([value[ordinary], lower[ordinary], upper[ordinary]])
    ends = np.clip(ends[np.isfinite(ends)], first.target - extent, first.target + extent)
    ends = np.clip([*ends, first.target - margin, first.target + margin], *within)
    style.sizes_axis(ax, n)
    ax.set_ylim(style.padded(ends.min(), ends.max()))
    style.mark_beyond(ax, n, value)


def convergence(
    curve: Curve, y: str, *, limit: str = "", lowest: float = -np.inf, percent: bool = False
) -> Callable[[Axes], None]:
    def paint(ax: Axes) -> None:
        draw_curve(ax, curve)
        if curve.theory is not None and np.isfinite(curve.theory).any():
            draw_theory(ax, curve.n.astype(float), curve.theory, curve.theory_label or "theory")
        draw_limit(ax, curve.target, curve.tolerance, limit)
        fit_view(ax, [curve], (lowest, 1.0 if percent else np.inf))
        if percent:
            style.percent_axis(ax.yaxis)
        style.frame(ax, "sample size n", y)

    return paint
