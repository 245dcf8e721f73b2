"""`mlesim fit`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mlesim.cli import arguments, options
from mlesim.cli.console import FAILED, running

if TYPE_CHECKING:
    from mlesim.inference import Fit


def fit(
    model: options.ModelName,
    file: Annotated[Path, typer.Argument(help="CSV or other text, a workbook, or Parquet.")],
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
    """
    with running(json, out) as console:
        from mlesim.io import Selection

        resolved = arguments.model_named(model, fix)
        rows = arguments.filters(where), skip_missing
        selection = Selection(column, event, left, right, count, censored, qualifier, *rows)
        form = {"sheet": sheet, "decimal": decimal, "encoding": encoding}
        result = arguments.fitted(resolved, file, form, selection, console)
        console.show(lambda: described(result), result.to_dict)
        console.save(result)
        if not result.success:
            raise typer.Exit(FAILED)


def described(result: "Fit") -> str:
    """The fit with its intervals, which a command's user has no other way to ask for."""
    if not result.success:
        return repr(result)
    lines = [f"  {name}: {low:.6g} to {high:.6g}" for name, (low, high) in result.confint().items()]
    return "\n".join([repr(result), "", "95% profile-likelihood intervals:", *lines])
