"""What estimators give for a set of replicates, as arrays."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from mlesim.arrays import Bools, Floats, Ints

#: The fields that hold a number for each name and replicate.
PER_NAME = ("estimate", "se", "lower", "upper")
#: The fields that hold one value for each replicate.
PER_REPLICATE = ("loglik", "status", "success")
#: The fields that hold a text for a few replicates.
TEXTS = ("messages", "remarks")
#: The fields that hold, under names of their own, a number for each replicate.
OUTPUTS = ("pvalues", "extras")


@dataclass(frozen=True, eq=False)
class Estimates:
    """One estimator's results. Its arrays have the shape (names, replicates) or (replicates,)."""

    names: tuple[str, ...]
    estimate: Floats
    se: Floats
    lower: Floats
    upper: Floats
    loglik: Floats
    status: NDArray[np.int8]
    success: Bools
    #: Why a replicate failed, by position.
    messages: dict[int, str] = field(default_factory=dict)
    #: What a user's estimator warned of or printed, by position.
    remarks: dict[int, str] = field(default_factory=dict)
    #: False if every call failed before naming anything, in which case `names` are the model's.
    named: bool = True
    #: Each test's p-values, and whatever else the estimator reported; NaN where it gave none.
    pvalues: dict[str, Floats] = field(default_factory=dict)
    extras: dict[str, Floats] = field(default_factory=dict)
    #: Where a user's estimator raised, by position. A store does not keep them.
    tracebacks: dict[int, str] = field(default_factory=dict)

    @staticmethod
    def failed(names: tuple[str, ...], count: int, status: int, message: str) -> Estimates:
        estimate, se, lower, upper = np.full((4, len(names), count), np.nan)
        per_replicate = (
            np.full(count, np.nan),
            np.full(count, status, np.int8),
            np.zeros(count, bool),
        )
        messages = dict.fromkeys(range(count), message)
        return Estimates(names, estimate, se, lower, upper, *per_replicate, messages)

    @property
    def count(self) -> int:
        return len(self.status)

    def take(self, rows: Ints) -> Estimates:
        """These rows, which must be distinct."""
        values = {key: getattr(self, key).take(rows, axis=-1) for key in PER_NAME + PER_REPLICATE}
        for key in OUTPUTS:
            values[key] = {name: column[rows] for name, column in getattr(self, key).items()}
        for key in (*TEXTS, "tracebacks"):
            texts = getattr(self, key)
            kept = np.flatnonzero(np.isin(rows, list(texts))).tolist() if texts else []
            values[key] = {position: texts[rows[position]] for position in kept}
        return Estimates(self.names, named=self.named, **values)

    def rows_for(self, key: str, names: Sequence[str]) -> Floats:
        """One of the per-name fields in the order of `names`, with NaN for those not reported."""
        values: Floats = getattr(self, key)
        if tuple(names) == self.names:
            return values
        rows = np.full((len(names), self.count), np.nan)
        for row, name in enumerate(names):
            if name in self.names:
                rows[row] = values[self.names.index(name)]
        return rows

    @staticmethod
    def join(parts: Sequence[Estimates]) -> Estimates:
        if len(parts) == 1:
            return parts[0]
        names = reported_names(parts)
        values = {
            key: np.concatenate([part.rows_for(key, names) for part in parts], axis=1)
            for key in PER_NAME
        }
        values |= {key: np.concatenate([getattr(p, key) for p in parts]) for key in PER_REPLICATE}
        offsets = np.cumsum([0, *(part.count for part in parts[:-1])]).tolist()
        texts = {
            key: {
                offset + row: text
                for offset, part in zip(offsets, parts, strict=True)
                for row, text in getattr(part, key).items()
            }
            for key in (*TEXTS, "tracebacks")
        }
        outputs = {key: _joined_outputs(parts, key) for key in OUTPUTS}
        return Estimates(names, named=any(p.named for p in parts), **values, **texts, **outputs)  # type: ignore[arg-type]


def _joined_outputs(parts: Sequence[Estimates], key: str) -> dict[str, Floats]:
    return {
        name: np.concatenate([getattr(p, key).get(name, np.full(p.count, np.nan)) for p in parts])
        for name in dict.fromkeys(name for part in parts for name in getattr(part, key))
    }


def reported_names(parts: Sequence[Estimates]) -> tuple[str, ...]:
    """Every name that one estimator reported in any of `parts`."""
    named = [part.names for part in parts if part.named] or [parts[0].names]
    return tuple(dict.fromkeys(name for names in (max(named, key=len), *named) for name in names))


@dataclass(frozen=True, eq=False)
class Chunk:
    """Every estimator's results on some replicates of one cell."""

    #: The replicates' indices, in increasing order.
    replicates: Ints
    estimates: dict[str, Estimates]
    #: The score and the log-likelihood at the true theta, where they were asked for.
    score: Floats | None = None
    true_loglik: Floats | None = None
    #: Each sample's checksum, to confirm that a later draw is the same; NaN if unknown.
    checksum: Floats | None = None

    @property
    def count(self) -> int:
        return len(self.replicates)

    def runs(self) -> list[tuple[int, int]]:
        """The start and stop of each unbroken run of replicates."""
        breaks = np.flatnonzero(np.diff(self.replicates) != 1)
        starts = self.replicates[np.append(0, breaks + 1)]
        stops = self.replicates[np.append(breaks, -1)] + 1
        return list(zip(starts.tolist(), stops.tolist(), strict=True))

    def take(self, rows: Ints) -> Chunk:
        return Chunk(
            self.replicates[rows],
            {name: estimates.take(rows) for name, estimates in self.estimates.items()},
            None if self.score is None else self.score.take(rows, axis=1),
            None if self.true_loglik is None else self.true_loglik[rows],
            None if self.checksum is None else self.checksum[rows],
        )

    @staticmethod
    def join(parts: Sequence[Chunk]) -> Chunk:
        """All the replicates of `parts`, in order and once each."""
        if len(parts) == 1:
            return parts[0]
        parts = sorted(parts, key=lambda part: part.replicates[:1].tolist())
        joined = Chunk(
            np.concatenate([part.replicates for part in parts]),
            {k: Estimates.join([part.estimates[k] for part in parts]) for k in parts[0].estimates},
            _joined([part.score for part in parts]),
            _joined([part.true_loglik for part in parts]),
            _joined([part.checksum for part in parts]),
        )
        if (joined.replicates[1:] > joined.replicates[:-1]).all():
            return joined
        return joined.take(np.unique(joined.replicates, return_index=True)[1])


def _joined(arrays: list[Floats | None]) -> Floats | None:
    present = [array for array in arrays if array is not None]
    return np.concatenate(present, axis=-1) if len(present) == len(arrays) else None
