"""A formula that could not be traced: the user's own function, and finite differences."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from mlesim.arrays import Floats, Ints
from mlesim.compiler.differences import differentiate
from mlesim.compiler.interface import BoundFormula, Derivatives, Point

#: Values per call: enough to pay for Python, and few enough that temporaries stay in the cache.
_CHUNK = 16_384


class UntracedFormula(BoundFormula):
    nonsmooth, analytic = True, False

    def __init__(
        self,
        function: Callable[..., Any],
        parameters: list[str],
        columns: Mapping[str, Floats],
        *,
        broadcasts: bool,
    ) -> None:
        self._function, self._parameters, self._broadcasts = function, parameters, broadcasts
        self._columns = {name: column.view() for name, column in columns.items()}
        for column in self._columns.values():
            column.flags.writeable = False
        self.count = max(map(len, columns.values()))
        self.n = next(iter(columns.values())).shape[1]
        self.errors = {}

    def value(self, theta: Point, rows: Ints) -> Floats:
        return self._evaluate(theta, rows, summed=True)

    def sums(self, theta: Point, units: Floats, rows: Ints, order: int = 2) -> Derivatives:
        return self._differentiate(theta, units, rows, summed=True)

    def terms(self, theta: Point, units: Floats, rows: Ints, order: int = 2) -> Derivatives:
        return self._differentiate(theta, units, rows, summed=False)

    def _differentiate(
        self, theta: Point, units: Floats, rows: Ints, *, summed: bool
    ) -> Derivatives:
        # A parameter with a value per observation is differentiated in a shift of them all.
        centre = np.array([np.zeros(len(rows)) if entry.ndim == 2 else entry for entry in theta])

        def shifted(points: Floats, index: Ints) -> Floats:
            moved = [
                entry[index] + point[:, None] if entry.ndim == 2 else point
                for entry, point in zip(theta, points, strict=True)
            ]
            return self._evaluate(moved, rows[index], summed=summed)

        return differentiate(shifted, centre, units, self.n)

    def _evaluate(self, theta: Point, rows: Ints, *, summed: bool) -> Floats:
        out = np.empty(len(rows) if summed else (len(rows), self.n))
        size = max(1, _CHUNK // self.n) if self._broadcasts else 1
        with np.errstate(all="ignore"):
            for start in range(0, len(rows), size):
                part = slice(start, start + size)
                terms = self._terms([entry[part] for entry in theta], rows[part])
                out[part] = terms.sum(axis=1) if summed else terms
        return out

    def _terms(self, theta: list[Floats], rows: Ints) -> Floats:
        """Terms for a few rows. A row on which the function raises is NaN, and spoils no other."""
        arguments = {k: v[rows] if len(v) > 1 else v for k, v in self._columns.items()}
        for name, entry in zip(self._parameters, theta, strict=True):
            arguments[name] = np.array(entry if entry.ndim == 2 else entry[:, None])
        if not self._broadcasts:
            arguments = {
                k: v[0] if k in self._columns or v.size > 1 else v[0, 0]
                for k, v in arguments.items()
            }
        try:
            values = np.asarray(self._function(**arguments), dtype=float)
            return np.ascontiguousarray(np.broadcast_to(values, (len(rows), self.n)))
        except Exception as error:
            if len(rows) > 1:
                each = [slice(k, k + 1) for k in range(len(rows))]
                return np.vstack([self._terms([e[k] for e in theta], rows[k]) for k in each])
            self.errors[int(rows[0])] = f"{type(error).__name__}: {error}"
            return np.full((1, self.n), np.nan)
