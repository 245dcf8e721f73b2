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
from mlesim.simulation.design import EstimatorInfo, Scenario
from mlesim.simulation.estimators.maximum_likelihood import BUILT_IN_LABELS
from mlesim.simulation.predictions import Prediction
from mlesim.simulation.store.fingerprint import Fingerprint, difference

FORMAT = 1
#: Format 1's name for `sampler_checksums`.
_CHECKSUMS_KEY = "witnesses"
_LIBRARIES = ("numpy", "scipy", "pandas", "pyarrow", "llvmlite")
#: Increased whenever fingerprints are made in another way. Those of 0.1.0 carry no number.
_FINGERPRINT_VERSION = "3"


@dataclass
class StoredCell:
    #: The scenario's key.
    scenario: str
    n: int
    #: The most replicates that any call has asked for.
    replicates: int
    #: None if the data source has no likelihood.
    theory: Prediction | None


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
    methods: dict[str, EstimatorInfo]
    model_fingerprint: Fingerprint
    fingerprints: dict[str, Fingerprint]
    scenarios: list[Scenario] = field(default_factory=list)
    #: By the scenario's key: an n, and the sampler's checksum at that n.
    sampler_checksums: dict[str, tuple[int, list[float]]] = field(default_factory=dict)
    cells: list[StoredCell] = field(default_factory=list)
    #: Each set of versions that has written to the store. The last made the fingerprints.
    versions: list[dict[str, str]] = field(default_factory=list)
    #: Every part carries it, so that another study's files are never mixed in.
    identity: str = field(default_factory=lambda: uuid.uuid4().hex)

    def to_json(self) -> dict[str, Any]:
        stored = {"format_version": FORMAT, "written_by": "mlesim", **plain(asdict(self))}
        stored[_CHECKSUMS_KEY] = stored.pop("sampler_checksums")
        stored["model_fingerprint"] = {"parts": self.model_fingerprint}
        stored["fingerprints"] = {name: {"parts": f} for name, f in self.fingerprints.items()}
        return stored

    @staticmethod
    def from_json(stored: Mapping[str, Any]) -> Manifest:
        values = {f.name: stored[f.name] for f in fields(Manifest) if f.name != "sampler_checksums"}
        values["methods"] = {
            # Before estimators had methods, the built-in one was always the plain MLE.
            name: EstimatorInfo(**{"plain_mle": item["label"].startswith(BUILT_IN_LABELS)} | item)
            for name, item in stored["methods"].items()
        }
        values["model_fingerprint"] = stored["model_fingerprint"]["parts"]
        values["fingerprints"] = {k: v["parts"] for k, v in stored["fingerprints"].items()}
        values["scenarios"] = [_scenario(item) for item in stored["scenarios"]]
        values["sampler_checksums"] = {
            k: (n, _floats(checksum)) for k, (n, checksum) in stored[_CHECKSUMS_KEY].items()
        }
        values["cells"] = [
            StoredCell(c["scenario"], c["n"], c["replicates"], c["theory"] and _theory(c["theory"]))
            for c in stored["cells"]
        ]
        return Manifest(**values)

    def record_call(self, asked: Manifest) -> None:
        """Record that the call described by `asked` now writes to the store."""
        if not self._fingerprints_are_comparable():
            self.model_fingerprint = dict(asked.model_fingerprint)
            self.fingerprints = {name: dict(parts) for name, parts in asked.fingerprints.items()}
        now, self.call = _versions(), asked.call
        self.versions = [*(versions for versions in self.versions if versions != now), now]

    def _fingerprints_are_comparable(self) -> bool:
        """Another minor version of Python compiles the same source to other instructions."""
        before, now = self.versions[-1] if self.versions else {}, _versions()
        same_python = before.get("python", "").split(".")[:2] == now["python"].split(".")[:2]
        return same_python and all(before.get(key) == now[key] for key in ("mlesim", "fingerprint"))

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
        if set(self.methods) != set(asked.methods):
            found.append(
                f"the estimators were {list(self.methods)} and are now {list(asked.methods)}"
            )
        if found or not self._fingerprints_are_comparable():
            return found
        if text := difference(self.model_fingerprint, asked.model_fingerprint):
            found.append(f"the model has changed ({text})")
        for name in self.methods:
            if text := difference(self.fingerprints[name], asked.fingerprints[name]):
                found.append(f"the estimator {name!r} has changed ({text})")
        return found

    def upgrades(self) -> list[str]:
        """The versions that have changed since the last run, which may explain a difference."""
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
    return versions | {"fingerprint": _FINGERPRINT_VERSION}


def _floats(values: Any) -> list[float]:
    """The reverse of `plain`, which writes NaN as None and infinities as text."""
    return [np.nan if value is None else float(value) for value in values]


def _scenario(stored: Mapping[str, Any]) -> Scenario:
    truth = dict(zip(stored["truth"], _floats(stored["truth"].values()), strict=True))
    values = {
        k: truth.get(k, v) if v in ("inf", "-inf") else v for k, v in stored["values"].items()
    }
    pseudo_true = {
        estimator: {name: (_floats(pair)[0], _floats(pair)[1]) for name, pair in targets.items()}
        for estimator, targets in stored.get("pseudo_true", {}).items()
    }
    return Scenario(values, truth, stored["key"], stored.get("name"), pseudo_true)


def _theory(stored: Mapping[str, Sequence[Any]]) -> Prediction:
    bound, bias, units = (np.array(_floats(stored[key])) for key in ("bound", "bias", "units"))
    return Prediction(bound, bias, units, np.array([_floats(row) for row in stored["weights"]]))
