"""The likelihood-ratio statistic of a study, beside the chi-squared limit of Wilks' theorem."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import special

from mlesim.arrays import Floats
from mlesim.errors import InputError, whole_number
from mlesim.inference import Status
from mlesim.simulation.cell_results import CellResult
from mlesim.simulation.estimates import Estimates
from mlesim.simulation.measures.group_means import share_mcse
from mlesim.simulation.measures.long_tables import cell_columns

if TYPE_CHECKING:
    from mlesim.simulation.study import Study

# Two searches that end at one maximum agree far more closely than this.
_AS_GOOD_AS_ZERO = 1e-6
_SUMMARY = [
    *("degrees", "mean", "mean_mcse", "rejection_rate", "rejection_rate_mcse"),
    *("quantile", "chi2_quantile", "distance", "share_zero", "used"),
]


def degrees_of_freedom(study: Study, alternative: str, null: str | None, given: object) -> int:
    method = study.methods[alternative]
    if null is None and not method.true_model:
        raise InputError(
            f"{alternative!r} fits another model than the samples come from, so the true theta "
            "is not one of its points. Name the estimator that fits the smaller model, with null=."
        )
    if given is not None:
        return whole_number("degrees", given)
    degrees = method.parameters - (0 if null is None else study.methods[null].parameters)
    if degrees < 1:
        raise InputError(
            f"The alternative {alternative!r} has {method.parameters} parameters, which is no more "
            f"than the null {null!r} has. Put the larger model first, or give degrees=."
        )
    return degrees


def _maxima(estimates: Estimates) -> Floats:
    """A supremum at an infinite estimate is still the supremum."""
    return np.where(estimates.status <= Status.BOUNDARY, estimates.loglik, np.nan)


def _statistics(
    study: Study, alternative: str, null: str | None
) -> Iterator[tuple[CellResult, Floats]]:
    for cell_result in study.cell_results:
        estimates = cell_result.chunk.estimates
        if alternative in estimates and (null is None or null in estimates):
            under_null = cell_result.chunk.true_loglik if null is None else _maxima(estimates[null])
            if under_null is not None:
                with np.errstate(invalid="ignore"):
                    statistics = 2 * (_maxima(estimates[alternative]) - under_null)
                yield cell_result, statistics


def statistics_frame(
    study: Study, alternative: str, null: str | None, degrees: int
) -> pd.DataFrame:
    found = dict(_statistics(study, alternative, null))
    columns = cell_columns(study, list(found), [cell_result.chunk.count for cell_result in found])
    columns["replicate"] = np.concatenate([np.arange(0), *(o.chunk.replicates for o in found)])
    columns["statistic"] = np.concatenate([np.empty(0), *found.values()])
    return pd.DataFrame(columns | {"degrees": degrees})


def summary_frame(study: Study, alternative: str, null: str | None, degrees: int) -> pd.DataFrame:
    found = dict(_statistics(study, alternative, null))
    rows = [_summary(values[~np.isnan(values)], degrees, study.level) for values in found.values()]
    cells = pd.DataFrame(cell_columns(study, list(found)))
    return pd.concat([cells, pd.DataFrame(rows, columns=_SUMMARY)], axis=1)


def _summary(values: Floats, degrees: int, level: float) -> dict[str, float]:
    count, critical = len(values), float(special.chdtri(degrees, 1 - level))
    row = {"degrees": degrees, "chi2_quantile": critical, "used": count}
    if count < 2:
        return row
    values = np.sort(values)
    rate = np.mean(values > critical)
    gaps = np.arange(1, count + 1) / count - special.chdtr(degrees, np.maximum(values, 0))
    with np.errstate(invalid="ignore"):  # A statistic may be infinite.
        return row | {
            "mean": values.mean(),
            "mean_mcse": values.std(ddof=1) / np.sqrt(count),
            "rejection_rate": float(rate),
            "rejection_rate_mcse": float(share_mcse(np.array(rate), np.array(float(count)))),
            "quantile": float(np.quantile(values, level)),
            "distance": max(gaps.max(), 1 / count - gaps.min()),
            "share_zero": float(np.mean(values < _AS_GOOD_AS_ZERO)),
        }
