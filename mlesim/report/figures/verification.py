"""The figures of a verification: one or more for each property."""

import re
from collections.abc import Callable
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from mlesim.checks import Curve, Errors, MatchedCurves, Refits, Verdict, Verification, Witness
from mlesim.report.figures import errors, style
from mlesim.report.figures.curves import convergence, draw_curve, draw_theory
from mlesim.report.figures.panels import Panel
from mlesim.report.figures.style import short

_DEEPEST = 12.0  # The most that a plotted log-likelihood may lie below its peak.


def names_by_fault(check: Verification) -> list[str]:
    """The estimated quantities, beginning with those that the worst findings are about."""
    blamed = [
        _furthest_from_maximum(check, f.witness)
        for f in check.gating(Verdict.violated)
        if f.witness
    ]
    # A limit names its quantity outright, and a single data set only suggests one.
    named = [finding.parameter for finding in check.ranked if finding.gating]
    return [name for name in dict.fromkeys([*named, *blamed, *check.names]) if name in check.names]


def _furthest_from_maximum(check: Verification, witness: Witness) -> str | None:
    """In standard deviations of the estimate."""
    distances = {
        name: abs(better - witness.estimate[name]) / ladder[0].sd
        for name, better in (witness.better_estimate or {}).items()
        if (ladder := _ladder(check, name)) and ladder[0].sd > 0
    }
    return max(distances, key=distances.__getitem__, default=None)


def _curves(check: Verification, measure: str, name: str) -> list[Curve]:
    return [
        curve
        for finding in check.values()
        for curve in finding.curves
        if (curve.measure, curve.name) == (measure, name) and np.isfinite(curve.value).any()
    ]


def _ladder(check: Verification, name: str) -> list[Errors]:
    return sorted((at_n for at_n in check.errors if at_n.name == name), key=lambda at_n: at_n.n)


def bias(check: Verification, name: str) -> list[Panel]:
    subtitle = "The average error should fade to zero as n grows."
    return [
        Panel("bias", name, f"Bias of {name}", subtitle, convergence(c, "average error"))
        for c in _curves(check, "bias", name)
    ]


def variance(check: Verification, name: str) -> list[Panel]:
    title = f"Efficiency of {name}"
    subtitle = "The variance should approach the least that is possible."
    options: style.Look = {"y": "variance / Cramér-Rao bound", "limit": "Cramér-Rao bound"}
    return [
        Panel("variance", name, title, subtitle, convergence(c, **options, lowest=0))
        for c in _curves(check, "variance_ratio", name)
    ]


def funnel(check: Verification, name: str) -> list[Panel]:
    is_pseudo = name in check.targets and check.targets[name].kind == "pseudo_true"
    return errors.funnel(_ladder(check, name), "pseudo-" * is_pseudo + "true value")


def _decay(curve: Curve, y: str, ax: Axes) -> None:
    """A measure that should vanish, on log-log axes, where a power of n is a straight line."""
    draw_curve(ax, curve)
    if curve.theory is not None and np.isfinite(curve.theory).any():
        draw_theory(ax, curve.n.astype(float), curve.theory, f"fitted: {curve.theory_label}")
    shown = curve.value[np.isfinite(curve.value) & (curve.value > 0)]
    if curve.tolerance:
        shown = np.append(np.maximum(shown, curve.tolerance / 1000), curve.tolerance)
        ax.axhspan(0, curve.tolerance, color=style.TOLERATED, lw=0, zorder=0, label="tolerance")
    style.sizes_axis(ax, curve.n)
    if len(shown) and (curve.value > shown.min() / 2).any():
        ax.set_ylim(shown.min() / 2, shown.max() * 2)
        style.log_y(ax)
    style.frame(ax, "sample size n", y)


def _decaying(kind: str, measure: str, title: str, subtitle: str, y: str) -> "Kind":
    def panels(check: Verification, name: str) -> list[Panel]:
        return [
            Panel(kind, name, title.format(name), subtitle, partial(_decay, curve, y))
            for curve in _curves(check, measure, name)
        ]

    return panels


def exceedance(check: Verification, name: str) -> list[Panel]:
    curves = _curves(check, "exceedance", name)

    def paint(ax: Axes) -> None:
        for index, curve in enumerate(curves):
            draw_curve(ax, curve, short(curve.label, 44), index)
        style.sizes_axis(ax, curves[0].n)
        ax.set_ylim(-0.04, 1.04)
        style.percent_axis(ax.yaxis)
        style.frame(ax, "sample size n", "share of estimates")

    subtitle = "An error of any given size should become ever rarer."
    return [Panel("exceedance", name, f"Large errors of {name}", subtitle, paint)] * bool(curves)


def coverage(check: Verification, name: str) -> list[Panel]:
    title = f"Coverage of {name}"
    subtitle = "Intervals should hold the truth as often as they claim."
    y = "intervals that hold the truth"
    return [
        Panel("coverage", name, title, subtitle, convergence(c, y, limit="claimed", percent=True))
        for c in _curves(check, "coverage", name)
    ]


def failures(check: Verification, name: str) -> list[Panel]:
    subtitle = "Fits that fail or land far off should become rare."
    options: style.Look = {"y": "share of fits", "lowest": 0.0, "percent": True}
    return [
        Panel("failures", curve.name, "Failed fits", subtitle, convergence(curve, **options))
        for curve in _curves(check, "failures", name) or _curves(check, "failures", "")
    ]


def _refits(refits: Refits, ax: Axes) -> None:
    x, y = refits.transformed, refits.refitted
    limits = style.view(np.concatenate([x, y]))
    ax.scatter(x, y, s=22, color=style.SIMULATED, alpha=0.6, linewidth=0, label="one sample")
    draw_theory(ax, np.array(limits), np.array(limits), "equal")
    ax.set(xlim=limits, ylim=limits)
    style.frame(ax, "transformed from the estimate", "fitted afresh", grid="xy")


def invariance(check: Verification, name: str) -> list[Panel]:
    """The new coordinate for this parameter in which the fresh fits differ most."""
    found = [r for r in check["invariance"].refits if len(r.gain)] if "invariance" in check else []
    own = [
        refits for refits in found if re.search(rf"(?<!\w){re.escape(name)}(?!\w)", refits.label)
    ] or found
    if not own:
        return []
    worst = max(own, key=lambda refits: round(float(np.nan_to_num(refits.gain).max()), 3))
    subtitle = f"Both ways to {short(worst.label, 100)} should agree."
    return [Panel("invariance", name, f"Invariance, for {name}", subtitle, partial(_refits, worst))]


def _twins(twins: MatchedCurves, ax: Axes) -> None:
    marker = "o" if twins.discrete else ""
    first: style.Look = {
        "color": style.SKY,
        "linewidth": 5,
        "markersize": 10,
        "label": "one sample",
    }
    second: style.Look = {"color": style.INK, "linewidth": 1.3, "markersize": 4, "label": "another"}
    for curve, look in ((twins.first, first), (twins.second, second)):
        shown = np.exp(curve) if twins.discrete else curve  # There, a likelihood may be 0.
        ax.plot(twins.values, shown, marker=marker, **look)
    ax.axvline(twins.estimate, color=style.THEORY, linestyle=":", label="estimate of both")
    if twins.discrete and len(twins.values) <= 10:
        ax.set_xticks(twins.values)
    higher = np.fmax(twins.first, twins.second)
    near = np.flatnonzero(higher > -_DEEPEST)
    if not twins.discrete and len(near):
        ax.set_xlim(twins.values[np.clip([near[0] - 1, near[-1] + 1], 0, len(higher) - 1)])
        ax.set_ylim(style.padded(-_DEEPEST, min(higher[near].max(), _DEEPEST)))
    style.frame(ax, short(twins.name, 48), f"relative {'' if twins.discrete else 'log-'}likelihood")


def sufficiency(check: Verification, name: str) -> list[Panel]:
    subtitle = "Samples with one estimate should have one likelihood."
    return [
        Panel("sufficiency", name, f"Sufficiency, along {name}", subtitle, partial(_twins, t))
        for t in (check["sufficiency"].twins if "sufficiency" in check else ())
        if t.name == name
    ]


Kind = Callable[[Verification, str], list[Panel]]

SINGLE: dict[str, Kind] = {
    "bias": bias,
    "variance": variance,
    "excess_variance": _decaying(
        "excess_variance",
        "excess_variance",
        "Excess variance of {}",
        "The variance beyond an ideal estimator's should vanish.",
        "excess variance / bound",
    ),
    "histogram": lambda check, name: errors.histograms(_ladder(check, name)),
    "qq": lambda check, name: errors.quantiles(_ladder(check, name)),
    "funnel": funnel,
    "exceedance": exceedance,
    "rate": _decaying(
        "rate",
        "spread",
        "Size of the error of {}",
        "It should shrink as a power of n, which is a line here.",
        "90% of errors are below",
    ),
    "invariance": invariance,
    "coverage": coverage,
    "sufficiency": sufficiency,
    "failures": failures,
}
#: The single kinds that make up the evidence on each property.
BY_PROPERTY = {
    "unbiasedness": ["bias"],
    "efficiency": ["variance", "excess_variance"],
    "normality": ["histogram", "qq"],
    "consistency": ["funnel", "exceedance", "rate"],
    "invariance": ["invariance"],
    "coverage": ["coverage"],
    "sufficiency": ["sufficiency"],
}
