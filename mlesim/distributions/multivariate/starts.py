"""Start values that follow the origin and the unit of each of an observation's entries."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from mlesim.arrays import Bools, Floats
from mlesim.distributions.domains import Domain
from mlesim.distributions.samples import spread_rows
from mlesim.distributions.symmetry import Symmetry

#: A start needs one digit, and Newton doubles the digits with each step.
_SUMMARISED = 128


class Guess(NamedTuple):
    #: (p, B); NaN for a parameter that follows no entry.
    theta: Floats
    lengths: Floats


def guess_from_entries(
    columns: Sequence[Floats], symmetries: Sequence[Symmetry], params: Mapping[str, Domain]
) -> Guess:
    """`symmetries` say how the parameters follow a change to each one of the `columns`, (B, n)."""
    count, n = columns[0].shape
    if n > _SUMMARISED:
        columns = [column.take(spread_rows(n, _SUMMARISED), axis=1) for column in columns]
    centres, units, signs = zip(*map(_summary, columns, symmetries), strict=True)
    theta, lengths = np.full((len(params), count), np.nan), np.ones((len(params), count))
    for j, (name, domain) in enumerate(params.items()):
        powers = {k: s.powers[name] for k, s in enumerate(symmetries) if s.powers.get(name)}
        places = [k for k, symmetry in enumerate(symmetries) if name in symmetry.locations]
        logs = [
            s.offsets[name] * np.log(units[k])
            for k, s in enumerate(symmetries)
            if name in s.offsets
        ]
        for k, power in (powers or dict.fromkeys(places[:1], 1.0)).items():
            lengths[j] *= units[k] ** power
        if places:
            theta[j] = centres[places[0]]
        elif logs:
            theta[j] = sum(logs)
        elif powers and domain.bounded:
            theta[j] = lengths[j] * (-1 if domain.high <= 0 else 1)
        elif list(powers.values()) == [1, 1]:  # A covariance.
            first, second = (signs[k] for k in powers)
            theta[j] = lengths[j] * _correlation(first, second)
        elif powers:
            theta[j] = 0
    return Guess(theta, lengths)


def _summary(column: Floats, symmetry: Symmetry) -> tuple[Floats, Floats, Bools]:
    """Each sample's median and unit, and the side of the median on which each value lies."""
    ordered, n = np.sort(column), column.shape[1]
    centre, low, high = ordered[:, n // 2], ordered[:, n // 4], ordered[:, (3 * n) // 4]
    candidates = [(high - low) / 1.35, ordered[:, -1] - ordered[:, 0], np.abs(centre)]
    if not symmetry.locations:
        candidates = [np.abs(low) / 2 + np.abs(high) / 2, np.abs(ordered[:, [0, -1]]).max(axis=1)]
    unit = np.ones(len(column))
    for candidate in reversed(candidates):
        unit = np.where(candidate > 0, candidate, unit)
    return centre, unit, column > centre[:, None] * bool(symmetry.locations)


def _correlation(first: Floats, second: Floats) -> Floats:
    """From the share of signs that agree, as for any elliptical distribution. It is never 1."""
    agreeing = (np.count_nonzero(first == second, axis=1) + 2) / (first.shape[1] + 4)
    return -np.cos(np.pi * agreeing)  # type: ignore[no-any-return]
