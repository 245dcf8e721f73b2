"""Resume a study from its store, after checking that it is the same study, and save new work."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from time import monotonic
from typing import Any

import numpy as np

from mlesim.distributions import FAMILIES, Distribution
from mlesim.errors import InputError
from mlesim.simulation.cell import Cell, same_checksum
from mlesim.simulation.cell_results import CellResult
from mlesim.simulation.estimates import Chunk
from mlesim.simulation.estimators import UserFunction
from mlesim.simulation.estimators.maximum_likelihood import BUILT_IN_LABELS
from mlesim.simulation.execution.scheduler import Scheduler
from mlesim.simulation.plan import PreparedScenario, StudyPlan
from mlesim.simulation.predictions import Prediction, prediction_if_any
from mlesim.simulation.relabelling import Relabeller
from mlesim.simulation.sources import Origin, source_at
from mlesim.simulation.store.fingerprint import fingerprint
from mlesim.simulation.store.folder import CellKey, Store
from mlesim.simulation.store.manifest import Manifest, StoredCell
from mlesim.simulation.store.parts import Part
from mlesim.simulation.store.replay import Replay, replay_budget, same_data
from mlesim.simulation.study import Study
from mlesim.thread_limits import one_thread

_SAVE_SECONDS = 1.0


class Checkpoint:
    def __init__(self, store: Store, plan: StudyPlan, replayer: Scheduler) -> None:
        self._store, self._plan = store, plan
        self._asked = _manifest_of(plan)
        self._manifest = store.manifest() or _manifest_of(plan)
        self._refuse(self._manifest.differences(self._asked) or self._changed_built_in_estimators())
        self._parts, damaged = store.parts(self._manifest)
        self._sizes: dict[str, list[int]] = {}
        for key, n in self._parts:
            self._sizes.setdefault(key, []).append(n)
        with one_thread():
            #: The store's key for each scenario of the call.
            self._keys = {s.scenario.key: self._stored_key(s) for s in plan.settings}
        self._refuse(self._replayed_differences(replayer))
        for path in damaged:
            path.replace(path.with_suffix(".damaged"))
        self._cells = {(cell.scenario, cell.n): cell for cell in self._manifest.cells}
        self._add_design()
        self._unsaved: dict[CellKey, list[Chunk]] = {}
        self._saved_at, self._saves = monotonic(), 0
        store.save_manifest(self._manifest)

    def _refuse(self, differences: list[str]) -> None:
        if differences:
            listed = "; ".join([*differences, *self._manifest.upgrades()])
            raise InputError(
                f"The store {self._store.folder} holds another study: {listed}. "
                "Nothing was changed. Undo that to resume, or choose a new folder."
            )

    def _changed_built_in_estimators(self) -> list[str]:
        """A user's function may be renamed, but a built-in estimator's label says what it does."""
        labels = {
            k: (m.label, self._plan.methods[k].label) for k, m in self._manifest.methods.items()
        }
        return [
            f"the estimator {name!r} has changed (it was {was} and is now {now})"
            for name, (was, now) in labels.items()
            if was != now and any(label.startswith(BUILT_IN_LABELS) for label in (was, now))
        ]

    def _stored_key(self, setting: PreparedScenario) -> str:
        """0.1.0 keyed a scenario by the code of its functions. That key is found by its data."""
        key, variant = setting.scenario.key, setting.cell.source.variant
        if variant and key not in self._manifest.sampler_checksums:
            for stored in self._manifest.sampler_checksums:
                if stored.startswith(key.removesuffix(variant) + "#") and self._draws_stored_data(
                    setting, stored
                ):
                    return stored
        return key

    def _draws_stored_data(self, setting: PreparedScenario, key: str) -> bool:
        """Whether `setting` gives the data that are stored under `key`, by a block of each size."""
        first_n, checksum = self._manifest.sampler_checksums[key]
        if not same_checksum(checksum, setting.cell.at_size(first_n).sampler_checksum()):
            return False
        for n in self._sizes.get(key, ()):
            chunk = max((part.chunk for part in self._parts[key, n]), key=lambda c: c.count)
            if not same_data(setting.cell.at_size(n), chunk, int(chunk.replicates[0])):
                return False
        return True

    def _replayed_differences(self, scheduler: Scheduler) -> list[str]:
        settings = {self._keys[s.scenario.key]: s for s in self._plan.settings}
        # A scenario that this call leaves out can be set up again, unless it held a function.
        others = {s.key: s.values for s in self._manifest.scenarios if s.key.isalnum()}
        cells = [cell for cell in self._parts if cell[0] in settings or cell[0] in others]
        stored = sum(part.chunk.count for cell in cells for part in self._parts[cell])
        positions, count = replay_budget(stored, len(cells))
        chosen = [cells[position] for position in positions]
        with one_thread():
            for key in {key for key, _ in chosen} - settings.keys():
                settings[key] = self._plan.setting(others[key])
            known = settings.keys() & self._manifest.sampler_checksums.keys()
            if not all(self._draws_stored_data(settings[key], key) for key in known):
                return ["the model gives other data or densities from the same seed"]
        for key, n in chosen:
            cell, estimators = settings[key].cell.at_size(n), settings[key].estimators
            replay = Replay(cell, estimators, self._plan.level, self._parts[key, n], scheduler)
            if found := list(replay.differences(count)):
                return found
        return []

    def _add_design(self) -> None:
        manifest, replicates = self._manifest, self._plan.replicates
        manifest.record_call(self._asked)
        # The latest call says what a scenario is called, and what its targets are.
        asked = {self._keys[s.scenario.key]: s.scenario for s in self._plan.settings}
        names = {scenario.name for scenario in asked.values()}
        manifest.scenarios = [
            replace(asked[s.key], key=s.key, name=asked[s.key].name or s.name)
            if s.key in asked
            else replace(s, name=None if s.name in names else s.name)
            for s in manifest.scenarios
        ]
        for _, setting, cell in self._plan.cells():
            key = self._keys[setting.scenario.key]
            if key not in manifest.sampler_checksums:
                manifest.scenarios.append(setting.scenario)
                manifest.sampler_checksums[key] = setting.cell.n, setting.sampler_checksum
            if (key, cell.n) not in self._cells:
                theory = prediction_if_any(cell.source, cell.n)
                self._cells[key, cell.n] = StoredCell(key, cell.n, replicates, theory)
                manifest.cells.append(self._cells[key, cell.n])
            stored = self._cells[key, cell.n]
            stored.replicates = max(stored.replicates, replicates)

    def _key(self, cell: Cell) -> CellKey:
        return self._keys[cell.scenario_key], cell.n

    def theory(self, cell: Cell) -> Prediction | None:
        return self._cells[self._key(cell)].theory

    def finished(self, cell: Cell) -> Chunk | None:
        """The replicates of a cell that this call asks for and the store already has."""
        parts = self._parts.pop(self._key(cell), None)
        chunk = _joined(parts, list(self._plan.estimators)) if parts else None
        if chunk is None or chunk.replicates[0] >= self._plan.replicates:
            return None
        if chunk.replicates[-1] >= self._plan.replicates:
            chunk = chunk.take(np.flatnonzero(chunk.replicates < self._plan.replicates))
        return chunk

    def add(self, cell: Cell, chunk: Chunk) -> None:
        self._unsaved.setdefault(self._key(cell), []).append(chunk)
        if monotonic() > self._saved_at + _SAVE_SECONDS:
            self.save()

    def save_relabelled(self, cell: Cell, chunk: Chunk) -> None:
        """For `load`, which may lack the model. Only a call for the whole cell saves it."""
        if chunk.count == self._cells[self._key(cell)].replicates:
            self._store.save_relabelled(self._manifest, self._key(cell), chunk)

    def save(self, *, last: bool = False) -> None:
        self._saves += 1
        if last or self._saves.bit_count() == 1:  # Saves 1, 2, 4, ...: it can be slow.
            self._drop_changing_values()
        for key in list(self._unsaved):
            self._store.save_chunk(self._manifest, key, Chunk.join(self._unsaved[key]))
            del self._unsaved[key]
        self._saved_at = monotonic()

    def _drop_changing_values(self) -> None:
        """Drop from the fingerprints what the run itself changes, such as a counter."""
        before, now, kept = self._asked, _manifest_of(self._plan), self._manifest
        triples = [(before.model_fingerprint, now.model_fingerprint, kept.model_fingerprint)]
        triples += [
            (before.fingerprints[k], now.fingerprints[k], kept.fingerprints[k]) for k in now.methods
        ]
        dropped = [
            stored.pop(path)
            for first, second, stored in triples
            for path in list(stored)
            if first.get(path) != second.get(path)
        ]
        if dropped:
            self._store.save_manifest(kept)


@contextmanager
def checkpointing(store: Store, plan: StudyPlan, executor: Any) -> Iterator[Checkpoint]:
    """Lock the store, and save all finished work however the run ends, Ctrl-C included."""
    store.manifest()  # A folder that belongs to something else is refused before it is locked.
    with store.writing():
        with Scheduler(1, executor) as replayer:  # An estimator may need the executor's machines.
            checkpoint = Checkpoint(store, plan, replayer)
        try:
            yield checkpoint
        finally:
            checkpoint.save(last=True)


def _manifest_of(plan: StudyPlan) -> Manifest:
    model = plan.model
    return Manifest(
        model.name,
        repr(model),
        model.name if FAMILIES.get(model.name) is model else None,
        list(plan.settings[0].cell.source.model.names),
        plan.seed,
        plan.level,
        plan.call,
        plan.methods,
        fingerprint(model),
        {
            name: fingerprint(e.function if isinstance(e, UserFunction) else e)
            for name, e in plan.estimators.items()
        },
    )


def _joined(parts: list[Part], estimators: list[str]) -> Chunk:
    chunk = Chunk.join([part.chunk for part in parts])
    return replace(chunk, estimates={name: chunk.estimates[name] for name in estimators})


def stored_study(store: Store, model: Origin | None) -> Study:
    manifest = store.manifest()
    if manifest is None:
        raise InputError(f"{store.folder} is not a store: it has no manifest.json.")
    model = model or FAMILIES.get(manifest.family or "")
    if isinstance(model, Distribution) and list(model.names) != manifest.names:
        raise InputError(f"The store's model is {manifest.model_description}, not {model!r}.")
    (parts, damaged), cell_results = store.parts(manifest, relabelled=True), []
    for path in damaged:
        warnings.warn(
            f"{path} is damaged, and is left out. Run the study again to replace it.", stacklevel=3
        )
    relabeller = Relabeller(manifest.level)
    of_model = [name for name, method in manifest.methods.items() if method.true_model]
    position = {scenario.key: index for index, scenario in enumerate(manifest.scenarios)}
    for stored in sorted(manifest.cells, key=lambda cell: position[cell.scenario]):
        if (stored.scenario, stored.n) in parts:
            index, cell = position[stored.scenario], None
            chunk = _joined(parts.pop((stored.scenario, stored.n)), list(manifest.methods))
            if model is not None:
                scenario = manifest.scenarios[index]
                cell = Cell(source_at(model, scenario.values), stored.n, manifest.seed)
                # An unfinished study, or one from 0.1.0, is not yet relabelled.
                if true := cell.source.with_likelihood():
                    fitted = dict.fromkeys(of_model, true.model)
                    chunk = relabeller.relabelled(cell, scenario.truth, chunk, fitted)
            cell_results.append(CellResult(index, stored.n, chunk, cell, stored.theory))
    return Study(
        model,
        manifest.model_name,
        tuple(manifest.names),
        manifest.scenarios,
        manifest.methods,
        cell_results,
        manifest.level,
        manifest.seed,
        planned=sum(cell.replicates for cell in manifest.cells),
        call=manifest.call,
        sampler_checksums={
            position[key]: checksum for key, checksum in manifest.sampler_checksums.items()
        },
    )
