"""What `fit.check()` found, in plain words."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from mlesim.checks.finite_sample.result import BiasAtN, IntervalAtN

if TYPE_CHECKING:
    from mlesim.inference import Fit

_TITLES = {"wald": "Wald", "profile": "profile-likelihood"}
#: An sd this many times the robust one owes three quarters of its variance to the far tail.
_INFLATED = 2


def advice(
    fit: Fit,
    biases: Sequence[BiasAtN],
    intervals: Sequence[IntervalAtN],
    level: float,
    failure_rate: float,
    largest_n: int,
) -> tuple[str, ...]:
    """Any warnings about the whole fit, then a paragraph for each quantity."""
    paragraphs = []
    if fit.status == "boundary":
        paragraphs.append(
            "The estimate lies on an edge of its domain, where the truth need not be, so samples "
            "drawn from it say little. Report the profile interval."
        )
    if failure_rate:
        paragraphs.append(
            f"{failure_rate:.1%} of the simulated samples have no finite estimate. The figures "
            "for each quantity are over the samples in which it has one."
        )
    for bias in biases:
        if not bias.sd > 0:
            paragraphs.append(
                f"{bias.name}: the simulated estimates do not vary, so nothing can be judged."
            )
            continue
        own = [row for row in intervals if row.name == bias.name]
        sentences = [_interval(row, level, largest_n) for row in own]
        sentences += [_choice(own, level), _bias(bias, largest_n)]
        paragraphs.append(f"{bias.name}: {' '.join(filter(None, sentences))}")
    return tuple(paragraphs)


def _interval(row: IntervalAtN, level: float, largest_n: int) -> str:
    covers = f"The {100 * level:g}% {_TITLES[row.method]} interval covers about {row.coverage:.0%}"
    if row.mcse > 0.006:
        covers += f" (give or take {200 * row.mcse:.0f} points of simulation noise)"
    if row.within_tolerance:
        return f"{covers}, and no fault shows on either side."
    sides = sorted([(row.too_low, "below", "low"), (row.too_high, "above", "high")], reverse=True)
    (most, side, limit), (least, other, _) = sides
    lean = f", mostly by being too {limit}" if most > 2 * least else ""
    return (
        f"{covers}. It misses {1 - row.coverage:.1%} of the time{lean}: it lies wholly {side} the "
        f"true value in {most:.1%} of samples and {other} it in {least:.1%}, where each should be "
        f"{(1 - level) / 2:.1%}. {_enough(row.enough_n, largest_n)}"
    )


def _choice(rows: Sequence[IntervalAtN], level: float) -> str:
    if len(rows) < 2 or all(row.within_tolerance for row in rows):
        return ""
    tail = (1 - level) / 2
    best = min(
        rows, key=lambda r: (not r.within_tolerance, abs(r.too_low - tail) + abs(r.too_high - tail))
    )
    return f"The {_TITLES[best.method]} interval does better here, so report that one."


def _bias(row: BiasAtN, largest_n: int) -> str:
    if row.within_tolerance:
        return "The bias is small beside the scatter of the estimates."
    if row.sd > _INFLATED * row.robust_sd:
        state = (
            "A few estimates lie so far out that their mean is unstable, and may not exist. The "
            f"median estimate is {_off(row.median_bias)}, and the simulated mean is "
            f"{_off(row.bias)}."
        )
    else:
        state = (
            f"The estimate is {_off(row.bias)} on average, which is "
            f"{abs(row.bias) / row.robust_sd:.2f} of its standard deviation."
        )
    return f"{state} {_enough(row.enough_n, largest_n)}"


def _off(error: float) -> str:
    return f"too {'high' if error > 0 else 'low'} by {abs(error):.2g}"


def _enough(n: int | None, largest_n: int) -> str:
    if n is None:
        return f"No n up to {largest_n:,} was shown to be enough."
    return f"About n = {n:,} would be enough."
