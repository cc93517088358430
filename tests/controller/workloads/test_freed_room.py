"""CPU that a resize gives up is used only once the API server shows it to be free."""

import asyncio
import math
import time

import pytest

from controller.cache.changes import Changes
from controller.cache.pod_cache import PodCache
from controller.kube.client import ApiError
from controller.scheduler import dispatch
from controller.workloads.actuator import PodActuator
from policies.framework.transaction import Transaction
from policies.model.actions import Bind, Resize
from policies.model.envelope import Envelope
from policies.model.snapshot import Snapshot
from tests.support import manifests
from tests.support.reading import modelled, read
from tests.support.waiting import eventually, eventually_async

pytestmark = [
    pytest.mark.needs_kubernetes(33, "in-place resize"),
    pytest.mark.usefixtures("kubelets"),
]

BIG, NEXT = "default/big", "default/next"
CONSENT = {"wattshed": {"min-cpu": "200m"}}


def resize(pod, cores):
    return Resize(pod, cores, math.inf, "")


class Operator:
    """Its view changes only on `watch`, as if its watch were late."""

    def __init__(self, cluster, api, events, tasks):
        self._cluster, self._reader = cluster, read(cluster)
        self.model = modelled(cluster, self._reader)
        self._view = PodCache(self.model, self._reader, Changes(), events)
        actuator = PodActuator(api, events, self._reader)
        self._dispatcher = dispatch.Dispatcher(
            self.model, self._view, actuator, None, events, tasks
        )

    def decide(self, *actions):
        for action in actions:
            transaction = Transaction(Snapshot(time.time(), self.model, Envelope(None)))
            assert transaction.propose(action), transaction.refused
            self._dispatcher.submit((action,))

    def watch(self):
        read(self._cluster, self._reader)
        for key in list(self.model.pods):
            self._view.refresh(key)


def start(cluster, **where):
    cluster.add(manifests.node("n"), manifests.pod("big", 3, **CONSENT, **where))
    cluster.add(manifests.pod("next", 3, **CONSENT))
    eventually(lambda: cluster.is_ready("n") and not cluster.node("n")["spec"].get("taints"))
    if where:
        eventually(lambda: cluster.phase("big") == "Running")


@pytest.mark.parametrize("just_bound", [False, True])
async def test_a_binding_waits_for_the_room(cluster, api, events, monkeypatch, just_bound):
    def running():
        operator.watch()
        return cluster.phase("next") == "Running"

    monkeypatch.setattr(dispatch, "ROOM_SECONDS", 90)
    start(cluster, **({} if just_bound else {"nodeName": "n"}))
    async with asyncio.TaskGroup() as tasks:
        operator = Operator(cluster, api, events, tasks)
        operator.decide(*[Bind(BIG, "n", "")] * just_bound, resize(BIG, 1), Bind(NEXT, "n", ""))
        await eventually_async(lambda: read(cluster).pod(BIG).cpu_request == 1)
        assert cluster.node_of("next") is None
        await eventually_async(running)


@pytest.mark.parametrize("shrunk", [BIG, NEXT])
@pytest.mark.parametrize("status", [0, 500], ids=["timed out", "refused"])
async def test_no_attempt_binds_on_a_resize_that_never_landed(
    cluster, api, events, monkeypatch, shrunk, status
):
    async def lost(*_):
        raise ApiError(status, "lost")

    monkeypatch.setattr(dispatch, "ROOM_SECONDS", 0.2)
    monkeypatch.setattr(api, "patch", lost)
    start(cluster, nodeName="n")
    async with asyncio.TaskGroup() as tasks:
        operator = Operator(cluster, api, events, tasks)
        operator.decide(resize(shrunk, 1), Bind(NEXT, "n", ""))
        await eventually_async(lambda: NEXT in operator.model.pending)
        if status == 0:  # the resize is still assumed, so the policy tries again
            operator.decide(Bind(NEXT, "n", ""))
    assert NEXT in operator.model.pending
    assert cluster.node_of("next") is None
