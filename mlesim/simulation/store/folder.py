"""A folder that keeps a study's finished work: a JSON manifest and Parquet files, with no code."""

from __future__ import annotations

import hashlib
import json
import os
import re
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from mlesim.errors import InputError
from mlesim.simulation.estimates import Chunk
from mlesim.simulation.store.manifest import FORMAT, Manifest
from mlesim.simulation.store.parts import Part, decoded, encoded

# No part can be understood without the manifest, so it is kept twice.
_MANIFESTS = ("manifest.json", "manifest.copy")
_UNFINISHED = ".mlesim-unfinished"
_CHECKSUM_IN_NAME = re.compile(r"-r\d+-([0-9a-f]{16})\b")
# A reader holds a file for milliseconds, and a virus scanner for a second or two.
_RENAME_PAUSES = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0)

#: The key of a scenario, and n.
CellKey = tuple[str, int]


class Store:
    def __init__(self, folder: str | os.PathLike[str]) -> None:
        if not isinstance(folder, str | os.PathLike) or folder == "":
            raise InputError(f"store must be the path of a folder, not {folder!r}.")
        self.folder = Path(folder).expanduser().absolute()
        self._parts = self.folder / "parts"
        self._relabelled = self.folder / "relabelled"

    def manifest(self) -> Manifest | None:
        """None if no study has been started here."""
        present = [self.folder / name for name in _MANIFESTS if (self.folder / name).exists()]
        for path in present:
            try:
                stored = json.loads(path.read_bytes())
                if stored["format_version"] != FORMAT:
                    raise InputError(
                        f"The store {self.folder} has the format version "
                        f"{stored['format_version']}; this mlesim reads {FORMAT}. Upgrade mlesim."
                    )
                return Manifest.from_json(stored)
            except InputError:
                raise
            except (ValueError, KeyError, TypeError, AttributeError):
                continue
        if present or any(self._parts.glob("*.parquet")):
            raise InputError(
                f"{self.folder} has no manifest that mlesim can read: it is damaged, or the folder "
                "belongs to something else. Nothing was changed; choose another folder."
            )
        return None

    def parts(
        self, manifest: Manifest, *, relabelled: bool = False
    ) -> tuple[dict[CellKey, list[Part]], list[Path]]:
        """All the finished work, and the files that are damaged.

        With `relabelled`, a cell's relabelled results come before the estimators' own.
        """
        found: dict[CellKey, list[Part]] = {}
        damaged = []
        folders = [self._relabelled, self._parts] if relabelled else [self._parts]
        for path in (path for folder in folders for path in sorted(folder.glob("[!.]*.parquet"))):
            part = _read_part(path)
            if part is None:
                damaged.append(path)
            elif part.store == manifest.identity:
                found.setdefault((part.scenario, part.n), []).append(part)
            else:
                warnings.warn(f"{path} belongs to another study, and is left out.", stacklevel=4)
        return found, damaged

    @contextmanager
    def writing(self) -> Iterator[None]:
        """The system frees the lock when its process ends, so a killed run leaves none behind."""
        lock = FileLock(self.folder / "mlesim.lock", timeout=0)
        try:
            self._parts.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except Timeout:
            raise InputError(
                f"Another run is writing to the store {self.folder}. Wait for it to end, or use "
                "another folder; mlesim.load can read it meanwhile."
            ) from None
        except OSError as error:
            raise InputError(
                f"The store {self.folder} cannot be written to ({error.strerror}). Choose a folder "
                "that you can write to."
            ) from error
        try:
            for leftover in self.folder.glob(f"{_UNFINISHED}*"):
                leftover.unlink()
            yield
        finally:
            lock.release()

    def save_manifest(self, manifest: Manifest) -> None:
        content = json.dumps(manifest.to_json(), indent=1, allow_nan=False).encode()
        for name in _MANIFESTS:
            self._write(self.folder / name, content)

    def save_chunk(self, manifest: Manifest, cell: CellKey, chunk: Chunk) -> None:
        self._save_part(self._parts, cell[0][:8], Part(manifest.identity, *cell, chunk))

    def save_relabelled(self, manifest: Manifest, cell: CellKey, chunk: Chunk) -> None:
        """Keep a whole cell as the study reports it, in place of any earlier copy."""
        self._relabelled.mkdir(exist_ok=True)
        prefix = _checksum(cell[0].encode())
        saved = self._save_part(self._relabelled, prefix, Part(manifest.identity, *cell, chunk))
        for path in set(self._relabelled.glob(f"{prefix}-n{cell[1]}-*")) - {saved}:
            path.unlink()

    def _save_part(self, folder: Path, prefix: str, part: Part) -> Path:
        content, first = encoded(part), part.chunk.replicates[0]
        path = folder / f"{prefix}-n{part.n}-r{first}-{_checksum(content)}.parquet"
        self._write(path, content)
        return path

    def _write(self, path: Path, content: bytes) -> None:
        """A reader sees the whole file or none of it, even after a power cut."""
        unfinished = self.folder / _UNFINISHED
        try:
            with unfinished.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            _rename(unfinished, path)
        except OSError as error:
            unfinished.unlink(missing_ok=True)
            raise OSError(
                error.errno,
                f"{error.strerror or error}, while writing to the store {self.folder}. The work "
                "already stored is safe; mend the cause, and the same call resumes",
            ) from error


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _read_part(path: Path) -> Part | None:
    """None if it is damaged. A name from 0.1.0, or one that a user gave, has no checksum."""
    content, expected = path.read_bytes(), _CHECKSUM_IN_NAME.search(path.name)
    return None if expected and expected[1] != _checksum(content) else decoded(content)


def _rename(source: Path, target: Path) -> None:
    """Windows refuses to replace a file for as long as a reader has it open."""
    for pause in _RENAME_PAUSES:
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(pause)
    source.replace(target)
