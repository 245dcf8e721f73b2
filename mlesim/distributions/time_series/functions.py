"""A user's four functions, which name what they need, as the steps of a recursion."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from mlesim.arrays import Floats
from mlesim.compiler import stacked
from mlesim.compiler.recursion import GENERATOR, SIZE, Step, Steps, for_one
from mlesim.distributions.array_domains import arrays_among
from mlesim.distributions.domains import Domain
from mlesim.distributions.entries import Index, joined
from mlesim.distributions.signatures import call_with, wanted_names
from mlesim.errors import InputError, suggest

SERIES, STATE = "x", "state"
#: What each function may ask for, beside parameters and constants, in the usual order.
_OFFERED = {
    "initial": {},
    "logpdf": {"x": SERIES, "state": STATE},
    "update": {"x": SERIES, "state": STATE},
    "sample": {"rng": GENERATOR, "size": SIZE, "state": STATE},
}
#: The derivatives of a longer state take too long to compile. It allows a week of hourly lags.
_LONGEST_STATE = 256

_Call = Callable[[Mapping[str, Any]], Any]


def _sources(role: str, function: Any, names: Sequence[str]) -> dict[str, str]:
    """For each argument of `function`, the name of the value that it gets."""
    offered = _OFFERED[role]
    form = f"{role}({', '.join([*offered, *names])})"
    if not callable(function):
        raise InputError(f"{role} must be a function, {form}, not {function!r}.")
    sources = {**offered, **{name: name for name in names}}
    # With `state` in its usual place, what stands before it may have any name, as `y` for `x`.
    leading = list(inspect.signature(function).parameters)[: len(offered)]
    if offered and leading[len(offered) - 1 :] == [STATE]:
        for own, (usual, source) in zip(leading, offered.items(), strict=True):
            if own == usual or own not in sources:
                sources[own] = source
    wanted = wanted_names(function, list(sources))
    for name in wanted:
        if name not in sources:
            raise InputError(
                f"{role} asks for {name!r}, but its arguments must be among those of {form}."
                + suggest(name, sources)
            )
    return {name: sources[name] for name in wanted}


class Functions:
    """The user's functions, by role. `arguments` are the parameters and constants, as declared."""

    def __init__(
        self, functions: Mapping[str, Any], arguments: Mapping[str, Domain], support: Domain
    ) -> None:
        if taken := arguments.keys() & {SERIES, STATE, "rng"}:
            raise InputError(f"{min(taken)!r} has a meaning of its own here; choose another name.")
        self._functions = {k: f for k, f in functions.items() if f is not None or k != "sample"}
        self._sources = {k: _sources(k, f, list(arguments)) for k, f in self._functions.items()}
        self._arrays = arrays_among({**arguments, SERIES: support})

    def steps(
        self, examples: Mapping[str, Any], known: Sequence[str], parameters: Sequence[str]
    ) -> tuple[Steps, dict[str, Floats]]:
        """The steps, tried on the `examples`, and an example of the state for each of those."""
        first = _answers("initial", self._called("initial"), examples)
        length = _length("initial", first[0])
        if length is not None and not 0 < length <= _LONGEST_STATE:
            raise InputError(f"The state must have 1 to {_LONGEST_STATE} numbers, not {length}.")
        entries = [f"{STATE}<{k}>" for k in range(length or 0)]
        initial, logpdf, update = (
            self._called(role, entries, isinstance(first[0], np.ndarray))
            for role in ("initial", "logpdf", "update")
        )

        def by_entry(states: list[Any]) -> dict[str, Floats]:
            values = np.array([np.hstack(s if entries else [s]) for s in states], dtype=float)
            return dict(zip(entries or [STATE], values.T.copy(), strict=True))

        note = f" The state that `initial` gives is {_described(length)}."
        following = _answers("update", update, {**examples, **by_entry(first)}, note)
        if (found := _length("update", following[0])) != length:
            raise InputError(f"update must return a state, not {_described(found)}.{note}")
        state = by_entry(following)
        term = _answers("logpdf", logpdf, {**examples, **state}, note)[0]
        if term is None or np.size(term) != 1:
            raise InputError(f"logpdf must return one number, the log-density of x, not {term!r}.")
        series = self._arrays[SERIES].entries(SERIES) if SERIES in self._arrays else {SERIES: ()}
        draw = None
        if "sample" in self._functions:
            sample = self._called("sample", entries, isinstance(first[0], np.ndarray))
            draw = _by_entry_of_draws(sample, list(series.values()))
        steps = Steps(
            initial if entries else _in_a_list(initial),
            _in_a_list(logpdf),
            update if entries else _in_a_list(update),
            draw,
            *map(tuple, (series, known, state, parameters)),
        )
        return steps, state

    def _called(self, role: str, state: Sequence[str] = (), as_array: bool = False) -> _Call:
        """The function, taking arrays and a tuple `state` by their entries."""
        function, sources = self._functions[role], self._sources[role]
        arrays = [
            (name, domain.entries(name), domain.implied(name))
            for name, domain in self._arrays.items()
            if name in sources.values()
        ]

        def call(values: Mapping[str, Any]) -> Any:
            values = dict(values)
            for name, entries, implied in arrays:
                values |= {entry: call_with(rule, values) for entry, rule in implied.items()}
                values[name] = joined(entries, values)
            if state and STATE in sources:
                numbers = tuple(values[entry] for entry in state)
                values[STATE] = stacked(numbers, (len(state),)) if as_array else numbers
            return function(**{name: values[source] for name, source in sources.items()})

        return call


def _in_a_list(call: _Call) -> Step:
    return lambda values: [call(values)]


def _by_entry_of_draws(sample: _Call, indices: list[Index]) -> Step:
    if indices == [()]:
        return _in_a_list(sample)

    def draw(values: Mapping[str, Any]) -> list[Any]:
        drawn = sample(values)
        return [drawn[..., *index] for index in indices]

    return draw


def require_draws(steps: Steps, examples: Mapping[str, Any]) -> None:
    """Refuse a sampler that fails on all the examples, or returns the wrong shape."""
    assert steps.draw is not None
    drawn = _answers("sample", steps.draw, {**examples, GENERATOR: np.random.default_rng(0)})[0][0]
    if drawn is None or np.size(drawn) != 1:
        raise InputError(
            f"sample returned {drawn!r} when asked for size=1. It must return the next value of "
            "each of `size` series: pass `size` on to the generator."
        )


def _answers(role: str, step: _Call, examples: Mapping[str, Any], note: str = "") -> list[Any]:
    """One for each example. Some may be outside the model, and another's then stands in."""
    answers, count = list[Any](), max(map(np.size, examples.values()))
    with np.errstate(all="ignore"):
        for k in range(count):
            try:
                answers.append(for_one(step, examples, k))
            except Exception as error:
                if not answers and k == count - 1:
                    message = f"{role} failed on ordinary values: {error!r}.{note}"
                    raise InputError(message) from error
    return (answers * count)[:count]


def _length(role: str, state: Any) -> int | None:
    """None for a number."""
    is_tuple = isinstance(state, tuple | list) or np.size(state) > 1
    for entry in state if is_tuple else [state]:
        if np.size(entry) != 1 or np.asarray(entry).dtype.kind not in "biuf":
            raise InputError(f"{role} must return a number or a tuple of numbers, not {state!r}.")
    return len(state) if is_tuple else None


def _described(length: int | None) -> str:
    return "one number" if length is None else f"a tuple of {length}"
