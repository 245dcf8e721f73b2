"""Distributions of independent rows: how their data are read, and the columns known beforehand."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from mlesim.arrays import Bools, Floats
from mlesim.distributions.base import Distribution
from mlesim.distributions.domains import Domain, example_values
from mlesim.distributions.expectations.base import Expectations
from mlesim.distributions.expectations.simulated import Simulated
from mlesim.distributions.expectations.sums import Predictor, RowSums
from mlesim.distributions.reading import (
    Column,
    column_names,
    find_column,
    is_table,
    known_values,
    numeric_column,
    titled_column,
)
from mlesim.distributions.samples import ColumnSamples, Samples
from mlesim.distributions.supports import require_possible
from mlesim.errors import InputError


@dataclass(frozen=True)
class ResponseFormat:
    """The columns that record a row's value: here one, which holds it exactly.

    A *label* is the user's name for a column, and a *layout* is the names that `Samples` has.
    """

    model_name: str
    support: Domain
    name: str = "x"

    @property
    def domains(self) -> dict[str, Domain]:
        """The columns of a true value."""
        return {self.name: self.support}

    def joined(self, columns: Mapping[str, Any]) -> Any:
        """True values as a log-density takes them, from their columns."""
        return columns[self.name]

    def split(self, values: Floats) -> dict[str, Floats]:
        return {self.name: values}

    def examples(self) -> dict[str, Floats]:
        """Five ordinary true values."""
        return {self.name: example_values(self.support)}

    def contains(self, columns: Mapping[str, Floats]) -> Bools:
        return self.support.contains(columns[self.name])

    def why_outside(self, columns: Mapping[str, Floats]) -> str | None:
        """A value whose columns are each in their domain but do not go together, and why not."""
        return None

    def find(self, data: Any, unused: list[Any]) -> tuple[list[str], list[Column]]:
        """The response's labels and values. `unused` are the columns that hold no constant."""
        if not is_table(data):
            return [self.name], [(data, "The sample")]
        if len(unused) != 1:
            raise InputError(
                f"{self.model_name} needs one column of observations, but the data offer {unused}. "
                "Pass only the columns that it needs, or choose one with column=."
            )
        return unused, [titled_column(data, unused[0])]

    def complete(self, labels: list[str], written: str) -> list[str]:
        """All of the response's labels, from those on a formula's left side."""
        if len(labels) != 1:
            raise InputError(f"The left side of the formula must be one column, not {written!r}.")
        return labels

    def labels_in(self, table: Any, labels: list[str]) -> list[str]:
        """The labels to read from this table, which may record the response in another way."""
        return labels

    def layout(self, labels: Sequence[str]) -> tuple[str, ...]:
        return (self.name,)

    def read(self, labels: Sequence[str], columns: Sequence[Column]) -> dict[str, Floats]:
        """The response validated, by its layout, as a batch of one."""
        values, title = columns[0]
        return {self.name: numeric_column(self._ranks(values), title, self.support)[None]}

    def _ranks(self, values: Any) -> Any:
        """For the outcomes 1 to k, k ordered categories of pandas stand for their ranks."""
        kind, support = getattr(values, "dtype", None), self.support
        if not getattr(kind, "ordered", False) or not support.integer:
            return values
        if (support.low, support.high) != (1, count := len(values.dtype.categories)):
            return values
        return getattr(values, "cat", values).rename_categories(range(1, count + 1))


class RowDistribution(Distribution):
    """Independent rows, each with a response and perhaps its own values of some constants."""

    support: Domain

    @property
    @abstractmethod
    def response_format(self) -> ResponseFormat:
        """The columns that hold an observation, and the values that they may take."""

    @abstractmethod
    def draw(
        self, rng: np.random.Generator, theta: Floats, replicates: int, n: int
    ) -> ColumnSamples:
        """A batch of samples of n rows. Theta is in the order of `params`."""

    @abstractmethod
    def as_exact(self, samples: Samples) -> ColumnSamples:
        """One value for each row, and the constants of its density, to guess start values from."""

    def observe(self, rng: np.random.Generator, true: ColumnSamples) -> ColumnSamples:
        """What is seen of samples from the `family`."""
        return true

    def estimated_constants(self, samples: Samples) -> dict[str, Any]:
        """Constants that a simulation needs and the model lacks, as the data suggest them."""
        return {}

    def expectations(
        self, samples: Samples, predictors: Sequence[Predictor] = ()
    ) -> Expectations | None:
        """In a regression, `predictors` take the place of its first parameters."""
        independent = self.family is self
        if independent and not self.support.shape:
            return RowSums(self, None, self.column_samples(samples), predictors)
        alike = independent and not self.row_constants
        return None if predictors else Simulated(self, samples, rows_alike=alike)

    def column_samples(self, samples: Samples) -> ColumnSamples:
        """Samples that may have come from another model, if they are columns of numbers."""
        if not isinstance(samples, ColumnSamples):
            raise InputError(f"{self.name} fits columns of numbers, not a JointModel's data.")
        return samples

    def read(self, data: Any) -> ColumnSamples:
        self.require_constants()
        unused = column_names(data) if is_table(data) else []
        sources = {name: self.fixed[name] for name in self.row_constants}
        for name, source in sources.items():
            if name in unused and not (isinstance(source, str) and source in unused):
                sources[name] = source = name  # Simulated data name a column after its constant.
            if isinstance(source, str) and is_table(data):
                label = find_column(column_names(data), source)
                unused = [other for other in unused if other != label]
        columns = self.response_format.read(*self.response_format.find(data, unused))
        rows = next(iter(columns.values())).size
        for name, source in sources.items():
            columns[name] = known_values(name, source, self.domains[name], data, rows)[None]
        require_possible(self.support, columns, data)
        return ColumnSamples(columns, frozenset(sources))

    def read_batch(self, data_sets: Sequence[Any]) -> ColumnSamples | None:
        count = len(data_sets)
        if not self.row_constants and all(getattr(d, "ndim", 0) == 1 for d in data_sets):
            joined = self.read(np.concatenate(data_sets)).columns
            return ColumnSamples({k: column.reshape(count, -1) for k, column in joined.items()})
        first, *others = (self.read(data) for data in data_sets)
        alike = all(
            other.columns.keys() == first.columns.keys()
            and all(np.array_equal(other.columns[k], first.columns[k]) for k in first.shared)
            for other in others
        )
        return first._followed_by(others) if alike else None

    def given(self, samples: Samples) -> Self:
        known = self.estimated_constants(samples)
        if self.row_constants:
            columns = self.column_samples(samples).expanded().columns
            known |= {name: columns[name][0] for name in self.row_constants if name in columns}
        return self.fix(**known) if known else self
