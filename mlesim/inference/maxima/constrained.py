"""Local searches under joint constraints."""

import numpy as np

from mlesim.arrays import Bools, Floats, Ints
from mlesim.distributions.constraints import Region
from mlesim.inference.maxima.classification import classify
from mlesim.inference.objective import Objective
from mlesim.inference.optimize.ascent import ascend_smoothly
from mlesim.inference.optimize.barrier import NEAR_EDGE, ON_EDGE, along_central_path, is_near_edge
from mlesim.inference.optimize.direct_search import made_possible
from mlesim.inference.optimize.optimizer_state import OptimizerState, Peaks


def inside_region(objective: Objective, region: Region, start: Floats) -> Floats:
    """`start`, with the points that break a constraint brought in. Held parameters stay."""
    if not len(outside := np.flatnonzero(~region.contains(start))):
        return start
    part, start = objective.take(outside), start.copy()
    repaired = region.repaired(start[:, outside], part.space.lengths)
    start[:, outside] = made_possible(part, np.where(part.free, repaired, start[:, outside]))
    return start


def classify_in_region(
    objective: Objective,
    region: Region,
    start: Floats,
    climbs: OptimizerState,
    wanted: Bools | None,
) -> Peaks:
    """As `classify`, after the searches that an edge has stopped are made again with a barrier."""
    wanted = np.ones(len(climbs.value), dtype=bool) if wanted is None else wanted
    stopped = np.flatnonzero(climbs.undecided & wanted)
    stopped = stopped[
        is_near_edge(objective.take(stopped), region, climbs.theta[:, stopped], NEAR_EDGE)
    ]
    if not len(stopped) or region.barrier is None:
        return classify(objective, climbs, wanted)
    found = with_barrier(objective.take(stopped), region, start[:, stopped])
    kept = found.found & (found.value >= climbs.value[stopped] - objective.most_rounding)
    peaks = classify(objective, climbs, wanted & ~_marked(stopped[kept], len(wanted)))
    peaks.put(stopped[kept], found.take(kept))
    return peaks


def with_barrier(objective: Objective, region: Region, start: Floats) -> Peaks:
    """On an edge, the covariance is that of the model confined to the edge."""
    assert region.barrier is not None
    faint, start = along_central_path(objective, region.barrier, start)
    peaks = classify(faint, ascend_smoothly(faint, start))
    peaks.value += objective.value(peaks.point) - faint.value(peaks.point)
    peaks.on_boundary |= peaks.found & is_near_edge(objective, region, peaks.point, ON_EDGE)
    peaks.concave[:] = False
    return peaks


def mark_edges(objective: Objective, region: Region, peaks: Peaks, irregular: Bools) -> None:
    """Give the maxima that a formula has put on an edge their status and their covariance."""
    which = np.flatnonzero(irregular)
    which = which[is_near_edge(objective.take(which), region, peaks.point[:, which], ON_EDGE)]
    if not len(which) or region.barrier is None:
        return
    part = objective.take(which)
    start = region.repaired(
        part.space.inside(peaks.theta[:, which]), part.space.lengths, always=True
    )
    found = with_barrier(part, region, start)
    found.theta, found.value = peaks.theta[:, which], peaks.value[which]
    peaks.put(which[found.found], found.take(found.found))


def _marked(places: Ints, count: int) -> Bools:
    return np.isin(np.arange(count), places)
