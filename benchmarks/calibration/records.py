"""The form of a case. A module of cases has a dict of these records, by name."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

Theta = dict[str, float]


@dataclass(frozen=True)
class ModelCase:
    """A correct, identified model, on which the built-in MLE is verified."""

    model: Any
    thetas: list[Theta]
    #: The properties that truly fail, each with the reason that theory gives.
    violated: Mapping[str, str] = field(default_factory=dict)


def thetas(names: str, *rows: tuple[float, ...]) -> list[Theta]:
    return [dict(zip(names.split(), row, strict=True)) for row in rows]
