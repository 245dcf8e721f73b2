"""Refuse drawn series that have left their support or exploded, and say which."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from mlesim.arrays import Floats
from mlesim.distributions.domains import Domain
from mlesim.errors import InputError

#: A series that has grown by this factor has exploded. Counts are the first to overflow, at 9e18.
_EXPLODED = 1e12
#: Squares of larger values overflow, and no likelihood could be computed.
_LARGEST = 1e150


def validated(series: Floats, support: Domain, theta: Mapping[str, float]) -> Floats:
    """`series`, (replicates, n), with any value that has rounded onto an open edge moved inside."""
    closed = replace(support, closed_low=support.low > -np.inf, closed_high=support.high < np.inf)
    ends = np.array([series.min(), series.max()])
    if closed.contains(series if support.discrete else ends).all() and max(abs(ends)) < _LARGEST:
        return series if support.contains(ends).all() else np.clip(series, *support.extremes)
    step, row = np.argwhere(~(closed.contains(series) & (np.abs(series) < _LARGEST)).T)[0]
    bad, sizes = series[row, step], np.abs(series[row, : step + 1])
    if np.nanmax(sizes, initial=0) > _EXPLODED * np.fmax(sizes[0], 1) and step:
        raise InputError(
            f"The series explodes at {theta}: after {step:,} values it has grown to "
            f"{sizes[:-1].max():.3g}, and is about to overflow. Choose a theta at which it is "
            "stable, or a smaller n."
        )
    if abs(bad) < _LARGEST:
        raise InputError(
            f"The sampler drew {bad:g} at {theta}, which is outside the support {support}. "
            "Mend `sample`, or declare the right `support`."
        )
    raise InputError(
        f"The sampler cannot draw value {step + 1:,} of a series at {theta}: the state gives it an "
        "impossible argument, such as a negative or infinite variance. If the model does not exist "
        "at this theta, say so with `restrict`."
    )
