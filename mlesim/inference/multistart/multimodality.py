"""Whether a model's likelihood can have several peaks, or be unbounded, found by trying it."""

from collections.abc import Callable
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from mlesim.arrays import Floats, Ints
from mlesim.distributions import ColumnSamples, Distribution, Samples
from mlesim.distributions.domains import example_values
from mlesim.errors import InputError
from mlesim.inference.optimize.optimizer_state import Kind, Peaks

#: Climbs from varied starts on each sample, and which sample each is for. Unless the flag is set,
#: those that Newton's method cannot finish are left unknown, which is far quicker.
ManyClimbs = Callable[[Samples, bool], tuple[Peaks, Ints]]
#: Where Newton's method mostly fails, one in this many of the samples is searched to the end.
_THINNING = 7
#: Searches that end further apart than this in log-likelihood are on different peaks.
DISTINCT = 1e-5
#: Most rival peaks are accidents of a small sample, and are gone at this n.
LARGE_SAMPLE = 240
#: The thetas behind the small awkward samples, and behind the large ones.
_SMALL_COUNT, _LARGE_COUNT = 12, 7
#: In free units, the reach of thetas that replace those which break a joint constraint.
_ALLOWED_REACH = 1.5
#: Maxima on neighbouring kinks differ by less than this.
_NEIGHBOURING_KINKS = 2.0
#: With this many parameters, a likelihood that has a limit can have a peak on the way to it.
PEAK_AND_LIMIT = 3


class Rivals(Enum):
    """Where a climb can end other than at the highest maximum."""

    NOWHERE = auto()
    AT_EDGES = auto()
    IN_SMALL_SAMPLES = auto()
    ANYWHERE = auto()


class Modality(NamedTuple):
    rivals: Rivals
    #: Whether it is known to be unbounded on ordinary samples.
    unbounded: bool = False


def modality_of(model: Distribution, search: ManyClimbs) -> Modality:
    if model.single_peaked or any(domain.discrete for domain in model.params.values()):
        return Modality(Rivals.NOWHERE)
    if model.single_peaked is not None or model.structure is None:
        return Modality(Rivals.ANYWHERE, model.has_spikes)
    found: Modality = model.by_structure("modality", lambda: _tried(model, search))
    return found


def _tried(model: Distribution, search: ManyClimbs) -> Modality:
    """Whether many climbs agree on samples made to have rival maxima.

    The outcome depends on the model alone, so an estimate still depends on its sample alone.
    """
    samples = _awkward_samples(model, _SMALL_COUNT, len(model.params) + 1)
    if samples is None or samples.shared:  # Odd constants can make rivals in a small sample.
        return Modality(Rivals.ANYWHERE)
    if model.is_series:  # Their climbs are dear, and a few quick ones mostly settle it.
        found = _modality_of_climbs(model, *search(samples.take(slice(0, None, _THINNING)), False))
        if found.rivals is Rivals.ANYWHERE:
            return found
    return _modality_of_climbs(model, *_climbs(samples, search))


def _modality_of_climbs(model: Distribution, peaks: Peaks, group: Ints) -> Modality:
    best = peaks.best_of_each(group)
    lower = peaks.found & (peaks.value < best.value[group] - DISTINCT)
    unbounded = bool(((peaks.kind == Kind.UNBOUNDED) & best.found[group]).any())
    if unbounded or best.found.mean() < 0.5 or (lower & ~peaks.on_boundary).any():
        return Modality(Rivals.ANYWHERE, unbounded)
    irregular = peaks.on_boundary | (~peaks.found & np.isfinite(peaks.value))
    # Where a series' dependence is weak, what governs its memory is free to have rivals at any n.
    if irregular.any() and model.is_series:
        return Modality(Rivals.ANYWHERE)
    # A search that ends elsewhere and higher shows a limit, or an edge, beyond a peak.
    higher = irregular & (peaks.value > best.value[group] + DISTINCT) & best.found[group]
    if higher.any() or (irregular.any() and len(model.params) >= PEAK_AND_LIMIT):
        return Modality(Rivals.IN_SMALL_SAMPLES)
    return Modality(Rivals.AT_EDGES if (irregular & best.found[group]).any() else Rivals.NOWHERE)


def has_rivals_in_large_samples(model: Distribution, search: ManyClimbs) -> bool:
    """Whether a model with rival peaks still has them in awkward samples of LARGE_SAMPLE values."""

    def tried() -> bool:
        # The outcome is kept by structure, so it must not depend on this model's own rows.
        rows = {name: example_values(model.domains[name]) for name in model.row_constants}
        ordinary = model.fix(**rows).prepared() if rows else model
        samples = _awkward_samples(ordinary, _LARGE_COUNT, LARGE_SAMPLE // 3)
        if samples is None:
            return True
        peaks, group = _climbs(samples, search)
        best = peaks.best_of_each(group)
        lower = (peaks.kind == Kind.ATTAINED) & ~peaks.on_boundary
        # Neighbouring kinks are local maxima too, but they have a search of their own.
        gap = np.where(peaks.nonsmooth.any(axis=0), _NEIGHBOURING_KINKS, DISTINCT)
        return bool((lower & (peaks.value < best.value[group] - gap)).any() or not best.found.any())

    if model.structure is None or model.single_peaked is not None:
        return True
    return bool(model.by_structure("rivals in large samples", tried))


def _climbs(samples: Samples, search: ManyClimbs) -> tuple[Peaks, Ints]:
    peaks, group = search(samples, False)
    if peaks.best_of_each(group).found.mean() < 0.5:
        return search(samples.take(slice(None, None, _THINNING)), True)
    return peaks, group


def _awkward_samples(model: Distribution, count: int, size: int) -> ColumnSamples | None:
    """`count` squared samples, each pooled from `size` values at each of three thetas."""
    rng, domains, parts = np.random.default_rng(0), model.params.values(), list[ColumnSamples]()
    allowed = model.region.scattered(rng, count, _ALLOWED_REACH).T if model.constraints else None
    for k in range(count):
        theta = [d.move(d.centre, rng.normal(scale=0.8 if d.bounded else 2)) for d in domains]
        if (
            allowed is not None
            and len(allowed)
            and not model.region.contains(np.array(theta)[:, None])[0]
        ):
            theta = allowed[k % len(allowed)]
        try:
            part = model.draw(rng, np.array(theta), count, size)
        except InputError:
            return None
        if not isinstance(part, ColumnSamples):
            return None
        parts.append(part)

    def pooled(name: str) -> Floats:
        if name in parts[0].shared:
            return np.tile(parts[0].columns[name], 3)
        stack = np.array([part.columns[name] for part in parts])
        thirds = [stack, np.roll(stack, 1, axis=0)[:, ::-1], np.roll(stack, 5, axis=(0, 1))]
        return np.concatenate(thirds, axis=2).reshape(count * count, -1)

    return ColumnSamples({name: pooled(name) for name in parts[0].columns}, parts[0].shared)
