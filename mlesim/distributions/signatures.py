"""Call a user's functions with the names that they ask for."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from mlesim.arrays import Floats
from mlesim.errors import InputError


def wanted_names(function: Callable[..., Any], known: list[str], skip: int = 0) -> list[str]:
    """The names that a user's function asks for, after its first `skip` arguments."""
    if hasattr(function, "wanted"):
        return list(function.wanted)
    parameters = list(inspect.signature(function).parameters.values())[skip:]
    named = [p for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]
    wanted = [p.name for p in named if p.default is p.empty or p.name in known]
    if any(p.kind is p.VAR_KEYWORD for p in parameters):
        wanted += [name for name in known if name not in wanted]
    return wanted


def named_function(
    function: Callable[..., Any], names: Sequence[str], *, takes_arrays: bool = False
) -> Callable[..., Any]:
    """A function of `**values`, marked as asking for these names, which need not be identifiers.

    It `takes_arrays` if it passes them on to a user's function, joined into vectors or matrices.
    """
    vars(function).update(wanted=tuple(names), takes_arrays=takes_arrays)
    return function


def in_terms_of(
    function: Callable[..., Any], derived: Mapping[str, Callable[..., Any]], names: list[str]
) -> Callable[..., Any]:
    """A function of `names` and of quantities `derived` from them, as one of `names` alone."""
    wanted, order = wanted_names(function, [*names, *derived]), list(derived)
    inner = {
        name: in_terms_of(derived[name], {k: derived[k] for k in order[: order.index(name)]}, names)
        for name in wanted
        if name in derived
    }
    needs = {name: wanted_names(inner[name], []) if name in inner else [name] for name in wanted}

    def direct(**values: Any) -> Any:
        found = {k: f(**{name: values[name] for name in needs[k]}) for k, f in inner.items()}
        return function(**{k: found[k] if k in found else values[k] for k in wanted})

    return named_function(
        direct,
        list(dict.fromkeys(name for part in needs.values() for name in part)),
        takes_arrays=any(getattr(f, "takes_arrays", False) for f in (function, *inner.values())),
    )


def call_with(function: Callable[..., Any], values: Mapping[str, Any]) -> Any:
    return function(**{name: values[name] for name in wanted_names(function, list(values))})


def derived_values(
    name: str, function: Callable[..., Any], arguments: dict[str, Any], shape: tuple[int, ...]
) -> Floats:
    def at(index: tuple[int, ...]) -> float:
        scalars = {k: v[index] if np.shape(v) == shape else v for k, v in arguments.items()}
        try:
            return float(function(**scalars))
        except (ArithmeticError, ValueError):
            return np.nan
        except Exception as error:
            raise InputError(f"The function for {name} failed: {error!r}.") from error

    with np.errstate(all="ignore"):
        try:
            values = np.array(function(**arguments), dtype=float)
            if values.shape == shape and (not values.size or _agrees(function, values, at)):
                return values
        except Exception:  # It takes only scalars, as with math.log or an `if`.
            pass
        return np.reshape([at(index) for index in np.ndindex(shape)], shape)


def _agrees(function: Any, values: Floats, at: Callable[[tuple[int, ...]], float]) -> bool:
    """A function of whole arrays may have mistaken the batch's axis for one of theirs."""
    if not getattr(function, "takes_arrays", False):
        return True
    ends = [(k,) * values.ndim for k in (0, -1)]
    return all(np.isclose(values[end], at(end), rtol=1e-9, atol=0, equal_nan=True) for end in ends)


def require_signature(role: str, function: Any, leading: list[str], names: list[str]) -> None:
    form = f"{role}({', '.join([*leading, *names])})"
    if not callable(function):
        raise InputError(f"{role} must be a function, {form}, not {function!r}.")
    try:
        inspect.signature(function).bind(*leading, **dict.fromkeys(names))
    except TypeError as error:
        raise InputError(f"{role} must have the form {form}, but: {error}.") from None
    except ValueError:  # A built-in function with no signature to inspect.
        return
