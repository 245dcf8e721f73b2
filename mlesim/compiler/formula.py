"""An elementwise function of data and parameters, compiled if it can be traced."""

import warnings
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from mlesim.arrays import Floats
from mlesim.compiler.compiled import CompiledFormula, Program
from mlesim.compiler.graph import Graph, Node, Untraceable
from mlesim.compiler.interface import BoundFormula
from mlesim.compiler.recording import require_few_nodes, traced
from mlesim.compiler.rewriting.stable_forms import expanded, rewritten
from mlesim.compiler.untraced import UntracedFormula
from mlesim.errors import InputError


class Path(NamedTuple):
    compiled: bool
    reason: str

    def __str__(self) -> str:
        return "compiled" if self.compiled else f"finite differences, because {self.reason}"


@dataclass(frozen=True)
class _Trace:
    """Equal to any other trace of the same operations."""

    key: Hashable
    value: Node = field(compare=False)
    inputs: tuple[list[Node], list[Node], list[Node]] = field(compare=False)


@lru_cache(maxsize=256)
def _program(trace: _Trace, *, as_written: bool = False) -> Program:
    value = expanded(trace.value if as_written else rewritten(trace.value))
    require_few_nodes(value.graph)
    return Program(value, *([value.graph.copy(x, []) for x in group] for group in trace.inputs))


class Formula:
    """`function(**columns, **parameters, **constants)`, with `examples` to try it on.

    `examples` holds a few values, equally many, for each column and parameter. The names in
    `positive` are promised to be above 0, which saves work. A function that is `only_traced` is
    never called on numbers, and can be used only if `path` says that it is compiled.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        columns: Sequence[str],
        parameters: Sequence[str],
        constants: Mapping[str, float],
        examples: Mapping[str, Floats],
        positive: Collection[str] = (),
        *,
        only_traced: bool = False,
    ) -> None:
        self._only_traced = only_traced
        self._function: Callable[..., Any] = partial(function, **constants)
        self._columns, self._parameters = list(columns), list(parameters)
        self._constants = np.array(list(constants.values()), dtype=float)
        self._examples = examples
        self._program: Program | None = None
        #: The same for any two formulas that compute the same thing; None if not traced.
        self.key: Hashable | None = None
        with np.errstate(all="ignore"):
            try:
                self._compile(function, constants, positive)
                self.path = Path(True, "")
            except Exception as error:  # Any code may fail on a stand-in for an array.
                own = isinstance(error, Untraceable)
                self.path = Path(False, str(error) if own else f"tracing it raised {error!r}")
                self._program = self.key = None
                with warnings.catch_warnings(action="ignore"):
                    self._broadcasts = only_traced or self._find_calling_style()

    @property
    def nonsmooth(self) -> bool:
        return self._program is None or self._program.nonsmooth

    def bind(self, columns: Mapping[str, Floats]) -> BoundFormula:
        used = {name: columns[name] for name in self._columns}
        if self._program is not None:
            return CompiledFormula(self._program, self._constants, list(used.values()))
        return UntracedFormula(self._function, self._parameters, used, broadcasts=self._broadcasts)

    def _compile(
        self,
        function: Callable[..., Any],
        constants: Mapping[str, float],
        positive: Collection[str],
    ) -> None:
        graph = Graph(defers=True, keeps_nan=True)
        groups = (self._columns, self._parameters, list(constants))
        nodes = {
            name: graph.input((g, j), observed=g == 0, varies=g == 1, positive=name in positive)
            for g, names in enumerate(groups)
            for j, name in enumerate(names)
        }
        value = graph.number(traced(function, nodes))
        require_few_nodes(graph)
        columns, parameters, known = ([nodes[name] for name in names] for names in groups)
        trace = _Trace((graph.key, value.index), value, (columns, parameters, known))
        self._program, self.key = _program(trace), (trace.key, *constants.values())
        if self._only_traced:
            return
        # Where NumPy itself loses digits at the examples, only the written form agrees with it.
        theirs = self._at_example(0)
        if not (
            _agree(self._traced_example(self._program), theirs)
            or _agree(self._traced_example(_program(trace, as_written=True)), theirs)
        ):
            raise Untraceable("its trace gives other values than it does")

    def _traced_example(self, program: Program) -> Floats:
        """One example observation to a row, all at the first example of theta."""
        columns = [self._examples[name][:, None] for name in self._columns]
        bound = CompiledFormula(program, self._constants, columns)
        theta = np.array([np.full(bound.count, self._examples[p][0]) for p in self._parameters])
        return bound.sums(theta, np.ones_like(theta), np.arange(bound.count)).value

    def _at_example(self, example: int, observations: slice = slice(None)) -> Floats:
        data = {name: self._examples[name][observations].copy() for name in self._columns}
        theta = {name: self._examples[name][example] for name in self._parameters}
        return np.asarray(self._function(**data, **theta), dtype=float)

    def _find_calling_style(self) -> bool:
        """Whether the function takes arrays of parameters. If it needs scalars, loop for it."""
        size = len(self._examples[self._columns[0]])
        try:
            whole = self._at_example(0)
        except Exception:
            self._function = np.vectorize(partial(_scalar, self._function), otypes=[float])
            try:
                self._at_example(0)
            except Exception as error:
                raise InputError(
                    f"The model's function failed on ordinary values: {error!r}."
                ) from error
            return True
        singly = np.hstack([self._at_example(0, slice(k, k + 1)).ravel() for k in range(size)])
        if whole.shape not in ((), (size,)) or len(singly) != size or not _agree(singly, whole):
            raise InputError(
                "logpdf must return one value for each observation, which depends on that "
                "observation alone. Do not sum it; for dependent data use mlesim.TimeSeriesModel "
                "or mlesim.JointModel."
            )
        columns = {name: np.tile(self._examples[name], (size, 1)) for name in self._columns}
        theta = {name: self._examples[name][:, None].copy() for name in self._parameters}
        try:
            together = np.broadcast_to(self._function(**columns, **theta), (size, size))
            return all(_agree(together[k], self._at_example(k)) for k in (0, size - 1))
        except Exception:
            return False


def _scalar(function: Callable[..., Any], /, **arguments: float) -> Any:
    try:
        return function(**arguments)
    except (ArithmeticError, ValueError):  # `math` raises where NumPy would give NaN or infinity.
        return np.nan


def _agree(ours: Floats, theirs: Floats) -> bool:
    """Equal up to rounding, with NaN and -inf both standing for "impossible"."""
    ours, theirs = np.fmax(ours, -np.inf), np.fmax(theirs, -np.inf)
    return bool(
        (
            (ours == theirs)
            | (np.abs(ours - theirs) <= 1e-8 * (1 + np.abs(ours))) & np.isfinite(ours)
        ).all()
    )
