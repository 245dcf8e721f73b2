"""Models built from other models, vectors and constraints, and defects planted in them."""

from . import combined, defects, regressions, vectors

MODELS = combined.MODELS | vectors.MODELS | regressions.MODELS
DEFECTS = defects.DEFECTS
