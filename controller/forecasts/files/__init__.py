"""A forecast from a file: a table, or a saved reply from a forecast service."""

from controller.forecasts.files.options import Gaps, ReadOptions
from controller.forecasts.files.reading import read_forecast
from controller.tables.times import DateOrder

__all__ = ["DateOrder", "Gaps", "ReadOptions", "read_forecast"]
