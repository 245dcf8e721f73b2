"""A distribution at one theta, as weighted outcomes over which to take expectations."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mlesim.arrays import Floats, Ints
from mlesim.distributions.quadrature.numerical import NumericalDistribution
from mlesim.distributions.quadrature.power_tails import PowerTail
from mlesim.distributions.samples import ColumnSamples

#: The most values of a known column that are integrated separately.
_MOST_ROWS = 48
_MOST_STRATA = 256


@dataclass(frozen=True)
class Quadrature:
    #: One row of outcomes, and their probabilities, which are not renormalised.
    samples: ColumnSamples
    weights: Floats
    #: False if floats cannot resolve the density. A mass other than 1 then says nothing of it.
    resolved: bool
    #: A bound on the numerical error of the mass.
    error: float
    discrete: bool
    #: Each power-law tail, after the position of the first of its three probes.
    tails: tuple[tuple[int, PowerTail], ...] = ()

    @property
    def mass(self) -> float:
        return float(self.weights.sum())

    def as_rows(self) -> ColumnSamples:
        """Each outcome as a sample of its own."""
        return ColumnSamples({name: column.T for name, column in self.samples.columns.items()})

    def with_constants(self, known: Mapping[str, float]) -> Quadrature:
        columns = {name: np.full((1, self.samples.n), value) for name, value in known.items()}
        return replace(self, samples=ColumnSamples(self.samples.columns | columns))

    @staticmethod
    def of(numerical: NumericalDistribution, column: str) -> Quadrature:
        first = len(numerical.points) - 3 * len(numerical.tails)
        tails = tuple((first + 3 * k, tail) for k, tail in enumerate(numerical.tails))
        samples = ColumnSamples({column: numerical.points[None]})
        return Quadrature(
            samples,
            numerical.weights,
            numerical.resolved,
            numerical.error,
            numerical.support.discrete,
            tails,
        )

    @staticmethod
    def mixture(parts: Sequence[Quadrature], shares: Sequence[float] | Floats) -> Quadrature:
        starts = np.cumsum([0, *(part.samples.n for part in parts)])
        columns = {
            name: np.hstack([part.samples.columns[name] for part in parts])
            for name in parts[0].samples.columns
        }
        return Quadrature(
            ColumnSamples(columns),
            np.hstack([part.weights * share for part, share in zip(parts, shares, strict=True)]),
            all(part.resolved for part in parts),
            max(part.error for part in parts),
            parts[0].discrete,
            tuple((int(starts[k]) + at, t) for k, part in enumerate(parts) for at, t in part.tails),
        )


def representatives(table: Floats) -> tuple[Floats, Floats]:
    """A few columns of `table`, and weights with which they stand for all of them."""
    if len(table) == 1:
        nodes, below, upper = shared_between(table[0], _MOST_ROWS)
        above = np.minimum(below + 1, len(nodes) - 1)
        weights = np.bincount(below, 1 - upper, len(nodes)) + np.bincount(above, upper, len(nodes))
        return nodes[None], weights / table.size
    distinct, counts = np.unique(table, axis=1, return_counts=True)
    shares = counts / counts.sum()
    if len(shares) <= _MOST_STRATA:
        return distinct, shares
    strata = np.searchsorted(np.cumsum(shares), (np.arange(_MOST_STRATA) + 0.5) / _MOST_STRATA)
    return distinct[:, strata], np.full(_MOST_STRATA, 1 / _MOST_STRATA)


def shared_between(values: Floats, most: int) -> tuple[Floats, Ints, Floats]:
    """About `most` nodes, the node below each value, and its share that goes to the next.

    An average over the nodes is then exact for what is linear, such as the information that an
    exposure or a number of trials brings.
    """
    nodes = np.unique(values)
    if len(nodes) > most:
        # Closer together in rank toward both ends, where the values thin out.
        ranks = (1 - np.cos(np.linspace(0, np.pi, most))) / 2 * (len(nodes) - 1)
        nodes = np.union1d(nodes[ranks.round().astype(int)], nodes[-2:])
    below = np.searchsorted(nodes, values, side="right") - 1
    with np.errstate(invalid="ignore"):  # An infinite value is a node, and keeps its whole share.
        gaps = np.diff(nodes, append=np.inf)[below]
        return nodes, below, np.nan_to_num((values - nodes[below]) / gaps)
