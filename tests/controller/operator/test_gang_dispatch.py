"""A gang's writes when the API server fails after their dry runs, and a gang in Observe mode."""

import asyncio
from dataclasses import replace
from unittest.mock import AsyncMock, Mock

import pytest

from controller.cache.changes import Changes
from controller.cache.pod_cache import PodCache
from controller.kube.client import ApiError
from controller.scheduler import dispatch
from controller.scheduler.sites.shadow import Shadow
from policies.cycle import FALLBACK, Cycle
from policies.model.plan import Start
from policies.model.pod import Gang
from policies.model.reasons import Why
from tests.controller.cache import objects
from tests.policies.sites import HOUR, job, site


@pytest.mark.parametrize(("failures", "bound"), [(2, True), (99, False)])
async def test_a_member_keeps_its_room_only_through_a_passing_failure(monkeypatch, failures, bound):
    monkeypatch.setattr(dispatch, "GANG_RETRY_SECONDS", (0, 0, 0))
    owner = objects.job(annotations={"wattshed.dev/gang": "true"}, parallelism=2)
    reader = objects.reader_of(owner, *(objects.pod(name, owner="Job/j") for name in "ab"))
    snapshot, errors = site([]), [ApiError(500, "etcd is busy")] * failures
    pods = PodCache(snapshot.cluster, reader, Changes(), Mock())
    for key in reader.records:
        pods.refresh(key)

    async def carry_out(action, pod):
        if pod.key == "default/b" and errors:
            raise errors.pop()

    actuator = Mock(rehearse=AsyncMock(), carry_out=carry_out)
    async with asyncio.TaskGroup() as tasks:
        dispatcher = dispatch.Dispatcher(snapshot.cluster, pods, actuator, None, Mock(), tasks)
        dispatcher.submit(*Cycle(FALLBACK).place(snapshot).groups)
    assert actuator.rehearse.await_count == 2
    assert list(snapshot.cluster.pending) == ([] if bound else ["default/b"])


def test_observe_mode_times_a_gang_whose_pods_came_one_by_one():
    policy = replace(FALLBACK, start=lambda *_: Start(HOUR, Why.RENEWABLE_POWER()))
    members = [job(name, 1, gang=Gang("g", 2), node="n0") for name in "ab"]
    shadow = Shadow(Cycle(policy))
    shadow.look(site(members[:1]))
    shadow.look(site(members))
    assert shadow.observation.pods_held == 2
