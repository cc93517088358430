"""The whole operator and the real controller manager, while most nodes are off."""

import time

import pytest

from controller.errors import UserError
from tests.support import manifests
from tests.support.bmcs import Pdu
from tests.support.cluster import OPERATOR_NAMESPACE, condition
from tests.support.commands import Commands, follow_advice
from tests.support.power import daemon_set, most_booting_at_once, quick_profile, reaches, running
from tests.support.waiting import eventually

ALWAYS_ON, SLEEPERS = ["on-1", "on-2"], [f"off-{number}" for number in range(1, 6)]
CONTROL_PLANE = {"node-role.kubernetes.io/control-plane": ""}
RULES = {"idleAfter": "0s", "minOn": 0, "maxDrainingPercent": 100, "maxBooting": 2}


def envelope(limit=None, **rules):
    grid = {"limitWatts": limit} if limit else {}
    return manifests.envelope(policy="adaptive", nodePower=RULES | rules, grid=grid)


def names(cluster, selector):
    return sorted(node["metadata"]["name"] for node in cluster.list("Node", selector=selector))


def asleep(cluster):
    return names(cluster, "wattshed.dev/power-state=off")


def update(cluster, version):
    template = {"metadata": {"labels": {"version": version}}}
    cluster.patch("DaemonSet", "agent", {"spec": {"template": template}})


def updated(cluster, version):
    """The nodes on which that version's pod is running."""
    pods = cluster.list("Pod", "default", f"version={version}")
    return {pod["spec"]["nodeName"] for pod in pods if pod["status"]["phase"] == "Running"}


def started_on(kubelets, since):
    return sorted(run.node for run in kubelets.runs("agent") if run.started_at > since)


def boots(kubelets, name):
    return sum(state == "booting" for _, state in kubelets.machines[name].states)


def peak_watts(kubelets, since):
    times = [at for each in kubelets.machines.values() for at, _ in each.draw if at > since]
    return max(map(kubelets.watts_at, times))


def needed_nodes_on(cluster):
    return condition(cluster.get("PowerEnvelope", "site"), "NeededNodesOn")["reason"]


def all_sleep(cluster):
    """Wait until that is so, and the DaemonSet controller has made their pods again."""
    eventually(lambda: asleep(cluster) == SLEEPERS)
    eventually(lambda: cluster.get("DaemonSet", "agent")["status"]["numberReady"] == 2)
    alive = ("Pending", "Running")
    eventually(
        lambda: (
            [pod["status"]["phase"] in alive for pod in cluster.list("Pod", "default")]
            == [True] * 7
        )
    )
    eventually(lambda: all(pod["spec"]["nodeName"] for pod in cluster.list("Pod", "default")))


@pytest.mark.timeout(600)
def test_a_rollout_completes_unaided_whatever_the_envelope_can_carry(
    cluster, kubelets, kube_scheduler, start_operator
):
    cluster.add(quick_profile(), *(manifests.node(name) for name in SLEEPERS))
    cluster.add(*(manifests.node(name, labels=CONTROL_PLANE) for name in ALWAYS_ON))
    everywhere = {"tolerations": [{"operator": "Exists"}], "schedulerName": "default-scheduler"}
    cluster.add(daemon_set("agent", **everywhere))
    eventually(lambda: len(running(kubelets, "agent")) == 7)
    cluster.add(envelope())
    operator = start_operator()
    all_sleep(cluster)

    # With power for all, the controller does it alone.
    update(cluster, "2")
    cluster.kubectl("rollout", "status", "daemonset/agent", "--timeout=120s")
    assert most_booting_at_once(kubelets) <= 2
    all_sleep(cluster)
    assert not evicted(cluster)

    # With power for none, the running nodes are updated all the same, one after the other.
    cluster.apply(envelope(limit=300))
    eventually(lambda: cluster.get("PowerEnvelope", "site")["status"]["envelopeWatts"] == 300)
    began = time.time()
    update(cluster, "3")
    eventually(lambda: needed_nodes_on(cluster) == "WaitingForPower")
    wattshed = Commands(cluster.kubeconfig)
    eventually(
        lambda: "DaemonSet default/agent, but" in str(wattshed.json("explain", "node/off-1"))
    )
    eventually(lambda: updated(cluster, "3") == set(ALWAYS_ON))
    first, second = (run for run in kubelets.runs("agent") if run.started_at > began)
    ended = max(run.ended_at or 0 for run in kubelets.runs("agent") if run.node == second.node)
    assert first.started_at < ended and evicted(cluster) == 2

    # With power for one more, the sleepers take turns, under a new leader.
    operator.stop()
    cluster.apply(envelope(limit=400))
    start_operator()
    eventually(lambda: started_on(kubelets, began) == [*SLEEPERS, *ALWAYS_ON], timeout=240)
    all_sleep(cluster)
    eventually(lambda: needed_nodes_on(cluster) == "NoneWaiting")
    assert peak_watts(kubelets, began) <= 400
    assert [boots(kubelets, name) for name in SLEEPERS] == [2] * 5


def evicted(cluster):
    return sum(event["reason"] == "Evicted" for event in cluster.list("Event"))


def test_wake_goes_in_batches_names_a_dead_bmc_and_leaves_nothing_behind(
    cluster, kubelets, operator
):
    wattshed, rack = Commands(cluster.kubeconfig), SLEEPERS[:3]
    with Pdu(cluster) as pdu:
        cluster.add(quick_profile(driver=pdu.driver), manifests.node("other"))
        cluster.add(*(manifests.node(name, labels={"rack": "1"}) for name in rack))
        cluster.add(manifests.node("disks", labels={"rack": "1"}))
        agent = daemon_set("longhorn-manager", nodeName="disks")
        cluster.add(agent)
        eventually(lambda: running(kubelets, "longhorn-manager") == ["disks"])
        cluster.add(envelope())
        eventually(lambda: asleep(cluster) == [*rack, "other"])
        assert names(cluster, "node.kubernetes.io/exclude-disruption") == [*rack, "other"]

        pdu.faults["off-2"] = "deny"
        with pytest.raises(UserError, match=r"^could not wake off-2$"):
            wattshed.run("wake", "--selector=rack=1", "--for=3s", "--batch=1")
        eventually(lambda: asleep(cluster) == [*rack, "other"])
        assert [boots(kubelets, name) for name in (*rack, "other")] == [1, 0, 1, 0]
        (_, (up_at, _), (down_at, _), *_) = kubelets.machines["off-1"].states[3:]
        assert up_at + 3 <= min(down_at, kubelets.machines["off-3"].states[3][0])
        assert "wattshed.dev/wake" not in str(cluster.list("Node"))

        text = wattshed.text("wake", "-l", "kubernetes.io/hostname=other")
        assert "[0/1] other is booting" in text and "[1/1] other is on until" in text
        eventually(lambda: "wattshed wake, until" in wattshed.text("explain", "node/other"))
        assert wattshed.text("wake", "--cancel").strip() == "Let 1 node go."
        reaches(cluster, "other", "off")

        explained = wattshed.json("explain", "node/disks")
        assert explained["state"] == "StaysOn" and "storage for Longhorn" in explained["why"][0]
        assert len(kubelets.machines["disks"].states) == 1
        follow_advice(cluster, explained, "keep-on=false")
        reaches(cluster, "disks", "off")


def test_a_node_wakes_after_max_off_and_after_its_profile_went_while_no_operator_ran(
    cluster, kubelets, start_operator
):
    cluster.add(quick_profile(), manifests.node("a"), envelope(maxOff="3s"))
    operator = start_operator()
    eventually(lambda: boots(kubelets, "a"))
    assert any("nodePower.maxOff" in event["message"] for event in cluster.events("a"))
    cluster.apply(envelope(maxOff="0"))
    eventually(lambda: cluster.get("PowerEnvelope", "site")["status"]["observedGeneration"] == 2)
    eventually(lambda: asleep(cluster) and "wattshed.dev/wake" not in str(cluster.node("a")))
    eventually(lambda: cluster.get("ConfigMap", "wattshed-profiles", OPERATOR_NAMESPACE))

    operator.stop()
    cluster.delete("NodePowerProfile", "server")
    start_operator()
    assert not reaches(cluster, "a", "on").cordoned
    assert kubelets.machines["a"].state == "on"
    assert names(cluster, "wattshed.dev/power-state") == []
    assert names(cluster, "node.kubernetes.io/exclude-disruption") == []
