"""The `mlesim` command. Heavy libraries load inside each command, so that --help is instant."""

from typing import Annotated

import typer

import mlesim
from mlesim.cli import families, fit, performance, run, sample_size, verify

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="Exit status: 0 fine; 1 a property is violated, or the fit failed; 2 bad input; "
    "3 inconclusive.",
)
app.command()(verify.verify)
app.command()(fit.fit)
app.command()(sample_size.sample_size)
app.command()(run.run)
app.command()(performance.performance)
app.command()(families.models)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"mlesim {mlesim.__version__}")
        raise typer.Exit


@app.callback()
def _introduction(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Check maximum likelihood estimators by simulation.

    \b
    Try:  mlesim verify gamma shape=2 scale=3 --out report
    """


def main(arguments: list[str] | None = None) -> None:
    try:
        app(arguments, prog_name="mlesim")
    except SystemExit as stop:
        # Typer exits with 1, our "violated", if nobody reads its help to the end.
        if isinstance(stop.__context__, BrokenPipeError):
            raise SystemExit(0) from None
        raise
