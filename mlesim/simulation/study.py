"""The result of a simulation study."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from mlesim.arrays import Floats
from mlesim.distributions.entries import array_name
from mlesim.errors import InputError, one_of, suggest, whole_number
from mlesim.results import Result
from mlesim.simulation.cell import Cell, same_checksum
from mlesim.simulation.cell_results import CellResult, add_scores
from mlesim.simulation.design import EstimatorInfo, Scenario
from mlesim.simulation.estimates import Chunk
from mlesim.simulation.estimators import Estimator
from mlesim.simulation.measures.definitions import (
    FROM_THEORY,
    MEASURES,
    ON_REQUEST,
    Measures,
    read_measures,
)
from mlesim.simulation.measures.series import measured, series_of
from mlesim.simulation.sources import Origin
from mlesim.simulation.store.replay import same_data
from mlesim.simulation.study_summary import as_json, main_measures, sections, title
from mlesim.simulation.targets import Targets

if TYPE_CHECKING:
    import pandas as pd

    from mlesim.simulation.measures.wide_tables import WideTable

#: A factor with one of these names, such as the uniform's `upper`, gets a prefix in the tables.
_RESERVED_COLUMNS = {
    *("scenario", "n", "estimator", "replicate", "parameter", "true", "estimate", "se", "lower"),
    *("upper", "loglik", "status", "measure", "value", "mcse", "used", "needed", "message"),
    *(
        "count",
        "share",
        "statistic",
        "degrees",
        "quantile",
        "distance",
        "pvalue",
        "target",
        *MEASURES,
    ),
}
#: A name, or several. The name of an array stands for all its entries.
Names = str | Iterable[str] | None


@dataclass(eq=False, repr=False)
class Study(Result):
    """Every replicate's estimates, and the tables made from them. pandas loads on first use."""

    #: None in a study that was loaded without its model's code.
    model: Origin | None
    model_name: str
    #: The model's parameters and derived quantities.
    names: tuple[str, ...]
    design: list[Scenario]
    methods: dict[str, EstimatorInfo]
    #: One for each scenario and n that has results.
    cell_results: list[CellResult]
    level: float
    seed: int
    #: The number of replicates asked for, over all the cells. A stored study may hold fewer.
    planned: int = 0
    #: The cores that later work, such as the theory, may use.
    workers: int | None = None
    #: Python source that repeats the study, as far as that can be known.
    call: str = ""
    #: By scenario: an n, and the sampler's checksum at that n when the study ran.
    sampler_checksums: dict[int, tuple[int, list[float]]] = field(default_factory=dict)

    @staticmethod
    def from_chunks(
        results: Sequence[tuple[Cell, Chunk, Floats | None]],
        estimators: Mapping[str, Estimator],
        level: float,
        workers: int | None = None,
        targets: Mapping[str, Targets] | None = None,
    ) -> Study:
        """A study from each cell's results of `Scheduler.run`, with their `score_units`.

        Any scores must be the true model's. `targets` are by estimator, for one scenario.
        """
        model, seed = results[0][0].source.model, results[0][0].seed
        scenarios = {
            c.scenario_key: Scenario.of(c, c.source.scenario, targets or {}) for c, _, _ in results
        }
        cell_results = [
            CellResult(list(scenarios).index(cell.scenario_key), cell.n, chunk, cell, None, units)
            for cell, chunk, units in results
        ]
        methods = {
            name: EstimatorInfo.of(estimator, model) for name, estimator in estimators.items()
        }
        design = list(scenarios.values())
        return Study(
            model, model.name, model.names, design, methods, cell_results, level, seed, 0, workers
        )

    # The design.

    @property
    def scenarios(self) -> list[dict[str, Any]]:
        """Each scenario's values, in the order of `scenario_labels`."""
        return [dict(scenario.values) for scenario in self.design]

    @cached_property
    def scenario_labels(self) -> Sequence[int | str]:
        """What the column `scenario` holds: the names, or if there are none, the positions."""
        if not any(scenario.name for scenario in self.design):
            return range(len(self.design))
        return [scenario.name or f"scenario {k}" for k, scenario in enumerate(self.design)]

    def scenario_index(self, scenario: int | str) -> int:
        """The position of a scenario that is given by name or by position."""
        if isinstance(scenario, str):
            names = [label for label in self.scenario_labels if isinstance(label, str)]
            if not names:
                raise InputError(f"The scenarios have no names; give a position, not {scenario!r}.")
            return names.index(one_of("scenario", scenario, names))
        if (index := whole_number("scenario", scenario, 0)) >= len(self.design):
            raise InputError(f"scenario must be from 0 to {len(self.design) - 1}, not {scenario}.")
        return index

    @property
    def sizes(self) -> list[int]:
        """The sample sizes n."""
        return list(dict.fromkeys(cell_result.n for cell_result in self.cell_results))

    @property
    def estimators(self) -> list[str]:
        """The estimators' names."""
        return list(self.methods)

    @property
    def parameters(self) -> list[str]:
        """Every name that an estimator estimates."""
        return self._reported("names")

    @cached_property
    def tests(self) -> list[str]:
        """Every name under which an estimator gives a p-value."""
        return self._reported("pvalues")

    @cached_property
    def extra_columns(self) -> dict[str, str]:
        """Each extra output, with its column in `estimates`."""
        taken = {*_RESERVED_COLUMNS, *self.factor_columns}
        return {k: f"extra_{k}" if k in taken else k for k in self._reported("extras")}

    def _reported(self, field: str) -> list[str]:
        reports = (getattr(e, field) for o in self.cell_results for e in o.chunk.estimates.values())
        return list(dict.fromkeys(name for names in reports for name in names))

    @property
    def estimands(self) -> list[str]:
        """What figures show by default: the names that have a true value, and the tests."""
        pseudo = self.design[0].pseudo_true
        reports = [pair for o in self.cell_results for pair in o.chunk.estimates.items()]
        true = {k for key, e in reports for k in e.names if k not in pseudo.get(key, ())}
        found = [name for name in self.parameters if name in true and name in self.design[0].truth]
        return list(dict.fromkeys([*(found or self.parameters * (not self.tests)), *self.tests]))

    def chosen(self, parameter: Names = None) -> list[str]:
        """The parameters, tests and extra outputs that `parameter` names; by default all."""
        known = list(dict.fromkeys([*self.parameters, *self.tests, *self.extra_columns]))
        if parameter is None:
            return known
        names = (
            [parameter]
            if isinstance(parameter, str) or not np.iterable(parameter)
            else [*parameter]
        )
        found: list[str] = []
        for name in map(str, names or ["an empty list"]):
            entries = [entry for entry in known if name in (entry, array_name(entry))]
            found += entries or [one_of("parameter", name, known)]
        return list(dict.fromkeys(found))

    @property
    def replicates(self) -> int:
        """The most that any cell has."""
        return max((cell_result.chunk.count for cell_result in self.cell_results), default=0)

    @property
    def complete(self) -> bool:
        """False for a stored study that has not run all its replicates."""
        return sum(cell_result.chunk.count for cell_result in self.cell_results) >= self.planned

    @cached_property
    def factor_columns(self) -> dict[str, str]:
        """The column of each name whose value varies between the scenarios, with that name."""
        columns = {}
        for name in dict.fromkeys(name for scenario in self.design for name in scenario.values):
            values = [s.values.get(name, s.truth.get(name)) for s in self.design]
            if any(value != values[0] for value in values):
                columns[
                    f"true_{name}" if name in _RESERVED_COLUMNS or name in ON_REQUEST else name
                ] = name
        return columns

    @property
    def factors(self) -> list[str]:
        """The columns of the values that vary between the scenarios."""
        return list(self.factor_columns)

    # The results.

    @cached_property
    def estimates(self) -> pd.DataFrame:
        """A row for each scenario, n, estimator, replicate and parameter."""
        from mlesim.simulation.measures.long_tables import estimates_frame

        return estimates_frame(self)

    def targets(self) -> pd.DataFrame:
        """What each estimate is judged against: "true", "pseudo_true" or "none", and its value."""
        from mlesim.simulation.measures.long_tables import targets_frame

        return targets_frame(self)

    def failures(self) -> pd.DataFrame:
        """The failed fits, counted by message, each with a replicate to pass to `sample`."""
        from mlesim.simulation.measures.long_tables import messages_frame

        return messages_frame(self, "failures")

    def remarks(self) -> pd.DataFrame:
        """What the estimators warned of or printed, and what was relabelled or rounded."""
        from mlesim.simulation.measures.long_tables import messages_frame

        return messages_frame(self, "remarks")

    def sample(self, n: int | None = None, replicate: int = 0, scenario: int | str = 0) -> Any:
        """One replicate's data, as the estimators saw them."""
        scenario, replicate = self.scenario_index(scenario), whole_number("replicate", replicate, 0)
        own = {o.n: o for o in self.cell_results if o.scenario == scenario}
        cell_result = next(iter(own.values())) if n is None and len(own) == 1 else own.get(n or 0)
        if cell_result is None:
            raise InputError(f"n must be one of this study's sizes, {list(own)}, not {n!r}.")
        if replicate > (last := cell_result.chunk.replicates[-1]):
            raise InputError(f"replicate must be from 0 to {last}, not {replicate}.")
        if cell_result.cell is None:
            raise InputError(
                "A store holds no code, so drawing a sample again needs the model: "
                "use mlesim.load(store, model=...)."
            )
        if not (
            self._unchanged(cell_result)
            and same_data(cell_result.cell, cell_result.chunk, replicate)
        ):
            raise InputError(
                f"{self._changed_message}, or NumPy's random stream did, so it would not draw "
                "the same sample. A store's manifest.json lists the versions that wrote it."
            )
        return cell_result.cell.samples(replicate, replicate + 1).one(0)

    def performance(
        self,
        measures: Measures = None,
        *,
        parameter: Names = None,
        null: float | Mapping[str, float] = 0.0,
        reference: str | None = None,
    ) -> pd.DataFrame:
        """Each measure with its Monte Carlo standard error, and the number of replicates used.

        `measures` are names, or your own as in `{"mae": lambda estimate, true: ...}`, or a list of
        both. `parameter` narrows the table to one name or several. `power` tests against `null`,
        one number or a dict by parameter. `relative_precision` is against the estimator
        `reference`, by default the first.
        """
        from mlesim.simulation.measures.long_tables import performance_frame

        chosen, nulls = read_measures(measures), self.nulls(null)
        if measures is None:
            chosen |= {"rejection_rate": None} if self.tests else {}
            chosen |= {"mean": None} if self.extra_columns else {}
        series = series_of(self.cell_results, set(self.chosen(parameter)))
        reference = self._estimator("reference", reference)
        self._add_missing(
            theory=bool({*FROM_THEORY} & {*chosen}), scores="bias_controlled" in chosen
        )
        return performance_frame(self, series, chosen, nulls, reference, asked=measures is not None)

    def table(
        self,
        measures: Measures = None,
        *,
        columns: str | Sequence[str] = "measure",
        mcse: bool = True,
        **options: Any,
    ) -> WideTable:
        """`performance` with "value (MCSE)" cells, ready for `.to_markdown()` and `.to_latex()`.

        The Monte Carlo errors decide the digits, even if `mcse=False` leaves them out. The other
        options, such as `parameter`, are those of `performance`.
        """
        if measures is None:
            return self.as_table(main_measures(self, **options), columns, mcse=mcse)
        return self.as_table(self.performance(measures, **options), columns, mcse=mcse)

    def as_table(
        self, frame: pd.DataFrame, columns: str | Sequence[str] = "measure", *, mcse: bool = True
    ) -> WideTable:
        """Any rows of `performance` as `table` shows them."""
        from mlesim.simulation.measures.wide_tables import wide

        across = [columns] if isinstance(columns, str) else columns
        named = isinstance(self.scenario_labels[0], str)
        if (named or "scenario" in across) and not {*across} & {*self.factors}:
            frame = frame.drop(columns=self.factors)  # The scenario stands for them.
        return wide(frame, columns, mcse=mcse)

    def replicates_needed(self, measure: str, mcse: float, **options: Any) -> pd.DataFrame:
        """With this study as the pilot: how many replicates bring a measure's MCSE to `mcse`."""
        if not (isinstance(mcse, Real) and 0 < mcse < math.inf):
            raise InputError(f"mcse must be a positive number, not {mcse!r}.")
        frame = self.performance([measure], **options)
        counts = {(self.scenario_labels[o.scenario], o.n): o.chunk.count for o in self.cell_results}
        run = np.array([counts[cell] for cell in zip(frame["scenario"], frame["n"], strict=True)])
        return frame.assign(needed=np.ceil(run * (frame["mcse"] / mcse) ** 2))

    # Theory beside the simulation.

    def theory(self) -> pd.DataFrame:
        """The Cramér-Rao bound and the first-order bias, beside what was simulated.

        The bias is given only for the built-in MLE of the true model, which is what it predicts.
        """
        import pandas as pd

        from mlesim.simulation.measures import long_tables

        self._add_missing(theory=True, scores=False)
        series = series_of(self.cell_results)
        value, mcse, _ = measured(self, series, read_measures(["bias", "empirical_se"]), {}, "")
        true, bound, bias = np.reshape([one.predicted(self) for one in series], (-1, 3)).T
        return pd.DataFrame(
            long_tables.series_columns(self, series)
            | {"true": true, "bias": value[:, 0], "bias_mcse": mcse[:, 0], "cox_snell_bias": bias}
            | {"empirical_se": value[:, 1], "empirical_se_mcse": mcse[:, 1], "cramer_rao_se": bound}
        )

    def likelihood_ratio(
        self, alternative: str | None = None, null: str | None = None, degrees: int | None = None
    ) -> pd.DataFrame:
        """Twice the log of the likelihood ratio, against chi-squared, in each cell.

        The ratio is between the estimator `alternative` (by default the first) and the estimator
        `null`, or without one, the true theta.
        """
        from mlesim.simulation.measures.likelihood_ratio import summary_frame

        return summary_frame(self, *self._hypotheses(alternative, null, degrees))

    def likelihood_ratio_statistics(
        self, alternative: str | None = None, null: str | None = None, degrees: int | None = None
    ) -> pd.DataFrame:
        """The statistic of `likelihood_ratio` in each replicate; NaN where a fit failed."""
        from mlesim.simulation.measures.likelihood_ratio import statistics_frame

        return statistics_frame(self, *self._hypotheses(alternative, null, degrees))

    def _hypotheses(
        self, alternative: str | None, null: str | None, degrees: int | None
    ) -> tuple[str, str | None, int]:
        from mlesim.simulation.measures.likelihood_ratio import degrees_of_freedom

        null = None if null is None else self._estimator("null", null)
        if alternative is None:
            alternative = next((name for name in self.methods if name != null), None)
        alternative = self._estimator("alternative", alternative)
        degrees = degrees_of_freedom(self, alternative, null, degrees)
        self._add_missing(theory=False, scores=null is None)
        return alternative, null, degrees

    def _add_missing(self, *, theory: bool, scores: bool) -> None:
        """Compute the theory or the scores, which are put off until something needs them."""
        lacking = [
            o
            for o in self.cell_results
            if (theory and o.theory is None) or (scores and o.lacks_scores)
        ]
        by_scenario = {o.scenario: o for o in lacking}
        if not all(map(self._unchanged, by_scenario.values())):
            warnings.warn(
                f"{self._changed_message}, so what needs its theory is left out.", stacklevel=3
            )
            return
        for cell_result in lacking if theory else ():
            cell_result.add_theory()
        if scores:
            add_scores(lacking, self.workers)

    def _unchanged(self, cell_result: CellResult) -> bool:
        cell = cell_result.cell
        if cell is None or cell_result.scenario not in self.sampler_checksums:
            return True
        n, checksum = self.sampler_checksums[cell_result.scenario]
        return same_checksum(checksum, cell.at_size(n).sampler_checksum())

    @property
    def _changed_message(self) -> str:
        return (
            f"The model {self.model_name!r}, or a value that it reads, changed after this study ran"
        )

    def _estimator(self, role: str, name: str | None) -> str:
        if name is not None and name not in self.estimators:
            raise InputError(
                f"{role} must be one of the estimators {self.estimators}, not {name!r}."
                + suggest(name, self.methods)
            )
        return self.estimators[0] if name is None else name

    def nulls(self, null: Any) -> dict[str, float]:
        """The value against which `power` tests each parameter, from a number or a dict."""
        known = self.parameters
        nulls = dict(null) if isinstance(null, Mapping) else dict.fromkeys(known, null)
        for name, value in nulls.items():
            if name not in known:
                raise InputError(f"null names {name!r}, but the parameters are {known}.")
            if not isinstance(value, Real):
                raise InputError(f"null must be a number, or a dict of them, not {null!r}.")
        return nulls

    # Printing.

    @property
    def title(self) -> str:
        """The model, the replicates and the seed, in a sentence."""
        return title(self)

    def sections(self) -> list[str | pd.DataFrame]:
        return sections(self)

    def to_dict(self) -> dict[str, Any]:
        return as_json(self)
