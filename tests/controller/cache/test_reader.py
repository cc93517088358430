import json
import math

import pytest

from controller.cache.pod.notes import GATE, Original, Progress, Ungated
from policies.model.pod import Control
from tests.controller.cache.objects import CREATED, container, job, pod, reader_of, seen, stored
from tests.support import manifests, storage

KEY = "default/p"
FOREIGN = {"schedulerName": "default-scheduler"}
UNSCHEDULABLE = {
    "conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]
}
AUTOSCALER = "cluster-autoscaler.kubernetes.io/"
SCRATCH = [{"name": "scratch", "emptyDir": {}}]


def named(kind, **more):
    return {"kind": kind, "metadata": {"name": "web", "namespace": "default"}, **more}


def replica(name="p", **more):
    labels = {"app": "web", "pod-template-hash": "abc"}
    return pod(name, owner="ReplicaSet/web-abc", labels=labels, **more)


def test_an_init_container_runs_beside_the_sidecars_that_precede_it():
    early, late = (container(name, "1", restartPolicy="Always") for name in ("early", "late"))
    raw = pod(initContainers=[early, container("setup", "4"), late], overhead={"cpu": "250m"})
    assert seen(raw)[0].cpu == 1 + 4 + 0.25


@pytest.mark.parametrize(
    ("spec", "running", "stuck", "counted"),
    [("1", "2", None, 2), ("3", "2", "Deferred", 3), ("99", "2", "Infeasible", 2)],
)
def test_a_resize_in_progress_holds_the_larger_size(spec, running, stuck, counted):
    status = {"containerStatuses": [{"name": "main", "resources": {"requests": {"cpu": running}}}]}
    if stuck:
        status["conditions"] = [{"type": "PodResizePending", "status": "True", "reason": stuck}]
    assert seen(pod(cpu=spec, nodeName="n", status=status))[0].cpu_request == counted


@pytest.mark.parametrize(
    ("raw", "control"),
    [
        (pod(), Control.BIND),
        (pod(schedulingGates=[{"name": GATE}], **FOREIGN), Control.GATE),
        (pod(nodeName="n", **FOREIGN), Control.NONE),
        (pod(status=UNSCHEDULABLE, **FOREIGN), Control.NONE),
        (pod(status={"nominatedNodeName": "n"}, **FOREIGN), Control.NONE),
        (pod(**FOREIGN), None),
        (pod(status=UNSCHEDULABLE, owner="DaemonSet/d", **FOREIGN), None),
        (pod(schedulingGates=[{"name": "kueue.x-k8s.io/admission"}]), None),
        (pod(schedulingGates=[{"name": GATE}, {"name": "example.com/x"}], **FOREIGN), None),
        (pod(nodeName="n", status={"phase": "Succeeded"}), None),
    ],
)
def test_the_cluster_holds_pods_that_take_room_or_are_wattsheds_to_help(raw, control):
    read, _ = seen(raw)
    assert (read and read.control) == control


def ungated(at=CREATED, *others):
    ((kind, message),) = Ungated(at=at, node="n").written().items()
    return {"conditions": [{"type": kind, "message": message}, *others]}


def test_an_ungated_pod_keeps_its_room_for_a_minute():
    reader = reader_of(pod(status=ungated(), **FOREIGN), clock=lambda: CREATED + 1)
    assert reader.pod(KEY).node == "n"
    assert reader.expire(CREATED + 59).pods == set()
    assert reader.expire(CREATED + 60).pods == {KEY}
    assert reader.pod(KEY) is None


def test_a_note_from_the_future_holds_no_room():
    assert seen(pod(status=ungated(CREATED + 1e6), **FOREIGN), clock=lambda: CREATED)[0] is None


def test_a_pod_that_annotates_itself_as_ungated_holds_no_room():
    note = Ungated(at=CREATED, node="n").written()
    assert seen(pod(annotations=note, **FOREIGN), clock=lambda: CREATED)[0] is None


def test_a_bound_pod_that_an_earlier_release_ungated_is_still_managed():
    note = Ungated(at=CREATED, node="n").written()
    read, _ = seen(pod(annotations=note, wattshed={"min-cpu": "250m"}, nodeName="m", **FOREIGN))
    assert (read.node, read.control, read.min_cpu) == ("m", Control.GATE, 0.25)


def test_an_ungated_pod_that_its_scheduler_turns_away_can_wake_a_node():
    status = ungated(CREATED, *UNSCHEDULABLE["conditions"])
    read, _ = seen(pod(status=status, **FOREIGN), clock=lambda: CREATED)
    assert (read.node, read.control) == (None, Control.NONE)


def noted(texts):
    typed = ({"type": f"wattshed.dev/{name}", "message": text} for name, text in texts.items())
    return {"conditions": list(typed)}


def test_an_owner_cannot_claim_a_size_or_progress_by_writing_the_notes_as_annotations():
    size = Original(containers={"main": (4_096_000, None)}, no_limit=0, sizes=("1000/-", ""))
    progress = Progress(seconds=86_400, at=CREATED, pod="uid-p")
    assert seen(pod(annotations=size.written() | progress.written()))[0] == seen(pod())[0]


@pytest.mark.parametrize(
    ("seconds", "by", "done"),
    [(86_400, "an-earlier-pod", 101), (86_400, "uid-p", 101), (70, "uid-p", 40)],
)
def test_earlier_pods_cannot_have_worked_longer_than_their_job_has_lived(seconds, by, done):
    note = Progress(seconds=seconds, at=CREATED + 130, pod=by).written()
    read, _ = seen(pod(owner="Job/j", at=CREATED + 100, nodeName="n"), job(annotations=note))
    assert read.work_done(CREATED + 110) == done + 10


@pytest.mark.parametrize(("seconds", "at", "done"), [(10, -90_000, 110), (90_000, 40, 160)])
def test_a_note_from_a_clock_that_was_a_day_out_adds_no_day_of_work(seconds, at, done):
    note = Progress(seconds=seconds, at=CREATED + at, pod="uid-p").written()[Progress.key]
    read, _ = seen(pod(status=noted({"progress": note}), nodeName="n"))
    assert read.work_done(CREATED + 100) == done


@pytest.mark.parametrize("text", ["", "[]", '{"v": 2}', '{"seconds": NaN}', "[" * 8000])
def test_a_note_that_was_tampered_with_counts_as_absent(text):
    notes = dict.fromkeys(("original-cpu", "progress", "ungated"), text)
    assert seen(pod(wattshed=notes, status=noted(notes))) == seen(pod())


def test_notes_of_the_first_version_are_read():
    original = {"containers": {"main": [2000, None]}, "no_limit": 8000, "sizes": ["", "500/500"]}
    progress = {"seconds": 30, "at": CREATED, "pod": "uid-p"}
    notes = {"original-cpu": original, "progress": progress}
    written = {name: json.dumps({"v": 1} | note) for name, note in notes.items()}
    read, _ = seen(pod(cpu="500m", limits={"cpu": "500m"}, status=noted(written), nodeName="n"))
    assert (read.cpu, read.declared_limit, read.cpu_request, read.cpu_limit) == (
        2,
        math.inf,
        0.5,
        0.5,
    )
    assert read.work_done(CREATED + 40) == 30 + 40 / 4


@pytest.mark.parametrize(
    ("spec", "suffix", "index", "carried"),
    [
        ({}, "", None, 50),
        ({"completions": 3}, "", None, 0),
        ({}, "-1", "1", 50),
        ({}, "-1", "2", 0),
    ],
)
def test_progress_passes_only_to_the_pod_that_takes_up_the_same_work(spec, suffix, index, carried):
    note = Progress(seconds=50, at=CREATED, pod="an-earlier-pod").written(suffix)
    annotations = {"batch.kubernetes.io/job-completion-index": index} if index else {}
    read, _ = seen(
        pod(owner="Job/j", at=CREATED + 60, annotations=annotations), job(annotations=note, **spec)
    )
    assert read.work_seconds == carried


@pytest.mark.parametrize(
    ("raw", "reason"),
    [
        (replica(), None),
        (pod(), "has no controller to replace it"),
        (pod(annotations={AUTOSCALER + "safe-to-evict": "true"}, volumes=SCRATCH), None),
        (replica(volumes=SCRATCH), "has local storage"),
        (replica(volumes=[{"name": "v", "hostPath": {"path": "/v"}}]), "has local storage"),
        (replica(volumes=[{"name": "v", "emptyDir": {"medium": "Memory"}}]), None),
        (
            replica(
                volumes=SCRATCH, annotations={AUTOSCALER + "safe-to-evict-local-volumes": "scratch"}
            ),
            None,
        ),
        (
            replica(annotations={AUTOSCALER + "safe-to-evict": "false"}),
            "is annotated safe-to-evict: false",
        ),
        (
            replica(annotations={"karpenter.sh/do-not-disrupt": "true"}),
            "is annotated karpenter.sh/do-not-disrupt",
        ),
        (
            pod(owner="Job/j", wattshed={"class": "service"}),
            "belongs to a Job that would count an eviction as a failure",
        ),
    ],
)
def test_what_pins_a_pod(raw, reason):
    assert seen(raw)[0].pinned == reason


def test_daemon_and_mirror_pods_belong_to_their_nodes():
    mirror = pod(nodeName="n", annotations={"kubernetes.io/config.mirror": "x"})
    daemon = pod(nodeName="n", owner="DaemonSet/d")
    assert [seen(raw)[0].daemon for raw in (mirror, daemon, replica())] == [True, True, False]


def test_a_budgets_count_changes_without_any_pod_being_read_again():
    reader = reader_of(replica())
    budget = named("PodDisruptionBudget", spec={"selector": {"matchLabels": {"app": "web"}}})
    assert reader.put(budget["kind"], budget).pods == {KEY}
    assert reader.pod(KEY).budgets == ("default/web",)
    assert not reader.put(budget["kind"], budget | {"status": {"disruptionsAllowed": 2}}).pods
    assert reader.disruptions_allowed == {"default/web": 2}
    assert reader.remove(budget["kind"], "default/web").pods == {KEY}
    assert (reader.pod(KEY).budgets, reader.disruptions_allowed) == ((), {})


TARGET = {"kind": "Deployment", "name": "web"}


def horizontal(resource, **target):
    metric = {"type": "Resource", "resource": {"name": resource, "target": target}}
    return named("HorizontalPodAutoscaler", spec={"scaleTargetRef": TARGET, "metrics": [metric]})


def vertical(mode):
    spec = {"targetRef": TARGET, "updatePolicy": {"updateMode": mode}}
    return named("VerticalPodAutoscaler", spec=spec)


@pytest.mark.parametrize(
    ("autoscaler", "keeps"),
    [
        (horizontal("cpu", averageUtilization=70), True),
        (horizontal("cpu", averageValue="1"), False),
        (horizontal("memory", averageUtilization=70), False),
        (vertical("Recreate"), True),
        (vertical("Off"), False),
    ],
)
def test_a_pod_keeps_its_request_while_an_autoscaler_reads_it(autoscaler, keeps):
    reader = reader_of(replica(), autoscaler)
    assert (reader.pod(KEY).workload, reader.pod(KEY).keeps_request) == ("web", keeps)
    reader.remove(autoscaler["kind"], "default/web")
    assert not reader.pod(KEY).keeps_request


def test_a_pod_follows_its_claim_to_the_volume():
    reader = reader_of(pod(volumes=storage.mounts("data")))
    assert reader.pod(KEY).constraints.unsupported == "its claim default/data does not exist"
    claim = stored(storage.claim("data", volumeName="disk"))
    claim["metadata"]["annotations"] = {"pv.kubernetes.io/bind-completed": "yes"}
    assert reader.put(claim["kind"], claim).pods == {KEY}
    assert reader.put("PersistentVolume", storage.volume("disk")).pods == {KEY}
    assert reader.pod(KEY).constraints.unsupported is None
    reader.remove("Pod", KEY)
    assert not reader.remove("PersistentVolume", "disk").pods


def test_a_namespace_that_gains_a_label_joins_the_scope_of_a_rule():
    term = {
        "labelSelector": {},
        "topologyKey": "z",
        "namespaceSelector": {"matchLabels": {"a": "b"}},
    }
    rule = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    reader = reader_of(pod(affinity=rule))
    assert reader.put("Namespace", manifests.namespace("blue", {"a": "b"})).pods == {KEY}
    assert reader.pod(KEY).constraints.anti_affinity[0].pods.namespaces == {"blue"}


def test_only_pods_that_wattshed_binds_are_stopped_by_resource_claims():
    claims = {"resourceClaims": [{"name": "gpu", "resourceClaimName": "gpu"}]}
    assert GATE in seen(pod(**claims))[0].constraints.unsupported
    gated, _ = seen(pod(schedulingGates=[{"name": GATE}], **claims, **FOREIGN))
    assert gated.constraints.unsupported is None


def test_replicas_share_their_values():
    reader = reader_of(*(replica(name, nodeSelector={"a": "b"}) for name in "pq"))
    first, second = reader.pod("default/p"), reader.pod("default/q")
    assert first.constraints is second.constraints and first.labels is second.labels
