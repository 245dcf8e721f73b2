"""Models built from other models, vectors and constraints, and defects planted in them."""

from . import combined, defects, mixed, regressions, series, vectors

MODELS = combined.MODELS | vectors.MODELS | regressions.MODELS | mixed.MODELS | series.MODELS
DEFECTS = defects.DEFECTS | mixed.DEFECTS | series.DEFECTS
