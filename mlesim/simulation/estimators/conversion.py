"""Give a model the samples that something else drew, in batches that its likelihood takes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from mlesim.arrays import Bools, Floats, Ints
from mlesim.distributions.base import Distribution
from mlesim.distributions.samples import ObjectSamples, Samples
from mlesim.errors import InputError
from mlesim.inference import Status
from mlesim.simulation.estimates import Estimates


class Batches(NamedTuple):
    #: Which of the samples each batch holds, and the batch.
    readable: list[tuple[Ints, Samples]]
    #: Why the model cannot be fitted to each of the others.
    refused: dict[int, str]


def batches_for(model: Distribution, samples: Samples) -> Batches:
    """Another source's `samples`, as the prepared `model` reads them."""
    found = Batches([], {})
    if _must_read(model, samples):
        # A reader changes nothing, so objects need not be copied for it.
        data_sets = (
            samples.items
            if isinstance(samples, ObjectSamples)
            else [samples.one(row) for row in range(samples.count)]
        )
        by_length: dict[int, list[int]] = {}
        for row, data in enumerate(data_sets):
            by_length.setdefault(_length(data), []).append(row)
        for rows in by_length.values():
            _read(model, data_sets, np.array(rows), found)
        return found
    admitted = model.admits(samples)
    inside, message = (
        np.flatnonzero(admitted),
        f"the sample has values that {model.name} does not allow",
    )
    found.refused.update(dict.fromkeys(np.flatnonzero(~admitted).tolist(), message))
    if inside.size:
        found.readable.append((inside, samples if admitted.all() else samples.take(inside)))
    return found


def fitted_in_batches(
    model: Distribution, samples: Samples, fit: Callable[[Ints, Samples], Estimates]
) -> Estimates:
    """`fit(rows, batch)` on what `model` can read, and a failure for each sample that it cannot."""
    readable, refused = batches_for(model, samples)
    parts = [fit(rows, batch) for rows, batch in readable]
    order = [rows for rows, _ in readable]
    if refused:
        failed = Estimates.failed(model.names, len(refused), Status.NO_MLE, "")
        failed.messages.update(enumerate(refused.values()))
        parts, order = [*parts, failed], [*order, np.array(list(refused))]
    positions = np.concatenate(order)
    joined = Estimates.join(parts)
    return joined if (np.diff(positions) > 0).all() else joined.take(np.argsort(positions))


def allows(model: Distribution, theta: Floats) -> Bools:
    """Which columns of `theta` are inside the model's domains and constraints."""
    inside = model.region.contains(theta)
    for domain, values in zip(model.params.values(), theta, strict=True):
        inside &= domain.circular | domain.contains(values)
    return inside


def _must_read(model: Distribution, samples: Samples) -> bool:
    """Whether the samples are held in another form than the model's reader gives.

    Columns that it cannot read, such as a regression's for a model without covariates, still hold
    a response that it can fit.
    """
    if isinstance(samples, ObjectSamples):
        return True

    def differs() -> bool:
        with suppress(InputError):
            return type(model.read(samples.one(0))) is not type(samples)
        return False

    return model.remembered(("must read", type(samples)), differs)


def _length(data: Any) -> int:
    rows = next(iter(data.values()), None) if isinstance(data, Mapping) else data
    try:
        return len(rows)  # type: ignore[arg-type]
    except TypeError:
        return 1


def _read(model: Distribution, data_sets: Sequence[Any], rows: Ints, found: Batches) -> None:
    try:
        batch = model.read_batch([data_sets[row] for row in rows])
        if batch is None and len(rows) == 1:
            batch = model.read(data_sets[rows[0]])
    except InputError as error:
        if len(rows) == 1:
            found.refused[int(rows[0])] = f"{model.name} cannot read the sample: {error}"
            return
        parts = np.array_split(rows, 2)  # One bad data set must not fail the others.
    else:
        if batch is not None:
            found.readable.append((rows, batch))
            return
        parts = np.array_split(rows, len(rows))
    for part in parts:
        _read(model, data_sets, part, found)
