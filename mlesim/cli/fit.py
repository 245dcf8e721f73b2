"""`mlesim fit`."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mlesim.cli import arguments, options
from mlesim.cli.console import FAILED, running
from mlesim.cli.data import fitted
from mlesim.cli.formulas import Formulas
from mlesim.errors import one_of

if TYPE_CHECKING:
    from mlesim.inference import Fit

_KINDS = {"profile": "profile-likelihood", "wald": "Wald", "bootstrap": "bootstrap"}


def fit(
    model: options.ModelName,
    file: Annotated[Path, typer.Argument(help="CSV or other text, a workbook, or Parquet.")],
    formula: options.Formula = None,
    groups: options.Groups = None,
    random: options.Random = None,
    regression: options.Regression = None,
    method: options.Method = None,
    se: options.Se = None,
    interval: options.Interval = None,
    column: options.Column = None,
    event: options.Event = None,
    left: options.Left = None,
    right: options.Right = None,
    count: options.Count = None,
    censored: options.Censored = False,
    qualifier: options.Qualifier = None,
    fix: options.Fix = None,
    where: options.Where = None,
    skip_missing: options.SkipMissing = False,
    sheet: options.Sheet = None,
    decimal: options.Decimal = None,
    encoding: options.Encoding = None,
    out: options.Out = None,
    json: options.Json = False,
) -> None:
    """Fit a model to the data in a file.

    \b
    mlesim fit weibull lifetimes.csv --column hours --event failed
    mlesim fit poisson table.csv --column defects --count frequency
    mlesim fit poisson cases.csv --fix exposure=person_years
    mlesim fit "zero_inflated(poisson)" visits.csv --formula "y ~ x" --formula "zero ~ z"
    """
    with running(json, out) as console:
        from mlesim.inference import INTERVALS
        from mlesim.io import Selection

        interval = interval and one_of("--interval", interval, INTERVALS)
        resolved = arguments.with_likelihood(arguments.origin_named(model, fix))
        formulas = Formulas.of(formula, groups, random, regression)
        rows = arguments.filters(where), skip_missing
        selection = Selection(column, event, left, right, count, censored, qualifier, *rows)
        form = {"sheet": sheet, "decimal": decimal, "encoding": encoding}
        result = fitted(
            resolved, formulas, file, form, selection, console, method=method or "ml", se=se
        )
        console.show(lambda: described(result, interval), lambda: as_data(result, interval))
        console.save(result)
        if not result.success:
            raise typer.Exit(FAILED)


def described(result: "Fit", interval: str | None = None) -> str:
    """The fit with its intervals, which a command's user has no other way to ask for."""
    if not result.success:
        return repr(result)
    limits = result.confint(method=interval)
    lines = [f"  {name}: {low:.6g} to {high:.6g}" for name, (low, high) in limits.items()]
    kind = _KINDS[interval or result.usual_interval]
    return "\n".join([repr(result), "", f"95% {kind} intervals:", *lines])


def as_data(result: "Fit", interval: str | None) -> dict[str, Any]:
    """For JSON, with intervals if they were asked for. An infinite end is null."""
    if not (interval and result.success):
        return result.to_dict()
    limits = {
        name: [end if math.isfinite(end) else None for end in ends]
        for name, ends in result.confint(method=interval).items()
    }
    return result.to_dict() | {"interval": interval, "confint": limits}
