"""Keep BLAS and OpenMP to one thread while a task runs.

The scheduler shares out the cores itself, and a sum split among threads has other last digits.
"""

import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from threadpoolctl import ThreadpoolController


class _OneThread:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders: list[int] = []
        self._limits = ExitStack()
        self._controller: Any = None
        self._modules = 0

    @contextmanager
    def held(self) -> Iterator[None]:
        with self._lock:
            # Finding the libraries takes milliseconds, and only an import can load another.
            imported = len(sys.modules) != self._modules
            if imported:
                self._controller, self._modules = ThreadpoolController(), len(sys.modules)
            if imported or not self._holders:
                self._limits.enter_context(self._controller.select(user_api="blas").limit(limits=1))
            self._holders.append(threading.get_ident())
        try:
            # Most BLAS libraries have one limit for the process. OpenMP has one for each thread.
            with self._controller.limit(limits=1):
                yield
        finally:
            with self._lock:
                self._holders.remove(threading.get_ident())
                if not self._holders:
                    self._limits.close()

    def held_here(self) -> bool:
        return threading.get_ident() in self._holders


_ONE_THREAD = _OneThread()
one_thread = _ONE_THREAD.held
inside_a_task = _ONE_THREAD.held_here
