"""Small arrays of nodes, which unroll a function's vectors and matrices into scalar operations.

The data's axis has length 1, so a node that depends on the data stands for the shape (1,).
"""

from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import Any

import numpy as np

from mlesim.compiler.graph import AMONG_ARRAYS, Node, Untraceable

#: What each NumPy function does to arrays of nodes, where its own code would not work.
ARRAY_RULES: dict[str, Callable[..., Any]] = {}


class NodeArray(np.ndarray[Any, np.dtype[np.object_]]):
    """Its items are nodes or numbers."""

    def __array_ufunc__(self, ufunc: np.ufunc, method: Any, *inputs: Any, **options: Any) -> Any:
        return apply_ufunc(ufunc, method, inputs, options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        return apply_function(function, args, options)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, Node):
            return _looked_up(self, key)
        return wrapped(plain(self)[key])

    def __setitem__(self, key: Any, value: Any) -> None:
        if has_nodes(key):
            raise Untraceable("it assigns through a mask; np.where can be traced")
        np.asarray(self)[key] = value if isinstance(value, Node) else plain(value)

    def __iter__(self) -> Iterator[Any]:
        return (self[k] for k in range(len(self)))

    def astype(self, dtype: Any, *args: Any, **options: Any) -> Any:
        return elementwise(
            lambda item: item.astype(dtype) if isinstance(item, Node) else item, self
        )

    def mean(self, axis: Any = None, *, keepdims: bool = False, **options: Any) -> Any:  # type: ignore[override]
        total = self.sum(axis=axis, keepdims=keepdims)
        return total / (self.size // plain(total).size)


def plain(value: Any) -> Any:
    """An ordinary array of objects, with the data's axis where a node has one."""
    if isinstance(value, Node):
        array = np.empty((1,) if value.observed else (), dtype=object)
        array.fill(value)
        return array
    if isinstance(value, list | tuple) and has_nodes(value):
        return np.stack(np.broadcast_arrays(*map(plain, value)))
    return np.asarray(value).astype(object, copy=False)


def wrapped(value: Any) -> Any:
    """The inverse of `plain`. Anything but an array of objects stays as it is."""
    if type(value) in (list, tuple):
        return type(value)(map(wrapped, value))
    if not isinstance(value, np.ndarray) or value.dtype != object:
        return value
    item = value.item() if value.shape in ((), (1,)) else None
    if not value.shape or (isinstance(item, Node) and item.observed):
        return item
    return value.view(NodeArray)


def has_nodes(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(has_nodes, value))
    return isinstance(value, Node) or (isinstance(value, np.ndarray) and value.dtype == object)


def stacked(items: Sequence[Any], shape: tuple[int, ...], *, last: bool = False) -> Any:
    """An array of that shape from its items, which are nodes, numbers or arrays of one shape.

    The new axes come before the items' own, or `last`.
    """
    if has_nodes(items):
        array = np.empty(len(items), dtype=object)
        for k, item in enumerate(items):
            array[k] = item
        return array.reshape((1, *shape) if last else shape).view(NodeArray)
    array = np.array(np.broadcast_arrays(*items), dtype=float)
    if last:
        return np.ascontiguousarray(np.moveaxis(array, 0, -1)).reshape(*array.shape[1:], *shape)
    return array.reshape(*shape, *array.shape[1:])


def elementwise(function: Callable[..., Any], *operands: Any) -> Any:
    arrays = np.broadcast_arrays(*map(plain, operands))
    out = np.empty(arrays[0].shape, dtype=object)
    for index in np.ndindex(out.shape):
        result = function(*(array[index] for array in arrays))
        out[index] = result if isinstance(result, Node) else np.asarray(result).item()
    return wrapped(out)


def reduced(
    function: Callable[[Any, Any], Any], array: Any, axis: Any = None, keepdims: bool = False
) -> Any:
    array = plain(array)
    axes = tuple(range(array.ndim)) if axis is None else tuple(np.atleast_1d(axis))
    moved = np.moveaxis(array, axes, range(len(axes)))
    layers = moved.reshape(-1, *moved.shape[len(axes) :])
    total = np.empty(layers.shape[1:], dtype=object)
    for index in np.ndindex(total.shape):
        total[index] = reduce(function, layers[:, *index])
    return wrapped(np.expand_dims(total, axes) if keepdims else total)


def apply_ufunc(ufunc: np.ufunc, method: str, inputs: Any, options: dict[str, Any]) -> Any:
    options = {k: v for k, v in options.items() if v is not None or k == "axis"}
    out = options.pop("out", None)
    options.pop("dtype", None)
    if options.pop("where", True) is not True:
        raise Untraceable(f"it uses {ufunc.__name__} with `where`")
    if ufunc.__name__ in ARRAY_RULES and method == "__call__":
        result = ARRAY_RULES[ufunc.__name__](*inputs, **options)
    elif method == "__call__" and not options:
        result = elementwise(ufunc, *inputs)
    elif method == "reduce":
        result = reduced(ufunc, inputs[0], options.pop("axis", 0), **options)
    elif method in ("accumulate", "outer"):
        result = wrapped(
            getattr(np.frompyfunc(ufunc, 2, 1), method)(*map(plain, inputs), **options)
        )
    else:
        raise Untraceable(f"it uses {ufunc.__name__} with options")
    if out is None:
        return result
    if out[0].dtype != object:
        raise Untraceable("it writes into an array of its own")
    np.asarray(out[0])[...] = plain(result)
    return out[0]


def apply_function(function: Any, args: Any, options: dict[str, Any]) -> Any:
    if function.__name__ in ARRAY_RULES:
        return ARRAY_RULES[function.__name__](*args, **options)

    def unwrapped(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return type(value)(map(unwrapped, value))
        return plain(value) if has_nodes(value) else value

    # Whatever only moves, adds and multiplies items works on objects as it is.
    return wrapped(function(*unwrapped(args), **{k: unwrapped(v) for k, v in options.items()}))


def _looked_up(table: Any, index: Node) -> Any:
    """`table[index]`, as for the probability of a category."""
    found: Any = np.nan
    for k, row in enumerate(table):
        found = elementwise(
            lambda a, b, k=k: index.graph.make("where", index == k, a, b), row, found
        )
    return found if isinstance(found, Node) else found[None]


AMONG_ARRAYS.update(
    ufunc=apply_ufunc, function=apply_function, as_array=lambda node: plain(node).view(NodeArray)
)
