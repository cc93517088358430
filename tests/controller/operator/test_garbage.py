import asyncio
import gc
import weakref

import pytest

from controller.operator import garbage
from tests.support.waiting import eventually_async


class Cycle:
    def __init__(self):
        self.itself = self


@pytest.mark.parametrize("collections_survived", [0, 1, 2])
async def test_a_cycle_of_any_age_is_freed_though_nothing_new_is_made(
    monkeypatch, collections_survived
):
    monkeypatch.setattr(garbage, "YOUNG_SECONDS", 0.001)
    monkeypatch.setattr(garbage, "THRESHOLDS", (0,))
    if collections_survived == 2:
        monkeypatch.setattr(garbage, "LEAST_FULL_SECONDS", 0)
    thresholds, cycle = gc.get_threshold(), Cycle()
    for generation in range(collections_survived):
        gc.collect(generation)
    left, cycle = weakref.ref(cycle), None
    collecting = asyncio.create_task(garbage.collect_garbage())
    try:
        await eventually_async(lambda: left() is None)
    finally:
        collecting.cancel()
        gc.set_threshold(*thresholds)
