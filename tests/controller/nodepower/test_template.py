"""An off or booting node is judged by what it is when it works. No cluster: the objects are read
as the operator reads them, and the test plays the node's part."""

import json

import pytest

from controller.api.profile import Timeouts
from controller.cache.reader import Reader
from controller.nodepower.fields import with_power_fields
from controller.nodepower.machine import read_machine
from controller.nodepower.record import RECORD_ANNOTATION
from controller.nodepower.steps.table import Facts, next_move, record_after
from controller.nodepower.template import why_unmatched
from policies.cycle import Cycle
from policies.model.actions import Bind, Hold, PowerOff, PowerOn
from policies.model.cluster import Cluster
from policies.model.envelope import Envelope, NodePower
from policies.model.reasons import Why
from policies.model.snapshot import Snapshot
from policies.presets import build_policy
from tests.controller.cache.objects import CREATED, container, pod, stored
from tests.support import manifests
from tests.support.power import daemon_set

GPU = "nvidia.com/gpu"
MINUTE, DAY = 60, 86_400


class Site:
    """Nodes of 8 cores that are all off. Each look reads every object afresh."""

    def __init__(self, names="abc", startup_taints=(), **node):
        self.now, self.objects, self.woken = CREATED, {}, []
        self.nodes = {name: manifests.node(name, 8, **node) for name in names}
        self._startup_taints = startup_taints
        self.restart()
        for name in names:
            self.power_off(name)

    def restart(self):
        self._cycle = Cycle(build_policy("autoscale"))

    def add(self, *objects):
        self.objects |= {each["metadata"]["name"]: each for each in objects}

    def machine(self, name):
        return read_machine(self.nodes[name])

    def step(self, name, **facts):
        machine, raw = self.machine(name), self.nodes[name]
        move = next_move(machine.record.step, Facts(ready=True, **facts))
        record = record_after(move, machine, Timeouts(), self.now, self._startup_taints)
        raw["metadata"]["annotations"] = {RECORD_ANNOTATION: record.annotation()}
        raw["spec"]["unschedulable"] = record.cordoned

    def power_off(self, name):
        for facts in ({"off_wanted": "idle"}, {"drained": True}, {"stopped": True}):
            self.step(name, **facts)

    def come_up(self, name):
        self.step(name, alive=True, overdue="late")

    def taint(self, names, *keys):
        for name in names:
            self.nodes[name]["spec"]["taints"] = [{"key": k, "effect": "NoSchedule"} for k in keys]

    def advertise(self, names, amount, fields=("capacity", "allocatable")):
        for name in names:
            for field in fields:
                self.nodes[name]["status"][field][GPU] = amount

    def look(self, after=0):
        """One cycle, whose power actions are carried out. Returns what it did with the pod."""
        self.now += after
        reader = Reader()
        for raw in self.objects.values():
            reader.put(raw["kind"], raw)
        nodes = [
            with_power_fields(reader.node(raw), read_machine(raw)) for raw in self.nodes.values()
        ]
        cluster = Cluster(nodes)
        reader.feed(cluster)
        for each in filter(None, map(reader.pod, reader.records)):
            cluster.put_pod(each)
        rules = NodePower(min_on=0, idle_after_seconds=0, max_draining=1)
        snapshot = Snapshot(self.now, cluster, Envelope(None, node_power=rules))
        placed = self._cycle.place(snapshot).actions
        self.decided = self._cycle.reconcile(snapshot)
        for action in self.decided.actions:
            if isinstance(action, PowerOn):
                self.woken.append(action.node)
                self.step(action.node, on_wanted="needed")
            elif isinstance(action, PowerOff):
                self.power_off(action.node)
        return placed[0] if placed else None


def agent(cpu="2", status=None, **spec):
    return stored(daemon_set("agent", cpu, **spec), **status or {})


def agent_pod(node, cpu="2", phase="Running", deleted=False):
    raw = pod(
        f"agent-{node}", cpu=cpu, owner="DaemonSet/agent", nodeName=node, status={"phase": phase}
    )
    if deleted:
        raw["metadata"]["deletionTimestamp"] = manifests.timestamp(CREATED)
    return raw


MIRROR = pod("static", nodeName="a", annotations={"kubernetes.io/config.mirror": "x"})
REFUSED = {"desiredNumberScheduled": 3, "currentNumberScheduled": 0}
TURNED_AWAY = {
    "conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]
}
ONLY_LIMITS = [{"name": "c", "resources": {"limits": {"cpu": "2"}}}]
DAEMONS = {
    "ended by a graceful shutdown": ([agent(), agent_pod("a", phase="Failed")], 6),
    "still shown as running": ([agent(), agent_pod("a")], 6),
    "made while the node is off": ([agent()], 6),
    "grown meanwhile": ([agent("3"), agent_pod("a")], 5),
    "shrunk meanwhile": ([agent("1"), agent_pod("a", deleted=True)], 7),
    "deleted meanwhile": ([agent_pod("a", deleted=True)], 8),
    "larger than its template": ([agent("1"), agent_pod("a")], 6),
    "beside a static pod": ([agent(), MIRROR], 5),
    "with only limits": ([agent(containers=ONLY_LIMITS)], 6),
    "for other nodes": ([agent(nodeSelector={"gpu": "yes"})], 8),
    "for one other node": ([agent(nodeName="z")], 8),
    "too large to run": ([agent("1000")], 8),
    "whose first pod is being made": ([agent(status=REFUSED)], 6),
}


@pytest.mark.parametrize(("objects", "room"), DAEMONS.values(), ids=DAEMONS)
def test_a_node_is_woken_for_just_the_pods_that_fit_beside_its_daemon_sets(objects, room):
    site = Site("a")
    site.add(*objects, pod(cpu=room + 0.1))
    site.look()
    assert site.woken == []
    site.add(pod(cpu=room))
    site.look()
    assert site.woken == ["a"]


def test_a_daemon_set_that_is_refused_its_pods_takes_no_room_after_a_minute():
    reader, cluster = Reader(clock=lambda: CREATED), Cluster()
    reader.feed(cluster)
    reader.put("DaemonSet", agent(status=REFUSED))
    assert not reader.expire(CREATED + 59).room and cluster.daemons.sets
    assert reader.expire(CREATED + 60).room and not cluster.daemons.sets
    reader.put("DaemonSet", agent(status=REFUSED | {"desiredNumberScheduled": 0}))
    assert not cluster.daemons.sets
    assert reader.put("DaemonSet", agent(status=REFUSED | {"currentNumberScheduled": 1})).room
    assert cluster.daemons.sets


@pytest.mark.parametrize(("tolerations", "woken"), [([], ["a"]), ([{"key": "gpu"}], [])])
def test_a_daemon_set_is_judged_by_the_taints_of_the_template(tolerations, woken):
    site = Site("a", taints=[{"key": "gpu", "effect": "NoSchedule"}])
    site.taint("a", "gpu", "node.kubernetes.io/unreachable", "example.com/agent-down")
    site.add(agent(tolerations=tolerations), pod(cpu=7, tolerations=[{"key": "gpu"}]))
    site.look()
    assert site.woken == woken


def test_no_node_is_woken_for_a_port_that_its_daemon_set_will_take():
    site = Site("a")
    on_host = [container("c", "1", ports=[{"containerPort": 80}])]
    site.add(agent(hostNetwork=True, containers=on_host))
    site.add(pod(containers=[container("c", "1", ports=[{"hostPort": 80}])]))
    assert "DaemonSet will use its host port" in site.look().reason
    assert site.woken == []


def test_a_taint_that_came_while_a_node_was_off_wakes_one_node_however_long_it_stays():
    site = Site()
    site.taint("abc", "example.com/agent-down")
    site.add(pod())
    site.look()
    assert why_unmatched(site.machine("a")).why is Why.STILL_TAINTED
    site.come_up("a")
    for _ in range(14):
        site.restart()
        assert isinstance(site.look(MINUTE), Hold)
    site.taint("a")
    assert isinstance(site.look(), Bind)
    assert site.woken == ["a"]


@pytest.mark.parametrize(
    ("key", "woken"),
    [
        ("dedicated", []),
        ("ebs.csi.aws.com/agent-not-ready", ["a"]),
        ("startup-taint.cluster-autoscaler.kubernetes.io/driver", ["a"]),
        ("example.com/warming-up", ["a"]),
    ],
)
def test_a_taint_that_a_working_node_had_counts_unless_it_is_a_start_up_taint(key, woken):
    site = Site("a", ["example.com/warm*"], taints=[{"key": key, "effect": "NoSchedule"}])
    site.add(pod())
    site.look()
    assert site.woken == woken
    site.taint("a")
    site.look()
    assert site.woken == ["a"]


def test_a_node_that_was_declared_out_of_service_while_off_is_not_woken():
    site = Site("ab")
    site.taint("a", "node.kubernetes.io/out-of-service")
    site.add(pod())
    site.look()
    assert site.woken == ["b"]


def test_a_record_without_taints_disregards_only_the_usual_start_up_taints():
    site = Site("ab")
    for raw in site.nodes.values():
        old = {"version": 1, "step": "off", "cordoned": True, "devices": {GPU: 1.0}}
        raw["metadata"]["annotations"][RECORD_ANNOTATION] = json.dumps(old)
    site.taint("a", "dedicated")
    site.taint("b", "node.cilium.io/agent-not-ready")
    site.add(gpu_pod())
    site.look()
    assert site.woken == ["b"]


def gpu_pod(name="p"):
    asks = {"requests": {"cpu": "1", GPU: "1"}}
    return pod(name, containers=[{"name": "c", "resources": asks}])


def gpu_site():
    site = Site(extended={GPU: "4"})
    site.advertise("abc", "0")
    site.add(gpu_pod())
    site.look()
    site.come_up("a")
    return site


def test_a_gpu_that_appears_after_the_boot_timeout_is_waited_for_across_restarts():
    site = gpu_site()
    for _ in range(14):
        site.restart()
        assert isinstance(site.look(MINUTE), Hold)
    site.advertise("a", "4")
    assert site.look().node == "a"
    assert site.woken == ["a"]

    site.step("a", started_up=True)
    site.taint("a", "added-later")
    assert why_unmatched(site.machine("a")) is None


def test_not_even_a_grid_limit_powers_off_a_node_that_is_starting_up():
    site = gpu_site()
    site.look()
    assert not site.decided.propose(PowerOff("a", Why.EMPTY_AND_OVER()))
    site.look(15 * MINUTE)
    assert site.decided.propose(PowerOff("a", Why.EMPTY_AND_OVER()))


def test_a_node_that_is_starting_up_keeps_the_room_of_the_daemons_that_its_taint_keeps_off():
    site = Site()
    site.taint("abc", "example.com/agent-down")
    site.add(agent(), pod("large", cpu=7, at=CREATED - 1), pod(cpu=5))
    site.look()
    site.come_up("a")
    site.add(pod("large", cpu=7, at=CREATED - 1, schedulerName="other", status=TURNED_AWAY))
    site.look()
    assert site.woken == ["a"]


def test_a_node_that_waits_for_its_gpus_takes_other_pods():
    site = gpu_site()
    site.objects.clear()
    site.add(pod())
    assert site.look().node == "a"


def test_a_node_that_clearly_has_no_gpu_is_replaced_once_and_no_more():
    site = gpu_site()
    site.look(15 * MINUTE)
    assert site.woken == ["a", "b"]
    site.come_up("b")
    for _ in range(20):
        held = site.look(60 * MINUTE)
    assert site.woken == ["a", "b"]
    assert held.reason.startswith("a and b came up unable to hold it")
    assert site.decided.kept_on["a"].startswith(f"it has no {GPU}, unlike before it was off")


def test_devices_are_forgotten_only_after_a_day_without_them():
    site = gpu_site()
    site.objects.clear()
    site.now += DAY - 1
    site.power_off("a")  # as under a grid limit
    assert site.machine("a").record.devices == {GPU: 4}
    site.step("a", on_wanted="needed")
    site.come_up("a")
    site.look(DAY)
    record = site.machine("a").record
    assert (record.step, record.devices) == ("off", {})


def test_devices_whose_plugin_is_restarting_at_the_drain_are_in_the_template():
    site = Site("a", extended={GPU: "1k"})
    site.step("a", on_wanted="needed")
    site.come_up("a")
    site.advertise("a", "0", fields=["allocatable"])
    site.power_off("a")
    assert site.machine("a").record.devices == {GPU: 1000}


@pytest.mark.parametrize("scheduler", ["wattshed", "default-scheduler"])
def test_a_template_that_is_wrong_costs_two_boots_and_not_a_loop(scheduler):
    """A webhook doubles each daemon pod, and a graceful shutdown then hides that again."""
    site = Site()
    site.add(agent("1"), pod(cpu=7, schedulerName=scheduler, status=TURNED_AWAY))
    for _ in range(10):
        site.look(MINUTE)
        for name in site.nodes:
            site.objects.pop(f"agent-{name}", None)
            if site.machine(name).record.step == "booting":
                site.add(agent_pod(name))
                site.come_up(name)
    assert site.woken == ["a", "b"]
