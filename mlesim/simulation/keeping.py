"""Tie a running study to its store: refuse another design, resume, and save as work ends."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

import numpy as np

from mlesim.errors import InputError
from mlesim.models import FAMILIES
from mlesim.models.base import BaseModel
from mlesim.simulation.cell import Cell, same_witness
from mlesim.simulation.estimates import Chunk
from mlesim.simulation.estimators import Estimator, UserFunction
from mlesim.simulation.jobs import one_thread
from mlesim.simulation.manifest import Fingerprint, Manifest, StoredCell
from mlesim.simulation.outcome import Outcome
from mlesim.simulation.plan import Plan
from mlesim.simulation.reach import Reach
from mlesim.simulation.store import CellKey, Store
from mlesim.simulation.study import Study
from mlesim.simulation.theory import Prediction, prediction_for

_SAVE_SECONDS = 1.0


class Keeper:
    def __init__(self, store: Store, plan: Plan) -> None:
        self._store, self._plan = store, plan
        self._asked = _manifest_of(plan)
        self._manifest = store.manifest() or self._asked
        self._require_agreement()
        self._cells = {(cell.scenario, cell.n): cell for cell in self._manifest.cells}
        self._add_design()
        self._stored = store.chunks(self._manifest, repair=True)
        self._unsaved: dict[CellKey, list[Chunk]] = {}
        self._saved_at, self._saves = monotonic(), 0
        store.save_manifest(self._manifest)

    def _require_agreement(self) -> None:
        differences = self._manifest.differences(self._asked)
        for setting in () if differences else self._plan.settings:
            if setting.scenario.key in self._manifest.witnesses:
                n, witness = self._manifest.witnesses[setting.scenario.key]
                cell = setting.cell
                if not same_witness(witness, Cell(cell.model, cell.theta, n, cell.seed).witness()):
                    differences = ["the model gives other data or densities from the same seed"]
        if differences:
            raise InputError(
                f"The store {self._store.folder} holds another study: {'; '.join(differences)}. "
                "Nothing was changed. Undo that to resume, or choose a new folder."
            )

    def _add_design(self) -> None:
        manifest, replicates = self._manifest, self._plan.replicates
        manifest.note_versions()
        manifest.call = self._asked.call
        for _, setting, cell in self._plan.cells():
            key = setting.scenario.key
            if key not in manifest.witnesses:
                manifest.scenarios.append(setting.scenario)
                manifest.witnesses[key] = setting.cell.n, setting.witness
            if (key, cell.n) not in self._cells:
                with one_thread():
                    self._cells[key, cell.n] = StoredCell(
                        key, cell.n, replicates, prediction_for(cell)
                    )
                manifest.cells.append(self._cells[key, cell.n])
            stored = self._cells[key, cell.n]
            stored.replicates = max(stored.replicates, replicates)

    def theory(self, cell: Cell) -> Prediction:
        return self._cells[cell.scenario_key, cell.n].theory

    def finished(self, cell: Cell) -> Chunk | None:
        """The replicates of a cell that this call asks for and the store already has."""
        chunk = self._stored.pop((cell.scenario_key, cell.n), None)
        if chunk is None or chunk.replicates[0] >= self._plan.replicates:
            return None
        if chunk.replicates[-1] >= self._plan.replicates:
            chunk = chunk.take(np.flatnonzero(chunk.replicates < self._plan.replicates))
        return _in_order(chunk, list(self._plan.estimators))

    def add(self, cell: Cell, chunk: Chunk) -> None:
        self._unsaved.setdefault((cell.scenario_key, cell.n), []).append(chunk)
        if monotonic() > self._saved_at + _SAVE_SECONDS:
            self.save()

    def save(self, *, last: bool = False) -> None:
        self._saves += 1
        if last or self._saves.bit_count() == 1:  # Ever more rarely: the walk can be long.
            self._note_state()
        for key in list(self._unsaved):
            self._store.save_chunk(self._manifest, key, Chunk.join(self._unsaved[key]))
            del self._unsaved[key]
        self._saved_at = monotonic()

    def _note_state(self) -> None:
        """What running has changed, such as a counter or a cache, is no part of the design."""
        before, now, kept = self._asked, _manifest_of(self._plan), self._manifest
        triples = [(before.model_fingerprint, now.model_fingerprint, kept.model_fingerprint)]
        triples += [
            (before.fingerprints[k], now.fingerprints[k], kept.fingerprints[k]) for k in now.methods
        ]
        changed = False
        for first, second, stored in triples:
            state = Fingerprint(first.parts, stored.state).changed(second.parts)
            state = [path for path in state if path]  # The code itself is never mere state.
            stored.state += state
            changed |= bool(state)
        if changed:
            self._store.save_manifest(kept)


@contextmanager
def keeping(store: Store, plan: Plan) -> Iterator[Keeper]:
    """Whatever has finished is saved however the run ends, Ctrl-C included."""
    store.manifest()  # A folder that belongs to something else is refused untouched.
    with store.writing():
        keeper = Keeper(store, plan)
        try:
            yield keeper
        finally:
            keeper.save(last=True)


def _manifest_of(plan: Plan) -> Manifest:
    model = plan.model
    return Manifest(
        model.name,
        repr(model),
        model.name if FAMILIES.get(model.name) is model else None,
        list(model.names),
        plan.seed,
        plan.level,
        plan.call,
        plan.methods,
        Fingerprint(Reach(model).parts),
        {name: _fingerprint(estimator) for name, estimator in plan.estimators.items()},
    )


def _fingerprint(estimator: Estimator) -> Fingerprint:
    if not isinstance(estimator, UserFunction):
        return Fingerprint(Reach(estimator).parts)
    batched = {"batched": str(estimator.takes_batches)}
    return Fingerprint(Reach(estimator.function).parts | batched)


def _in_order(chunk: Chunk, estimators: list[str]) -> Chunk:
    estimates = {name: chunk.estimates[name] for name in estimators}
    return Chunk(chunk.replicates, estimates, chunk.score, chunk.true_loglik)


def stored_study(store: Store, model: BaseModel | None) -> Study:
    manifest = store.manifest()
    if manifest is None:
        raise InputError(f"{store.folder} is not a store: it has no manifest.json.")
    model = model or FAMILIES.get(manifest.family or "")
    if model is not None and list(model.names) != manifest.names:
        raise InputError(f"The store's model is {manifest.model_description}, not {model!r}.")
    chunks, outcomes = store.chunks(manifest), []
    position = {scenario.key: index for index, scenario in enumerate(manifest.scenarios)}
    for stored in sorted(manifest.cells, key=lambda cell: position[cell.scenario]):
        if (chunk := chunks.get((stored.scenario, stored.n))) is not None:
            index, cell = position[stored.scenario], None
            if model is not None:
                own, theta = model.at(manifest.scenarios[index].values)
                cell = Cell(own.prepared(), theta, stored.n, manifest.seed)
            chunk = _in_order(chunk, list(manifest.methods))
            outcomes.append(Outcome(index, stored.n, chunk, cell, stored.theory))
    return Study(
        model,
        manifest.model_name,
        tuple(manifest.names),
        manifest.scenarios,
        manifest.methods,
        outcomes,
        manifest.level,
        manifest.seed,
        planned=sum(cell.replicates for cell in manifest.cells),
        call=manifest.call,
        witnesses={position[key]: witness for key, witness in manifest.witnesses.items()},
    )
