"""What a user's estimator may return."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Estimate:
    """What an estimator returns when it has more to report than the estimates.

    `params` and `se` are dicts by name or sequences in the model's order, and `interval` holds
    (lower, upper) pairs in the same way. Without `interval`, Wald's is made from `se`, with the t
    distribution if `df`, one number or one for each name, gives its degrees of freedom.

    `pvalue` is a dict by the test's name, and `params` may then be empty. `extra` is a dict of
    other numbers to keep, such as the iterations or the share of events.
    """

    params: Any = field(default_factory=dict)
    se: Any = None
    interval: Any = None
    df: Any = None
    pvalue: Mapping[str, Any] | None = None
    extra: Mapping[str, Any] | None = None
