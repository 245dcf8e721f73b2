"""Read a table from a file as people save it: rightly, or not at all."""

from mlesim.files.observations import read_observations
from mlesim.files.selection import Selection
from mlesim.files.table import Table, read_table

__all__ = ["Selection", "Table", "read_observations", "read_table"]
