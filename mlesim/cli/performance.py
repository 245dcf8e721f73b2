"""`mlesim performance`."""

from __future__ import annotations

import shlex
import unicodedata
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mlesim.cli import arguments, options
from mlesim.cli.console import running

if TYPE_CHECKING:
    from mlesim.io import Table


def performance(
    file: Annotated[Path, typer.Argument(help="A table with a row for each replicate.")],
    estimate: Annotated[
        str | None, options.text("The estimates (`estimate`); an empty cell is a failed fit.")
    ] = None,
    se: Annotated[str | None, options.text("Their standard errors.")] = None,
    true: Annotated[
        str | None, options.text("The true value: a number, or a column.", "VALUE")
    ] = None,
    by: Annotated[
        list[str] | None, options.text("The columns that make the groups.", "COLUMN,...")
    ] = None,
    lower: Annotated[str | None, options.text("The intervals' lower ends, if not Wald's.")] = None,
    upper: Annotated[str | None, options.text("The intervals' upper ends.")] = None,
    level: Annotated[float, options.text("The intervals' level.", "P")] = 0.95,
    null: Annotated[float, options.text("The value that `power` tests against.", "VALUE")] = 0.0,
    method: Annotated[str | None, options.text("The column that tells the methods apart.")] = None,
    reference: Annotated[str | None, options.text("The method to compare with.", "NAME")] = None,
    replicate: Annotated[str | None, options.text("The column that numbers the samples.")] = None,
    measures: Annotated[list[str] | None, options.text("Only these measures.", "NAME,...")] = None,
    where: options.Where = None,
    sheet: options.Sheet = None,
    decimal: options.Decimal = None,
    encoding: options.Encoding = None,
    json: options.Json = False,
) -> None:
    """Measure the performance of results that other software made.

    \b
    mlesim performance results.csv --estimate b --se se --true 0.5 --by method
    """
    with running(json) as console:
        import pandas as pd

        import mlesim
        from mlesim.io import read_table
        from mlesim.io.summaries import refuse_summaries
        from mlesim.io.table import about
        from mlesim.results import plain

        is_explicit = any((estimate, se, lower, upper, by, method, replicate))
        estimate = estimate or "estimate"
        numeric = [name for name in (estimate, se, lower, upper) if name]
        table = read_table(
            file, sheet=sheet, decimal=decimal, encoding=encoding, numeric_names=numeric
        )
        results = {table.find(name) for name in numeric}
        table = table.with_empty_rows() if results >= table.names.keys() else table
        console.say(*table.notes)
        for name, value in arguments.filters(where):
            table = table.where(name, value)
        groups = [
            name for word in by or () for name in ([word] if table.named(word) else word.split(","))
        ]
        truth = None if true is None else arguments.number_or_name(true)
        numeric += [truth] if isinstance(truth, str) else []
        if not is_explicit:
            used = [*numeric, *(name for name, _ in arguments.filters(where))]
            _refuse_unused(table, used, console.command)
        refuse_summaries(table, table.find(estimate))
        # The other columns go along as text, since one of them may number the samples.
        columns: dict[str, Any] = {name: table.text(j) for j, name in table.names.items()}
        for name in filter(None, (*groups, method, replicate)):
            columns[name] = table.labels(table.find(name))
        for name in numeric:
            columns[name] = table.numbers(table.find(name), gaps=True)
        with about(file):
            measured = mlesim.performance(
                pd.DataFrame(columns),
                estimate=estimate,
                se=se,
                true=truth,
                by=groups,
                lower=lower,
                upper=upper,
                level=level,
                null=null,
                method=method,
                reference=reference and unicodedata.normalize("NFC", reference),
                replicate=replicate,
                measures=arguments.listed(measures),
            )
        console.show(lambda: _printed(measured), lambda: plain(measured.to_dict("records")))


def _refuse_unused(table: Table, used: list[str], command: str) -> None:
    """A column that nobody named may tell apart methods or scenarios, which must not be pooled."""
    from mlesim.io.selection import needed_columns, would_go_unused

    if unused := needed_columns(table, [table.find(name) for name in used]):
        groups = [table.names[j] for j in unused if 2 * table.text(j).nunique() <= len(table.rows)]
        words = ["--estimate", used[0], *["--se", "se"] * bool(table.named("se"))]
        words += [word for name in groups if name != "se" for word in ("--by", name)]
        raise table.error(f"{would_go_unused(table, unused)}\n\n    {command} {shlex.join(words)}")


def _printed(measured: Any) -> str:
    """The measures that have a value: with the groups across the page if they fit, or else down."""
    from mlesim.simulation.measures.wide_tables import wide, with_mcse

    known = measured[measured.groupby("measure")["value"].transform("count") > 0]
    keys = list(known.columns[: known.columns.get_loc("measure")])
    cells = list(map(with_mcse, known["value"], known["mcse"]))
    table = known[[*keys, "measure"]].assign(**{"value (MCSE)": cells})
    if keys and len(known.drop_duplicates(keys)) <= 4:
        table = wide(known, keys)
    return f"{table.to_string(index=False)}\n\nMonte Carlo standard errors are in brackets."
