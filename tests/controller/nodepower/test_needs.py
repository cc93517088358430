"""What makes a node needed or relied on, from objects as their owners write them. No cluster."""

import asyncio
import json
import time
from types import SimpleNamespace

import pytest

from controller.cache.nodes import read_node
from controller.kube.times import timestamp
from controller.nodepower.control import PowerControl
from controller.nodepower.record import Record
from controller.nodepower.steps.reconciler import NodeReconciler
from policies.model.cluster import Cluster
from policies.model.envelope import Envelope, NodePower
from policies.model.reasons import Why
from policies.model.snapshot import Snapshot
from tests.support import manifests
from tests.support.power import daemon_set

STATE, EXCLUDED = "wattshed.dev/power-state", "node.kubernetes.io/exclude-disruption"
WAKE = "wattshed.dev/wake"
HOUR, DAY = 3600, 86_400


def stored(raw):
    raw["metadata"] |= {"uid": "1", "resourceVersion": "1", "generation": 1}
    raw["metadata"]["creationTimestamp"] = timestamp(0)
    return raw


class Operator:
    """PowerControl over Nodes in a dictionary, looked at whenever the test says."""

    def __init__(self):
        self.raw, self.model, self.now = {}, Cluster(), time.time()
        self.enforced = True
        envelope = Envelope(None, node_power=NodePower(max_off_seconds=7 * DAY))
        self.control = PowerControl(
            self,
            None,
            SimpleNamespace(namespace="power"),
            changed=self.model.put_node,
            snapshot_of=lambda name: Snapshot(self.now, self.model, envelope),
            enforced=lambda name: self.enforced,
        )
        self.control.put_profile(stored(manifests.profile()))

    def add(self, name, step="on", age=0, labels=None, annotations=None, **record):
        self.raw[name] = stored(manifests.node(name, labels=labels, annotations=annotations))
        self.step(name, step, age, **record)

    def step(self, name, step, age=0, **record):
        raw, cordoned = self.raw[name], step != "on"
        record = Record(step=step, since=self.now - age, cordoned=cordoned, **record)
        raw["metadata"]["annotations"]["wattshed.dev/power"] = record.annotation()
        raw["spec"]["unschedulable"] = cordoned
        self.control.put_node(raw, read_node(raw))

    async def patch(self, path, body):
        metadata = self.raw[path.rpartition("/")[2]]["metadata"]
        for part in ("labels", "annotations"):
            merged = metadata[part] | body["metadata"].get(part, {})
            metadata[part] = {key: value for key, value in merged.items() if value is not None}
        return self.raw[metadata["name"]]

    def needed(self, later=0):
        """By node, the Why of its need once all that follows from the time has been written."""
        self.now += later
        for _ in range(3):
            asyncio.run(self.control.needs.look(self.now))
        return {node.name: node.needed.why for node in self.model.nodes if node.needed}

    def marks(self, name):
        labels = self.raw[name]["metadata"]["labels"]
        return {key: labels[key] for key in (STATE, EXCLUDED) if key in labels}

    def requests(self):
        return [name for name, raw in self.raw.items() if WAKE in raw["metadata"]["annotations"]]


@pytest.fixture
def operator():
    return Operator()


def asking(**request):
    return {WAKE: json.dumps({"seconds": 2 * HOUR, "askedAt": 1} | request)}


def test_nodes_that_an_earlier_release_left_are_labelled_and_policies_see_no_label(operator):
    for step in ("on", "draining", "stopping", "off", "booting", "stuck"):
        operator.add(step, step)
    operator.add("theirs", "off", labels={EXCLUDED: "true"})
    operator.needed()
    assert {name: operator.marks(name) for name in operator.raw} == {
        "on": {},
        "draining": {STATE: "draining"},
        "stopping": {STATE: "draining", EXCLUDED: "wattshed"},
        "off": {STATE: "off", EXCLUDED: "wattshed"},
        "booting": {STATE: "booting", EXCLUDED: "wattshed"},
        "stuck": {},
        "theirs": {STATE: "off", EXCLUDED: "true"},
    }
    operator.step("off", "off")
    assert "wattshed" not in str(operator.model.node("off").labels)
    for name in ("off", "theirs"):
        operator.step(name, "on")
    operator.needed()
    assert (operator.marks("off"), operator.marks("theirs")) == ({}, {EXCLUDED: "true"})


def test_a_node_is_checked_after_a_week_for_a_quarter_of_an_hour(operator):
    operator.add("a", "off", age=7 * DAY - HOUR)
    operator.add("on", age=30 * DAY)
    assert operator.needed() == {}
    assert operator.needed(later=HOUR + 1) == {"a": Why.OFF_TOO_LONG}
    operator.step("a", "off", failures=1)  # a failed boot does not earn it another week
    assert operator.needed(later=DAY) == {"a": Why.OFF_TOO_LONG}
    operator.step("a", "on")
    operator.needed()
    assert operator.needed(later=890) == {"a": Why.OFF_TOO_LONG}
    assert (operator.needed(later=11), operator.requests()) == ({}, [])


def test_batches_take_turns_from_when_a_node_is_on_and_leave_nothing_behind(operator):
    for name in "abc":
        operator.add(name, "off", annotations=asking(batch=2))
    operator.add("on", annotations=asking())
    assert operator.needed().keys() == {"a", "b", "on"}
    assert operator.needed(later=3 * HOUR).keys() == {"a", "b"}
    for name in "ab":
        operator.step(name, "on")
    assert operator.needed() == {"a": Why.WAKE_ASKED, "b": Why.WAKE_ASKED}
    assert operator.needed(later=2 * HOUR + 1).keys() == {"c"}
    assert operator.requests() == ["c"]


def test_a_request_that_was_timed_by_a_fast_clock_lasts_no_longer_for_it(operator):
    operator.add("a", annotations=asking(until=operator.now + DAY))
    assert operator.needed().keys() == {"a"}
    assert (operator.needed(later=2 * HOUR + 1), operator.requests()) == ({}, [])


def test_a_node_that_fails_to_boot_does_not_hold_up_its_batch(operator):
    operator.add("a", "off", annotations=asking(batch=1), retry_at=operator.now + HOUR)
    for name in "bc":
        operator.add(name, "off", annotations=asking(batch=1))
    assert operator.needed().keys() == {"a", "b"}


@pytest.mark.parametrize("text", ["2h", "{}", '{"seconds": -1}', '{"seconds": 1e400}'])
def test_a_request_that_cannot_be_read_asks_for_nothing(operator, text):
    operator.add("a", "off", annotations={WAKE: text})
    assert operator.needed() == {}


@pytest.mark.parametrize(
    ("lock", "holders"),
    [
        ('{"nodeID":"a","metadata":{"unschedulable":false},"created":"@","TTL":0}', {"a"}),
        ('{"maxOwners":2,"locks":[{"nodeID":"a","created":"@"},{"nodeID":"b"}]}', {"a", "b"}),
        ('{"nodeID":"a","created":"@","TTL":7200000000000}', {"a"}),
        ('{"nodeID":"a","created":"@","TTL":1800000000000}', set()),
        ('{"maxOwners":2,"locks":null}', set()),
        ('{"nodeID":"manual"}', set()),
        ("locked", set()),
    ],
)
def test_the_holder_of_kureds_lock_is_needed(operator, lock, holders):
    operator.add("a")
    operator.add("b", "off")
    kured, taken = stored(daemon_set("kured")), timestamp(operator.now - HOUR)
    lock = lock.replace("@", taken.replace("Z", ".123456789Z"))
    kured["metadata"]["annotations"] = {"weave.works/kured-node-lock": lock}
    operator.control.needs.put("DaemonSet", kured)
    assert operator.needed() == dict.fromkeys(holders, Why.HOLDS_REBOOT_LOCK)
    kured["metadata"]["annotations"] = {}
    operator.control.needs.put("DaemonSet", kured)
    assert operator.needed() == {}


def test_the_node_of_an_upgrade_job_is_needed_until_the_job_ends(operator):
    operator.add("a", "off")
    job = stored(manifests.job("apply-k3s-on-a"))
    job["metadata"]["labels"] = {"upgrade.cattle.io/node": "a", "upgrade.cattle.io/plan": "k3s"}
    operator.control.needs.put("Job", job)
    assert operator.needed() == {"a": Why.BEING_UPGRADED}
    job["status"] = {"conditions": [{"type": "Complete", "status": "True"}]}
    operator.control.needs.put("Job", job)
    assert operator.needed() == {}


@pytest.mark.parametrize(
    ("container", "state", "phase", "lifted"),
    [
        ("drain", "running", "Pending", False),
        ("cordon", "terminated", "Running", False),
        ("cordon", "waiting", "Pending", True),
        ("prepare", "running", "Pending", True),
        ("cordon", "terminated", "Succeeded", True),
    ],
)
def test_a_cordon_that_an_upgrade_set_during_the_boot_is_left_to_it(
    operator, container, state, phase, lifted
):
    def uncordons():
        operator.needed()
        reconciler = NodeReconciler(operator.control._context, operator.control.nodes["a"])
        return reconciler._patch(Record()).get("spec") == {"unschedulable": None}

    operator.add("a", "booting")
    pod = manifests.pod("apply", labels={"upgrade.cattle.io/node": "a"}, nodeName="a")
    statuses = [{"name": container, "state": {state: {}}}]
    pod["status"] = {"phase": phase, "initContainerStatuses": statuses}
    operator.control.needs.put("Pod", stored(pod))
    assert uncordons() is lifted
    operator.control.needs.remove("Pod", "default/apply")
    assert uncordons()


@pytest.mark.parametrize(("enforced", "evicted"), [(True, ["default/agent-a"]), (False, [])])
def test_a_rollout_evicts_outside_the_envelopes_only_while_one_is_enforced(
    operator, enforced, evicted
):
    operator.enforced, needs = enforced, operator.control.needs
    operator.add("a", age=HOUR)
    operator.add("b", "off", age=HOUR)
    agent = stored(daemon_set("agent")) | {"status": {"desiredNumberScheduled": 2}}
    agent["status"]["currentNumberScheduled"] = 2
    agent["metadata"]["annotations"] = {"deprecated.daemonset.template.generation": "2"}
    needs.put("DaemonSet", agent)
    for name, ready in (("a", "True"), ("b", "False")):
        pod = stored(manifests.pod(f"agent-{name}", nodeName=name))
        owner = {"kind": "DaemonSet", "name": "agent", "controller": True}
        pod["metadata"] |= {"uid": name, "ownerReferences": [owner]}
        pod["status"] = {"conditions": [{"type": "Ready", "status": ready}]}
        needs.put("Pod", pod)
    needs._follow_rollouts(operator.now)
    _, evictions = needs._follow_rollouts(operator.now + 30)
    assert [pod.key for _, pod in evictions] == evicted


@pytest.mark.parametrize(
    ("labels", "annotations", "why"),
    [
        ({"node.longhorn.io/create-default-disk": "config"}, {}, Why.SERVES_STORAGE),
        ({"node.longhorn.io/create-default-disk": "false"}, {}, None),
        ({"cluster.ocs.openshift.io/openshift-storage": ""}, {}, Why.SERVES_STORAGE),
        ({"openebs.io/engine": "mayastor"}, {"wattshed.dev/keep-on": "false"}, None),
        ({}, {"cluster.x-k8s.io/machine": "m"}, Why.WOULD_BE_REMEDIATED),
        ({}, {"cluster.x-k8s.io/machine": "m", "cluster.x-k8s.io/skip-remediation": ""}, None),
    ],
)
def test_a_nodes_own_marks_keep_it_on(operator, labels, annotations, why):
    operator.add("a", labels=labels, annotations=annotations)
    stays_on = operator.model.node("a").stays_on
    assert (stays_on and stays_on.why) is why


def test_a_storage_pod_keeps_its_node_on_also_while_it_is_replaced(operator):
    operator.add("a", "draining")
    operator.add("b", "off")
    for name in "ab":
        pod = manifests.pod(f"osd-{name}", labels={"app": "rook-ceph-osd"}, nodeName=name)
        operator.control.needs.put("Pod", stored(pod))
    assert operator.model.node("a").stays_on.why is Why.SERVES_STORAGE  # before any look
    assert operator.needed() == dict.fromkeys("ab", Why.SERVES_STORAGE)
    must_run = {name: each.must_run for name, each in operator.control.nodes.items()}
    # The one that is off waits for the envelope.
    reason = "it serves storage for Rook-Ceph, going by its pod default/osd-a"
    assert must_run == {"a": reason, "b": None}
    operator.control.needs.remove("Pod", "default/osd-a")
    assert operator.needed(later=300).keys() == {"a", "b"}
    assert operator.needed(later=301).keys() == {"b"}
