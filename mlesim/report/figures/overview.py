"""One figure for a whole verification: its verdicts above, and the evidence for them below."""

import textwrap

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import FancyBboxPatch

from mlesim.checks import Verdict, Verification
from mlesim.report.figures import style
from mlesim.report.figures.panels import PANEL_INCHES, Panel, arrange, blank, grid_shape
from mlesim.report.figures.verification import BY_PROPERTY, SINGLE
from mlesim.report.marks import mark_of

_HEADER_INCHES = 1.45
_TONES = {  # The colours of text and background, as on the page.
    "holds": ("#00694E", "#E3F4EC"),
    "violated": ("#A63A06", "#FDEADE"),
    "inconclusive": ("#765500", "#FDF2D0"),
}
_ORDER = ("consistency", "unbiasedness", "efficiency", "normality", "coverage", "invariance")


def overview_panels(check: Verification, name: str) -> list[Panel]:
    """The leading panel of each property that has one, and more to fill two rows of three."""
    judged = [key for key in (*_ORDER, "sufficiency") if key in check]
    judged = [key for key in judged if check[key].verdict is not Verdict.not_applicable]
    kinds = [BY_PROPERTY[key][0] for key in judged]
    kinds += [kind for key in judged for kind in BY_PROPERTY[key][1:]]
    panels = [panel for kind in kinds for panel in SINGLE[kind](check, name)[:1]]
    return panels[: 4 if len(panels) == 5 else 6]


def overview(check: Verification, panels: list[Panel]) -> Figure:
    rows, columns = grid_shape(len(panels)) if panels else (0, 3)
    figure = blank(rows, max(columns, 3), _HEADER_INCHES)
    if not panels:
        _header(figure.add_subplot(), check)
        return figure
    heights = (_HEADER_INCHES, rows * PANEL_INCHES[1])
    grid = figure.add_gridspec(2, height_ratios=heights)
    _header(figure.add_subfigure(grid[0]).add_subplot(), check)
    arrange(panels, figure.add_subfigure(grid[1]))
    return figure


def _header(ax: Axes, check: Verification) -> None:
    ax.set_axis_off()
    ax.set(xlim=(0, 9), ylim=(0, 1))
    title = style.literal(style.short(check.title, 92))
    ax.text(0.03, 0.95, title, va="top", fontsize=15, fontweight="bold", color=style.INK)
    summary = textwrap.shorten(check.summary, 150)
    ax.text(0.03, 0.70, summary, va="top", fontsize=10.5, color=style.MUTED)
    for place, finding in enumerate(check.ranked):
        mark = mark_of(finding)
        ink, ground = _TONES.get(mark.tone, ("#4B5762", "#ECEFF2"))
        shape: style.Look = {"boxstyle": "round,pad=0,rounding_size=0.04", "mutation_aspect": 1.2}
        chip = FancyBboxPatch((place + 0.03, 0.1), 0.93, 0.38, color=ground, linewidth=0, **shape)
        ax.add_patch(chip)
        look: style.Look = {"ha": "center", "va": "center", "color": ink}
        ax.text(place + 0.5, 0.37, finding.name.capitalize(), fontsize=10, weight="bold", **look)
        ax.text(place + 0.5, 0.20, f"{mark.sign} {mark.word}", fontsize=10, **look)
