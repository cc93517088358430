"""Jobs, CronJobs, gangs and Kueue's Workloads, through the operator and the real API server."""

import json
import time

from controller.cache.pod.notes import GATE
from tests.support import kueue, manifests
from tests.support.cluster import condition
from tests.support.commands import Commands, follow_advice
from tests.support.waiting import consistently, eventually

GATED = {"schedulerName": "default-scheduler", "schedulingGates": [{"name": GATE}]}
PAUSABLE = {"rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}]}


def dark_until(seconds):
    now = time.time()
    return [(now - 60, 0), (now + seconds, 2000), (now + 7200, 2000)]


def annotated(manifest, **annotations):
    manifest["metadata"]["annotations"] = {f"wattshed.dev/{k}": v for k, v in annotations.items()}
    return manifest


def reasons(cluster, name):
    return {event["reason"] for event in cluster.events(name)}


def explained(cluster, target):
    return Commands(cluster.kubeconfig).json("explain", target)


def test_a_job_is_planned_to_its_last_wave_and_freed_as_a_whole(cluster, kubelets, operator):
    """The sun comes after every due date but one, so each job is held as long as it dares."""
    cluster.add(manifests.node("a", 16), manifests.profile())
    cluster.add(manifests.envelope(points=dark_until(3000)))
    eventually(lambda: cluster.get("PowerEnvelope", "site")["status"]["observedGeneration"])
    short, waves = {"truth": {"duration": "1s"}}, {"completions": 6, "parallelism": 2}
    hourly = manifests.job("hourly", **short)
    schedule = {"schedule": "@every 100s", "concurrencyPolicy": "Forbid"}
    hourly |= {"kind": "CronJob", "spec": schedule | {"jobTemplate": {"spec": hourly["spec"]}}}
    cluster.add(
        annotated(manifests.job("later", job_spec=waves, **short), due="2h", duration="1s"),
        annotated(
            manifests.job("fatal", job_spec=waves | {"activeDeadlineSeconds": 45}, **short),
            duration="5s",
        ),
        annotated(
            manifests.job("paused", job_spec={"suspend": True}, **short), due="2h", duration="1s"
        ),
        annotated(hourly, due="2h", duration="70s"),
    )
    cluster.kubectl("create", "job", "run", "--from=cronjob/hourly")

    eventually(lambda: "WaitingForGreenPower" in reasons(cluster, "later"))
    assert "WaitingForGreenPower" in cluster.kubectl("describe", "job", "later").stdout
    eventually(lambda: explained(cluster, "job/later")["state"] == "WaitingForGreenPower")
    told = explained(cluster, "job/later")
    assert "2 more waves" in told["facts"]["Job"]
    assert explained(cluster, "job/paused")["state"] == "Suspended"
    follow_advice(cluster, told, "job/later")
    for name in ("later", "fatal", "run"):
        eventually(lambda name=name: condition(cluster.get("Job", name), "Complete"))
    assert len(kubelets.runs("later")) == len(kubelets.runs("fatal")) == 6
    assert "Traceback" not in operator.log() and "forbidden" not in operator.log()


def test_gangs_start_pause_and_resume_whole_and_others_are_told_of_the_limit(
    cluster, kubelets, kube_scheduler, operator
):
    """A node draws 100 W idle and a pod 50 W more."""

    def limit(watts):
        cluster.patch("PowerEnvelope", "site", {"spec": {"grid": {"limitWatts": watts}}})

    def gang(name, **more):
        spec = {"completions": 4, "parallelism": 4, "podFailurePolicy": PAUSABLE}
        made = manifests.job(name, 2, job_spec=spec, **more)
        return annotated(made, gang="true", interruptible="true")

    def phases(name):
        return sorted(pod["status"]["phase"] for pod in cluster.job_pods(name))

    cluster.add(manifests.node("a"), manifests.node("b"), manifests.profile())
    cluster.add(manifests.envelope(grid={"limitWatts": 360}, nodePower={"idleAfter": "2s"}))
    eventually(lambda: "off" in {each.state for each in kubelets.machines.values()})

    cluster.add(gang("mpi", **GATED))
    eventually(lambda: "WaitingForEnvelope" in reasons(cluster, "mpi"))
    assert "together or not at all" in explained(cluster, "job/mpi")["why"][0]
    assert all(pod["spec"]["schedulingGates"] for pod in cluster.job_pods("mpi"))
    limit(450)
    eventually(lambda: phases("mpi") == ["Running"] * 4)

    limit(290)
    eventually(lambda: sum(run.ended_at is not None for run in kubelets.runs("mpi")) == 4)
    eventually(lambda: "off" in {each.state for each in kubelets.machines.values()})
    assert len(kubelets.runs("mpi")) == 4
    cluster.kubectl("delete", "job", "mpi")

    # Nothing holds these, but only one finds a node, as there is no power to wake the other.
    two = {"schedulerName": "default-scheduler", "job_spec": {"parallelism": 2}}
    cluster.add(manifests.job("other", 4, **two))
    eventually(lambda: explained(cluster, "job/other")["state"] == "WaitingForEnvelope")
    eventually(lambda: cluster.get("PowerEnvelope", "site")["status"]["pods"]["held"] == 1)
    assert "Traceback" not in operator.log()


def test_no_pod_of_a_gang_is_bound_while_the_binding_of_one_is_refused(cluster, kubelets, operator):
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"]}
    policy = {
        "matchConstraints": {"resourceRules": [rule | {"resources": ["pods/binding"]}]},
        "validations": [{"expression": "!request.name.endsWith('-2')", "message": "not this one"}],
    }
    specs = {
        "ValidatingAdmissionPolicy": policy,
        "ValidatingAdmissionPolicyBinding": {"policyName": "no", "validationActions": ["Deny"]},
    }
    header = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": "no"}}
    cluster.add(*(header | {"kind": kind, "spec": spec} for kind, spec in specs.items()))
    try:
        cluster.add(manifests.node("a"))
        probe = {"apiVersion": "v1", "kind": "Binding", "metadata": {"name": "probe-2"}}
        probe = json.dumps(probe | {"target": {"name": "a"}})
        create = "create", "--raw", f"{cluster.path('Pod', 'probe-2')}/binding", "-f", "-"
        eventually(
            lambda: "not this one" in cluster.kubectl(*create, stdin=probe, check=False).stderr
        )
        mark = "pod-group.scheduling.sigs.k8s.io/"
        labels = {f"{mark}name": "ring", f"{mark}min-available": "3"}
        cluster.add(*(manifests.pod(f"ring-{index}", labels=labels) for index in range(2)))
        eventually(lambda: "WaitingForGang" in reasons(cluster, "ring-0"))
        cluster.add(manifests.pod("ring-2", labels=labels), manifests.pod("alone"))
        eventually(lambda: "BindFailed" in reasons(cluster, "ring-2") and cluster.node_of("alone"))
        consistently(lambda: not (cluster.node_of("ring-0") or cluster.node_of("ring-1")), 2)
    finally:
        for kind in specs:
            cluster.delete(kind, "no")
    eventually(lambda: all(cluster.node_of(f"ring-{index}") for index in range(3)))


def test_a_kueue_workload_is_admitted_at_its_time_with_its_nodes_awake(
    cluster, kubelets, start_operator
):
    def check():
        return cluster.get("Workload", "train")["status"]["admissionChecks"][0]

    def states():
        return sorted(each.state for each in kubelets.machines.values())

    definitions = kueue.definitions()
    cluster.add(*definitions)
    try:
        for kind in ("AdmissionCheck", "ResourceFlavor", "Workload"):
            eventually(
                lambda kind=kind: cluster.serves(kind) and cluster.answers(cluster.path(kind))
            )
        operator = start_operator()
        cluster.add(kueue.check(), kueue.check("other", "example.com/other"))
        cluster.add(*map(manifests.node, "abc"), manifests.profile())
        cluster.add(manifests.envelope(points=dark_until(600), nodePower={"idleAfter": "2s"}))
        eventually(lambda: condition(cluster.get("AdmissionCheck", "wattshed"), "Active"))
        assert "status" not in cluster.get("AdmissionCheck", "other")

        cluster.add(kueue.workload("train", 3, cpu=3, wattshed={"due": "1h", "duration": "1m"}))
        status = json.dumps({"status": kueue.reserved("train", 3)})
        cluster.kubectl(
            "patch", "workload/train", "--subresource=status", "--type=merge", "-p", status
        )
        eventually(lambda: "held until" in check()["message"] and states() == ["off", "off", "on"])
        assert check()["state"] == "Pending"

        forecast = {"renewable": {"forecast": manifests.forecast(dark_until(0))}}
        cluster.patch("PowerEnvelope", "site", {"spec": forecast})
        eventually(lambda: check()["state"] == "Ready")
        assert states() == ["on"] * 3
        assert "wattshed.dev/admitted" in check()["podSetUpdates"][0]["annotations"]
        eventually(lambda: {"WaitingForGreenPower", "Admitted"} <= reasons(cluster, "train"))
        assert "Traceback" not in operator.log() and "forbidden" not in operator.log()
    finally:
        for definition in definitions:
            cluster.delete("CustomResourceDefinition", definition["metadata"]["name"])
