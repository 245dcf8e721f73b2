"""A store's manifest: the design in plain JSON, and whether a call agrees with it."""

from __future__ import annotations

import platform
import sys
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from typing import Any

import numpy as np

import mlesim
from mlesim.results import plain
from mlesim.simulation.design import Method, Scenario
from mlesim.simulation.reach import MEMBERSHIP
from mlesim.simulation.theory import Prediction

FORMAT = 1
_LIBRARIES = ("numpy", "scipy", "pandas", "pyarrow", "llvmlite")
_MOST_DIFFERENCES = 3


@dataclass
class Fingerprint:
    """The digests of all that a model or an estimator can reach, by path."""

    parts: dict[str, str]
    #: Paths that changed while it ran, as a counter or a cache does: state, and not design.
    state: list[str] = field(default_factory=list)

    def changed(self, parts: Mapping[str, str]) -> list[str]:
        """The outermost paths at which `parts` differ, leaving out working state."""
        found = list(self.state)
        for path in sorted({*self.parts, *parts}):
            was, now = self.parts.get(path), parts.get(path)
            lone = was is None or now is None
            if was != now and not any(_explains(outer, path, lone) for outer in found):
                found.append(path)
        return found[len(self.state) :]

    def difference(self, parts: Mapping[str, str]) -> str:
        """In words; empty if there is none."""
        texts = []
        for path in self.changed(parts)[:_MOST_DIFFERENCES]:
            was, now = self.parts.get(path, "#"), parts.get(path, "#")
            name = path.removesuffix(MEMBERSHIP).removeprefix(" > ") or "its code or content"
            hidden = was.startswith("#") or now.startswith("#")
            texts.append(f"{name} differs" if hidden else f"{name} was {was} and is now {now}")
        return "; ".join(texts)


def _explains(outer: str, path: str, lone: bool) -> bool:
    """A change of membership explains only the members that came or went."""
    if outer.endswith(MEMBERSHIP):
        return path == outer or (lone and path.startswith(outer))
    return path == outer or path.startswith(f"{outer} > ")


@dataclass
class StoredCell:
    #: The scenario's key.
    scenario: str
    n: int
    #: The most replicates that any call has asked for.
    replicates: int
    theory: Prediction


@dataclass
class Manifest:
    model_name: str
    model_description: str
    #: The name of the built-in family, if the model is one.
    family: str | None
    names: list[str]
    seed: int
    level: float
    call: str
    methods: dict[str, Method]
    model_fingerprint: Fingerprint
    fingerprints: dict[str, Fingerprint]
    scenarios: list[Scenario] = field(default_factory=list)
    #: By the scenario's key: an n, and the cell's witness.
    witnesses: dict[str, tuple[int, list[float]]] = field(default_factory=dict)
    cells: list[StoredCell] = field(default_factory=list)
    #: Each set of versions that has written to the store.
    versions: list[dict[str, str]] = field(default_factory=list)
    #: Every part carries it, so that another study's files are never mixed in.
    identity: str = field(default_factory=lambda: uuid.uuid4().hex)

    def to_json(self) -> dict[str, Any]:
        return {"format_version": FORMAT, "written_by": "mlesim", **plain(asdict(self))}

    @staticmethod
    def from_json(stored: Mapping[str, Any]) -> Manifest:
        values = {entry.name: stored[entry.name] for entry in fields(Manifest)}
        values["methods"] = {name: Method(**item) for name, item in stored["methods"].items()}
        values["model_fingerprint"] = Fingerprint(**stored["model_fingerprint"])
        values["fingerprints"] = {k: Fingerprint(**v) for k, v in stored["fingerprints"].items()}
        values["scenarios"] = [_scenario(item) for item in stored["scenarios"]]
        values["witnesses"] = {k: (n, _floats(w)) for k, (n, w) in stored["witnesses"].items()}
        values["cells"] = [
            StoredCell(c["scenario"], c["n"], c["replicates"], _theory(c["theory"]))
            for c in stored["cells"]
        ]
        return Manifest(**values)

    def note_versions(self) -> None:
        versions = _versions()
        if versions not in self.versions:
            self.versions.append(versions)

    def differences(self, asked: Manifest) -> list[str]:
        """What keeps the call described by `asked` from adding to this store."""
        found = [
            f"the {name} was {getattr(self, name)} and is now {getattr(asked, name)}"
            for name in ("seed", "level")
            if getattr(self, name) != getattr(asked, name)
        ]
        if self.model_description != asked.model_description:
            found.append(
                f"the model was {self.model_description} and is now {asked.model_description}"
            )
        elif text := self.model_fingerprint.difference(asked.model_fingerprint.parts):
            found.append(f"the model has changed ({text})")
        if set(self.methods) != set(asked.methods):
            found.append(
                f"the estimators were {list(self.methods)} and are now {list(asked.methods)}"
            )
        for name in self.methods:
            if name in asked.methods:
                text = self.fingerprints[name].difference(asked.fingerprints[name].parts)
                was, now = self.methods[name].label, asked.methods[name].label
                if text:
                    detail = text if was == now else f"it was {was} and is now {now}"
                    found.append(f"the estimator {name!r} has changed ({detail})")
        return found + (self._upgrades() if found else [])

    def _upgrades(self) -> list[str]:
        """Another version of Python compiles the same source to other instructions."""
        before, now = self.versions[-1] if self.versions else {}, _versions()
        return [
            f"{name} was {before[name]} and is now {version}"
            for name, version in now.items()
            if before.get(name, version) != version
        ]


def _versions() -> dict[str, str]:
    versions = {"mlesim": mlesim.__version__, "python": platform.python_version()}
    for name in _LIBRARIES:
        __import__(name)
        versions[name] = sys.modules[name].__version__
    return versions


def _floats(values: Any) -> list[float]:
    """The reverse of `plain`, which writes NaN as None and infinities as text."""
    return [np.nan if value is None else float(value) for value in values]


def _scenario(stored: Mapping[str, Any]) -> Scenario:
    truth = dict(zip(stored["truth"], _floats(stored["truth"].values()), strict=True))
    values = {k: truth.get(k, v) if isinstance(v, str) else v for k, v in stored["values"].items()}
    return Scenario(values, truth, stored["key"])


def _theory(stored: Mapping[str, Sequence[Any]]) -> Prediction:
    bound, bias, units = (np.array(_floats(stored[key])) for key in ("bound", "bias", "units"))
    return Prediction(bound, bias, units, np.array([_floats(row) for row in stored["weights"]]))
