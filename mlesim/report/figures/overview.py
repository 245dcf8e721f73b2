"""One figure for a whole verification: its verdicts above, and the evidence for them below."""

import textwrap

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import FancyBboxPatch

from mlesim.checks import Verdict, Verification
from mlesim.report.figures import style
from mlesim.report.figures.panels import PANEL_INCHES, Panel, arrange, blank, grid_shape
from mlesim.report.figures.verification import BY_PROPERTY, SINGLE, names_by_fault
from mlesim.report.marks import mark_of

#: In inches: the row of verdicts with its margins, and a line of the title and of the summary.
_CHIPS_INCHES, _TITLE_LINE, _SUMMARY_LINE = 1.0, 0.26, 0.19
#: The letters that fit across three panels.
_TITLE_LETTERS, _SUMMARY_LETTERS = 105, 175
#: Enough for the values of forty parameters.
_LONGEST_TITLE = 800
_TONES = {  # The colours of text and background, as on the page.
    "holds": ("#00694E", "#E3F4EC"),
    "violated": ("#A63A06", "#FDEADE"),
    "inconclusive": ("#765500", "#FDF2D0"),
}
_ORDER = ("consistency", "unbiasedness", "efficiency", "normality", "coverage", "invariance")


def overview_panels(check: Verification, name: str | None = None) -> list[Panel]:
    """The leading panel of each property that has one, and more to fill two rows of three.

    Unless a `name` is given, each shows the quantity at fault: its own, or else the worst one.
    """
    check, worst = check.for_figures(), next(iter(names_by_fault(check)), "")
    judged = [key for key in (*_ORDER, "sufficiency") if key in check]
    judged = [key for key in judged if check[key].verdict != Verdict.not_applicable]
    kinds = [(key, BY_PROPERTY[key][0]) for key in judged]
    kinds += [(key, kind) for key in judged for kind in BY_PROPERTY[key][1:]]
    panels = [
        panel
        for key, kind in kinds
        for panel in SINGLE[kind](check, name or check[key].parameter or worst)[:1]
    ]
    return panels[: 4 if len(panels) == 5 else 6]


def overview(check: Verification, panels: list[Panel]) -> Figure:
    rows, columns = grid_shape(len(panels)) if panels else (0, 3)
    title = textwrap.wrap(style.short(check.title, _LONGEST_TITLE), _TITLE_LETTERS)
    about = f"{check.summary} {check.about_targets}"
    summary = textwrap.wrap(style.short(about, _LONGEST_TITLE), _SUMMARY_LETTERS)
    inches = _CHIPS_INCHES + _TITLE_LINE * len(title) + _SUMMARY_LINE * len(summary)
    figure = blank(rows, max(columns, 3), inches)
    if not panels:
        _header(figure.add_subplot(), check, title, summary, inches)
        return figure
    grid = figure.add_gridspec(2, height_ratios=(inches, rows * PANEL_INCHES[1]))
    _header(figure.add_subfigure(grid[0]).add_subplot(), check, title, summary, inches)
    arrange(panels, figure.add_subfigure(grid[1]))
    return figure


def _header(
    ax: Axes, check: Verification, title: list[str], summary: list[str], inches: float
) -> None:
    ax.set_axis_off()
    height = inches - 0.2  # Less the layout's padding, so that a unit of y is an inch.
    ax.set(xlim=(0, 9), ylim=(0, height))
    text: style.Look = {"va": "top", "in_layout": False}
    heading, below = (style.literal("\n".join(lines)) for lines in (title, summary))
    ax.text(0.03, height - 0.05, heading, fontsize=15, weight="bold", color=style.INK, **text)
    top = height - 0.12 - _TITLE_LINE * len(title)
    ax.text(0.03, top, below, fontsize=10.5, color=style.MUTED, **text)
    for place, finding in enumerate(check.ranked):
        mark = mark_of(finding)
        ink, ground = _TONES.get(mark.tone, ("#4B5762", "#ECEFF2"))
        shape: style.Look = {"boxstyle": "round,pad=0,rounding_size=0.04", "mutation_aspect": 1.2}
        chip = FancyBboxPatch((place + 0.03, 0.12), 0.93, 0.48, color=ground, linewidth=0, **shape)
        ax.add_patch(chip)
        look: style.Look = {"ha": "center", "va": "center", "color": ink}
        ax.text(place + 0.5, 0.46, finding.name.capitalize(), fontsize=10, weight="bold", **look)
        ax.text(place + 0.5, 0.25, f"{mark.sign} {mark.word}", fontsize=10, **look)
