"""Performance measures with their Monte Carlo standard errors, for many groups at once."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from mlesim.arrays import Bools, Floats, Ints
from mlesim.errors import InputError, one_of
from mlesim.simulation.measures.group_means import Groups, Mean, share_mcse
from mlesim.simulation.measures.own_measures import bootstrapped

#: Each is a method of `Replicates`. These are reported by default, in this order.
MEASURES = (
    "bias",
    "relative_bias",
    "empirical_se",
    "mse",
    "rmse",
    "model_se",
    "model_se_error",
    "coverage",
    "miss_low",
    "miss_high",
    "bias_eliminated_coverage",
    "interval_width",
    "power",
    "relative_precision",
    "efficiency",
    "failure_rate",
    "bias_controlled",
)
ON_REQUEST = ("mean", "median_bias", "rejection_rate")
#: Those that need the model behind the results.
FROM_THEORY = ("efficiency", "bias_controlled")
#: A median's error is read from the order statistics this many standard errors to each side.
_MEDIAN_Z = 2.0

#: Names, or a dict of one's own functions, or a list of both.
Measures = str | Mapping[str, Any] | Iterable[str | Mapping[str, Any]] | None
#: By name, a user's function, or None for a measure of ours.
ChosenMeasures = dict[str, Callable[..., Any] | None]


class Measured(NamedTuple):
    """One measure in every group."""

    value: Floats
    mcse: Floats
    #: The number of replicates that it rests on.
    used: Floats


class Pairing(NamedTuple):
    #: For each group, the group that it is compared with, or -1.
    group: Ints
    #: For each row, the row of that group which saw the same sample, or -1.
    row: Ints


def size_of_test(level: float) -> float:
    """Rounded, so that a p-value of exactly 0.1 rejects at the level 0.9."""
    return round(1 - level, 15)


def read_measures(measures: Measures) -> ChosenMeasures:
    if measures is None:
        return dict.fromkeys(MEASURES)
    listed = isinstance(measures, Iterable) and not isinstance(measures, str | Mapping)
    chosen: ChosenMeasures = {}
    for item in measures if listed else [measures]:
        if not isinstance(item, Mapping):
            chosen[one_of("measure", item, (*MEASURES, *ON_REQUEST))] = None
        elif all(isinstance(name, str) and callable(f) for name, f in item.items()):
            chosen |= item
        else:
            raise InputError(
                'Your own measures must be a dict of functions, as in {"median": lambda estimate: '
                f'np.median(estimate)}}, not {item!r}. Add ours in a list: ["bias", {{...}}].'
            )
    if not chosen:
        raise InputError(f"No measure is named; choose from {', '.join((*MEASURES, *ON_REQUEST))}.")
    return chosen


@dataclass(eq=False)
class Replicates:
    """Results with a row for each replicate, sorted into groups.

    An estimate that is not finite is a failure. The measures of intervals are over all that are
    given, with an infinite estimate too. The others, except `failure_rate`, are over the successes.
    """

    groups: Groups
    estimate: Floats
    true: Floats
    se: Floats
    lower: Floats
    upper: Floats
    #: For each group, the value against which `power` tests.
    null: Floats
    pairing: Pairing | None = None
    #: For each group, the Cramér-Rao standard deviation.
    bound: Floats | None = None
    #: For each row, a control variate for the error with a mean of exactly 0.
    control: Floats | None = None
    #: For each group, the Monte Carlo error of a true value that was itself simulated.
    true_error: Floats | float = 0.0
    #: For each group, whether it is a test; for each row, its p-value; and the test's size.
    is_test: Bools | bool = False
    pvalue: Floats | float = np.nan
    alpha: float = np.nan
    #: Other numbers of each row, for a user's measure.
    extras: Mapping[str, Floats] = field(default_factory=dict)

    def measure(self, measures: ChosenMeasures) -> Floats:
        """An array of shape (3, groups, measures), with the fields of `Measured` first."""
        with np.errstate(all="ignore"):
            measured = [
                getattr(self, name)() if function is None else self._own(name, function)
                for name, function in measures.items()
            ]
        return np.stack(measured, axis=-1)

    def _rows(self, used: Bools) -> list[Ints]:
        """The `used` rows of each group."""
        rows = np.flatnonzero(used)
        return np.split(rows, np.searchsorted(rows, self.groups.starts[1:]))

    def _own(self, name: str, function: Callable[..., Any]) -> Measured:
        columns = {key: getattr(self, key) for key in ("estimate", "true", "se", "lower", "upper")}
        columns |= {"pvalue": np.broadcast_to(self.pvalue, len(self.estimate)), **self.extras}
        found = [
            bootstrapped(name, function, {key: column[rows] for key, column in columns.items()})
            for rows in self._rows(self._succeeded)
        ]
        value, mcse = np.transpose(found)
        return Measured(value, mcse, self._error.count)

    # Shared parts. Errors are held in units of the group's largest, so that their fourth powers
    # stay in range.

    @cached_property
    def _succeeded(self) -> Bools:
        return np.isfinite(self.estimate)

    @cached_property
    def _has_truth(self) -> Floats:
        """1 for a group with true values and NaN for one without, to multiply results by."""
        known = np.isfinite(self.true)
        lacking = self.groups.count(~known & (self._succeeded | self.has_interval))
        return np.where((lacking == 0) & (self.groups.count(known) > 0), 1, np.nan)

    @cached_property
    def _origin(self) -> Floats:
        known = np.isfinite(self.true)
        return self.true if known.all() else np.where(known, self.true, 0.0)

    @cached_property
    def _scaled(self) -> tuple[Floats, Floats]:
        errors = self.estimate - self._origin
        errors[~self._succeeded] = np.nan
        unit = self.groups.largest(np.abs(errors))
        unit = np.where(unit > 0, unit, 1.0)
        errors /= self.groups.spread(unit)
        return errors, unit

    @property
    def _unit(self) -> Floats:
        return self._scaled[1]

    def _over_successes(self, values: Floats) -> Mean:
        return Mean(self.groups, values, self._succeeded)

    @cached_property
    def _error(self) -> Mean:
        return self._over_successes(self._scaled[0])

    @cached_property
    def _square(self) -> Measured:
        return _scaled_mean(self._over_successes(self._scaled[0] ** 2), self._has_truth)

    @cached_property
    def _scatter(self) -> Mean:
        return self._over_successes(self._error.deviations**2)

    @cached_property
    def _sd(self) -> Floats:
        count = self._scatter.count
        return np.sqrt(self._scatter.value * count / (count - 1)) * self._unit

    @cached_property
    def _log_variance_influence(self) -> Floats:
        return self._scatter.influence_times(_reciprocal(self._scatter.value))

    @cached_property
    def _log_variance_noise(self) -> Floats:
        """var(s^2) / sigma^4 = (kurtosis - 1) / R + 2 / (R (R - 1)), exactly, for R replicates."""
        count = self._scatter.count
        first_order = self.groups.standard_error(self._log_variance_influence, count) ** 2
        return first_order + 2 / (count * (count - 1))

    @cached_property
    def _reported(self) -> tuple[Mean, Floats]:
        """The mean squared standard error, and its unit."""
        used = self._succeeded & np.isfinite(self.se)
        unit = self.groups.largest(np.where(used, self.se, 0.0))
        unit = np.where(unit > 0, unit, 1.0)
        return Mean(self.groups, (self.se / self.groups.spread(unit)) ** 2, used), unit

    @cached_property
    def has_interval(self) -> Bools:
        return ~(np.isnan(self.estimate) | np.isnan(self.lower) | np.isnan(self.upper))

    @cached_property
    def _intervals(self) -> Floats:
        return self.groups.count(self.has_interval)

    def _covers(self, values: Floats) -> Bools:
        return (self.lower <= values) & (values <= self.upper) & self.has_interval

    def _share(self, events: Bools, factor: Floats | float = 1.0) -> Measured:
        share = self.groups.sum(events & self.has_interval) / self._intervals * factor
        return Measured(share, share_mcse(share, self._intervals), self._intervals)

    def _with_true_error(self, measured: Measured, slope: Floats | float = 1.0) -> Measured:
        return measured._replace(mcse=np.hypot(measured.mcse, slope * self.true_error))

    def _undefined(self) -> Measured:
        return _scaled_mean(self._error, np.full(len(self.null), np.nan))

    # The measures.

    def mean(self) -> Measured:
        value = self._over_successes(self.estimate).value
        return Measured(value, self._error.mcse * self._unit, self._error.count)

    def bias(self) -> Measured:
        return self._with_true_error(_scaled_mean(self._error, self._unit * self._has_truth))

    def median_bias(self) -> Measured:
        """An infinite estimate has its place in the order, and so counts."""
        errors, found = self.estimate - self.true, []
        for rows in self._rows(~np.isnan(errors)):
            reach = min(_MEDIAN_Z / 2 / np.sqrt(max(len(rows), 1)), 0.5)
            ordered = np.sort(errors[rows]) if len(rows) else np.array([np.nan])
            low, high = ordered[
                np.rint((0.5 + np.array([-reach, reach])) * (len(ordered) - 1)).astype(int)
            ]
            mcse = (high - low) / (4 * reach * np.sqrt(len(rows))) if len(rows) > 1 else np.nan
            found.append((np.median(ordered), mcse, len(rows)))
        return self._with_true_error(Measured(*np.transpose(found)))

    def relative_bias(self) -> Measured:
        defined = np.where(self.groups.sum(self.true == 0) > 0, np.nan, self._has_truth)
        errors = self._over_successes((self.estimate - self.true) / self.true)
        slope = _reciprocal(np.abs(self.true[self.groups.starts]))
        return self._with_true_error(_scaled_mean(errors, defined), slope)

    def empirical_se(self) -> Measured:
        return Measured(
            self._sd, self._sd * np.sqrt(self._log_variance_noise) / 2, self._error.count
        )

    def mse(self) -> Measured:
        value, mcse, used = self._square
        return Measured(value * self._unit**2, mcse * self._unit**2, used)

    def rmse(self) -> Measured:
        return _root(self._square, self._unit)

    def model_se(self) -> Measured:
        squares, unit = self._reported
        return _root(_scaled_mean(squares, 1.0), unit)

    def model_se_error(self) -> Measured:
        squares, _ = self._reported
        ratio = self.model_se().value / self._sd
        # In a skewed estimator, large errors and large standard errors come together.
        influence = squares.influence_times(_reciprocal(squares.value))
        influence -= self._log_variance_influence
        noise = self.groups.standard_error(influence, squares.count) / 2
        return Measured(100 * (ratio - 1), 100 * ratio * noise, squares.count)

    def coverage(self) -> Measured:
        return self._share(self._covers(self.true), self._has_truth)

    def miss_low(self) -> Measured:
        return self._share(self.upper < self.true, self._has_truth)

    def miss_high(self) -> Measured:
        return self._share(self.lower > self.true, self._has_truth)

    def bias_eliminated_coverage(self) -> Measured:
        groups = self.groups
        centre = self._origin + groups.spread(self._error.value * self._unit)
        covers = self._covers(centre)
        share, floor, used = self._share(covers)
        # The mean estimate is itself uncertain, and coverage moves with it along this slope.
        step = self._sd / 4
        shift = groups.spread(step)
        rise = groups.sum(self._covers(centre + shift)) - groups.sum(self._covers(centre - shift))
        influence = self._error.influence_times(rise / used * _reciprocal(2 * step / self._unit))
        influence += Mean(groups, covers.astype(float), self.has_interval).influence
        mcse = groups.standard_error(influence, used)
        return Measured(share, np.where((share > 0) & (share < 1), mcse, floor), used)

    def interval_width(self) -> Measured:
        unit = self._unit
        widths = (self.upper - self.lower) / self.groups.spread(unit)
        # An infinite estimate's interval would make the mean infinite, and hide all the others.
        return _scaled_mean(Mean(self.groups, widths, self.has_interval & self._succeeded), unit)

    def power(self) -> Measured:
        """A test that has no intervals has the power of its p-values."""
        return self._rejections(by_pvalue=self.is_test & (self._intervals == 0))

    def rejection_rate(self) -> Measured:
        """A group that is not a test has the power of its intervals."""
        return self._rejections(by_pvalue=self.is_test)

    def _rejections(self, *, by_pvalue: Bools | bool) -> Measured:
        tested = np.where(np.isnan(self.null), np.nan, 1)
        excluded = self._share(~self._covers(self.groups.spread(self.null)), tested)
        if not np.any(by_pvalue):
            return excluded
        count = self.groups.count(~np.isnan(self.pvalue))
        share = self.groups.sum(np.less_equal(self.pvalue, self.alpha)) / count
        return Measured(*np.where(by_pvalue, (share, share_mcse(share, count), count), excluded))

    def relative_precision(self) -> Measured:
        if self.pairing is None:
            return self._undefined()
        group, row = self.pairing
        count, influence = self._error.count, self._log_variance_influence
        ratio = np.where(group >= 0, (self._sd[group] / self._sd) ** 2, np.nan)
        shared = self.groups.sum(influence * np.where(row >= 0, influence[row], 0.0))
        own = self.groups.sum(influence * influence)
        noise = np.sqrt(np.maximum(own + own[group] - 2 * shared, 0) * count / (count - 1))
        return Measured(100 * (ratio - 1), 100 * ratio * noise, count)

    def efficiency(self) -> Measured:
        if self.bound is None:
            return self._undefined()
        ratio = (self.bound / self._sd) ** 2
        return Measured(ratio, ratio * np.sqrt(self._log_variance_noise), self._error.count)

    def failure_rate(self) -> Measured:
        count = self.groups.sizes.astype(float)
        untested = self.groups.spread(np.broadcast_to(self.is_test, len(count))) & np.isnan(
            self.pvalue
        )
        share = self.groups.sum(~self._succeeded | untested) / count
        return Measured(share, share_mcse(share, count), count)

    def bias_controlled(self) -> Measured:
        if self.control is None:
            return self._undefined()
        # The control has mean 0 over all the replicates, but not over the successes alone.
        scaled = self.control / self.groups.spread(self._unit)
        control = Mean(self.groups, scaled, np.ones(len(scaled), dtype=bool))
        count = self._error.count
        mcse = self.groups.standard_error(self._error.influence - control.influence, count)
        unit = self._unit * self._has_truth
        return Measured((self._error.value - control.value) * unit, mcse * unit, count)


def _scaled_mean(mean: Mean, factor: Floats | float) -> Measured:
    return Measured(mean.value * factor, mean.mcse * factor, mean.count)


def _root(square: Measured, unit: Floats) -> Measured:
    root = np.sqrt(square.value)
    return Measured(root * unit, square.mcse * _reciprocal(2 * root) * unit, square.used)


def _reciprocal(values: Floats) -> Floats:
    """1 / values, or 0 for a group with no spread, whose rows have no influence."""
    return np.where(values > 0, 1 / values, 0.0)
