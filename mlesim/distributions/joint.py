"""A model of dependent or structured data, given by the log-likelihood of a whole data set."""

import copy
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, cast

import numpy as np

from mlesim.arrays import Floats, Ints
from mlesim.compiler import Path
from mlesim.distributions.array_functions import with_arrays_joined
from mlesim.distributions.base import Distribution
from mlesim.distributions.data_sets import draw_data_sets
from mlesim.distributions.domains import Domain
from mlesim.distributions.likelihood import Likelihood
from mlesim.distributions.samples import ObjectSamples, Samples
from mlesim.distributions.signatures import require_signature
from mlesim.errors import InputError


class JointModel(Distribution):
    """`loglik(data, **params)` is one number; `sample(rng, n, **params)` is one data set.

    A data set may be of any type. `sample` is needed only to simulate. `start(data)` and
    `mle(data)` give start values and a closed-form estimate, as a dict or in `params` order.
    `size(data)` gives the n of a user's data set, where `len` would not. It is never compiled,
    so a `TimeSeriesModel` is far quicker for a series that follows a recursion.
    """

    # Each data set costs a Python call, so blocks are small and few draws are wasted.
    max_block = 8

    def __init__(
        self,
        loglik: Callable[..., Any],
        sample: Callable[..., Any] | None = None,
        params: Mapping[str, Domain] | None = None,
        *,
        start: Callable[[Any], Any] | None = None,
        mle: Callable[[Any], Any] | None = None,
        size: Callable[[Any], int] | None = None,
        constants: Mapping[str, Domain] | None = None,
        name: str = "joint model",
    ) -> None:
        super().__init__(params or {}, constants=constants, name=name)
        self.start, self.mle, self._size = start, mle, size or _length
        names = list(self.arguments_declared)
        require_signature("loglik", loglik, ["data"], names)
        if sample is not None:
            require_signature("sample", sample, ["rng", "n"], names)
        self.loglik = with_arrays_joined(loglik, self.arguments_declared)
        self.sample = with_arrays_joined(sample, self.arguments_declared)

    @property
    def path(self) -> Path:
        return Path(False, "a JointModel's log-likelihood takes a whole data set")

    def draw(self, rng: np.random.Generator, theta: Floats, replicates: int, n: int) -> Samples:
        if self.sample is None:
            raise InputError(f"To simulate {self.name}, give it sample(rng, n, ...).")
        self.require_constants()
        draw = partial(self.sample, rng, n, **self.arguments(theta))
        return ObjectSamples(draw_data_sets(draw, replicates, self.named(theta)), n)

    def read(self, data: Any) -> Samples:
        n = 0 if data is None else self._size(data)
        if n < 1:
            raise InputError("The data set is empty; at least one observation is needed.")
        samples = ObjectSamples([copy.deepcopy(data)], n)
        likelihood = self.likelihood(samples)
        theta = np.array([[domain.centre] for domain in self.params.values()])
        # NaN may be how this model marks a gap, so it is refused only if it spoils the answer.
        if likelihood.value(theta)[0] == -np.inf and _has_nan(data):
            raise InputError("The data have missing (NaN) values. Remove them, or fill them in.")
        return samples

    def likelihood(self, samples: Samples) -> Likelihood:
        self.require_constants()
        return _JointLikelihood(self, samples)


class _JointLikelihood(Likelihood):
    def __init__(self, model: JointModel, samples: Samples) -> None:
        super().__init__(list(model.params.values()), samples.count, samples.n)
        self._model, self._samples = model, samples
        self._copies: dict[int, Any] = {}

    def value(self, theta: Floats, rows: Ints | None = None) -> Floats:
        names, fixed = list(self._model.params), self._model.fixed
        values = np.full(theta.shape[1], -np.inf)
        chosen = self.rows(rows).tolist()
        with np.errstate(all="ignore"):
            for k in np.flatnonzero(~np.isnan(theta).any(axis=0)):
                values[k] = self._one(
                    chosen[k], dict(zip(names, theta[:, k], strict=True), **fixed)
                )
        return cast(Floats, np.fmax(values, -np.inf))

    def _one(self, row: int, arguments: dict[str, Any]) -> float:
        if row not in self._copies:
            self._copies[row] = self._samples.one(row)
        data = self._copies[row]
        try:  # An array is cheap to copy again, which makes `data -= mu` harmless.
            value = self._model.loglik(
                data.copy() if type(data) is np.ndarray else data, **arguments
            )
        except Exception as error:
            self.errors[row] = f"{type(error).__name__}: {error}"
            return -np.inf
        if isinstance(value, float):
            return value
        if value is None or np.size(value) != 1:
            raise InputError(
                "loglik must return one number for the whole data set, not "
                f"{'None' if value is None else f'the shape {np.shape(value)}'}. Sum its terms."
            )
        return float(np.asarray(value).item())


def _length(data: Any) -> int:
    """The number of rows; for a dict or a tuple of arrays, that of the longest."""
    if isinstance(data, Mapping | tuple):
        parts = data.values() if isinstance(data, Mapping) else data
        lengths = [len(part) for part in parts if _has_rows(part)]
        if lengths:
            return max(lengths)
    try:
        return len(data)
    except TypeError:
        return 1


def _has_rows(part: Any) -> bool:
    return np.iterable(part) and not isinstance(part, str)


def _has_nan(data: Any) -> bool:
    if isinstance(data, Mapping | tuple):
        return any(map(_has_nan, data.values() if isinstance(data, Mapping) else data))
    try:
        return bool(np.isnan(np.asarray(data, dtype=float)).any())
    except (TypeError, ValueError):
        return False
