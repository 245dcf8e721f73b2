"""Models as books print them. Each is identified and regular at its thetas."""

from . import bounded, counts, positive, real_line, wrapped

MODELS = positive.MODELS | real_line.MODELS | bounded.MODELS | counts.MODELS | wrapped.MODELS
