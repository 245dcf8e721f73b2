"""Whether a model's likelihood can have more than one peak, found by trying it."""

from collections.abc import Callable
from enum import Enum, auto

import numpy as np

from mlesim.arrays import Floats, Ints
from mlesim.errors import InputError
from mlesim.fitting.climbs import Peaks
from mlesim.fitting.status import Status
from mlesim.models import BaseModel, ColumnSamples, Samples

#: Climbs from varied starts on each sample, and which sample each is for.
ManyClimbs = Callable[[Samples], tuple[Peaks, Ints]]


class Rivals(Enum):
    """Where a climb can end other than at the highest maximum."""

    NOWHERE = auto()
    AT_EDGES = auto()
    ANYWHERE = auto()


def rivals_of(model: BaseModel, search: ManyClimbs) -> Rivals:
    if model.single_peaked is not None:
        return Rivals.NOWHERE if model.single_peaked else Rivals.ANYWHERE
    if model.structure is None:
        return Rivals.ANYWHERE
    found: Rivals = model.by_structure("rivals", lambda: _look_for_rivals(model, search))
    return found


def _look_for_rivals(model: BaseModel, search: ManyClimbs) -> Rivals:
    """Whether many climbs agree on samples made to have rival maxima.

    The outcome depends on the model alone, so an estimate still depends on its sample alone.
    """
    samples = _awkward_samples(model)
    if samples is None:
        return Rivals.ANYWHERE
    peaks, group = search(samples)
    best = peaks.best_of_each(group)
    lower = peaks.found & (peaks.value < best.value[group] - 1e-5)
    spike = (peaks.status == Status.NO_MLE) & best.found[group]
    if best.found.mean() < 0.5 or (spike | (lower & (peaks.status == Status.OK))).any():
        return Rivals.ANYWHERE
    return Rivals.AT_EDGES if lower.any() else Rivals.NOWHERE


def _awkward_samples(model: BaseModel, count: int = 12) -> ColumnSamples | None:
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
