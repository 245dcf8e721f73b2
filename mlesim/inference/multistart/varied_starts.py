"""Many starts for each sample, from which to look for rival maxima."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import chain, islice, permutations, product

import numpy as np
from scipy import special

from mlesim.arrays import Bools, Floats, Ints
from mlesim.distributions import Domain
from mlesim.distributions.samples import spread_rows
from mlesim.inference.coordinates import Coordinates
from mlesim.inference.multistart.starts import Starts
from mlesim.inference.optimize.optimizer_state import Peaks

#: A peak that holds 1% of the data has two of the first number of places in it.
_NARROW_PLACES, _WIDE_PLACES = 200, 25
#: The places are quantiles, of this many values each.
_VALUES_PER_PLACE = 8
#: Three factors of e down, a width is narrow and a weight is small.
_NARROWING = -3.0
#: The densest sixth of a smooth law spans about half of its spread. A tenth of that is tight.
_CLUSTER_PARTS, _TIGHT_CLUSTER = 6, 0.05
#: All the orders of four parameters.
_MOST_EXCHANGES = 24


class VariedStarts(Starts):
    def scattered(self, rows: Ints, count: int) -> Floats:
        """`count` varied starts for each of `rows`, (p, rows, count). The first is `plain`."""
        space = Coordinates.of(self._domains, self.lengths[:, rows])
        plain = space.inside(self.plain[:, rows])[..., None]
        typical = space.inside(self._typicals[:, rows])[..., None]
        starts = np.empty((len(plain), len(rows), count))
        for j, (name, domain) in enumerate(self._model.params.items()):
            level, kind = _levels(len(plain), count)[:, j]
            step = 1.5 * special.ndtri(level)
            if name in self._symmetry.locations:
                starts[j] = self._positions(rows, level, kind)
            elif domain.discrete:
                starts[j] = plain[j]
            elif self._has_role(name):
                power = self._symmetry.powers[name]
                if power and domain.bounded:
                    step = np.where(kind < 0.5, step, power * self._log_clusters(rows, level))
                length = space.lengths[j, :, None] * (1 if domain.bounded else kind)
                # Every other one ignores the model's own start, which may be the trouble.
                base = np.where(np.arange(count) % 2, typical[j], plain[j])
                starts[j] = domain.move(base, step * length)
            else:
                starts[j] = self._any_role(domain, plain[j], space.lengths[j], rows, level, kind)
        self._span_the_data(starts, rows)
        starts[..., :1] = plain
        flat = space.take(np.repeat(np.arange(len(rows)), count)).inside(
            starts.reshape(len(plain), -1)
        )
        return flat.reshape(starts.shape)

    def around_data(self, rows: Ints) -> Floats:
        """`ordinary`, and it with the locations below, above or across the data, (p, K, rows)."""
        starts = np.repeat(self.ordinary[:, rows, None], 6, axis=2)
        least, most = (extreme[rows] for extreme in self._samples.extremes())
        starts[self.locations, :, 1] = least - self._spread[rows]
        starts[self.locations, :, 2] = most + self._spread[rows]
        self._span_the_data(starts, rows)
        return starts.transpose(0, 2, 1)

    def _span_the_data(self, starts: Floats, rows: Ints) -> None:
        """Set the last starts' locations for a support with two ends, which few others satisfy."""
        places = [j for j, k in enumerate(self._model.params) if k in self._symmetry.locations]
        if places:
            least, most = (extreme[rows] for extreme in self._samples.extremes())
            margin = self._spread[rows] / 10
            starts[places, :, -1] = least / 2 + most / 2
            if len(places) > 1:
                across = np.linspace(least - margin, most + margin, len(places))
                starts[places, :, -2], starts[places, :, -3] = across, across[::-1]

    def _may_be_position(self, name: str) -> bool:
        """That of one part of the distribution, and not of the whole."""
        return {name} < self._symmetry.locations or not self._has_role(name)

    @property
    def may_have_components(self) -> bool:
        """Whether some parameter could be a component's weight, or its position on some scale."""
        params = self._model.params
        has_weight = any(np.isfinite([d.low, d.high]).all() for d in params.values())
        has_positions = len(self._symmetry.offsets) > 1 or any(map(self._may_be_position, params))
        return has_weight or has_positions

    def has_tight_cluster(self, rows: Ints) -> Bools:
        """A heavy tail can pass such values by without any misfit, though they have a peak."""
        if self._model.support is None or self._model.support.discrete:
            return np.zeros(len(rows), dtype=bool)
        ordered = self._sorted[rows]
        span = max(ordered.shape[1] // _CLUSTER_PARTS, 1)
        widths = (ordered[:, span:] - ordered[:, :-span]).min(axis=1, initial=np.inf)
        return np.asarray(widths < _TIGHT_CLUSTER * self._spread[rows])

    def scans(self, rows: Ints, *, narrow: bool) -> Iterator[Floats]:
        """For each parameter that may be a position, starts all along the data, (p, rows, count).

        A `narrow` peak on a background is felt only from within its own width.
        """
        if self.own is not None:
            return
        count = _NARROW_PLACES if narrow else _WIDE_PLACES
        places = np.sort(self._samples.take(rows).numbers(count * _VALUES_PER_PLACE))
        places = places[:, spread_rows(places.shape[1], min(places.shape[1], count))]
        space = Coordinates.of(self._domains, self.lengths[:, rows])
        base = space.move(self.ordinary[:, rows], np.where(space.bounded, _NARROWING * narrow, 0.0))
        for j, (name, domain) in enumerate(self._model.params.items()):
            inside = (places > domain.low) & (places < domain.high)
            inside &= inside.mean(axis=1, keepdims=True) >= 0.5
            if self._may_be_position(name) and not domain.discrete and inside.any():
                starts = np.repeat(base[..., None], places.shape[1], axis=2)
                starts[j] = np.where(inside, places, np.nan)
                yield starts

    def off_edges(self, peaks: Peaks, rows: Ints) -> Floats:
        """Starts, (p, rows, count), that lead out of the two traps on the edge of a weight.

        Where the weight is restricted, to fix a mixture's labels, the labels may be the wrong way
        round. Where it is 0, the component that has vanished may belong somewhere else.
        """
        on_edge, size = peaks.theta != peaks.point, len(self._domains)
        centred = np.where(on_edge, [[domain.centre] for domain in self._domains], peaks.point)
        undetermined = np.isnan(np.diagonal(peaks.covariance).T) & ~on_edge
        places = self._quantile(np.array([0.05, 0.5, 0.95]), rows)
        moved = np.tile(
            np.where(undetermined, self.ordinary[:, rows], centred)[..., None], 3 * size
        )
        for j, domain in enumerate(self._domains):
            usable = undetermined[j, :, None] & (domain.edge_distance(places) > 0)
            moved[j, :, 3 * j : 3 * j + 3] = np.where(usable, places, np.nan)
        return np.concatenate([self.exchanged(centred), moved], axis=2)

    def exchanged(self, point: Floats) -> Floats:
        """`point` with like parameters in each other order, (p, rows, count)."""
        alike = defaultdict(list)
        for j, (name, domain) in enumerate(self._model.params.items()):
            is_coefficient = self._own_lengths is not None and not domain.bounded
            role = (domain, self.locations[j], self._symmetry.powers.get(name))
            alike[j if is_coefficient else role].append(j)
        places = list(chain(*alike.values()))
        orders = product(*(islice(permutations(one), _MOST_EXCHANGES) for one in alike.values()))
        sources = np.array([list(chain(*order)) for order in islice(orders, _MOST_EXCHANGES)])
        starts = np.empty((*point.shape, len(sources) - 1))
        starts[places] = point[sources[1:]].transpose(1, 2, 0)
        return starts

    def on_clusters(self, rows: Ints) -> Floats:
        """Starts on the tightest few values of each sample, (p, rows, count).

        With a free tail, a small sample has a rival peak on each such cluster. Without a location,
        the cluster is the values nearest zero.
        """
        names, symmetry, ordered = list(self._model.params), self._symmetry, self._sorted[rows]
        shapes = [k for k in names if k not in symmetry.locations and not symmetry.powers.get(k)]
        if (
            len(symmetry.locations) > 1
            or not (symmetry.scalable and shapes)
            or ordered.shape[1] < 5
        ):
            return np.empty((len(names), len(rows), 0))
        if symmetry.locations:
            centres, widths = _tightest(ordered)
        else:
            centres = widths = np.sort(np.abs(ordered))[:, [1, 1, 2, 2]]
        starts = np.repeat(self.ordinary[:, rows, None], 4, axis=2)
        for j, (name, domain) in enumerate(self._model.params.items()):
            if name in symmetry.locations:
                starts[j] = centres
            elif name not in shapes:
                starts[j] = np.sign(starts[j]) * widths ** symmetry.powers[name]
            elif name in symmetry.offsets:
                starts[j] = symmetry.offsets[name] * np.log(widths)
            elif not symmetry.locations:  # The heavy tail may lie on either side.
                starts[j] = domain.move(domain.centre, [-1.5, 1.5, -1.5, 1.5])
        return starts

    def _log_clusters(self, rows: Ints, level: Floats) -> Floats:
        """The log sizes of parts of each sample beside its own, since a rival may fit just one."""
        if self._symmetry.locations:
            sizes = self._quantile(0.8 * level + 0.2, rows) - self._quantile(0.8 * level, rows)
        else:
            sizes = np.abs(self._quantile(level**2, rows))
        return np.where(sizes > 0, np.log(sizes / self._unit[rows, None]), -2)

    def _positions(self, rows: Ints, level: Floats, kind: Floats) -> Floats:
        """Mostly at observations; some beyond them all, where a threshold must lie."""
        least, most = (extreme[rows, None] for extreme in self._samples.extremes())
        margin = self._spread[rows, None] * np.exp(6 * level - 4)
        beyond = np.where(kind < 0.5, least - margin, most + margin)
        return np.where(np.abs(kind - 0.5) < 0.1, beyond, self._quantile(level, rows))

    def _any_role(
        self, domain: Domain, plain: Floats, length: Floats, rows: Ints, level: Floats, kind: Floats
    ) -> Floats:
        """Guesses at a parameter that could be a shape, a position, a scale, a rate or a log."""
        step = 1.5 * special.ndtri(level)
        spread, magnitude = self._spread[rows, None], self._magnitude[rows, None]
        near = domain.move(plain, step * (length[:, None] if self.own is not None else 1))
        position = self._positions(rows, level, kind * 37 % 1)
        if domain.bounded:
            jitter = (-1 if domain.high <= 0 else 1) * np.exp(step / 2)
            sizes = [spread, magnitude, 1 / spread, 1 / magnitude, spread**2]
            options = [near, near, position, *(size * jitter for size in sizes)]
        else:
            logs = np.log(magnitude) + step / 2
            options = [near, near, position, position, logs, -logs, step / magnitude]
        stacked = np.array(np.broadcast_arrays(*options))
        guesses = stacked[(kind * len(options)).astype(int), :, np.arange(len(kind))].T
        return np.where((guesses > domain.low) & (guesses < domain.high), guesses, near)


def _tightest(ordered: Floats) -> tuple[Floats, Floats]:
    """The centres and widths of each row's two tightest pairs and two tightest triples."""
    ends = []
    for span in (1, 2):
        widths = ordered[:, span:] - ordered[:, :-span]
        first = np.argsort(np.where(widths > 0, widths, np.inf), kind="stable")[:, :2]
        ends.append([np.take_along_axis(ordered, first + k, axis=1) for k in (0, span)])
    low, high = np.concatenate(ends, axis=2)
    return low / 2 + high / 2, high - low


@cache
def _levels(size: int, count: int) -> Floats:
    """Two Latin hypercubes, (2, size, count), the same for every sample."""
    evenly = np.tile((np.arange(count) + 0.5) / count, (2, size, 1))
    return np.random.default_rng(0).permuted(evenly, axis=2)
