"""`plot`: the kinds of figure that each result has, and the choice among them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mlesim.checks import FiniteSampleCheck, Verification
from mlesim.errors import InputError, one_of, suggest
from mlesim.inference import Fit
from mlesim.report.figures import (
    errors,
    finite_sample,
    fitted_distribution,
    likelihood,
    measures,
    replicates,
    style,
    verification,
)
from mlesim.report.figures.overview import overview, overview_panels
from mlesim.report.figures.panels import Panel, figure_of, note
from mlesim.report.figures.power_curve import power_curve
from mlesim.report.figures.study_view import StudyView
from mlesim.results import Result
from mlesim.simulation import MEASURES, SampleSize, Study
from mlesim.simulation.measures.definitions import ON_REQUEST
from mlesim.simulation.study import Names
from mlesim.simulation.study_summary import names_with_power

#: More parameters than this are drawn only when asked for by name.
MOST_NAMES = 8
_MOST_PANELS = 24
_STUDY_OPTIONS = ("measure", "scenario", "n", "null")

_OF_STUDY: dict[str, Callable[[StudyView, str], list[Panel]]] = {
    **{measure: measures.of_measure(measure) for measure in (*MEASURES, *ON_REQUEST)},
    "lollipop": measures.lollipops,
    "nested_loop": measures.nested_loops,
    "zip": replicates.zips,
    "pull": replicates.pulls,
    "comparison": replicates.comparisons,
    "likelihood_ratio": replicates.likelihood_ratios,
    "histogram": replicates.over_sizes(errors.histograms),
    "qq": replicates.over_sizes(errors.quantiles),
    "funnel": replicates.over_sizes(errors.funnel),
}
_STUDY_GROUPS = {
    "unbiasedness": ["bias"],
    "normality": ["histogram", "qq"],
    "consistency": ["funnel", "rmse"],
    "failures": ["failure_rate"],
}
_OF_FIT: dict[str, Callable[[likelihood.FitView, str], list[Panel]]] = {
    "likelihood": partial(likelihood.along, False),
    "log_likelihood": partial(likelihood.along, True),
    "contour": likelihood.contours,
    "law": fitted_distribution.law,
}


@dataclass(frozen=True)
class Figures:
    """All that can be drawn of one result."""

    subject: Any
    names: Sequence[str]
    single: Mapping[str, Callable[[Any, str], list[Panel]]]
    #: The kinds that stand for several single ones.
    groups: Mapping[str, Sequence[str]]

    @property
    def kinds(self) -> list[str]:
        return list(dict.fromkeys(["overview", *self.groups, *self.single]))

    def panels(self, kind: str, parameter: str | None = None) -> list[Panel]:
        """The panels that have something to show. One about the whole fit is not repeated."""
        found: dict[tuple[str, str], list[Panel]] = {}
        for name in self.names[:MOST_NAMES] if parameter is None else [parameter]:
            for single in self.groups.get(kind, [kind]):
                if (single, "") not in found and (
                    panels := self.single[single](self.subject, name)
                ):
                    found.setdefault((single, panels[0].name), panels)
        return [panel for panels in found.values() for panel in panels]


def _study_figures(study: Study, parameter: Names, **options: Any) -> Figures:
    view = StudyView(study, **options)
    names = study.estimands if parameter is None else study.chosen(parameter)
    with_power = names_with_power(study, names, view.null)

    def overview(view: StudyView, name: str) -> list[Panel]:
        kinds = ["rejection_rate"] if name in study.tests else ["power"] * (name in with_power)
        kinds += ["mean"] if name in study.extra_columns else ["bias", "rmse", "coverage"]
        return [panel for kind in kinds for panel in _OF_STUDY[kind](view, name)]

    return Figures(view, names, _OF_STUDY | {"overview": overview}, _STUDY_GROUPS)


def figures_of(result: Result, parameter: Names = None, **options: Any) -> Figures:
    """`parameter` narrows a study's figures."""
    allowed = _STUDY_OPTIONS if isinstance(result, Study) else ()
    for key in options.keys() - allowed:
        raise InputError(f"This result's plots have no option {key!r}.{suggest(key, allowed)}")
    if isinstance(result, Verification):
        names = verification.names_by_fault(result)
        return Figures(result.for_figures(), names, verification.SINGLE, verification.BY_PROPERTY)
    if isinstance(result, Study):
        return _study_figures(result, parameter, **options)
    if isinstance(result, SampleSize):
        return Figures(result, [result.parameter], {"power": power_curve}, {"overview": ["power"]})
    if isinstance(result, FiniteSampleCheck):
        groups = {"overview": list(finite_sample.SINGLE)}
        return Figures(result, result.model.names, finite_sample.SINGLE, groups)
    if isinstance(result, Fit):
        alone = len(result.model.names) == 1
        kinds = ["likelihood", "log_likelihood" if alone else "contour", "law"]
        groups = {"overview": kinds if result.n > 1 else kinds[:2]}
        return Figures(likelihood.FitView(result), result.model.names, _OF_FIT, groups)
    name = getattr(result, "name", "")
    raise InputError(f"Plot or save the whole verification, as in check.plot({name!r}).")


@style.default_settings()
def plot(
    result: Result,
    kind: str | None = None,
    parameter: Names = None,
    ax: Axes | None = None,
    **options: Any,
) -> Figure:
    """One kind of figure, with a panel for each parameter. `ax` gets only the first panel."""
    figures = figures_of(result, parameter, **options)
    kind = one_of("kind of figure", "overview" if kind is None else kind, figures.kinds)
    name = None
    if parameter is not None and not isinstance(result, Study):
        name = one_of("parameter", parameter, figures.names)
    if not (ax is None or isinstance(ax, Axes)):
        raise InputError(f"ax must be one Matplotlib Axes, not {type(ax).__name__}.")
    if isinstance(result, Verification) and kind == "overview":
        panels = overview_panels(result, name)
        if ax is None:
            return overview(result, panels)
    else:
        panels = figures.panels(kind, name)
    panels = panels or [note(kind, _why_nothing(result, kind))]
    if ax is None:
        shown = panels[:_MOST_PANELS] if kind == "overview" else panels
        return figure_of(shown, _columns(kind, shown))
    panels[0].draw(ax)
    style.suit_background(ax)
    return cast(Figure, ax.get_figure(root=True))


def _columns(kind: str, panels: Sequence[Panel]) -> int | None:
    """So that a row is one scenario's zip plots, or one parameter's panels; or else None."""
    titles = {panel.title for panel in panels if panel.name == panels[0].name}
    if kind == "zip":
        return len(titles) if len(titles) > 1 else None
    counts = Counter(panel.name for panel in panels)
    return len(titles) if len(counts) > 1 and set(counts.values()) in ({3}, {4}) else None


def _why_nothing(result: Result, kind: str) -> str:
    if isinstance(result, Verification):
        owners = [key for key, kinds in verification.BY_PROPERTY.items() if kind in (key, *kinds)]
        if owners:
            return result[owners[0]].reason if owners[0] in result else "It was not checked."
    if isinstance(result, Fit) and not result.success:
        return result.message
    needs = {
        "contour": "two continuous parameters",
        "law": "data that are columns of numbers",
        "comparison": "two estimators of the same parameter",
        "likelihood_ratio": "an estimator that reports its log-likelihood",
        "pull": "an estimator that reports standard errors",
        **dict.fromkeys(["zip", "coverage", "tails"], "an estimator that reports intervals"),
    }
    return f"This figure needs {needs.get(kind, 'values that this result does not have')}."
