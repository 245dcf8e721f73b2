"""Models built from other models, vectors and constraints, and defects planted in them."""

from . import combined, defects, regressions, series, vectors

MODELS = combined.MODELS | vectors.MODELS | regressions.MODELS | series.MODELS
DEFECTS = defects.DEFECTS | series.DEFECTS
