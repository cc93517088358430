"""Drains and wake-ups in the operator, with workloads that know nothing of Wattshed."""

from collections import Counter

from tests.support import manifests
from tests.support.power import causes, daemon_set, machine, quick_profile, reaches, running
from tests.support.waiting import consistently, eventually

THEIRS = {"schedulerName": "default-scheduler"}
GPU = "nvidia.com/gpu"


def envelope(**node_power):
    return manifests.envelope(nodePower={"idleAfter": "1s", **node_power})


def test_kube_schedulers_pods_on_five_light_nodes_move_once(
    cluster, kubelets, kube_scheduler, operator
):
    names = [f"n{index}" for index in range(5)]
    cluster.add(quick_profile(), *(manifests.node(name, 16) for name in names))
    eventually(lambda: not any(machine(cluster, name).taints for name in names))
    for index in range(5):
        cluster.add(manifests.deployment(f"app{index}", "1", **THEIRS))
    eventually(lambda: sorted(running(kubelets, "app")) == names)
    cluster.add(envelope())
    eventually(lambda: Counter(machine(cluster, name).record.step for name in names)["off"] == 4)
    eventually(lambda: len(running(kubelets, "app")) == 5)
    assert sorted(len(kubelets.runs(f"app{index}")) for index in range(5)) == [1, 2, 2, 2, 2]
    eventually(lambda: not any(machine(cluster, name).next_to_go for name in names))
    assert "Traceback" not in operator.log()


def test_one_node_is_woken_by_its_template_and_waited_for_across_a_restart(
    cluster, kubelets, kube_scheduler, start_operator
):
    def advertise(name, gpus):
        resources = {field: {GPU: gpus} for field in ("capacity", "allocatable")}
        cluster.patch("Node", name, {"status": resources}, subresource="status")

    def boots():
        return sum(causes(cluster, name).count("PoweringOn") for name in "ab")

    cluster.add(quick_profile(timeouts={"boot": "3s"}), daemon_set("agent", "2", **THEIRS))
    cluster.add(*(manifests.node(name, 8, extended={GPU: "1"}) for name in "ab"))
    eventually(lambda: len(running(kubelets, "agent")) == 2)
    operator = start_operator()
    cluster.add(envelope(minOn=0, maxDrainingPercent=100))
    for name in "ab":
        reaches(cluster, name, "off")
        advertise(name, "0")
        cluster.kubectl("taint", "node", name, "example.com/agent-down:NoSchedule")

    cluster.add(manifests.pod("large", "7", **THEIRS))
    eventually(lambda: "FailedScheduling" in {each["reason"] for each in cluster.events("large")})
    consistently(lambda: boots() == 0, 3)

    cluster.add(manifests.pod("train", "5", limits={GPU: "1"}, **THEIRS))
    (woken,) = eventually(lambda: [each for each in "ab" if "PoweredOn" in causes(cluster, each)])
    operator.stop()
    successor = start_operator()
    consistently(lambda: boots() == 1 and machine(cluster, woken).record.step == "on", 4)
    cluster.delete("Pod", "large")
    cluster.kubectl("taint", "node", woken, "example.com/agent-down-")
    eventually(lambda: running(kubelets, "agent") == [woken])
    advertise(woken, "1")
    eventually(lambda: running(kubelets, "train") == [woken])
    reaches(cluster, woken, "on", "StartedUp")
    assert boots() == 1
    assert "Traceback" not in operator.log() + successor.log()
