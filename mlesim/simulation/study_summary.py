"""A study in brief: for a terminal, a notebook or JSON."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from mlesim.distributions.base import Distribution
from mlesim.distributions.domains import real
from mlesim.results import plain
from mlesim.simulation.targets import PSEUDO_TRUE, TRUE, in_words

if TYPE_CHECKING:
    import pandas as pd

    from mlesim.simulation.measures.wide_tables import WideTable
    from mlesim.simulation.study import Study

_MOST_PRINTED_ROWS = 60
#: Above this in every cell, a power says no more than the standard error does.
_FULL_POWER = 0.99
_OF_ESTIMATES = ("bias", "empirical_se", "model_se", "coverage")


def main_measures(study: Study, *, power: bool = False, **options: Any) -> pd.DataFrame:
    """What a table shows by default: the measures that suit what the estimators report."""
    chosen = study.chosen(options.get("parameter"))
    names = list(_OF_ESTIMATES) if {*chosen} & {*study.parameters} or not chosen else []
    with_power = names_with_power(study, chosen, options.get("null", 0.0)) if power else []
    names += ["power"] if with_power else []
    names += ["rejection_rate"] if {*chosen} & {*study.tests} else []
    names += ["mean"] if {*chosen} & {*study.extra_columns} else []
    frame = study.performance([*names, "failure_rate"], **options)
    measure = frame["measure"]
    unwanted = (measure == "mean") & frame["parameter"].isin(study.parameters)
    unwanted |= (measure == "rejection_rate") & ~frame["parameter"].isin(study.tests)
    unwanted |= (measure == "power") & ~frame["parameter"].isin(with_power)
    # A rate of rejection is over the fits that succeeded, so it never stands without the failures.
    failed = frame.loc[measure == "failure_rate", "value"].any()
    if not (failed and {"power", "rejection_rate"} & {*names}):
        unwanted |= measure == "failure_rate"
    return frame[~unwanted]


def summary_table(study: Study, **options: Any) -> WideTable:
    """The default table, with the power too where that is of interest."""
    return study.as_table(main_measures(study, power=True, **options))


def names_with_power(study: Study, names: Sequence[str], null: Any = 0.0) -> list[str]:
    """Those of `names` whose power is of interest: an effect is there, but is sometimes missed."""
    nulls, model = study.nulls(null), study.model
    domains = model.params if isinstance(model, Distribution) else {}
    effects = [
        name
        for name in names
        if name in nulls
        and domains.get(name, real).edge_distance(nulls[name]) > 0
        and any(scenario.truth.get(name, nulls[name]) != nulls[name] for scenario in study.design)
    ]
    if not effects:
        return []
    rows = study.performance("power", parameter=effects, null=null)
    return list(dict.fromkeys(rows.loc[rows["value"] < _FULL_POWER, "parameter"]))


def targets_text(study: Study) -> list[str]:
    """A sentence for each estimator that fits a model other than the true one."""
    sentences = []
    for name, method in study.methods.items():
        reported = [o.chunk.estimates[name].names for o in study.cell_results]
        if method.parameters and not method.true_model and reported:
            pseudo = {
                key for scenario in study.design for key in scenario.pseudo_true.get(name, ())
            }
            kinds = {key: PSEUDO_TRUE if key in pseudo else TRUE for key in reported[0]}
            values = study.design[0].targets(name) if len(study.design) == 1 else None
            errors = {k: e for k, (_, e) in study.design[0].pseudo_true.get(name, {}).items()}
            sentences.append(f"{name} is judged against {in_words(kinds, values, errors)}.")
    return sentences


def title(study: Study) -> str:
    counts = sorted({cell_result.chunk.count for cell_result in study.cell_results}) or [0]
    replicates = " to ".join(f"{count:,}" for count in dict.fromkeys((counts[0], counts[-1])))
    at = ", ".join(
        f"{name} = {value:.10g}" if isinstance(value, float) else f"{name} = {value}"
        for name, value in study.design[0].values.items()
        if not isinstance(value, list | dict)
    )
    where = f" in {len(study.design)} scenarios" if len(study.design) > 1 else at and f" at {at}"
    return f"Simulation of {study.model_name}{where}: {replicates} replicates, seed {study.seed}."


def sections(study: Study) -> list[str | pd.DataFrame]:
    shown: list[str | pd.DataFrame] = [title(study)]
    if not study.complete:
        done = sum(cell_result.chunk.count for cell_result in study.cell_results)
        shown.append(f"Unfinished: {done:,} of {study.planned:,} replicates are done.")
    if study.cell_results:
        intervals = f"{100 * study.level:g}% intervals"
        shown.append(f"Monte Carlo standard errors are in brackets; coverage is of {intervals}.")
        shown += _shortened(study, summary_table(study), "table")
        shown += ["\n".join(targets)] if (targets := targets_text(study)) else []
    for heading, frame, source in (
        (
            "These fits failed; the measures are over the estimates, intervals and p-values given:",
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
        "scenario_names": [scenario.name for scenario in study.design],
        "targets": study.targets().to_dict("records"),
        "performance": study.performance().to_dict("records"),
        "failures": study.failures().to_dict("records"),
        "remarks": study.remarks().to_dict("records"),
    }
    return dict(plain(summary))
