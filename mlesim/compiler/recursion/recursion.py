"""A recursion along a series: compiled where it can be traced, and plain Python elsewhere."""

import warnings
from collections.abc import Callable, Collection, Hashable, Mapping
from functools import cached_property, lru_cache, partial

import numpy as np

from mlesim.arrays import Floats, Ints
from mlesim.compiler.formula import Path
from mlesim.compiler.graph import Untraceable
from mlesim.compiler.interface import BoundFormula
from mlesim.compiler.recursion.scans import CompiledRecursion, ScanProgram
from mlesim.compiler.recursion.steps import Steps, agree
from mlesim.compiler.recursion.stepwise import Stepper, StepwiseRecursion
from mlesim.compiler.recursion.traces import Trace, Tracer

#: The draws on which a traced sampler is compared with the user's, at each example of theta.
_TRIAL_DRAWS = 8


@lru_cache(maxsize=256)
def _program(trace: Trace, *, as_written: bool = False) -> ScanProgram:
    return ScanProgram(trace if as_written else trace.in_stable_form())


class Recursion:
    """The sum of `steps.term` along a series, and a sampler of series.

    `examples` holds a few values, equally many, for each column, parameter and entry of the state.
    The names in `positive` are promised to be above 0, which saves work.
    """

    def __init__(
        self,
        steps: Steps,
        constants: Mapping[str, float],
        examples: Mapping[str, Floats],
        positive: Collection[str] = (),
    ) -> None:
        self._steps, self._stepper = steps, Stepper(steps, constants, examples)
        self._tracer = Tracer(steps, constants, positive)
        self._constants = np.array(list(constants.values()), dtype=float)
        # The example values of each column make one short series, for every example of theta.
        self._theta = np.array([examples[name] for name in steps.parameters])
        self._rows = np.zeros(self._theta.shape[1], dtype=np.int64)
        self._columns = [np.array([examples[name]], dtype=float) for name in steps.columns]
        #: The same for any two recursions that compute the same terms; None if not traced.
        self.key: Hashable | None = None
        self._terms, self.path = _attempt(self._compile_terms)

    def bind(self, columns: Mapping[str, Floats]) -> BoundFormula:
        used = [np.ascontiguousarray(columns[name], dtype=float) for name in self._steps.columns]
        if self._terms is not None:
            return CompiledRecursion(self._terms, self._constants, used)
        states = self._stepper.states if self._states is None else partial(self._run, self._states)
        return StepwiseRecursion(self._stepper, states, used)

    @property
    def sampler_path(self) -> Path:
        return self._sampler[1]

    def draw(
        self,
        rng: np.random.Generator,
        theta: Floats,
        replicates: int,
        n: int,
        known: Mapping[str, Floats],
    ) -> Floats:
        """(entries, replicates, n), with NaN where nothing could be drawn."""
        points, program = np.repeat(theta[:, None], replicates, axis=1), self._sampler[0]
        columns = [np.ascontiguousarray(known[k], dtype=float) for k in self._steps.known]
        if program is not None:
            return self._draw(program, rng, points, n, columns)
        with np.errstate(all="ignore"):
            return self._stepper.draw(rng, points, n, columns)

    def _run(self, scan: ScanProgram, theta: Floats, rows: Ints, columns: list[Floats]) -> Floats:
        return scan(self._constants, columns[0].shape[1], columns, theta, rows)

    def _draw(
        self,
        scan: ScanProgram,
        rng: np.random.Generator,
        theta: Floats,
        n: int,
        known: list[Floats],
    ) -> Floats:
        rows, bits = np.zeros(theta.shape[1], dtype=np.int64), rng.bit_generator
        constants = np.append(self._constants, bits.ctypes.bit_generator.value)
        with bits.lock:
            return scan(constants, n, known, theta, rows)

    # Each trace is compared with the user's own functions at the examples.

    def _compile_terms(self) -> ScanProgram:
        trace, example = self._tracer.terms(), (self._rows, self._columns)
        program, states = _program(trace), self._stepper.states(self._theta, *example)
        theirs = self._stepper.terms(self._theta, states, *example)
        _require_agreement(self._run(program, self._theta, *example)[0], theirs)
        self.key = trace.key, *self._constants.tolist()
        return program

    @cached_property
    def _states(self) -> ScanProgram | None:
        def compiled() -> ScanProgram:
            program, example = _program(self._tracer.states()), (self._rows, self._columns)
            theirs = self._stepper.states(self._theta, *example)
            _require_agreement(self._run(program, self._theta, *example), theirs)
            return program

        return _attempt(compiled)[0]

    @cached_property
    def _sampler(self) -> tuple[ScanProgram | None, Path]:
        def compiled() -> ScanProgram:
            program = _program(self._tracer.draws(), as_written=True)
            known = [
                np.resize(c, (1, _TRIAL_DRAWS)) for c in self._columns[len(self._steps.series) :]
            ]
            for seed, theta in enumerate(self._theta.T):
                ours, theirs = (
                    draw(np.random.default_rng(seed), theta[:, None], _TRIAL_DRAWS, known)
                    for draw in (partial(self._draw, program), self._stepper.draw)
                )
                _require_agreement(ours, theirs)
            return program

        return _attempt(compiled)


def _require_agreement(ours: Floats, theirs: Floats) -> None:
    if not agree(ours, theirs):
        raise Untraceable("its trace gives other values than it does")


def _attempt(compile_it: Callable[[], ScanProgram]) -> tuple[ScanProgram | None, Path]:
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        try:
            return compile_it(), Path(True, "")
        except Untraceable as error:
            return None, Path(False, str(error))
        except Exception as error:  # Any code may fail on a stand-in for a number.
            return None, Path(False, f"tracing it raised {error!r}")
