"""The profile likelihood of parameters, or of a derived quantity."""

from abc import ABC, abstractmethod

import numpy as np

from mlesim.arrays import Bools, Floats, Ints
from mlesim.compiler import Derivatives, differentiate
from mlesim.distributions import Distribution, Domain, Likelihood
from mlesim.distributions.domains import positive, real, unit
from mlesim.errors import InputError
from mlesim.inference.coordinates import Coordinates
from mlesim.inference.fits import Fits
from mlesim.inference.maxima.continuation import likeliest
from mlesim.inference.maxima.local_search import climb_from
from mlesim.inference.objective import Objective
from mlesim.inference.optimize.direct_search import made_possible
from mlesim.inference.optimize.optimizer_state import Peaks

#: In a logarithm or a logit, a longer first step could pass over the end of an interval.
LONGEST_STRIDE = 0.5
#: The stride of a quantity with no standard error and no length: a tenth of its size.
_BLIND_STRIDE = 0.1
#: A penalty this many standard errors wide finds the way to a target, and one this narrow hits it.
LOOSE, TIGHT = 0.3, 1e-3
#: The thetas on which a derived quantity's range is tried, and their furthest free coordinate.
_RANGE_TRIALS, _RANGE_REACH = 400, 30


class Profile(ABC):
    """Member k profiles the quantity `index[k]` on the sample `rows[k]`. All share one domain."""

    def __init__(self, fits: Fits, index: Ints, rows: Ints, domain: Domain) -> None:
        self.fits, self.index, self.rows, self.domain = fits, index, rows, domain
        self.objective = Objective.of(fits.likelihood, rows, fits.lengths[:, rows])
        #: The last point that the fit visited, and the quantity's value there.
        self.point = fits.peaks.point[:, rows]
        self.origin = self.quantity(self.point, np.arange(len(rows)))
        #: An ordinary value of the quantity, from which a limit may lie any distance away.
        self.centre = self.quantity(fits.search.starts.ordinary[:, rows], np.arange(len(rows)))

    def quantity(self, theta: Floats, members: Ints) -> Floats:
        return self.fits.model.quantities(theta)[self.index[members], np.arange(len(members))]

    def _stride(self, otherwise: Floats) -> Floats:
        """A sizeable change in the quantity's free coordinate: a standard error, if it has one."""
        se = self.fits.se[self.index, self.rows]
        if self.domain.bounded:
            stride = np.fmin(se / self.domain.unit(self.origin), LONGEST_STRIDE)
        else:
            stride = np.where(se > 0, se, otherwise)
        return np.where((stride > 0) & (stride < np.inf), stride, _BLIND_STRIDE)

    def _with_ordinary(self, guesses: Floats, members: Ints) -> Floats:
        """From far along a ridge to a limit, an ordinary theta may be the better start."""
        ordinary = self.fits.search.starts.ordinary[:, None, self.rows[members]]
        return np.concatenate([guesses, ordinary], axis=1)

    def travel(self, start: Floats, end: Floats) -> Floats:
        """The step between two values of the quantity, in its free coordinate."""
        space = Coordinates((self.domain,), np.ones((1, len(start))))
        step: Floats = space.travel(start[None], end[None])[0]
        return step

    stride: Floats
    #: d theta / d quantity along the profile at the fit, (p, members); 0 where it is not known.
    tangent: Floats

    @abstractmethod
    def at(self, target: Floats, members: Ints, guesses: Floats) -> Peaks:
        """The maxima with the quantity at its targets, from the best of `guesses`, (p, K, B)."""

    def highest(self, peaks: Peaks, members: Ints) -> Peaks:
        """Those maxima, or higher ones that a wider search finds for the same targets."""
        return peaks


class ParameterProfile(Profile):
    def __init__(self, fits: Fits, index: Ints, rows: Ints) -> None:
        super().__init__(fits, index, rows, fits.likelihood.domains[index[0]])
        self._held: Bools = np.arange(len(self.point))[:, None] == index
        self.stride = self._stride(fits.lengths[index, rows])
        column = fits.peaks.covariance[:, index, rows] * fits.peaks.units[:, rows]
        self.tangent = np.nan_to_num(column / column[index, np.arange(len(rows))])

    def at(self, target: Floats, members: Ints, guesses: Floats) -> Peaks:
        held, rows = self._held[:, members], self.rows[members]
        objective = self.objective.take(members).holding(held)
        guesses = self._with_ordinary(guesses, members)
        start, value = likeliest(objective, np.where(held[:, None], target, guesses))
        if (value == -np.inf).any():
            start = made_possible(objective, start)
        lengths = self.fits.lengths[:, rows]
        return climb_from(self.fits.likelihood, start, rows, lengths=lengths, held=held)

    def highest(self, peaks: Peaks, members: Ints) -> Peaks:
        if len(self.point) == 1:
            return peaks
        return self.fits.search.highest(peaks, self.rows[members], self._held[:, members])


class DerivedProfile(Profile):
    """It reaches a target only as nearly as its penalty's width, in standard errors, allows."""

    def __init__(self, fits: Fits, index: Ints, rows: Ints, width: float = LOOSE) -> None:
        super().__init__(fits, index, rows, _range_of(fits.model, fits.model.names[index[0]]))
        if self.domain.bounded:  # A probability may have rounded to 0 or 1.
            self.origin = np.clip(self.origin, *self.domain.interior)
        self.stride, self._width = self._stride(_BLIND_STRIDE * np.abs(self.origin)), width
        self.tangent = np.zeros_like(self.point)

    def at(self, target: Floats, members: Ints, guesses: Floats) -> Peaks:
        # Far out, a penalty as narrow as the one beside the estimate would leave no way to climb.
        ways = [self.travel(start[members], target) for start in (self.origin, self.centre)]
        away = np.where(
            self.fits.peaks.on_boundary[self.rows[members]], np.fmin(*np.abs(ways)), np.abs(ways[0])
        )
        scale = np.fmax(self.stride[members], np.where(away < np.inf, away / 4, 0))
        target, each = np.clip(target, *self.domain.interior), np.arange(len(members))
        penalised = _Penalised(self, target, members, self._width * scale)
        lengths = self.fits.lengths[:, self.rows[members]]
        start, _ = likeliest(
            Objective.of(penalised, each, lengths), self._with_ordinary(guesses, members)
        )
        peaks = climb_from(penalised, start, lengths=lengths)
        peaks.value += penalised.miss(peaks.point, each) ** 2 / 2
        return peaks


def profile_of(fits: Fits, index: Ints, rows: Ints) -> Profile:
    derived = index[0] >= len(fits.theta)
    return DerivedProfile(fits, index, rows) if derived else ParameterProfile(fits, index, rows)


def profile_values(fits: Fits, index: int, targets: Floats, rows: Ints) -> Floats:
    """The profile log-likelihood of one quantity, at a target for each of `rows`."""
    indices, members = np.full(len(rows), index), np.arange(len(rows))
    profile = profile_of(fits, indices, rows)
    ahead = profile.point + profile.tangent * (targets - profile.origin)
    guesses = np.stack([profile.point, profile.objective.space.inside(ahead)], axis=1)
    peaks = profile.highest(profile.at(targets, members, guesses), members)
    if isinstance(profile, DerivedProfile):
        tight = DerivedProfile(fits, indices, rows, TIGHT)
        peaks = tight.at(targets, members, peaks.point[:, None])
    return peaks.value


def _range_of(model: Distribution, name: str) -> Domain:
    """Whether a derived quantity keeps one sign, or is a probability, over very varied thetas.

    Such a one is followed in its log or logit, which keeps the digits of a tiny value.
    """

    def probe() -> Domain:
        rng, count = np.random.default_rng(0), _RANGE_TRIALS
        theta = np.empty((len(model.params), count))
        for j, domain in enumerate(model.params.values()):
            sizes = rng.uniform(0, _RANGE_REACH, count) * rng.random(count) ** 2
            steps = rng.choice([-1, 1], count) * (sizes if domain.bounded else np.expm1(sizes))
            theta[j] = (
                rng.choice(domain.values, count)
                if domain.values
                else domain.move(domain.centre, steps)
            )
        if model.constraints:
            theta = model.region.repaired(theta, np.ones_like(theta))
            theta = theta[:, model.region.contains(theta)]
        try:
            values = model.quantities(theta)[model.names.index(name)]
        except InputError:  # The function was not written for such values.
            return real
        if not (values < 0).any():
            return positive if (values > 1).any() else unit
        return real if (values > 0).any() else Domain(high=0.0)

    found: Domain = model.remembered(("range", name), probe)
    return found


class _Penalised(Likelihood):
    """The log-likelihood less a quadratic penalty on a derived quantity's distance from a target.

    However wide the penalty, its maximum is the likeliest theta among all with that value of the
    quantity, so it lies exactly on the profile. No function needs to be inverted.
    """

    def __init__(self, profile: Profile, target: Floats, members: Ints, width: Floats) -> None:
        self._whole = whole = profile.fits.likelihood
        super().__init__(whole.domains, len(members), whole.n)
        self._profile, self._rows = profile, profile.rows[members]
        self._target, self._members, self._width = target, members, width
        self.nonsmooth, self.weights = whole.nonsmooth, whole.weights

    def miss(self, theta: Floats, rows: Ints) -> Floats:
        """How far the quantity is from its target, in widths of the penalty."""
        quantity = self._profile.quantity(theta, self._members[rows])
        return self._profile.travel(self._target[rows], quantity) / self._width[rows]

    def value(self, theta: Floats, rows: Ints | None = None) -> Floats:
        chosen = self.rows(rows)
        value = self._whole.value(theta, self._rows[chosen]) - self.miss(theta, chosen) ** 2 / 2
        return np.fmax(value, -np.inf)

    def rounding(self, theta: Floats, units: Floats, rows: Ints) -> Floats:
        return self._whole.rounding(theta, units, self._rows[rows])

    def derivatives(self, theta: Floats, units: Floats, rows: Ints | None = None) -> Derivatives:
        chosen = self.rows(rows)
        value, score, hessian = self._whole.derivatives(theta, units, self._rows[chosen])
        miss, slope, bend = differentiate(
            lambda at, index: self.miss(at, chosen[index]), theta, units, self.n
        )
        return Derivatives(
            value - miss**2 / 2,
            score - miss * slope,
            hessian - slope[:, None] * slope - miss * bend,
        )
