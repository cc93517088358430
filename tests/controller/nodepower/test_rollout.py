"""A rollout's decisions, on a DaemonSet that went from version 1 to 2 at time 1000."""

import math

import pytest

from controller.nodepower.needs.daemons import DaemonPod, RollingSet, read_rolling_set
from controller.nodepower.needs.rollout import Host, Power, Rollout
from policies.model.reasons import Why
from tests.support.power import daemon_set

START = 1000.0
AGENT = RollingSet("kube-system/agent", "2", 0.0, True, False, 1, 0, False, 0)
UP, BOOTING, ASLEEP, DEAD = Power.UP, Power.BOOTING, Power.ASLEEP, Power.DEAD


def old(node, ready=True, **fields):
    pod = DaemonPod(f"old-{node}", f"old-{node}", node, "1", "v1", 0.0, 0.0, False)
    return pod._replace(ready_at=0.0 if ready else math.inf, **fields)


def new(node, ready=True, **fields):
    pod = DaemonPod(f"new-{node}", f"new-{node}", node, "2", "v2", START, START, False)
    return pod._replace(ready_at=START if ready else math.inf, **fields)


def deleted(node):
    """As the controller leaves an old pod on a node that is off."""
    return old(node, ready=False, terminating=True)


class Scene:
    def __init__(self, agent=AGENT, **powers):
        self.agent, self.rollout = agent, Rollout("2", START)
        self.hosts = {name: Host(power, 500.0) for name, power in powers.items()}

    def look(self, seconds, *pods, **powers):
        now = START + seconds
        self.hosts |= {name: Host(power, now) for name, power in powers.items()}
        self.progress = self.rollout.look(self.agent, pods, self.hosts.get, now)
        return self.progress and "".join(sorted(self.progress.needs))

    def evicted(self):
        return [pod.key for pod in self.progress.replaceable[: self.progress.may_evict]]


def test_nodes_that_all_fit_stay_on_until_the_controller_has_finished():
    scene = Scene(a=UP, b=ASLEEP, c=ASLEEP)
    assert scene.look(0, old("a"), deleted("b"), deleted("c")) == "abc"
    assert scene.look(1, old("a"), deleted("b"), deleted("c"), b=BOOTING, c=BOOTING) == "abc"
    assert scene.look(200, old("a"), deleted("b"), deleted("c")) == "abc"
    assert scene.look(201, old("a"), new("b"), new("c"), b=UP, c=UP) == "abc"
    assert scene.look(259, deleted("a"), new("b"), new("c")) == "abc"
    assert scene.look(260, new("b"), new("c")) == "abc"
    assert scene.look(261, new("a", ready=False), new("b"), new("c")) == "abc"
    assert scene.evicted() == []
    assert scene.look(262, new("a"), new("b"), new("c")) == "abc"
    assert scene.look(270, new("a"), new("b"), new("c")) is None


def test_when_waking_stops_nodes_take_turns_and_running_ones_are_updated_one_at_a_time():
    scene = Scene(a=UP, b=UP, c=UP, d=ASLEEP)
    pods = [old("a"), old("b"), new("c"), deleted("d")]
    assert (scene.look(0, *pods), scene.evicted()) == ("abcd", [])
    assert (scene.look(21, *pods), scene.evicted()) == ("abd", ["old-a"])
    scene.rollout.evicting(pods[0], START + 21)
    for seconds, on_a in enumerate([[old("a")], [deleted("a")], [], [new("a", ready=False)]], 22):
        assert (scene.look(seconds, *on_a, *pods[1:]), scene.evicted()) == ("abd", [])
    assert (scene.look(30, new("a"), *pods[1:]), scene.evicted()) == ("bd", ["old-b"])


@pytest.mark.parametrize(
    ("change", "evicted"),
    [
        ({"at_once": 2}, ["old-a", "old-b"]),
        ({"at_once": 2, "unplaced": 1}, ["old-a"]),
        ({"at_once": 3}, []),  # two sleepers leave the controller one of its own
        ({"surges": True}, []),
    ],
)
def test_evictions_keep_to_the_daemon_sets_own_strategy(change, evicted):
    scene = Scene(AGENT._replace(**change), a=UP, b=UP, c=UP, d=ASLEEP, e=ASLEEP)
    scene.look(30, old("a"), old("b"), old("c"), deleted("d"), deleted("e"))
    assert scene.evicted() == evicted


def test_a_dead_node_uses_up_max_unavailable_and_is_not_waited_for():
    scene = Scene(a=UP, b=DEAD, c=ASLEEP)
    assert (scene.look(30, old("a"), deleted("b"), deleted("c")), scene.evicted()) == ("ac", [])
    assert Scene(a=UP, b=DEAD).look(0, new("a"), deleted("b")) is None


def test_a_new_pod_counts_only_after_min_ready_seconds():
    scene = Scene(AGENT._replace(min_ready_seconds=60), a=UP, b=UP, c=ASLEEP)
    pods = [new("a"), old("b"), deleted("c")]
    assert (scene.look(59, *pods), scene.evicted()) == ("abc", [])
    assert (scene.look(60, *pods), scene.evicted()) == ("bc", ["old-b"])


def test_a_bad_version_halts_with_one_node_kept_on_and_spreads_no_further():
    scene = Scene(a=UP, b=UP, c=UP, d=ASLEEP)
    pods = [old("a"), new("b", ready=False), new("c", ready=False), deleted("d")]
    assert scene.look(0, *pods) == "abcd"
    assert (scene.look(601, *pods), scene.evicted()) == ("b", [])
    assert scene.progress.needs["b"].why is Why.HALTS_ROLLOUT
    scene.look(700, *pods, c=ASLEEP)
    assert (scene.look(1400, *pods), scene.evicted()) == ("b", [])


def test_a_node_that_waits_all_night_for_power_is_still_woken_and_then_held():
    scene = Scene(a=UP, b=ASLEEP)
    scene.look(0, new("a"), deleted("b"))
    assert scene.look(40_000, new("a"), deleted("b")) == "b"
    scene.look(40_001, new("a"), deleted("b"), b=BOOTING)
    assert scene.look(40_200, new("a"), new("b", ready=False), b=UP) == "b"
    assert scene.progress.needs["b"].why is Why.ROLLOUT


def test_a_sleeper_whose_new_pod_has_never_run_is_woken_once():
    assert Scene(a=UP, b=ASLEEP).look(0, new("a"), new("b", ready=False)) == "ab"
    # Its graceful shutdown has ended the pod, and the controller has made another.
    again = new("b", ready=False, created_at=START + 305)
    assert Scene().look(300, again, b=ASLEEP) is None
    assert Scene(a=UP).look(300, new("a"), again, b=ASLEEP) is None


def test_a_clock_that_is_wrong_neither_wakes_a_node_again_nor_stalls_a_rollout():
    assert Scene(a=UP).look(-200, new("a"), new("b", ready=False), b=ASLEEP) is None
    scene = Scene(a=UP)
    scene.look(3600, old("a"))
    assert scene.rollout.continues(AGENT, START + 3601)
    assert not scene.rollout.continues(AGENT, START + 1)


def test_an_ordinary_boot_is_no_rollout_and_neither_is_a_rollback_that_changes_no_pod():
    assert Scene(a=UP).look(9000, new("a"), new("b", ready=False), b=BOOTING) is None
    back = AGENT._replace(generation="3", up_to_date=True)
    assert Scene(back, a=UP, b=ASLEEP).look(0, old("a"), old("b", ready=False)) is None
    third = new("c")._replace(generation="3", revision="v1")
    scene = Scene(back._replace(up_to_date=False), a=UP, b=UP, c=UP)
    scene.look(0, old("a"), new("b"), third)
    assert [pod.key for pod in scene.progress.replaceable] == ["new-b"]


@pytest.mark.parametrize(
    ("strategy", "expected"),
    [
        ({"rollingUpdate": {"maxUnavailable": "10%", "maxSurge": 0}}, (True, False, 4)),
        ({"rollingUpdate": {"maxUnavailable": 0, "maxSurge": 2}}, (True, True, 2)),
        ({"type": "OnDelete"}, (False, False, 1)),
    ],
)
def test_percentages_round_up_as_the_controllers_do(strategy, expected):
    raw = daemon_set("agent") | {"status": {"desiredNumberScheduled": 34}}
    raw["metadata"]["creationTimestamp"] = "2027-01-01T00:00:00Z"
    raw["spec"]["updateStrategy"] = strategy
    read = read_rolling_set(raw)
    assert (read.rolls, read.surges, read.at_once) == expected
