"""Refuse drawn series that have left their support or exploded, and say which."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from mlesim.arrays import Floats
from mlesim.distributions.domains import Domain
from mlesim.errors import InputError

#: A series that has grown by this factor has exploded. Soon its noise is lost in rounding, and a
#: count overflows at 9e18. The first and the last few values are compared, since one may be wild.
_EXPLODED, _FEW = 1e12, 8
#: Squares of larger values overflow, and no likelihood could be computed.
_LARGEST = 1e150


def validated(series: Floats, support: Domain, theta: Mapping[str, float]) -> Floats:
    """`series`, (replicates, n), with any value that has rounded onto an open edge moved inside."""
    closed = replace(support, closed_low=support.low > -np.inf, closed_high=support.high < np.inf)
    ends = np.array([series.min(), series.max()])
    if closed.contains(series if support.discrete else ends).all() and max(abs(ends)) < _LARGEST:
        _refuse_explosions(series, _FEW, theta)
        return series if support.contains(ends).all() else np.clip(series, *support.extremes)
    step, row = np.argwhere(~(closed.contains(series) & (np.abs(series) < _LARGEST)).T)[0]
    _refuse_explosions(series[row, None, :step], 1, theta)
    if abs(bad := series[row, step]) < _LARGEST:
        raise InputError(
            f"The sampler drew {bad:g} at {theta}, which is outside the support {support}. "
            "Mend `sample`, or declare the right `support`."
        )
    raise InputError(
        f"The sampler cannot draw value {step + 1:,} of a series at {theta}: the state gives it an "
        "impossible argument, such as a negative or infinite variance. If the model does not exist "
        "at this theta, say so with `restrict`."
    )


def _refuse_explosions(series: Floats, last: int, theta: Mapping[str, float]) -> None:
    if series.shape[1] < 2:
        return
    first = np.abs(series[:, : min(_FEW, series.shape[1] // 2)]).max(axis=1)
    reached = np.abs(series[:, -last:]).min(axis=1)
    if (exploded := reached > _EXPLODED * np.where(first > 0, first, 1)).any():
        raise InputError(
            f"The series explodes at {theta}: it grows to {reached[exploded][0]:.3g} within "
            f"{series.shape[1]:,} values, where floating point can no longer follow it. Choose a "
            "theta at which it is stable, or a smaller n."
        )
