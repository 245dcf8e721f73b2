"""Simulation studies: drawing, fitting, storing and measuring."""

from mlesim.simulation.conduct import load, simulate
from mlesim.simulation.design import grid
from mlesim.simulation.estimators import Estimate, batched, mle
from mlesim.simulation.measures import MEASURES
from mlesim.simulation.outside import performance
from mlesim.simulation.study import Study

__all__ = [
    "MEASURES",
    "Estimate",
    "Study",
    "batched",
    "grid",
    "load",
    "mle",
    "performance",
    "simulate",
]
