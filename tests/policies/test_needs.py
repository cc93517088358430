"""Nodes that are needed for a while. One draws 100 W idle and 150 W while it boots."""

import random
from dataclasses import replace

import pytest

from policies.cycle import Cycle
from policies.framework.transaction import Transaction
from policies.model.actions import PowerOff, PowerOn, Resize
from policies.model.envelope import NodePower
from policies.model.node import NodeState
from policies.model.reasons import Why
from policies.nodes.idle import IdleFor
from policies.policy import Policy
from policies.power.ledger import Ledger
from policies.scheduling.queue import by_arrival
from policies.scheduling.scores import fullest
from tests.policies.sites import job, node, service, site

NEED = Why.ROLLOUT(daemon_set="kube-system/agent")
RULES = NodePower(min_on=0, max_draining=1, idle_after_seconds=600)


def cycle():
    return Cycle(Policy(by_arrival, fullest, nodes=(IdleFor(),), keeps_envelope=True))


def asleep(name, **fields):
    return node(name, **{"state": NodeState.OFF, "needed": NEED} | fields)


def decide(nodes, pods=(), limit=float("inf"), **rules):
    snapshot = site(pods, nodes, limit, now=1000, node_power=replace(RULES, **rules))
    transaction = cycle().reconcile(snapshot)
    assert transaction.error is None
    return transaction


def switched(transaction):
    return [(type(action), action.node) for action in transaction.actions]


def test_they_are_woken_within_the_boot_budget_the_longest_off_first():
    nodes = [asleep(name, state_since=since) for name, since in zip("abc", (3, 1, 2), strict=True)]
    decided = decide([*nodes, asleep("unneeded", needed=None)], max_booting=2)
    assert switched(decided) == [(PowerOn, "b"), (PowerOn, "c")]
    assert {name: why.why for name, why in decided.kept_off.items()} == {"a": Why.BOOT_BUDGET}


def test_they_are_woken_within_the_envelope_and_the_rest_say_why():
    decided = decide([asleep(name) for name in "abc"], limit=440)
    assert switched(decided) == [(PowerOn, "a"), (PowerOn, "b")]
    assert decided.kept_off["c"] == (
        "it is needed for the rollout of DaemonSet kube-system/agent, "
        "but the envelope has no power to wake it"
    )


def test_a_waiting_pod_has_first_call_on_the_boot_budget():
    large = asleep("large", cpu=64, needed=None)
    cluster = site(
        [service("web", 32)], [asleep("a"), large], node_power=NodePower(0, max_booting=1)
    )
    one = cycle()
    one.place(cluster)
    assert switched(one.reconcile(cluster)) == [(PowerOn, "large")]


def test_the_guard_keeps_one_on_and_its_drain_is_called_off():
    nodes = [node("idle", needed=NEED), node("going", needed=NEED, state=NodeState.DRAINING)]
    decided = decide(nodes, idle_after_seconds=0)
    assert switched(decided) == [(PowerOn, "going")]
    assert decided.kept_on["idle"].why is Why.ROLLOUT
    transaction = Transaction(site([], nodes))
    assert not transaction.propose(PowerOff("idle", Why.IDLE(seconds=1)))
    assert transaction.last_refusal.why is Why.ROLLOUT


def test_an_idle_node_makes_way_without_waiting_unless_it_is_a_spare():
    nodes = [node("done"), node("held", needed=NEED), asleep("next")]
    assert switched(decide(nodes, limit=300)) == [(PowerOff, "done")]
    assert switched(decide(nodes, limit=300, spare=2)) == []
    nodes.append(node("leaving", state=NodeState.STOPPING))
    assert switched(decide(nodes, limit=300)) == []


def test_the_envelope_takes_a_needed_node_last_and_a_storage_node_never():
    storage = Why.SERVES_STORAGE(system="Longhorn", mark="its label")
    nodes = [node("disks", needed=storage, stays_on=storage), node("held", needed=NEED), node("z")]
    assert switched(decide(nodes, limit=250)) == [(PowerOff, "z")]
    assert switched(decide(nodes, limit=50)) == [(PowerOff, "z"), (PowerOff, "held")]


def test_a_node_that_is_being_patched_goes_off_only_when_no_cut_is_enough():
    def kinds(need, limit):
        nodes = [node("busy"), node("patched", needed=need)]
        decided = decide(nodes, [job("render", 10, node="busy", min_cpu=2)], limit)
        return [type(action) for action in decided.actions]

    assert kinds(NEED, 250) == [PowerOff]
    assert kinds(Why.WAKE_ASKED(), 250) == [Resize]
    assert kinds(Why.WAKE_ASKED(), 200) == [Resize, PowerOff]


@pytest.mark.parametrize("seed", range(10))
def test_every_needed_node_gets_its_turn_and_the_limit_always_holds(seed):
    chance, one = random.Random(seed), cycle()
    rules = replace(RULES, max_booting=chance.randint(1, 4), max_draining=0.2)
    nodes = [asleep(f"n{number}") for number in range(chance.randint(3, 12))]
    snapshot = site([], nodes, chance.randint(150, 700), node_power=rules)
    cluster = snapshot.cluster
    after = {
        NodeState.BOOTING: {"state": NodeState.ON},
        NodeState.ON: {"needed": None},
        NodeState.DRAINING: {"state": NodeState.OFF},
    }
    for now in range(0, 12_000, 150):
        one.reconcile(replace(snapshot, now=now))
        assert Ledger(snapshot).headroom_watts >= 0
        assert cluster.in_state[NodeState.BOOTING].sum() <= rules.max_booting
        for each in cluster.nodes:
            cluster.put_node(replace(each, **after.get(each.state, {})))
    assert not any(each.needed for each in cluster.nodes)
