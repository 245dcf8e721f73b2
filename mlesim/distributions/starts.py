"""Call a model's `start` or `mle` function on a batch of samples."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from mlesim.arrays import Floats
from mlesim.errors import InputError


def apply_to_rows(
    function: Callable[..., Any],
    x: Floats,
    known: Mapping[str, Any],
    names: Sequence[str],
    *,
    batched: bool,
) -> Floats:
    """`function(x, **known)` for each row of x, as (names, B). What it leaves out is NaN."""
    if not batched:
        return one_at_a_time(lambda k: function(x[k].copy(), **_of_row(known, k)), len(x), names)
    with np.errstate(all="ignore"):
        return _stacked(function(_read_only(x), **known), names, x.shape[:1])


def one_at_a_time(answer_for: Callable[[int], Any], count: int, names: Sequence[str]) -> Floats:
    """The answers for `count` samples, as (names, B). NaN leaves a sample to the search."""
    out = np.full((len(names), count), np.nan)
    with np.errstate(all="ignore"):
        for row in range(count):
            try:
                answer = answer_for(row)
            except (ArithmeticError, ValueError):
                continue
            out[:, row] = _stacked(answer, names, ())
    return out


def takes_batches(
    function: Callable[..., Any], x: Floats, known: Mapping[str, Any], names: Sequence[str]
) -> bool:
    """Whether the function reduces along the last axis, tried on a few example rows."""
    singly = apply_to_rows(function, x, known, names, batched=False)
    try:
        together = apply_to_rows(function, x, known, names, batched=True)
    except Exception:
        return False
    return np.isfinite(singly).any().item() and np.allclose(
        singly, together, rtol=1e-9, atol=0, equal_nan=True
    )


def _read_only(x: Floats) -> Floats:
    view = x.view()
    view.flags.writeable = False
    return view


def _of_row(known: Mapping[str, Any], row: int) -> dict[str, Any]:
    return {k: v[row if len(v) > 1 else 0] if np.ndim(v) == 2 else v for k, v in known.items()}


def _stacked(answer: Any, names: Sequence[str], shape: tuple[int, ...]) -> Floats:
    if not isinstance(answer, Mapping):
        values = (
            answer if isinstance(answer, tuple | list) or np.ndim(answer) > len(shape) else [answer]
        )
        if len(values) != len(names):
            raise InputError(
                f"`start` and `mle` must return a dict, or one value for each of "
                f"{', '.join(names)}; this one returned {len(values)}."
            )
        answer = dict(zip(names, values, strict=True))
    if unknown := [name for name in answer if name not in names]:
        raise InputError(f"`start` or `mle` returned {unknown[0]!r}, which is not a parameter.")
    out = np.empty((len(names), *shape))
    for j, name in enumerate(names):
        out[j] = answer.get(name, np.nan)
    return out
