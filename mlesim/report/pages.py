"""What the page of each result says, and in which order."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import pandas as pd

from mlesim.checks import Finding, FiniteSampleCheck, Verification
from mlesim.inference import Estimation, Fit
from mlesim.report.figures.likelihood import LEVEL, FitView
from mlesim.report.figures.panels import Panel
from mlesim.report.figures.replicates import MOST_ZIP_SCENARIOS
from mlesim.report.figures.verification import BY_PROPERTY
from mlesim.report.marks import Mark, mark_of, overall_tone
from mlesim.report.plotting import MOST_NAMES, Figures, figures_of
from mlesim.simulation import SampleSize, Study
from mlesim.simulation.study import Names
from mlesim.simulation.study_summary import summary_table, targets_text

#: A paragraph, a table, or code, which is indented.
Block = str | pd.DataFrame
_MOST_ESTIMATES = 100_000
_MOST_CELL_PANELS, _MOST_ZIP_PANELS = 6, 48


@dataclass(frozen=True)
class VerdictLine:
    name: str
    mark: Mark
    claim: str
    why: str


@dataclass(frozen=True)
class PagePart:
    heading: str
    blocks: Sequence[Block] = ()
    panels: Sequence[Panel] = ()
    anchor: str = ""
    level: int = 2
    mark: Mark | None = None
    verdicts: Sequence[VerdictLine] = ()


@dataclass
class Page:
    kind: str
    title: str
    headline: str
    tone: str
    parts: list[PagePart]
    #: The CSV files, by the stems of their names.
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    source: str = ""
    seed: int | None = None
    #: Other files, by name.
    texts: dict[str, str] = field(default_factory=dict)


def of_verification(check: Verification) -> Page:
    figures = figures_of(check)
    lines = [
        VerdictLine(f.name, mark_of(f), f.claim, f.reason * (f.gating and not f.verdict.passes))
        for f in check.ranked
    ]
    about = (
        f"From {check.fits:,} fits on {check.observations:,} simulated observations. Most of these "
        "properties are limits as n grows: they promise nothing at a given small n. In the "
        "figures, a pale band round a curve is Monte Carlo noise, and dashes are theory."
    )
    targets = [check.about_targets] if check.about_targets else []
    failures = check.study.failures().drop(columns="scenario") if check.fits else pd.DataFrame()
    parts = [
        PagePart("", verdicts=lines, anchor="verdicts"),
        PagePart("The evidence", [*targets, about, *_names_left_out(figures)]),
        *(_evidence(finding, figures) for finding in check.ranked),
        _failed_fits(failures, figures),
    ]
    verdicts = [(f.name, f.verdict.value, f.gating, f.reason) for f in check.ranked]
    tables = {
        "verdicts": pd.DataFrame(verdicts, columns=["property", "verdict", "gating", "reason"]),
        "curves": _curves_table(check.for_figures()),
        "failures": failures,
    }
    tone = overall_tone(check)
    return Page(
        "verification", check.title, check.summary, tone, parts, tables, check.call, check.seed
    )


def _evidence(finding: Finding, figures: Figures) -> PagePart:
    blocks: list[Block] = [finding.reason]
    if not finding.gating:
        blocks.append("This is a fact about the model, and never counts as a failure.")
    elif finding.reproduce:
        blocks += ["To see it again:", *(s for s in finding.sections()[1:] if isinstance(s, str))]
    panels = figures.panels(finding.name) if finding.name in BY_PROPERTY else []
    panels.sort(key=lambda panel: BY_PROPERTY[finding.name].index(panel.kind))
    return PagePart(finding.name.capitalize(), blocks, panels, finding.name, 3, mark_of(finding))


def _curves_table(check: Verification) -> pd.DataFrame:
    columns = ("n", "replicates", "value", "lower", "upper", "theory", "target", "tolerance")
    frames = [
        pd.DataFrame(
            {"property": finding.name, "measure": c.measure, "parameter": c.name, "label": c.label}
            | {column: getattr(c, column) for column in columns}
        )
        for finding in check.values()
        for c in finding.curves
    ]
    numbers = dict.fromkeys(("theory", "tolerance"), float)
    return pd.concat([frame.astype(numbers) for frame in frames]) if frames else pd.DataFrame()


def _failed_fits(failures: pd.DataFrame, figures: Figures) -> PagePart:
    if failures.empty:
        return PagePart("Failed fits", ["No fit failed."], anchor="failures")
    about = "No failed fit is drawn again or dropped uncounted. The measures are over the others."
    return PagePart("Failed fits", [about, failures], figures.panels("failures"), "failures")


def _names_left_out(figures: Figures) -> list[str]:
    many = len(figures.names) > MOST_NAMES
    return [f"The figures show the first {MOST_NAMES} parameters; .plot() draws any other."] * many


def of_study(
    study: Study, parameter: Names = None, null: float | Mapping[str, float] = 0.0
) -> Page:
    figures, names = figures_of(study, parameter, null=null), study.chosen(parameter)
    failures, remarks = study.failures(), study.remarks()
    fits = sum(
        e.count for cell_result in study.cell_results for e in cell_result.chunk.estimates.values()
    )
    failed = int(failures["count"].sum())
    sizes = ", ".join(f"{n:,}" for n in study.sizes)
    headline = f"{', '.join(study.estimators)}, at n = {sizes}: {fits:,} fits, of which "
    headline += f"{failed:,} failed." if failed else "none failed."
    headline += "" if study.complete else " The study is unfinished."
    parts, tables, texts = [], {"failures": failures}, {}
    if study.cell_results:
        table = summary_table(study, parameter=parameter, null=null)
        named = isinstance(study.scenario_labels[0], str)
        shown = table if named else table.drop(columns=["scenario"])
        about = f"Monte Carlo standard errors are in brackets; {100 * study.level:g}% intervals."
        samples = figures.panels("zip")[:_MOST_ZIP_PANELS]
        samples += [
            p for k in ("pull", "comparison") for p in figures.panels(k)[:_MOST_CELL_PANELS]
        ]
        cut = (
            len(study.design) > MOST_ZIP_SCENARIOS or len(figures.panels("zip")) > _MOST_ZIP_PANELS
        )
        more = [
            'Not every zip plot is here; .plot("zip", parameter, scenario=...) draws any.'
        ] * cut
        parts = [
            PagePart(
                "Performance", _names_left_out(figures), figures.panels("overview"), "performance"
            ),
            PagePart("In numbers", [about, shown, *targets_text(study)], anchor="numbers"),
            PagePart("Sample by sample", more, samples, "samples"),
        ]
        tables["performance"] = study.performance(parameter=parameter, null=null)
        tables["theory"] = study.theory()
        tables |= {"targets": study.targets()} if targets_text(study) else {}
        texts["table.tex"] = table.to_latex()
    parts = [part for part in parts if part.blocks or part.panels]
    parts.append(_failed_fits(failures, figures))
    if len(remarks):
        parts.append(PagePart("Warnings, printed lines and other remarks", [remarks]))
    if 0 < fits * len(study.parameters) <= _MOST_ESTIMATES:
        tables["estimates"] = study.estimates
    tables = {
        k: t[t["parameter"].isin(names)] if "parameter" in t else t for k, t in tables.items()
    }
    tone = "fact" if study.complete and not failed else "inconclusive"
    title = study.title.rstrip(".")
    return Page(
        "simulation study", title, headline, tone, parts, tables, study.call, study.seed, texts
    )


def of_sample_size(found: SampleSize) -> Page:
    part = PagePart("The search", found.sections(), figures_of(found).panels("power"), "search")
    tables = {"power": found.curve}
    return Page(
        "sample size", f"n = {found.n:,}", found.title, "fact", [part], tables, seed=found.seed
    )


def of_fit(fit: Fit) -> Page:
    figures = figures_of(fit)
    view: FitView = figures.subject
    estimation = Estimation(fit.method, fit.se_type)
    table = pd.DataFrame(
        {
            "parameter": list(fit.params),
            "estimate": list(fit.params.values()),
            "standard error": list(fit.se.values()),
        }
    )
    blocks: list[Block] = []
    if view.has_maximum:
        table[["lower", "upper"]] = list(view.intervals.values())
        kind = "Wald" if fit.usual_interval == "wald" else "profile-likelihood"
        about = f"The limits are those of {LEVEL:.0%} {kind} intervals."
        about += f" {estimation.description}" if estimation.unusual else ""
        criteria = f"Log-likelihood {fit.loglik:.7g}, AIC {fit.aic:.7g}, BIC {fit.bic:.7g}."
        blocks = [table, f"{about} {criteria}", *_names_left_out(figures)]
    kinds = ("likelihood", "log_likelihood", "law", "contour")
    panels = [panel for kind in kinds for panel in figures.panels(kind)]
    parts = [PagePart("The fit", blocks, panels, "fit")] if blocks else []
    tone = "violated" if not fit.success else "holds" if fit.status == "ok" else "inconclusive"
    title = f"{fit.model.name}, fitted to {fit.n:,} observation{'s' * (fit.n > 1)}"
    options = "".join(f', {key}="{value}"' for key, value in estimation.unusual.items())
    source = f"mlesim.fit({fit.model.expression}, data{options})"
    return Page("fit", title, fit.message, tone, parts, {"fit": table}, source)


def of_finite_sample(check: FiniteSampleCheck) -> Page:
    figures = figures_of(check)
    panels = [panel for kind in figures.single for panel in figures.panels(kind)]
    rows = [*check.bias, *check.intervals]
    doubts = [f"the bias of {row.name}" for row in check.bias if not row.within_tolerance]
    doubts += [
        f"the {row.method.replace('wald', 'Wald')} interval for {row.name}"
        for row in check.intervals
        if not row.within_tolerance
    ]
    headline = f"At n = {check.n:,}, the bias and the intervals are within tolerance."
    if doubts or not rows:
        headline = f"At n = {check.n:,}, beware of {', '.join(doubts) or 'failed fits'}."
    basis, *findings = check.sections()
    blocks = [*findings, str(basis).removeprefix(check.title).strip()]
    parts = [PagePart(f"At your n = {check.n:,}", blocks, panels, "at-your-n")]
    tone = "holds" if rows and not doubts else "inconclusive"
    source = f"fit.check(level={check.level}, replicates={check.replicates}, seed={check.seed})"
    tables = {"at_your_n": check.table()}
    return Page("check of a fit", check.title, headline, tone, parts, tables, source, check.seed)


def of_data(limits: Page, fit: Page, at_n: Page) -> Page:
    """The page of `verify --data`. What holds at the user's own n comes before the limits."""
    verdicts, *evidence = limits.parts
    about = f"{limits.headline} These verdicts are about large samples, and not about yours."
    parts = [
        *at_n.parts,
        *fit.parts,
        PagePart("As n grows without end", [about]),
        verdicts,
        *evidence,
    ]
    headline = f"{at_n.headline}\nIn the limit of large n: {limits.headline}"
    tone = at_n.tone if limits.tone == "holds" else limits.tone
    tables = limits.tables | fit.tables | at_n.tables
    return Page(limits.kind, at_n.title, headline, tone, parts, tables, limits.source, limits.seed)
