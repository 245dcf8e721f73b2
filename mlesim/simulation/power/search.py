"""Find where a power curve reaches its goal, with most of the replicates near there."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy import special

from mlesim.simulation.power.trials import Tally, Trials

#: The replicates at each size of the first, coarse search. They give a power to within 0.07.
_PILOT = 48
#: For each later round: its share of the replicates, and how far to each side of the answer its
#: two sizes lie. The early ones find the curve's slope, and the late ones its height.
_ROUNDS = ((0.03, 0.3), (0.07, 0.2), (0.2, 0.12), (0.3, 0.08), (0.4, 0.06))
#: Within this factor of the answer, the probit of a power is close to a line in the root of n.
_NEAR = 1.45
#: A round is repeated until the answer is among its sizes. Each try may double or halve n.
_MOST_TRIES = 24
_Z = float(special.ndtri(0.975))
#: A power is clearly above or below its goal at this p-value, which allows for some 20 looks.
_CLEAR = 2e-4
#: The share of the replicates at each step of a bisection.
_BISECTION_SHARE = 0.1


class Crossing(NamedTuple):
    """Where the power curve reaches its goal, as a real number, with a 95% range."""

    n: float
    low: float
    high: float


def search(trials: Trials, power: float, replicates: int, max_n: int) -> Crossing:
    guess, tallies = _coarse_search(trials, power, max_n), trials.tallies
    for share, reach in _ROUNDS:
        for _ in range(_MOST_TRIES):
            below = max(min(round(guess * (1 - reach)), math.floor(guess)), 1)
            above = min(max(round(guess * (1 + reach)), math.floor(guess) + 1), max_n)
            for n in sorted({below, above}):
                trials.add(n, max(round(share * replicates / 2), _PILOT))
            crossing = _crossing(tallies, guess, power)
            if crossing.n > max_n == above:
                raise trials.give_up(max_n, power)
            guess = min(crossing.n, max_n)
            if below * (1 - reach) <= guess <= above * (1 + reach):
                break
        else:
            raise trials.give_up(max(tallies), power)
    # No line follows a jump, as at the least n that a test allows, but bisection finds it.
    while _line_crossing(tallies, guess, power) is None:
        low, high = bracket = _bracket(tallies, power)
        if low < high < math.inf:
            trials.add(int(low + high) // 2, round(_BISECTION_SHARE * replicates))
        crossing = _crossing(tallies, guess, power)
        if _bracket(tallies, power) == bracket:
            break
    return crossing


def _coarse_search(trials: Trials, power: float, max_n: int) -> float:
    """A guess within a factor of about 2."""
    n = trials.cell.n
    if (found := trials.add(n, _PILOT).power) >= power:
        while n > 1 and trials.add(n // 2, _PILOT).power >= power:
            n //= 2
    while found < power and n < max_n:
        # Four times the n doubles the effect in standard errors, and 25% becomes at most 75%.
        n = min(n * (4 if found < 0.25 else 2), max_n)
        found = trials.add(n, _PILOT).power
    if _bracket(trials.tallies, power)[0] > max_n:
        raise trials.give_up(n, power)
    return max(n / math.sqrt(2), 1)


def sizes_near(tallies: Mapping[int, Tally], guess: float) -> list[int]:
    """The sizes that are near `guess`, and in any case the nearest to each side."""
    below, above = [n for n in tallies if n <= guess], [n for n in tallies if n > guess]
    near = {n for n in tallies if guess / _NEAR <= n <= guess * _NEAR}
    return sorted(near | {*sorted(below)[-1:], *sorted(above)[:1]})


def _bracket(tallies: Mapping[int, Tally], power: float) -> tuple[float, float]:
    """The range that is left by the sizes whose power is clearly too low, or clearly enough."""
    enough, too_low = [math.inf], [0]
    for n, t in tallies.items():
        if t.usable and special.bdtrc(t.rejected - 1, t.tested, power) < _CLEAR:
            enough.append(n)
        elif not t.usable or special.bdtr(t.rejected, t.tested, power) < _CLEAR:
            too_low.append(n)
    return max(n for n in too_low if n < min(enough)) + 1, min(enough)


def _crossing(tallies: Mapping[int, Tally], guess: float, power: float) -> Crossing:
    low, high = _bracket(tallies, power)
    found = _line_crossing(tallies, guess, power)
    if found is None:
        # Without a slope to go by, take that of a z test, whose effect grows as the root of n.
        near = [tallies[n] for n in sizes_near(tallies, guess)]
        share = np.average([t.power for t in near], weights=[t.replicates for t in near])
        found = Crossing(
            guess * ((_Z + special.ndtri(power)) / max(_Z + special.ndtri(share), 0.1)) ** 2,
            low,
            high,
        )
    n = float(np.clip(found.n, guess / 2, guess * 2))
    # The answer is a whole number, so the curve may cross anywhere above the last that is too low.
    ends = np.clip(
        [n, min(found.low, n), max(found.high, n)], max(math.nextafter(low - 1, low), 1), high
    )
    return Crossing(*ends.tolist())


def _line_crossing(tallies: Mapping[int, Tally], guess: float, power: float) -> Crossing | None:
    """From a line through the probits of the powers against the root of n, if it clearly rises."""
    sizes = sizes_near(tallies, guess)
    if len(sizes) < 2 or not all(tallies[n].usable for n in sizes):
        return None
    tested, rejected = np.transpose([(tallies[n].tested, tallies[n].rejected) for n in sizes])
    shares = (rejected + 0.5) / (tested + 1)  # So that a share of 0 or 1 has a probit.
    probits = special.ndtri(shares)
    weights = tested * np.exp(-(probits**2)) / (2 * np.pi * shares * (1 - shares))
    centre, height = (np.average(values, weights=weights) for values in (np.sqrt(sizes), probits))
    x, gap = np.sqrt(sizes) - centre, special.ndtri(power) - height
    slope = weights @ (x * probits) / (weights @ x**2)
    # The power of a test of counts zigzags about the line, which widens the range as Finney's does.
    misfit = weights @ (probits - height - slope * x) ** 2 / max(len(sizes) - 2, 1)
    square = _Z**2 * max(misfit, 1)
    # Fieller's range: the shifts at which the line is within _Z standard errors of the goal.
    leading = slope**2 - square / (weights @ x**2)
    if slope <= 0 or leading <= 0:
        return None
    half = np.sqrt((slope * gap) ** 2 - leading * (gap**2 - square / weights.sum()))
    shifts = np.array([gap / slope, (slope * gap - half) / leading, (slope * gap + half) / leading])
    return Crossing(*np.maximum(centre + shifts, 0) ** 2)
