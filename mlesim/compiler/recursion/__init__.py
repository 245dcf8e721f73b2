"""A sum of terms along a series, each of which depends on the past through a state."""

from mlesim.compiler.recursion.recursion import Recursion
from mlesim.compiler.recursion.steps import GENERATOR, SIZE, Step, Steps, for_one

__all__ = ["GENERATOR", "SIZE", "Recursion", "Step", "Steps", "for_one"]
