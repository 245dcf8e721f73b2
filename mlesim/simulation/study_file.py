"""Run the study that a TOML file describes."""

from __future__ import annotations

import os
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from mlesim.distributions import resolve
from mlesim.distributions.base import Distribution
from mlesim.distributions.domains import Domain, interval
from mlesim.distributions.entries import entries_of
from mlesim.distributions.parsing import is_call, parse
from mlesim.errors import InputError, suggest
from mlesim.simulation.design import grid
from mlesim.simulation.estimators import batched, mle
from mlesim.simulation.execution.progress import Progress
from mlesim.simulation.run_study import simulate
from mlesim.simulation.sources import Origin, resolve_origin
from mlesim.simulation.study import Study
from mlesim.simulation.user_imports import load_object

_REQUIRED = ("model", "n", "replicates")
_SCENARIOS = ("theta", "scenarios", "grid")
_SETTINGS = ("level", "seed", "workers", "target")
_TOP = (*_REQUIRED, *_SCENARIOS, *_SETTINGS, "estimators", "store")
_MODEL = ("family", "censored", "regression", "fix", "restrict", "derive")
_CENSORING = ("at", "below", "visits", "stop_after", "stop_share")
#: The keys of `regression` that hold text, and those that hold text for each of some parameters.
_REGRESSION = ("formula", "groups", "random", "exposure", "offset", "on", "link", "encoding")
_BY_PARAMETER = ("formulas", "links")
_MLE = ("interval", "method", "se", "resamples")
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


def object_named(text: str, folder: Path | None = None) -> Any:
    """The model that a call builds, or the object behind `my.py:name`. Other text stays text."""
    load = partial(load_object, relative_to=folder)
    if is_call(text):
        return parse(text, load)
    return load(text) if ":" in text or text.endswith(".py") else text


def covariates_named(
    text: str,
    model: Distribution,
    formula: str,
    options: Mapping[str, Any],
    folder: Path = Path(),
    encoding: str | None = None,
) -> Any:
    """A regression's data: the function behind `my.py:name`, or the columns of a data file."""
    import pandas as pd

    from mlesim.distributions.regression.variables import regression_variables
    from mlesim.io import read_table
    from mlesim.io.covariates import covariate
    from mlesim.io.selection import needed_columns

    if ".py:" in text or text.endswith(".py"):
        return load_object(text, folder)
    table = read_table(folder / Path(text).expanduser(), encoding=encoding)
    free = [table.names[j] for j in needed_columns(table, ())]
    names, factors = regression_variables(formula, options, free)
    names += [name for name in model.named_columns if name not in model.defaults]
    columns = {k: covariate(table, table.find(k), is_factor=k in factors) for k in names}
    return pd.DataFrame(columns, index=table.rows)


class _Reader:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        #: The data of the true model's regression, which serve any other that names none.
        self._covariates: Any = None

    def study(self, document: dict[str, Any]) -> dict[str, Any]:
        _require_settings_first(document)
        _table(document, "The file", _TOP, _REQUIRED)
        options = {key: document[key] for key in ("n", "replicates", *_SETTINGS) if key in document}
        options["model"] = self._model(document["model"], "[model]")
        options["theta"] = _scenarios(document, options["model"])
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

    def _named(self, value: Any) -> Any:
        return object_named(value, self._folder) if isinstance(value, str) else value

    def _model(self, entry: Any, where: str) -> Origin:
        if isinstance(entry, str):
            return resolve_origin(self._named(entry))
        entry = _table(entry, where, _MODEL, ["family"])
        model = self._model(_text(entry["family"], f"family in {where}"), where)
        if not isinstance(model, Distribution):
            _table(entry, f"{where}, which is a DataGenerator,", ["family"])
            return model
        fixed = _values(entry.get("fix", {}), f"fix in {where}")
        if "regression" in entry:  # The family's own values go under the covariates.
            names = {*model.domains, *model.arguments_declared}
            own = {k: fixed.pop(k) for k in list(fixed) if k in names}
            model = model.fix(**own) if own else model
        if "censored" in entry:
            model = self._censored(model, entry["censored"], f"censored in {where}")
        if "regression" in entry:
            model = self._regression(model, entry["regression"], f"regression in {where}")
        ends = _values(entry.get("restrict", {}), f"restrict in {where}")
        derived = _table(entry.get("derive", {}), f"derive in {where}")
        model = model.fix(**fixed) if fixed else model
        model = model.restrict(**{k: _domain(k, v) for k, v in ends.items()}) if ends else model
        functions = {name: self._object(value, name) for name, value in derived.items()}
        return model.derive(**functions) if functions else model

    def _censored(self, model: Distribution, entry: Any, where: str) -> Distribution:
        from mlesim.distributions.censoring import censored

        entry = _table(entry, where, _CENSORING)
        return censored(model, **{key: self._named(value) for key, value in entry.items()})

    def _regression(self, model: Distribution, entry: Any, where: str) -> Distribution:
        from mlesim.distributions.regression import regression

        entry = _table(entry, where, ("data", *_REGRESSION, *_BY_PARAMETER), ["formula"])
        options: dict[str, Any] = {k: _text(entry[k], k) for k in _REGRESSION if k in entry}
        options |= {k: _values(entry[k], f"{k} in {where}") for k in _BY_PARAMETER if k in entry}
        formula, encoding = options.pop("formula"), options.pop("encoding", None)
        if (data := entry.get("data", self._covariates)) is None:
            raise InputError(f"{where} needs the key 'data'.")
        self._covariates = self._covariates or data
        if isinstance(data, str):
            data = covariates_named(data, model, formula, options, self._folder, encoding)
        else:
            data = self._columns(_table(data, f"data in {where}"), where)
            if callable(data) and "groups" in options:
                raise InputError(
                    f"data in {where} draws independent rows, which have no groups. Give a file or "
                    'lists with the groups\' column, or "file.py:name" for a function f(rng, size).'
                )
        return regression(model, formula, data, **options)

    def _columns(self, columns: Mapping[str, Any], where: str) -> Any:
        """Lists of values, or else for each column the distribution to draw it from."""
        from mlesim.distributions.regression.random_covariates import IndependentColumns

        if columns and _are_columns(list(columns.values())):
            return columns
        if not columns or not all(isinstance(column, dict) for column in columns.values()):
            raise InputError(
                f"data in {where} must be a file's name, lists of one length such as "
                '{ treated = [0, 1] }, or distributions such as { x = { family = "normal", '
                "mu = 0, sigma = 1 }, arm = { a = 0.5, b = 0.5 } }."
            )
        drawn: dict[str, Any] = {}
        for name, column in columns.items():
            values = {key: value for key, value in column.items() if key != "family"}
            family = resolve(self._named(column["family"])) if "family" in column else None
            drawn[name] = family, values
        return IndependentColumns(drawn)

    def _estimator(self, entry: Any, where: str) -> Any:
        if isinstance(entry, str):
            return self._named(entry)
        entry = _table(entry, where, ("function", "batched", "model", *_MLE))
        if "function" not in entry and "batched" not in entry:
            other = self._model(entry["model"], f"model in {where}") if "model" in entry else None
            if not isinstance(other, Distribution | None):
                raise InputError(f"model in {where} is a DataGenerator, which cannot be fitted.")
            return mle(model=other, **{key: entry[key] for key in _MLE if key in entry})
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


def _values(entry: Any, where: str) -> dict[str, Any]:
    """Values by name. TOML reads a name with a dot, such as zero.x, as a table in a table."""
    values: dict[str, Any] = {}
    for name, value in _table(entry, where).items():
        inner = _values(value, where) if isinstance(value, dict) else None
        values |= {name: value} if inner is None else {f"{name}.{k}": v for k, v in inner.items()}
    return values


def _text(value: Any, where: str) -> str:
    if not isinstance(value, str) or not value:
        raise InputError(f"{where} must be text in quotes, not {value!r}.")
    return value


def _require_settings_first(document: Mapping[str, Any]) -> None:
    """TOML gives a key to the heading above it, which surprises whoever adds one at the end."""
    for heading, entry in document.items():
        for table in entry if isinstance(entry, list) else [entry]:
            for key in ("n", "replicates", *_SETTINGS, "store") if isinstance(table, dict) else ():
                # A model may well have a parameter that is called n, level or target.
                may_belong = heading in _SCENARIOS and key in ("n", "level", "target")
                misplaced = key in table and key not in document
                if misplaced and (not may_belong or key in _REQUIRED):
                    raise InputError(
                        f"{key} stands under [{heading}]. Move it above the first [heading]."
                    )


def _scenarios(document: Mapping[str, Any], model: Origin) -> Any:
    """Every listed scenario crossed with the grid, each with the values common to all."""
    if not any(key in document for key in _SCENARIOS):
        raise InputError("The true values are missing; add [theta], [grid] or [[scenarios]].")
    common = _values(document.get("theta", {}), "[theta]")
    for name, value in common.items() if isinstance(model, Distribution) else ():
        if isinstance(value, list) and not entries_of(name, model.names):
            raise InputError(f"{name} in [theta] is a list; a factor belongs under [grid].")
    listed = document.get("scenarios", [{}])
    is_named = isinstance(listed, dict) and all(isinstance(row, dict) for row in listed.values())
    if not (is_named or isinstance(listed, list)):
        raise InputError(
            "Write each scenario under [[scenarios]], with two brackets, or under [scenarios.NAME]."
        )
    rows = [_values(row, "[[scenarios]]") for row in (listed.values() if is_named else listed)]
    crossed = grid(**_values(document.get("grid", {}), "[grid]"))
    for row in rows:
        names = [*common, *row, *crossed[0]]
        if twice := [name for name in names if names.count(name) > 1]:
            raise InputError(
                f"{twice[0]} is set in two of [theta], [grid] and [[scenarios]]; keep one."
            )
    scenarios = [{**common, **row, **levels} for row in rows for levels in crossed]
    if not is_named:
        return scenarios
    parts = [[f"{key} = {value}" for key, value in levels.items()] for levels in crossed]
    return dict(
        zip((", ".join([k, *own]) for k in listed for own in parts), scenarios, strict=True)
    )


def _domain(name: str, ends: Any) -> Domain:
    if not isinstance(ends, list) or len(ends) != 2:
        raise InputError(f"To restrict {name}, give its two ends, as in [0, inf], not {ends!r}.")
    return interval(*ends)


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
