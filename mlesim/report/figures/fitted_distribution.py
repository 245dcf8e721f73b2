"""The fitted distribution over the data that it was fitted to."""

from __future__ import annotations

from functools import partial

import numpy as np
from matplotlib.axes import Axes

from mlesim.arrays import Floats
from mlesim.distributions import ColumnSamples, Model
from mlesim.distributions.supports import has_atom
from mlesim.errors import InputError
from mlesim.inference import Fit
from mlesim.report.figures import style
from mlesim.report.figures.errors import bin_edges, density
from mlesim.report.figures.likelihood import FitView
from mlesim.report.figures.panels import Panel
from mlesim.report.figures.vector_data import pairs_of_entries

_MOST_BARS = 60
_SIMULATED_VALUES = 50_000


def _theta(fit: Fit) -> Floats:
    return np.array(list(fit.theta.values()))


def _draw_fitted(ax: Axes, fit: Fit, x: Floats, y: Floats, form: str = "-") -> None:
    label = f"fitted {style.short(fit.model.name, 30)}"
    ax.plot(x, y, form, color=style.THEORY, linewidth=2, markersize=5, label=label, zorder=4)


def _density(fit: Fit, model: Model, values: Floats, ax: Axes) -> None:
    law = model.numerical(_theta(fit))
    tail = 0.001 if model.support.discrete else 0.03
    low, high = style.view(values, law.quantile(np.array([tail, 1 - tail])).tolist())
    low, high = max(low, model.support.low), min(high, model.support.high)
    look: style.Look = {"color": style.SIMULATED, "alpha": 0.4, "linewidth": 0, "label": "data"}
    if model.support.discrete and (model.support.values or high - low <= _MOST_BARS):
        x = np.array(model.support.values or np.arange(np.ceil(low), np.floor(high) + 1))
        width = 0.8 * np.diff(x).min(initial=np.inf) if len(x) > 1 else 0.8
        ax.bar(x, [np.mean(values == point) for point in x], width, **look)
        _draw_fitted(ax, fit, x, np.exp(model.log_density(x, _theta(fit))), "o")
        ax.set_xticks(x[:: -(-len(x) // 12)])
        style.frame(ax, "observed value", "probability")
        return
    if model.support.circular:
        low, high = (0, 2 * np.pi) if values.max() > np.pi else (-np.pi, np.pi)
    share, xlabel = 1.0, "observed value"
    if has_atom(model.support):  # A probability cannot be drawn on the scale of a density.
        share, fitted = float(np.mean(values != 0)), np.exp(model.log_density(0.0, _theta(fit)))
        xlabel += f" (zeros: {1 - share:.0%} of the data, {fitted:.0%} fitted)"
        values = values[values != 0] if share else values
    edges = bin_edges(values, low, high, int(np.clip(3.2 * len(values) ** (1 / 3), 5, _MOST_BARS)))
    heights = share * density(values, edges)
    ax.stairs(heights, edges, fill=True, **look)
    x = np.linspace(low, high, 400)
    x = np.unique(np.round(x)) if model.support.integer else x
    x = x[model.support.contains(x) & ((x != 0) | (not has_atom(model.support)))]
    y = np.exp(model.log_density(x, _theta(fit)))
    _draw_fitted(ax, fit, x, y)
    if len(values) <= 200:
        rug: style.Look = {
            "transform": ax.get_xaxis_transform(),
            "color": style.INK,
            "markersize": 7,
        }
        ax.plot(values, np.full(len(values), 0.025), "|", **rug, scalex=False, scaley=False)
    ax.set(xlim=(low, high), ylim=(0, 1.08 * max(heights.max(), min(y.max(), 2 * heights.max()))))
    beyond = int(((values < low) | (values > high)).sum())
    style.frame(ax, xlabel + f" ({beyond:,} off the scale)" * bool(beyond), "density")


def _share_above(samples: ColumnSamples, x: Floats) -> Floats:
    """The survival curve of the samples together: Kaplan and Meier's, where they are censored."""
    from scipy.stats import CensoredData, ecdf

    events = samples.columns.get("event", np.ones(1))
    censored = np.broadcast_to(events == 0, samples.values.shape).ravel()
    data = CensoredData.right_censored(samples.values.ravel(), censored)
    return np.asarray(ecdf(data).sf.evaluate(x))


def _survival(fit: Fit, samples: ColumnSamples, x: Floats, fitted: Floats, ax: Axes) -> None:
    look: style.Look = {"color": style.SIMULATED, "linewidth": 1.6}
    if "left" in samples.columns:
        left, right = (np.sort(samples.columns[end][0]) for end in ("left", "right"))
        surely, perhaps = (
            1 - np.searchsorted(end, x, "right") / samples.n for end in (left, right)
        )
        label = "what the intervals allow"
        ax.fill_between(x, surely, perhaps, step="post", alpha=0.25, label=label, **look)
    else:
        label = "data (Kaplan-Meier)" if "event" in samples.columns else "data"
        ax.plot(x, _share_above(samples, x), drawstyle="steps-post", label=label, **look)
    _draw_fitted(ax, fit, x, fitted)
    ax.set_ylim(0, 1.03)
    style.percent_axis(ax.yaxis)
    style.frame(ax, "time" if "time" in samples.columns else "observed value", "share above")


def law(view: FitView, name: str) -> list[Panel]:
    fit, samples = view.fit, view.fit.samples.as_columns()
    if not fit.success or samples is None:
        return []
    model, title = fit.model.prepared(), "The fitted law and the data"
    if samples.response_size:
        return pairs_of_entries(fit, samples, title)
    subtitle = "If the model suits the data, the two are close."
    family = model.family
    if family is not None and family.row_constants:
        family = None  # The rows have no one distribution to draw.
    if family is model:
        return [
            Panel("law", "", title, subtitle, partial(_density, fit, family, samples.values[0]))
        ]
    seen = np.concatenate([samples.values[0], samples.columns.get("right", samples.values)[0]])
    seen = seen[np.isfinite(seen)]
    low, high = style.view(seen)
    x = np.linspace(max(low, 0) if seen.min() >= 0 else low, min(high, seen.max()), 400)
    if family is not None:
        fitted = 1 - family.numerical(_theta(fit)).cdf(x)
    else:
        try:
            copies = max(1, _SIMULATED_VALUES // samples.n)
            rng = np.random.default_rng(0)
            drawn = model.draw(rng, _theta(fit), copies, fit.samples.n).as_columns()
        except InputError:  # The model does not know how its data were censored.
            return []
        if drawn is None or "left" in drawn.columns:
            return []
        fitted = _share_above(drawn, x)
        subtitle += " The curve is simulated, over all the rows."
    return [Panel("law", "", title, subtitle, partial(_survival, fit, samples, x, fitted))]
