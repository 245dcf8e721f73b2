"""Planted defects. One whose size is a multiple of a tolerance is at least twice that tolerance.

A bias is measured in u: one observation's Cramér-Rao standard deviation, or the distance from the
edge of the domain if that is less. So 2% off a positive parameter is a bias of 0.02 or more.
"""

from . import by_sample_size, estimates, in_models, rare, reported

DEFECTS = (
    estimates.DEFECTS | rare.DEFECTS | by_sample_size.DEFECTS | reported.DEFECTS | in_models.DEFECTS
)
