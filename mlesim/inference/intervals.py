"""Confidence intervals for a batch of fits: Wald's, and the profile likelihood's."""

from collections import defaultdict

import numpy as np
from scipy import special

from mlesim.arrays import Bools, Floats, Ints
from mlesim.inference.fits import Fits
from mlesim.inference.maxima.continuation import ProfilePath
from mlesim.inference.multistart.multimodality import Rivals
from mlesim.inference.optimize.optimizer_state import Kind, Peaks
from mlesim.inference.profile import (
    LONGEST_STRIDE,
    DerivedProfile,
    Profile,
    profile_of,
    profile_values,
)
from mlesim.inference.profile_ends import predicted_ends
from mlesim.inference.status import Status

#: The intervals that need only the sample, and all of them.
METHODS = ("wald", "profile")
INTERVALS = (*METHODS, "bootstrap")
#: The entries of all the Hessians that are held at once: 32 MB.
_MOST_ENTRIES = 1 << 22
#: A likelihood that has not fallen this many standard errors, or factors of e, away never will.
_FARTHEST_LINEAR, _FARTHEST_LOG = 1e9, 60.0
#: A tail probability can span hundreds of factors of e while its parameters move little.
_FARTHEST_DERIVED = 600.0
#: A derived quantity that has moved this many factors of e is at the edge of its range.
_DERIVED_EDGE = 20.0
#: A profile whose falls shrink, to under this over a factor of e, has reached its limit.
_LEVEL = 1e-4
#: In factors of e. After a longer step toward an edge, floating point may lose the ridge.
_LONGEST_LOG_STEP = 3.0
#: An end is found to within this many standard errors, or, at a jump, this share of its distance.
_ROOT_ERROR, _JUMP_ERROR = 1e-8, 1e-11
#: Where the likelihood becomes unbounded, the place matters little.
_SINGULARITY_ERROR = 1e-3
#: A maximum on another branch must be higher by this much to move an end.
_HIGHER_BRANCH = 1e-6
#: Enough to halve a bracket down to _JUMP_ERROR, with secants and second tries between.
_MOST_ITERATIONS = 150
#: Secants that have not converged after this many are mixed with bisections.
_PURE_SECANTS = 8


def wald_multiplier(level: float) -> float:
    return float(special.ndtri((1 + level) / 2))


def interval(fits: Fits, method: str, level: float) -> tuple[Floats, Floats]:
    """The lower and the upper limits, each (q, B), by one of METHODS."""
    z = wald_multiplier(level)
    with np.errstate(all="ignore"):
        if method == "profile":
            lower, upper = np.where(fits.peaks.found, _profile_limits(fits.profiled, z), np.nan)
            return lower, upper
        # On an edge it shrinks to the point, as p +- z sqrt(p (1 - p) / n) does at p = 0, so that a
        # study counts it as the miss that it is.
        half = np.where(np.isnan(fits.se) & (fits.status == Status.BOUNDARY), 0, z * fits.se)
        return fits.estimate - half, fits.estimate + half


def _profile_limits(fits: Fits, z: float) -> Floats:
    """Where each profile log-likelihood is z**2 / 2 below its maximum, (2, q, B)."""
    limits, found = np.full((2, *fits.estimate.shape), np.nan), np.flatnonzero(fits.peaks.found)
    alike = defaultdict(list)  # Parameters with one domain are walked in one batch.
    for j, name in enumerate(fits.model.names if len(found) else ()):
        domain = fits.model.domain(name)
        if domain.values is None:
            alike[domain if name in fits.model.params else name].append(j)
            continue
        rows, values = np.repeat(found, len(domain.values)), np.tile(domain.values, len(found))
        drop = fits.loglik[rows] - profile_values(fits, j, values, rows)
        kept = np.where(drop <= z**2 / 2, values, np.nan).reshape(len(found), -1)
        limits[:, j, found] = np.fmin.reduce(kept, axis=1), np.fmax.reduce(kept, axis=1)
    at_once = max(1, _MOST_ENTRIES // len(fits.theta) ** 2)
    for indices in alike.values():
        members = np.array(np.meshgrid([0, 1], indices, found)).reshape(3, -1)
        for first in range(0, members.shape[1], at_once):
            end, index, rows = members[:, first : first + at_once]
            limits[end, index, rows] = _Ends(profile_of(fits, index, rows), 2.0 * end - 1, z).find()
    return limits


class _Ends:
    """Walks out from each estimate until sqrt(2 drop), which is nearly linear, reaches z.

    Distances are in strides of the quantity's free coordinate. `inner` is the furthest known to be
    inside the interval, and `outer` the nearest known to be outside.
    """

    def __init__(self, profile: Profile, sides: Floats, z: float) -> None:
        self._profile, self._sides, self._z = profile, sides, z
        self._derived, count = isinstance(profile, DerivedProfile), len(sides)
        domain, self._top = profile.domain, profile.fits.loglik[profile.rows]
        self._ends = np.where(sides < 0, domain.low, domain.high)
        self._estimate = profile.fits.estimate[profile.index, profile.rows]
        #: From an infinite estimate, the whole line too is walked in factors of e.
        self._from_infinity = np.isinf(self._estimate) & (not domain.bounded) & (not self._derived)
        self._in_logs = self._from_infinity | domain.bounded
        self._far_out = np.arcsinh((profile.origin - profile.centre) / profile.stride)
        #: The factors of e in a stride, and from the estimate back to the centre.
        self._stride = np.where(self._from_infinity, LONGEST_STRIDE, profile.stride)
        back = profile.travel(profile.origin, profile.centre) if domain.bounded else -self._far_out
        self._way_back = np.fmax(sides * back, 0)
        farthest = _FARTHEST_DERIVED if self._derived else _FARTHEST_LOG + self._way_back
        self._farthest = np.where(self._in_logs, farthest / self._stride, _FARTHEST_LINEAR)
        if domain.circular:
            self._farthest, self._ends = np.pi / profile.stride, profile.origin + sides * np.pi
        self._path = ProfilePath.beginning(
            profile.origin, profile.point, self._top, profile.tangent
        )
        self._inner, self._outer = np.zeros(count), np.full(count, np.inf)
        self._last, self._last_root = np.zeros((2, count))
        #: What the search at `outer` found.
        self._outer_kind = np.full(count, Kind.ATTAINED)

    def find(self) -> Floats:
        profile, ends = self._profile, self._ends.copy()
        ends[np.isnan(profile.origin)] = np.nan
        active = np.flatnonzero((self._estimate != ends) & ~np.isnan(ends))
        predicted, each = predicted_ends(profile, self._sides, self._z), np.arange(len(ends))
        is_predicted, distance = np.isfinite(predicted[0]), np.minimum(self._z, self._farthest)
        if is_predicted.any():
            reached = profile.quantity(predicted, each)
            if profile.fits.search.modality.rivals is Rivals.NOWHERE:  # There is no other branch.
                ends[is_predicted], active = reached[is_predicted], active[~is_predicted[active]]
            way = profile.travel(profile.origin, reached)
            distance = np.where(is_predicted, np.abs(way) / self._stride, distance)
        for iteration in range(_MOST_ITERATIONS):
            if not len(active):
                break
            here = distance[active]
            target = self._target(here, active)
            space = profile.objective.space.take(active)
            guesses = self._path.take(active).predictions(space, here, target)
            if not iteration:
                guesses = np.where(is_predicted[active], predicted[:, None, active], guesses)
            peaks = profile.at(target, active, guesses)
            root = self._root(peaks, active)
            solved = self._is_end(here, root, active)
            if solved.any():  # Another branch of the profile may be higher here.
                wider = profile.highest(peaks.take(solved), active[solved])
                higher = wider.found & (wider.value > peaks.value[solved] + _HIGHER_BRANCH)
                peaks.put(np.flatnonzero(solved)[higher], wider.take(higher))
                root[solved] = np.where(higher, self._root(wider, active[solved]), root[solved])
                solved[solved] = ~(higher & (root[solved] < self._z))
            levelled = self._record(here, target, root, peaks, active)
            endless = (root < self._z) & ((here >= self._farthest[active]) | levelled)
            if self._derived:
                target, at_range_end = self._reached(peaks, target, active)
                solved |= endless & at_range_end
            ends[active[solved]] = target[solved]
            # If it becomes unbounded before it has fallen far enough, nothing is ruled out.
            unbounded = self._outer_kind[active] == Kind.UNBOUNDED
            unbounded &= self._is_narrow(
                self._inner[active], self._outer[active], _SINGULARITY_ERROR
            )
            distance[active] = self._next(here, root, active, iteration)
            active = active[~(solved | endless | unbounded)]
        ends[active] = np.nan
        return ends

    def _target(self, distance: Floats, members: Ints) -> Floats:
        profile = self._profile
        step = self._sides[members] * distance * self._stride[members]
        origin = profile.origin[members]
        if profile.domain.bounded:
            return profile.domain.move(origin, step)
        inward = profile.stride[members] * np.sinh(self._far_out[members] + step)
        return np.where(
            self._from_infinity[members], profile.centre[members] + inward, origin + step
        )

    def _root(self, peaks: Peaks, members: Ints) -> Floats:
        drop = np.nan_to_num(self._top[members] - peaks.value, nan=np.inf, posinf=np.inf)
        # A step may pass the end and land where the likelihood is unbounded.
        return np.where(peaks.kind == Kind.UNBOUNDED, np.inf, np.sqrt(2 * np.maximum(drop, 0)))

    @staticmethod
    def _is_narrow(low: Floats, high: Floats, error: float) -> Bools:
        return high - low < error * np.maximum(low, 1)

    def _is_end(self, here: Floats, root: Floats, members: Ints) -> Bools:
        """Whether the profile is at its cut-off here, or jumps across it."""
        inside = root < self._z
        low = np.where(inside, here, self._inner[members])
        high = np.where(inside, self._outer[members], here)
        jumps = self._is_narrow(low, high, _JUMP_ERROR) & (high > low)
        found: Bools = (np.abs(root - self._z) < _ROOT_ERROR) | jumps
        return found

    def _record(
        self, here: Floats, target: Floats, root: Floats, peaks: Peaks, members: Ints
    ) -> Bools:
        """Narrow the brackets. Returns which profiles have levelled off short of the cut-off."""
        inside, path = root < self._z, self._path
        falls = -np.diff(np.vstack([path.value[:, members], peaks.value]), axis=0)
        inner = self._inner[members]
        logs = (here - inner) * self._stride[members]
        span = np.where(self._in_logs[members], logs, np.log(here / inner))
        levelled = (np.abs(falls[-1]) < _LEVEL) & (falls[-1] < falls[-2] / 2) & (span >= 1)
        levelled &= self._top[members] - peaks.value > _LEVEL
        self._inner[members[inside]], self._outer[members[~inside]] = here[inside], here[~inside]
        self._outer_kind[members[~inside]] = peaks.kind[~inside]
        # What seemed outside may be inside from a nearer start, or on a higher branch.
        reopened = members[inside & (here >= self._outer[members] * (1 - _JUMP_ERROR))]
        self._outer[reopened], self._outer_kind[reopened] = np.inf, Kind.ATTAINED
        kept = inside & peaks.found
        path.append(
            members[kept], here[kept], target[kept], peaks.point[:, kept], peaks.value[kept]
        )
        contradicted = np.isfinite(self._outer) & (self._outer_kind <= Kind.SPURIOUS)
        at_limit: Bools = levelled & ~contradicted[members]
        return at_limit

    def _next(self, here: Floats, root: Floats, members: Ints, iteration: int) -> Floats:
        """A secant step if it stays in the bracket, and else a bisection or a longer step."""
        low, high = self._inner[members], self._outer[members]
        slope = (root - self._last_root[members]) / (here - self._last[members])
        secant = here + (self._z - root) / slope
        self._last[members], self._last_root[members] = here, root
        late, reach = iteration >= _PURE_SECANTS, np.minimum(4 * here, self._farthest[members])
        stride = self._stride[members]
        to_centre = self._way_back[members] - here * stride
        longest = np.maximum(_LONGEST_LOG_STEP, to_centre / 2)
        if self._derived:
            longest = np.maximum(longest, -3 * to_centre)
        reach = np.where(self._in_logs[members], np.minimum(reach, here + longest / stride), reach)
        usable = (secant > low) & (secant < high) & (not late or iteration % 3 != 0)
        fallback = np.where(np.isinf(high), reach, (low + high) / 2)
        distance = np.where(usable, np.minimum(secant, reach), fallback)
        # A search from a far start can fail, or end too low, so try again from the nearer one.
        again = late and iteration % 4 == 0
        return np.where(again & np.isfinite(high) & (here != high), high, distance)

    def _reached(self, peaks: Peaks, target: Floats, members: Ints) -> tuple[Floats, Bools]:
        """A derived quantity's values, and which lag so far that their own range has ended."""
        profile = self._profile
        reached = profile.quantity(peaks.point, members)
        gone = np.abs(profile.travel(profile.origin[members], reached))
        short = np.abs(profile.travel(reached, target))
        return reached, gone < np.fmin(short, _DERIVED_EDGE if profile.domain.bounded else np.inf)
