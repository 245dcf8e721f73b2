"""The search for a mixed model's maximum, in the Cholesky factor of the effects' covariance.

The factor's diagonal stands in the places of the sds, and the rest in those of the correlations.
Its entries take any sign, so a variance of 0 or a correlation of 1 is an ordinary maximum.
"""

from itertools import combinations

import numpy as np

from mlesim.arrays import Bools, Floats, Ints
from mlesim.distributions.domains import real
from mlesim.distributions.random_effects.covariance import dot
from mlesim.distributions.random_effects.likelihood import MixedLikelihood
from mlesim.distributions.unconstrained import FormStarts, Restored, UnconstrainedForm

#: In units of an effect's first guess, which is at least a standard error above 0. An entry of the
#: factor under this is 0: its variance is 1e-12, and Newton's method ends far nearer than that.
_ZERO = 1e-6
#: The score of a diagonal entry is 0 at 0, so a search that would start under the first of these
#: starts at the second.
_TOO_SMALL, _AWAY = 0.01, 0.3


class CholeskyForm(UnconstrainedForm):
    def __init__(self, named: MixedLikelihood) -> None:
        self._named, self._start = named.coordinates, named.start
        covariance, own = self._named.covariance, self._named.factor
        self._size, self._free = covariance.size, self._named.free[own]
        #: The places in theta of the free sds and correlations.
        self._places = self._named.free[: own.start].sum() + np.arange(self._free.sum())
        self._is_diagonal = not self._free[self._size :].any()
        self._pairs = list(combinations(range(self._size), 2))
        #: The effect whose row of the factor has each entry.
        self._effect = [*range(self._size), *(b for _, b in self._pairs)]
        domains = [real if j in self._places else d for j, d in enumerate(named.domains)]
        self.likelihood = MixedLikelihood(
            named.marginal, self._named.in_factor(), domains, named.start
        )

    def starts(self, theta: Floats, lengths: Floats, rows: Ints, held: Bools) -> FormStarts:
        own, free, size, start = self._places, self._free, self._size, self._start()
        points, lengths, sizes = theta.copy(), lengths.copy(), start.sds[self._effect][:, rows]
        entries = self._named.covariance.named_factor(self._named.filled(theta)[self._named.factor])
        is_small = (entries < _TOO_SMALL * sizes) & (np.arange(len(free)) < size)[:, None]
        entries = np.where(is_small, _AWAY * sizes, entries)
        points[own] = np.where(held[own], theta[own], entries[free])
        lengths[own] = np.fmax(sizes, np.abs(entries))[free]
        # Only the first sd is an entry of the factor, unless the effects are independent.
        served = np.isfinite(points).all(axis=0)
        served &= self._is_diagonal | ~held[own[int(free[0]) :]].any(axis=0)
        return FormStarts(points[:, served], lengths[:, served], np.flatnonzero(served))

    def restored(self, points: Floats, lengths: Floats) -> Restored:
        own, free = self._places, self._free
        entries = self._named.filled(points)[self._named.factor]
        least = np.zeros_like(entries)
        least[free] = _ZERO * lengths[own]
        entries[np.abs(entries) < least] = 0
        beside = entries.copy()
        beside[: self._size] = np.where(entries == 0, least, entries)[: self._size]
        values, slopes = self._parameters(entries)
        theta, inside = points.copy(), points.copy()
        theta[own], inside[own] = values[free], self._parameters(beside)[0][free]
        jacobian = np.eye(len(points))[..., None] * np.ones(points.shape[1])
        jacobian[np.ix_(own, own)] = slopes[np.ix_(free, free)]
        return Restored(theta, inside, jacobian)

    def _parameters(self, entries: Floats) -> tuple[Floats, Floats]:
        """The sds and correlations, and their derivatives in the entries where they have any."""
        size, column = self._size, [*range(self._size), *(a for a, _ in self._pairs)]
        factor = np.zeros((size, size, entries.shape[1]))
        factor[self._effect, column] = entries
        sds = np.sqrt([dot(row, row) for row in factor])
        axes = factor / sds[:, None]
        values = np.vstack([sds, *(dot(axes[a], axes[b]) for a, b in self._pairs)])
        slopes = np.zeros((len(entries), *factor.shape))
        slopes[range(size), range(size)] = axes
        for k, pair in enumerate(self._pairs, size):
            for a, b in (pair, pair[::-1]):
                slopes[k, a] = (axes[b] - values[k] * axes[a]) / sds[a]
        slopes[size:, ..., (entries[:size] == 0).any(axis=0)] = np.nan
        # The correlation of an effect that is always 0 is undetermined.
        values[size:] = np.clip(np.nan_to_num(values[size:]), -1, 1)
        return values, slopes[:, self._effect, column]
