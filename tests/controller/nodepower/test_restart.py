"""`kill -9` with a node at every point of the power cycle, and then a new operator."""

from tests.support import manifests
from tests.support.power import bind, machine, quick_profile, reaches, running, secret
from tests.support.waiting import eventually

# Where a node is caught, and the step that its record then shows.
POINTS = {
    "evicted": "draining",
    "detaching": "draining",
    "order-failed": "stopping",
    "order-lost": "stopping",
    "order-obeyed": "stopping",
    "forced": "forcing",
    "off": "off",
    "wake-lost": "booting",
    "booting": "booting",
    "stuck": "stuck",
}
WOKEN = ("wake-lost", "booting", "stuck")
# One envelope outlives the operator; the other is deleted while none runs.
SITES = ("kept", "deleted")
KEEP_ON = "wattshed.dev/keep-on"


def at(point):
    return [f"{site}-{point}" for site in SITES]


def volumes_in_use(cluster, node, volumes):
    cluster.patch("Node", node, {"status": {"volumesInUse": volumes}}, subresource="status")


def bind_each_site(cluster, point):
    return [bind(cluster, f"web-{site}", f"{site}-{point}")[0] for site in SITES]


def build(cluster, pdu):
    def profile(point, **more):
        return quick_profile(point, nodeSelector={"matchLabels": {"point": point}}, **more)

    patient = {"boot": "1h", "shutdown": "1h", "volumeDetach": "1h"}
    forcing = pdu.redfish_driver(at("forced"), forceOff=True)
    cluster.add(
        secret("bmc", username="u", password="p"),
        quick_profile(driver=pdu.driver, timeouts=patient),
        profile("stuck", driver=pdu.driver, timeouts={"boot": "1s"}),
        profile("forced", driver=forcing, timeouts={"shutdown": "2s"}),
    )
    lingering = {"truth": {"stop-after": "1h"}, "terminationGracePeriodSeconds": 3600}
    for site in SITES:
        cluster.add(manifests.deployment(f"web-{site}", schedulerName="by-hand", **lingering))
        for point in [*POINTS, "spare"]:
            annotations = {KEEP_ON: "true"} if point in ("forced", "spare") else {}
            labels = {"site": site, "point": point}
            cluster.add(manifests.node(f"{site}-{point}", labels=labels, annotations=annotations))
        volumes_in_use(cluster, f"{site}-detaching", ["kubernetes.io/iscsi/db"])
    faults = {"order-failed": "error", "order-lost": "ignore", "order-obeyed": "ignore"}
    faults["forced"] = "deaf"
    pdu.faults = {node: fault for point, fault in faults.items() for node in at(point)}
    evicted = bind_each_site(cluster, "evicted")
    for site in SITES:
        rules = {"idleAfter": "0s", "maxDrainingPercent": 100}
        selector = {"matchLabels": {"site": site}}
        cluster.add(
            manifests.envelope(site, policy="autoscale", nodeSelector=selector, nodePower=rules)
        )
    return evicted


def test_a_new_operator_finishes_or_undoes_every_step(cluster, kubelets, pdu, start_operator):
    def never_answer_a_forced_order(method, node):
        if pdu.orders(node)[-1:] == ["ForceOff"]:
            pdu.closing.wait()

    evicted = build(cluster, pdu)
    pdu.before = never_answer_a_forced_order
    first = start_operator("--no-leader-elect")
    for point in WOKEN:
        for node in at(point):
            reaches(cluster, node, "off")
            cluster.set_fault(node, "boot")
            pdu.faults[node] = "ignore" if point == "wake-lost" else None
            cluster.annotate_node(node, KEEP_ON, "true")
    for point in POINTS.keys() - {"forced"}:
        for node in at(point):
            reaches(cluster, node, POINTS[point])
    eventually(lambda: all("deletionTimestamp" in cluster.pod(pod)["metadata"] for pod in evicted))
    for node in at("forced"):
        cluster.annotate_node(node, KEEP_ON, None)
    eventually(lambda: all("ForceOff" in pdu.orders(node) for node in at("forced")))
    first.kill()
    caught = {point: {machine(cluster, node).record.step for node in at(point)} for point in POINTS}
    assert caught == {point: {step} for point, step in POINTS.items()}

    # Every obstacle goes while no operator runs, and one shutdown takes effect.
    pdu.faults, pdu.before = {}, lambda method, node: None
    for site, pod in zip(SITES, evicted, strict=True):
        cluster.delete("Pod", pod, grace_seconds=0)
        volumes_in_use(cluster, f"{site}-detaching", [])
        pdu.switch(f"{site}-order-obeyed", "off")
        for point in WOKEN:
            cluster.set_fault(f"{site}-{point}", None)
    bind_each_site(cluster, "spare")
    cluster.delete("PowerEnvelope", "deleted")
    hurried = {"spec": {"timeouts": {"shutdown": "20s"}}}
    cluster.patch("NodePowerProfile", "forced", hurried)
    second = start_operator("--no-leader-elect")

    def truth(node):
        found = machine(cluster, node)
        return kubelets.machines[node].state, found.record.step, found.cordoned

    expected = {node: ("on", "on", False) for point in POINTS for node in at(point)}
    expected |= {f"kept-{point}": ("off", "off", True) for point in POINTS if point not in WOKEN}

    def settled():
        assert {node: truth(node) for node in expected} == expected
        return True

    eventually(settled)
    assert sorted(running(kubelets, "web")) == sorted(at("spare"))
    assert [run.exit_code for run in kubelets.runs("web")] == [143, 143, 0, 0]
    assert not [each for each in cluster.list("Node") if "finalizers" in each["metadata"]]
    assert "Traceback" not in second.log()
