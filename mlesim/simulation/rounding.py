"""Draws that lie nearer an open edge of the support than floating point can hold.

A sampler puts them on the last float inside, so they are too far from the edge. An estimator that
takes their logarithms, for example, would then show a bias that is not its own.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from mlesim.arrays import Floats, Ints
from mlesim.distributions.samples import ColumnSamples, Samples
from mlesim.errors import InputError
from mlesim.simulation.cell import Cell
from mlesim.simulation.estimates import Estimates
from mlesim.simulation.estimators import Estimator
from mlesim.simulation.sources import DataSource

REMARK = "a draw lay nearer the support's edge than floating point can hold, and was rounded"

# A bias of half a Monte Carlo standard error adds an eighth to the error of a reported one.
_MOST_MCSES = 0.5
# Rounding too rare to appear among this many draws could matter only with 1e12 observations.
_PILOT_OBSERVATIONS = 2**21
_PILOT_FITS = 32


class RoundingError(InputError):
    """Rounded draws would bias a study at this theta."""


def _rounded_edges(source: DataSource, samples: Samples) -> Iterator[tuple[float, float]]:
    """Each open edge that a draw has reached, with the last float before it."""
    support = source.support
    if support is not None and isinstance(samples, ColumnSamples):
        for edge, last in zip((support.low, support.high), support.extremes, strict=True):
            if np.isfinite(edge) and edge != last and (samples.values == last).any():
                yield edge, last


def rounded_rows(source: DataSource, samples: Samples) -> Ints:
    """Which of the source's samples have a rounded draw."""
    lasts = [last for _, last in _rounded_edges(source, samples)]
    if not (lasts and isinstance(samples, ColumnSamples)):
        return np.empty(0, dtype=np.int64)
    return np.flatnonzero(np.isin(samples.values, lasts).any(axis=1))


def require_harmless_rounding(
    cell: Cell, estimators: Mapping[str, Estimator], level: float, replicates: int
) -> None:
    """Refuse a cell in which rounding would cause a bias that the study could detect.

    The bias is measured on a pilot: each rounded draw is moved inwards as far again as rounding
    moved it, and the change in the estimates is taken as the effect of the first move.
    """
    source = cell.source
    samples = cell.samples(0, min(replicates, max(_PILOT_OBSERVATIONS // cell.n, 2)))
    rows = rounded_rows(source, samples)
    if not len(rows) or replicates < 2:
        return
    assert isinstance(samples, ColumnSamples)
    usual, affected = samples.take(slice(0, _PILOT_FITS)), samples.take(rows[:_PILOT_FITS])
    for edge, last in _rounded_edges(source, samples):
        further = _as_far_again(samples.values, edge, last)
        columns = {k: np.where(v == last, further, v) for k, v in affected.columns.items()}
        trials = usual, affected, replace(affected, columns=columns)
        for name, estimator in estimators.items():
            results = [estimator.apply(some, level) for some in trials]
            for parameter, change, sd in _changes(results):
                bias = change * len(rows) / samples.count
                if bias > _MOST_MCSES * sd / np.sqrt(replicates):
                    raise RoundingError(
                        f"{source.name} cannot be simulated faithfully at {source.label}:"
                        f" {100 * np.mean(samples.values == last):.2g}% of the draws lie nearer "
                        f"the edge {edge:g} than floating point can hold. Their rounding would "
                        f"bias {parameter} from {name!r} by about {bias:.2g} at n = {cell.n:,}, "
                        f"which {replicates:,} replicates can see. Choose a theta with less weight "
                        "at that edge, or write the model for the log or the logit of the data."
                    )


def _changes(results: Sequence[Estimates]) -> Iterator[tuple[str, float, float]]:
    """Each name, its mean change when the rounded draws are moved, and its usual sd."""
    for name in results[1].names:
        usual, before, after = (found.rows_for("estimate", [name])[0] for found in results)
        both, usual = np.isfinite(before) & np.isfinite(after), usual[np.isfinite(usual)]
        if both.any() and len(usual) > 1:
            yield name, abs(np.mean(after[both] - before[both])), usual.std(ddof=1)


def _as_far_again(values: Floats, edge: float, last: float) -> float:
    """The point as far inside `last`, on the log scale, as a rounded draw was outside it.

    Near an edge the log-distance has an exponential tail. Its mean excess is estimated from the
    distance within which there are twice as many draws as were rounded.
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
