"""Loaded into the operator's process alone: shifts its wall clock by the number in a file."""

import mmap
import os
import struct
import time
from pathlib import Path

with Path(os.environ["CHAOS_CLOCK_FILE"]).open("rb") as file:
    _offset = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
_true_time = time.time

time.time = lambda: _true_time() + struct.unpack_from("d", _offset)[0]
time.time_ns = lambda: int(time.time() * 1e9)
