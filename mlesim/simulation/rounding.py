"""Draws that lie nearer an open edge of the support than floating point can hold.

A sampler puts them on the last float inside, so they are too far from the edge. Where that matters
to an estimator, as to one that takes their logarithms, the study would report a bias of our making.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from mlesim.arrays import Floats, Ints
from mlesim.errors import InputError
from mlesim.models.base import BaseModel
from mlesim.models.samples import ColumnSamples, Samples
from mlesim.simulation.cell import Cell
from mlesim.simulation.estimates import Estimates
from mlesim.simulation.estimators import Estimator

REMARK = "a draw lay nearer the support's edge than floating point can hold, and was rounded"

# A bias of half a Monte Carlo standard error adds an eighth to the error of a reported one.
_MOST_MCSES = 0.5
# A share of rounded draws that this many miss could matter only in a study of 1e12 observations.
_PILOT_OBSERVATIONS = 2**21
_PILOT_FITS = 32


class RoundingError(InputError):
    """Rounded draws would bias a study at this theta."""


def _rounded_edges(model: BaseModel, samples: Samples) -> Iterator[tuple[float, float]]:
    """Each open edge that a draw has reached, with the last float before it."""
    row = getattr(model, "row", model)  # A regression has a row, and a censored model a family.
    support = getattr(getattr(row, "family", row), "support", None)
    if support is not None and isinstance(samples, ColumnSamples):
        for edge, last in zip((support.low, support.high), support.extremes, strict=True):
            if np.isfinite(edge) and edge != last and (samples.values == last).any():
                yield edge, last


def rounded_rows(model: BaseModel, samples: Samples) -> Ints:
    """Which of the model's samples have a rounded draw."""
    lasts = [last for _, last in _rounded_edges(model, samples)]
    if not (lasts and isinstance(samples, ColumnSamples)):
        return np.empty(0, dtype=np.int64)
    return np.flatnonzero(np.isin(samples.values, lasts).any(axis=1))


def require_harmless_rounding(
    cell: Cell, estimators: Mapping[str, Estimator], level: float, replicates: int
) -> None:
    """Measure the bias on a pilot, by making the same error a second time."""
    model = cell.model
    samples = cell.samples(0, min(replicates, max(_PILOT_OBSERVATIONS // cell.n, 2)))
    rows = rounded_rows(model, samples)
    if not len(rows) or replicates < 2:
        return
    assert isinstance(samples, ColumnSamples)
    usual, affected = samples.take(slice(0, _PILOT_FITS)), samples.take(rows[:_PILOT_FITS])
    for edge, last in _rounded_edges(model, samples):
        further = _as_far_again(samples.values, edge, last)
        columns = {k: np.where(v == last, further, v) for k, v in affected.columns.items()}
        trials = usual, affected, replace(affected, columns=columns)
        for name, estimator in estimators.items():
            results = [estimator.apply(model, some, level) for some in trials]
            for parameter, change, sd in _changes(results):
                bias = change * len(rows) / samples.count
                if bias > _MOST_MCSES * sd / np.sqrt(replicates):
                    raise RoundingError(
                        f"{model.name} cannot be simulated faithfully at {model.named(cell.theta)}:"
                        f" {100 * np.mean(samples.values == last):.2g}% of the draws lie nearer "
                        f"the edge {edge:g} than floating point can hold. Their rounding would "
                        f"bias {parameter} from {name!r} by about {bias:.2g} at n = {cell.n:,}, "
                        f"which {replicates:,} replicates can see. Choose a theta with less weight "
                        "at that edge, or write the model for the log or the logit of the data."
                    )


def _changes(results: Sequence[Estimates]) -> Iterator[tuple[str, float, float]]:
    """Each name, with its mean change from the second results to the third, and its usual sd."""
    for name in results[1].names:
        usual, before, after = (found.rows_for("estimate", [name])[0] for found in results)
        both, usual = np.isfinite(before) & np.isfinite(after), usual[np.isfinite(usual)]
        if both.any() and len(usual) > 1:
            yield name, abs(np.mean(after[both] - before[both])), usual.std(ddof=1)


def _as_far_again(values: Floats, edge: float, last: float) -> float:
    """The point as far inside `last`, on the log scale, as a rounded draw was outside it.

    Near an edge the log-distance has an exponential tail, in which the count of draws doubles
    with each log(2) of the mean overshoot.
    """
    distances = np.abs(values[(values != last) & np.isfinite(values)] - edge)
    if not distances.size:
        return last + (last - edge) * 2**20
    doubled = min(int((values == last).sum()), distances.size) - 1
    nearest = np.log(abs(last - edge))
    overshoot = (np.log(np.partition(distances, doubled)[doubled]) - nearest) / np.log(2)
    return float(
        edge + np.sign(last - edge) * min(np.exp(nearest + overshoot), np.median(distances))
    )
