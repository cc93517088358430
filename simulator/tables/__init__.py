"""The one place that reads a table as people save it: CSV, TSV or Excel, gzipped or not."""

from simulator.tables.reading import read_table
from simulator.tables.table import Table

__all__ = ["Table", "read_table"]
