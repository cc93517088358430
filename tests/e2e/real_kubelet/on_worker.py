"""The scenes in which the operator powers the virtual machine off and on."""

import time

from tests.e2e.real_kubelet import workloads
from tests.e2e.real_kubelet.node import HEAD
from tests.e2e.real_kubelet.worker import NAME as WORKER
from tests.e2e.real_kubelet.worker import Worker
from tests.support import bmcs, manifests
from tests.support.cluster import OPERATOR_NAMESPACE
from tests.support.waiting import consistently, eventually

ON_WORKER = {"kubernetes.io/hostname": WORKER}
FIRST_BOOT_SECONDS = 1800


def the_worker_boots_and_joins(rack):
    cluster = rack.cluster
    rack.worker = Worker(rack.control_plane, console=rack.out / "worker-console.log")
    began = time.time()
    rack.worker.press_power_button()
    eventually(lambda: cluster.is_ready(WORKER), FIRST_BOOT_SECONDS, interval=1)
    rack.boot_seconds = round(time.time() - began)
    system = cluster.node(WORKER)["status"]["nodeInfo"]
    rack.say(
        f"It took {rack.boot_seconds} s: Linux {system['kernelVersion']},"
        f" {system['containerRuntimeVersion']}, kubelet {system['kubeletVersion']}"
    )

    # Neither has heard of Wattshed. The DaemonSet tolerates every taint, as network plugins do, so
    # Kubernetes binds a new pod of it to the worker even while that is going off.
    agent = _deployment("agent", nodeSelector=ON_WORKER, tolerations=[{"operator": "Exists"}])
    del agent["spec"]["replicas"]
    cluster.kubectl("cordon", HEAD)
    cluster.add(agent | {"kind": "DaemonSet"}, _deployment("web"))
    rack.wait(lambda: _runs_on(rack, "agent") == _runs_on(rack, "web") == [WORKER])
    cluster.kubectl("uncordon", HEAD)


def the_idle_worker_is_drained_and_shuts_down(rack):
    cluster = rack.cluster
    login = {"username": bmcs.USERNAME, "password": bmcs.PASSWORD}
    secret = {"name": "bmc", "namespace": OPERATOR_NAMESPACE}
    addresses = {WORKER: rack.worker.bmc.address}
    cluster.add(
        {"apiVersion": "v1", "kind": "Secret", "metadata": secret, "stringData": login},
        manifests.profile(
            WORKER,
            nodeSelector={"matchLabels": ON_WORKER},
            boot_seconds=rack.boot_seconds,
            shutdown_seconds=rack.boot_seconds // 2,
            driver={"type": "IPMI", "secretRef": {"name": "bmc"}, "addresses": addresses},
        ),
    )
    rack.wattshed("status", "--check")

    cluster.add(manifests.envelope(nodePower={"idleAfter": "15s"}))
    _await_clean_shutdown(rack)
    rack.wait(lambda: _runs_on(rack, "web") == [HEAD])
    ends = [pod["status"] for _, pod in rack.narrator.versions("Pod", "agent-")]
    assert any("node shutdown" in end.get("message", "") and "goodbye" in str(end) for end in ends)
    rack.say("The Deployment moved, and the DaemonSet's pod was given SIGTERM and said goodbye")

    # So that the next boot starts from where a night leaves a node.
    rack.wait(lambda: "unreachable" in str(cluster.node(WORKER)["spec"]["taints"]))


def the_worker_boots_ahead_of_the_sun_across_a_failover(rack):
    cluster, worker = rack.cluster, rack.worker
    sunrise = workloads.forecast_sunrise(rack, in_seconds=rack.boot_seconds + 60)
    workloads.submit_held_job(rack, "render", WORKER)
    rack.wattshed("explain", "job/render")

    rack.wait(worker.is_powered)
    powered = time.time()
    assert powered < sunrise, f"it was powered on {powered - sunrise:.0f} s after sunrise"
    rack.say(f"The BMC started the worker {sunrise - powered:.0f} s before sunrise")

    old = rack.leader()
    rack.operator_logs()
    cluster.delete("Pod", old, OPERATOR_NAMESPACE)
    leader = rack.wait(lambda: rack.leader() != old and rack.leader())
    assert not cluster.is_ready(WORKER)
    rack.say(f"The leader was deleted in mid-boot, and {leader} has taken over")

    rack.wait(lambda: _is_in_service(rack))
    rack.say(f"The worker is in service {time.time() - powered:.0f} s after it was powered on")
    workloads.await_job_in_the_sun(rack, "render", WORKER, sunrise)
    _await_clean_shutdown(rack)
    assert worker.bmc.orders() == ["power 1", "shutdown"] * 2, worker.bmc.orders()


def a_rollout_wakes_the_worker_and_lets_it_go(rack):
    cluster, worker = rack.cluster, rack.worker
    rack.wait(lambda: cluster.list("Pod", "default", "app=agent")[0]["spec"]["nodeName"])
    rack.say("$ kubectl rollout restart daemonset/agent")
    cluster.kubectl("rollout", "restart", "daemonset/agent")
    rack.wait(worker.is_powered)
    rack.wait(lambda: "rollout of DaemonSet default/agent" in str(cluster.events(WORKER)))

    patience = f"--timeout={rack.patience_seconds() + rack.boot_seconds}s"
    rolled_out = cluster.kubectl("rollout", "status", "daemonset/agent", patience)
    rack.say(rolled_out.stdout.splitlines()[-1])
    _await_clean_shutdown(rack)
    consistently(lambda: not worker.is_powered(), seconds=20)


def deleting_the_envelope_wakes_the_worker(rack):
    rack.cluster.delete("PowerEnvelope", "site")
    rack.wait(lambda: _is_in_service(rack))
    rack.wait(lambda: _runs_on(rack, "agent") == [WORKER])


def _await_clean_shutdown(rack):
    worker = rack.worker
    rack.wait(lambda: worker.bmc.orders()[-1] == "shutdown")
    began = time.time()
    rack.wait(lambda: not worker.is_powered())
    assert worker.clean_shutdowns() == worker.bmc.orders().count("shutdown")
    rack.say(f"Its kernel powered it down {time.time() - began:.0f} s after the soft shutdown")
    rack.wait(lambda: rack.prometheus.value('wattshed_nodes{envelope="site",state="off"}') == 1)


def _deployment(name, **spec):
    spec |= {"schedulerName": "default-scheduler", "terminationGracePeriodSeconds": 300}
    deployment = manifests.deployment(name, "50m", **spec)
    return workloads.running(workloads.UNTIL_TERMINATED, deployment)


def _runs_on(rack, app):
    pods = rack.cluster.list("Pod", "default", f"app={app}")
    return [pod["spec"]["nodeName"] for pod in pods if pod["status"]["phase"] == "Running"]


def _is_in_service(rack):
    return rack.cluster.is_ready(WORKER) and not rack.cluster.node(WORKER)["spec"].get("taints")
