"""Fit a model to the columns of a file that the options name."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mlesim.cli.arguments import censored_model, is_censored
from mlesim.errors import InputError

if TYPE_CHECKING:
    from mlesim.cli.console import Console
    from mlesim.cli.formulas import Formulas
    from mlesim.distributions import Distribution
    from mlesim.inference import Fit
    from mlesim.io import Selection, Table


def fitted(
    model: Distribution,
    formulas: Formulas | None,
    file: Path,
    form: Mapping[str, Any],
    selection: Selection,
    console: Console,
    **estimation: Any,
) -> Fit:
    """`form` holds options for `read_table`, and `estimation` those for `fit`."""
    import mlesim
    from mlesim.io import read_observations, read_table
    from mlesim.io.table import about

    selection = _for_model(selection, model)
    if formulas is not None:
        selection = _with_response(selection, model, formulas)
    numeric = [*selection.numeric_names, *(formulas.variables()[0] if formulas else ())]
    table = read_table(file, **form, numeric_names=numeric)
    if formulas is not None:
        selection = _with_covariates(selection, table, formulas)
    observations = read_observations(table, selection, console.command)
    console.say(*observations.notes)
    frame, model = observations.frame, censored_model(model) if observations.censored else model
    with about(table.source):
        if formulas is not None:
            if observations.censored:
                formulas = replace(
                    formulas, main=_with_left_side(formulas.main, *frame.columns[:2])
                )
            model = formulas.regression(model, frame)
        return mlesim.fit(model, frame, weights=observations.counts, **estimation)


def _for_model(selection: Selection, model: Distribution) -> Selection:
    from mlesim.distributions.array_domains import ArrayDomain

    support = model.support
    size = len(support.entries("x")) if isinstance(support, ArrayDomain) else 0
    if size and selection.column:
        entries = [name.strip() for name in selection.column.split(",")]
        selection = replace(selection, column=None, entries=entries)
    known = [name for name in model.named_columns if name not in model.defaults]
    return replace(selection, known=known, size=size, in_sequence=not model.has_rows)


def _with_response(selection: Selection, model: Distribution, formulas: Formulas) -> Selection:
    """The selection with the columns on the formula's left side."""
    from mlesim.distributions.regression.formula import Response, sides

    if selection.is_explicit:
        raise InputError("The formula's left side names the observations, so no option may.")
    left = sides(formulas.main)[0]
    response = Response(left, ())
    names, labels = response.variables, response.labels
    if {*names} != {*labels}:  # The regression computes it from its columns.
        if selection.event or selection.censored or selection.qualifier or len(labels) > 1:
            raise InputError(f"With several columns to a response, {left!r} must only name them.")
        return replace(selection, column=names[0], known=[*selection.known, *names[1:]])
    if selection.size:
        return replace(selection, entries=labels)
    signs = selection.censored or selection.qualifier
    if is_censored(model) and len(labels) == 1 and not (selection.event or signs):
        labels = [*labels, "right" if labels[0].casefold() == "left" else "event"]
    if [label.casefold() for label in labels] == ["left", "right"]:
        return replace(selection, left="left", right="right")
    if len(labels) > 2:
        raise InputError(f"{model.name} has one column of observations, not {left!r}.")
    event = selection.event or next(iter(labels[1:]), None)
    return replace(selection, column=labels[0], event=event)


def _with_covariates(selection: Selection, table: Table, formulas: Formulas) -> Selection:
    from mlesim.io.selection import choose_columns, needed_columns

    taken = {*choose_columns(table, selection, "").read}
    taken |= {table.find(name) for name, _ in selection.where}
    names, factors = formulas.variables([table.names[j] for j in needed_columns(table, taken)])
    return replace(selection, known=[*selection.known, *names], factors=factors)


def _with_left_side(formula: str, *labels: Any) -> str:
    return f"{' + '.join(labels)} ~{formula.partition('~')[2]}"
