"""Simulation studies: drawing, fitting, storing and measuring."""

from mlesim.simulation.design import grid
from mlesim.simulation.estimators import Estimate, batched, mle
from mlesim.simulation.generator import DataGenerator
from mlesim.simulation.measures.definitions import MEASURES
from mlesim.simulation.measures.performance import performance
from mlesim.simulation.power.planning import sample_size
from mlesim.simulation.power.result import SampleSize
from mlesim.simulation.pseudo_truth_search import pseudo_true
from mlesim.simulation.run_study import load, simulate
from mlesim.simulation.study import Study

__all__ = [
    "MEASURES",
    "DataGenerator",
    "Estimate",
    "SampleSize",
    "Study",
    "batched",
    "grid",
    "load",
    "mle",
    "performance",
    "pseudo_true",
    "sample_size",
    "simulate",
]
