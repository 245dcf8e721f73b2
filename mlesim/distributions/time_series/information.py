"""The distribution of a series' score, from simulated series that are no longer than need be."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from mlesim.arrays import Bools, Floats
from mlesim.distributions.information.scores import SimulatedScores
from mlesim.errors import InputError

#: The first length at which the information is compared with that at four times the length. Their
#: gap is the effect of the start, and a third of it is left: under 0.5%, beyond simulation's noise.
_LONG_SERIES, _SAME_INFORMATION = 6400, 0.015
#: The observed information of a stationary series varies by a share that falls as 1 / sqrt(n). At
#: a unit root it varies by over 0.8 at every n, and in an AR(1) by this share if n (1 - rho) < 12.
_RANDOM_INFORMATION = 0.4
#: That is looked for from the first length, and must last to the second.
_SHORTEST, _LONGEST = 400, 409_600


def series_scores(simulated: Callable[[int], SimulatedScores], n: int) -> SimulatedScores:
    """`simulated(length)` gives the scores of series of that length, and keeps them."""
    length, settled = _LONG_SERIES, np.array(False)
    while length * 4 < n and length < _LONGEST and not settled.all():
        settled = _has_settled(simulated(length), simulated(length := length * 4))
    if settled.all() or length == _LONGEST:
        # Longer series would not fit in memory, so what still changes, as a trend does, is unknown.
        scores = simulated(length).restricted(settled)
    else:
        scores = simulated(n)
    if n >= _SHORTEST:
        scores = scores.restricted(~_stays_random(simulated, _is_random(scores)))
    return scores


def _has_settled(shorter: SimulatedScores, longer: SimulatedScores) -> Bools:
    """The parameters whose information in each value, and whose bound, are alike at both lengths.

    A start far from the mean may tell correlated parameters apart, which shows only in the bound.
    """

    def diagonals(scores: SimulatedScores) -> Floats:
        squares = np.diag(scores.basis) ** 2
        return np.array(
            [np.diag(scores.information) / squares, np.diag(scores.spectrum[0]) * squares]
        )

    change = np.abs(diagonals(shorter) / diagonals(longer) - 1).max(axis=0)
    return np.asarray((change < _SAME_INFORMATION + 4 * shorter.noise) | ~longer.regular)


def _is_random(scores: SimulatedScores) -> Bools:
    """The parameters whose observed information differs widely from one series to the next."""
    sizes = np.sqrt(np.abs(np.diag(scores.hessian.mean(axis=2))))
    varies = scores.hessian.std(axis=2) > _RANDOM_INFORMATION * np.outer(sizes, sizes)
    return np.asarray(varies.any(axis=1))


def _stays_random(simulated: Callable[[int], SimulatedScores], random: Bools) -> Bools:
    """Those that stay so in ever longer series. They are not regular: their score is not normal."""
    length = _LONG_SERIES
    with suppress(InputError):  # A series that explodes never settles.
        while random.any() and length <= _LONGEST:
            random, length = random & _is_random(simulated(length)), length * 4
    return random
