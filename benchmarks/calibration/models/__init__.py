"""Models from the literature, written as books print them.

The densities take no numerical care and give no start values, on purpose: do not improve them.
"""

from . import bounded, counts, positive, real_line, wrapped

MODELS = positive.MODELS | real_line.MODELS | bounded.MODELS | counts.MODELS | wrapped.MODELS
