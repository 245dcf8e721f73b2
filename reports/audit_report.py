"""How the audits write their reports."""

from collections.abc import Iterable, Sequence
from pathlib import Path


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    heading, *lines = (f"| {' | '.join(map(str, cells))} |" for cells in (header, *rows))
    return "\n".join([heading, "|---" * len(header) + "|", *lines])


def write_report(folder: Path, *blocks: str) -> None:
    text = "\n\n".join(block.strip() for block in blocks)
    (folder / "README.md").write_text(f"{text}\n", "utf-8")
