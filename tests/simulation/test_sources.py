"""Cells, tasks and stored parts need nothing of a data source but its interface."""

import pickle
from dataclasses import dataclass

import numpy as np

import mlesim
from mlesim.distributions import ColumnSamples
from mlesim.simulation.cell import Cell
from mlesim.simulation.estimators import as_estimator
from mlesim.simulation.execution.jobs import Job, Task
from mlesim.simulation.execution.pickling import TaskPickler
from mlesim.simulation.predictions import prediction_if_any
from mlesim.simulation.sources import DataSource
from mlesim.simulation.store.parts import Part, decoded, encoded
from mlesim.simulation.store.replay import same_data


@dataclass
class Shifted(DataSource):
    sampler: object
    shift: float
    name, max_block = "shifted", 16
    values = truth = property(lambda self: {"mu": self.shift})

    def draw(self, rng, replicates, n):
        return ColumnSamples({"x": self.shift + self.sampler(rng, (replicates, n))})

    def arguments(self):
        return self.sampler, self.shift


def test_a_source_without_a_likelihood_is_fitted_sent_and_stored():
    cell = Cell(Shifted(lambda rng, size: rng.laplace(size=size), 3.0), n=10, seed=1)
    job = Job(cell, {"mle": as_estimator("mle", mlesim.models.normal.prepared())}, 0.95, True)
    function, *arguments = pickle.loads(pickle.dumps(TaskPickler().call(Task(job, 5, 40))))
    chunk = decoded(encoded(Part("store", cell.scenario_key, 10, function(*arguments)[0]))).chunk

    means = cell.samples(5, 40).values.mean(axis=1)
    np.testing.assert_allclose(chunk.estimates["mle"].estimate[0], means, rtol=1e-12)
    assert chunk.true_loglik is None and prediction_if_any(cell.source, 10) is None
    other = Cell(Shifted(lambda rng, size: rng.normal(size=size), 3.0), n=10, seed=1)
    assert same_data(cell, chunk, 20) and not same_data(other, chunk, 20)
    assert cell.sampler_checksum() != other.sampler_checksum()
