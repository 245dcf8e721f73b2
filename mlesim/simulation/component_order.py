"""Put a mixture's like components in order in any estimator's results."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from mlesim.arrays import Floats
from mlesim.distributions.base import Distribution
from mlesim.distributions.labels import exchangeable, sorted_by_name, with_implied
from mlesim.distributions.signatures import wanted_names
from mlesim.simulation.estimates import PER_NAME, Estimates


def with_components_in_order(
    model: Distribution | None, found: Estimates, truth: Mapping[str, float] | None = None
) -> Estimates:
    """Standard errors and intervals move with their estimates. `truth` only decides ties."""
    if model is None or not model.like_components:
        return found
    old = np.stack([getattr(found, key) for key in PER_NAME], axis=1)
    rows = dict(zip(found.names, old, strict=True))
    ordered = sorted_by_name(model, rows | _last_weights(model, rows), truth)
    new = np.array([ordered[name] for name in found.names])
    moved = ((new[:, 0] != old[:, 0]) & ~np.isnan(new[:, 0])).any(axis=0)
    new[..., ~moved] = old[..., ~moved]
    own = {name for group in exchangeable(model) for names in group for name in names}
    # A function of several components may change with their labels, and then has no error.
    for name in (model.derived.keys() & rows.keys()) - own - model.implied.keys():
        j, value = found.names.index(name), np.full(found.count, np.nan)
        if rows.keys() >= model.params.keys():
            theta = np.array([ordered[key][0] for key in model.params])
            value = model.quantities(theta)[model.names.index(name)]
        changed = moved & ~np.isclose(value, old[j, 0], rtol=1e-9, atol=0)
        new[j][:, changed] = np.nan
        new[j, 0, changed] = value[changed]
    estimate, se, lower, upper = np.ascontiguousarray(new.swapaxes(0, 1))
    return replace(found, estimate=estimate, se=se, lower=lower, upper=upper)


def _last_weights(model: Distribution, rows: Mapping[str, Floats]) -> dict[str, Floats]:
    """Few estimators report one in full. If only one other weight is free, it mirrors that."""
    estimates, found = with_implied(model, {name: own[0] for name, own in rows.items()}), {}
    for name in model.implied.keys() & estimates.keys():
        last = np.full_like(next(iter(rows.values())), np.nan)
        last[0] = estimates[name]
        free = [key for key in wanted_names(model.derived[name], []) if key in rows]
        if len(free) == 1:
            estimate, se, lower, upper = rows[free[0]]
            last[1:] = se, last[0] + estimate - upper, last[0] + estimate - lower
        found[name] = np.where(np.isnan(rows.get(name, np.nan)), last, rows.get(name, np.nan))
    return found
