"""Turn the words on a command line into numbers, models and data."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mlesim.errors import InputError

if TYPE_CHECKING:
    from mlesim.cli.console import Console
    from mlesim.distributions import Distribution
    from mlesim.inference import Fit
    from mlesim.io import Selection


def pairs(words: Sequence[str] | None, example: str) -> dict[str, str]:
    """Words of the form NAME=VALUE, also as typed with spaces round the sign."""
    joined = re.sub(r"\0?=\0?(?=[^\0=]+(\0|$))", "=", "\0".join(words or ()))
    found: dict[str, str] = {}
    for word in filter(None, joined.split("\0")):
        name, sign, value = (part.strip() for part in word.partition("="))
        if not (name and sign and value):
            raise InputError(f"{word!r} must have the form NAME=VALUE, as in {example}.")
        if name in found:
            raise InputError(f"{name} is given twice, as {found[name]} and {value}; keep one.")
        found[name] = value
    return found


def listed(words: Sequence[str] | None) -> list[str] | None:
    """Names from an option that may be repeated, or hold several with commas between."""
    return " ".join(words).replace(",", " ").split() if words else None


def filters(words: Sequence[str] | None) -> list[tuple[str, str]]:
    return list(pairs(words, "--where voltage=34").items())


def number_or_name(text: str) -> float | str:
    """The number that `text` spells, such as 2.5, 1e-3 or 1/3; or else the text, as a name."""
    top, slash, bottom = text.rstrip(",").replace("\u2212", "-").partition("/")
    try:
        return float(top) / float(bottom) if slash else float(top)
    except (ValueError, ZeroDivisionError):
        if re.fullmatch(r"[+-]?[\d.]*,[\d.,]+", text):
            raise InputError(f"Write {text} with a decimal point, and without commas.") from None
        return text


def model_named(spec: str, fix: Sequence[str] | None) -> Distribution:
    from mlesim.distributions import FAMILIES, resolve
    from mlesim.simulation.user_imports import load_object

    family = spec.casefold().replace("-", "_")
    if ":" in spec or spec.endswith(".py"):
        model = resolve(load_object(spec))
    else:
        model = resolve(family if family in FAMILIES else spec)
    known = {name: number_or_name(text) for name, text in pairs(fix, "--fix sigma=1").items()}
    if known.keys() & {"at", "below"} - {*model.declared, *model.constants}:
        model = censored_model(model)
    return model.fix(**known) if known else model


def censored_model(model: Distribution) -> Distribution:
    from mlesim.distributions.censoring import censored

    return censored(model) if model.family is model else model


def fitted(
    model: Distribution, file: Path, form: Mapping[str, Any], selection: Selection, console: Console
) -> Fit:
    """The model's fit to the observations in the file. `form` holds options for `read_table`."""
    import mlesim
    from mlesim.io import read_observations, read_table
    from mlesim.io.table import about

    selection = replace(selection, known=model.named_columns)
    table = read_table(file, **form, numeric_names=selection.numeric_names)
    observations = read_observations(table, selection, console.command)
    console.say(*observations.notes)
    if observations.censored:
        model = censored_model(model)
    with about(table.source):
        return mlesim.fit(model, observations.frame, weights=observations.counts)
