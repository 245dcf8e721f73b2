"""Panels, and how they are laid out on a figure."""

import io
import math
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure, FigureBase
from matplotlib.layout_engine import ConstrainedLayoutEngine

from mlesim.report.figures import style

PANEL_INCHES = (4.8, 3.9)
DOTS_PER_INCH = 170


@dataclass(frozen=True)
class Panel:
    """One pair of axes, with the titles that it needs to be understood alone."""

    kind: str
    #: The parameter that it shows, if it is about one.
    name: str
    title: str
    #: What the reader should see in it.
    subtitle: str
    paint: Callable[[Axes], None]

    def draw(self, ax: Axes) -> None:
        self.paint(ax)
        style.heading(ax, self.title, self.subtitle)
        style.legend(ax)


class Picture(Figure):
    """A figure that shows itself in a notebook, without being registered with pyplot."""

    # Ticks are made, and the background is chosen, only when a figure is rendered.
    @style.default_settings()
    def draw(self, renderer: RendererBase) -> None:
        super().draw(renderer)

    @style.default_settings()
    def savefig(self, *arguments: Any, **options: Any) -> None:
        super().savefig(*arguments, **options)

    def _repr_png_(self) -> bytes:
        return png(self, dpi=100)


@style.default_settings()
def png(figure: Figure, dpi: int = DOTS_PER_INCH) -> bytes:
    file = io.BytesIO()
    options: style.Look = {"metadata": {"Software": None}, "pil_kwargs": {"compress_level": 3}}
    with matplotlib.rc_context({"savefig.bbox": None}):  # The page relies on the size.
        figure.savefig(file, format="png", dpi=dpi, **options)
    return file.getvalue()


@style.default_settings()
def panel_png(panel: Panel) -> bytes:
    """One panel alone. Its margins are measured once, at half the cost of a constrained layout."""
    figure = Figure(PANEL_INCHES, DOTS_PER_INCH, facecolor="white")
    figure.set_layout_engine(None)
    renderer = FigureCanvasAgg(figure).get_renderer()  # type: ignore[no-untyped-call]
    ax = figure.add_axes((0.16, 0.25, 0.78, 0.6))
    panel.draw(ax)
    inner, outer = ax.get_position(), ax.get_tightbbox(renderer, for_layout_only=True) or ax.bbox
    outer = outer.transformed(figure.transFigure.inverted())
    left, bottom = max(0.16, inner.x0 - outer.x0 + 0.02), max(0.27, inner.y0 - outer.y0 + 0.02)
    ax.set_position((left, bottom, 0.955 - left, 0.98 - (outer.y1 - inner.y1) - bottom))
    return png(figure)


def blank(rows: int, columns: int, header_inches: float = 0) -> Picture:
    width, height = PANEL_INCHES
    size = (columns * width, rows * height + header_inches)
    return Picture(size, facecolor="white", layout=ConstrainedLayoutEngine(w_pad=0.1, h_pad=0.1))


def grid_shape(count: int, columns: int | None = None) -> tuple[int, int]:
    columns = columns or (count if count <= 3 else 2 if count == 4 else 4 if count % 4 == 0 else 3)
    return math.ceil(count / columns), columns


def arrange(panels: Sequence[Panel], figure: FigureBase, columns: int | None = None) -> None:
    rows, columns = grid_shape(len(panels), columns)
    grid = figure.add_gridspec(rows, columns, wspace=0.04, hspace=0.04)
    for index, panel in enumerate(panels):
        panel.draw(figure.add_subplot(grid[index]))


def figure_of(panels: Sequence[Panel], columns: int | None = None) -> Picture:
    figure = blank(*grid_shape(len(panels), columns))
    arrange(panels, figure, columns)
    return figure


def note(kind: str, text: str) -> Panel:
    """A panel that says why there is nothing to draw."""

    def paint(ax: Axes) -> None:
        ax.set_axis_off()
        wrapped = textwrap.fill(text, 52, max_lines=14)
        ax.text(0, 0.97, style.literal(wrapped), va="top", fontsize=10, color=style.INK)

    return Panel(kind, "", kind.replace("_", " ").capitalize(), "Nothing to draw.", paint)
