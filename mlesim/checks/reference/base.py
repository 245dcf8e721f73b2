"""The reference that needs no likelihood: a target for each estimate, and a unit for its error."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import cache

import numpy as np

from mlesim.arrays import Bools, Floats
from mlesim.checks.bands import NORMAL_IQR
from mlesim.distributions.parameters import Parameterized
from mlesim.inference.intervals import wald_multiplier
from mlesim.simulation.cell import Cell
from mlesim.simulation.estimates import Chunk, Estimates
from mlesim.simulation.estimators import Estimator
from mlesim.simulation.execution.scheduler import Scheduler
from mlesim.simulation.sources import DataSource

LEVEL = 0.95
WALD_Z = wald_multiplier(LEVEL)
#: The first n at which a verdict on a limit may be given.
FIRST_N = 1600
#: Up to this n, even a symmetric L may be far from normal, as on a coarse lattice.
SMALL_N = 100
#: Why a property may not apply.
NO_LIKELIHOOD, WRONG_MODEL = "there is no likelihood", "the fitted model is not the true one"


class Reference:
    """By itself it has no scores and no bounds. The subclasses add those from a likelihood."""

    #: Why efficiency cannot be judged, if that is so for every name.
    lacks_bound: str | None = NO_LIKELIHOOD
    #: False if the sampler is at fault, so that the score lacks a mean of 0.
    trusts_score = True

    def __init__(
        self,
        source: DataSource,
        model: Parameterized,
        targets: Mapping[str, float],
        seed: int,
        scheduler: Scheduler,
    ) -> None:
        """`model` has the estimates' names and domains. Only finite targets are judged."""
        self.source, self.model, self._seed, self._scheduler = source, model, seed, scheduler
        self.truth = {name: value for name, value in targets.items() if math.isfinite(value)}
        #: The parameters at their targets, from which searches start.
        self.theta = np.array([self.truth.get(k, d.centre) for k, d in model.params.items()])
        self.unit = cache(self._unit)
        self._edge_distances = model.edge_distances(self.theta)
        self._estimates: dict[int, Estimates] = {}

    def cell(self, n: int) -> Cell:
        return Cell(self.source, n, self._seed)

    def replicates(
        self, key: str, estimator: Estimator, n: int, had: Chunk | None, stop: int
    ) -> Chunk:
        """The estimator's first `stop` replicates at n, of which it `had` some."""
        start = had.count if had else 0
        units = self.score_units
        chunk = self._scheduler.run(self.cell(n), {key: estimator}, start, stop, LEVEL, units)
        chunk = Chunk.join([had, chunk]) if had else chunk
        self._estimates[n] = chunk.estimates[key]
        return chunk

    # The targets.

    def errors(self, name: str, estimates: Floats) -> Floats:
        return self.model.domain(name).difference(estimates, self.truth[name])

    def target_error(self, name: str) -> float:
        """The Monte Carlo standard error of a target that was found by simulation."""
        return 0.0

    def edge_distance(self, name: str) -> float:
        """Infinite for a finite set, whose ends are members like any other."""
        return self._edge_distances[name]

    @property
    def on_edge(self) -> list[str]:
        return [name for name in self.model.params if self.edge_distance(name) == 0]

    def as_likely_as_target(self, chunk: Chunk) -> Bools:
        """A maximum of the likelihood always is, so any other estimate is the estimator's doing."""
        return np.zeros(chunk.count, dtype=bool)

    def why_off_target(self, name: str) -> str:
        """A sentence, if theory says that estimates of `name` converge to something else."""
        return ""

    def _unit(self, name: str) -> float:
        """u: one observation's standard deviation, or the distance to an edge if that is less."""
        domain, true = self.model.domain(name), self.truth[name]
        if domain.values is not None:
            return min((abs(value - true) for value in domain.values if value != true), default=1.0)
        sd = self._sd_of_one(name) or abs(true) or 1.0
        return min(sd, self.edge_distance(name) or np.inf)

    def _sd_of_one(self, name: str) -> float | None:
        """From the estimator's own spread, at the first size past the small ones that has any."""
        sizes = sorted(self._estimates, key=lambda n: (n <= SMALL_N, abs(n - SMALL_N)))
        sds = (quartile_sd(self.errors_in(self._estimates[n], name)) * n**0.5 for n in sizes)
        return next((sd for sd in sds if sd > 0), None)

    def errors_in(self, found: Estimates, name: str) -> Floats:
        """NaN where a fit failed."""
        values = found.rows_for("estimate", [name])[0]
        return self.errors(name, np.where(found.success & np.isfinite(values), values, np.nan))

    # What needs a score.

    @property
    def regular(self) -> Bools:
        """The parameters whose score may be used."""
        return np.zeros(len(self.theta), dtype=bool)

    @property
    def score_units(self) -> Floats | None:
        return None

    @property
    def singular(self) -> list[str]:
        """The parameters of a direction in which the information is 0, and the MLE slow."""
        return []

    def bound(self, name: str, n: int) -> float:
        """The standard deviation of L, or NaN. Under the true model, the Cramér-Rao bound."""
        return np.nan

    def has_bound(self, name: str) -> bool:
        return not np.isnan(self.bound(name, FIRST_N))

    def is_irregular(self, name: str) -> bool:
        """Whether the model is known to lack the usual theory for `name`."""
        return False

    def first_order_bias(self, name: str, n: int) -> float:
        return np.nan

    def loadings(self, name: str, n: int) -> Floats:
        """What turns a sample's score, in `score_units`, into the influence L on `name`."""
        return np.zeros(len(self.theta))

    def is_noisy(self, n: int) -> bool:
        """Whether the information is simulated, and too coarsely to stand for the true one."""
        return False

    def is_normal(self, n: int) -> bool:
        """Whether L may be taken for normal."""
        return False


def quartile_sd(errors: Floats) -> float:
    """The standard deviation of a normal law with the same quartiles. NaN if most errors are."""
    if np.isnan(errors).mean() > 0.5:
        return np.nan
    return float(np.ptp(np.nanquantile(errors, [0.25, 0.75]))) / NORMAL_IQR
