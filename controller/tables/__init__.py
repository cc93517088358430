"""The one place that reads a table as people save it: CSV, TSV or Excel, gzipped or not."""

from controller.tables.reading import read_table
from controller.tables.table import Table

__all__ = ["Table", "read_table"]
