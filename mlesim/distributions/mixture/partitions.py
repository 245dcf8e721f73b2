"""Ways to share a sample out among components, each of which then gives its own start values."""

from collections.abc import Iterator, Sequence
from itertools import islice, permutations

import numpy as np

from mlesim.arrays import Floats, Ints

#: Beside an equal split, each component in turn gets these multiples of the others' shares.
_UNEQUAL = (3.0, 1 / 8)
#: All the orders of three unlike components.
_MOST_ORDERS = 6
#: Vectors are split along their longest axis, and along this many of their entries.
_MOST_ENTRIES = 3


def partitions(values: Floats, kinds: Sequence[int], *, circular: bool) -> Iterator[Ints]:
    """The component of each value, (B, n), in several ways. `values` is (entries, B, n)."""
    count, n = len(kinds), values.shape[-1]
    equal = np.ones(count)
    unequal = [np.where(np.arange(count) == k, r, 1) for r in _UNEQUAL for k in range(count)]
    groups = []
    for place, key in enumerate(_positions(values, circular)):
        order = np.argsort(key, axis=1)
        ranks = np.argsort(order, axis=1)
        splits = [equal, *unequal] if place == 0 else [equal]
        groups += [_by_shares(shares, n)[ranks] for shares in splits]
        if place == 0:
            ordered = np.take_along_axis(key, order, axis=1)
            groups.append(_at_gaps(ordered, ranks, count))
            # Components with one centre differ in their spread.
            far = np.argsort(np.abs(key - ordered[:, n // 2, None]), axis=1)
            groups.append(_by_shares(unequal[0], n)[np.argsort(far, axis=1)])
    for arrangement in _arrangements(kinds):
        yield from (arrangement[group] for group in groups)


def _positions(values: Floats, circular: bool) -> list[Floats]:
    if circular:
        return [np.cos(values[0]), np.sin(values[0])]
    if len(values) == 1:
        return [values[0]]
    centred = values - values.mean(axis=-1, keepdims=True)
    z = np.nan_to_num(centred / centred.std(axis=-1, keepdims=True)).swapaxes(0, 1)
    axis = np.linalg.eigh(z @ z.mT)[1][..., -1:]
    return [(z * axis).sum(axis=1), *values[:_MOST_ENTRIES]]


def _by_shares(shares: Floats, n: int) -> Ints:
    return np.searchsorted(np.cumsum(shares)[:-1] / shares.sum(), (np.arange(n) + 0.5) / n)


def _at_gaps(ordered: Floats, ranks: Ints, count: int) -> Ints:
    """Split at the widest gaps. One with few values beyond it counts for less."""
    n = ordered.shape[1]
    beyond = np.minimum(np.arange(1, n), np.arange(n - 1, 0, -1))
    widest = np.argsort(-np.diff(ordered) * np.sqrt(beyond - 1), axis=1)
    return np.asarray((ranks[:, None] > widest[:, : count - 1, None]).sum(axis=1))


def _arrangements(kinds: Sequence[int]) -> list[Ints]:
    """Orders of the components that are not mere exchanges of like ones."""
    count = len(kinds)
    turned = [np.roll(np.arange(count), k)[::way] for way in (1, -1) for k in range(count)]
    orders = [*turned, *map(np.array, islice(permutations(range(count)), _MOST_ORDERS))]
    distinct = {tuple(kinds[k] for k in order): order for order in reversed(orders)}
    return list(reversed(distinct.values()))[:_MOST_ORDERS]
