"""`save`: a result as a page, with its figures as PNG, its tables as CSV, and result.json."""

from __future__ import annotations

import json
import math
import platform
import re
import textwrap
from collections import Counter
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

import mlesim
from mlesim.checks import FiniteSampleCheck, Verification
from mlesim.errors import InputError
from mlesim.inference import Fit
from mlesim.report import pages
from mlesim.report.figures.panels import DOTS_PER_INCH, PANEL_INCHES, Panel, panel_png, png
from mlesim.report.folder import PAGE, file_stem, require_usable, write_files
from mlesim.report.plotting import plot
from mlesim.results import Result
from mlesim.simulation import SampleSize, Study
from mlesim.simulation.study import Names

_MOST_ROWS = 120
_LIBRARIES = ("numpy", "scipy", "pandas", "llvmlite", "matplotlib")
_FORMULA_START = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r]")


def save(
    result: Result,
    folder: str | Path,
    *,
    command: str = "",
    fit: Fit | None = None,
    finite_sample: FiniteSampleCheck | None = None,
    parameter: Names = None,
    null: float | Mapping[str, float] = 0.0,
) -> Path:
    """Write the report, and return the path of its page.

    `command` is shown as the way to reproduce it. A verification at a fitted theta may be given
    its `fit` and that fit's `finite_sample` check, which then open the page. A study's
    figures and tables are narrowed to `parameter`, and its `power` tests against `null`.
    """
    folder = Path(folder).expanduser()
    require_usable(folder)
    if isinstance(result, Study):
        page = pages.of_study(result, parameter, null)
    elif parameter is not None or null:
        raise InputError("Only a study's report takes parameter and null.")
    else:
        page = _page(result)
    summary = result.to_dict()
    if fit is not None and finite_sample is not None:
        page = pages.of_data(page, _page(fit), _page(finite_sample))
        summary |= {"fit": fit.to_dict(), "finite_sample": finite_sample.to_dict()}
    files = {f"{stem}.csv": _csv(table) for stem, table in page.tables.items() if len(table)}
    files |= {name: text.encode(errors="replace") for name, text in page.texts.items()}
    files["result.json"] = json.dumps(summary, indent=1, allow_nan=False).encode()
    if isinstance(result, Verification):
        files["overview.png"] = png(plot(result), dpi=130)
    downloads = list(files)
    panels = _file_names([panel for part in page.parts for panel in part.panels])
    files |= {name: panel_png(panel) for panel, name in panels.items()}
    files[PAGE] = _html(page, panels, downloads, command).encode(errors="replace")
    write_files(folder, files)
    return folder / PAGE


def _page(result: Result) -> pages.Page:
    if isinstance(result, Verification):
        return pages.of_verification(result)
    if isinstance(result, SampleSize):
        return pages.of_sample_size(result)
    if isinstance(result, Fit):
        return pages.of_fit(result)
    if isinstance(result, FiniteSampleCheck):
        return pages.of_finite_sample(result)
    raise InputError("Save the whole verification, as in check.save(folder).")


def _file_names(panels: list[Panel]) -> dict[Panel, str]:
    names, seen = {}, Counter[str]()
    for panel in panels:
        stem = f"{panel.kind}-{file_stem(panel.name)}" if panel.name else panel.kind
        seen[stem] += 1
        names[panel] = f"{stem}.png" if seen[stem] == 1 else f"{stem}.{seen[stem]}.png"
    return names


def _csv(table: pd.DataFrame) -> bytes:
    def inert(cell: Any) -> Any:
        """A spreadsheet would run text such as =1+1; after an apostrophe it stays text."""
        return f"'{cell}" if isinstance(cell, str) and _FORMULA_START.match(cell) else cell

    table = table.copy()
    for name in table.select_dtypes(exclude=["number", "bool"]):
        table[name] = table[name].map(inert)
    text = table.rename(columns=inert).to_csv(index=False, lineterminator="\r\n")
    # Without the byte-order mark, Excel would garble any accent.
    return text.encode("ascii" if text.isascii() else "utf-8-sig", errors="replace")


def _cells(table: pd.DataFrame) -> dict[str, Any]:
    def text(cell: Any) -> str:
        if isinstance(cell, float):
            return "\u2013" if math.isnan(cell) else f"{cell:.6g}"
        return str(cell)

    rows = [[text(cell) for cell in row] for row in table.head(_MOST_ROWS).itertuples(index=False)]
    words = [any(re.match(r"[^\d\-\u2013]", row[j]) for row in rows) for j in range(table.shape[1])]
    columns = list(zip(table.columns, words, strict=True))
    return {"columns": columns, "rows": rows, "left_out": len(table) - len(rows)}


def _html(page: pages.Page, panels: dict[Panel, str], downloads: list[str], command: str) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        trim_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters.update(cells=_cells, dedent=textwrap.dedent, file=panels.__getitem__)
    versions = [f"mlesim {mlesim.__version__}", f"Python {platform.python_version()}"]
    versions += [f"{name} {version(name)}" for name in _LIBRARIES]
    width, height = (round(inches * DOTS_PER_INCH) for inches in PANEL_INCHES)
    return environment.get_template("page.html").render(
        page=page,
        sources=[source for source in (command, page.source) if source],
        versions=", ".join(versions),
        downloads=downloads,
        width=width,
        height=height,
    )
