"""The conditions that say why pods wait give way to a burst of new pods."""

import asyncio
import math
from unittest.mock import AsyncMock, Mock

import pytest

from controller.scheduler import dispatch
from policies.model.actions import Hold, Wait
from policies.model.reasons import Why
from tests.policies.sites import job, site


@pytest.mark.parametrize(("pods", "written"), [(99, 99), (100, dispatch.HOLDS_AT_ONCE)])
async def test_holds_are_written_slowly_only_in_a_burst(monkeypatch, pods, written):
    monkeypatch.setattr(dispatch, "HOLDS_PER_SECOND", math.inf)
    monkeypatch.setattr(dispatch, "HOLDS_PER_SECOND_IN_A_BURST", 1e-3)
    monkeypatch.setattr(dispatch, "BURST_SECONDS", 3600)
    cluster = site([job(f"j{number}", 1) for number in range(pods)]).cluster
    actuator, view = Mock(carry_out=AsyncMock()), Mock(assume=lambda effects: [])
    dispatcher = dispatch.Dispatcher(cluster, view, actuator, None, Mock(), asyncio)
    *held, unschedulable = cluster.pending
    for key in held:
        dispatcher.submit((Hold(key, 60, Wait.GREEN_POWER, Why.RENEWABLE_POWER()),))
    dispatcher.submit((Hold(unschedulable, math.inf, Wait.UNSCHEDULABLE, Why.NO_NODE_YET()),))
    for _ in range(1000):
        await asyncio.sleep(0)
    told = [each.args[0].pod for each in actuator.carry_out.await_args_list]
    # It goes ahead of all that were not yet on their way.
    held.insert(dispatch.HOLDS_AT_ONCE, unschedulable)
    assert told == held[:written]
