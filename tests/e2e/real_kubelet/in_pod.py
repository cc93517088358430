"""The scenes that need only the operator's pods and the kubelet on this machine."""

import os
import re
import time

import yaml

from tests.e2e.real_kubelet import node, workloads
from tests.e2e.real_kubelet.node import HEAD
from tests.support import manifests, procfs
from tests.support.cluster import OPERATOR_NAMESPACE, ROOT, condition

IDLE_WATTS = 100
MEBIBYTE = 2**20


def the_chart_is_installed_on_a_real_kubelet(rack):
    cluster = rack.cluster
    rack.control_plane.start_scheduler()
    node.start_head(rack.control_plane)
    rack.start_prometheus()
    rack.wait(lambda: cluster.is_ready(HEAD))
    role = {"node-role.kubernetes.io/control-plane": ""}
    cluster.patch("Node", HEAD, {"metadata": {"labels": role}})
    # This namespace enforces the Pod Security level `restricted`.
    cluster.add(yaml.safe_load((ROOT / "deploy/base/namespace.yaml").read_text()))

    rack.helm("install", "wattshed", "deploy")
    rack.wait(lambda: len(rack.operator_pods()) == 2)
    rack.wait(lambda: rack.prometheus.value("sum(up)") == 2)
    rack.wait(lambda: rack.prometheus.value("sum(wattshed_leader)") == 1)
    rack.say(f"Both replicas pass their probes and are scraped, and {rack.leader()} leads")
    _give_head_a_profile(cluster, watts_per_core=50)


def the_operator_runs_without_privileges(rack):
    memory = node.container_cgroup(rack.cluster.pod(rack.leader(), OPERATOR_NAMESPACE), "memory")
    pid = min(map(int, (memory / "cgroup.procs").read_text().split()))
    status = procfs.status(pid)
    assert set(status["Uid"].split()) == {"65532"}
    assert (int(status["CapEff"], 16), status["NoNewPrivs"], status["Seccomp"]) == (0, "1", "2")
    assert os.statvfs(f"/proc/{pid}/root").f_flag & os.ST_RDONLY
    limit = int((memory / "memory.limit_in_bytes").read_text()) // MEBIBYTE
    assert limit == 2048
    rack.say(
        "By the kernel's account: user 65532, no capabilities, a seccomp filter, a read-only root,"
        f" and {int(status['VmRSS'].split()[0]) // 1024} of {limit} MiB in use"
    )


def a_consenting_container_is_throttled_when_the_limit_drops(rack):
    cluster = rack.cluster
    watts_per_core = 1000  # so steep that a small container makes a difference
    _give_head_a_profile(cluster, watts_per_core)
    operator_cores = 2 * 0.2  # without telemetry, a pod counts as using its request

    def allow(cores, low, high):
        watts = round(IDLE_WATTS + (operator_cores + cores) * watts_per_core)
        cluster.apply(manifests.envelope(grid={"limitWatts": watts}))

        def in_range():
            used = node.measure_cores(cluster.pod("busy"))
            assert low < used < high, f"it uses {used:.3f} cores"
            return used

        used = rack.wait(in_range)
        rack.say(f"A limit of {watts} W leaves it {cores} cores, and the kernel counts {used:.3f}")

    # So small that the container gets all of it even on a crowded machine.
    pod = manifests.pod("busy", "150m", limits={"cpu": "150m"}, wattshed={"min-cpu": "20m"})
    cluster.add(workloads.running("while :; do :; done", pod))
    rack.wait(lambda: cluster.phase("busy") == "Running")
    allow(1, 0.13, 0.17)
    allow(0.05, 0.035, 0.055)
    rack.wait(lambda: rack.prometheus.value("wattshed_throttled_pods") == 1)
    allow(1, 0.13, 0.17)
    assert cluster.pod("busy")["status"]["containerStatuses"][0]["restartCount"] == 0
    cluster.delete("Pod", "busy", grace_seconds=1)
    cluster.delete("PowerEnvelope", "site")
    _give_head_a_profile(cluster, watts_per_core=50)


def a_held_job_outlives_every_replica(rack):
    cluster = rack.cluster
    cluster.add(manifests.envelope())
    workloads.forecast_sunrise(rack, in_seconds=900)
    workloads.submit_held_job(rack, "report", HEAD)

    old = [pod["metadata"]["name"] for pod in rack.operator_pods()]
    deleted = time.time()
    for name in old:
        cluster.delete("Pod", name, OPERATOR_NAMESPACE)
    leader = rack.wait(lambda: rack.leader() not in old and rack.leader())
    rack.say(f"Both replicas were deleted, and {leader} leads {time.time() - deleted:.0f} s later")

    sunrise = workloads.forecast_sunrise(rack, in_seconds=20)
    workloads.await_job_in_the_sun(rack, "report", HEAD, sunrise)
    cluster.delete("PowerEnvelope", "site")


def the_webhook_holds_an_unedited_job_and_fails_open(rack):
    cluster = rack.cluster
    team = {"team": "genomics"}
    cluster.patch("Namespace", "default", {"metadata": {"labels": team}})
    cluster.add(manifests.envelope())
    workloads.forecast_sunrise(rack, in_seconds=900)
    cluster.add(manifests.workload_policy(namespaces=team, defaults=workloads.TIMING))
    rack.wait(lambda: _would_gate(cluster))

    cluster.add(workloads.job("align", HEAD, schedulerName="default-scheduler"))
    held = rack.wait(lambda: condition(cluster.job_pods("align")[0], "wattshed.dev/Released"))
    assert held["reason"] == "WaitingForGreenPower"
    rack.wattshed("explain", "job/align")
    sunrise = workloads.forecast_sunrise(rack, in_seconds=20)
    workloads.await_job_in_the_sun(rack, "align", HEAD, sunrise)

    _scale_operator(rack, 0)
    assert not _would_gate(cluster)
    rack.say("With no replica running, a new pod is admitted without the gate")
    _scale_operator(rack, 2)
    rack.wait(lambda: _would_gate(cluster))
    cluster.delete("WorkloadPolicy", "policy")
    cluster.delete("PowerEnvelope", "site")


def prometheus_saw_it_all(rack):
    prometheus = rack.prometheus
    assert prometheus.query('last_over_time(ALERTS{alertstate="firing"}[1d])') == []
    for failures in ("node_failures", "action_failures", "policy_errors"):
        assert prometheus.query(f"max_over_time(wattshed_{failures}_total[1d]) > 0") == []
    scrapes = prometheus.value("sum(sum_over_time(up[1d]))")
    joules = "sum(max_over_time(wattshed_energy_joules_total{{source='{}'}}[1d]))"
    grid, sun = (prometheus.value(joules.format(each)) / 3600 for each in ("grid", "renewable"))
    assert grid > 0 and sun > 0
    rack.say(f"{scrapes:.0f} scrapes, with no alert and no failure counted")
    rack.say(f"By the profiles' invented watts: {grid:.1f} Wh from the grid, {sun:.1f} Wh of sun")


def the_chart_is_removed(rack):
    cluster = rack.cluster
    rack.wait(lambda: len(rack.operator_pods()) == 2)
    # Before, since Helm takes the permissions away while the pods are still ending.
    for name, log in rack.operator_logs().items():
        assert not re.search("Traceback|forbidden", log), f"see the log of {name}"
    rack.helm("uninstall", "wattshed")
    rack.wait(lambda: cluster.list("Pod", OPERATOR_NAMESPACE) == [])

    last = {pod["metadata"]["name"]: pod for _, pod in rack.narrator.versions("Pod", "wattshed-")}
    for name, pod in last.items():
        (container,) = pod["status"]["containerStatuses"]
        assert container["state"]["terminated"]["exitCode"] == 0, f"{name}: {container}"
    rack.say(f"Each of the {len(last)} pods ended with status 0, and none was ever restarted")


def _give_head_a_profile(cluster, watts_per_core):
    cores = int(cluster.node(HEAD)["status"]["allocatable"]["cpu"])
    curve = (IDLE_WATTS, IDLE_WATTS + cores * watts_per_core)
    selector = {"matchLabels": {"kubernetes.io/hostname": HEAD}}
    cluster.apply(manifests.profile(HEAD, curve, driver=None, nodeSelector=selector))


def _would_gate(cluster):
    """Whether the API server, through the webhook's Service, would gate a batch pod."""
    pod = manifests.pod("trial", wattshed={"class": "batch"}, schedulerName="default-scheduler")
    admitted = cluster.request("POST", f"{cluster.path('Pod')}?dryRun=All", pod)
    return "schedulingGates" in admitted["spec"]


def _scale_operator(rack, replicas):
    rack.operator_logs()
    rack.helm("upgrade", "wattshed", "deploy", f"--set=replicas={replicas}")
    rack.wait(lambda: len(rack.cluster.list("Pod", OPERATOR_NAMESPACE)) == replicas)
    rack.wait(lambda: len(rack.operator_pods()) == replicas)
