"""The observer has to notice each harm that sleeping nodes can do."""

from benchmarks.chaos.observer.facts import (
    POWER,
    REBOOT_LOCK,
    WAKE,
    read_daemon_set,
    read_node,
    read_pod,
)
from benchmarks.chaos.observer.sleep import harm_to_rollouts, unfinished
from tests.support import manifests

ASLEEP = {"wattshed.dev/power-state": "off", "node.kubernetes.io/exclude-disruption": "wattshed"}


def agent(lock="{}"):
    annotations = {"deprecated.daemonset.template.generation": "2", REBOOT_LOCK: lock}
    return read_daemon_set({"metadata": {"name": "agent", "annotations": annotations}})


def pod(node, generation, evicted=False):
    labels = {"app": "agent", "pod-template-generation": generation}
    raw = manifests.pod(f"{node}{generation}", labels=labels, nodeName=node, restartPolicy="Always")
    raw["metadata"]["ownerReferences"] = [{"kind": "DaemonSet"}]
    eviction = [{"type": "DisruptionTarget", "reason": "EvictionByEvictionAPI"}] * evicted
    conditions = [{"type": "Ready", "status": "True"}, *eviction]
    return read_pod(raw | {"status": {"phase": "Running", "conditions": conditions}})


def node(name, labels=None, **annotations):
    return read_node(manifests.node(name, labels=labels, annotations=annotations))


def test_it_reports_evictions_that_overlap_or_take_a_current_pod():
    history = [agent(), pod("a", "1"), pod("b", "1"), pod("c", "1")]
    history += [pod("a", "1", evicted=True), pod("a", "2"), pod("b", "1", evicted=True)]
    history += [pod("c", "1", evicted=True), pod("c", "2"), pod("a", "2", evicted=True)]
    changes = [(revision, each.name, each) for revision, each in enumerate(history)]
    assert list(harm_to_rollouts(changes)) == [
        "at 7: c1 was evicted before b had a pod",
        "at 9: a2 was evicted, though it is up to date",
    ]


def test_it_reports_what_is_left_unfinished():
    off = {POWER: "off"}
    objects = [node("sound"), node("asleep", ASLEEP, **off), node("holder", ASLEEP, **off)]
    objects += [node("bare", **off), node("awake", ASLEEP), node("asked", **{WAKE: "{}"})]
    objects += [agent('{"nodeID": "holder"}'), pod("sound", "2"), pod("asleep", "1")]
    assert set(unfinished({each.name: each for each in objects})) == {
        "bare is off, and not labelled so",
        "awake is on, and not labelled so",
        "asked still has a request to wake",
        "holder is off, though it holds the reboot lock",
        "asleep1 is outdated",
    }
