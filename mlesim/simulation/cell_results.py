"""The results in one cell of a study, and the theory that goes with them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from mlesim.arrays import Floats
from mlesim.simulation.cell import Cell
from mlesim.simulation.estimates import Chunk
from mlesim.simulation.execution.jobs import Job, Task
from mlesim.simulation.execution.scheduler import Scheduler
from mlesim.simulation.predictions import Prediction, prediction_if_any


@dataclass(eq=False)
class CellResult:
    #: The scenario's position in the study.
    scenario: int
    n: int
    chunk: Chunk
    #: None in a study that was loaded without its model.
    cell: Cell | None = None
    #: None until something asks for it.
    theory: Prediction | None = None
    #: The units of `chunk.score`, while there is no `theory` to hold them.
    score_units: Floats | None = None

    def add_theory(self) -> None:
        if self.theory is None and self.cell is not None:
            self.theory = prediction_if_any(self.cell.source, self.n, self.score_units)

    @property
    def lacks_scores(self) -> bool:
        wanted = self.theory is not None and self.theory.score_units is not None
        return self.chunk.true_loglik is None or (wanted and self.chunk.score is None)


def add_scores(cell_results: Sequence[CellResult], workers: int | None) -> None:
    """Draw the samples again for their scores and log-likelihoods at the true theta.

    Most of a fast study's time would go on these, so they wait until they are asked for.
    """
    owners, ranges = {}, []
    for cell_result in cell_results:
        if cell_result.cell is not None and cell_result.lacks_scores:
            units = None if cell_result.theory is None else cell_result.theory.score_units
            job = Job(cell_result.cell, {}, 0.0, True, units)
            owners[job] = cell_result
            ranges += [Task(job, *run) for run in cell_result.chunk.runs()]
    pieces: dict[Job, list[Chunk]] = {job: [] for job in owners}
    with Scheduler(workers) as scheduler:
        for job, piece in scheduler.stream(ranges):
            pieces[job].append(piece)
    for job, cell_result in owners.items():
        scored = Chunk.join(pieces.pop(job))
        cell_result.chunk = replace(
            cell_result.chunk, score=scored.score, true_loglik=scored.true_loglik
        )
