"""The likelihood of a fit: along one parameter, and as contours over two."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np
from matplotlib.axes import Axes
from scipy.special import chdtri

from mlesim.arrays import Floats
from mlesim.inference import Fit, Status
from mlesim.report.figures import style
from mlesim.report.figures.curves import draw_theory
from mlesim.report.figures.panels import Panel
from mlesim.report.figures.style import number, short

LEVEL = 0.95
#: By Wilks' theorem the interval ends where the log-likelihood has dropped this far.
DROP = float(chdtri(1, 1 - LEVEL)) / 2
_REGIONS = (0.99, 0.95, 0.5)
_SHADES = ("#E0EEF7", "#AFD3EA", "#62A7D2")


@dataclass
class FitView:
    """A fit, with the intervals and profiles that several figures share."""

    fit: Fit
    _profiles: dict[str, tuple[Floats, Floats]] = field(default_factory=dict, init=False)

    @property
    def has_maximum(self) -> bool:
        return self.fit.status in (Status.OK.label, Status.BOUNDARY.label)

    @property
    def point(self) -> str:
        return "MLE" if self.fit.method == "ml" else "estimate"

    @property
    def has_profile_intervals(self) -> bool:
        return self.fit.usual_interval == "profile"

    @cached_property
    def intervals(self) -> dict[str, tuple[float, float]]:
        return self.fit.confint(LEVEL)

    def span(self, name: str, stretch: float = 1.8) -> tuple[float, float]:
        """The values worth showing: well past the interval, and inside the domain."""
        domain, estimate = self.fit.model.domain(name), self.fit.params[name]
        arms = np.abs(np.array(self.intervals[name]) - estimate)
        known = arms[np.isfinite(arms) & (arms > 0)]
        known = known[known > 1e-6 * known.max(initial=0)]  # At an edge, one side is only rounding.
        usual = known.min() if len(known) else abs(estimate) / 10 or 1.0
        arms = np.where(np.isfinite(arms), np.clip(arms, 0.25 * usual, 8 * usual), 4 * usual)
        low, high = estimate - stretch * arms[0], estimate + stretch * arms[1]
        if domain.circular:
            return max(low, estimate - np.pi), min(high, estimate + np.pi)
        if high - low > 0.5 * (domain.high - domain.low):
            low, high = domain.low, domain.high
        inset = 1e-4 * (high - low)
        return (
            max(low, domain.low + inset * (not domain.closed_low)),
            min(high, domain.high - inset * (not domain.closed_high)),
        )

    def profile(self, name: str) -> tuple[Floats, Floats]:
        if name not in self._profiles:
            values = self.fit.model.domain(name).values
            if values is None:
                ends = [end for end in self.intervals[name] if np.isfinite(end)]
                low, high = self.span(name)
                grid = np.linspace(low, high, 121 if self.fit.n < 20_000 else 25)
                x = np.unique(np.clip([*grid, *ends, self.fit.params[name]], low, high))
            else:
                x = np.array(values)
            self._profiles[name] = x, self.fit.profile(name, x)
        return self._profiles[name]


def _along(view: FitView, name: str, logarithm: bool, ax: Axes) -> None:
    fit, (x, loglik) = view.fit, view.profile(name)
    estimate, domain = fit.params[name], fit.model.domain(name)
    peak = fit.profile_maximum
    relative = not logarithm and abs(peak) > 9

    def height(values: Floats | float) -> Floats:
        return np.asarray(values if logarithm else np.exp(values - relative * peak))

    floor = peak - 4 * DROP if logarithm else 0.0
    y, top = height(loglik), float(height(peak))
    if domain.discrete:
        floor = min(floor, y[np.isfinite(y)].min() - 0.5) if logarithm else floor
        ax.vlines(x, floor, np.maximum(y, floor), color=style.BLUE, linewidth=min(2, 60 / len(x)))
        ax.plot(x, y, "o", color=style.BLUE, markersize=min(7, 2 + 60 / len(x)), clip_on=logarithm)
        if len(x) <= 10:
            ax.set_xticks(x)
        ax.margins(x=0.15)
    else:
        ax.plot(x, y, color=style.BLUE, linewidth=2, zorder=3)
        low, high = view.intervals[name]
        kind = "interval" if view.has_profile_intervals else "sandwich interval"
        label = f"{LEVEL:.0%} {kind}, {_beside(low, view, name)} to {_beside(high, view, name)}"
        look: style.Look = {"color": style.BLUE, "alpha": 0.15, "linewidth": 0, "label": label}
        ax.fill_between(x, floor, np.maximum(y, floor), (x >= low) & (x <= high), **look)
        if logarithm and view.has_profile_intervals:
            ax.axhline(top - DROP, color=style.MUTED, linewidth=0.8, linestyle=":")
        if fit.se[name] > 0:
            parabola = peak - ((x - estimate) / fit.se[name]) ** 2 / 2
            draw_theory(ax, x, height(parabola), "quadratic approximation")
        _shade_outside(ax, view, name)
    # A bias-reduced estimate may lie beside the peak.
    is_mle, own = fit.method == "ml", y[np.abs(x - estimate).argmin()]
    label = f"{view.point} = {_beside(estimate, view, name)}"
    ax.plot(
        estimate,
        top if is_mle else own,
        "o",
        color=style.INK,
        mec="white",
        ms=8,
        zorder=5,
        label=label,
    )
    ax.set_ylim(floor, top + 0.08 * (top - floor))
    what = "relative " * relative + "profile " * (len(fit.theta) > 1) + "log-" * logarithm
    style.frame(ax, short(name, 40), f"{what}likelihood")


def _beside(value: float, view: FitView, name: str) -> str:
    """The value with enough digits to tell it from its neighbours in the figure."""
    x = view.profile(name)[0]
    extra = np.log10(max(1.0, np.abs(x).max() / np.ptp(x))) if np.ptp(x) > 0 else 0
    return number(value, 3 + int(extra)) if np.isfinite(value) else str(value)


def _shade_outside(ax: Axes, view: FitView, name: str) -> None:
    """Grey out the values that a restricted domain forbids."""
    model, (low, high) = view.fit.model, view.span(name)
    domain, declared = model.domain(name), model.declared.get(name, model.domain(name))
    limits = list(style.padded(low, high))
    edges = ((low, domain.low, declared.low, -1), (high, domain.high, declared.high, 1))
    for side, (end, edge, natural, outward) in enumerate(edges):
        if end == edge != natural:
            limits[side] = edge + outward * 0.22 * (high - low)
            ax.axvspan(edge, limits[side], color=style.GRID, lw=0, label="outside the domain")
    ax.set_xlim(limits[0], limits[1])


def along(logarithm: bool, view: FitView, name: str) -> list[Panel]:
    if not (view.has_maximum and np.isfinite(view.fit.params[name])):
        return []
    kind, title = (
        ("log_likelihood", "Log-likelihood") if logarithm else ("likelihood", "Likelihood")
    )
    subtitle = "How well each value explains the data; the MLE does best."
    if view.fit.method != "ml":
        subtitle = "How well each value explains the data, less any penalty of the method."
    if logarithm and view.has_profile_intervals and not view.fit.model.domain(name).discrete:
        subtitle = f"The same peak. The interval ends {DROP:.2f} below it."
    paint = partial(_along, view, name, logarithm)
    return [Panel(kind, name, f"{title} of {short(name)}", subtitle, paint)]


def _surface(view: FitView, pair: list[str]) -> tuple[Floats, Floats, Floats]:
    """The log-likelihood on a grid, with any other parameters at their approximate best values."""
    fit, points = view.fit, 61 if view.fit.n < 20_000 else 17
    x, y = np.meshgrid(*(np.linspace(*view.span(name, 2.3), points) for name in pair))
    theta, names = dict(zip(pair, (x, y), strict=True)), list(fit.theta)
    places = [names.index(name) for name in pair]
    if len(names) > 2 and np.isfinite(fit.cov).all():
        away = np.array([theta[name] - fit.params[name] for name in pair])
        slopes = np.linalg.solve(fit.cov[np.ix_(places, places)], fit.cov[places])
        for j, name in enumerate(names):
            trend = fit.params[name] + np.tensordot(slopes[:, j], away, 1)
            theta.setdefault(name, np.clip(trend, *fit.model.domain(name).extremes))
    return x, y, fit.log_likelihood(**theta)


def _contours(view: FitView, pair: list[str], ax: Axes) -> None:
    fit, (x, y, loglik) = view.fit, _surface(view, pair)
    # With two degrees of freedom, the region of level p ends log(1 - p) below the top.
    levels = [*np.log1p(-np.array(_REGIONS)), np.inf]
    drop = np.maximum(loglik - max(fit.loglik, np.nanmax(loglik)), -50)
    ax.contourf(x, y, drop, levels=[*levels[:-1], max(1.0, drop.max())], colors=_SHADES)
    for region, shade in zip(_REGIONS[::-1], _SHADES[::-1], strict=True):
        ax.fill([], [], color=shade, label=f"{region:.0%}")
    centre = np.array([fit.params[name] for name in pair])
    places = [list(fit.theta).index(name) for name in pair]
    block = fit.cov[np.ix_(places, places)]
    if np.isfinite(block).all():
        angle = np.linspace(0, 2 * np.pi, 121)
        ring = np.sqrt(chdtri(2, 1 - LEVEL)) * np.array([np.cos(angle), np.sin(angle)])
        ellipse = centre[:, None] + np.linalg.cholesky(block) @ ring
        draw_theory(ax, ellipse[0], ellipse[1], f"quadratic {LEVEL:.0%}")
    look: style.Look = {"mec": "white", "ms": 8, "zorder": 5, "clip_on": False}
    ax.plot(*centre, "o", color=style.INK, label=view.point, **look)
    ax.set(xlim=(x.min(), x.max()), ylim=(y.min(), y.max()))
    style.frame(ax, short(pair[0]), short(pair[1]), grid="")


def contours(view: FitView, name: str) -> list[Panel]:
    """The named parameter against the next one, or the last against the one before it."""
    names = [key for key, domain in view.fit.model.params.items() if not domain.discrete]
    if not view.fit.success or name not in names or len(names) < 2:
        return []
    first = min(names.index(name), len(names) - 2)
    pair = names[first : first + 2]
    subtitle = "Joint confidence regions, from the likelihood."
    subtitle += " The other parameters are profiled roughly." * (len(view.fit.theta) > 2)
    title = f"Contours of {short(pair[0], 12)} and {short(pair[1], 12)}"
    return [Panel("contour", pair[0], title, subtitle, partial(_contours, view, pair))]
