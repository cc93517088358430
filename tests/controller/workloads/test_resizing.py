import math
import time

import pytest

from controller.errors import UserError
from controller.workloads.actuator import PodActuator
from controller.workloads.restore import restore_pod
from policies.model.actions import Bind, Evict, Resize
from tests.controller.cache.objects import container
from tests.support import manifests
from tests.support.cluster import condition
from tests.support.reading import read
from tests.support.waiting import eventually

KEY, NONE = "default/p", math.inf
CONSENT = {"min-cpu": "200m", "class": "batch"}
FIXED = {"fixed_memory": True}
SIDECAR = container("proxy", "100m", "1", restartPolicy="Always")

# The pod's spec; its request and limit; those of the throttle; each container's size afterwards.
KINDS = {
    "guaranteed": ([container("a", "2", "2", **FIXED)], [], (2, 2), (0.5, 0.5), [("2", "2")]),
    "burstable": ([container("a", "1", "3")], [], (1, 3), (1, 1.5), [("1", "3")]),
    "all but guaranteed": ([container("a", "1", "3", **FIXED)], [], (1, 3), (1, 1), [("1", "3")]),
    "no limit": ([container("a", "2")], [], (2, NONE), (0.5, 0.5), [("2", "4")]),
    "no cpu request": ([container("a")], [], (0, NONE), (0, 0.5), [("0", "4")]),
    "several containers": (
        [container("a", "1900m", "3"), container("b")],
        [container("setup", "250m"), SIDECAR],
        (2, NONE),
        (0.4, 0.4),
        [("1900m", "3"), ("0", "4")],
    ),
}


def start(cluster, name="p", **more):
    cluster.add(manifests.pod(name, nodeName="n", **{"wattshed": CONSENT} | more))
    eventually(lambda: cluster.phase(name) == "Running")


def sizes(cluster, where="status"):
    listed = cluster.pod("p")[where]["containerStatuses" if where == "status" else "containers"]
    every = (each["resources"] for each in listed)
    return [(each["requests"].get("cpu"), each.get("limits", {}).get("cpu")) for each in every]


def cpu(pod):
    return pod.cpu_request, pod.cpu_limit


@pytest.fixture(autouse=True)
def node(cluster, kubelets):
    cluster.add(manifests.node("n", cpu=4))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.needs_kubernetes(33, "in-place resize")
async def test_a_pod_is_throttled_and_given_back_what_it_declared(cluster, act, seen, kind):
    containers, init_containers, declared, throttle, afterwards = KINDS[kind]
    start(cluster, containers=containers, initContainers=init_containers)
    await act(Resize(KEY, *throttle, "power is short"))
    eventually(lambda: cpu(seen()) == throttle)
    assert (seen().cpu, seen().declared_limit, seen().throttled) == (*declared, True)

    await act(Resize(KEY, declared[0], NONE, "power is back"))
    eventually(lambda: sizes(cluster) == afterwards)
    assert (cpu(seen()), seen().throttled) == (declared, False)
    told = [(each["reason"], each["message"]) for each in cluster.events("p")]
    assert told == [("Throttled", "power is short"), ("Resized", "power is back")]


@pytest.mark.needs_kubernetes(33, "in-place resize")
async def test_a_pending_pod_is_resized_before_it_is_bound(cluster, act, seen):
    cluster.add(manifests.pod("p", cpu=6, wattshed=CONSENT))
    await act(Resize(KEY, 1, NONE, "its expected use"))
    await act(Bind(KEY, "n", "it fits now"))
    eventually(lambda: sizes(cluster) == [("1", None)])
    assert seen().cpu == 6


@pytest.mark.parametrize(
    ("spec", "reason"),
    [
        ({"containers": [container("a", memory=None)]}, "BestEffort"),
        ({"resources": {"requests": {"cpu": "1"}}}, "pod-level resources"),
    ],
)
@pytest.mark.needs_kubernetes(34, "pod-level resources")
def test_a_pod_that_kubernetes_will_not_resize_says_so(cluster, spec, reason):
    start(cluster, **spec)
    reader = read(cluster)
    assert reader.pod(KEY).min_cpu is None and reason in reader.problems(KEY)[0]


@pytest.mark.needs_kubernetes(33, "in-place resize")
async def test_a_deferred_resize_counts_as_throttled_until_the_node_has_room(
    cluster, api, act, seen
):
    start(cluster, cpu=3, limits={"cpu": "3"})
    await act(Resize(KEY, 1, 1, "power is short"))
    eventually(lambda: sizes(cluster) == [("1", "1")])
    start(cluster, "other", cpu=3)
    assert await restore_pod(api, cluster.pod("p")) == ["restored its CPU"]
    eventually(lambda: condition(cluster.pod("p"), "PodResizePending")["reason"] == "Deferred")
    assert cpu(seen()) == (3, 1)

    cluster.delete("Pod", "other")
    eventually(lambda: cpu(seen()) == (3, 3))
    assert await restore_pod(api, cluster.pod("p")) == []


@pytest.mark.needs_kubernetes(33, "in-place resize")
async def test_a_size_that_its_owner_sets_later_is_the_new_original(cluster, act, seen):
    start(cluster, cpu=2, limits={"cpu": "2"})
    await act(Resize(KEY, 1, 1, "power is short"))
    resized = {"name": "main", "resources": {"requests": {"cpu": "3"}, "limits": {"cpu": "3"}}}
    cluster.patch("Pod", "p", {"spec": {"containers": [resized]}}, subresource="resize")
    assert (seen().cpu, seen().declared_limit, seen().throttled) == (3, 3, False)


@pytest.mark.needs_kubernetes(33, "in-place resize")
async def test_progress_is_counted_at_the_throttled_speed_across_restarts(cluster, act, seen):
    start(cluster, cpu=2)
    before = time.time()
    await act(Resize(KEY, 0.5, 0.5, "power is short"))
    pod, after = seen(), time.time()
    assert before - pod.started_at <= pod.work_seconds <= after - pod.started_at
    assert pod.work_done(pod.work_counted_at + 100) == pytest.approx(pod.work_seconds + 25)


async def test_a_paused_job_resumes_with_its_progress_and_no_failure(cluster, act, seen):
    ignore = {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}
    spec = {"backoffLimit": 0, "podFailurePolicy": {"rules": [ignore]}}
    cluster.add(manifests.job("j", wattshed={"interruptible": "true"}, job_spec=spec))

    def pending():
        waiting = (pod for pod in cluster.job_pods("j") if "nodeName" not in pod["spec"])
        return [pod["metadata"]["name"] for pod in waiting]

    (first,) = eventually(pending)
    await act(Bind(f"default/{first}", "n", ""))
    eventually(lambda: cluster.phase(first) == "Running" and seen(first).work_done(time.time()) > 2)
    started_at = seen(first).started_at
    await act(Evict(f"default/{first}", "power is short"))
    at_most = time.time() - started_at

    (second,) = eventually(pending)
    assert 2 < seen(second).work_seconds <= at_most
    assert not cluster.get("Job", "j")["status"].get("failed")


async def test_an_eviction_never_reaches_a_new_pod_of_the_same_name(cluster, api, events):
    start(cluster)
    reader = read(cluster)
    cluster.delete("Pod", "p", grace_seconds=0)
    start(cluster)
    for action in (Evict(KEY, ""), Resize(KEY, 0.5, 0.5, "")):
        with pytest.raises(UserError):
            await PodActuator(api, events, reader).carry_out(action, reader.pod(KEY))
    assert "deletionTimestamp" not in cluster.pod("p")["metadata"]
    assert sizes(cluster, "spec") == [("1", None)]
