"""How the benchmarks time their work."""

import time
import timeit
from collections.abc import Callable
from typing import Any


def seconds(action: Callable[[], Any]) -> float:
    """The CPU time of the best of five runs, since other work on the machine only adds to it."""
    return min(timeit.repeat(action, timer=time.process_time, number=1, repeat=5))
