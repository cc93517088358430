"""Runs the garbage collector by the clock.

The view is millions of long-lived objects with no cycles, so Python's own schedule, which goes by
the number of new objects, is set to be slow. But kopf leaves each event that it hands on in a
cycle, envelope and all, and so does asyncio with each connection. They would pile up for hours.
"""

import asyncio
import ctypes
import gc
import itertools
import time

THRESHOLDS = (50_000, 20, 100)
YOUNG_SECONDS, YOUNG_TO_MIDDLE = 5.0, 12
# A full collection stops every thread, so it rests this many times its length, and at least this.
FULL_REST, LEAST_FULL_SECONDS = 6000, 600.0
# glibc keeps what short-lived threads and connections have freed, until it is asked for it.
_give_back = getattr(ctypes.CDLL(None), "malloc_trim", lambda _: 0)


async def collect_garbage() -> None:
    """Until cancelled."""
    gc.set_threshold(*THRESHOLDS)
    full_at = time.monotonic() + LEAST_FULL_SECONDS
    for turn in itertools.count(1):
        await asyncio.sleep(YOUNG_SECONDS)
        if turn % YOUNG_TO_MIDDLE == 0:
            _give_back(0)
        if time.monotonic() < full_at:
            gc.collect(0 if turn % YOUNG_TO_MIDDLE else 1)
            continue
        began = time.thread_time()
        gc.collect()
        rest = FULL_REST * (time.thread_time() - began)
        full_at = time.monotonic() + max(rest, LEAST_FULL_SECONDS)
