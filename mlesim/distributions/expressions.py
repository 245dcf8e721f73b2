"""Python source that rebuilds a model, for the lines that reproduce a result."""

from collections.abc import Mapping
from typing import Any

import numpy as np

#: Stands for a model that no source can rebuild, such as one made of the user's functions.
UNKNOWN = "model"


def method_call(expression: str, method: str, arguments: Mapping[str, Any]) -> str:
    """The source of `expression.method(**arguments)`. A family's expression is its quoted name."""
    if expression == UNKNOWN:
        return UNKNOWN
    if expression.startswith('"'):
        expression = f"mlesim.models.{expression[1:-1]}"
    if all(key.isidentifier() for key in arguments):
        written = ", ".join(f"{key}={literal(value)}" for key, value in arguments.items())
    else:
        written = "**{" + ", ".join(f"{k!r}: {literal(v)}" for k, v in arguments.items()) + "}"
    return f"{expression}.{method}({written})"


def literal(value: Any, most: int = 1000) -> str:
    if np.ndim(value) == 0:
        return repr(value.item() if isinstance(value, np.generic) else value)
    return repr(np.asarray(value).tolist()) if len(value) <= most else "..."
