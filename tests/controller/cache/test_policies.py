import math

import pytest

from controller.cache.pod.notes import GATE, GATED_BY, Original, Ungated
from controller.status.policies import count_matches
from policies.model.pod import Control
from tests.controller.cache.objects import CREATED, job, pod, policy, reader_of, seen, space
from tests.support.manifests import timestamp

HOUR = 3600
DEFAULTS = {"due": "12h", "duration": "30m", "minCpuPercent": 25}
GATED = {"schedulingGates": [{"name": GATE}], "annotations": {GATED_BY: "policy"}}


def unedited(name="p", **more):
    return pod(name, **{"schedulerName": "default-scheduler", "owner": "Job/j", "cpu": "2"} | more)


def under(*policies, **more):
    return seen(space(), job(), *policies, unedited(**more))


def test_a_policy_gives_an_unedited_job_its_settings():
    read, problems = under(policy(defaults=DEFAULTS), **GATED)
    assert (read.due_at, read.estimate_seconds, read.min_cpu) == (CREATED + 12 * HOUR, 1800, 0.5)
    assert read.may_wait and read.control is Control.GATE and problems == ()


def test_a_pods_own_annotations_win_one_by_one():
    read, _ = under(policy(defaults=DEFAULTS), wattshed={"due": "1h", "min-cpu": "2"}, **GATED)
    assert (read.due_at, read.estimate_seconds, read.min_cpu) == (CREATED + HOUR, 1800, 2)


@pytest.mark.parametrize("not_before", ["20h", timestamp(CREATED + 20 * HOUR)])
def test_a_default_due_date_counts_from_the_pods_own_release(not_before):
    read, _ = under(policy(defaults=DEFAULTS), wattshed={"not-before": not_before}, **GATED)
    assert (read.not_before, read.due_at) == (CREATED + 20 * HOUR, CREATED + 32 * HOUR)


def test_a_job_that_is_older_than_the_policy_is_not_made_late_by_it():
    read, _ = under(policy(defaults=DEFAULTS, at=CREATED + 50 * HOUR), nodeName="a")
    assert read.due_at == CREATED + 62 * HOUR


def test_a_running_service_may_be_sized_and_is_told_nothing_about_a_due_date():
    read, problems = under(policy(defaults=DEFAULTS), owner="ReplicaSet/r", nodeName="a")
    assert (read.least_cpu, read.due_at, read.estimate_seconds, problems) == (0.5, None, None, ())


def test_a_pod_that_requests_no_cpu_has_no_floor_to_take_a_share_of():
    assert under(policy(defaults=DEFAULTS), cpu=None, nodeName="a")[0].min_cpu is None


def test_more_terms_come_first_then_the_name_and_the_first_gives_every_default():
    tier = {"tier": "nightly"}
    wide, narrow = policy("a", defaults=DEFAULTS), policy("c", pods=tier, defaults={"due": "1h"})
    same = policy("b", namespaces={"team": "genomics"}, defaults={"due": "2h"})
    read, _ = under(wide, narrow, labels=tier, nodeName="a")
    assert (read.due_at, read.min_cpu) == (CREATED + HOUR, None)
    assert under(wide, narrow, same, labels=tier, nodeName="a")[0].due_at == CREATED + 2 * HOUR


def test_a_label_that_a_tenant_chooses_does_not_escape_allow_over_limit():
    strict, lax = policy("strict", allowOverLimit=False), policy("lax", pods={"tier": "x"})
    assert not under(strict, lax, labels={"tier": "x"}, **GATED)[0].allow_over_limit
    assert under(lax, labels={"tier": "x"}, **GATED)[0].allow_over_limit


@pytest.mark.parametrize(
    ("spec", "fault"),
    [
        ({"defaults": {"due": "0"}}, "spec.defaults.due: must be above zero"),
        ({"defaults": {"duration": "91d"}}, "at most 90 days"),
        ({"pods": {"my tier": "x"}}, "spec.podSelector: 'my tier' is not a valid label key"),
        ({"namespaces": {"team": "a,b"}}, "'a,b' is not a valid label value"),
    ],
)
def test_a_malformed_policy_names_its_fault_and_selects_nothing(spec, fault):
    reader = reader_of(space(), job(), policy(**spec), unedited(nodeName="a"))
    assert fault in reader.related.selection.policies[0].problem
    assert reader.pod("default/p").control is Control.NONE


def test_only_pods_of_the_namespaces_concerned_are_described_again():
    other = unedited("q", namespace="other", nodeName="a")
    reader = reader_of(space(), space("other", team="physics"), unedited(nodeName="a"), other)
    genomics = policy(namespaces={"team": "genomics"}, defaults=DEFAULTS)
    assert reader.put("WorkloadPolicy", genomics).pods == {"default/p"}
    assert reader.put("WorkloadPolicy", genomics | {"status": {"pods": 1}}).pods == set()
    assert reader.put("Namespace", space("other")).pods == {"other/q"}
    assert reader.pod("other/q").min_cpu == 0.5
    assert reader.remove("WorkloadPolicy", "policy").pods == {"default/p", "other/q"}


def test_without_its_policy_a_pod_is_left_alone_once_it_has_its_cpu_back():
    original = Original(containers={"main": (2000, None)}, no_limit=4000, sizes=("2000/-", "500/-"))
    notes = original.written() | Ungated(at=CREATED).written()
    status = {"conditions": [{"type": k, "status": "True", "message": v} for k, v in notes.items()]}
    running = {"nodeName": "a", "status": status, "annotations": {GATED_BY: "policy"}}
    lowered, _ = under(cpu="500m", **running)
    assert (lowered.control, lowered.min_cpu, lowered.cpu) == (Control.GATE, None, 2)
    restored, _ = under(**running)
    assert (restored.control, restored.cpu_limit) == (Control.NONE, math.inf)


def test_a_gate_that_the_owner_wrote_outlasts_the_policy_and_the_webhooks_does_not():
    assert under(schedulingGates=[{"name": GATE}])[0].control is Control.GATE
    assert under(**GATED)[0] is None


def test_a_policy_counts_its_own_pods_and_those_that_it_loses():
    tier = {"tier": "nightly"}
    reader = reader_of(
        *(space(name) for name in ("default", "other", "kube-system")),
        policy("wide"),
        policy("narrow", pods=tier),
        unedited("held", labels=tier, **GATED),
        unedited("running", nodeName="a"),
        unedited("done", nodeName="a", status={"phase": "Succeeded"}),
        unedited("daemon", nodeName="a", owner="DaemonSet/d"),
        unedited("dns", nodeName="a", namespace="kube-system"),
    )
    related = reader.related
    found = count_matches(related.selection, related.namespaces, reader.records.values())
    wide, narrow = found["wide"], found["narrow"]
    assert (wide.namespaces, wide.pods, wide.held, wide.lost_to) == (2, 1, 0, {"narrow": 1})
    assert (narrow.pods, narrow.held, narrow.lost_to) == (1, 1, {})
