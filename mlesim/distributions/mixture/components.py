"""A mixture's components, and the names that their parameters have in it."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from mlesim.distributions.entries import array_name
from mlesim.distributions.expressions import UNKNOWN
from mlesim.distributions.model import Model
from mlesim.distributions.signatures import named_function, wanted_names
from mlesim.errors import InputError

WEIGHT = "weight"
_INNER_WEIGHT = re.compile(f"(sub)*{WEIGHT}")


@dataclass(frozen=True)
class Component:
    family: Model
    #: The mixture's name for each of the family's parameters, constants and derived quantities.
    names: Mapping[str, str]

    def arguments(self, theta: Mapping[str, Any]) -> dict[str, Any]:
        """The family's own, from the mixture's."""
        return {name: theta[self.names[name]] for name in self.family.domains}

    def renamed(self, own: Mapping[str, Any]) -> dict[str, Any]:
        return {self.names[name]: value for name, value in own.items()}

    def renamed_function(self, function: Callable[..., Any]) -> Callable[..., Any]:
        wanted = {name: self.names[name] for name in wanted_names(function, list(self.names))}

        def renamed(**values: Any) -> Any:
            return function(**{name: values[new] for name, new in wanted.items()})

        renamed.__dict__.update(getattr(function, "__dict__", {}))
        return named_function(renamed, list(wanted.values()))


def components_of(families: Sequence[Model]) -> list[Component]:
    """A name that several share gets the component's index, before any that it has already.

    A constant that is set alike in all of them, such as `trials`, stays one constant.
    """
    stems = [{name: _stem(name) for name in (*f.domains, *f.derived)} for f in families]
    users = Counter(stem for own in stems for stem in set(own.values()))

    def is_common(name: str) -> bool:
        owners = [f for f, own in zip(families, stems, strict=True) if name in own]
        first = owners[0].fixed.get(name, ())
        return all(
            name in f.constants and np.array_equal(f.fixed.get(name, ()), first) for f in owners
        )

    def new_name(k: int, name: str, stem: str) -> str:
        index = f"[{k}]" if users[stem] > 1 and not is_common(name) else ""
        return stem + index + name.removeprefix(array_name(name))

    return [
        Component(family, {name: new_name(k, name, stem) for name, stem in stems[k].items()})
        for k, family in enumerate(families)
    ]


def _stem(name: str) -> str:
    """Without indices. The weights of a mixture inside this one become `subweight`."""
    stem = array_name(name)
    return "sub" + stem if _INNER_WEIGHT.fullmatch(stem) else stem


def kinds_of(families: Sequence[Model]) -> list[int]:
    """For each family, the place of the first that has the same density."""
    return [next(j for j, f in enumerate(families) if _alike(f, family)) for family in families]


def _alike(one: Model, other: Model) -> bool:
    if (list(one.domains.items()), one.support) != (list(other.domains.items()), other.support):
        return False
    if one.logpdf is other.logpdf or one.expression == other.expression != UNKNOWN:
        return True
    with suppress(InputError):  # A constant that is not yet known leaves nothing to trace.
        return one.structure is not None and one.structure == other.structure
    return False
