"""What a drain evicts, waits for and refuses, checked again after the policy has decided."""

import time

import pytest

from controller.nodepower.restore import restore_nodes
from tests.support import manifests
from tests.support.power import (
    as_operator,
    bind,
    bound_claim,
    budget,
    causes,
    daemon_set,
    machine,
    quick_profile,
    reaches,
    running,
)
from tests.support.waiting import consistently, eventually


def allowed(cluster, name):
    return cluster.get("PodDisruptionBudget", name)["status"]["disruptionsAllowed"]


def test_pods_that_must_not_move_keep_their_nodes_on_and_nothing_is_evicted(
    cluster, kubelets, power
):
    def service(name, **more):
        return manifests.deployment(name, "100m", **more)

    cases = {
        "disk": (service("disk", volumes=[{"name": "v", "emptyDir": {}}]), "has local storage"),
        "karpenter": (
            service("karpenter", annotations={"karpenter.sh/do-not-disrupt": "true"}),
            "do-not-disrupt",
        ),
        "unsafe": (
            service(
                "unsafe", annotations={"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}
            ),
            "safe-to-evict",
        ),
        "job": (manifests.job("job", labels={"app": "job"}), "not interruptible"),
        "twice": (service("twice"), "two disruption budgets"),
        "large": (manifests.deployment("large", "8"), "nowhere else to go"),
    }
    names = [*cases, "bare"]
    cluster.add(quick_profile(), manifests.node("spare"), manifests.pod("bare", nodeName="bare"))
    cluster.add(*(manifests.node(name, 16 if name == "large" else 4) for name in names))
    cluster.add(*(budget(name, "twice", maxUnavailable=1) for name in ("one", "two")))
    cluster.add(service("bystander", replicas=len(names)), *(each for each, _ in cases.values()))
    for name in cases:
        bind(cluster, name, name)
    bind(cluster, "bystander", *names)

    expected = {name: reason for name, (_, reason) in cases.items()} | {"bare": "no controller"}
    for name, reason in expected.items():
        power.power_off(name)
        back = reaches(cluster, name, "on", "DrainBlocked")
        assert reason in back.record.reason
        assert not back.cordoned
    assert len(running(kubelets, "")) == len(kubelets.runs()) == 2 * len(names)


def test_daemons_mirror_pods_finished_pods_and_memory_volumes_do_not_block(
    cluster, kubelets, power
):
    scratch = [{"name": "v", "emptyDir": {"medium": "Memory"}}]
    cluster.add(
        quick_profile(),
        manifests.node("a"),
        daemon_set("agent", volumes=[{"name": "v", "hostPath": {"path": "/var/log"}}]),
        manifests.pod("static", nodeName="a", annotations={"kubernetes.io/config.mirror": "x"}),
        manifests.pod("done", nodeName="a", restartPolicy="Never", truth={"duration": "0.1s"}),
        manifests.deployment("web", volumes=scratch, truth={"stop-after": "1s"}),
    )
    (agent,), (web,) = bind(cluster, "agent", "a"), bind(cluster, "web", "a")
    cluster.add(manifests.node("b"))
    cluster.set_fault("a", "abrupt")  # a graceful shutdown would end the daemon's pod
    eventually(lambda: cluster.phase("done") == "Succeeded")
    power.power_off("a")
    reaches(cluster, "a", "off")
    assert [run.exit_code for run in kubelets.runs("web")] == [143]  # not killed by the power-off
    assert "deletionTimestamp" not in cluster.pod(agent)["metadata"]
    assert "deletionTimestamp" not in cluster.pod("static")["metadata"]
    eventually(lambda: causes(cluster, web) == ["Evicted"])


def test_a_pod_that_is_only_named_like_a_shutdown_pod_keeps_its_node_on(cluster, power):
    pod = manifests.pod("wattshed-shutdown-notifier", nodeName="a")
    cluster.add(quick_profile(), manifests.node("a"), manifests.node("b"), pod)
    power.power_off("a")
    eventually(lambda: machine(cluster, "a").record.cause not in ("", "Draining"))
    assert "has no controller" in machine(cluster, "a").record.reason


def test_a_budget_lets_replicas_go_one_at_a_time(cluster, kubelets, power):
    cluster.add(quick_profile(), manifests.node("a"), manifests.node("b"))
    cluster.add(manifests.deployment("web", replicas=2), budget("web", "web", minAvailable=1))
    bind(cluster, "web", "a", "a")
    eventually(lambda: allowed(cluster, "web") == 1)
    power.power_off("a")
    eventually(lambda: running(kubelets, "web") == ["a"])
    consistently(lambda: running(kubelets, "web") == ["a"], 1)
    bind(cluster, "web", "b")
    reaches(cluster, "a", "off")
    assert running(kubelets, "web") == ["b"]


def test_replicas_without_a_budget_leave_one_at_a_time_even_from_two_nodes(
    cluster, kubelets, power
):
    cluster.add(quick_profile(), *(manifests.node(name) for name in ("a", "b", "home")))
    cluster.add(manifests.deployment("web", replicas=3))
    bind(cluster, "web", "a", "a", "b")
    power.power_off("a", "b")
    for _ in range(3):
        eventually(lambda: len(running(kubelets, "web")) == 2)
        consistently(lambda: len(running(kubelets, "web")) == 2, 1)
        bind(cluster, "web", "home")
    for name in "ab":
        reaches(cluster, name, "off")
    assert running(kubelets, "web") == ["home"] * 3


def test_the_next_to_go_taint_spares_other_taints_and_is_removed_by_restore(cluster, power):
    def keys():
        return {taint["key"] for taint in machine(cluster, "a").taints}

    cluster.add(manifests.node("a", taints=[{"key": "own", "effect": "NoSchedule"}]))
    power.catch_up()
    power.call(power.control.steering.ask, "site", {"a"})
    eventually(lambda: keys() == {"own", "wattshed.dev/next-to-go"})
    power.stop()
    as_operator(cluster, restore_nodes)
    assert keys() == {"own"}


def test_a_blocked_drain_times_out_and_backs_off_longer_each_time(cluster, kubelets, power):
    cluster.add(quick_profile(timeouts={"drain": "1s", "backOff": "10m"}))
    cluster.add(*(manifests.node(name) for name in "abc"))
    cluster.add(manifests.deployment("web"), budget("web", "web", minAvailable=1))
    (web,) = bind(cluster, "web", "a")
    for failures, seconds in ((1, 600), (2, 1200)):
        power.power_off("a")
        eventually(lambda failures=failures: machine(cluster, "a").record.failures == failures)
        back = machine(cluster, "a")
        assert (back.record.step, back.cordoned) == ("on", False)
        assert back.record.retry_at - back.record.since == pytest.approx(seconds)
    why = f"after 1 s, disruption budget default/web allows no eviction of default/{web}"
    assert back.record.reason == why
    warning = eventually(lambda: [e for e in cluster.events("a") if e["reason"] == "DrainBlocked"])
    assert warning[0]["type"] == "Warning"
    assert warning[0]["message"].startswith(f"{why}; it is left on until")
    assert running(kubelets, "web") == ["a"]


def test_a_waiting_drain_holds_up_no_wake_up_and_can_be_called_off(cluster, power):
    cluster.add(quick_profile(), *(manifests.node(name) for name in "abcde"))
    cluster.add(manifests.deployment("web", replicas=3), budget("web", "web", maxUnavailable=0))
    bind(cluster, "web", *"abc")
    power.power_off(*"abcd")
    reaches(cluster, "d", "off")
    power.power_on("d")
    reaches(cluster, "d", "on")
    assert [power.node(name).state for name in "abc"] == ["draining"] * 3

    power.power_on("a")
    cluster.annotate_node("b", "wattshed.dev/keep-on", "true")
    cluster.patch("Node", "c", {"spec": {"unschedulable": None}})
    back = [reaches(cluster, name, "on", "DrainCalledOff") for name in "abc"]
    assert not any(each.cordoned for each in back)
    assert [each.record.retry_at > time.time() for each in back] == [False, False, True]


def test_an_annotation_that_the_cache_has_not_seen_still_protects_a_pod(cluster, kubelets, power):
    cluster.add(quick_profile(), manifests.node("a"), manifests.node("b"))
    cluster.add(manifests.deployment("web"))
    (web,) = bind(cluster, "web", "a")
    power.catch_up()
    power.pods_frozen = True
    cluster.patch(
        "Pod", web, {"metadata": {"annotations": {"karpenter.sh/do-not-disrupt": "true"}}}
    )
    power.power_off("a")
    assert "do-not-disrupt" in reaches(cluster, "a", "on", "DrainBlocked").record.reason
    assert running(kubelets, "web") == ["a"]


def test_a_pod_that_comes_back_in_spite_of_the_cordon_is_evicted_only_once(
    cluster, kubelets, power
):
    cluster.add(quick_profile(), manifests.node("a"), manifests.node("b"))
    cluster.add(manifests.deployment("stubborn", nodeName="a", truth={"stop-after": "20s"}))
    eventually(lambda: running(kubelets, "stubborn"))
    power.power_off("a")
    assert "in spite of the cordon" in reaches(cluster, "a", "on", "DrainBlocked").record.reason
    eventually(lambda: len(kubelets.runs("stubborn")) == 2)


def attachment(volume, node):
    return {
        "apiVersion": "storage.k8s.io/v1",
        "kind": "VolumeAttachment",
        "metadata": {"name": volume, "finalizers": ["csi.example/attacher"]},
        "spec": {
            "attacher": "csi.example",
            "nodeName": node,
            "source": {"persistentVolumeName": volume},
        },
    }


def test_power_off_waits_for_the_drained_pods_volumes_but_not_for_a_daemons(cluster, power):
    claim = [{"name": "v", "persistentVolumeClaim": {"claimName": "logs"}}]
    cluster.add(quick_profile(), manifests.node("a"), *bound_claim("logs"))
    cluster.add(daemon_set("agent", volumes=claim), attachment("logs", "a"), attachment("db", "a"))
    bind(cluster, "agent", "a")
    in_use = {"status": {"volumesInUse": ["kubernetes.io/csi/csi.example^logs"]}}
    cluster.patch("Node", "a", in_use, subresource="status")
    power.power_off("a")
    reaches(cluster, "a", "draining")
    consistently(lambda: machine(cluster, "a").record.step == "draining", 1)
    cluster.delete("VolumeAttachment", "db")
    cluster.patch("VolumeAttachment", "db", {"metadata": {"finalizers": None}})
    reaches(cluster, "a", "off")


def test_a_volume_that_never_detaches_keeps_the_node_on(cluster, power):
    cluster.add(quick_profile(timeouts={"volumeDetach": "1s"}), manifests.node("a"))
    in_use = {"status": {"volumesInUse": ["kubernetes.io/iscsi/db"]}}
    cluster.patch("Node", "a", in_use, subresource="status")
    power.power_off("a")
    reason = reaches(cluster, "a", "on", "DrainBlocked").record.reason
    assert reason == "after 1 s, volume kubernetes.io/iscsi/db is still attached"
