"""Write a report's files into a folder without touching any that mlesim did not write."""

import hashlib
import json
import os
import re
import shutil
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from mlesim.errors import InputError

#: Lists each file that mlesim wrote, with its checksums, so that an edited file counts as foreign.
RECORD = ".mlesim-report.json"
PAGE = "index.html"
_IN_EVERY_REPORT = (PAGE, "result.json")


def file_stem(name: str) -> str:
    """A user's name as part of a file name that is safe and unique on every system."""
    safe = re.sub(r"[^a-z0-9_]+", "-", name.lower()).strip("-")[:40]
    return safe if safe == name else f"{safe}-{_checksum(name.encode(errors='replace'))[:6]}"


def require_usable(folder: Path, names: Iterable[str] = _IN_EVERY_REPORT) -> None:
    existing = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not existing.is_dir():
        raise InputError(f"{existing} is not a folder. Choose a folder for the report.")
    if not os.access(existing, os.W_OK | os.X_OK):
        raise InputError(f"{existing} cannot be written to. Choose another folder for the report.")
    record = _read_record(folder)
    for name in names:
        if os.path.lexists(folder / name) and not _is_ours(folder, name, record):
            why = "has been changed since mlesim wrote it" if name in record else "is not mlesim's"
            raise InputError(
                f"{folder / name} {why}, and the report would overwrite it. Move it, or choose "
                "another folder."
            )


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    """Replace any earlier report in `folder` with `files`."""
    require_usable(folder, files)
    earlier = _read_record(folder)
    fresh = {name: [_checksum(content)] for name, content in files.items()}
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with _scratch_in(folder) as scratch:
            # Files go to a scratch folder first, so a full disk leaves the earlier report whole.
            # Until the last move the record lists both reports, in case this is interrupted.
            both = {name: earlier.get(name, []) + fresh.get(name, []) for name in earlier | fresh}
            staged = [(RECORD, _record(both)), *files.items(), (RECORD, _record(fresh))]
            for index, (_, content) in enumerate(staged):
                (scratch / str(index)).write_bytes(content)
            for name in earlier.keys() - files.keys():
                if _is_ours(folder, name, earlier):
                    (folder / name).unlink()
            for index, (name, _) in enumerate(staged):
                (scratch / str(index)).replace(folder / name)
    except OSError as error:
        raise InputError(f"The report could not be written to {folder}: {error}.") from error


@contextmanager
def _scratch_in(folder: Path) -> Iterator[Path]:
    """An ordinary folder: on Windows, files moved out of a TemporaryDirectory stay private."""
    scratch = folder / f".mlesim-{uuid.uuid4().hex[:8]}"
    scratch.mkdir()
    try:
        yield scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _record(checksums: Mapping[str, list[str]]) -> bytes:
    return json.dumps({"format": 1, "files": checksums}, indent=1).encode()


def _read_record(folder: Path) -> dict[str, list[str]]:
    try:
        listed = json.loads((folder / RECORD).read_bytes())["files"]
        return {name: list(sums) for name, sums in listed.items() if Path(name).name == name}
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return {}  # Then no file counts as ours, which is the safe side.


def _is_ours(folder: Path, name: str, record: Mapping[str, list[str]]) -> bool:
    path = folder / name
    if name not in record or path.is_symlink() or not path.is_file():
        return False
    return _checksum(path.read_bytes()) in record[name]
