"""The names of an array's entries, `loc[0]` or `cov[0,1]`, and the way between the two forms."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from mlesim.compiler import stacked
from mlesim.errors import InputError

Index = tuple[int, ...]

_SUBSCRIPTS = re.compile(r"(\[\d+(,\d+)*\])+")
#: The two halves of a symmetric matrix may differ by this share, as in single precision.
_ASYMMETRY = 1e-6


def entry_name(name: str, index: Index) -> str:
    return f"{name}[{','.join(map(str, index))}]"


def entries_of(name: str, names: Iterable[str]) -> dict[str, Index]:
    """Those of `names` that are entries of the array `name`, each with its index."""
    return {
        entry: tuple(map(int, re.findall(r"\d+", entry[len(name) :])))
        for entry in names
        if entry.startswith(name) and _SUBSCRIPTS.fullmatch(entry, len(name))
    }


def array_name(entry: str) -> str:
    """`cov` for `cov[0,1]`. Any other name stays as it is."""
    match = re.search(_SUBSCRIPTS.pattern + "$", entry)
    return entry[: match.start()] if match else entry


def transposed_name(entry: object) -> str:
    """`cov[0,1]` for `cov[1,0]`."""
    return re.sub(r"\[(\d+),(\d+)\]$", r"[\2,\1]", str(entry))


def shape_of(entries: Mapping[str, Index]) -> Index:
    return tuple(max(axis) + 1 for axis in zip(*entries.values(), strict=False))


def _mirrored(index: Index) -> Index:
    return (*index[:-2], *index[-2:][::-1])


def joined(entries: Mapping[str, Index], values: Mapping[str, Any], *, last: bool = False) -> Any:
    """The array of these entries, whose axes come before their own, or `last`.

    A matrix with only one triangle is symmetric. Any other gap holds NaN.
    """
    at, shape = {index: values[entry] for entry, index in entries.items()}, shape_of(entries)
    items = [at.get(index, at.get(_mirrored(index), np.nan)) for index in np.ndindex(shape)]
    return stacked(items, shape, last=last)


def split(name: str, entries: Mapping[str, Index], value: Any, batch: Index = ()) -> dict[str, Any]:
    """The entries of a user's array, or of a batch of them on its first axes."""
    shape = (*batch, *shape_of(entries))
    try:
        array = np.asarray(value, dtype=float)
    except (TypeError, ValueError):
        array = None
    if array is None or array.shape != shape:
        found = repr(value) if array is None or not array.ndim else f"the shape {array.shape}"
        raise InputError(
            f"{name} must be an array of numbers with the shape {shape}, for "
            f"{_listed(list(entries))}, not {found}."
        )
    own = set(entries.values())
    for index in own:
        if (other := _mirrored(index)) not in own and other < shape[len(batch) :]:
            _require_symmetry(name, array, index, other)
    return {entry: entry_of(array, index)[()] for entry, index in entries.items()}


def entry_of(arrays: Any, index: Index) -> Any:
    """That entry of each array in a batch."""
    return arrays[..., *index]


def _require_symmetry(name: str, array: Any, index: Index, other: Index) -> None:
    above, below = array[..., *index], array[..., *other]
    variances = [array[..., *index[:-2], k, k] for k in index[-2:]]
    with np.errstate(all="ignore"):
        differs = np.abs(above - below) > _ASYMMETRY * np.sqrt(np.abs(variances[0] * variances[1]))
    if differs.any():
        first = int(np.argmax(differs))
        raise InputError(
            f"{name} must be symmetric, but {entry_name(name, index)} = {above.flat[first]:g} and "
            f"{entry_name(name, other)} = {below.flat[first]:g}"
            + (f" at position {first}." if above.ndim else ".")
        )


def _listed(names: list[str]) -> str:
    return ", ".join(names if len(names) <= 4 else [*names[:2], "...", names[-1]])


def whole_arrays(values: Mapping[str, Any]) -> dict[str, Any]:
    """`values`, with the entries of each array joined."""
    whole: dict[str, Any] = {}
    for key, value in values.items():
        name = array_name(key)
        if name == key or not name.isidentifier():  # A formula's `C(group)[2]` is no array.
            whole[key] = value
        elif name not in whole:
            whole[name] = joined(entries_of(name, values), values)
    return whole


def split_arrays(
    values: Mapping[str, Any], names: Iterable[str], batch: Index = ()
) -> dict[str, Any]:
    """`values`, with each whole array replaced by its entries among `names`."""
    names = list(names)
    found: dict[str, Any] = {}
    for key, value in values.items():
        entries = entries_of(key, names) if isinstance(key, str) and key not in names else {}
        parts = split(key, entries, value, batch) if entries else {key: value}
        if twice := found.keys() & parts.keys():
            raise InputError(f"{min(twice)} is given twice: by itself, and in a whole array.")
        found |= parts
    return found
