"""Run a simulation study, or open a stored one."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from mlesim.errors import probability, whole_number
from mlesim.simulation import rounding
from mlesim.simulation.cell_results import CellResult
from mlesim.simulation.design import (
    Scenario,
    read_estimators,
    read_scenarios,
    read_sizes,
    require_memory,
)
from mlesim.simulation.estimates import Chunk
from mlesim.simulation.execution.jobs import Job, Task
from mlesim.simulation.execution.progress import Progress, reporting
from mlesim.simulation.execution.scheduler import Scheduler
from mlesim.simulation.plan import StudyPlan
from mlesim.simulation.predictions import Prediction, prediction_if_any
from mlesim.simulation.relabelling import Relabeller
from mlesim.simulation.sources import Origin, resolve_origin
from mlesim.simulation.study import Study
from mlesim.simulation.targets import read_target, require_fitted_model
from mlesim.thread_limits import one_thread

if TYPE_CHECKING:
    from mlesim.simulation.store.checkpoint import Checkpoint


def simulate(
    model: Origin | str,
    theta: Mapping[str, Any] | Sequence[Mapping[str, Any]],
    *,
    n: int | Sequence[int],
    replicates: int,
    estimators: Mapping[str, Any] | None = None,
    target: str = "true",
    level: float = 0.95,
    seed: int = 0,
    workers: int | None = None,
    executor: Any = None,
    store: str | os.PathLike[str] | None = None,
    progress: Progress | bool | None = None,
) -> Study:
    """Draw `replicates` samples for each scenario in `theta` and each `n`, and estimate from each.

    `model` is a model or a `DataGenerator`. `theta` is one scenario, a list of them, or a dict of
    them by name. An estimator that fits another model is judged against the true value where a name
    has one, and otherwise against its pseudo-true value; with `target="pseudo_true"`, always so.

    All the `estimators` see the same samples. The numbers do not depend on `workers` (by default
    every core) or on `executor` (a `concurrent.futures.Executor` or a Dask client). With `store`, a
    folder, finished work is kept: the same call resumes, and a larger one extends it.
    `progress=True` shows a progress bar.
    """
    model, scenarios, sizes = resolve_origin(model), read_scenarios(theta), read_sizes(n)
    replicates, seed = whole_number("replicates", replicates), whole_number("seed", seed, 0)
    level, chosen = probability("level", level), read_estimators(estimators)
    target = read_target(target)
    require_fitted_model(target, chosen)
    names = sum(len(estimator.fitted(model).names) or 1 for estimator in chosen.values())
    with ExitStack() as stack:
        scheduler = Scheduler(workers, executor, stack.enter_context(reporting(progress)))
        require_memory(
            len(scenarios) * len(sizes),
            replicates,
            names,
            max(sizes),
            scheduler.workers,
            model.unit_size,
        )
        with one_thread():
            plan = StudyPlan(model, scenarios, sizes, replicates, chosen, level, seed, target)
        checkpoint = None
        if store is not None:
            from mlesim.simulation.store.checkpoint import checkpointing
            from mlesim.simulation.store.folder import Store

            checkpoint = stack.enter_context(checkpointing(Store(store), plan, executor))
        cell_results = _run(
            plan, stack.enter_context(scheduler), checkpoint, scored=executor is not None
        )
    settings = plan.settings
    return Study(
        model,
        model.name,
        settings[0].cell.source.model.names,
        [setting.scenario for setting in settings],
        plan.methods,
        cell_results,
        level,
        seed,
        planned=len(cell_results) * replicates,
        workers=scheduler.workers,
        call=plan.call,
        sampler_checksums={
            index: (s.cell.n, s.sampler_checksum) for index, s in enumerate(settings)
        },
    )


def load(store: str | os.PathLike[str], model: Origin | str | None = None) -> Study:
    """A stored study, finished or not. Only `study.sample` needs the `model`."""
    from mlesim.simulation.store.checkpoint import stored_study
    from mlesim.simulation.store.folder import Store

    return stored_study(Store(store), None if model is None else resolve_origin(model))


def _run(
    plan: StudyPlan, scheduler: Scheduler, checkpoint: Checkpoint | None, *, scored: bool
) -> list[CellResult]:
    """Scores wait until asked for, unless there is a store or `scored` is set, as for a cluster."""
    positions: dict[Job, tuple[int, Prediction | None]] = {}
    pieces: dict[Job, list[Chunk]] = {}
    ranges: list[Task] = []
    for index, setting, cell in plan.cells():
        theory = checkpoint.theory(cell) if checkpoint else None
        if scored and not checkpoint:
            theory = prediction_if_any(cell.source, cell.n)
        units = None if theory is None else theory.score_units
        job = Job(cell, setting.estimators, plan.level, theory is not None, units)
        finished = checkpoint.finished(cell) if checkpoint else None
        positions[job], pieces[job] = (index, theory), [finished] if finished else []
        ranges += [Task(job, *gap) for gap in _gaps(finished, plan.replicates)]
    unchecked = set(positions)

    def check_rounding(job: Job, chunk: Chunk) -> None:
        """Measure the bias from rounding, once for each cell in which a draw was rounded."""
        remarks = next(iter(chunk.estimates.values())).remarks
        if job in unchecked and rounding.REMARK in remarks.values():
            unchecked.remove(job)
            with one_thread():
                rounding.require_harmless_rounding(
                    job.cell, job.estimators, job.level, plan.replicates
                )

    for job, stored in pieces.items():
        for chunk in stored:
            check_rounding(job, chunk)
    for job, chunk in scheduler.stream(ranges):
        check_rounding(job, chunk)
        pieces[job].append(chunk)
        if checkpoint:
            checkpoint.add(job.cell, chunk)
    cell_results, relabeller = [], Relabeller(plan.level)
    for job, (index, theory) in positions.items():
        raw = Chunk.join(pieces.pop(job))
        chunk = _relabelled(relabeller, job, plan.settings[index].scenario, raw)
        if checkpoint and chunk is not raw:
            checkpoint.save_relabelled(job.cell, chunk)
        cell_results.append(CellResult(index, job.cell.n, chunk, job.cell, theory))
    return cell_results


def _relabelled(relabeller: Relabeller, job: Job, scenario: Scenario, chunk: Chunk) -> Chunk:
    for name, estimator in job.estimators.items():
        chunk = relabeller.relabelled(job.cell, scenario.targets(name), chunk, {name: estimator})
    return chunk


def _gaps(finished: Chunk | None, replicates: int) -> Iterator[tuple[int, int]]:
    """The ranges of replicates that are still to be computed."""
    start = 0
    for low, high in finished.runs() if finished else ():
        yield start, low
        start = high
    yield start, replicates
