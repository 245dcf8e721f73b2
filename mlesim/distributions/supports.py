"""The supports of composed models, which may have gaps, an atom, or ends that vary by row."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from mlesim.arrays import Floats
from mlesim.distributions.domains import Domain
from mlesim.distributions.reading import column_names, is_table, place
from mlesim.distributions.samples import BOUNDS
from mlesim.errors import InputError


@dataclass(frozen=True)
class Span:
    """The values between two numbers, and between the constants named, if there are any."""

    low: float
    high: float
    low_name: str | None = None
    high_name: str | None = None

    def ends(self, known: Mapping[str, Any]) -> tuple[Any, Any]:
        """An end that is not `known` restricts nothing."""
        return (
            np.maximum(self.low, known.get(self.low_name or "", -np.inf)),
            np.minimum(self.high, known.get(self.high_name or "", np.inf)),
        )


@dataclass(frozen=True, repr=False)
class ComposedSupport(Domain):
    """A domain of which only the `spans` have any probability."""

    spans: tuple[Span, ...] = ()
    #: Whether 0 has a probability of its own, among values that otherwise have a density.
    atom: bool = False

    @staticmethod
    def of(domain: Domain) -> ComposedSupport:
        if isinstance(domain, ComposedSupport):
            return domain
        ends = domain.low, domain.high, domain.closed_low, domain.closed_high
        kind = domain.integer, domain.circular, domain.values
        return ComposedSupport(*ends, *kind, spans=(Span(domain.low, domain.high),))


def has_atom(support: Domain) -> bool:
    return ComposedSupport.of(support).atom


def union(supports: Sequence[Domain]) -> Domain:
    """The least domain that holds them all. They are all discrete, or all continuous."""
    if len(set(supports)) == 1:
        return supports[0]
    parts = [ComposedSupport.of(support) for support in supports]
    low, high = min(part.low for part in parts), max(part.high for part in parts)
    listed = all(part.values is not None for part in parts)
    return ComposedSupport(
        low,
        high,
        any(part.closed_low and part.low == low for part in parts),
        any(part.closed_high and part.high == high for part in parts),
        integer=parts[0].discrete and not listed,
        values=tuple(sorted({v for part in parts for v in part.values or ()})) if listed else None,
        spans=tuple(dict.fromkeys(span for part in parts for span in part.spans)),
        atom=any(part.atom for part in parts),
    )


def narrowed(support: Domain, to: Span) -> ComposedSupport:
    """The part of the support in a span, ends included. With no such part it has no spans."""
    own = ComposedSupport.of(support)
    low, high = max(own.low, to.low), min(own.high, to.high)
    values = own.values and tuple(v for v in own.values if low <= v <= high)
    if own.integer:
        low, high = float(np.ceil(low)), float(np.floor(high))
    spans = (
        Span(
            max(s.low, low),
            min(s.high, high),
            to.low_name or s.low_name,
            to.high_name or s.high_name,
        )
        for s in own.spans
    )
    return replace(
        own,
        low=low,
        high=high,
        closed_low=own.closed_low or low > own.low,
        closed_high=own.closed_high or high < own.high,
        values=values,
        spans=tuple(span for span in spans if span.low <= span.high and values != ()),
        atom=own.atom and low <= 0 <= high,
    )


def row_ends(support: Domain, known: Mapping[str, Any]) -> tuple[Any, Any]:
    """The two points between which each row's value lies."""
    lows, highs = zip(
        *(span.ends(known) for span in ComposedSupport.of(support).spans), strict=True
    )
    return reduce(np.minimum, lows), reduce(np.maximum, highs)


def require_possible(support: Domain, columns: Mapping[str, Floats], data: Any) -> None:
    """Refuse the first row that lies outside its own truncation, or in a gap of the support.

    `columns` has the response first, and the constants that vary by row, for one data set.
    """
    if not isinstance(support, ComposedSupport):
        return
    first = next(iter(columns.values()))[0]
    left = right = first
    if tuple(columns)[:2] == BOUNDS:
        right = columns[BOUNDS[1]][0]
    elif "event" in columns and "time" in columns:
        right = np.where(columns["event"][0] > 0, first, np.inf)
    ends = [np.broadcast_arrays(*span.ends(columns), first[None])[:2] for span in support.spans]
    low, high = np.array(ends)[:, :, 0].swapaxes(0, 1)
    possible = ((right >= low) & (left <= high) & (low <= high)).any(axis=0)
    if "event" in columns:  # No unit leaves a study before it has entered.
        possible &= first >= low.min(axis=0) - support.integer
    if possible.all():
        return
    row = int(possible.argmin())
    shown = first[row] if np.isfinite(first[row]) else right[row]
    allowed = " or ".join(f"[{a:g}, {b:g}]" for a, b in zip(low[:, row], high[:, row], strict=True))
    where = place(data[column_names(data)[0]] if is_table(data) else data, row)
    raise InputError(
        f"The data hold {shown:.15g} {where}, but the model can give only values in {allowed} "
        f"there ({(~possible).sum()} of {len(first)} values are outside the truncation). Correct "
        "the data, or the ends."
    )
