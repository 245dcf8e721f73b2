"""From which n the limits should have set in. Below it, no verdict on them is given either way.

The guard looks only at the model and its built-in MLE, never at the estimator under test.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mlesim.arrays import Bools
from mlesim.checks.bands import FAR
from mlesim.checks.theory import Theory
from mlesim.fitting import Status

#: Theta must be this many standard deviations from an edge, which then catches 3e-5 of the fits.
EDGE_SDS = 4
#: The factor by which the bound may differ between theta and nine estimates in ten.
MOST_DRIFT = 1.25
MOST_STRAYS = 0.01


class Obstacle(NamedTuple):
    """Why the limits have not set in at one n, and the least n at which they might."""

    why: str
    needed_n: float
    #: Whether theory says that this n is enough.
    forecast: bool = False


def first_guarded(theory: Theory, names: Sequence[str], sizes: Sequence[int]) -> int | Obstacle:
    """The first of `sizes` that passes, or else what stands in the way at the last."""
    names = list(dict.fromkeys([*theory.model.params, *names]))
    obstacle = Obstacle("the budget allows no n at which to look", 0)
    for n in sizes:
        if n < obstacle.needed_n:
            continue
        found = _predicted(theory, names, n) or _observed(theory, names, n)
        if found is None:
            return n
        obstacle = found._replace(why=f"at n = {n:,}, {found.why}")
    return obstacle


def _predicted(theory: Theory, names: list[str], n: int) -> Obstacle | None:
    """The worst of the obstacles that need no fits."""
    found = []
    for j, name in enumerate(theory.model.params):
        if theory.regular[j]:
            moments = theory.moments(n)
            skewness, kurtosis = moments.skewness[j], moments.kurtosis[j]
            why = (
                f"even an efficient estimate of {name} has a skewness of {skewness / n**0.5:.2g} "
                f"and an excess kurtosis of {kurtosis / n:.2g}"
            )
            found.append(Obstacle(why, theory.normal_from(j, n), moments.exact))
    found += [_edge(theory, name, n, theory.bound(name, n)) for name in names]
    return max((one for one in found if one.needed_n > n), key=lambda o: o.needed_n, default=None)


def _edge(theory: Theory, name: str, n: int, sd: float) -> Obstacle:
    room = theory.edge_distance(name) or math.inf  # On the edge itself, no n would change things.
    why = f"{name} is only {room / sd if sd else math.inf:.2g} standard deviations from an edge"
    return Obstacle(why, n * min(EDGE_SDS * sd / room, 1e100) ** 2, True)


def _observed(theory: Theory, names: list[str], n: int) -> Obstacle | None:
    """What the built-in MLE shows of the likelihood's shape."""
    for name in names:
        found = (
            _with_bound(theory, name, n) if theory.has_bound(name) else _without(theory, name, n)
        )
        if found is not None:
            return found
    return None


def _with_bound(theory: Theory, name: str, n: int) -> Obstacle | None:
    fits, sd = theory.pilot(n).estimates["mle"], theory.bound(name, n)
    genuine = _genuine(theory, n)
    near = np.abs(theory.pilot_errors(name, n)) <= FAR * sd
    strays = float(np.mean((genuine & ~near) | (fits.status == Status.NO_MLE)))
    if strays > MOST_STRAYS:
        why = f"in {strays:.0%} of samples the likelihood has no maximum near the true {name}"
        return Obstacle(why, 2 * n)
    # A standard error is the bound at its own estimate, so these cover theta +- 1.6 sd.
    ratios = fits.rows_for("se", [name])[0][genuine] / sd
    drifts = np.abs(np.log(ratios[ratios > 0]))
    drift = float(np.quantile(drifts, 0.9)) if len(drifts) else 0.0
    # What does not shrink with n is no drift, but a standard error that means something else.
    if drift > math.log(MOST_DRIFT) and np.ptp(np.log(ratios[ratios > 0])) > math.log(MOST_DRIFT):
        why = f"the standard error of {name} still varies by a factor of {math.exp(drift):.3g}"
        return Obstacle(why, 2 * n)
    return None


def _genuine(theory: Theory, n: int) -> Bools:
    """A fit less likely than the truth is the fitter's fault, which the guard must not excuse."""
    pilot = theory.pilot(n)
    assert pilot.true_loglik is not None
    return pilot.estimates["mle"].loglik >= pilot.true_loglik - 1e-6


def _without(theory: Theory, name: str, n: int) -> Obstacle | None:
    if np.mean(theory.pilot_errors(name, n) != 0) <= MOST_STRAYS:
        return None  # As for a finite set, the MLE has become exact.
    now, before = theory.spread(name, n), theory.spread(name, n // 16)
    if math.isnan(now):
        return Obstacle(f"the built-in MLE of {name}, the only yardstick here, mostly fails", 2 * n)
    if not 0 < now <= before / 2:
        return Obstacle(f"the built-in MLE of {name} has not begun to close in", 2 * n)
    edge = _edge(theory, name, n, now)
    return Obstacle(edge.why, 2 * n) if edge.needed_n > n else None
