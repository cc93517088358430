"""Which nodes the whole operator drains and wakes."""

import time

import pytest

from simulator.local.processes import Processes
from tests.support import manifests
from tests.support.cluster import condition
from tests.support.operator import Operator
from tests.support.power import (
    bind,
    bound_claim,
    budget,
    causes,
    daemon_set,
    machine,
    most_booting_at_once,
    operator_kubeconfig,
    quick_profile,
    reaches,
    running,
)
from tests.support.waiting import consistently, eventually

ZONE = "topology.kubernetes.io/zone"
EAGER = {"minOn": 0, "idleAfter": "0s", "maxDrainingPercent": 100}
ELSEWHERE = {"schedulerName": "by-hand"}


@pytest.fixture(scope="module")
def operator(shared_cluster):
    """One for all of these tests. It holds no Lease, which the sweep between them would delete."""
    with Processes() as processes:
        kubeconfig = operator_kubeconfig(shared_cluster)
        started = Operator(processes, kubeconfig, "--no-leader-elect", "--node-name=own")
        started.wait_until_ready()
        yield started
        assert "Traceback" not in started.log(), started.log()


pytestmark = pytest.mark.usefixtures("kubelets", "operator")


def steps(cluster):
    names = [node["metadata"]["name"] for node in cluster.list("Node")]
    return {name: machine(cluster, name).record.step for name in names}


def put_to_sleep(cluster, *names, **node_power):
    """Leaves those nodes off, under an envelope that powers no more off."""
    cluster.add(manifests.envelope(nodePower=EAGER))
    for name in names:
        reaches(cluster, name, "off")
    rules = {"idleAfter": "1h", **node_power}
    cluster.patch("PowerEnvelope", "site", {"spec": {"nodePower": rules}})
    eventually(lambda: cluster.get("PowerEnvelope", "site")["status"]["observedGeneration"] == 2)


def test_idle_nodes_go_off_but_those_that_must_stay_on(cluster):
    control_plane = {"node-role.kubernetes.io/control-plane": ""}
    cluster.add(
        quick_profile(),
        quick_profile("manual", driver=None, nodeSelector={"matchLabels": {"manual": "yes"}}),
        manifests.node("control", labels=control_plane),
        manifests.node("manual", labels={"manual": "yes"}),
        *(manifests.node(name) for name in ("own", "idle")),
        manifests.envelope(nodePower=EAGER),
    )
    reaches(cluster, "idle", "off")
    assert [causes(cluster, name) for name in ("control", "manual", "own")] == [[], [], []]


def test_each_pod_wakes_the_node_it_needs_and_one_that_can_never_fit_wakes_none(
    cluster, kubelets, kube_scheduler
):
    def on_host(name):
        term = {"key": "kubernetes.io/hostname", "operator": "In", "values": [name]}
        return {"required": {"nodeSelectorTerms": [{"matchExpressions": [term]}]}}

    def needing(name, **more):
        return manifests.pod(name, "3", **more)

    names = ["disk", "gpu", "north", "theirs", "crowded", "plain"]
    cluster.add(
        quick_profile(),
        *bound_claim("data", nodeAffinity=on_host("disk")),
        manifests.node("gpu", extended={"nvidia.com/gpu": "1"}),
        *(manifests.node(name, labels={ZONE: name}) for name in names if name != "gpu"),
        daemon_set("agent", "2", nodeSelector={ZONE: "crowded"}, schedulerName="default-scheduler"),
    )
    eventually(lambda: running(kubelets, "agent") == ["crowded"])
    put_to_sleep(cluster, *names)

    claim = [{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]
    cluster.add(
        manifests.pod("huge", "64"),
        manifests.pod("their-huge", "64", schedulerName="default-scheduler"),
        needing("beside-the-daemon", nodeSelector={ZONE: "crowded"}),
        needing("disk", volumes=claim),
        needing("gpu", limits={"nvidia.com/gpu": "1"}),
        needing("north", nodeSelector={ZONE: "north"}),
        needing("theirs", nodeSelector={ZONE: "theirs"}, schedulerName="default-scheduler"),
    )
    for name in names[:4]:
        assert eventually(lambda name=name: cluster.node_of(name)) == name
    assert steps(cluster) == dict.fromkeys(names[:4], "on") | {"crowded": "off", "plain": "off"}
    assert (
        "too little cpu" in condition(cluster.pod("beside-the-daemon"), "PodScheduled")["message"]
    )


def test_a_failed_boot_is_reported_and_another_node_is_woken(cluster, kubelets, operator):
    frugal = {"nodeSelector": {"matchLabels": {"kind": "frugal"}}, "timeouts": {"boot": "1s"}}
    cluster.add(quick_profile(), quick_profile("frugal", watts=(10, 20), **frugal))
    cluster.add(manifests.node("broken", labels={"kind": "frugal"}), manifests.node("sound"))
    put_to_sleep(cluster, "broken", "sound")
    cluster.set_fault("broken", "boot")
    cluster.add(manifests.pod("web"))
    assert eventually(lambda: cluster.node_of("web")) == "sound"
    eventually(lambda: causes(cluster, "broken")[-2:] == ["PoweringOn", "BootFailed"])
    eventually(lambda: operator.metric("wattshed_node_failures_total", step="boot") == 1)
    assert operator.metric("wattshed_node_failures_total", step="cap") == 0


def test_boots_are_staggered(cluster, kubelets):
    cluster.add(quick_profile(boot_seconds=1), *(manifests.node(name) for name in "abcde"))
    put_to_sleep(cluster, *"abcde", maxBooting=2)
    cluster.add(manifests.deployment("web", "3", replicas=4))
    eventually(lambda: len(running(kubelets, "web")) == 4)
    assert most_booting_at_once(kubelets) == 2
    assert sorted(steps(cluster).values()) == ["off", "on", "on", "on", "on"]


def test_a_tenth_of_the_nodes_drain_at_once(cluster):
    names = [f"n{number}" for number in range(11)]
    cluster.add(quick_profile(), *(manifests.node(name) for name in names))
    for name in names:  # each drain then waits
        in_use = {"status": {"volumesInUse": ["kubernetes.io/iscsi/db"]}}
        cluster.patch("Node", name, in_use, subresource="status")
    cluster.add(manifests.envelope(nodePower={"idleAfter": "0s"}))

    def draining():
        return sum(bool(node["spec"].get("unschedulable")) for node in cluster.list("Node"))

    eventually(lambda: draining() == 2)  # 1.1, rounded up
    consistently(lambda: draining() == 2, 2)


def test_a_node_stays_on_after_its_days_cycles_or_a_press_of_its_button(cluster, kubelets):
    cluster.add(quick_profile(), manifests.node("worn"), manifests.node("pressed"))
    cluster.add(manifests.envelope(nodePower=EAGER | {"maxCyclesPerDay": 2}))
    reaches(cluster, "pressed", "off")
    eventually(lambda: kubelets.machines["pressed"].state == "off")
    cluster.annotate_node("pressed", "wattshed.dev/simulated-power", "on")
    for name in ("first", "second"):
        reaches(cluster, "worn", "off")
        here = {"nodeSelector": {"kubernetes.io/hostname": "worn"}, "restartPolicy": "Never"}
        cluster.add(manifests.pod(name, truth={"duration": "0.1s"}, **here))
        eventually(lambda name=name: cluster.phase(name) == "Succeeded")
    reaches(cluster, "pressed", "on")
    consistently(lambda: set(steps(cluster).values()) == {"on"}, 2.5)
    assert len(machine(cluster, "worn").record.powered_off_at) == 2


def test_no_node_is_even_cordoned_under_a_pod_that_cannot_leave(cluster, kubelets):
    def service(name, **more):
        return manifests.deployment(name, "100m", **ELSEWHERE, **more)

    workloads = {
        "disk": service("disk", volumes=[{"name": "v", "emptyDir": {}}]),
        "pinned": service("pinned", annotations={"karpenter.sh/do-not-disrupt": "true"}),
        "job": manifests.job("job", "100m", labels={"app": "job"}, **ELSEWHERE),
        "frozen": service("frozen"),
        "twice": service("twice"),
        "homeless": service("homeless", nodeSelector={"kubernetes.io/hostname": "homeless"}),
    }
    cluster.add(quick_profile(), *(manifests.node(name) for name in [*workloads, "bare", "free"]))
    cluster.add(*workloads.values(), manifests.pod("bare", "100m", nodeName="bare"))
    cluster.add(budget("frozen", "frozen", maxUnavailable=0), service("free"))
    cluster.add(*(budget(name, "twice", maxUnavailable=1) for name in ("one", "two")))
    for name in [*workloads, "free"]:
        bind(cluster, name, name)
    cluster.add(manifests.envelope(policy="autoscale", nodePower=EAGER))
    reaches(cluster, "free", "off")
    consistently(lambda: not any(causes(cluster, name) for name in [*workloads, "bare"]), 1.5)
    assert len(running(kubelets, "")) == len(workloads) + 1


@pytest.mark.parametrize("policy", ["adaptive", "autoscale"])
def test_under_constant_load_evictions_and_power_cycles_settle_to_zero(cluster, kubelets, policy):
    cluster.add(quick_profile(), *(manifests.node(name) for name in "abcdef"))
    cluster.add(manifests.envelope(policy="spread", nodePower={"idleAfter": "0s"}))
    eventually(lambda: cluster.get("PowerEnvelope", "site")["status"]["observedGeneration"])
    cluster.add(manifests.deployment("web", replicas=6), budget("web", "web", maxUnavailable=1))
    eventually(lambda: sorted(running(kubelets, "web")) == list("abcdef"))
    cluster.patch("PowerEnvelope", "site", {"spec": {"policy": policy}})

    def history():
        changes = sum(len(each.states) for each in kubelets.machines.values())
        return len(kubelets.runs()), changes, steps(cluster)

    def settled():
        before = history()
        assert list(before[2].values()).count("off") >= 3
        time.sleep(4)  # four looks by the policy, with no idle time to wait out
        return history() == before

    eventually(settled)
    assert len(running(kubelets, "web")) == 6
    assert len(kubelets.runs()) <= 12
    assert most_booting_at_once(kubelets) == 0
