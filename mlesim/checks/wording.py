"""Thetas and data sets, as words and as Python source."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from mlesim.checks.evidence import Witness
from mlesim.simulation.cell import ModelCell

_MOST_SHOWN, MOST_PASTED = 30, 200


def listed(theta: Mapping[str, float], digits: int = 6) -> str:
    return ", ".join(f"{name} = {value:.{digits}g}" for name, value in theta.items())


def rounded_up(number: float) -> int:
    """To two significant digits."""
    unit = 10 ** max(int(math.log10(number)) - 1, 0)
    return int(math.ceil(number / unit) * unit)


def source(value: Mapping[str, Any] | list[Any] | float) -> str:
    """Exact to the last bit, and needing no imports."""
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key!r}: {source(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(source, value)) + "]"
    return repr(float(value)) if math.isfinite(value) else f'float("{value}")'


def literal(sample: Any, most: int = _MOST_SHOWN) -> str | None:
    """The source of a short sample of plain numbers."""
    plain = isinstance(sample, np.ndarray) and sample.ndim == 1 and sample.dtype.kind == "f"
    return source(sample.tolist()) if plain and len(sample) <= most else None


def sample_sentence(sample: Any) -> str:
    text = literal(sample)
    return f"The sample is {text}." if text else "The sample is this finding's `witness.sample`."


def runnable(code: str) -> str:
    """`code` with its imports, and a word on the names that stand for the user's own objects."""
    modules = {"np": "numpy as np", "scipy": "scipy.stats", "statistics": "statistics"}
    used = [module for name, module in modules.items() if re.search(rf"\b{name}\.", code)]
    yours = [name for name in ("model", "estimator") if re.search(rf"[(=]{name}[,.)]", code)]
    note = f"  # and let {' and '.join(f'`{name}`' for name in yours)} be yours" if yours else ""
    return f"import {', '.join([*used, 'mlesim'])}{note}\n{code}"


def witness_source(cell: ModelCell, row: int, witness: Witness) -> str:
    """Lines that show the two log-likelihoods on the witness's sample."""
    model, text = cell.model.expression, literal(witness.sample, MOST_PASTED)
    if text is None:
        study = (
            f"mlesim.simulate({model}, {source(cell.model.named(cell.theta))}, n={cell.n}, "
            f"replicates={row + 1}, seed={cell.seed})"
        )
        data = f"x = {study}.sample(n={cell.n}, replicate={row})"
    else:
        data = f"x = np.array({text})"
    lines = [data, f"fit = mlesim.fit({model}, x)"]
    estimate = {k: v for k, v in witness.estimate.items() if k in cell.model.params}
    if estimate and all(cell.model.params[k].contains(v) for k, v in estimate.items()):
        lines.append(f"print(fit.log_likelihood(**{source(estimate)}))  # the estimate")
    lines.append(f"print(fit.log_likelihood(**{source(witness.better or {})}))  # higher")
    return runnable("\n".join(lines))
