"""Whether a model's likelihood can have several peaks, or be unbounded, found by trying it."""

from collections.abc import Callable
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from mlesim.arrays import Floats, Ints
from mlesim.distributions import ColumnSamples, Distribution, Samples
from mlesim.errors import InputError
from mlesim.fitting.climbs import Kind, Peaks

#: Climbs from varied starts on each sample, and which sample each is for. Unless the flag is set,
#: those that Newton's method cannot finish are left unknown, which is far quicker.
ManyClimbs = Callable[[Samples, bool], tuple[Peaks, Ints]]
#: Where Newton's method mostly fails, one in this many of the samples is searched to the end.
_THINNING = 7
#: Searches that end further apart than this in log-likelihood are on different peaks.
DISTINCT = 1e-5
#: With this many parameters, a likelihood that has a limit can have a peak on the way to it.
_PEAK_AND_LIMIT = 3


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
        return Modality(Rivals.ANYWHERE)
    found: Modality = model.by_structure("modality", lambda: _tried(model, search))
    return found


def _tried(model: Distribution, search: ManyClimbs) -> Modality:
    """Whether many climbs agree on samples made to have rival maxima.

    The outcome depends on the model alone, so an estimate still depends on its sample alone.
    """
    samples = _awkward_samples(model)
    if samples is None:
        return Modality(Rivals.ANYWHERE)
    peaks, group = search(samples, False)
    if peaks.best_of_each(group).found.mean() < 0.5:
        peaks, group = search(samples.take(slice(None, None, _THINNING)), True)
    best = peaks.best_of_each(group)
    lower = peaks.found & (peaks.value < best.value[group] - DISTINCT)
    unbounded = bool(((peaks.kind == Kind.UNBOUNDED) & best.found[group]).any())
    if unbounded or best.found.mean() < 0.5 or (lower & ~peaks.on_boundary).any():
        return Modality(Rivals.ANYWHERE, unbounded)
    irregular = peaks.on_boundary | (~peaks.found & np.isfinite(peaks.value))
    # A search that ends elsewhere and higher shows a limit, or an edge, beyond a peak.
    higher = irregular & (peaks.value > best.value[group] + DISTINCT) & best.found[group]
    if higher.any() or (irregular.any() and len(model.params) >= _PEAK_AND_LIMIT):
        return Modality(Rivals.IN_SMALL_SAMPLES)
    return Modality(Rivals.AT_EDGES if (irregular & best.found[group]).any() else Rivals.NOWHERE)


def _awkward_samples(model: Distribution, count: int = 12) -> ColumnSamples | None:
    """`count` squared small samples, each pooled from three values of theta."""
    rng, domains, parts = np.random.default_rng(0), model.params.values(), []
    for _ in range(count):
        theta = [d.move(d.centre, rng.normal(scale=0.8 if d.bounded else 2)) for d in domains]
        try:
            part = model.draw(rng, np.array(theta), count, len(domains) + 1)
        except InputError:
            return None
        if not isinstance(part, ColumnSamples) or part.shared:
            return None
        parts.append(part.columns)

    def pooled(name: str) -> Floats:
        stack = np.array([part[name] for part in parts])
        thirds = [stack, np.roll(stack, 1, axis=0)[:, ::-1], np.roll(stack, 5, axis=(0, 1))]
        return np.concatenate(thirds, axis=2).reshape(count * count, -1)

    return ColumnSamples({name: pooled(name) for name in parts[0]})
