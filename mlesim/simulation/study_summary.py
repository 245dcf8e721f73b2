"""A study in brief: for a terminal, a notebook or JSON."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from mlesim.results import plain

if TYPE_CHECKING:
    import pandas as pd

    from mlesim.simulation.study import Study

_MOST_PRINTED_ROWS = 60


def title(study: Study) -> str:
    counts = sorted({cell_result.chunk.count for cell_result in study.cell_results}) or [0]
    replicates = " to ".join(f"{count:,}" for count in dict.fromkeys((counts[0], counts[-1])))
    at = ", ".join(
        f"{name} = {value:.10g}" if isinstance(value, float) else f"{name} = {value}"
        for name, value in study.design[0].values.items()
        if np.ndim(value) == 0
    )
    where = f"at {at}" if len(study.design) == 1 else f"in {len(study.design)} scenarios"
    return f"Simulation of {study.model_name} {where}: {replicates} replicates, seed {study.seed}."


def sections(study: Study) -> list[str | pd.DataFrame]:
    shown: list[str | pd.DataFrame] = [title(study)]
    if not study.complete:
        done = sum(cell_result.chunk.count for cell_result in study.cell_results)
        shown.append(f"Unfinished: {done:,} of {study.planned:,} replicates are done.")
    if study.cell_results:
        intervals = f"{100 * study.level:g}% intervals"
        shown.append(f"Monte Carlo standard errors are in brackets; coverage is of {intervals}.")
        shown += _shortened(study, study.table(), "table")
    for heading, frame, source in (
        (
            "These fits failed; the measures are over the finite estimates and all intervals:",
            study.failures(),
            "failures",
        ),
        ("Warnings, printed lines and other remarks:", study.remarks(), "remarks"),
    ):
        if len(frame):
            shown += [heading, *_shortened(study, frame, source)]
    return shown


def _shortened(study: Study, frame: pd.DataFrame, source: str) -> list[str | pd.DataFrame]:
    frame = frame.drop(columns="scenario") if len(study.design) == 1 else frame
    if len(frame) <= _MOST_PRINTED_ROWS:
        return [frame]
    return [frame.head(_MOST_PRINTED_ROWS), f"study.{source}() has all {len(frame):,} rows."]


def as_json(study: Study) -> dict[str, Any]:
    summary = {
        "model": study.model_name,
        "scenarios": study.scenarios,
        "n": study.sizes,
        "replicates": study.replicates,
        "estimators": {name: method.label for name, method in study.methods.items()},
        "level": study.level,
        "seed": study.seed,
        "complete": study.complete,
        "performance": study.performance().to_dict("records"),
        "failures": study.failures().to_dict("records"),
        "remarks": study.remarks().to_dict("records"),
    }
    return dict(plain(summary))
