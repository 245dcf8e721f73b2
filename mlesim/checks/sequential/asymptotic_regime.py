"""From which n the limits should have set in. Below it, no estimator is blamed for missing them.

Where there is a likelihood, this looks only at the model and its built-in MLE, never at the
estimator under test.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple, Protocol

import numpy as np

from mlesim.arrays import Bools
from mlesim.checks.bands import share_band
from mlesim.checks.reference import LikelihoodReference
from mlesim.checks.sequential.ladder import Ladder
from mlesim.checks.sequential.replicates_at_n import ReplicatesAtN
from mlesim.checks.sequential.trend import STRIDE, is_shrinking
from mlesim.inference import Status

#: Theta must be this many standard deviations from an edge, which then catches 3e-5 of the fits.
_EDGE_SDS = 4
#: The MLE may be further than this many sds from L in this share of samples. A normal remainder
#: at that limit has a mean square of (0.5 / 2.6)^2 = 0.04, twice the tolerance for efficiency.
_NEAR_SDS, _MOST_NONLINEAR = 0.5, 0.01
#: A normal law on a lattice puts this share on one value when the step is a quarter of its sd.
_MOST_DEGENERATE = 0.1
#: The standard errors by which that share must fall. An error here only withholds a verdict.
_Z_FALL = 2.0


class Obstacle(NamedTuple):
    """Why the limits have not set in at one n, and the least n at which they might."""

    why: str
    needed_n: float
    #: Whether theory says that this n is enough.
    forecast: bool = False


class AsymptoticRegime(Protocol):
    #: Whether it rests on a likelihood.
    has_theory: bool

    def predicted(self, names: Sequence[str], n: int) -> Obstacle | None:
        """The worst of the obstacles that need no fits."""

    def obstacle(self, names: Sequence[str], n: int, replicates: int) -> Obstacle | None:
        """One that is predicted, or else one that so many fits show."""


def regime_for(ladder: Ladder) -> AsymptoticRegime:
    if isinstance(ladder.reference, LikelihoodReference):
        return _LikelihoodRegime(ladder.reference)
    return _EmpiricalRegime(ladder)


class _EmpiricalRegime:
    """Without a likelihood, only the estimator's own replicates can show a sample to be too small.

    A rare event does so by failed fits and by equal estimates, which get fewer as n grows.
    """

    has_theory = False

    def __init__(self, ladder: Ladder) -> None:
        self._ladder = ladder

    def predicted(self, names: Sequence[str], n: int) -> Obstacle | None:
        return None

    def obstacle(self, names: Sequence[str], n: int, replicates: int) -> Obstacle | None:
        ladder = self._ladder
        for name in names or ladder.names:
            first, last = (_degenerate(ladder.simulated[k], name) for k in (0, -1))
            share = _degenerate(ladder[n], name).mean()
            falls = share_band(last, _Z_FALL).upper < share_band(first, _Z_FALL).lower
            if share > _MOST_DEGENERATE and (falls or (first.all() and not last.all())):
                why = f"{share:.0%} of the estimates of {name} are missing, or are the same value"
                return Obstacle(why, 2 * n)
        return None


def _degenerate(at_n: ReplicatesAtN, name: str) -> Bools:
    """Which fits give no estimate of `name`, or give the commonest one."""
    kept, values = at_n.kept(name), at_n.column("estimate", name)
    degenerate = ~kept
    if values.size:
        distinct, counts = np.unique(values, return_counts=True)
        degenerate[kept] = values == distinct[counts.argmax()]
    return degenerate


class _LikelihoodRegime:
    """Its answers concern the model's parameters, together with any further `names`."""

    has_theory = True

    def __init__(self, reference: LikelihoodReference) -> None:
        self.reference = reference
        self._observed = cache(self._observe)

    def predicted(self, names: Sequence[str], n: int) -> Obstacle | None:
        reference = self.reference
        found = [self._shape(j, n) for j in np.flatnonzero(reference.regular).tolist()]
        found += [
            self._edge(name, n, reference.bound(name, n)) for name in self._with_params(names)
        ]
        return max((o for o in found if o.needed_n > n), key=lambda o: o.needed_n, default=None)

    def obstacle(self, names: Sequence[str], n: int, replicates: int) -> Obstacle | None:
        observed = (self._observed(name, n, replicates) for name in self._with_params(names))
        return self.predicted(names, n) or next(filter(None, observed), None)

    def _with_params(self, names: Sequence[str]) -> list[str]:
        return list(dict.fromkeys([*self.reference.model.params, *names]))

    def _shape(self, j: int, n: int) -> Obstacle:
        shape, name = self.reference.shape(n), list(self.reference.model.params)[j]
        why = (
            f"even an efficient estimate of {name} has a skewness of "
            f"{shape.skewness[j] / n**0.5:.2g} and an excess kurtosis of "
            f"{shape.kurtosis[j] / n:.2g}"
        )
        return Obstacle(why, self.reference.normal_from(j, n), shape.exact)

    def _edge(self, name: str, n: int, sd: float) -> Obstacle:
        room = (
            self.reference.edge_distance(name) or math.inf
        )  # On the edge, no n would change things.
        why = f"{name} is only {room / sd if sd else math.inf:.2g} standard deviations from an edge"
        return Obstacle(why, n * min(_EDGE_SDS * sd / room, 1e100) ** 2, True)

    def _observe(self, name: str, n: int, replicates: int) -> Obstacle | None:
        if self.reference.has_bound(name) and not self.reference.on_edge:
            why = self._nonlinear(
                ReplicatesAtN(self.reference, n, self.reference.mle(n, replicates)), name
            )
        else:
            why = self._not_converging(name, n)
        return Obstacle(why, 2 * n) if why else None

    def _nonlinear(self, mle: ReplicatesAtN, name: str) -> str | None:
        near, influence = np.zeros(mle.count, dtype=bool), mle.influence(name)
        if influence is not None:
            remainder = (mle.errors(name) - influence) / mle.bound(name)
            near[mle.kept(name)] = np.abs(remainder) <= _NEAR_SDS
        # A fit less likely than the truth is the fitter's fault, which must not be excused.
        far = (mle.as_likely_as_truth & ~near) | (mle.estimates.status == Status.NO_MLE)
        if far.mean() <= _MOST_NONLINEAR:
            return None
        return (
            f"in {far.mean():.0%} of samples the likelihood has no maximum within {_NEAR_SDS} "
            f"standard deviations of where large-sample theory puts {name}"
        )

    def _not_converging(self, name: str, n: int) -> str | None:
        reference = self.reference
        if np.mean(reference.mle_errors(name, n) != 0) <= _MOST_NONLINEAR:
            return None  # As for a finite set, the MLE has become exact.
        now, before = reference.mle_sd(name, n), reference.mle_sd(name, n // STRIDE)
        if math.isnan(now):
            return f"the built-in MLE of {name}, the only reference here, mostly fails"
        if not (now > 0 and is_shrinking(now, before)):
            return f"the built-in MLE of {name} has not begun to close in"
        edge = self._edge(name, n, now)
        return edge.why if edge.needed_n > n else None
