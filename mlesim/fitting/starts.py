"""Start values from each sample alone, for models that give none, and to look for rival maxima.

The model's symmetry says which parameters are locations and which carry the data's unit, so that
starts, and with them fits, follow a change of units or origin.
"""

from collections.abc import Iterator
from functools import cache, cached_property

import numpy as np
from scipy import special

from mlesim.arrays import Floats, Ints
from mlesim.fitting.coordinates import Coordinates
from mlesim.models import BaseModel, Domain, Samples
from mlesim.models.samples import spread_rows

#: A start needs one digit, and Newton doubles the digits with each step.
_SUMMARISED = 128
#: A peak that holds 1% of the data then has two of the scanned places in it.
_SCANNED = 200


class Starts:
    def __init__(self, model: BaseModel, samples: Samples) -> None:
        self._model, self._samples, self._symmetry = model, samples, model.symmetry
        self._domains = tuple(model.params.values())

    @cached_property
    def _sorted(self) -> Floats:
        return np.sort(self._samples.numbers(_SUMMARISED))

    def _quantile(self, level: float | Floats, rows: Ints | slice = slice(None)) -> Floats:
        return self._sorted[rows][:, np.rint(level * (self._sorted.shape[1] - 1)).astype(int)]

    @cached_property
    def _centre(self) -> Floats:
        return self._quantile(0.5)

    @cached_property
    def _magnitude(self) -> Floats:
        low, high = np.abs(self._quantile(0.25)), np.abs(self._quantile(0.75))
        typical = np.where(self._sorted[:, 0] >= 0, self._centre, low / 2 + high / 2)
        return _first_positive(typical, np.abs(self._sorted[:, [0, -1]]).max(axis=1))

    @cached_property
    def _spread(self) -> Floats:
        # The interquartile range is 1.35 scales for the normal, 2 for the Cauchy and 2.2 for the
        # logistic.
        inner = (self._quantile(0.75) - self._quantile(0.25)) / 2
        whole = (self._quantile(1.0) - self._quantile(0.0)) / 4
        return _first_positive(inner, whole, np.abs(self._centre))

    @property
    def _unit(self) -> Floats:
        return self._spread if self._symmetry.locations else self._magnitude

    def _has_role(self, name: str) -> bool:
        return bool(self._symmetry.powers) or name in self._symmetry.locations

    @property
    def informed(self) -> bool:
        """Whether `plain` knows what each parameter means."""
        return all(self._has_role(k) or d.discrete for k, d in self._model.params.items())

    @cached_property
    def lengths(self) -> Floats:
        """A sizeable step for each parameter on the whole line, (p, B)."""
        own = self._model.lengths(self._samples)
        lengths = np.ones((len(self._domains), self._samples.count))
        if own is not None:
            return lengths * own
        for j, (name, domain) in enumerate(self._model.params.items()):
            if domain.bounded or domain.circular:
                continue
            power = self._symmetry.powers.get(name, float(name in self._symmetry.locations))
            if not self._has_role(name):
                lengths[j] = np.maximum(self._spread, 1)  # Too long costs less than too short.
            elif power:
                lengths[j] = self._unit**power
        return lengths

    @cached_property
    def own(self) -> Floats | None:
        return self._model.first_guess(self._samples)

    @cached_property
    def plain(self) -> Floats:
        """The model's own start where it gives a usable one, and otherwise a typical value."""
        if self.own is not None and np.isfinite(self.own).all():
            return self.own
        typical = self._typicals
        return typical if self.own is None else np.where(np.isfinite(self.own), self.own, typical)

    @property
    def ordinary(self) -> Floats:
        """A copy of `plain`, inside the domains."""
        return Coordinates.of(self._domains, self.lengths).inside(self.plain)

    @property
    def plausible_height(self) -> Floats:
        """A start under this is far off: a normal fit has -log(spread) - 1.8 for each value."""
        return -self._samples.n * (np.log(self._spread) + 3.5)

    @cached_property
    def _typicals(self) -> Floats:
        return np.array([self._typical(name, d) for name, d in self._model.params.items()])

    def _typical(self, name: str, domain: Domain) -> Floats:
        if name in self._symmetry.locations:
            return self._centre
        if name in self._symmetry.offsets:
            return self._symmetry.offsets[name] * np.log(self._unit)
        if power := self._symmetry.powers.get(name):
            return (-1 if domain.high <= 0 else 1) * self._unit**power
        return np.full(self._samples.count, domain.centre)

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

    def scans(self, rows: Ints) -> Iterator[Floats]:
        """For each parameter that may be a position, starts all along the data, (p, rows, count).

        A narrow peak on a background is felt only from within its own width.
        """
        if self.own is not None:
            return
        places = np.sort(self._samples.take(rows).numbers(_SCANNED * 8))
        places = places[:, spread_rows(places.shape[1], min(places.shape[1], _SCANNED))]
        space = Coordinates.of(self._domains, self.lengths[:, rows])
        wide = space.inside(self.plain[:, rows])
        # Three factors of e down, a width is narrow and a weight is small.
        narrow = space.move(wide, np.array([[-3.0 * d.bounded] for d in self._domains]))
        for j, (name, domain) in enumerate(self._model.params.items()):
            may_be = {name} < self._symmetry.locations or not self._has_role(name)
            inside = (places > domain.low) & (places < domain.high)
            inside &= inside.mean(axis=1, keepdims=True) >= 0.5
            if may_be and not domain.discrete and inside.any():
                for base in (wide, narrow):
                    starts = np.repeat(base[..., None], places.shape[1], axis=2)
                    starts[j] = np.where(inside, places, np.nan)
                    yield starts

    def on_clusters(self, rows: Ints) -> Floats:
        """Starts on the tightest pairs and triples of each sample, (p, rows, count).

        With a free tail, a small sample has a rival peak on each such cluster.
        """
        names, symmetry, ordered = list(self._model.params), self._symmetry, self._sorted[rows]
        shapes = [k for k in names if k not in symmetry.locations and not symmetry.powers.get(k)]
        if (
            len(symmetry.locations) != 1
            or not (symmetry.scalable and shapes)
            or ordered.shape[1] < 5
        ):
            return np.empty((len(names), len(rows), 0))
        ends = []
        for span in (1, 2):
            widths = ordered[:, span:] - ordered[:, :-span]
            first = np.argsort(np.where(widths > 0, widths, np.inf), kind="stable")[:, :2]
            ends.append([np.take_along_axis(ordered, first + k, axis=1) for k in (0, span)])
        low, high = np.concatenate(ends, axis=2)
        starts = np.repeat(self.ordinary[:, rows, None], low.shape[1], axis=2)
        for j, name in enumerate(names):
            if name in symmetry.locations:
                starts[j] = low / 2 + high / 2
            elif name not in shapes:
                starts[j] = np.sign(starts[j]) * (high - low) ** symmetry.powers[name]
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


def _first_positive(*candidates: Floats) -> Floats:
    chosen = np.ones_like(candidates[0])
    for candidate in reversed(candidates):
        chosen = np.where(candidate > 0, candidate, chosen)
    return chosen


@cache
def _levels(size: int, count: int) -> Floats:
    """Two Latin hypercubes, (2, size, count), the same for every sample."""
    evenly = np.tile((np.arange(count) + 0.5) / count, (2, size, 1))
    return np.random.default_rng(0).permuted(evenly, axis=2)
