"""What a pod takes from the workload that it is a part of: its Job, CronJob, group or queue."""

from datetime import datetime

import pytest

from controller.cache.kinds import NATIVE_GROUPS, PLUGIN_GROUPS, VOLCANO_GROUPS
from controller.cache.related.schedules import next_run
from policies.model.pod import Control, Gang, PodClass
from tests.controller.cache.objects import CREATED, job, pod, reader_of, seen, stored
from tests.support import kueue
from tests.support.manifests import timestamp

HOUR = 3600


def ours(**annotations):
    return {f"wattshed.dev/{key.replace('_', '-')}": text for key, text in annotations.items()}


def run_of(schedule="0 * * * *", policy="Replace", on_cron_job=None, on_job=None, **job_spec):
    """A CronJob and the Job of its run at CREATED, which is 08:00 UTC."""
    spec = {"schedule": schedule, "concurrencyPolicy": policy}
    metadata = {"name": "c", "namespace": "default", "annotations": on_cron_job}
    run = job(annotations=on_job, **job_spec)
    run["metadata"]["ownerReferences"] = [{"kind": "CronJob", "name": "c", "controller": True}]
    return stored({"kind": "CronJob", "metadata": metadata, "spec": spec}), run


@pytest.mark.parametrize(("succeeded", "waves"), [(0, 7), (3, 7), (4, 6), (27, 1), (28, 0)])
def test_a_pod_leaves_time_for_the_later_waves_of_its_job(succeeded, waves):
    wide = job(completions=32, parallelism=4, status={"succeeded": succeeded})
    read, _ = seen(pod(owner="Job/j", wattshed={"due": "200s", "duration": "15s"}), wide)
    assert read.runs_after == (28 - succeeded) / 4
    assert read.final_due_at == CREATED + 200
    assert read.due_at == pytest.approx(CREATED + 200 - waves * (16.5 + 5))


def test_waves_of_no_declared_length_share_the_time_equally():
    wide = job(completions=8, parallelism=2)
    assert seen(pod(owner="Job/j", wattshed={"due": "8h"}), wide)[0].due_at == CREATED + 2 * HOUR


def test_a_job_that_could_never_end_in_time_is_simply_out_of_time():
    endless = job(completions=2**31 - 1, parallelism=1)
    read, _ = seen(pod(owner="Job/j", wattshed={"due": "1h", "duration": "90d"}), endless)
    assert read.due_at == CREATED


def test_a_wide_job_changes_its_pods_a_few_times_a_wave_and_never_those_that_ended():
    done = pod("done", owner="Job/j", status={"phase": "Succeeded"})
    reader = reader_of(pod(owner="Job/j"), done, job(completions=100_000, parallelism=2000))
    changes = [
        reader.put("Job", job(completions=100_000, parallelism=2000, status={"succeeded": n})).pods
        for n in range(1, 2001, 10)
    ]
    assert [each for each in changes if each] == [{"default/p"}] * 15


def test_a_deadline_that_kills_leaves_room_for_an_overrun():
    read, _ = seen(pod(owner="Job/j", wattshed={"duration": "1h"}), job(activeDeadlineSeconds=9000))
    assert (read.final_due_at, read.due_at) == (CREATED + 9000, CREATED + 9000 - 1800 - 5)


@pytest.mark.parametrize(
    ("policy", "end"), [("Replace", HOUR - 305), ("Forbid", HOUR - 305), ("Allow", 12 * HOUR)]
)
def test_a_run_ends_before_its_cron_job_would_lose_it_or_the_next(policy, end):
    held = pod(owner="Job/j", wattshed={"due": "12h", "duration": "10m"})
    read, _ = seen(held, *run_of(policy=policy))
    assert (read.due_at, read.final_due_at) == (CREATED + end, CREATED + 12 * HOUR)


def test_a_cron_job_gives_no_due_date_to_a_run_that_has_none():
    assert seen(pod(owner="Job/j"), *run_of())[0].due_at is None


def test_a_not_before_that_would_lose_the_run_is_reported_and_holds_nothing():
    held = pod(owner="Job/j", wattshed={"not-before": "55m", "duration": "10m"})
    read, (problem,) = seen(held, *run_of())
    assert read.not_before == 0
    assert "CronJob's next run" in problem


@pytest.mark.parametrize(
    ("schedule", "zone", "after", "expected"),
    [
        ("*/15 * * * *", None, "2027-01-15T08:00Z", "2027-01-15T08:15Z"),
        ("@daily", None, "2027-01-15T00:00Z", "2027-01-16T00:00Z"),
        ("@every 1h30m", None, "2027-01-15T08:00Z", "2027-01-15T09:30Z"),
        ("0 9 ? * mon-fri", "Europe/Oslo", "2027-01-15T08:00Z", "2027-01-18T08:00Z"),
        ("CRON_TZ=Europe/Oslo 0 9 * * *", None, "2027-03-27T08:00Z", "2027-03-28T07:00Z"),
        # The 1st, 11th and so on, or a Monday.
        ("0 0 */10 * 1", "UTC", "2027-01-15T00:00Z", "2027-01-18T00:00Z"),
        # It ran at midnight UTC, so the cluster's zone is another: the shortest period counts.
        ("0 2,3 * * *", None, "2027-01-15T00:00Z", "2027-01-15T01:00Z"),
        ("0 0 30 2 *", None, "2027-01-15T00:00Z", "2027-01-15T00:00Z"),
        ("0 0 * * *", "../Nowhere", "2027-01-15T00:00Z", "2027-01-15T00:00Z"),
    ],
)
def test_the_next_run_of_a_schedule(schedule, zone, after, expected):
    after, expected = (datetime.fromisoformat(each).timestamp() for each in (after, expected))
    assert next_run(schedule, zone, after) == expected


@pytest.mark.parametrize("noticed", [False, True])
def test_a_resumed_job_counts_from_its_release(noticed):
    """Its pods appear before its status shows that it has been resumed."""
    resumed_at = CREATED + 24 * HOUR
    status = {"conditions": [{"type": "Suspended", "status": str(not noticed)}]}
    status |= {"startTime": timestamp(resumed_at)} if noticed else {}
    held = pod(owner="Job/j", at=resumed_at, wattshed={"due": "2h"})
    read, _ = seen(held, job(activeDeadlineSeconds=3 * HOUR, status=status))
    assert read.due_at == resumed_at + 2 * HOUR


def test_the_pods_annotations_win_then_its_jobs_then_its_cron_jobs():
    on_cron_job = ours(due="9h", duration="9m", min_cpu="250m")
    owners = run_of(policy="Allow", on_cron_job=on_cron_job, on_job=ours(due="2h", duration="2m"))
    read, problems = seen(pod(owner="Job/j", wattshed={"due": "1h"}), *owners)
    assert (read.due_at, read.estimate_seconds, read.min_cpu) == (CREATED + HOUR, 120, 0.25)
    assert problems == ()


def test_run_now_on_a_job_frees_its_present_and_later_pods():
    held = {"owner": "Job/j", "wattshed": {"due": "9h"}}
    reader = reader_of(job(completions=8, parallelism=1), pod(**held))
    assert reader.pod("default/p").may_wait
    freed = job(annotations=ours(run_now="true"), completions=8, parallelism=1)
    assert reader.put("Job", freed).pods == {"default/p"}
    reader.put("Pod", pod("later", **held))
    assert reader.pod("default/p").run_now
    assert reader.pod("default/later").run_now


def test_a_mistake_on_the_job_is_reported():
    _, (problem,) = seen(pod(owner="Job/j"), job(annotations=ours(due="8")))
    assert '"8" is not a duration' in problem


def test_a_new_pod_waits_a_moment_for_its_job_to_be_seen():
    reader = reader_of(pod(owner="Job/j"), pod("q", owner="Job/other"), clock=lambda: CREATED + 1)
    assert reader.pod("default/p") is reader.pod("default/q") is None
    reader.put("Job", job(annotations=ours(gang="true"), parallelism=4))
    assert reader.pod("default/p").gang == Gang("default/Job/j", 4)
    assert "default/q" in reader.expire(CREATED + 3).pods
    assert reader.pod("default/q") is not None


@pytest.mark.parametrize(
    ("mark", "kind", "spec"),
    [
        ({"labels": {"scheduling.x-k8s.io/pod-group": "g"}}, PLUGIN_GROUPS, {"minMember": 3}),
        ({"annotations": {"scheduling.k8s.io/group-name": "g"}}, VOLCANO_GROUPS, {"minMember": 3}),
        (
            {"schedulingGroup": {"podGroupName": "g"}},
            NATIVE_GROUPS,
            {"schedulingPolicy": {"gang": {"minCount": 3}}},
        ),
    ],
)
def test_a_pod_group_gives_its_size(mark, kind, spec):
    reader, metadata = reader_of(pod(**mark)), {"name": "g", "namespace": "default"}
    assert not reader.pod("default/p").gang.counted
    assert reader.put(kind.kind, {"metadata": metadata, "spec": spec}).pods == {"default/p"}
    assert reader.pod("default/p").gang[1:] == (3, True, False)
    reader.put(kind.kind, {"metadata": metadata, "spec": {}})
    assert reader.pod("default/p").gang is None


@pytest.mark.parametrize(
    "label", ["jobset.sigs.k8s.io/jobset-name", "training.kubeflow.org/job-name", "ray.io/cluster"]
)
def test_the_pods_of_a_training_job_are_one_gang_unless_they_say_otherwise(label):
    marked = {"labels": {label: "train"}}
    reader = reader_of(
        job(parallelism=4),
        pod("worker", owner="Job/j", **marked),
        pod("leader", owner="Other/x", **marked),
        pod("alone", wattshed={"gang": "false"}, **marked),
        pod("elsewhere", namespace="team", **marked),
    )
    worker, leader, alone, elsewhere = (reader.pod(key).gang for key in reader.records)
    assert worker.name == leader.name != elsewhere.name
    assert (worker.size, worker.counted, alone) == (4, False, None)


def test_a_training_job_that_has_not_opted_in_is_woken_for_pod_by_pod_but_never_drained_in_part():
    other = {"labels": {"ray.io/cluster": "train"}, "schedulerName": "default-scheduler"}
    reader = reader_of(pod("waiting", **other), pod("running", nodeName="a", **other))
    assert reader.describe("default/waiting").gang is None
    assert reader.describe("default/running").gang is not None


def test_a_gang_needs_fewer_pods_once_some_have_succeeded():
    owner = job(
        annotations=ours(gang="true"), completions=4, parallelism=4, status={"succeeded": 3}
    )
    assert seen(pod(owner="Job/j"), owner)[0].gang.size == 1


def queued(*more, **options):
    workload = stored(kueue.workload("w", **options), **kueue.reserved("w", **options))
    return reader_of(workload, stored(kueue.check()), *more, clock=lambda: CREATED + 60)


def test_a_kueue_workload_is_a_gang_of_the_pods_that_it_will_become():
    flavor = stored(kueue.flavor({"nodeLabels": {"pool": "batch"}}))
    reader = queued(flavor, count=2, cpu=None, limits={"cpu": "3"}, wattshed={"due": "8h"})
    first, second = map(reader.pod, reader.records)
    assert first.gang == second.gang == Gang("default/Kueue/w", 2)
    assert (first.cpu, first.due_at, first.control) == (3, CREATED + 8 * HOUR, Control.GATE)
    assert first.pod_class is PodClass.BATCH
    assert "pool" in repr(first.constraints)


@pytest.mark.parametrize("states", [{"wattshed": "Ready"}, {"wattshed": "Pending", "x": "Pending"}])
def test_a_workload_that_is_not_waiting_for_wattshed_alone_is_left_out(states):
    assert queued(states=states).records == {}


def test_a_workload_that_is_too_large_to_plan_is_to_be_let_through():
    reader = queued(count=5000)
    assert reader.records == {}
    assert "5,000 pods" in reader.kueue.unplannable["default/w"][1]


@pytest.mark.parametrize("pod_appears", [True, False])
def test_an_admitted_workload_keeps_its_room_until_its_pods_appear(pod_appears):
    reader = queued()
    status = kueue.reserved("w", states={"wattshed": "Ready"})
    assert not reader.put("Workload", stored(kueue.workload("w"), **status)).pods
    if pod_appears:
        note = {"admitted": f'{{"workload":"w","at":{CREATED}}}', "due": "8h"}
        changed = reader.put("Pod", pod(owner="Job/j", at=CREATED + HOUR, wattshed=note))
        real = reader.pod("default/p")
        assert (real.may_wait, real.due_at) == (False, CREATED + 8 * HOUR)
    else:
        changed = reader.expire(CREATED + 90)
    assert "default/w:main-0" in changed.pods
    assert reader.pod("default/w:main-0") is None
