"""Read what a user's estimator returns, in any of its forms, into arrays."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mlesim.arrays import Floats
from mlesim.distributions.base import Distribution
from mlesim.distributions.samples import Samples
from mlesim.errors import InputError, suggest
from mlesim.inference import Fit, Status
from mlesim.inference.intervals import wald_multiplier
from mlesim.simulation.estimates import Estimates
from mlesim.simulation.estimators.isolation import brief

_STATUS_BY_LABEL = {status.label: status for status in Status}


@dataclass(frozen=True)
class Estimate:
    """What an estimator returns when it has more to report than the estimates.

    `params` and `se` are dicts by name or sequences in the model's order, and `interval` holds
    (lower, upper) pairs in the same way. Without `interval`, Wald's is made from `se`.
    """

    params: Any
    se: Any = None
    interval: Any = None


class AmbiguousAxesError(Exception):
    """A batch had as many replicates as parameters, so its axes cannot be told apart."""


class OutputReader:
    """Collects what one estimator returns for `count` samples."""

    def __init__(self, model: Distribution, label: str, count: int, level: float) -> None:
        self._model, self._label, self._level = model, label, level
        self._row_of = {name: row for row, name in enumerate(model.names)}
        self._known = {*model.declared, *model.constants}
        self._values = np.full((4, len(model.names), count), np.nan)
        self._estimate, self._se, self._lower, self._upper = self._values
        self._given = np.zeros(self._estimate.shape, dtype=bool)
        self._status = np.zeros(count, dtype=np.int8)
        self._messages: dict[int, str] = {}
        self._batched = False
        self.remarks: dict[int, str] = {}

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
            output = Estimate(output.params, output.se, output.confint(self._level, "wald"))
        detailed = isinstance(output, Estimate)
        self._batched = not isinstance(rows, int)
        shape = () if isinstance(rows, int) else (rows.stop - rows.start,)
        for row, value in self._by_row(output.params if detailed else output, shape, "estimate"):
            self._estimate[row, rows] = value
            self._given[row, rows] = True
        if detailed and output.se is not None:
            for row, value in self._by_row(output.se, shape, "standard error"):
                self._se[row, rows] = value
        if detailed and output.interval is not None:
            for row, pair in self._by_row(output.interval, (2, *shape), "interval"):
                self._lower[row, rows], self._upper[row, rows] = pair

    def _by_row(self, values: Any, shape: tuple[int, ...], what: str) -> list[tuple[int, Any]]:
        """Each value, of the given shape, with its row among the model's names."""
        by_name = values if type(values) is dict else self._by_name(values, shape, what)
        found = []
        for name, value in by_name.items():
            if name in self._row_of:
                plain = not shape and isinstance(value, float)
                found.append(
                    (self._row_of[name], value if plain else self._read(value, shape, what))
                )
            elif name not in self._known:
                raise InputError(
                    f"The estimator {self._label} returned {name!r}, which {self._model.name} "
                    f"does not have; its names are {', '.join(self._row_of)}."
                    + suggest(name, self._row_of)
                )
        if not found and what == "estimate":
            raise InputError(
                f"The estimator {self._label} returned none of {', '.join(self._row_of)}."
            )
        return found

    def _by_name(self, values: Any, shape: tuple[int, ...], what: str) -> Mapping[Any, Any]:
        if hasattr(values, "_fields") and self._known.issuperset(values._fields):
            return dict(zip(values._fields, values, strict=True))
        if hasattr(values, "columns") and self._known.intersection(values.index):
            return dict(zip(values.index, values.to_numpy(), strict=True))  # A row for each name.
        if hasattr(values, "keys"):  # A pandas object without names is a sequence.
            keys = list(values.keys())
            if isinstance(values, Mapping) or any(isinstance(key, str) for key in keys):
                return {key: values[key] for key in keys}
        model = self._model
        array = self._numbers(values, what)
        array = _replicates_last(array, shape[-1]) if self._batched else array
        if array.ndim == 0 and np.isnan(array):  # A bare NaN says that the whole fit failed.
            return dict.fromkeys(model.params, array)
        if array.shape == shape and len(model.params) == 1:
            array = array[None]
        for names in (model.params, model.declared):
            if array.ndim and len(array) == len(names):
                return dict(zip(names, array, strict=True))
        example = ", ".join(f'"{name}": ...' for name in model.params)
        raise InputError(
            f"The estimator {self._label} returned its {what} in the shape {array.shape}, but "
            f"{model.name} has {len(model.params)} to estimate: {', '.join(model.params)}. Return "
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
            f"The estimator {self._label} returned a parameter's {what} in the shape "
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

    def finished(self, samples: Samples) -> Estimates:
        """The estimates, with their derived quantities, Wald intervals and log-likelihoods."""
        model, size = self._model, len(self._model.params)
        self._fail_non_numbers()
        success = self._status <= Status.BOUNDARY
        success &= (np.isfinite(self._estimate) | ~self._given).all(axis=0)
        complete = np.flatnonzero(success & self._given[:size].all(axis=0))
        theta = self._estimate[:size].take(complete, axis=1)
        if model.derived and complete.size:
            given = self._given[:, complete]
            derived = model.quantities(theta)
            self._estimate[:, complete] = np.where(given, self._estimate[:, complete], derived)
            self._given[:, complete] = True
        z = wald_multiplier(self._level)
        no_interval = np.isnan(self._lower) & np.isnan(self._upper)
        with np.errstate(all="ignore"):
            self._lower[no_interval] = (self._estimate - z * self._se)[no_interval]
            self._upper[no_interval] = (self._estimate + z * self._se)[no_interval]
        self._se[self._se < 0] = np.nan  # Its interval has lower > upper, and covers nothing.
        loglik = np.full(len(success), np.nan)
        loglik[complete] = self._loglik(samples, theta, complete)
        reported = self._given.any(axis=1)
        names = tuple(model.names[row] for row in np.flatnonzero(reported))
        estimate, se, lower, upper = self._values[:, reported] if names else self._values
        found = Estimates(
            names or model.names, estimate, se, lower, upper, loglik, self._status, success
        )
        return replace(found, messages=self._messages, remarks=self.remarks, named=bool(names))

    def _fail_non_numbers(self) -> None:
        wrong = self._given & ~np.isfinite(self._estimate)
        for column in np.flatnonzero(wrong.any(axis=0) & (self._status == Status.OK)).tolist():
            row = int(wrong[:, column].argmax())
            shown = str(self._estimate[row, column]).replace("nan", "NaN")
            self.fail(
                column, Status.NOT_CONVERGED, f"returned {shown} for {self._model.names[row]}"
            )

    def _loglik(self, samples: Samples, theta: Floats, rows: Any) -> Floats:
        """The log-likelihood at each estimate; -inf at one that the model does not allow."""
        inside = np.ones(len(rows), dtype=bool)
        for domain, values in zip(self._model.params.values(), theta, strict=True):
            inside &= domain.circular | domain.contains(values)
        loglik = np.full(len(rows), -np.inf)
        if inside.any():
            allowed = np.ascontiguousarray(theta[:, inside])
            loglik[inside] = self._model.likelihood(samples).value(allowed, rows[inside])
        return loglik


def _replicates_last(array: Floats, count: int) -> Floats:
    """A batched estimator may put the replicates on any axis."""
    axes = [axis for axis, length in enumerate(array.shape) if length == count]
    if len(axes) > 1 and count > 1:
        raise AmbiguousAxesError
    return np.moveaxis(array, axes[-1], -1) if axes else array
