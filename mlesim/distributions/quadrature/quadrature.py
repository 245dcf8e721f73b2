"""A model's law at one theta, as weighted outcomes over which to take expectations."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from mlesim.arrays import Floats, Ints
from mlesim.distributions.quadrature.distribution import Law
from mlesim.distributions.quadrature.tails import Tail
from mlesim.distributions.samples import ColumnSamples
from mlesim.errors import InputError

if TYPE_CHECKING:
    from mlesim.distributions.model import Model

#: The most values of a known column that get a law of their own.
_MOST_ROWS = 48
_MOST_STRATA = 256


@dataclass(frozen=True)
class Quadrature:
    #: One row of outcomes, and their probabilities, which are not renormalised.
    samples: ColumnSamples
    weights: Floats
    #: False if floats cannot hold the law, so that a mass other than 1 says nothing of the model.
    resolved: bool
    #: A bound on the numerical error of the mass.
    error: float
    discrete: bool
    #: Each power-law tail, after the position of the first of its three probes.
    tails: tuple[tuple[int, Tail], ...] = ()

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
    def of(law: Law, column: str) -> Quadrature:
        first = len(law.points) - 3 * len(law.tails)
        tails = tuple((first + 3 * k, tail) for k, tail in enumerate(law.tails))
        samples = ColumnSamples({column: law.points[None]})
        return Quadrature(
            samples, law.weights, law.resolved, law.error, law.support.discrete, tails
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


def law_of(model: Model, theta: Floats, breaks: ArrayLike = ()) -> Law:
    """The law of one observation. Constants that vary by row take the first row's values."""
    model = model.prepared()
    known = {name: float(column[0, 0]) for name, column in model.known_columns(1).items()}
    hints = np.array(list((model.arguments(theta) | known).values()))

    def law(at: Floats, hints: Floats, breaks: ArrayLike) -> Law:
        return Law(lambda x: model.log_density(x, at), model.support, hints, breaks)

    inside = _off_the_edges(model, theta)
    if (
        inside is not None
    ):  # A signal of weight 0 is absent from the density, but not from the score.
        breaks = np.append(breaks, law(inside, hints, ()).edges)
    found = law(theta, hints, breaks)
    if not found.complete and model.sample is not None and not known:
        with suppress(InputError):  # A broken sampler has nothing to add.
            pilot = model.draw_values(np.random.default_rng(0), 64, theta, {})
            again = law(theta, np.append(hints, pilot), breaks)
            return min(found, again, key=lambda one: abs(one.mass - 1))
    return found


def _off_the_edges(model: Model, theta: Floats) -> Floats | None:
    """Theta with those parameters moved inside that lie on an edge; None if none does."""
    inside = np.array(
        [
            domain.centre if domain.edge_distance(value) == 0 and not domain.discrete else value
            for domain, value in zip(model.params.values(), theta, strict=True)
        ]
    )
    return None if np.array_equal(inside, theta) or model.support.values else inside


def quadrature_of(model: Model, theta: Floats) -> Quadrature | None:
    return over_rows(model, lambda row: Quadrature.of(law_of(row, theta), model.response))


def over_rows(model: Model, quadrature: Callable[[Model], Quadrature]) -> Quadrature:
    """The average over rows of `quadrature(the model with that row's constants)`."""
    if not model.row_constants:
        return quadrature(model)
    n = int(np.lcm.reduce([np.size(model.fixed[name]) for name in model.row_constants]))
    columns = model.known_columns(min(n, 10_000_000))
    rows, shares = representatives(np.vstack(list(columns.values())))
    known = [dict(zip(columns, map(float, row), strict=True)) for row in rows.T]
    parts = [quadrature(model.fix(**row).prepared()).with_constants(row) for row in known]
    return Quadrature.mixture(parts, shares)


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
    gaps = np.diff(nodes, append=np.inf)[below]
    with np.errstate(invalid="ignore"):  # An infinite value is a node, and keeps its whole share.
        return nodes, below, np.nan_to_num((values - nodes[below]) / gaps)
