"""The argument `progress`: a callback, or a bar in a terminal or a notebook."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from html import escape
from time import monotonic

from mlesim.errors import InputError

#: Called with the work done, the total and a text.
Progress = Callable[[float, float, str], object]

# A notebook's server drops output that comes too fast.
_REDRAW_SECONDS = 0.1


@contextmanager
def reporting(progress: Progress | bool | None) -> Iterator[Progress | None]:
    """The callback that `progress` stands for. True shows a bar for as long as the block runs."""
    if progress is True:
        shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
        with _notebook_bar() if hasattr(shell, "kernel") else _terminal_bar() as bar:
            yield bar
    elif progress is None or progress is False:
        yield None
    elif callable(progress):
        yield progress
    else:
        raise InputError(
            "progress must be True, False or a function of the work done, the total and a text, "
            f"not {progress!r}."
        )


@contextmanager
def _terminal_bar() -> Iterator[Progress]:
    from rich import console, progress

    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        console=console.Console(stderr=True),
        redirect_stdout=False,
        redirect_stderr=False,
    ) as bar:
        task = bar.add_task("starting", total=None)
        yield lambda done, total, text: bar.update(
            task, completed=done, total=total, description=text
        )
        bar.update(task, completed=1, total=1, description="done")


@contextmanager
def _notebook_bar() -> Iterator[Progress]:
    """HTML's own element, since Rich's bar needs ipywidgets in a notebook."""
    from IPython.display import display

    def output(share: float, text: str) -> dict[str, str]:
        html = f'<progress value="{share:.3f}"></progress> {share:.0%} {escape(text)}'
        return {"text/html": html, "text/plain": f"{share:.0%} {text}"}

    handle, drawn_at = display(output(0, "starting"), raw=True, display_id=True), monotonic()

    def update(done: float, total: float, text: str) -> None:
        nonlocal drawn_at
        if monotonic() > drawn_at + _REDRAW_SECONDS:
            handle.update(output(done / total, text), raw=True)
            drawn_at = monotonic()

    yield update
    handle.update(output(1, "done"), raw=True)
