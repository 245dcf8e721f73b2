"""What a parsed formula's terms need and make, found before any matrix is built."""

from __future__ import annotations

import ast
import builtins
import math
import re
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    import pandas as pd


def _factors(terms: Any) -> list[Any]:
    found = {factor.expr: factor for term in terms for factor in term.factors}
    return [factor for factor in found.values() if factor.eval_method.value != "literal"]


def required_columns(terms: Any, columns: Collection[Any]) -> list[str]:
    """The columns that the terms read. A name such as `Sum` is one only if it is in `columns`."""
    from formulaic.transforms import TRANSFORMS

    provided = {*TRANSFORMS, *vars(builtins)} - {*columns} | {"np", "contr"}
    names: set[str] = set()
    for factor in _factors(terms):
        if factor.eval_method.value == "lookup":
            names.add(factor.expr)
            continue
        source = re.sub(r"`([^`]*)`", lambda quoted: f"Q({quoted[1]!r})", factor.expr)
        nodes = list(ast.walk(ast.parse(source, mode="eval")))
        calls = [node for node in nodes if isinstance(node, ast.Call)]
        called = [call.func for call in calls]
        words = [node for node in nodes if isinstance(node, ast.Name) and node not in called]
        local = {node.id for node in words if isinstance(node.ctx, ast.Store)}
        local |= {node.arg for node in nodes if isinstance(node, ast.arg)}
        names |= {node.id for node in words} - local - provided
        quotes = (call.args[0] for call in calls if ast.unparse(call.func) == "Q" and call.args)
        names |= {ast.literal_eval(quote) for quote in quotes}
    return sorted(names)


def fewest_columns(terms: Any, table: pd.DataFrame) -> int:
    """A lower bound on the design's columns, from the factors' values before they are encoded."""
    from formulaic import Formula

    factors = _factors(terms)
    sizes: dict[str, tuple[int, int]] = {}

    def measure(position: int, values: Any) -> Any:
        sizes[factors[position].expr] = _size(values)
        return np.zeros(len(table))

    probes = []
    for position, factor in enumerate(factors):
        if factor.eval_method.value == "lookup":
            sizes[factor.expr] = _size(table[factor.expr])
        else:
            probes.append(f"_measure({position}, {factor.expr})")
    if probes:
        Formula(" + ".join(probes)).get_model_matrix(table, context={"_measure": measure})
    # Each term spans the product of its factors' columns, and adds the product of their contrasts.
    spans, additions = [0], 0
    for term in terms:
        own = [sizes[factor.expr] for factor in term.factors if factor.expr in sizes]
        spans.append(math.prod(columns for columns, _ in own))
        additions += math.prod(contrasts for _, contrasts in own)
    return max(*spans, additions)


def _size(values: Any) -> tuple[int, int]:
    """The columns of one factor: in full, and beside an intercept."""
    import pandas as pd

    metadata = getattr(values, "__formulaic_metadata__", None)
    values = getattr(values, "__wrapped__", values)
    if isinstance(values, Mapping) or np.ndim(values) > 1:  # A polynomial or a spline.
        columns = len(values) - 1 if isinstance(values, Mapping) else np.size(values[:1])
        return columns, columns
    column = pd.Series(values)
    is_marked = metadata is not None and metadata.kind.value == "categorical"
    if column.dtype.kind in "biuf" and not is_marked:
        return 1, 1
    return column.nunique(), column.nunique() - 1
