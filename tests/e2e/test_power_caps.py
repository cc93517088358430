"""The whole operator holds a grid limit with power caps, where no pod has opted in."""

from controller.drivers.simulated import SIMULATED_CAP
from tests.support import manifests
from tests.support.commands import Commands
from tests.support.power import causes, quick_profile
from tests.support.waiting import eventually


def test_caps_hold_the_limit_outlive_the_operator_and_end_with_enforcement(
    cluster, kubelets, start_operator
):
    def caps():
        nodes = [each["metadata"] for each in cluster.list("Node")]
        found = {each["name"]: each.get("annotations", {}).get(SIMULATED_CAP) for each in nodes}
        return {name: int(watts) for name, watts in found.items() if watts}

    def draw():
        return sum(machine.draw[-1][1] for machine in kubelets.machines.values())

    wattshed, operator = Commands(cluster.kubeconfig), start_operator()
    cluster.add(quick_profile(watts=(100, 300), powerCap={"minWatts": 140}))
    cluster.add(manifests.node("a", cpu=8), manifests.node("b", cpu=8))
    for name, node, kind in (("crunch", "a", "batch"), ("web", "b", "service")):
        pod = manifests.pod(name, "8", wattshed={"class": kind})
        pod["spec"] |= {"nodeName": node, "schedulerName": "default-scheduler"}
        cluster.add(pod)
    eventually(lambda: draw() == 600)
    cluster.add(manifests.workload_policy(pods={"no": "pod"}))  # or Observe mode assumes consent
    cluster.add(manifests.envelope(mode="Observe", grid={"limitWatts": 510}))
    eventually(lambda: "WouldCap" in causes(cluster, "a"))
    assert caps() == {}

    cluster.patch("PowerEnvelope", "site", {"spec": {"mode": "Enforce"}})
    eventually(lambda: caps() == {"a": 200})  # five steps of 20 W, and none for the service
    eventually(lambda: draw() == 500)
    assert [run.speed for run in kubelets.runs("crunch") + kubelets.runs("web")] == [0.5, 1]
    eventually(lambda: operator.metric("wattshed_capped_nodes") == 1)
    assert operator.metric("wattshed_cap_withheld_watts") == 100
    for target in ("node/a", "pod/crunch"):
        text = " ".join(wattshed.text("explain", target).split())
        assert "is capped at 200 W to keep the site within 510 W" in text

    operator.stop()
    assert draw() == 500
    start_operator()
    cluster.patch("PowerEnvelope", "site", {"spec": {"grid": {"limitWatts": 410}}})
    eventually(lambda: caps() == {"a": 140, "b": 260})
    assert "CapLifted" not in causes(cluster, "a")
    cluster.delete("PowerEnvelope", "site")
    eventually(lambda: caps() == {})
    eventually(
        lambda: (
            "power-cap"
            not in str([each["metadata"].get("annotations") for each in cluster.list("Node")])
        )
    )
