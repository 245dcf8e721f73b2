"""Users' functions of whole arrays, called with the entries that a model holds."""

from collections.abc import Callable, Mapping
from typing import Any

from mlesim.distributions.array_domains import arrays_among
from mlesim.distributions.domains import Domain
from mlesim.distributions.entries import array_name, entries_of, joined
from mlesim.distributions.signatures import call_with, named_function, wanted_names


def with_arrays_joined(function: Any, arguments: Mapping[str, Domain]) -> Any:
    """A function of all the `arguments`, as one that takes each array whole or by its entries."""
    arrays = [(k, d.entries(k), d.implied(k)) for k, d in arrays_among(arguments).items()]
    if function is None or not arrays:
        return function

    def flat(*leading: Any, **values: Any) -> Any:
        for name, entries, implied in arrays:
            if name not in values:
                values |= {entry: call_with(rule, values) for entry, rule in implied.items()}
                values[name] = joined(entries, {entry: values.pop(entry) for entry in entries})
        return function(*leading, **values)

    return flat


def taking_entries(function: Callable[..., Any], known: list[str]) -> Callable[..., Any]:
    """A function of the `known` names that it asks for, where it may ask for whole arrays."""
    whole = [name for name in dict.fromkeys(map(array_name, known)) if name not in known]
    wanted = wanted_names(function, [*known, *whole])
    arrays = {name: entries_of(name, known) for name in wanted if name in whole}
    if not arrays:
        return function

    def flat(**values: Any) -> Any:
        return function(
            **{k: joined(arrays[k], values) if k in arrays else values[k] for k in wanted}
        )

    names = [entry for name in wanted for entry in arrays.get(name, [name])]
    return named_function(flat, list(dict.fromkeys(names)), takes_arrays=True)
