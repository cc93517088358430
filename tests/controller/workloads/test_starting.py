import asyncio
import math

import pytest

from controller.cache.pod.notes import GATE, GATED_CONDITION
from controller.cache.related.storage import SELECTED_NODE
from controller.cache.selectors import PREFERRED
from controller.errors import UserError
from controller.workloads.restore import restore_pod
from policies.model.actions import Bind, Hold, Wait
from policies.model.pod import Control
from policies.scheduling.filters.fit import feasible
from tests.support import manifests, storage
from tests.support.cluster import condition
from tests.support.reading import modelled, read
from tests.support.waiting import eventually, eventually_async

KEY, HOST, CLAIM = "default/p", "kubernetes.io/hostname", "PersistentVolumeClaim"
GATED = {"schedulerName": "default-scheduler", "schedulingGates": [{"name": GATE}]}
HELD = Hold(KEY, 2e9, Wait.GREEN_POWER, "held until 11:20 for solar power")
NO_ROOM = Hold(KEY, math.inf, Wait.UNSCHEDULABLE, "0/2 nodes fit")


@pytest.fixture(autouse=True)
def nodes(cluster, kubelets):
    cluster.add(manifests.node("a"), manifests.node("b"))


@pytest.fixture
def urgent(cluster):
    kind = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass"}
    cluster.add(kind | {"metadata": {"name": "urgent"}, "value": 100})

    def add(**more):
        manifest = manifests.pod("p", priorityClassName="urgent", **more)
        eventually(lambda: cluster.create(manifest))

    return add


def fitting(cluster):
    model = modelled(cluster, read(cluster))
    return [
        model.nodes[row].name
        for row in feasible(model.pods[KEY], model, model.available).nonzero()[0]
    ]


@pytest.mark.parametrize(("spec", "kind"), [({}, "PodScheduled"), (GATED, GATED_CONDITION)])
async def test_a_hold_is_written_once_even_across_restarts(cluster, api, act, spec, kind):
    cluster.add(manifests.pod("p", **spec))
    await act(HELD)
    await act(HELD)
    said = condition(cluster.pod("p"), kind)
    assert (said["status"], said["reason"], said["message"]) == ("False", HELD.cause, HELD.reason)
    assert [each["message"] for each in cluster.events("p")] == [HELD.reason]
    assert api.writes == 2  # the condition and the Event


async def test_a_bind_is_one_write_and_an_event(cluster, api, act):
    cluster.add(manifests.pod("p"))
    await act(Bind(KEY, "b", "services start at once"))
    assert (cluster.node_of("p"), api.writes) == ("b", 2)
    assert cluster.events("p")[0]["message"] == "Assigned to b: services start at once"


async def test_a_pod_with_both_the_scheduler_name_and_the_gate_is_bound(cluster, act):
    cluster.add(manifests.pod("p", schedulingGates=[{"name": GATE}]))
    await act(Bind(KEY, "b", ""))
    assert cluster.node_of("p") == "b"


async def test_an_ungated_pod_keeps_its_room_and_is_steered_there(cluster, act, seen, request):
    own = {"weight": 1, "preference": {"matchExpressions": [{"key": "x", "operator": "Exists"}]}}
    cluster.add(manifests.pod("p", affinity={"nodeAffinity": {PREFERRED: [own]}}, **GATED))
    cluster.add(manifests.pod("makes-b-the-fuller", cpu=2, nodeName="b"))
    await act(HELD)
    await act(Bind(KEY, "b", "started as planned"))
    assert (cluster.node_of("p"), seen().node) == (None, "b")
    assert cluster.pod("p")["spec"]["affinity"]["nodeAffinity"][PREFERRED][0] == own
    assert condition(cluster.pod("p"), GATED_CONDITION)["status"] == "True"

    request.getfixturevalue("kube_scheduler")
    assert eventually(lambda: cluster.node_of("p")) == "b"
    assert seen().control is Control.GATE


async def test_an_urgent_gated_pod_that_fits_nowhere_goes_on_to_preempt(
    cluster, act, urgent, kube_scheduler
):
    cluster.add(*(manifests.pod(f"on-{node}", cpu=4, nodeName=node) for node in "ab"))
    urgent(wattshed={"class": "batch"}, **GATED)
    await act(NO_ROOM)
    eventually(lambda: cluster.node_of("p"))


async def test_an_ordinary_gated_job_that_fits_nowhere_stays_gated(cluster, act):
    cluster.add(manifests.pod("p", cpu=9, wattshed={"class": "batch"}, **GATED))
    await act(NO_ROOM)
    assert cluster.pod("p")["spec"]["schedulingGates"]


async def test_a_pod_that_would_need_preemption_is_pointed_to_the_gate(cluster, act, urgent):
    urgent(cpu=9)
    await act(NO_ROOM)
    (event,) = cluster.events("p")
    assert event["type"] == "Warning" and GATE in event["message"]


async def test_restoring_lifts_only_wattsheds_gate(cluster, api):
    gates = [{"name": "example.com/quota"}, {"name": GATE}]
    cluster.add(manifests.pod("p", **GATED | {"schedulingGates": gates}))
    assert await restore_pod(api, cluster.pod("p")) == ["lifted its gate"]
    assert cluster.pod("p")["spec"]["schedulingGates"] == gates[:1]
    assert await restore_pod(api, cluster.pod("p")) == []


@pytest.fixture
async def provisioning(cluster, act):
    """A bind to node b that has told the pod's claim so, and waits for the volume."""
    cluster.add(storage.storage_class("late"), storage.claim("data", storageClassName="late"))
    cluster.add(manifests.pod("p", volumes=storage.mounts("data")))
    binding = asyncio.create_task(act(Bind(KEY, "b", "")))
    await eventually_async(
        lambda: cluster.get(CLAIM, "data")["metadata"]["annotations"][SELECTED_NODE] == "b"
    )
    assert (cluster.node_of("p"), fitting(cluster)) == (None, ["b"])
    return binding


def provide(cluster, node):
    uid = cluster.get(CLAIM, "data")["metadata"]["uid"]
    claim = {"namespace": "default", "name": "data", "uid": uid}
    cluster.add(storage.volume("v", where=(HOST, [node]), storageClassName="late", claimRef=claim))


async def test_a_pod_is_bound_once_its_volume_is_made(cluster, provisioning):
    provide(cluster, "b")
    await provisioning
    assert cluster.node_of("p") == "b"


async def test_a_pod_follows_a_volume_that_was_made_elsewhere(cluster, provisioning):
    provide(cluster, "a")
    with pytest.raises(UserError, match="cannot be reached from b"):
        await provisioning
    assert (cluster.node_of("p"), fitting(cluster)) == (None, ["a"])


async def test_a_provisioner_can_ask_for_another_node(cluster, provisioning):
    cluster.patch(CLAIM, "data", {"metadata": {"annotations": {SELECTED_NODE: None}}})
    with pytest.raises(UserError, match="no volume could be provisioned"):
        await provisioning
    assert fitting(cluster) == ["a", "b"]


def test_a_volume_is_asked_for_only_where_its_driver_reports_room(cluster):
    kind = {"apiVersion": "storage.k8s.io/v1"}
    driver = {"metadata": {"name": storage.DRIVER}, "spec": {"storageCapacity": True}}
    cluster.add(kind | {"kind": "CSIDriver"} | driver, storage.storage_class("late"))
    for node, room in (("a", "10Mi"), ("b", "10Gi")):
        where = {"metadata": {"name": node}, "nodeTopology": {"matchLabels": {HOST: node}}}
        reported = {"kind": "CSIStorageCapacity", "storageClassName": "late", "capacity": room}
        cluster.add(kind | where | reported)
    cluster.add(storage.claim("data", storageClassName="late"))
    cluster.add(manifests.pod("p", volumes=storage.mounts("data")))
    assert fitting(cluster) == ["b"]


def test_a_static_local_volume_needs_the_gate_which_then_picks_its_node(cluster, seen):
    cluster.add(
        storage.storage_class("local", "kubernetes.io/no-provisioner"),
        storage.volume("v", where=(HOST, ["b"]), storageClassName="local", local={"path": "/v"}),
        storage.claim("data", storageClassName="local"),
        manifests.pod("bound-by-wattshed", volumes=storage.mounts("data")),
        manifests.pod("p", volumes=storage.mounts("data"), **GATED),
    )
    assert GATE in seen("bound-by-wattshed").constraints.unsupported
    assert fitting(cluster) == ["b"]
