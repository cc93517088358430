"""A forecast from a file: a table, or a saved reply from a forecast service."""

from simulator.forecast_files.options import Gaps, ReadOptions
from simulator.forecast_files.reading import read_forecast
from simulator.tables.times import DateOrder

__all__ = ["DateOrder", "Gaps", "ReadOptions", "read_forecast"]
