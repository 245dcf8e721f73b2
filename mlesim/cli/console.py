"""What a command shows: its result on standard output, and everything else on standard error."""

from __future__ import annotations

import io
import json
import os
import shlex
import sys
import sysconfig
import traceback
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import typer

from mlesim.errors import InputError

if TYPE_CHECKING:
    from mlesim.results import Result
    from mlesim.simulation.execution.progress import Progress

FAILED, BAD_INPUT = 1, 2
OWN_FAULT = 70  # EX_SOFTWARE. Python's own status for a crash, 1, would read as "violated".


class Console:
    def __init__(self, output: TextIO, as_json: bool, folder: Path | None) -> None:
        self._output, self._as_json, self._folder = output, as_json, folder

    @property
    def command(self) -> str:
        return shlex.join(["mlesim", *sys.argv[1:]])

    def say(self, *notes: str) -> None:
        for note in notes:
            _write(note, sys.stderr)

    def show(self, text: Callable[[], str], data: Callable[[], Any]) -> None:
        shown = json.dumps(data(), indent=2, allow_nan=False) if self._as_json else text()
        _write(shown, self._output)

    def save(self, result: Result, **options: Any) -> None:
        if self._folder is not None:
            from mlesim.report import save

            self.say(f"Report: {save(result, self._folder, command=self.command, **options)}")

    def progress(self) -> AbstractContextManager[Progress | None]:
        """A callback that moves a progress bar, if there is a terminal to show one."""
        from mlesim.simulation.execution.progress import reporting

        return reporting(sys.stderr.isatty())


@contextmanager
def running(as_json: bool, folder: Path | None = None) -> Iterator[Console]:
    """Run a command's body, and turn whatever goes wrong into a message and an exit status."""
    output = _reserved_output()
    try:
        with redirect_stdout(sys.stderr):
            if folder is not None:
                from mlesim.report.folder import require_usable

                require_usable(folder)  # Before the work, and not after it.
            yield Console(output, as_json, folder)
    except typer.Exit:
        raise
    except (Exception, SystemExit) as error:
        explanation = _explained(error)
        if explanation is None:
            _write(traceback.format_exc(), sys.stderr)
        fault = "This is a fault in mlesim itself; please report it with the lines above."
        _write(f"mlesim: {explanation or fault}", sys.stderr)
        raise typer.Exit(BAD_INPUT if explanation else OWN_FAULT) from None


def _write(text: str, stream: TextIO) -> None:
    """Print a line. If the reader has left, as `head` does, the command carries on."""
    try:
        print(text, file=stream, flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _reserved_output() -> TextIO:
    """Standard output for the result alone.

    What a user's code writes there goes to standard error for the rest of the process, even from a
    C library, a child process or an exit handler.
    """
    if sys.stdout is not sys.__stdout__ or not isinstance(sys.stdout, io.TextIOWrapper):
        return sys.stdout
    sys.stdout.flush()
    own = os.fdopen(os.dup(1), "w", encoding=sys.stdout.encoding, errors="backslashreplace")
    os.dup2(2, 1)
    return own


def _explained(error: BaseException) -> str | None:
    """What to tell the user, or None if the fault is not theirs."""
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, MemoryError):
        return "The memory ran out. Ask for fewer replicates, or use fewer rows."
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if _is_users(Path(frame.filename).resolve()):
            return f"{frame.filename}, line {frame.lineno}: {type(error).__name__}: {error}"
    return str(error) if isinstance(error, OSError) else None


def _is_users(source: Path) -> bool:
    libraries = [sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")]
    folders = [Path(__file__).parents[1], *map(Path, libraries)]
    installed = any(source.is_relative_to(folder.resolve()) for folder in folders)
    return source.is_file() and not installed and "site-packages" not in source.parts
