"""Run the study that a TOML file describes."""

from __future__ import annotations

import os
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

from mlesim.distributions import resolve
from mlesim.distributions.base import Distribution
from mlesim.distributions.domains import Domain, interval
from mlesim.errors import InputError, suggest
from mlesim.simulation.design import grid
from mlesim.simulation.estimators import batched, mle
from mlesim.simulation.execution.progress import Progress
from mlesim.simulation.run_study import simulate
from mlesim.simulation.study import Study
from mlesim.simulation.user_imports import load_object

_REQUIRED = ("model", "n", "replicates")
_SCENARIOS = ("theta", "scenarios", "grid")
_SETTINGS = ("level", "seed", "workers")
_TOP = (*_REQUIRED, *_SCENARIOS, *_SETTINGS, "estimators", "store")
_MODEL = ("family", "censored", "regression", "fix", "restrict", "derive")
_CONNECT_SECONDS = 10


def run_study_file(
    path: str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    scheduler: str | None = None,
    progress: Progress | bool | None = None,
) -> Study:
    """Run or resume the study. Unless the file names a store, it is kept in `out`/store."""
    options = read_study_file(path)
    if out is not None:
        options.setdefault("store", Path(out) / "store")
    with _cluster(scheduler) as client:
        return simulate(**options, executor=client, progress=progress)


def read_study_file(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The arguments of `simulate`. Paths in the file are relative to the file."""
    path = Path(path)
    try:
        return _Reader(path.parent).study(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text, as TOML must be. Save it as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"{path} is not valid TOML: {error}. Text needs straight quotes, a decimal mark is a "
            "point, and a path needs / and not \\."
        ) from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


class _Reader:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def study(self, document: dict[str, Any]) -> dict[str, Any]:
        _require_settings_first(document)
        _table(document, "The file", _TOP, _REQUIRED)
        options = {key: document[key] for key in ("n", "replicates", *_SETTINGS) if key in document}
        options["model"] = self._model(document["model"], "[model]")
        options["theta"] = _scenarios(document)
        if "estimators" in document:
            options["estimators"] = {
                name: self._estimator(entry, f"[estimators.{name}]")
                for name, entry in _table(document["estimators"], "[estimators]").items()
            }
        if "store" in document:
            options["store"] = self._path(document["store"], "store")
        return options

    def _path(self, value: Any, where: str) -> Path:
        return self._folder / Path(_text(value, where)).expanduser()

    def _object(self, reference: Any, where: str) -> Any:
        return load_object(_text(reference, where), self._folder)

    def _named(self, value: Any, where: str) -> Any:
        """The object behind `my.py:name`; any other value stands for itself."""
        refers = isinstance(value, str) and (":" in value or value.endswith(".py"))
        return self._object(value, where) if refers else value

    def _model(self, entry: Any, where: str) -> Distribution:
        if isinstance(entry, str):
            return resolve(self._named(entry, where))
        entry = _table(entry, where, _MODEL, ["family"])
        model = self._model(_text(entry["family"], f"family in {where}"), where)
        fixed = dict(_table(entry.get("fix", {}), f"fix in {where}"))
        if "regression" in entry:  # The family's own values go under the covariates.
            own = {k: fixed.pop(k) for k in list(fixed) if k in model.declared | model.constants}
            model = model.fix(**own) if own else model
        if "censored" in entry:
            model = self._censored(model, entry["censored"], f"censored in {where}")
        if "regression" in entry:
            model = self._regression(model, entry["regression"], f"regression in {where}")
        ends = _table(entry.get("restrict", {}), f"restrict in {where}")
        derived = _table(entry.get("derive", {}), f"derive in {where}")
        model = model.fix(**fixed) if fixed else model
        model = model.restrict(**{k: _domain(k, v) for k, v in ends.items()}) if ends else model
        functions = {name: self._object(value, name) for name, value in derived.items()}
        return model.derive(**functions) if functions else model

    def _censored(self, model: Distribution, entry: Any, where: str) -> Distribution:
        from mlesim.distributions.censoring import censored

        entry = _table(entry, where, ("at", "below", "visits"))
        return censored(model, **{key: self._named(value, key) for key, value in entry.items()})

    def _regression(self, model: Distribution, entry: Any, where: str) -> Distribution:
        import pandas as pd

        from mlesim.distributions.regression import regression
        from mlesim.io import read_table

        keys = ("formula", "data", "exposure", "encoding")
        entry = dict(_table(entry, where, keys, ("formula", "data")))
        encoding = _text(entry.pop("encoding"), "encoding") if "encoding" in entry else None
        formula, data = _text(entry.pop("formula"), "formula"), entry.pop("data")
        if isinstance(data, str):
            table = read_table(self._path(data, "data"), encoding=encoding)
            mentioned = f"{formula} {entry.get('exposure', '')}"
            used = [j for j, name in table.names.items() if _mentions(mentioned, name)]
            if not used or _mentions(formula, "."):  # A lone dot stands for all other columns.
                used = list(table.names)
            data = {table.names[j]: table.labels(j) for j in used}
        elif not data or not _are_columns(list(_table(data, f"data in {where}").values())):
            raise InputError(
                f"data in {where} must be a file's name, or lists of one length such as "
                "{ treated = [0, 1] }."
            )
        return regression(model, formula, pd.DataFrame(data), **entry)

    def _estimator(self, entry: Any, where: str) -> Any:
        if isinstance(entry, str):
            return self._named(entry, where)
        entry = _table(entry, where, ("function", "batched", "model", "interval"))
        if "function" not in entry and "batched" not in entry:
            other = self._model(entry["model"], f"model in {where}") if "model" in entry else None
            return mle(entry.get("interval", "wald"), other)
        _table(entry, where, ("function", "batched"), ["function"])
        if not isinstance(entry.get("batched", False), bool):
            raise InputError(f"batched in {where} must be true or false, without quotes.")
        function = self._object(entry["function"], f"function in {where}")
        return batched(function) if entry.get("batched") else function


def _table(
    entry: Any, where: str, allowed: Sequence[str] | None = None, required: Sequence[str] = ()
) -> Mapping[str, Any]:
    if not isinstance(entry, dict):
        raise InputError(f"{where} must be a table of keys and values, not {entry!r}.")
    for key in entry:
        if allowed is not None and key not in allowed:
            raise InputError(
                f"{where} has the unknown key {key!r}; it takes {', '.join(allowed)}."
                + suggest(key, allowed)
            )
    for key in required:
        if key not in entry:
            raise InputError(f"{where} needs the key {key!r}.")
    return entry


def _text(value: Any, where: str) -> str:
    if not isinstance(value, str) or not value:
        raise InputError(f"{where} must be text in quotes, not {value!r}.")
    return value


def _require_settings_first(document: Mapping[str, Any]) -> None:
    """TOML gives a key to the heading above it, which surprises whoever adds one at the end."""
    for heading, entry in document.items():
        for table in entry if isinstance(entry, list) else [entry]:
            for key in ("n", "replicates", *_SETTINGS, "store") if isinstance(table, dict) else ():
                # A model may well have a parameter that is called n or level.
                may_belong = heading in _SCENARIOS and key in ("n", "level")
                misplaced = key in table and key not in document
                if misplaced and (not may_belong or key in _REQUIRED):
                    raise InputError(
                        f"{key} stands under [{heading}]. Move it above the first [heading]."
                    )


def _scenarios(document: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Every listed scenario crossed with the grid, each with the values common to all."""
    if not any(key in document for key in _SCENARIOS):
        raise InputError("The true values are missing; add [theta], [grid] or [[scenarios]].")
    common = _table(document.get("theta", {}), "[theta]")
    if listed := [name for name, value in common.items() if isinstance(value, list)]:
        raise InputError(f"{listed[0]} in [theta] is a list; a factor belongs under [grid].")
    rows = document.get("scenarios", [{}])
    if not isinstance(rows, list):
        raise InputError("Write each scenario under [[scenarios]], with two brackets.")
    crossed = grid(**_table(document.get("grid", {}), "[grid]"))
    for row in rows:
        names = [*common, *_table(row, "[[scenarios]]"), *crossed[0]]
        if twice := [name for name in names if names.count(name) > 1]:
            raise InputError(
                f"{twice[0]} is set in two of [theta], [grid] and [[scenarios]]; keep one."
            )
    return [{**common, **row, **levels} for row in rows for levels in crossed]


def _domain(name: str, ends: Any) -> Domain:
    if not isinstance(ends, list) or len(ends) != 2:
        raise InputError(f"To restrict {name}, give its two ends, as in [0, inf], not {ends!r}.")
    return interval(*ends)


def _mentions(text: str, name: str) -> bool:
    return re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text, re.IGNORECASE) is not None


def _are_columns(columns: list[Any]) -> bool:
    return all(isinstance(column, list) and len(column) == len(columns[0]) for column in columns)


@contextmanager
def _cluster(address: str | None) -> Iterator[Any]:
    if address is None:
        yield None
        return
    try:
        distributed = import_module("distributed")
    except ImportError:
        raise InputError("A scheduler needs Dask: pip install 'dask[distributed]'.") from None
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address} ({error}). Start one with `dask scheduler`, "
            "and give the address that it prints."
        ) from error
    with client:
        yield client
