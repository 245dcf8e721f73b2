"""Confidence intervals for a batch of fits: Wald's, and the profile likelihood's."""

import numpy as np
from scipy import special

from mlesim.arrays import Floats, Ints
from mlesim.fitting.fits import Fits
from mlesim.fitting.profile import Profile
from mlesim.fitting.status import Status

METHODS = ("wald", "profile")
#: A likelihood that has not fallen this many standard errors, or factors of e, away never will.
_FARTHEST_LINEAR, _FARTHEST_LOG = 1e9, 60.0
#: A tail probability can span hundreds of factors of e while its parameters move little.
_FARTHEST_DERIVED = 600.0


def wald_multiplier(level: float) -> float:
    return float(special.ndtri((1 + level) / 2))


def interval(fits: Fits, method: str, level: float) -> tuple[Floats, Floats]:
    """The lower and the upper limits, each (q, B), by one of METHODS."""
    z = wald_multiplier(level)
    with np.errstate(all="ignore"):
        if method == "wald":
            # On an edge it shrinks to the point, as p +- z sqrt(p (1 - p) / n) does at p = 0, so
            # that a study counts it as the miss that it is.
            on_edge = np.isnan(fits.se) & (fits.status == Status.BOUNDARY)
            half = np.where(on_edge, 0, z * fits.se)
            return fits.estimate - half, fits.estimate + half
        limits = np.array([_profile_limits(Profile(fits, name), z) for name in fits.model.names])
    return limits[:, 0], limits[:, 1]


def _profile_limits(profile: Profile, z: float) -> Floats:
    """Where the profile log-likelihood is z**2 / 2 below its maximum, (2, B)."""
    fits = profile.fits
    domain = fits.model.domain(fits.model.names[profile.index])
    limits = np.full((2, len(fits.loglik)), np.nan)
    rows = np.flatnonzero(fits.peaks.found & ~np.isnan(fits.estimate[profile.index]))
    if not len(rows):
        return limits
    if domain.values is not None:
        each, values = np.repeat(rows, len(domain.values)), np.tile(domain.values, len(rows))
        drop = fits.loglik[each] - profile.at(values, each, fits.theta[:, each]).value
        kept = np.where(drop <= z**2 / 2, values, np.nan).reshape(len(rows), -1)
        limits[:, rows] = np.fmin.reduce(kept, axis=1), np.fmax.reduce(kept, axis=1)
    else:
        sides = np.repeat([-1.0, 1.0], len(rows))
        limits[:, rows] = _Walk(profile, np.tile(rows, 2), sides).to_height(z).reshape(2, -1)
    return limits


class _Walk:
    """Walks out from each estimate, to the low side or the high, in the free coordinate."""

    def __init__(self, profile: Profile, rows: Ints, sides: Floats) -> None:
        fits = profile.fits
        self.profile, self.rows, self.sides = profile, rows, sides
        self.domain, self.stride = profile.domain, profile.scale[rows]
        self.estimate = fits.estimate[profile.index, rows]
        self.edge = np.where(sides < 0, self.domain.low, self.domain.high)
        if self.domain.bounded:
            # From an edge or a limit, begin as far out as is of no account.
            far = np.clip(self.domain.move(self.domain.centre, [-30, 30]), *self.domain.interior)
            self.origin = np.where(self.estimate <= self.domain.low, far[0], self.estimate)
            self.origin = np.where(self.estimate >= self.domain.high, far[1], self.origin)
            self.farthest = (_FARTHEST_DERIVED if profile.derived else _FARTHEST_LOG) / self.stride
        else:
            # A coefficient that has run off to infinity is approached from 40 lengths out.
            self.origin = np.where(
                np.isinf(self.estimate), 40 * np.sign(self.estimate) * self.stride, self.estimate
            )
            self.farthest = np.full(len(rows), _FARTHEST_LINEAR)
            if self.domain.circular:
                self.farthest, self.edge = np.pi / self.stride, self.estimate + sides * np.pi

    def target(self, distance: Floats, index: Ints) -> Floats:
        step = self.sides[index] * distance * self.stride[index]
        origin = self.origin[index]
        return self.domain.move(origin, step) if self.domain.bounded else origin + step

    def to_height(self, z: float) -> Floats:
        """Solve sqrt(2 drop) = z, which is nearly linear in the distance, by guarded secants."""
        fits, count = self.profile.fits, len(self.rows)
        limit, walled = self.edge.copy(), np.zeros(count, dtype=bool)
        inner, outer, near = np.zeros(count), np.full(count, np.inf), fits.theta[:, self.rows]
        last, last_root, distance = np.zeros(count), np.zeros(count), np.minimum(z, self.farthest)
        active = np.flatnonzero((self.estimate != self.edge) & np.isfinite(self.stride))
        for iteration in range(120):
            if not len(active):
                break
            rows, here = self.rows[active], distance[active]
            target = self.target(here, active)
            peaks = self.profile.at(target, rows, near[:, active])
            drop = np.nan_to_num(fits.loglik[rows] - peaks.value, nan=np.inf, posinf=np.inf)
            root = np.sqrt(2 * np.maximum(drop, 0))
            # A step may pass the limit and land where the likelihood is unbounded.
            spike = peaks.status == Status.NO_MLE
            root[spike] = np.inf
            within = root < z
            walled[active[~within]] = spike[~within]
            inner[active[within]], outer[active[~within]] = here[within], here[~within]
            follow = within & peaks.found
            near[:, active[follow]] = peaks.theta[:, follow]

            low, high = inner[active], outer[active]
            secant = here + (z - root) * (here - last[active]) / (root - last_root[active])
            last[active], last_root[active] = here, root
            # Every third late step halves the bracket, whatever the secant does.
            usable = (secant > low) & (secant < high) & (iteration < 8 or bool(iteration % 3))
            reach = np.minimum(4 * here, self.farthest[active])
            fallback = np.where(np.isinf(high), reach, (low + high) / 2)
            distance[active] = np.where(usable, np.minimum(secant, reach), fallback)

            solved = (np.abs(root - z) < 1e-8) | (high - low < 1e-11 * np.maximum(low, 1))
            endless = within & (here >= self.farthest[active])
            # If it becomes unbounded before it has fallen far enough, nothing is ruled out.
            unbounded = walled[active] & (high - low < 1e-3 * np.maximum(low, 1))
            if self.profile.derived:
                reached = fits.model.quantities(peaks.theta)[self.profile.index]
                # A quantity that lags far behind its target has met the end of its own range.
                gone, short = (
                    self.profile.travel(self.origin[active], reached),
                    self.profile.travel(reached, target),
                )
                lagging = np.abs(gone) < np.fmin(
                    np.abs(short), 20 if self.domain.bounded else np.inf
                )
                target, solved = reached, solved | (endless & lagging)
            limit[active[solved]] = target[solved]
            active = active[~(solved | endless | unbounded)]
        limit[active] = np.nan
        return limit
