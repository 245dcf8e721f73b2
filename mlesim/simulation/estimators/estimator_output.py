"""Read what a user's estimator returns, in any of its forms, into arrays."""

from __future__ import annotations

import traceback
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from mlesim.arrays import Bools, Floats
from mlesim.distributions.base import Distribution
from mlesim.distributions.entries import Index, array_name, entries_of, split
from mlesim.distributions.samples import Samples
from mlesim.errors import InputError, suggest
from mlesim.inference import Fit, Status
from mlesim.inference.intervals import wald_multiplier
from mlesim.simulation.estimates import Estimates
from mlesim.simulation.estimators.conversion import allows
from mlesim.simulation.estimators.estimate import Estimate
from mlesim.simulation.estimators.fitted_objects import (
    MissingOutcomeError,
    estimate_from,
    has_converged,
    library_of,
)
from mlesim.simulation.estimators.isolation import brief
from mlesim.simulation.sources import Origin, fitted_namesakes

_STATUS_BY_LABEL = {status.label: status for status in Status}
#: The rows that are kept for each name.
_ESTIMATE, _SE, _LOWER, _UPPER, _DF, _GIVEN = range(6)
#: A p-value that is a sum of probabilities may pass 1 by this much.
_PVALUE_ROUNDING = 1e-9


class AmbiguousAxesError(Exception):
    """A batch had as many replicates as parameters, so its axes cannot be told apart."""


class OutputReader:
    """Collects what one estimator returns for `count` samples."""

    def __init__(self, origin: Origin, label: str, samples: Samples, level: float) -> None:
        self._origin, self._label, self._samples, self._level = origin, label, samples, level
        #: None for generated data, of which an estimator may report any name.
        self._model = model = origin if isinstance(origin, Distribution) else None
        self._values = {name: self._blank() for name in origin.names}
        #: What a sequence of estimates may stand for.
        self._orders = [origin.names] if model is None else [(*model.params,), (*model.declared,)]
        self._known = {*origin.names, *self._orders[-1], *(model.constants if model else ())}
        self._known |= set(map(array_name, self._known))
        self._pvalues: dict[str, Floats] = {}
        self._extras: dict[str, Floats] = {}
        self._status = np.zeros(samples.count, dtype=np.int8)
        self._messages: dict[int, str] = {}
        self._tracebacks: dict[int, str] = {}
        self._first_with: dict[str, int] = {}
        self._batched = False
        self.remarks: dict[int, str] = {}

    def _blank(self) -> Floats:
        return np.full((_GIVEN + 1, self._samples.count), np.nan)

    def raised(self, row: int, error: BaseException) -> None:
        """The traceback starts in the user's function. Errors with one message share theirs."""
        self.fail(row, Status.ERROR, f"{type(error).__name__}: {error}")
        first = self._first_with.setdefault(self._messages[row], row)
        frames = error.__traceback__ and error.__traceback__.tb_next
        self._tracebacks[row] = self._tracebacks.get(first) or "".join(
            traceback.format_exception(type(error), error, frames)
        )

    def fail(self, rows: int | slice, status: Status, message: str) -> None:
        self._status[rows] = status
        failed = [rows] if isinstance(rows, int) else range(rows.start, rows.stop)
        self._messages.update(dict.fromkeys(failed, brief(message)))

    def add(self, rows: int | slice, output: Any) -> None:
        """Record the output for one sample, or for a slice of them from a batched estimator."""
        if output is None:
            self.fail(rows, Status.ERROR, "returned None")
            return
        if isinstance(output, Fit):
            self._status[rows] = _STATUS_BY_LABEL[output.status]
            self._remark_on_namesakes(rows, output.model)
            output = Estimate(output.params, output.se, output.confint(self._level, "wald"))
        elif type(output) is not dict and (library := library_of(output)):
            output = self._from_library(rows, output, library)
            if output is None:
                return
        elif hasattr(output, "statistic") and hasattr(output, "pvalue"):
            raise InputError(
                f"The estimator {self._label} returned a test's result, which holds no estimates. "
                'Name the test, as in mlesim.Estimate(pvalue={"t": result.pvalue}).'
            )
        self._batched = not isinstance(rows, int)
        shape = () if isinstance(rows, int) else (rows.stop - rows.start,)
        detailed = isinstance(output, Estimate)
        params = output.params if detailed else output
        found = [] if params is None else self._by_row(params, shape, "estimate")
        for values, value in found:
            values[_ESTIMATE, rows], values[_GIVEN, rows] = value, 1
        if detailed:
            self._add_details(rows, shape, output)
        if not found and (not detailed or output.pvalue is None):
            wanted = f"none of {', '.join(self._origin.names)}" if self._values else "no estimate"
            raise InputError(f"The estimator {self._label} returned {wanted}, and no p-value.")

    def _remark_on_namesakes(self, rows: int | slice, fitted: Distribution) -> None:
        """Targets are set before any call, so they cannot allow for what a function fits."""
        if self._model is None:
            return
        if names := [k for k in fitted_namesakes(fitted, self._model) if k in fitted.names]:
            self.remarks[rows if isinstance(rows, int) else rows.start] = (
                f"{fitted.name} and {self._model.name} mean different things by "
                f"{', '.join(names)}; for pseudo-true targets, pass the model as the estimator"
            )

    def _from_library(self, rows: int | slice, fitted: Any, library: str) -> Estimate | None:
        if not isinstance(rows, int):
            raise InputError("A batched estimator must return arrays, not one fitted object.")
        if not has_converged(fitted):
            self.fail(rows, Status.NOT_CONVERGED, f"{library} says that it did not converge")
        try:
            return estimate_from(
                fitted, self._origin, partial(self._samples.one, rows), self._level
            )
        except MissingOutcomeError as error:
            self.fail(rows, Status.NO_MLE, str(error))
            return None

    def _add_details(self, rows: int | slice, shape: tuple[int, ...], output: Estimate) -> None:
        if output.se is not None:
            for values, value in self._by_row(output.se, shape, "standard error"):
                values[_SE, rows] = value
        if output.interval is not None:
            for values, pair in self._by_row(output.interval, (2, *shape), "interval"):
                values[_LOWER, rows], values[_UPPER, rows] = pair
        if (df := output.df) is not None:
            if not hasattr(df, "keys") and np.shape(df) in ((), shape):
                df = dict.fromkeys(self._values, df)
            for values, value in self._by_row(df, shape, "degrees of freedom"):
                values[_DF, rows] = value
        for kept, given, what in (
            (self._pvalues, output.pvalue, "pvalue"),
            (self._extras, output.extra, "extra"),
        ):
            if given is not None:
                self._keep(kept, rows, shape, given, what)

    def _keep(
        self,
        kept: dict[str, Floats],
        rows: int | slice,
        shape: tuple[int, ...],
        given: Any,
        what: str,
    ) -> None:
        if not (hasattr(given, "items") and all(isinstance(key, str) for key, _ in given.items())):
            raise InputError(
                f"The estimator {self._label} must give {what} as a dict by name, such as {what}="
                f'{{"name": 0.03}}, not {brief(repr(given))}.'
            )
        for name, value in given.items():
            if name not in kept:
                kept[name] = np.full(self._samples.count, np.nan)
            kept[name][rows] = number = self._read(value, shape, f"{what} {name!r}")
            if kept is self._pvalues and (np.abs(number - 0.5) > 0.5 + _PVALUE_ROUNDING).any():
                raise InputError(
                    f"The estimator {self._label} returned {brief(str(number))} as the p-value of "
                    f"{name!r}; it must be from 0 to 1."
                )

    def _by_row(self, values: Any, shape: tuple[int, ...], what: str) -> list[tuple[Floats, Any]]:
        """Each value, of the given shape, after the rows that are kept for its name."""
        by_name = values if type(values) is dict else self._by_name(values, shape, what)
        found = []
        for name, value in by_name.items():
            if name not in self._values:
                if isinstance(name, str) and (entries := entries_of(name, self._values)):
                    found += self._by_row(
                        self._split(name, entries, value, shape, what), shape, what
                    )
                    continue
                if name in self._known:
                    continue
                self._add_name(name, by_name)
            plain = not shape and isinstance(value, float)
            found.append((self._values[name], value if plain else self._read(value, shape, what)))
        return found

    def _split(
        self, name: str, entries: dict[str, Index], value: Any, shape: tuple[int, ...], what: str
    ) -> dict[str, Any]:
        """The entries of a whole array. A batch has its replicates on the first axis."""
        if what != "interval":
            if np.ndim(value) == 0 and (what != "estimate" or np.isnan(self._numbers(value, what))):
                return dict.fromkeys(entries, value)
            return split(name, entries, value, shape)
        # A tuple of two arrays is (lower, upper). Anything else has the pairs on its last axis.
        is_pair = type(value) is tuple and len(value) == 2 and isinstance(value[0], np.ndarray)
        ends = value if is_pair else np.moveaxis(np.atleast_1d(self._numbers(value, what)), -1, 0)
        if len(ends) != 2:
            raise InputError(
                f"The estimator {self._label} must give the interval for {name} as a pair of "
                "arrays (lower, upper), or with a (lower, upper) pair in place of each entry."
            )
        lower, upper = (split(name, entries, end, shape[1:]) for end in ends)
        return {entry: (lower[entry], upper[entry]) for entry in entries}

    def _add_name(self, name: Any, among: Mapping[Any, Any]) -> None:
        """With generated data, a name that has no truth is kept, beside one that has."""
        names = self._origin.names
        if (
            self._model
            or not isinstance(name, str)
            or (names and among.keys().isdisjoint(self._known))
        ):
            raise InputError(
                f"The estimator {self._label} returned {name!r}, which {self._origin.name} "
                f"does not have; its names are {', '.join(names)}." + suggest(name, names)
            )
        self._values[name] = self._blank()

    def _by_name(self, values: Any, shape: tuple[int, ...], what: str) -> Mapping[Any, Any]:
        if hasattr(values, "_fields") and self._known.issuperset(values._fields):
            return dict(zip(values._fields, values, strict=True))
        if hasattr(values, "columns") and self._known.intersection(values.index):
            return dict(zip(values.index, values.to_numpy(), strict=True))  # A row for each name.
        if hasattr(values, "keys"):  # A pandas object without names is a sequence.
            keys = list(values.keys())
            if isinstance(values, Mapping) or any(isinstance(key, str) for key in keys):
                return {key: values[key] for key in keys}
        order, name = self._orders[0], self._origin.name
        wholes = list(dict.fromkeys(map(array_name, order)))
        if isinstance(values, tuple | list) and len(values) == len(wholes) < len(order):
            return dict(zip(wholes, values, strict=True))
        array = self._numbers(values, what)
        array = _replicates_last(array, shape[-1]) if self._batched else array
        if array.ndim == 0 and np.isnan(array):  # A bare NaN says that the whole fit failed.
            return dict.fromkeys(order, array)
        if array.shape == shape and len(order) == 1:
            array = array[None]
        if array.shape == (0,):
            return {}
        for names in self._orders:
            if array.ndim and len(array) == len(names):
                return dict(zip(names, array, strict=True))
        example = ", ".join(f'"{key}": ...' for key in order or ["name"])
        raise InputError(
            f"The estimator {self._label} returned its {what} in the shape {array.shape}, but "
            f"{name} has {len(order)} to estimate: {', '.join(order)}. Return "
            f"one for each in that order, or a dict such as {{{example}}}. (SciPy's fit returns "
            "its shapes, then loc and scale, even those that were fixed.)"
        )

    def _read(self, value: Any, shape: tuple[int, ...], what: str) -> Floats:
        if what == "interval" and isinstance(value, list | tuple) and len(value) == 2:
            return np.array([self._read(end, shape[1:], "interval end") for end in value])
        array = self._numbers(value, what)
        if what == "interval" and len(shape) == 2:
            array = _replicates_last(array, shape[1])
        if array.squeeze().shape == tuple(length for length in shape if length != 1):
            return array.reshape(shape)
        if array.ndim == 0 and (what not in ("estimate", "interval") or np.isnan(array)):
            return np.full(shape, array)
        wanted = "a (lower, upper) pair" if what == "interval" else "one number"
        raise InputError(
            f"The estimator {self._label} returned one {what} in the shape "
            f"{array.shape}, not {shape}; it must be {wanted} for each sample."
        )

    def _numbers(self, values: Any, what: str) -> Floats:
        try:
            array = np.asarray(values)
            if array.dtype.kind in "biufO":
                return np.asarray(array, dtype=float)
        except (TypeError, ValueError):
            pass
        raise InputError(
            f"The estimator {self._label} returned {brief(repr(values))} as its {what}. Return "
            "real numbers: a dict by name, a sequence in the model's order, or mlesim.Estimate."
        )

    def finished(self) -> Estimates:
        """The estimates, with their derived quantities, Wald intervals and log-likelihoods."""
        names, count = list(self._values), self._samples.count
        values = np.array(list(self._values.values())).reshape(len(names), _GIVEN + 1, count)
        estimate, se, lower, upper, df, flags = values.transpose(1, 0, 2)
        given = flags == 1
        if both := self._extras.keys() & {*names, *self._pvalues}:
            raise InputError(
                f"The estimator {self._label} uses {min(both)!r} for an extra output, and for a "
                "parameter or a test; rename the extra one."
            )
        self._fail_non_numbers(names, estimate, given)
        success = (self._status <= Status.BOUNDARY) & (np.isfinite(estimate) | ~given).all(axis=0)
        loglik = np.full(count, np.nan)
        if (model := self._model) is not None:
            size = len(model.params)
            complete = np.flatnonzero(success & given[:size].all(axis=0))
            theta = estimate[:size].take(complete, axis=1)
            if model.derived and complete.size:
                derived = model.quantities(theta)
                estimate[:, complete] = np.where(given[:, complete], estimate[:, complete], derived)
                given[:, complete] = True
            loglik[complete] = self._loglik(model, theta, complete)
        no_interval = np.isnan(lower) & np.isnan(upper)
        multiplier = np.full(df.shape, wald_multiplier(self._level))
        with np.errstate(all="ignore"):
            multiplier[df < np.inf] = special.stdtrit(df[df < np.inf], (1 + self._level) / 2)
            lower[no_interval] = (estimate - multiplier * se)[no_interval]
            upper[no_interval] = (estimate + multiplier * se)[no_interval]
        se[se < 0] = np.nan  # Its interval has lower > upper, and covers nothing.
        named = bool(given.any() or self._pvalues)
        rows = np.flatnonzero(given.any(axis=1) | (not named))
        return Estimates(
            tuple(names[row] for row in rows),
            estimate[rows],
            se[rows],
            lower[rows],
            upper[rows],
            loglik=loglik,
            status=self._status,
            success=success,
            messages=self._messages,
            remarks=self.remarks,
            named=named,
            pvalues=self._pvalues,
            extras=self._extras,
            tracebacks=self._tracebacks,
        )

    def _fail_non_numbers(self, names: list[str], estimate: Floats, given: Bools) -> None:
        wrong = given & ~np.isfinite(estimate)
        for column in np.flatnonzero(wrong.any(axis=0) & (self._status == Status.OK)).tolist():
            row = int(wrong[:, column].argmax())
            shown = str(estimate[row, column]).replace("nan", "NaN")
            self.fail(column, Status.NOT_CONVERGED, f"returned {shown} for {names[row]}")
        # A missing p-value fails that test alone, unless the estimator reported nothing else.
        reported = given.any(axis=0) | ~np.isnan([*self._pvalues.values()]).all(axis=0)
        for column in np.flatnonzero(~reported & (self._status == Status.OK)).tolist():
            self.fail(column, Status.NOT_CONVERGED, "returned NaN as its p-value")

    def _loglik(self, model: Distribution, theta: Floats, rows: Any) -> Floats:
        """The log-likelihood at each estimate; -inf at one that the model does not allow."""
        inside = allows(model, theta)
        loglik = np.full(len(rows), -np.inf)
        if inside.any():
            allowed = np.ascontiguousarray(theta[:, inside])
            loglik[inside] = model.likelihood(self._samples).value(allowed, rows[inside])
        return loglik


def _replicates_last(array: Floats, count: int) -> Floats:
    """A batched estimator may put the replicates on any axis."""
    axes = [axis for axis, length in enumerate(array.shape) if length == count]
    if len(axes) > 1 and count > 1:
        raise AmbiguousAxesError
    return np.moveaxis(array, axes[-1], -1) if axes else array
