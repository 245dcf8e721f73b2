"""The error for bad input, and the argument checks that every layer shares."""

from collections.abc import Iterable
from difflib import get_close_matches
from numbers import Real


class InputError(ValueError):
    """An argument, a model or a data set cannot be used. The message says how to mend it."""


def suggest(name: object, choices: Iterable[str]) -> str:
    """A sentence, with a leading space, that offers the closest choice; empty if none is close."""
    by_folded = {choice.casefold(): choice for choice in choices}
    close = get_close_matches(str(name).casefold(), by_folded, n=1)
    return f" Did you mean {by_folded[close[0]]!r}?" if close else ""


def one_of(kind: str, value: object, choices: Iterable[str]) -> str:
    """`value`, if it is among the `choices`."""
    choices = list(choices)
    if isinstance(value, str) and value in choices:
        return value
    raise InputError(
        f"There is no {kind} {value!r}; choose from {', '.join(choices)}.{suggest(value, choices)}"
    )


def whole_number(name: str, value: object, minimum: int = 1) -> int:
    """`value` as an int. Floats such as 1e4 pass, since people write counts that way."""
    if isinstance(value, Real) and not isinstance(value, bool):
        number = float(value)
        if number.is_integer() and number >= minimum:
            return value if isinstance(value, int) else int(number)
    raise InputError(f"{name} must be a whole number of at least {minimum}, not {value!r}.")


def probability(name: str, value: object) -> float:
    """`value` as a float strictly between 0 and 1."""
    if isinstance(value, Real) and 0 < float(value) < 1:
        return float(value)
    raise InputError(f"{name} must be a number strictly between 0 and 1, not {value!r}.")
