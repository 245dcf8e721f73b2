"""Cases written after the last change to the rule, without running `verify` or `fit` on them.

Change one only if its mathematics is wrong, and never to suit a verdict.
"""

from .defects import DEFECTS
from .estimators import ESTIMATORS
from .models import MODELS

__all__ = ["DEFECTS", "ESTIMATORS", "MODELS"]
