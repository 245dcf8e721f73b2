"""The profile likelihood of a parameter or a derived quantity."""

import numpy as np

from mlesim.arrays import Floats, Ints
from mlesim.calculus import Derivatives, differentiate
from mlesim.errors import InputError
from mlesim.fitting.climbs import Peaks
from mlesim.fitting.coordinates import Coordinates
from mlesim.fitting.fits import Fits
from mlesim.fitting.local import climb_from
from mlesim.models import BaseModel, Domain, Likelihood
from mlesim.models.domains import positive, real, unit


class Profile:
    """Maximises over everything else, with the quantity at or near given targets."""

    def __init__(self, fits: Fits, name: str, slack: float = 0.3) -> None:
        self.fits, self.index = fits, fits.model.names.index(name)
        self.derived = name in fits.model.derived
        self.domain = _range_of(fits.model, name) if self.derived else fits.model.domain(name)
        self._slack = slack
        estimate, se = fits.estimate[self.index], fits.se[self.index]
        if self.domain.bounded:
            scale = np.fmin(se / self.domain.unit(estimate), 0.5)
        elif self.derived:
            scale = np.where(se > 0, se, np.abs(estimate) / 10)
        else:
            scale = np.where(se > 0, se, fits.lengths[self.index])
        #: A sizeable change in the quantity's free coordinate, for each sample.
        self.scale = np.where((scale > 0) & (scale < np.inf), scale, 0.1)

    def travel(self, start: Floats, end: Floats) -> Floats:
        """The step between two values of the quantity, in its free coordinate."""
        space = Coordinates((self.domain,), np.ones((1, len(start))))
        step: Floats = space.travel(start[None], end[None])[0]
        return step

    def at(self, target: Floats, rows: Ints, near: Floats) -> Peaks:
        """The constrained maxima, searched from the thetas `near`."""
        fits, lengths = self.fits, self.fits.lengths[:, rows]
        if self.derived:
            # Far out, a spring as stiff as the one beside the estimate would leave no way to climb.
            away = np.abs(self.travel(fits.estimate[self.index, rows], target))
            scale = np.fmax(self.scale[rows], np.where(away < np.inf, away / 4, 0))
            target = np.clip(target, *self.domain.interior)
            tethered = _Tethered(self, target, rows, self._slack * scale)
            peaks = climb_from(tethered, near, lengths=lengths)
            peaks.value += tethered.stretch(peaks.theta, np.arange(len(rows))) ** 2 / 2
            return peaks
        space = Coordinates.of(fits.likelihood.domains, lengths)
        start = space.inside(near)
        start[self.index] = target
        self._make_possible(start, rows, space)
        return climb_from(fits.likelihood, start, rows, lengths=lengths, held=[self.index])

    def _make_possible(self, start: Floats, rows: Ints, space: Coordinates) -> None:
        """Where the target has moved the support off the data, move another parameter to follow."""
        likelihood = self.fits.likelihood
        others = [j for j, d in enumerate(space.domains) if j != self.index and not d.discrete]
        if not others:
            return
        lost = np.flatnonzero(likelihood.value(start, rows) == -np.inf)
        for step in (0.1, -0.1, 0.5, -0.5, 2, -2, 8, -8):
            for j in others:
                if not len(lost):
                    return
                moved = space.take(lost).along(j, start[:, lost], step)
                possible = np.isfinite(likelihood.value(moved, rows[lost]))
                start[:, lost[possible]] = moved[:, possible]
                lost = lost[~possible]


def _range_of(model: BaseModel, name: str) -> Domain:
    """Whether a derived quantity keeps one sign, or is a probability, over very varied thetas.

    Such a one is followed in its log or logit, which keeps the digits of a tiny value.
    """

    def probe() -> Domain:
        rng, count = np.random.default_rng(0), 400
        theta = np.empty((len(model.params), count))
        for j, domain in enumerate(model.params.values()):
            sizes = rng.uniform(0, 30, count) * rng.random(count) ** 2
            steps = rng.choice([-1, 1], count) * (sizes if domain.bounded else np.expm1(sizes))
            theta[j] = (
                rng.choice(domain.values, count)
                if domain.values
                else domain.move(domain.centre, steps)
            )
        try:
            values = model.quantities(theta)[model.names.index(name)]
        except InputError:  # The function was not written for such values.
            return real
        if not (values < 0).any():
            return positive if (values > 1).any() else unit
        return real if (values > 0).any() else Domain(high=0.0)

    found: Domain = model.remembered(("range", name), probe)
    return found


class _Tethered(Likelihood):
    """The log-likelihood less a spring that pulls a derived quantity toward a target.

    However slack the spring, its maximum is the likeliest theta among all with that value of the
    quantity, so it lies exactly on the profile. No function needs to be inverted.
    """

    def __init__(self, profile: Profile, target: Floats, rows: Ints, slack: Floats) -> None:
        self._whole = profile.fits.likelihood
        super().__init__(self._whole.domains, len(rows), self._whole.n)
        self._profile = profile
        self._target, self._rows, self._slack = target, rows, slack
        self.rough = self._whole.rough

    def stretch(self, theta: Floats, rows: Ints) -> Floats:
        quantity = self._profile.fits.model.quantities(theta)[self._profile.index]
        return self._profile.travel(self._target[rows], quantity) / self._slack[rows]

    def value(self, theta: Floats, rows: Ints | None = None) -> Floats:
        chosen = self.rows(rows)
        value = self._whole.value(theta, self._rows[chosen]) - self.stretch(theta, chosen) ** 2 / 2
        return np.fmax(value, -np.inf)

    def derivatives(self, theta: Floats, units: Floats, rows: Ints | None = None) -> Derivatives:
        chosen = self.rows(rows)
        value, score, hessian = self._whole.derivatives(theta, units, self._rows[chosen])
        stretch, slope, bend = differentiate(
            lambda at, index: self.stretch(at, chosen[index]), theta, units, self.n
        )
        return Derivatives(
            value - stretch**2 / 2,
            score - stretch * slope,
            hessian - slope[:, None] * slope - stretch * bend,
        )
