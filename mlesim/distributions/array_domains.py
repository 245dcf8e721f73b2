"""Domains of arrays. Each is a scalar domain for every entry, and conditions on them together."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from itertools import pairwise
from numbers import Integral
from typing import Any

import numpy as np
from scipy import special

from mlesim.arrays import Floats
from mlesim.compiler.special import snapped_to_zero
from mlesim.distributions.domains import Domain, positive, real, require_domain, unit
from mlesim.distributions.entries import Index, entry_name
from mlesim.distributions.signatures import named_function
from mlesim.errors import InputError

#: A search holds a Hessian for each sample, and each entry of a parameter is a row of it.
MOST_ENTRIES = 1000
#: Shares may miss 1 by this much, as they do in single precision or with seven digits typed.
SUM_TOLERANCE = 1e-6
#: The share of a variance that the others must leave unexplained: 500 times its rounding error.
_LEAST_PIVOT = 1e-13
#: The rounding error of a sum of up to MOST_ENTRIES shares, by which it may pass 1.
_SUM_ROUNDING = 1e-14
#: A start that breaks a condition is put this share of the way inside it.
_INSET = 0.1


@dataclass(frozen=True, repr=False, kw_only=True)
class ArrayDomain(Domain):
    """A vector whose entries are free. Its fields as a `Domain` are those of any entry."""

    size: int

    @property
    def shape(self) -> Index:
        return (self.size,)

    @property
    def each(self) -> Domain:
        return Domain(*(getattr(self, name) for name in Domain.__dataclass_fields__))

    def entries(self, name: str) -> dict[str, Index]:
        return {entry_name(name, index): index for index in np.ndindex(self.shape)}

    def domains(self, name: str) -> dict[str, Domain]:
        """Of every entry. Their centres are together a member."""
        return dict.fromkeys(self.entries(name), self.each)

    def implied(self, name: str) -> dict[str, Callable[..., Any]]:
        """The entries that follow from the others, as functions of those by name."""
        return {}

    def conditions(self, array: Any) -> list[tuple[Any, Index]]:
        """Truth values that a member has, each with the entry to blame. Entries may be batches."""
        return []

    def fault(self, name: str, index: Index) -> str:
        """What is wrong if the condition on this entry fails."""
        raise NotImplementedError

    def repaired(self, array: Floats, lengths: Floats) -> Floats:
        """Members near a batch of arrays whose entries are in their own domains."""
        return array

    @property
    def free_size(self) -> int:
        return len(self.entries("")) - len(self.implied(""))

    def from_free(self, free: Floats) -> tuple[Floats, Floats]:
        """The members at these points of all space, (free_size, M), and the log of the Jacobian."""
        each = Domain(-math.pi, math.pi) if self.circular else self.each
        array = each.move(each.centre, free)
        return array, np.log(each.unit(array)).sum(axis=0)

    def __str__(self) -> str:
        return f"vectors of {self.size} entries in {self.each}"

    def __repr__(self) -> str:
        each = "" if self.each == real else f", {self.each!r}"
        return f"mlesim.vector({self.size}{each})"


@dataclass(frozen=True, repr=False, kw_only=True)
class Simplex(ArrayDomain):
    def domains(self, name: str) -> dict[str, Domain]:
        return dict.fromkeys(self.entries(name), replace(self.each, typical=1 / self.size))

    def implied(self, name: str) -> dict[str, Callable[..., Any]]:
        *others, last = self.entries(name)

        def remainder(**values: Any) -> Any:
            rest = 1 - reduce(np.add, [values[entry] for entry in others])
            return rest if len(others) == 1 else snapped_to_zero(rest, _SUM_ROUNDING)

        return {last: named_function(remainder, others)}

    def conditions(self, array: Any) -> list[tuple[Any, Index]]:
        return [(array[-1] >= 0, (self.size - 1,))] if self.size > 2 else []

    def fault(self, name: str, index: Index) -> str:
        return (
            f"the entries of {name} must sum to 1, and {entry_name(name, index)} would be negative"
        )

    def repaired(self, array: Floats, lengths: Floats) -> Floats:
        shares = np.concatenate([array[:-1], _INSET * array[:-1].mean(axis=0, keepdims=True)])
        return shares / reduce(np.add, shares)  # type: ignore[no-any-return]

    def from_free(self, free: Floats) -> tuple[Floats, Floats]:
        logs = special.log_softmax(np.vstack([free, np.zeros_like(free[0])]), axis=0)
        return np.exp(logs), logs.sum(axis=0)

    def __str__(self) -> str:
        return f"{self.size} shares that sum to 1"

    def __repr__(self) -> str:
        return f"mlesim.simplex({self.size})"


@dataclass(frozen=True, repr=False, kw_only=True)
class Ordered(ArrayDomain):
    def domains(self, name: str) -> dict[str, Domain]:
        middle = (self.size - 1) / 2
        return {e: replace(real, typical=j - middle) for e, (j,) in self.entries(name).items()}

    def conditions(self, array: Any) -> list[tuple[Any, Index]]:
        return [(low < high, (j + 1,)) for j, (low, high) in enumerate(pairwise(array))]

    def fault(self, name: str, index: Index) -> str:
        before = entry_name(name, (index[0] - 1,))
        return f"{name} must rise, and {entry_name(name, index)} is not above {before}"

    def repaired(self, array: Floats, lengths: Floats) -> Floats:
        places = np.arange(self.size)[:, None] - (self.size - 1) / 2
        return np.sort(array, axis=0) + _INSET * places * lengths.min(axis=0)  # type: ignore[no-any-return]

    def from_free(self, free: Floats) -> tuple[Floats, Floats]:
        return np.cumsum(np.vstack([free[0], np.exp(free[1:])]), axis=0), free[1:].sum(axis=0)

    def __str__(self) -> str:
        return f"{self.size} rising numbers"

    def __repr__(self) -> str:
        return f"mlesim.ordered({self.size})"


@dataclass(frozen=True, repr=False, kw_only=True)
class Covariance(ArrayDomain):
    @property
    def shape(self) -> Index:
        return (self.size, self.size)

    def entries(self, name: str) -> dict[str, Index]:
        return {e: (i, j) for e, (i, j) in super().entries(name).items() if i <= j}

    def domains(self, name: str) -> dict[str, Domain]:
        return {e: positive if i == j else real for e, (i, j) in self.entries(name).items()}

    def conditions(self, array: Any) -> list[tuple[Any, Index]]:
        # Gaussian elimination. As shares of the variances, its pivots are free of units.
        rows = [list(row) for row in array]
        found: list[tuple[Any, tuple[int, ...]]] = []
        for k in range(self.size - 1):
            for i in range(k + 1, self.size):
                factor = rows[k][i] / rows[k][k]
                for j in range(i, self.size):
                    rows[i][j] = rows[i][j] - factor * rows[k][j]
            found.append((rows[k + 1][k + 1] / array[k + 1][k + 1] > _LEAST_PIVOT, (k + 1, k + 1)))
        return found

    def fault(self, name: str, index: Index) -> str:
        return (
            f"{name} must be positive definite, and {entry_name(name, index)} is too small for "
            f"its covariances, such as {entry_name(name, (index[0] - 1, index[0]))}"
        )

    def repaired(self, array: Floats, lengths: Floats) -> Floats:
        """With the correlations shrunk until no row of them can outweigh its diagonal."""
        spreads = np.sqrt(np.diagonal(array).T)
        totals = reduce(np.add, np.abs(array) / spreads / spreads[:, None]).max(axis=0) - 1
        factor = (1 - _INSET) / np.maximum(totals, 1)
        return np.where(np.eye(self.size, dtype=bool)[..., None], array, array * factor)

    def from_free(self, free: Floats) -> tuple[Floats, Floats]:
        """As L L', where each row of L is a scale times (free numbers, 1)."""
        size, scales = self.size, free[: self.size]
        lower = np.zeros((size, size, free.shape[1]))
        lower[np.tril_indices(size, -1)], lower[range(size), range(size)] = free[size:], 1
        lower *= np.exp(scales)[:, None]
        array = (lower[:, None] * lower).sum(axis=2)
        return array, size * math.log(2) + (size + 1) * scales.sum(axis=0)

    def __str__(self) -> str:
        return f"positive definite {self.size} by {self.size} matrices"

    def __repr__(self) -> str:
        return f"mlesim.covariance({self.size})"


def _size(function: str, size: object, least: int, most: int = MOST_ENTRIES) -> int:
    if isinstance(size, bool) or not isinstance(size, Integral) or not least <= int(size) <= most:
        raise InputError(f"{function} needs a whole number from {least} to {most}, not {size!r}.")
    return int(size)


def _fields(each: Domain) -> dict[str, Any]:
    return {name: getattr(each, name) for name in Domain.__dataclass_fields__}


def vector(d: int, each: Domain = real) -> ArrayDomain:
    """Vectors of `d` entries, each in the domain `each`: for a parameter, or as the support.

    The entries of a parameter `loc` are named `loc[0]`, `loc[1]` and so on.
    """
    if require_domain("vector", each).shape:
        raise InputError(f"The entries of a vector must be numbers, not {each}.")
    return ArrayDomain(size=_size("vector", d, 1), **_fields(each))


def simplex(k: int) -> ArrayDomain:
    """`k` shares that sum to 1. As a parameter, its last entry is derived from the others."""
    return Simplex(size=_size("simplex", k, 2), **_fields(unit))


def ordered(k: int) -> ArrayDomain:
    """`k` numbers, each above the one before."""
    return Ordered(size=_size("ordered", k, 1))


def covariance(d: int) -> ArrayDomain:
    """Symmetric, positive definite `d` by `d` matrices. Their entries are the upper triangle."""
    return Covariance(size=_size("covariance", d, 1, math.isqrt(2 * MOST_ENTRIES)))


def arrays_among(domains: Mapping[str, Domain]) -> dict[str, ArrayDomain]:
    return {name: domain for name, domain in domains.items() if isinstance(domain, ArrayDomain)}
