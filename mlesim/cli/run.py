"""`mlesim run`."""

from pathlib import Path
from typing import Annotated

import typer

from mlesim.cli import options
from mlesim.cli.console import running


def run(
    study: Annotated[Path, typer.Argument(help="The study file, in TOML.")],
    out: Annotated[
        Path | None,
        options.text("Write the report here, and keep finished work in DIR/store.", "DIR"),
    ] = None,
    scheduler: Annotated[str | None, options.text("A Dask scheduler to run on.", "ADDRESS")] = None,
    json: options.Json = False,
) -> None:
    """Run the simulation study in a file, or resume it."""
    with running(json, out) as console:
        from mlesim.simulation.study_file import run_study_file

        with console.progress() as progress:
            result = run_study_file(study, out=out, scheduler=scheduler, progress=progress)
        console.show(result.__repr__, result.to_dict)
        console.save(result)
