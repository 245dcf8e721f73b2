"""Rows whose values are recorded exactly, whether they are independent or form a series."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np

from mlesim.arrays import Bools, Floats
from mlesim.distributions.array_domains import ArrayDomain
from mlesim.distributions.multivariate.data import ArrayFormat
from mlesim.distributions.rows import ResponseFormat, RowDistribution
from mlesim.distributions.samples import ColumnSamples, Samples, spread_rows
from mlesim.distributions.signatures import wanted_names
from mlesim.distributions.starts import apply_to_rows, takes_batches
from mlesim.errors import InputError


class ExactRows(RowDistribution):
    #: The name of the observations' column in simulated data.
    response = "x"

    @property
    def response_format(self) -> ResponseFormat:
        if isinstance(self.support, ArrayDomain):
            return ArrayFormat(self.name, self.support, self.response)
        return ResponseFormat(self.name, self.support, self.response)

    def known_columns(self, n: int) -> dict[str, Floats]:
        """The row constants, repeated in turn to fill n rows: each (1, n)."""
        for name in self.row_constants:
            if isinstance(column := self.fixed[name], str):
                raise InputError(
                    f"{name} comes from the column {column!r}, so simulating needs its values: "
                    f"use model.fix({name}=frame[{column!r}]), or the `.model` of a fit."
                )
        columns = {name: np.asarray(self.fixed[name]) for name in self.row_constants}
        return {name: self._filling(values, n)[None] for name, values in columns.items()}

    def _filling(self, values: Floats, n: int) -> Floats:
        return values[spread_rows(len(values), n)]

    def columns(self, samples: Samples) -> dict[str, Floats]:
        """The response, and the constants that vary by row: the samples' own, or else ours."""
        samples = self.column_samples(samples)
        own = {k: samples.columns[k] for k in self.row_constants if k in samples.columns}
        if len(own) < len(self.row_constants):
            own = self.known_columns(samples.n) | own
        names = self.response_format.domains
        if (samples.response_size or 1) != len(names):
            raise InputError(
                f"{self.name} fits observations of {len(names)} entries, but these have "
                f"{samples.response_size or 1}."
            )
        return dict(zip(names, samples.columns.values(), strict=False)) | own

    def as_exact(self, samples: Samples) -> ColumnSamples:
        return ColumnSamples(self.columns(samples), weights=samples.weights)

    def admits(self, samples: Samples) -> Bools:
        return cast(Bools, self.response_format.contains(self.columns(samples)).all(axis=1))

    def _evaluate(self, function: Callable[..., Any], samples: Samples) -> Floats:
        columns, names = self.columns(samples), list(self.declared)
        wanted = wanted_names(function, list(self.fixed), skip=1)
        known: dict[str, Any] = {name: columns.get(name, self.fixed.get(name)) for name in wanted}

        def is_batched() -> bool:
            x = np.random.default_rng(0).choice(layout.joined(layout.examples()), size=(4, 9))
            few = {k: np.resize(v, (4, 9)) if np.ndim(v) else v for k, v in known.items()}
            return takes_batches(flat, x, few, names)

        layout, flat = (
            self.response_format,
            self.giving_entries(function, 1 + len(self.support.shape)),
        )
        batched = self.by_structure(("batched", function), is_batched)
        return apply_to_rows(flat, layout.joined(columns), known, names, batched=batched)
