"""`sample_size`: the least n at which a test has a given power, found by simulation."""

from __future__ import annotations

import math
import warnings
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import special

from mlesim.arrays import Bools
from mlesim.distributions.domains import circle
from mlesim.errors import InputError, one_of, probability, whole_number
from mlesim.inference import Status
from mlesim.results import Result, plain
from mlesim.simulation.cell import Cell
from mlesim.simulation.estimates import Estimates
from mlesim.simulation.estimators import Estimator, as_estimator
from mlesim.simulation.execution.jobs import Job, Task
from mlesim.simulation.execution.scheduler import Scheduler
from mlesim.simulation.measures.definitions import size_of_test
from mlesim.simulation.measures.group_means import share_mcse
from mlesim.simulation.sources import Origin, source_at

if TYPE_CHECKING:
    import pandas as pd

#: The search starts above the sizes at which a Wald test rejects for want of a standard error.
_FIRST_N = 32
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
#: Failures in this share of the trials could cost a point of power.
_NOTABLE_FAILURES = 0.01


@dataclass
class _Tally:
    """The replicates at one n."""

    replicates: int = 0
    #: Those that gave a test, and those of them that rejected.
    tested: int = 0
    rejected: int = 0
    failures: Counter[str] = field(default_factory=Counter)

    @property
    def usable(self) -> bool:
        """Where most fits fail, the power of the rest says nothing of a trial of that size."""
        return 2 * self.tested >= self.replicates

    @property
    def power(self) -> float:
        return self.rejected / self.tested if self.usable else 0.0


class _Crossing(NamedTuple):
    """Where the power curve reaches its goal, as a real number, with a 95% range."""

    n: float
    low: float
    high: float


@dataclass(eq=False, repr=False)
class SampleSize(Result):
    """The answer of `sample_size`."""

    #: The least n with the power, and its 95% Monte Carlo range.
    n: int
    interval: tuple[int, int]
    #: The share of the fits near that n which failed. The power is that of the others.
    failure_rate: float
    parameter: str
    power: float
    level: float
    #: The test and the model, in words.
    subject: str
    seed: int
    tallies: Mapping[int, _Tally]

    @property
    def replicates(self) -> int:
        return sum(tally.replicates for tally in self.tallies.values())

    @property
    def curve(self) -> pd.DataFrame:
        """The simulated power at each n that was tried."""
        import pandas as pd

        rows = [(n, t.replicates, t.tested, t.rejected) for n, t in sorted(self.tallies.items())]
        n, replicates, used, rejected = np.transpose(rows)
        with np.errstate(all="ignore"):
            power = rejected / used
            mcse = share_mcse(power, used)
        columns = {"n": n, "replicates": replicates, "failed": replicates - used}
        return pd.DataFrame(columns | {"power": power, "mcse": mcse})

    @property
    def title(self) -> str:
        return (
            f"n = {self.n:,} gives {100 * self.power:g}% power for {self.subject}, at a size of "
            f"{100 * size_of_test(self.level):g}%."
        )

    @property
    def about_failures(self) -> str:
        if not self.failure_rate:
            return "No fit failed near that n."
        return (
            f"Near n = {self.n:,}, {100 * self.failure_rate:.2g}% of the fits failed, and the "
            "power is that of the others. If a failed fit does not reject, it is "
            f"{100 * self.power * (1 - self.failure_rate):.3g}%."
        )

    def sections(self) -> list[str | pd.DataFrame]:
        low, high = self.interval
        basis = f"Its 95% Monte Carlo range is {low:,} to {high:,}, from {self.replicates:,}"
        return [f"{self.title} {basis} replicates. {self.about_failures}", self.curve.round(4)]

    def to_dict(self) -> dict[str, Any]:
        names = (
            "n",
            "interval",
            "parameter",
            "power",
            "level",
            "failure_rate",
            "replicates",
            "seed",
        )
        summary = {name: getattr(self, name) for name in names}
        return dict(plain(summary | {"curve": self.curve.to_dict("records")}))


def sample_size(
    model: Origin | str,
    theta: Mapping[str, Any],
    parameter: str,
    *,
    power: float = 0.8,
    null: float = 0,
    estimator: object = None,
    level: float = 0.95,
    replicates: int = 10_000,
    max_n: int = 1_000_000,
    seed: int = 0,
    workers: int | None = None,
    executor: Any = None,
) -> SampleSize:
    """The least n at which a test has this `power`, as `.n`, and its Monte Carlo `.interval`.

    `parameter` names one of the estimator's p-values, which rejects at 1 - `level`; or a parameter,
    whose interval rejects if it excludes `null`. About `replicates` samples are spent near the
    answer; 10,000 give it to about 2%. The power is that of the fits that succeed, and the result
    says how many did not.
    """
    source = source_at(model, theta)
    power, level = probability("power", power), probability("level", level)
    if power <= size_of_test(level):
        raise InputError(f"power must be above the test's size, {size_of_test(level):g}.")
    if not (isinstance(null, Real) and math.isfinite(null)):
        raise InputError(f"null must be a number, not {null!r}.")
    replicates = whole_number("replicates", replicates, 500)
    max_n, seed = whole_number("max_n", max_n, 4), whole_number("seed", seed, 0)
    cell = Cell(source, min(_FIRST_N, max_n), seed)
    cell.sampler_checksum()
    ready = as_estimator(estimator, source.model)
    with Scheduler(workers, executor) as scheduler:
        trials = _Trials(cell, ready, parameter, float(null), level, scheduler)
        crossing = _search(trials, power, replicates, max_n)
    near = [
        trials.tallies[n] for n in _near(trials.tallies, crossing.n) if trials.tallies[n].usable
    ]
    failure_rate = 1 - sum(t.tested for t in near) / sum(t.replicates for t in near)
    n, low, high = (math.ceil(min(size, max_n)) for size in crossing)
    tested = f"the test {parameter}" if trials.is_test else f"{parameter} against {null:g}"
    subject = f"{tested}, by {ready.label} on {source.name}"
    found = SampleSize(
        n, (low, high), failure_rate, parameter, power, level, subject, seed, trials.tallies
    )
    if failure_rate >= _NOTABLE_FAILURES:
        warnings.warn(found.about_failures, stacklevel=2)
    return found


@dataclass
class _Trials:
    """Simulates further replicates at any n, and counts their rejections."""

    cell: Cell
    estimator: Estimator
    name: str
    null: float
    level: float
    scheduler: Scheduler
    tallies: dict[int, _Tally] = field(default_factory=dict)
    is_test: bool = False
    #: What the estimator has reported so far.
    _names: dict[str, None] = field(default_factory=dict)

    def add(self, n: int, count: int) -> _Tally:
        tally = self.tallies.setdefault(n, _Tally())
        wanted = tally.replicates + count
        try:
            self._run(n, tally, wanted)
        except InputError as error:
            if n == max(self.tallies):
                raise
            # A larger n worked, so this one is too small for the sampler or the model.
            tally.failures[str(error)] += wanted - tally.replicates
            tally.replicates = wanted
        if self._names:
            one_of("parameter or test", self.name, self._names)
            if not self.is_test and self.cell.source.truth.get(self.name) == self.null:
                raise InputError(
                    f"{self.name} is {self.null:g} in theta, which is the null, so no n gives it "
                    "power. Put in theta the effect that you want to detect."
                )
        return tally

    def _run(self, n: int, tally: _Tally, stop: int) -> None:
        job = Job(self.cell.at_size(n), {"": self.estimator}, self.level)
        for _, chunk in self.scheduler.stream([Task(job, tally.replicates, stop)]):
            found = chunk.estimates[""]
            tested, rejected = self._outcomes(found)
            tally.replicates += found.count
            tally.tested += int(tested.sum())
            tally.rejected += int((tested & rejected).sum())
            tally.failures.update(
                found.messages.get(row) or Status(found.status[row]).label
                if not found.success[row]
                else f"no p-value, standard error or interval for {self.name}"
                for row in np.flatnonzero(~tested).tolist()
            )

    def _outcomes(self, found: Estimates) -> tuple[Bools, Bools]:
        """Which replicates gave a test, and which rejected."""
        self._names |= dict.fromkeys([*found.names, *found.pvalues] if found.named else ())
        if self.name in found.pvalues:
            self.is_test, pvalues = True, found.pvalues[self.name]
            return ~np.isnan(pvalues), pvalues <= size_of_test(self.level)
        estimate, lower, upper = (
            found.rows_for(key, [self.name])[0] for key in ("estimate", "lower", "upper")
        )
        model = self.estimator.fitted_model
        is_angle = model is not None and model.domain(self.name).circular
        null = estimate + circle.difference(self.null, estimate) if is_angle else self.null
        # At an infinite estimate a profile interval is still a test, but Wald's is only a point.
        at_infinity = (found.status == Status.BOUNDARY) & (lower < upper)
        return (found.success & (lower <= upper)) | at_infinity, (null < lower) | (upper < null)

    def give_up(self, n: int, power: float) -> InputError:
        tally = self.tallies[n]
        if not tally.usable:
            cause = tally.failures.most_common(1)[0][0]
            return InputError(f"Most fits give no test, even at n = {n:,}: {cause}.")
        return InputError(
            f"The power does not reach {100 * power:g}%: it is about {100 * tally.power:.0f}% at "
            f"n = {n:,}. Check that theta has an effect to detect, or raise max_n."
        )


def _search(trials: _Trials, power: float, replicates: int, max_n: int) -> _Crossing:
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


def _coarse_search(trials: _Trials, power: float, max_n: int) -> float:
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


def _near(tallies: Mapping[int, _Tally], guess: float) -> list[int]:
    """The sizes that are near `guess`, and in any case the nearest to each side."""
    below, above = [n for n in tallies if n <= guess], [n for n in tallies if n > guess]
    near = {n for n in tallies if guess / _NEAR <= n <= guess * _NEAR}
    return sorted(near | {*sorted(below)[-1:], *sorted(above)[:1]})


def _bracket(tallies: Mapping[int, _Tally], power: float) -> tuple[float, float]:
    """The range that is left by the sizes whose power is clearly too low, or clearly enough."""
    enough, too_low = [math.inf], [0]
    for n, t in tallies.items():
        if t.usable and special.bdtrc(t.rejected - 1, t.tested, power) < _CLEAR:
            enough.append(n)
        elif not t.usable or special.bdtr(t.rejected, t.tested, power) < _CLEAR:
            too_low.append(n)
    return max(n for n in too_low if n < min(enough)) + 1, min(enough)


def _crossing(tallies: Mapping[int, _Tally], guess: float, power: float) -> _Crossing:
    low, high = _bracket(tallies, power)
    found = _line_crossing(tallies, guess, power)
    if found is None:
        # Without a slope to go by, take that of a z test, whose effect grows as the root of n.
        near = [tallies[n] for n in _near(tallies, guess)]
        share = np.average([t.power for t in near], weights=[t.replicates for t in near])
        found = _Crossing(
            guess * ((_Z + special.ndtri(power)) / max(_Z + special.ndtri(share), 0.1)) ** 2,
            low,
            high,
        )
    n = float(np.clip(found.n, guess / 2, guess * 2))
    # The answer is a whole number, so the curve may cross anywhere above the last that is too low.
    ends = np.clip(
        [n, min(found.low, n), max(found.high, n)], max(math.nextafter(low - 1, low), 1), high
    )
    return _Crossing(*ends.tolist())


def _line_crossing(tallies: Mapping[int, _Tally], guess: float, power: float) -> _Crossing | None:
    """From a line through the probits of the powers against the root of n, if it clearly rises."""
    sizes = _near(tallies, guess)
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
    return _Crossing(*np.maximum(centre + shifts, 0) ** 2)
