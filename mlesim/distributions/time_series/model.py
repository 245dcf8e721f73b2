"""A model of one series, given by each value's distribution given a state that sums up the past."""

import math
from collections.abc import Callable, Hashable, Mapping
from typing import Any, NamedTuple, cast

import numpy as np

from mlesim.arrays import Floats
from mlesim.compiler import Path
from mlesim.compiler.codegen.instructions import LANES
from mlesim.compiler.recursion import Recursion, Steps
from mlesim.distributions.domains import Domain, example_values, real, require_domain
from mlesim.distributions.exact_rows import ExactRows
from mlesim.distributions.information.scores import ScoreDistribution, SimulatedScores
from mlesim.distributions.likelihood import SumLikelihood
from mlesim.distributions.samples import ColumnSamples, Samples
from mlesim.distributions.symmetry import Symmetry
from mlesim.distributions.time_series.draws import validated
from mlesim.distributions.time_series.functions import Functions, require_draws
from mlesim.distributions.time_series.information import series_scores
from mlesim.distributions.time_series.symmetry import series_symmetry
from mlesim.errors import InputError

#: As many as `example_values` gives.
_EXAMPLES = 5


class _Traced(NamedTuple):
    recursion: Recursion
    steps: Steps
    examples: Mapping[str, Any]


class TimeSeriesModel(ExactRows):
    """A series whose next value depends on the past through a `state`: a number, or a tuple.

    `initial(**params)` is the state before the first value. `logpdf(x, state, **params)` is the
    log-density of the next value, `sample(rng, size, state, **params)` draws it for each of `size`
    series, and `update(x, state, **params)` is the state after it. Each function names only the
    arguments that it needs, and `sample` is needed only to simulate.

    `support`, `start`, `mle`, `constants` and `name` are as for a `Model`. A constant that is fixed
    at a column or an array has a value for each time, as a covariate does.
    """

    def __init__(
        self,
        initial: Any,
        logpdf: Callable[..., Any],
        update: Callable[..., Any],
        sample: Callable[..., Any] | None = None,
        params: Mapping[str, Domain] | None = None,
        support: Domain = real,
        *,
        start: Callable[..., Any] | None = None,
        mle: Callable[..., Any] | None = None,
        constants: Mapping[str, Domain] | None = None,
        name: str = "time series",
    ) -> None:
        super().__init__(params or {}, constants=constants, name=name)
        self.support = require_domain("support", support)
        self.start, self.mle, self.unit_size = start, mle, math.prod(self.support.shape)
        first = initial if callable(initial) else lambda: initial
        functions = {"initial": first, "logpdf": logpdf, "update": update, "sample": sample}
        self._functions = Functions(functions, self.arguments_declared, self.support)

    @property
    def has_rows(self) -> bool:
        return False

    @property
    def is_series(self) -> bool:
        return True

    @property
    def min_block(self) -> int:
        """A step costs the same for a vector of series, and a Python call hardly more for 64."""
        has_sampler = self._traced.steps.draw is not None
        return LANES if has_sampler and self.sampler_path.compiled else 64

    # The likelihood.

    @property
    def _traced(self) -> _Traced:
        def traced() -> _Traced:
            self.require_constants()
            layout, known = self.response_format, self.row_constants
            numbers = {k: value for k, value in self.fixed.items() if isinstance(value, float)}
            examples = layout.examples()
            thetas = self.region.scattered(np.random.default_rng(0), _EXAMPLES)
            for name, values in zip(self.params, thetas, strict=True):
                examples[name] = np.resize(values, _EXAMPLES)
            for j, name in enumerate(known, 1):
                examples[name] = np.roll(example_values(self.domains[name]), j)
            steps, state = self._functions.steps(examples | numbers, known, list(self.params))
            domains = self.domains | self.params | layout.domains
            positive = [k for k, d in domains.items() if d.extremes[0] > 0 and not d.discrete]
            recursion = Recursion(steps, numbers, examples | state, positive)
            return _Traced(recursion, steps, examples | state | numbers)

        return self.remembered("recursion", traced)

    @property
    def path(self) -> Path:
        return self._traced.recursion.path

    @property
    def structure(self) -> Hashable | None:
        key = self._traced.recursion.key
        domains = (*self.params.items(), *self.arguments_declared.values(), *self.restrictions)
        return key and (key, domains, self.support, self.start, self.mle)

    @property
    def sampler_path(self) -> Path:
        """Whether `sample` is compiled. If not, it is called once for each step of many series."""
        return self._traced.recursion.sampler_path

    def likelihood(self, samples: Samples) -> SumLikelihood:
        bound = self._traced.recursion.bind(self.columns(samples))
        return SumLikelihood(bound, list(self.params.values()))

    def simulated_scores(self, theta: Floats, n: int) -> ScoreDistribution:
        simulate = super().simulated_scores

        def at(length: int) -> SimulatedScores:
            scores = self.remembered((length, theta.tobytes()), lambda: simulate(theta, length))
            return cast(SimulatedScores, scores)

        return series_scores(at, n)

    # Hints for the fitter.

    @property
    def symmetry(self) -> Symmetry:
        if self.row_constants or self.support.shape:
            return Symmetry()
        model = self.prepared()
        return model.by_structure("symmetry", lambda: series_symmetry(model))

    def thinned(self, samples: Samples, most: int) -> Samples:
        """The beginning of each series, which is itself a series from the same model."""
        series = self.as_exact(samples)
        return series if series.n <= most else series.at_rows(np.arange(most))

    # Simulated data.

    def _filling(self, values: Floats, n: int) -> Floats:
        """A constant that changes with time keeps its order."""
        return np.resize(values, n)

    def draw(
        self, rng: np.random.Generator, theta: Floats, replicates: int, n: int
    ) -> ColumnSamples:
        recursion, steps, examples = self._traced
        if steps.draw is None:
            raise InputError(f"To simulate {self.name}, give it sample(rng, size, state, ...).")
        self.remembered("sampler works", lambda: require_draws(steps, examples))
        known = self.known_columns(n)
        drawn = recursion.draw(rng, theta, replicates, n, known)
        pairs = zip(self.response_format.domains.items(), drawn, strict=True)
        columns = {k: validated(values, d, self.named(theta)) for (k, d), values in pairs}
        return ColumnSamples(columns | known, frozenset(known))
