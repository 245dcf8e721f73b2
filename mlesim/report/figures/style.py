"""The look of every figure, which neither follows nor changes the user's Matplotlib settings."""

import math
import textwrap
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import rgb_to_hsv, to_rgb
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator
from matplotlib.transforms import offset_copy
from numpy.typing import ArrayLike

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
BLUE, VERMILION, GREEN, PURPLE = "#0072B2", "#D55E00", "#009E73", "#CC79A7"
ORANGE, SKY = "#E69F00", "#56B4E9"
INK, MUTED, RULE, GRID = "#1D2733", "#5B6773", "#B4BDC6", "#E9EDF1"
SIMULATED, THEORY, TOLERATED = BLUE, VERMILION, "#DDF1E8"
_COLOURS = (BLUE, ORANGE, GREEN, PURPLE, SKY, INK)
_MARKERS = ("o", "s", "^", "D", "v", "P", "X", "*")

#: Keyword arguments for one of Matplotlib's drawing methods.
Look = dict[str, Any]

_LINE_LETTERS = 58  # Of small text, across one panel.
_TITLE_LETTERS = 42  # Of a title, likewise.
#: Settings that choose a file's format and not its look, so that they stay the user's.
_FILE_SETTINGS = r"(pdf|ps|svg|pgf)\.|savefig\.(dpi|format|bbox|pad_inches)"
# Matplotlib's settings belong to the whole process, so two threads must not swap them at once.
_SETTINGS_LOCK = threading.RLock()


@contextmanager
def default_settings() -> Iterator[None]:
    """Matplotlib's own defaults, for as long as a figure is built or rendered."""
    with _SETTINGS_LOCK:
        kept = matplotlib.rcParams.find_all(_FILE_SETTINGS)
        with matplotlib.style.context("default"), matplotlib.rc_context(kept):
            yield


def suit_background(ax: Axes) -> None:
    """On a user's dark figure, a panel keeps a white background, with white text around it."""
    figure = ax.get_figure(root=True)
    assert figure is not None
    if rgb_to_hsv(to_rgb(figure.get_facecolor()))[2] > 0.5 or figure.patch.get_alpha() == 0:
        return
    ax.set_facecolor("white")
    ax.tick_params(labelcolor="white")
    key = ax.get_legend()
    subtitle = ax.texts[-1]
    for text in (ax.title, subtitle, ax.xaxis.label, ax.yaxis.label, *(key.texts if key else ())):
        text.set_color("white")


def series_style(index: int) -> Look:
    """A colour and a marker, so that series also differ in black and white."""
    return {"color": _COLOURS[index % len(_COLOURS)], "marker": _MARKERS[index % len(_MARKERS)]}


def short(name: object, most: int = 24) -> str:
    """A user's name on one line, cut in the middle if it is long."""
    text = " ".join("".join(c if c.isprintable() else " " for c in str(name)).split())
    return text if len(text) <= most else f"{text[: most // 2]}\u2026{text[1 - most // 2 :]}"


def literal(text: str) -> str:
    """`text` as Matplotlib must get it, or it would read $...$ as mathematics."""
    return text.replace("$", r"\$")


def heading(ax: Axes, title: str, subtitle: str) -> None:
    lines = textwrap.wrap(subtitle, _LINE_LETTERS)
    ax.set_title(
        literal(textwrap.fill(short(title, 3 * _TITLE_LETTERS), _TITLE_LETTERS)),
        x=0,
        y=1,
        ha="left",
        pad=9 + 11.5 * len(lines),
        fontsize=11.5,
        fontweight="bold",
        color=INK,
    )
    ax.annotate(
        literal("\n".join(lines)),
        (0, 1),
        (0, 6),
        xycoords="axes fraction",
        textcoords="offset points",
        va="bottom",
        fontsize=8.5,
        color=MUTED,
    )


def frame(ax: Axes, x: str, y: str, grid: str = "y") -> None:
    ax.set_xlabel(literal(x), fontsize=9.5, color=INK)
    ax.set_ylabel(literal(textwrap.fill(y, 34)), fontsize=9.5, color=INK)
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(RULE)
    ax.tick_params(labelsize=8.5, color=RULE, labelcolor=MUTED, length=3)
    ax.set_axisbelow(True)
    for name, axis in (("x", ax.xaxis), ("y", ax.yaxis)):
        axis.get_offset_text().set(fontsize=8, color=MUTED)
        if name in grid:
            axis.grid(True, color=GRID, linewidth=0.8)
        if isinstance(locator := axis.get_major_locator(), MaxNLocator):
            locator.set_params(nbins=5)
            if axis.isDefault_majfmt:
                _plain_numbers(axis)


def _plain_numbers(axis: Axis) -> None:
    """Write each tick in full; a shared offset or power in the corner is easily missed."""

    def written(value: float, _: int) -> str:
        low, high = axis.get_view_interval()
        span, size = abs(high - low), max(abs(low), abs(high))
        if abs(value) < 1e-9 * span:
            return "0"
        digits = 4 + max(0, int(np.log10(size / span)))
        return number(value, digits)

    axis.set_major_formatter(FuncFormatter(written))


def number(value: float, digits: int = 4) -> str:
    rounded = float(f"{value:.{digits}g}")
    text = f"{rounded:,.15g}" if 1e-4 <= abs(rounded) < 1e7 else f"{rounded:.{digits}g}"
    return text.replace("e+0", "e").replace("e+", "e").replace("e-0", "e-").replace("-", "\u2212")


def legend(ax: Axes) -> None:
    """Put the key below the axis, where it can hide no data."""
    # Matplotlib's own search would drop a user's name that starts with an underscore.
    artists: list[Any] = [*ax.containers, *ax.get_children()]
    labelled = {
        label: artist
        for artist in artists
        if (label := str(artist.get_label() or "")) and not label.startswith(("_child", "_no"))
        if artist not in (ax.xaxis, ax.yaxis) and not label.startswith("_container")
    }
    if not labelled:
        return
    widths = sorted((len(label) + 7 for label in labelled), reverse=True)
    columns = max(1, int((np.cumsum(widths) <= _LINE_LETTERS + 6).sum()))
    columns = math.ceil(len(widths) / math.ceil(len(widths) / columns))
    # Matplotlib fills columns, and people read rows.
    labels = [label for j in range(columns) for label in list(labelled)[j::columns]]
    ax.legend(
        [labelled[label] for label in labels],
        [literal(label) for label in labels],
        loc="upper left",
        bbox_to_anchor=(0, 0),
        bbox_transform=offset_copy(ax.transAxes, ax.get_figure(root=True), y=-36, units="points"),
        ncols=columns,
        frameon=False,
        fontsize=8.5,
        labelcolor=INK,
        borderpad=0,
        borderaxespad=0,
        columnspacing=1.3,
        handlelength=1.7,
        handletextpad=0.5,
    )


def sizes_axis(ax: Axes, sizes: Iterable[int]) -> None:
    """A logarithmic axis of sample sizes, with ticks at those that were simulated."""
    ticks = sorted({int(n) for n in sizes})
    margin = max(1.3, (ticks[-1] / ticks[0]) ** 0.06)
    low, high = ticks[0] / margin, ticks[-1] * margin
    kept = ticks[-1:]
    for n in reversed(ticks):
        if np.log(kept[-1] / n) > 0.022 * (len(f"{kept[-1]:,}") + 1) * np.log(high / low):
            kept.append(n)
    ax.set_xscale("log")
    ax.set_xlim(low, high)
    ax.set_xticks(kept[::-1], [f"{n:,}" for n in kept[::-1]])
    ax.xaxis.set_minor_locator(NullLocator())


def log_y(ax: Axes) -> None:
    ax.set_yscale("log")
    low, high = ax.get_ylim()
    steps = (1.0,) if high > 200 * low else (1.0, 2.0, 5.0)
    wide = high > 5 * low
    ax.yaxis.set_major_locator(LogLocator(subs=steps, numticks=9) if wide else MaxNLocator(4))
    ax.yaxis.set_major_formatter(FuncFormatter(lambda value, _: number(value)))
    ax.yaxis.set_minor_locator(NullLocator())


def percent_axis(axis: Axis) -> None:
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{number(round(100 * value, 9))}%"))


def view(values: ArrayLike, include: Sequence[float] = ()) -> tuple[float, float]:
    """Limits that hold `include` and the values, except for far outliers."""
    finite = np.asarray(values, dtype=float).ravel()
    finite = finite[np.isfinite(finite)]
    ends = [value for value in include if np.isfinite(value)]
    if finite.size:
        low, high = np.quantile(finite, [0.15, 0.85], method="nearest")
        extent = 5 * (high - low) or np.inf
        ordinary = finite[(finite >= low - extent) & (finite <= high + extent)]
        ends += [ordinary.min(), ordinary.max()]
    return padded(min(ends, default=0.0), max(ends, default=0.0))


def padded(low: float, high: float) -> tuple[float, float]:
    margin = max(0.07 * (high - low), 1e-13 * abs(high)) if high > low else 0.1 * abs(high) or 0.1
    return float(low - margin), float(high + margin)


def mark_beyond(ax: Axes, x: ArrayLike, y: ArrayLike, colour: str = SIMULATED) -> None:
    """Show the points above or below the axes as arrowheads at the edge."""
    x, y = np.asarray(x, dtype=float), np.asarray(y, dtype=float)
    low, high = ax.get_ylim()
    inset = 0.025 * (high - low)
    for beyond, edge, marker in ((y > high, high - inset, "^"), (y < low, low + inset, "v")):
        if beyond.any():
            at = x[beyond]
            ax.plot(
                at,
                np.full(len(at), edge),
                marker,
                color=colour,
                markerfacecolor="white",
                markersize=5,
                scaley=False,
                label="off the scale",
            )
