"""A forecast from a file: a table, or a saved reply from a forecast service."""

from simulator.forecast_files.options import DateOrder, Gaps, ReadOptions
from simulator.forecast_files.reading import read_forecast

__all__ = ["DateOrder", "Gaps", "ReadOptions", "read_forecast"]
