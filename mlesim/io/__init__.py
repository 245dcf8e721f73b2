"""Read a table from a file as people save it: rightly, or not at all."""

from mlesim.io.observations import read_observations
from mlesim.io.selection import Selection
from mlesim.io.table import Table, read_table

__all__ = ["Selection", "Table", "read_observations", "read_table"]
