"""How an array is recorded in a row of data: a column for each of its entries."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mlesim.arrays import Bools, Floats
from mlesim.distributions.array_domains import SUM_TOLERANCE, ArrayDomain
from mlesim.distributions.domains import Domain, example_values
from mlesim.distributions.entries import entry_of, joined, split
from mlesim.distributions.reading import Column, is_table, numeric_column, place, titled_column
from mlesim.distributions.rows import ResponseFormat
from mlesim.errors import InputError


@dataclass(frozen=True)
class ArrayFormat(ResponseFormat):
    support: ArrayDomain

    @property
    def domains(self) -> dict[str, Domain]:
        return self.support.domains(self.name)

    def joined(self, columns: Mapping[str, Any]) -> Any:
        return joined(self.support.entries(self.name), columns, last=True)

    def split(self, values: Floats) -> dict[str, Floats]:
        entries = self.support.entries(self.name)
        return {name: np.ascontiguousarray(entry_of(values, at)) for name, at in entries.items()}

    def examples(self) -> dict[str, Floats]:
        return self.members(
            {k: np.roll(example_values(d), j) for j, (k, d) in enumerate(self.domains.items())}
        )

    def members(self, columns: Mapping[str, Floats]) -> dict[str, Floats]:
        """Entries that are each in their own domain, changed to meet the joint conditions too."""
        array = joined(self.support.entries(self.name), columns)
        return self.split(np.moveaxis(self.support.repaired(array, np.ones_like(array)), -1, 0))

    def _conditions(self, columns: Mapping[str, Floats]) -> list[tuple[Bools, str]]:
        """Which rows meet each joint condition, and what is wrong with the others."""
        if type(self.support) is ArrayDomain:
            return []
        array = joined(self.support.entries(self.name), columns)
        with np.errstate(all="ignore"):
            found = [
                (truth, self.support.fault(self.name, index))
                for truth, index in self.support.conditions(array)
            ]
        if self.support.implied(self.name):
            fault = "the shares must sum to 1; if they are rounded, divide them by their sum"
            found = [(np.abs(array.sum(axis=0) - 1) <= SUM_TOLERANCE, fault)]
        return found

    def contains(self, columns: Mapping[str, Floats]) -> Bools:
        each = [domain.contains(columns[name]) for name, domain in self.domains.items()]
        return np.all(each + [truth for truth, _ in self._conditions(columns)], axis=0)  # type: ignore[no-any-return]

    def why_outside(self, columns: Mapping[str, Floats]) -> str | None:
        for truth, fault in self._conditions(columns):
            if not truth.all():
                return f"{self._row(columns, int(truth.argmin()))}, but {fault}"
        return None

    def _row(self, columns: Mapping[str, Floats], row: int) -> str:
        values = [f"{columns[name].flat[row]:.7g}" for name in self.domains]
        return f"({', '.join(values if len(values) <= 10 else [*values[:9], '...'])})"

    def find(self, data: Any, unused: list[Any]) -> tuple[list[str], list[Column]]:
        names = list(self.domains)
        if not is_table(data):
            return names, self._of_array(data)
        if set(unused) == set(names):  # As simulated data name them, in any order.
            unused = names
        if len(unused) != len(names):
            raise InputError(
                f"{self.model_name} needs {len(names)} columns of observations, but the data offer "
                f"{len(unused)}: {unused}. Pass only the columns that it needs, in its order."
            )
        return unused, [titled_column(data, label) for label in unused]

    def _of_array(self, data: Any) -> list[Column]:
        try:
            array: Floats = np.ma.filled(np.ma.asarray(data, dtype=float), np.nan)
        except (TypeError, ValueError) as error:
            raise InputError(f"The sample must be an array of numbers, but: {error}") from None
        shape = self.support.shape
        if shape == (1,) and array.ndim == 1:
            array = array[:, None]
        if array.shape[1:] != shape:
            turned = " Transpose it." if array.T.shape[1:] == shape else ""
            raise InputError(
                f"{self.model_name} needs a sample of the shape (n, {', '.join(map(str, shape))}), "
                f"with a row for each observation, not {array.shape}.{turned}"
            )
        columns = split(self.name, self.support.entries(self.name), array, array.shape[:1])
        return [(values, f"The sample's entry {name}") for name, values in columns.items()]

    def complete(self, labels: list[str], written: str) -> list[str]:
        if len(labels) != len(self.domains):
            raise InputError(
                f"The formula's left side must be {len(self.domains)} columns, not {written!r}."
            )
        return labels

    def layout(self, labels: Sequence[str]) -> tuple[str, ...]:
        return tuple(self.domains)

    def read(self, labels: Sequence[str], columns: Sequence[Column]) -> dict[str, Floats]:
        pairs = zip(self.domains.items(), columns, strict=True)
        found = {name: numeric_column(*column, domain) for (name, domain), column in pairs}
        if len(lengths := {len(column) for column in found.values()}) > 1:
            raise InputError(f"The columns must be equally long, not {sorted(lengths)}.")
        if fault := self.why_outside(found):
            where = place(columns[0][0], int(self.contains(found).argmin()))
            raise InputError(f"The observation {where} is {fault}.")
        return {name: column[None] for name, column in found.items()}
