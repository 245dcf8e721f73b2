"""Keep what is costly to work out about a model, such as its compiled likelihood."""

import copy
from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import Any, Self, TypeVar, cast

T = TypeVar("T")


class Cached:
    #: Results that a prepared model keeps for the length of one public call.
    _memo: dict[Hashable, Any] | None = None

    @property
    def structure(self) -> Hashable | None:
        """A key shared by models with the same likelihood function, where that can be known."""
        return None

    def prepared(self) -> Self:
        """The model, traced at most once from here on.

        A user's function may read variables that change between calls, so each public call
        prepares the model afresh.
        """
        if self._memo is not None:
            return self
        model = copy.copy(self)
        model._memo = {}
        return model

    def remembered(self, key: Hashable, compute: Callable[[], T]) -> T:
        """`compute()`, which a prepared model runs only once for each key."""
        if self._memo is None:
            return compute()
        if key not in self._memo:
            self._memo[key] = compute()
        return cast(T, self._memo[key])

    def by_structure(self, key: Hashable, compute: Callable[[], T]) -> T:
        """`compute()`, kept across calls for all models with the same `structure`."""
        structure = self.structure
        if structure is None:
            return self.remembered(key, compute)
        shared = self.remembered("shared", lambda: _shared_results(structure))
        if key not in shared:
            shared[key] = compute()
        return cast(T, shared[key])

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_memo": None if self._memo is None else {}}


@lru_cache(maxsize=256)
def _shared_results(structure: Hashable) -> dict[Hashable, Any]:
    return {}
