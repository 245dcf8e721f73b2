"""NumPy's reductions and linear algebra, on arrays of nodes."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from mlesim.compiler.graph import Node, Untraceable
from mlesim.compiler.node_arrays import ARRAY_RULES, elementwise, plain, reduced, wrapped
from mlesim.compiler.special import smooth_switch


class SignAndLog(NamedTuple):
    sign: Any
    logabsdet: Any


def _square(matrix: Any) -> list[list[Any]]:
    array = plain(matrix)
    if array.ndim != 2 or len(array) != array.shape[1]:
        raise Untraceable("it uses linear algebra on an array that is not a square matrix")
    return [list(row) for row in array]


def _magnitude(value: Any) -> Any:
    return smooth_switch(value < 0, -value, value) if isinstance(value, Node) else abs(value)


def _is_symmetric(rows: list[list[Any]]) -> bool:
    return all(
        a is b or (not isinstance(a, Node) and not isinstance(b, Node) and a == b)
        for i, row in enumerate(rows)
        for a, b in zip(row, [other[i] for other in rows], strict=False)
    )


def _eliminated(matrix: Any, right: Any = None) -> tuple[list[list[Any]], Any]:
    """The rows of [matrix, right] in upper triangular form, and the sign of their permutation.

    A symmetric matrix in a density is definite, and a triangular one has nothing to exchange, so
    only the others get the pivoting that multiplies the size of the graph.
    """
    rows, sign = _square(matrix), 1.0
    size = len(rows)
    above = [item for i, row in enumerate(rows) for item in row[i + 1 :]]
    pivots = not _is_symmetric(rows) and not all(map(_is_zero, above))
    if right is not None:
        rows = [[*row, *more] for row, more in zip(rows, right, strict=True)]
    for k in range(size):
        for i in range(k + 1, size):
            if pivots and not _is_zero(rows[i][k]):
                swap = _magnitude(rows[i][k]) > _magnitude(rows[k][k])
                pairs = list(zip(rows[k], rows[i], strict=True))
                rows[k] = [smooth_switch(swap, b, a) for a, b in pairs]
                rows[i] = [smooth_switch(swap, a, b) for a, b in pairs]
                sign = smooth_switch(swap, -sign, sign)
        for i in range(k + 1, size):
            if not _is_zero(rows[i][k]):
                factor = rows[i][k] / rows[k][k]
                rows[i] = [_less(a, factor, b) for a, b in zip(rows[i], rows[k], strict=True)]
    return rows, sign


def _is_zero(item: Any) -> bool:
    return item.is_constant(0) if isinstance(item, Node) else bool(item == 0)


def _less(value: Any, factor: Any, other: Any) -> Any:
    return value if _is_zero(other) or _is_zero(factor) else value - factor * other


def _filled(rows: Sequence[Sequence[Any]]) -> Any:
    out = np.empty((len(rows), len(rows[0])), dtype=object)
    for i, j in np.ndindex(out.shape):
        out[i, j] = rows[i][j]
    return out


def _solved(matrix: Any, right: Any) -> Any:
    size, (rows, _) = len(matrix), _eliminated(matrix, right)
    found = [row[size:] for row in rows]
    for k in reversed(range(size)):
        # One reciprocal for each theta spares a division for each observation.
        found[k] = [item if _is_zero(item) else item * (1 / rows[k][k]) for item in found[k]]
        for i in range(k):
            found[i] = [_less(a, rows[i][k], b) for a, b in zip(found[i], found[k], strict=True)]
    return _filled(found)


def _for_each(function: Callable[..., Any], *arrays: Any) -> Any:
    """`function` on each matrix of a stack, as NumPy's linear algebra broadcasts."""
    batch = np.broadcast_shapes(*(array.shape[:-2] for array in arrays))
    arrays = tuple(np.broadcast_to(array, (*batch, *array.shape[-2:])) for array in arrays)
    results = [function(*(array[index] for array in arrays)) for index in np.ndindex(batch)]
    return wrapped(np.stack(results).reshape((*batch, *results[0].shape)))


def solve(a: Any, b: Any) -> Any:
    a, b = plain(a), plain(b)
    if b.ndim == 1:
        return _for_each(lambda matrix: _solved(matrix, b[:, None])[:, 0], a)
    return _for_each(_solved, a, b)


def inverse(a: Any) -> Any:
    return solve(a, np.eye(plain(a).shape[-1]))


def _pivots(a: Any) -> Any:
    """The factors of a determinant, on a last axis."""

    def factors(matrix: Any) -> Any:
        rows, sign = _eliminated(matrix)
        return _filled([[sign, *(row[k] for k, row in enumerate(rows))]])[0]

    return _for_each(factors, plain(a))


def determinant(a: Any) -> Any:
    return reduced(np.multiply, _pivots(a), -1)


def _slogdet(a: Any) -> SignAndLog:
    pivots = _pivots(a)
    signs = elementwise(lambda item: smooth_switch(item < 0, -1.0, 1.0), pivots)
    logs = elementwise(lambda item: np.log(_magnitude(item)), pivots)
    return SignAndLog(reduced(np.multiply, signs, -1), reduced(np.add, logs, -1))


def cholesky(a: Any, *, upper: bool = False) -> Any:
    def factor(matrix: Any) -> Any:
        rows = _square(matrix.T if upper else matrix)
        for j, own in enumerate(rows):
            own[j] = np.sqrt(reduce(lambda rest, item: _less(rest, item, item), own[:j], own[j]))
            own[j + 1 :] = [0.0] * (len(rows) - j - 1)
            for row in rows[j + 1 :]:
                for k in range(j):
                    row[j] = _less(row[j], row[k], own[k])
                row[j] = row[j] / own[j]
        return _filled(rows).T if upper else _filled(rows)

    return _for_each(factor, plain(a))


def _matmul(a: Any, b: Any) -> Any:
    return wrapped(np.matmul(plain(a), plain(b)))


def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    if ord not in (None, 1, 2):
        raise Untraceable(f"it takes a norm of the order {ord}")
    if ord == 1:
        return reduced(np.add, np.abs(x), axis, keepdims)
    return np.sqrt(reduced(np.add, x * x, axis, keepdims))


def _stack(function: Callable[..., Any], arrays: Any, *args: Any, **options: Any) -> Any:
    """A constant among nodes of the data, as from `ones_like`, needs the data's axis too."""
    parts = [plain(array) for array in arrays]
    if any(part.ndim for part in parts):
        parts = [np.atleast_1d(part) for part in parts]
    return wrapped(function(parts, *args, **options))


def _reduction(ufunc: np.ufunc) -> Callable[..., Any]:
    return lambda a, axis=None, *, keepdims=False, dtype=None: reduced(ufunc, a, axis, keepdims)


_REDUCTIONS = {
    "sum": np.add,
    "prod": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
    "amax": np.maximum,
    "amin": np.minimum,
    "all": np.logical_and,
    "any": np.logical_or,
}

ARRAY_RULES.update(
    {name: _reduction(ufunc) for name, ufunc in _REDUCTIONS.items()}
    | {f.__name__: partial(_stack, f) for f in (np.stack, np.vstack, np.column_stack)}
    | {f.__name__: partial(elementwise, f) for f in (np.where, np.clip)}
    | {
        "matmul": _matmul,
        "vecdot": lambda a, b, axis=-1: reduced(np.add, a * b, axis),
        "solve": solve,
        "inv": inverse,
        "det": determinant,
        "slogdet": _slogdet,
        "cholesky": cholesky,
        "norm": _norm,
    }
)
