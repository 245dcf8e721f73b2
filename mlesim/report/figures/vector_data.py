"""Vector observations, a pair of entries at a time, over draws from the fitted distribution."""

from functools import partial
from itertools import combinations, islice

import numpy as np
from matplotlib.axes import Axes

from mlesim.arrays import Floats
from mlesim.distributions import ColumnSamples
from mlesim.errors import InputError
from mlesim.inference import Fit
from mlesim.report.figures import style
from mlesim.report.figures.panels import Panel

#: All the pairs of four entries. More points than these only make a solid patch.
_MOST_PAIRS, _MOST_POINTS = 6, 3000
#: Whole numbers are spread over this much of the gap between them, so that ties can be seen.
_JITTER = 0.5


def pairs_of_entries(fit: Fit, samples: ColumnSamples, title: str) -> list[Panel]:
    model, rng = fit.model.prepared(), np.random.default_rng(0)
    try:
        drawn = model.draw(rng, np.array(list(fit.theta.values())), 1, _MOST_POINTS)
    except InputError:  # No sampler could be derived.
        return []
    assert isinstance(drawn, ColumnSamples)
    names = list(samples.columns)[: samples.response_size]
    jitter = _JITTER * (model.support is not None and model.support.integer)

    def shown(source: ColumnSamples) -> dict[str, Floats]:
        columns = source.expanded().thinned(_MOST_POINTS).columns
        return {k: columns[k][0] + jitter * (rng.random(columns[k].size) - 0.5) for k in names}

    data, fitted = shown(samples), shown(drawn)
    subtitle = "If the model suits the data, the two clouds have one shape."
    return [
        Panel("law", f"{x} and {y}", title, subtitle, partial(_clouds, data, fitted, x, y))
        for x, y in islice(combinations(names, 2), _MOST_PAIRS)
    ]


def _clouds(data: dict[str, Floats], fitted: dict[str, Floats], x: str, y: str, ax: Axes) -> None:
    ax.scatter(fitted[x], fitted[y], 6, style.THEORY, alpha=0.2, linewidths=0, label="fitted")
    size = 14 if len(data[x]) <= _MOST_POINTS // 10 else 4
    ax.scatter(data[x], data[y], size, style.SIMULATED, linewidths=0, label="data")
    for limit, name in ((ax.set_xlim, x), (ax.set_ylim, y)):
        limit(style.view(data[name], np.quantile(fitted[name], [0.01, 0.99]).tolist()))
    style.frame(ax, x, y)
