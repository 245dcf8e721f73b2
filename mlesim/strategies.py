"""Hypothesis strategies for the parameters and the data of any model.

Every choice is a small integer that shrinks toward 0, so failures come out as round numbers.
"""

from __future__ import annotations

import math
import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from hypothesis import assume
from hypothesis import strategies as st

from mlesim.arrays import Floats
from mlesim.distributions import ColumnSamples, Distribution, Domain, Samples, resolve
from mlesim.distributions.labels import exchangeable
from mlesim.errors import InputError, whole_number
from mlesim.inference import Status, fit_samples

__all__ = ["datasets", "thetas"]

Theta = dict[str, float]
_MANTISSAS = (1.0, 2.0, 5.0, 1.5, 3.0, 7.3)
_SHARES = (0.5, 0.2, 0.8, 0.3, 0.6, 0.1, 0.9, 0.05, 0.97, 0.01, 0.99, 0.001)
_SIGNED = (0.0, 0.2, -0.2, 0.5, 1.0, 0.1, -0.1, 0.3, -0.3, 0.7, -0.5, -1.0, 2.0)
#: A further location's distance from the first, in the data's units.
_GAPS = (0.0, 1.0, -1.0, 3.0, -2.0, 10.0, 0.3)
#: By its first parameter, each of a mixture's like components lies this far beyond the one before,
#: or a factor of this from it. At the simplest theta, normal or Poisson ones then hardly overlap.
_COMPONENT_STEP = 5.0
_TRIAL_N = 32
#: The shares of the way from an allowed theta to a forbidden one that are tried, longest first.
_APPROACH = np.append(0.7 ** np.arange(20), 0)


def thetas(model: Distribution | str) -> st.SearchStrategy[Theta]:
    """Parameters inside the model's domains and constraints, as dicts. Arrays come as entries.

    The data's unit ranges from 1e-6 to 1e6, and a location lies up to a million units from zero.
    """
    prepared = resolve(model).prepared()
    prepared.require_constants()
    symmetry, lengths = prepared.symmetry, _lengths(prepared)

    @st.composite
    def theta(draw: st.DrawFn) -> Theta:
        unit = draw(_sizes(-6, 6)) if symmetry.scalable else 1.0
        origin = unit * draw(_far(6)) if symmetry.shiftable else 0.0
        plain = {name: draw(_values(prepared, name, lengths)) for name in prepared.params}
        moved = symmetry.transform(_allowed(prepared, _separated(prepared, plain)), unit, origin)
        values = np.array([[float(f"{value:.14g}")] for value in moved.values()])
        with np.errstate(all="ignore"):
            named = zip(prepared.names, prepared.quantities(values)[:, 0].tolist(), strict=True)
        return {k: v for k, v in named if k in prepared.params or k in prepared.implied}

    return theta().filter(lambda values: _is_representable(prepared, values))


def datasets(
    model: Distribution | str,
    theta: Mapping[str, float] | Sequence[Any] | st.SearchStrategy[Any] | None = None,
    *,
    min_size: int | None = None,
    max_size: int = 200,
) -> st.SearchStrategy[Any]:
    """Samples from the model on which an MLE exists, in the form that an estimator gets them.

    `theta` is a dict, a list of them or a strategy; by default, `thetas(model)`.
    """
    prepared = resolve(model).prepared()
    least = 2 * len(prepared.params) + 1 if min_size is None else whole_number("min_size", min_size)
    most = whole_number("max_size", max_size, least if min_size else 1)
    least = min(least, most)
    scenarios = as_strategy(prepared, theta)

    @st.composite
    def dataset(draw: st.DrawFn) -> Any:
        scenario, growth = draw(scenarios), draw(st.integers(0, 24))
        digits, seed = draw(st.sampled_from((1, 2, 3, None, None, None))), draw(st.integers(0, 99))
        own, values = prepared.at(scenario)
        n = round(least * (most / least) ** (growth / 24))
        rng = np.random.default_rng([seed, n, zlib.crc32(values.tobytes())])
        for size in sorted({n, min(2 * n, most), min(8 * n, most)}):
            samples = _rounded(own, own.draw(rng, values, 1, size), digits)
            if fit_samples(own, samples).status[0] == Status.OK:
                return samples.one(0)
        return assume(False)

    return dataset()


def as_strategy(model: Distribution, theta: Any) -> st.SearchStrategy[Any]:
    if theta is None or isinstance(theta, st.SearchStrategy):
        return thetas(model) if theta is None else theta
    return st.sampled_from(listed_thetas(model, theta))


def listed_thetas(model: Distribution, theta: Any) -> list[Any]:
    listed = list(theta) if isinstance(theta, list | tuple) else [theta]
    if not listed:
        raise InputError("theta is an empty list; give at least one, or leave it out.")
    for scenario in listed:
        model.at(scenario)
    return listed


def _sizes(low: int, high: int) -> st.SearchStrategy[float]:
    """From 10**low to 10**high, evenly on the log scale."""
    pairs = st.tuples(st.integers(low, high), st.sampled_from(_MANTISSAS))
    return pairs.map(lambda pair: min(float(f"{pair[1]}e{pair[0]}"), 10.0**high))


def _far(high: int) -> st.SearchStrategy[float]:
    signs = st.sampled_from((0.0, 1.0, 1.0, -1.0))
    return st.tuples(signs, _sizes(0, high)).map(lambda pair: pair[0] * pair[1])


def _values(model: Distribution, name: str, lengths: Theta) -> st.SearchStrategy[float]:
    """One parameter's values before any change of units or origin."""
    domain, symmetry = model.params[name], model.symmetry
    if domain.values is not None:
        return st.sampled_from(domain.values)
    if domain.circular:
        return st.sampled_from((0.0, 1.0, -1.0, 2.0, -2.0, 3.0, 3.14, -3.1, 0.01))
    if symmetry.shiftable and name in symmetry.locations:
        return st.just(0.0) if name == min(symmetry.locations) else st.sampled_from(_GAPS)
    if math.isfinite(domain.low) and math.isfinite(domain.high):
        values = [domain.low + (domain.high - domain.low) * s for s in _SHARES]
        # Halves would leave nothing for the third entry of a simplex.
        typical = [] if domain.typical is None else [float(f"{domain.typical:.2g}")]
        return st.sampled_from(list(dict.fromkeys(typical + values)))
    with_units = [
        key for key, power in symmetry.powers.items() if power and key not in symmetry.locations
    ]
    if domain.bounded:
        if symmetry.scalable and with_units == [name]:
            return st.just(domain.centre)
        # Among the parameters of a model with no known unit, any might be a scale.
        distances = _sizes(-1, 2) if symmetry.scalable else _sizes(-1, 1) | _sizes(-6, 6)
        return distances.map(lambda distance: _from_edge(domain, distance))
    near = st.sampled_from(_SIGNED)
    if name not in lengths and (name in with_units or not symmetry.scalable):
        near |= _far(4)
    return near.map(lambda value: domain.centre + value * lengths.get(name, 1.0))


def _separated(model: Distribution, theta: Theta) -> Theta:
    """With a mixture's like components moved apart, since equal ones leave it unidentified."""
    theta = dict(theta)
    for group in exchangeable(model):
        for rank, name in enumerate(own[0] for own in group if own[0] in theta):
            domain, value = model.params[name], theta[name]
            if not (domain.bounded or domain.discrete or domain.circular):
                theta[name] = value + rank * _COMPONENT_STEP
            elif rank and not domain.discrete:
                moved = domain.move(value, rank * math.log(_COMPONENT_STEP))
                theta[name] = float(f"{moved:.6g}")
    return theta


def _allowed(model: Distribution, theta: Theta) -> Theta:
    """`theta`, or if it breaks a joint constraint, a round point on the way back inside."""
    values, region = np.array([*theta.values()])[:, None], model.region
    if region.contains(values)[0]:
        return theta
    values = region.repaired(values, np.ones_like(values))
    points = _ordinary(model)[:, None] + (values - _ordinary(model)[:, None]) * _APPROACH
    points = np.vectorize(lambda value: float(f"{value:.3g}"))(points)
    return model.named(points[:, region.contains(points).argmax()])


def _ordinary(model: Distribution) -> Floats:
    """A theta that the model allows, with nothing extreme in it."""

    def find() -> Floats:
        centre = np.array([[domain.centre] for domain in model.params.values()])
        if model.region.contains(centre)[0]:
            return centre[:, 0]
        found = model.region.scattered(np.random.default_rng(0), 1)
        if not found.size:
            raise InputError(f"No theta was found that meets the constraints of {model.name}.")
        return found[:, 0]

    return model.remembered("ordinary", find)


def _from_edge(domain: Domain, distance: float) -> float:
    return domain.low + distance if math.isfinite(domain.low) else domain.high - distance


def _lengths(model: Distribution) -> Theta:
    """A sizeable value of each coefficient of a regression, to one digit."""
    with suppress(InputError):
        lengths = model.lengths(_trial(model, _ordinary(model)))
        if lengths is not None:
            return {
                name: float(f"{value:.1g}") for name, value in model.named(lengths[:, 0]).items()
            }
    return {}


def _trial(model: Distribution, theta: Floats) -> Samples:
    return model.draw(np.random.default_rng(0), theta, 1, _TRIAL_N)


def _is_representable(model: Distribution, theta: Theta) -> bool:
    """Whether derived quantities and a few draws stay in range, and nothing lies on an edge."""
    try:
        values = model.at(theta)[1]
        samples = _trial(model, values)
    except InputError:
        # If the sampler fails at ordinary values too, the user must see that error.
        _trial(model, _ordinary(model))
        return False
    if not (np.abs(model.quantities(values[:, None])) < 1e60).all():
        return False
    if model.constraints and not model.region.room(values).all():
        return False
    numbers = samples.numbers(_TRIAL_N)
    sizes = np.abs(numbers[numbers != 0])
    if not ((sizes > 1e-60) & (sizes < 1e60)).all():
        return False
    if support := _continuous_support(model):
        room = np.minimum(support.edge_distance(numbers), np.ptp(numbers))
        if (room < 1e-10 * np.abs(numbers)).any():
            return False
    return bool(np.isfinite(model.likelihood(samples).value(values[:, None])[0]))


def _continuous_support(model: Distribution) -> Domain | None:
    """The support, if the data are exact values of one continuous family."""
    support = model.support if model.family is model else None
    return None if support is None or support.discrete or support.shape else support


def _rounded(model: Distribution, samples: Samples, digits: int | None) -> Samples:
    """To that many digits of the sample's range, wherever the support allows."""
    support = _continuous_support(model)
    if digits is None or support is None:
        return samples
    assert isinstance(samples, ColumnSamples)
    values = samples.values
    places = digits - math.floor(math.log10(np.ptp(values) or np.abs(values).max() or 1.0))
    rounded = np.array([[round(value, places) for value in values[0].tolist()]])
    kept = np.where(support.edge_distance(rounded) > 0, rounded, values)
    return replace(samples, columns=samples.columns | {next(iter(samples.columns)): kept})
