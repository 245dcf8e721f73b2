"""Sample summaries along the last axis that neither overflow nor underflow."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mlesim.arrays import Floats


def mean(x: Floats) -> Any:
    plain = x.mean(axis=-1)
    if np.isfinite(plain).all():
        return plain
    return np.where(np.isfinite(plain), plain, (x / x.shape[-1]).sum(axis=-1))


def mean_and_sd(x: Floats) -> tuple[Any, Any]:
    """The standard deviation has the divisor n, and is exactly 0 for equal values."""
    deviations = x - x[..., :1]
    offset = mean(deviations)
    deviations -= offset[..., None]
    sd = np.sqrt(np.square(deviations, out=deviations).mean(axis=-1))
    centre = x[..., 0] + offset
    in_range = (sd > 1e-140) & (sd < 1e140)
    if not in_range.all():
        deviations = x - centre[..., None]
        largest = np.maximum(np.abs(deviations).max(axis=-1), np.finfo(float).tiny)
        rescaled = np.sqrt(np.square(deviations / largest[..., None]).mean(axis=-1))
        sd = np.where(in_range, sd, largest * rescaled)
    return centre, sd


def quantiles(x: Floats, levels: Sequence[float]) -> list[Floats]:
    """The nearest order statistics."""
    ordered = np.sort(x)
    return [ordered[..., round(level * (x.shape[-1] - 1))] for level in levels]
