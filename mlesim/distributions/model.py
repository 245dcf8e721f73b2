"""A model of independent observations, given by a log-density in plain NumPy."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from functools import partial
from itertools import count
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike

from mlesim.arrays import Floats
from mlesim.compiler import Formula, Path
from mlesim.compiler.special import log_one_minus_exp
from mlesim.distributions.array_domains import ArrayDomain
from mlesim.distributions.array_functions import with_arrays_joined
from mlesim.distributions.domains import (
    Domain,
    example_values,
    positive_counts,
    real,
    require_domain,
)
from mlesim.distributions.exact_rows import ExactRows
from mlesim.distributions.information.scores import (
    ScoreDistribution,
    SimulatedScores,
    simulated_rows,
)
from mlesim.distributions.likelihood import SumLikelihood
from mlesim.distributions.links import LinkHints
from mlesim.distributions.multivariate.sampling import ArraySampler
from mlesim.distributions.multivariate.starts import Guess, guess_from_entries
from mlesim.distributions.quadrature import NumericalDistribution, NumericalTail, Quadrature
from mlesim.distributions.quadrature.rule import representatives
from mlesim.distributions.quadrature.tail_probability import chance_of_never
from mlesim.distributions.samples import ColumnSamples, Samples
from mlesim.distributions.signatures import require_signature
from mlesim.distributions.symmetry import Symmetry, find_symmetry
from mlesim.distributions.weighting import WEIGHT, WeightedFormula
from mlesim.errors import InputError


class Model(ExactRows):
    """Independent observations with the log-density `logpdf(x, **params)`.

    `sample(rng, size, **params)` draws `size` of them; without it, a sampler is derived from the
    density. `logsf` and `logcdf` are the logs of P(X > x) and P(X <= x), for censoring. `start(x)`
    and `mle(x)` give start values and a closed-form estimate, as a dict or in `params` order; they
    run faster if they reduce along `axis=-1`. `constants` declares known quantities, for `fix`.
    `link_hints` say how a regression should treat the family.

    A parameter's domain may be that of an array, such as `vector(2)`, and the functions then get it
    whole. With such a `support`, x has a row for each observation, as does the sampler's result.
    """

    def __init__(
        self,
        logpdf: Callable[..., Any],
        sample: Callable[..., Any] | None = None,
        params: Mapping[str, Domain] | None = None,
        support: Domain = real,
        *,
        logsf: Callable[..., Any] | None = None,
        logcdf: Callable[..., Any] | None = None,
        start: Callable[..., Any] | None = None,
        mle: Callable[..., Any] | None = None,
        constants: Mapping[str, Domain] | None = None,
        name: str = "model",
        link_hints: LinkHints | None = None,
    ) -> None:
        super().__init__(params or {}, constants=constants, name=name)
        # These take an array whole or by its entries, so a combinator need only know the entries.
        self.logpdf: Callable[..., Any] = with_arrays_joined(logpdf, self.arguments_declared)
        self.sample: Callable[..., Any] | None = with_arrays_joined(sample, self.arguments_declared)
        self.logsf: Callable[..., Any] | None = with_arrays_joined(logsf, self.arguments_declared)
        self.logcdf: Callable[..., Any] | None = with_arrays_joined(logcdf, self.arguments_declared)
        self.start, self.mle, self.link_hints = start, mle, link_hints or LinkHints()
        self.support = require_domain("support", support)
        self.unit_size = math.prod(self.support.shape)
        names = list(self.arguments_declared)
        self.response = "observed" if "x" in names else "x"
        require_signature("logpdf", logpdf, ["x"], names)
        for role, function, leading in (
            ("sample", sample, ["rng", "size"]),
            ("logsf", logsf, ["x"]),
            ("logcdf", logcdf, ["x"]),
        ):
            if function is not None:
                require_signature(role, function, leading, names)

    @property
    def family(self) -> Model:
        return self

    def with_family(self, family: Model) -> Model:
        return family

    def log_tails(self) -> tuple[Callable[..., Any], Callable[..., Any]]:
        """`logsf` and `logcdf`. A missing one comes from the other, or else from the density."""
        if self.support.shape:
            raise InputError(
                f"An observation of {self.name} is not one number, so it has no tails to censor "
                "or truncate."
            )
        logsf, logcdf = self.logsf, self.logcdf
        if logsf is None and logcdf is None:
            logsf, logcdf = (NumericalTail(self.logpdf, self.support, side) for side in (1, -1))
        return logsf or partial(_other_tail, logcdf), logcdf or partial(_other_tail, logsf)

    # The likelihood.

    def formula(
        self, term: Callable[..., Any], columns: Mapping[str, Floats], *, weighted: bool = False
    ) -> Formula:
        """`term(**columns, **params)`, with this model's fixed values; `columns` are examples."""
        if weighted:
            return self.formula(
                lambda **arguments: arguments.pop(WEIGHT) * term(**arguments),
                {**columns, WEIGHT: example_values(positive_counts)},
            )
        self.require_constants()
        domains = self.domains
        examples = {**columns, **{k: example_values(domains[k]) for k in self.row_constants}}
        names = list(examples)
        for j, (name, domain) in enumerate(self.params.items()):
            examples[name] = np.roll(example_values(domain), j + 1)
        if self.constraints:
            inside = self.region.scattered(np.random.default_rng(0), len(examples[names[0]]))
            if inside.shape[1] == len(examples[names[0]]):
                examples |= dict(zip(self.params, inside, strict=True))
        numbers = {name: value for name, value in self.fixed.items() if isinstance(value, float)}
        domains |= self.params | self.response_format.domains
        positive = [name for name, d in domains.items() if d.extremes[0] > 0 and not d.discrete]
        return Formula(term, names, list(self.params), numbers, examples, positive)

    def sum_of(self, formula: Callable[..., Formula], samples: ColumnSamples) -> SumLikelihood:
        """The likelihood whose terms are `formula()`, which takes the keyword `weighted`."""
        if samples.weights is None:
            bound = formula().bind(samples.columns)
        else:
            both = formula(), formula(weighted=True)
            bound = WeightedFormula(*both, samples.columns, samples.weights)
        likelihood = SumLikelihood(bound, list(self.params.values()))
        likelihood.weights = samples.weights
        return likelihood

    def _density(self, *, weighted: bool = False) -> Formula:
        def term(**arguments: Any) -> Any:
            x = layout.joined({name: arguments.pop(name) for name in layout.domains})
            return self.logpdf(x, **arguments)

        layout = self.response_format
        return self.remembered(
            ("density", weighted), lambda: self.formula(term, layout.examples(), weighted=weighted)
        )

    @property
    def path(self) -> Path:
        return self._density().path

    @property
    def structure(self) -> Hashable | None:
        key = self._density().key
        domains = (*self.params.items(), *self.arguments_declared.values(), *self.restrictions)
        return key and (key, domains, self.support, self.start, self.mle)

    def likelihood(self, samples: Samples) -> SumLikelihood:
        return self.sum_of(self._density, self.as_exact(samples))

    def log_density(self, x: ArrayLike, theta: Floats) -> Floats:
        """At one theta, with -inf outside the support."""
        columns = self.response_format.split(np.asarray(x, dtype=float))
        inside = self.response_format.contains(columns)
        values = np.full(inside.shape, -np.inf)
        entries = np.array([column[inside] for column in columns.values()])
        values[inside] = self._pointwise(entries, np.asarray(theta)[:, None])
        return values

    def _pointwise(self, x: Floats, theta: Floats) -> Floats:
        """Each column of x at its own column of theta, or all at one.

        x has a row for each entry of an observation. Any row constants are at their first.
        """
        if not x.size:
            return np.empty(0)
        shape = (1, -1) if theta.shape[1] == 1 else (-1, 1)
        x = x.reshape(len(x), *shape)
        known = {k: np.full(x[0].shape, v[0, 0]) for k, v in self.known_columns(1).items()}
        bound = self._density().bind(
            dict(zip(self.response_format.domains, x, strict=True)) | known
        )
        terms = bound.terms(theta, np.ones_like(theta), np.arange(x.shape[1]), order=0).value
        return np.asarray(np.fmax(terms.ravel(), -np.inf))

    @property
    def symmetry(self) -> Symmetry:
        return self._symmetry_in(None)

    @property
    def entry_symmetries(self) -> list[Symmetry]:
        """For a vector observation, the symmetry under a change to each entry alone."""
        return [self._symmetry_in(k) for k in range(sum(self.support.shape))]

    def _symmetry_in(self, entry: int | None) -> Symmetry:
        is_plain = not self.support.shape or type(self.support) is ArrayDomain
        if self.row_constants or not is_plain:
            return Symmetry()
        model = self.prepared()
        return model.by_structure(
            ("symmetry", entry),
            lambda: find_symmetry(
                model._pointwise, model.params, model.support, model.region, entry
            ),
        )

    # Integrals over one row.

    def numerical(self, theta: Floats, breaks: ArrayLike = ()) -> NumericalDistribution:
        """One row's distribution. Constants that vary by row take the first row's values."""
        model = self.prepared()
        known = {name: float(column[0, 0]) for name, column in model.known_columns(1).items()}
        hints = np.array(list((model.arguments(theta) | known).values()))

        def integrated(at: Floats, hints: Floats, breaks: ArrayLike) -> NumericalDistribution:
            log_density = partial(model.log_density, theta=at)
            never = chance_of_never(model.logsf, model.support, model.arguments(at) | known)
            return NumericalDistribution(log_density, model.support, hints, breaks, float(never))

        # A mixture's component of weight 0 is absent from the density, but not from the score.
        if (inside := model._off_the_edges(theta)) is not None:
            breaks = np.append(breaks, integrated(inside, hints, ()).edges)
        found = integrated(theta, hints, breaks)
        if not found.complete and model.sample is not None and not known:
            with suppress(InputError):  # Draws may show a missed mode, unless the sampler fails.
                pilot = model.draw_values(np.random.default_rng(0), 64, theta, {})
                again = integrated(theta, np.append(hints, pilot), breaks)
                return min(found, again, key=lambda one: abs(one.mass - 1))
        return found

    def _off_the_edges(self, theta: Floats) -> Floats | None:
        """Theta with those parameters moved inside that lie on an edge; None if none does."""
        inside = np.array(
            [
                domain.centre if domain.edge_distance(value) == 0 and not domain.discrete else value
                for domain, value in zip(self.params.values(), theta, strict=True)
            ]
        )
        return None if np.array_equal(inside, theta) or self.support.values else inside

    def array_sampler(self, theta: Floats, draws: ColumnSamples | None = None) -> ArraySampler:
        """It draws arrays from the density alone, and knows its mass, which `draws` confirm."""
        assert isinstance(self.support, ArrayDomain)
        model, layout = self.prepared(), self.response_format
        hints = [value for value in model.arguments(theta).values() if isinstance(value, float)]
        return ArraySampler.of(
            lambda x: model.log_density(np.moveaxis(x, -1, 0), theta),
            self.support,
            np.array(hints),
            None if draws is None else np.moveaxis(layout.joined(draws.columns)[0], 0, -1),
        )

    def simulated_scores(self, theta: Floats, n: int) -> ScoreDistribution:
        def batch(seed: int) -> SumLikelihood:
            # Each row is a sample of its own, so the scores have the shape of one observation's.
            rows = self.draw(np.random.default_rng(seed), theta, 1, simulated_rows(len(theta)))
            return self.likelihood(ColumnSamples({k: row.T for k, row in rows.columns.items()}))

        def simulate() -> ScoreDistribution:
            return SimulatedScores(batch(0), theta, map(batch, count(1)))

        return self.remembered(("simulated scores", theta.tobytes()), simulate)

    def quadrature(self, theta: Floats) -> Quadrature | None:
        if self.support.shape:
            return None
        return self.over_rows(lambda row: Quadrature.of(row.numerical(theta), self.response))

    def over_rows(self, quadrature: Callable[[Model], Quadrature]) -> Quadrature:
        """The average over rows of `quadrature(the model with that row's constants)`."""
        if not self.row_constants:
            return quadrature(self)
        n = int(np.lcm.reduce([np.size(self.fixed[name]) for name in self.row_constants]))
        columns = self.known_columns(min(n, 10_000_000))
        rows, shares = representatives(np.vstack(list(columns.values())))
        known = [dict(zip(columns, map(float, row), strict=True)) for row in rows.T]
        parts = [quadrature(self.fix(**row).prepared()).with_constants(row) for row in known]
        return Quadrature.mixture(parts, shares)

    # Hints for the fitter.

    def _guess_from_entries(self, samples: Samples) -> Guess | None:
        symmetries = self.entry_symmetries
        if not any(symmetry.locations or symmetry.powers for symmetry in symmetries):
            return None
        # The start and the lengths are asked for in turn, and share their work.
        last = self.remembered("last guess", WeakKeyDictionary[Samples, Guess])
        if (guess := last.get(samples)) is None:
            columns = list(self.columns(samples.expanded()).values())
            guess = last[samples] = guess_from_entries(columns, symmetries, self.params)
        return guess

    def first_guess(self, samples: Samples) -> Floats | None:
        own = super().first_guess(samples)
        if own is not None or (guess := self._guess_from_entries(samples)) is None:
            return own
        return guess.theta

    def lengths(self, samples: Samples) -> Floats | None:
        guess = self._guess_from_entries(samples)
        return guess and guess.lengths

    def thinned(self, samples: Samples, most: int) -> Samples:
        return self.as_exact(samples).thinned(most)

    # Data, simulated and real.

    def draw(
        self, rng: np.random.Generator, theta: Floats, replicates: int, n: int
    ) -> ColumnSamples:
        known = self.known_columns(n)
        if self.sample is None and known:
            values = np.empty((replicates, n, *self.support.shape))
            distinct, group = np.unique(
                np.vstack(list(known.values())), axis=1, return_inverse=True
            )
            for k, column in enumerate(distinct.T):
                row = dict(zip(known, column, strict=True))
                model = self.remembered(tuple(column), partial(self._at_row, row))
                drawn = model.draw(rng, theta, replicates, (group == k).sum())
                values[:, group == k] = self.response_format.joined(drawn.columns)
        else:
            tiled = {name: np.tile(column[0], replicates) for name, column in known.items()}
            values = self.draw_values(rng, replicates * n, theta, tiled)
            values = values.reshape(replicates, n, *self.support.shape)
        return ColumnSamples(self.response_format.split(values) | known, frozenset(known))

    def _at_row(self, row: Mapping[str, float]) -> Model:
        return self.fix(**row).prepared()

    def draw_values(
        self, rng: np.random.Generator, size: int, theta: Floats, varying: Mapping[str, Floats]
    ) -> Floats:
        """`size` validated draws at theta, except that `varying` gives some names a value each."""
        self.require_constants()
        if self.sample is None:
            derive = self.array_sampler if self.support.shape else self.numerical
            derived = self.remembered(("sampler", theta.tobytes()), lambda: derive(theta))
            return self._validated(derived.draw(rng, size), size, theta)
        try:
            with np.errstate(all="ignore"):
                drawn = self.sample(rng, size, **(self.arguments(theta) | dict(varying)))
                values = np.asarray(drawn, dtype=float)
        except Exception as error:
            raise InputError(f"The sampler failed at {self.named(theta)}: {error!r}.") from error
        return self._validated(values, size, theta)

    def _validated(self, values: Floats, size: int, theta: Floats) -> Floats:
        shape = (size, *self.support.shape)
        if size == 1 and values.shape == shape[1:] != ():  # As SciPy's multivariate samplers do.
            values = values[None]
        if values.shape != shape:
            raise InputError(
                f"The sampler returned the shape {values.shape} when asked for size={size}. "
                f"It must return {f'the shape {shape}' if shape[1:] else 'that many values'}: "
                "pass `size` on to the generator."
            )
        support, least, most = self.support, values.min(), values.max()
        if not support.low <= least <= most <= support.high:
            bad = least if not least >= support.low else most
            raise InputError(
                f"The sampler drew {bad:g} at {self.named(theta)}, which is outside the support "
                f"{support}. Mend `sample`, or declare the right `support`."
            )
        layout = self.response_format
        if support.shape and (fault := layout.why_outside(layout.split(values))):
            raise InputError(f"At {self.named(theta)}, the sampler drew {fault}. Mend `sample`.")
        # A true value can round onto an open edge, as gamma(0.005) does to 0 in 2% of draws.
        low, high = support.extremes
        return values if low <= least and most <= high else np.clip(values, low, high)


def _other_tail(tail: Any, x: Any, /, **theta: Any) -> Any:
    return log_one_minus_exp(tail(x, **theta))
