"""How true values become censored observations, in a simulation and in expectation."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np
from scipy import special

from mlesim.arrays import Floats
from mlesim.distributions.quadrature import NumericalDistribution, Quadrature
from mlesim.distributions.quadrature.rule import representatives
from mlesim.distributions.samples import ColumnSamples, spread_rows
from mlesim.errors import InputError

#: Censoring times drawn to represent their distribution. The information is right to about 0.1%.
_PILOT = 1 << 18
#: Quantiles of a stopping time that represent it as well as that.
_LEVELS = 4096


@dataclass(frozen=True)
class Scheme:
    #: The censoring time: one for all, one for each row, or f(rng, size).
    at: float | Floats | Callable[..., Any] = np.inf
    #: A detection limit, under which a value is known only to be under it.
    below: float = -np.inf
    #: Inspection times, in order. A value is known only to lie between two.
    visits: Floats = field(default_factory=lambda: np.empty(0))
    #: Type II censoring ends at this number of failures, or at this share of the units.
    stop_after: float = np.inf
    stop_share: float = 1.0

    @property
    def gives_bounds(self) -> bool:
        return self.below > -np.inf or len(self.visits) > 0

    def times(self, rng: np.random.Generator, replicates: int, n: int) -> Floats:
        if not callable(self.at):
            return np.atleast_1d(self.at)[None, spread_rows(np.size(self.at), n)]
        size = replicates * n
        try:
            times = np.asarray(self.at(rng, size), dtype=float)
        except Exception as error:
            raise InputError(f"The censoring function at(rng, size) failed: {error!r}.") from error
        if times.shape != (size,) or np.isnan(times).any():
            found = "NaN" if times.shape == (size,) else f"the shape {times.shape}"
            raise InputError(
                f"at(rng, size) returned {found} for size={size}; it must return that many times."
            )
        return times.reshape(replicates, n)

    def _failures(self, n: int) -> int:
        # Rounded first, since 0.07 * 100 is a little over 7.
        return int(max(1, min(self.stop_after, np.ceil(round(self.stop_share * n, 6)))))

    def stopped(self, x: Floats, at: Floats) -> Floats:
        """The censoring times, brought forward to the failure at which each test stops."""
        last = self._failures(x.shape[1]) - 1
        if last == x.shape[1] - 1:
            return at
        stop = np.partition(np.where(x <= at, x, np.inf), last)[:, last, None]
        return cast(Floats, np.minimum(at, stop))

    def stopping_times(self, values: NumericalDistribution, n: int | None) -> tuple[Floats, Floats]:
        """`typical_times` under Type II censoring, for one `at`. With no n, it is the limit.

        A unit's failure is seen unless r of the other n - 1 come before it. Taking that order
        statistic as its own, independent censoring time gives the Fisher information exactly.
        """
        levels = np.array([self.stop_share])
        if n is not None and (r := self._failures(n)) < n:
            levels = special.betaincinv(r, n - r, (np.arange(_LEVELS) + 0.5) / _LEVELS)
        never = (levels == 1) | (n is not None and self._failures(n) == n)
        ends = np.where(never, np.inf, values.quantile(levels))
        times, shares = representatives(np.minimum(ends, cast(float, self.at))[None])
        return times[0], shares

    def observe(self, x: Floats, at: Floats) -> dict[str, Floats]:
        seen = x <= at
        if not self.gives_bounds:
            return {"time": np.where(seen, x, at), "event": seen.astype(float)}
        if len(self.visits):
            ends = self._ends
            after = np.searchsorted(ends, x)
            attended = np.searchsorted(ends, np.minimum(at, ends[-2]), side="right") - 1
            left = ends[np.clip(after - 1, 0, attended)]
            return {"left": left, "right": np.where(after > attended, np.inf, ends[after])}
        low = seen & (x <= self.below)
        left = np.where(low, -np.inf, np.minimum(x, at))
        return {
            "left": left,
            "right": np.where(low, np.minimum(self.below, at), np.where(seen, x, np.inf)),
        }

    @property
    def _ends(self) -> Floats:
        limit = [self.below] if self.below > -np.inf else []
        return cast(Floats, np.r_[-np.inf, limit, self.visits[self.visits > self.below], np.inf])

    @property
    def censorable(self) -> Floats:
        """Rising true values that give every censored record that a censoring time can."""
        if len(self.visits):
            return self._ends[1:]
        return np.array([-np.finfo(float).max, np.inf] if self.gives_bounds else [np.inf])

    def typical_times(self) -> tuple[Floats, Floats]:
        """A few censoring times, and their probabilities."""
        n = _PILOT if callable(self.at) else np.size(self.at)
        times, shares = representatives(self.times(np.random.default_rng(0), 1, n))
        return times[0], shares

    def quadrature(
        self,
        times: tuple[Floats, Floats],
        with_breaks: Callable[[Floats], NumericalDistribution],
        log_probability: Callable[[Mapping[str, Floats]], Floats],
    ) -> Quadrature:
        """Exact observations from the density, and censored ones from the survival function."""
        at, shares = times
        if len(self.visits):
            return self._censored(self.censorable, at, shares, log_probability)
        values = with_breaks(np.r_[at, self.below])
        whole = Quadrature.of(values, "x")
        followed = np.r_[np.cumsum(shares[::-1])[::-1], 0][np.searchsorted(at, values.points)]
        followed[values.points <= self.below] = 0
        kept = followed > 0
        for first, _ in whole.tails:
            kept[first : first + 3] = kept[first]
        points = values.points[None, kept]
        columns = (
            {"left": points, "right": points}
            if self.gives_bounds
            else {"time": points, "event": np.ones_like(points)}
        )
        tails = tuple((int(kept[:first].sum()), t) for first, t in whole.tails if kept[first])
        weights = (values.weights * followed)[kept]
        exact = Quadrature(
            ColumnSamples(columns), weights, whole.resolved, values.error, whole.discrete, tails
        )
        return Quadrature.mixture(
            [exact, self._censored(self.censorable, at, shares, log_probability)], [1, 1]
        )

    def _censored(
        self,
        values: Floats,
        at: Floats,
        shares: Floats,
        log_probability: Callable[[Mapping[str, Floats]], Floats],
    ) -> Quadrature:
        """Each observation that `values` can give, for each censoring time."""
        seen = self.observe(*np.broadcast_arrays(values, at[:, None]))
        table = np.array(
            [*seen.values(), np.broadcast_to(np.arange(len(at))[:, None], (len(at), len(values)))]
        )
        table = np.unique(table.reshape(3, -1), axis=1)
        table = table[:, table[0] < np.inf]
        columns = dict(zip(seen, table[:2, None], strict=True))
        weights = shares[table[2].astype(int)]
        weights = weights * np.exp(log_probability(columns)) if len(weights) else weights
        possible = weights > 0
        samples = ColumnSamples({name: column[:, possible] for name, column in columns.items()})
        return Quadrature(samples, weights[possible], resolved=True, error=0.0, discrete=True)


@dataclass(frozen=True, eq=False)
class ObservedCensoring:
    """Censoring times like those of a data set: Kaplan and Meier's estimate, with roles swapped."""

    times: Floats
    cumulative: Floats

    @staticmethod
    def of(samples: ColumnSamples) -> "ObservedCensoring":
        time, censored = samples.columns["time"][0], samples.columns["event"][0] == 0
        weights = np.ones(samples.n) if samples.weights is None else samples.weights
        distinct, group = np.unique(time, return_inverse=True)
        lost = np.bincount(group, weights * censored)
        # An event at a censoring time came first, so that unit was no longer at risk.
        at_risk = samples.total - np.cumsum(np.bincount(group, weights)) + lost
        times, at_risk, lost = (column[lost > 0] for column in (distinct, at_risk, lost))
        return ObservedCensoring(np.append(times, np.inf), 1 - np.cumprod(1 - lost / at_risk))

    def __call__(self, rng: np.random.Generator, size: int) -> Floats:
        return self.times[np.searchsorted(self.cumulative, rng.random(size), side="right")]
