"""Call a user's sampler of whole data sets."""

import copy
from collections.abc import Callable
from typing import Any

from mlesim.errors import InputError


def draw_data_sets(draw: Callable[[], Any], count: int, scenario: object) -> list[Any]:
    """`count` results of `draw()`. An error names the `scenario`."""
    try:
        # Copied, in case the sampler fills the same buffer each time.
        items = [copy.deepcopy(draw()) for _ in range(count)]
    except Exception as error:
        raise InputError(f"The sampler failed at {scenario}: {error!r}.") from error
    if any(item is None for item in items):
        raise InputError("The sampler returned None; it must return one data set.")
    return items
