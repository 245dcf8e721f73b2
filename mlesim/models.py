"""The built-in families by name: `mlesim.models.gamma`."""

from mlesim.distributions import FAMILIES, Model, resolve
from mlesim.errors import suggest

__all__ = ["FAMILIES", "resolve"]


def __getattr__(name: str) -> Model:
    if name not in FAMILIES:
        raise AttributeError(f"There is no family {name!r}.{suggest(name, FAMILIES)}")
    return FAMILIES[name]


def __dir__() -> list[str]:
    return [*__all__, *FAMILIES]
