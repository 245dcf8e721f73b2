"""The built-in families by name: `mlesim.models.gamma`, or `mlesim.models.dirichlet(3)`."""

from typing import Any

from mlesim.distributions import FAMILIES, resolve
from mlesim.distributions.families import SIZED_FAMILIES
from mlesim.errors import suggest

__all__ = ["FAMILIES", "SIZED_FAMILIES", "resolve"]


def __getattr__(name: str) -> Any:
    known = {**FAMILIES, **SIZED_FAMILIES}
    if name not in known:
        raise AttributeError(f"There is no family {name!r}.{suggest(name, known)}")
    return known[name]


def __dir__() -> list[str]:
    return [*__all__, *FAMILIES, *SIZED_FAMILIES]
