"""`fit.check()`: simulate at the fitted theta, at the data's own n and then at larger ones."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from mlesim.checks.asymptotic.coverage import Coverage
from mlesim.checks.bands import robust_sd
from mlesim.checks.evidence import Curve
from mlesim.checks.finite_sample.advice import advice
from mlesim.checks.finite_sample.result import BiasAtN, FiniteSampleCheck, IntervalAtN
from mlesim.checks.sequential.discrepancy import Z_HOLDS
from mlesim.checks.wording import rounded_up
from mlesim.errors import InputError, probability, whole_number
from mlesim.inference.intervals import METHODS
from mlesim.simulation import Study, mle, simulate
from mlesim.simulation.execution.progress import Progress, reporting
from mlesim.simulation.rounding import RoundingError

if TYPE_CHECKING:
    from mlesim.inference import Fit

#: For the coverage, and for the share of misses on each side.
_COVERAGE_TOLERANCE = Coverage.tolerance
#: In standard deviations. It lifts one tail from 0.025 to Phi(-1.96 + 0.2) = 0.039.
_BIAS_TOLERANCE = 0.2
_MOST_FAILURES = 0.01
#: The most replicates, which give a coverage of 95% to within 0.0022, and the observations at one
#: size. A likelihood that is not compiled costs a hundred times as much.
_BUDGET, _UNCOMPILED_BUDGET = (10_000, 20_000_000), (500, 400_000)
_FEWEST_REPLICATES = 100
_MEASURES = ("bias", "empirical_se", "coverage", "miss_low", "miss_high", "failure_rate")


@dataclass(frozen=True)
class _Reading:
    """One quantity with one kind of interval at one n: each measure's value and MCSE."""

    measures: Mapping[str, tuple[float, float]]
    level: float
    replicates: int
    median_bias: float
    robust_sd: float

    def __getitem__(self, measure: str) -> float:
        return self.measures[measure][0]

    @property
    def standardised_bias(self) -> tuple[float, float]:
        """Over a robust sd, since outliers inflate the usual one faster than they do the bias."""
        sd = self.robust_sd or math.nan
        return self["bias"] / sd, self.measures["bias"][1] / sd

    @property
    def is_sound(self) -> bool:
        """Estimates that never vary, as at p = 0, would pass any test and show nothing."""
        return self["failure_rate"] <= _MOST_FAILURES and self["empirical_se"] > 0

    def bias_is_fine(self) -> bool:
        allowed = max(_BIAS_TOLERANCE, Z_HOLDS / math.sqrt(self.replicates))
        return self.is_sound and abs(self.standardised_bias[0]) <= allowed

    def interval_is_fine(self) -> bool:
        tail = (1 - self.level) / 2
        claims = {"coverage": self.level, "miss_low": tail, "miss_high": tail}
        return self.is_sound and all(
            abs(self[measure] - claim)
            <= max(_COVERAGE_TOLERANCE, Z_HOLDS * math.sqrt(claim * (1 - claim) / self.replicates))
            for measure, claim in claims.items()
        )


#: The readings by n.
_History = dict[int, _Reading]


def check_fit(
    fit: Fit,
    *,
    level: float = 0.95,
    replicates: int | None = None,
    seed: int = 0,
    workers: int | None = None,
    progress: Progress | bool | None = None,
) -> FiniteSampleCheck:
    level = probability("level", level)
    if not fit.success:
        raise InputError(f"This fit has no finite estimate to simulate from. {fit.message}")
    usual, observations = _BUDGET if fit.path.compiled else _UNCOMPILED_BUDGET
    unit_size = fit.model.unit_size
    count = max(min(usual, observations // (fit.n * unit_size)), _FEWEST_REPLICATES)
    if replicates is not None:
        count = whole_number("replicates", replicates, _FEWEST_REPLICATES)
    fewest = usual // 5  # With fewer replicates, noise would pass for "enough".
    histories: dict[tuple[str, str], _History] = defaultdict(dict)

    def run(n: int, count: int, methods: list[str]) -> Study:
        study = simulate(
            fit.model,
            fit.theta,
            n=n,
            replicates=count,
            estimators={
                method: mle(method, method=fit.method, se=fit.se_type) for method in methods
            },
            level=level,
            seed=seed,
            workers=workers,
            progress=report,
        )
        for key, reading in _readings(study, fit).items():
            histories[key][n] = reading
        return study

    with reporting(progress) as report:
        study, n = run(fit.n, count, list(METHODS)), fit.n
        # A larger study may be refused, because too many of its draws round onto an edge.
        with suppress(RoundingError):
            while methods := _unsettled(histories):
                n = rounded_up(2 * n)
                if (affordable := observations // (n * unit_size)) < fewest:
                    break
                run(n, min(max(count, fewest), usual, affordable), methods)
    return _result(fit, study, histories)


def _readings(study: Study, fit: Fit) -> dict[tuple[str, str], _Reading]:
    found: dict[tuple[str, str], dict[str, tuple[float, float]]] = defaultdict(dict)
    for row in study.performance(_MEASURES).to_dict("records"):
        found[row["parameter"], row["estimator"]][row["measure"]] = row["value"], row["mcse"]
    return {
        key: _Reading(found[key], study.level, study.replicates, *_robust_errors(study, fit, *key))
        for key in found
    }


def _robust_errors(study: Study, fit: Fit, name: str, method: str) -> tuple[float, float]:
    """The median error and the robust sd; the usual sd if nine estimates in ten are the same."""
    found = study.cell_results[0].chunk.estimates[method]
    estimates = found.rows_for("estimate", [name])[0]
    estimates = estimates[found.success & np.isfinite(estimates)]
    if not len(estimates):
        return math.nan, math.nan
    errors = fit.model.domain(name).difference(estimates, fit.params[name])
    return float(np.median(errors)), robust_sd(errors) or float(errors.std())


def _enough(history: _History, is_fine: Callable[[_Reading], bool]) -> int | None:
    """The data's own n, or else the first of two sizes in a row that pass: coverage can zigzag."""
    sizes, passed = list(history), [is_fine(reading) for reading in history.values()]
    if passed[0]:
        return sizes[0]
    return next((sizes[k] for k in range(1, len(sizes) - 1) if passed[k] and passed[k + 1]), None)


def _has_interval(history: _History) -> bool:
    return not math.isnan(next(iter(history.values()))["coverage"])


def _unsettled(histories: Mapping[tuple[str, str], _History]) -> list[str]:
    """The kinds of interval to simulate further. The bias is read off Wald's, the cheaper."""
    wanted = {
        method
        for (_, method), history in histories.items()
        if next(iter(history.values()))["empirical_se"] != 0
        and (
            (_has_interval(history) and not _enough(history, _Reading.interval_is_fine))
            or (method == "wald" and not _enough(history, _Reading.bias_is_fine))
        )
    }
    return [method for method in METHODS if method in wanted]


def _result(
    fit: Fit, study: Study, histories: Mapping[tuple[str, str], _History]
) -> FiniteSampleCheck:
    biases, intervals, curves = [], [], []
    for (name, method), history in histories.items():
        own = history[fit.n]
        if method == "wald":
            enough = _enough(history, _Reading.bias_is_fine)
            bias = (*own.measures["bias"], own["empirical_se"], enough == fit.n, enough)
            biases.append(BiasAtN(name, fit.params[name], *bias, own.median_bias, own.robust_sd))
            points = {n: reading.standardised_bias for n, reading in history.items()}
            curves.append(_curve("bias", name, points, history, 0.0, _BIAS_TOLERANCE))
        if _has_interval(history):
            enough = _enough(history, _Reading.interval_is_fine)
            shares = (*own.measures["coverage"], own["miss_low"], own["miss_high"])
            intervals.append(IntervalAtN(name, method, *shares, enough == fit.n, enough))
            points = {n: reading.measures["coverage"] for n, reading in history.items()}
            curves.append(
                _curve(
                    f"coverage_{method}", name, points, history, study.level, _COVERAGE_TOLERANCE
                )
            )
    intervals.sort(key=lambda row: fit.model.names.index(row.name))
    failures = float(np.mean(~study.cell_results[0].chunk.estimates["wald"].success))
    largest = max(n for history in histories.values() for n in history)
    return FiniteSampleCheck(
        fit.model,
        fit.theta,
        fit.n,
        study.level,
        study.replicates,
        study.seed,
        failures,
        tuple(biases),
        tuple(intervals),
        advice(fit, biases, intervals, study.level, failures, largest),
        tuple(curves),
        study,
    )


def _curve(
    measure: str,
    name: str,
    points: Mapping[int, tuple[float, float]],
    history: _History,
    target: float,
    tolerance: float,
) -> Curve:
    bands = {n: (x, x - Z_HOLDS * mcse, x + Z_HOLDS * mcse) for n, (x, mcse) in points.items()}
    counts = {n: reading.replicates for n, reading in history.items()}
    label = f"{measure.partition('_')[0]} of {name}"
    return Curve.of(measure, name, label, bands, counts, target=target, tolerance=tolerance)
