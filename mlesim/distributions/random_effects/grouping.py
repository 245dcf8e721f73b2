"""From a column of labels to groups, in a user's table or in rows that a function draws."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from mlesim.arrays import Ints
from mlesim.distributions.random_effects.samples import Groups
from mlesim.distributions.reading import find_column, is_table, place
from mlesim.distributions.regression.formula import as_frame
from mlesim.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

#: The groups that fix a formula's levels and scalings. They miss a level that one group in 80 has
#: with a probability of 3e-6.
_PILOT_GROUPS = 1024
ONE_FACTOR = (
    "Random effects can have only one grouping factor; crossed and nested factors are not "
    "supported. Give one column as groups=, and put any other factor among the fixed effects."
)


def group_column(frame: pd.DataFrame, column: str) -> Any:
    """The table's own name for it."""
    try:
        return find_column(frame.columns, column)
    except InputError:
        if re.search(r"[/:+*,|]", column):
            raise InputError(f"groups={column!r} is not one column. {ONE_FACTOR}") from None
        raise


def _codes(frame: pd.DataFrame, column: Any) -> Ints:
    """A number for each row's group, in the order in which the groups first appear."""
    import pandas as pd

    labels = frame[name := group_column(frame, column)]
    try:
        codes, levels = pd.factorize(labels)
    except TypeError as error:
        raise InputError(f"Column {name!r} cannot label groups: {error}.") from error
    if labels.dtype.kind == "O":  # Text means the same with a stray space, as in a covariate.
        tidy = [unicodedata.normalize("NFC", str(level).strip()) or None for level in levels]
        codes = pd.factorize(np.array([*tidy, None], dtype=object))[0][codes]
    if codes.min() < 0:
        raise InputError(
            f"Column {name!r} has a missing value {place(labels, int(codes.argmin()))}, so that "
            "row has no group. Remove the row, or fill it in."
        )
    return np.asarray(codes, dtype=np.int64)


def groups_of(frame: pd.DataFrame, column: Any) -> tuple[Groups, Ints]:
    """A table's groups, and its rows in their order."""
    codes = _codes(frame, column)
    return Groups(np.bincount(codes)[None]), np.argsort(codes, kind="stable")


@dataclass(frozen=True)
class RandomGroups:
    """`function(rng, size)` returns the rows of that many groups.

    It is called once for each data set, so it may balance a treatment among the groups.
    """

    function: Callable[..., Any]
    column: Any

    def pilot(self) -> pd.DataFrame:
        return self.draw(np.random.default_rng(0), 1, _PILOT_GROUPS)[0]

    def draw(
        self, rng: np.random.Generator, replicates: int, n: int
    ) -> tuple[pd.DataFrame, Groups, Ints]:
        """All the rows in one table, their groups, and each data set's rows, group by group."""
        frame, lengths = _stacked([self._called(rng, n) for _ in range(replicates)])
        codes, sample = _codes(frame, self.column), np.repeat(np.arange(replicates), lengths)
        keys = sample * (codes.max() + 1) + codes
        order = np.argsort(keys, kind="stable")
        firsts = np.flatnonzero(np.diff(keys[order], prepend=-1))
        found = np.bincount(sample[firsts], minlength=replicates)
        if (found != n).any():
            raise InputError(
                f"The covariates' function returned {found[found != n][0]} groups when asked for "
                f"size={n}. Here size counts groups, so {self.column!r} must have that many labels."
            )
        groups = Groups(np.diff(firsts, append=len(keys)).reshape(replicates, n))
        return frame, groups, order[firsts[::n, None] + groups.row_numbers]

    def _called(self, rng: np.random.Generator, size: int) -> Any:
        try:
            drawn = self.function(rng, size)
        except Exception as error:
            raise InputError(
                f"The covariates' function, called as f(rng, size) for size={size} groups, raised "
                f"{error!r}."
            ) from error
        if not isinstance(drawn, dict) and not is_table(drawn):
            raise InputError(
                "The covariates' function must return a dict or a DataFrame with the rows of "
                f"`size` groups, and their labels in {self.column!r}, not {type(drawn).__name__}."
            )
        return drawn


def _stacked(tables: list[Any]) -> tuple[pd.DataFrame, list[int]]:
    """One table below another, and their lengths. A DataFrame each would cost more than a fit."""
    import pandas as pd

    if all(_is_plain(table) and table.keys() == tables[0].keys() for table in tables):
        columns = {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
        return as_frame(columns), [len(next(iter(table.values()))) for table in tables]
    frames = [as_frame(table) for table in tables]
    return pd.concat(frames, ignore_index=True), [len(frame) for frame in frames]


def _is_plain(table: Any) -> bool:
    """Whether it is a dict of NumPy vectors of one length."""
    if not isinstance(table, dict):
        return False
    shapes = {column.shape if type(column) is np.ndarray else () for column in table.values()}
    return len(shapes) == 1 and len(shapes.pop()) == 1
