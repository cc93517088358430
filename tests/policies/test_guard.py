"""The guard refuses an unsafe action whichever policy asks, and a failed policy still places."""

from dataclasses import replace

import pytest

from policies.cycle import place, reconcile
from policies.framework.transaction import Transaction
from policies.model.actions import Bind, Evict, PowerOff, PowerOn, Resize
from policies.model.envelope import NodePower
from policies.model.node import NodeState
from policies.presets import build_policy
from tests.policies.sites import job, node, service, site


def crowded(**envelope):
    nodes = [node("a"), node("b"), node("idle"), node("off", state=NodeState.OFF)]
    pods = [
        job("running", 4, node="a"),
        service("web", 10, node="b", min_cpu=1, budgets=("pdb",)),
        service("waiting", 8),
        job("later", 1, not_before=3600),
    ]
    snapshot = site(pods, nodes, **envelope)
    snapshot.cluster.disruptions_allowed["pdb"] = 0
    return snapshot


@pytest.mark.parametrize(
    ("action", "why"),
    [
        (Bind("waiting", "b", ""), "does not fit"),
        (Bind("waiting", "off", ""), "not taking pods"),
        (Bind("later", "a", ""), "not released"),
        (Bind("web", "a", ""), "already bound"),
        (Evict("running", ""), "not interruptible"),
        (Evict("web", ""), "disruption budget"),
        (Evict("gone", ""), "is gone"),
        (Resize("running", 1, 4, ""), "not consented"),
        (Resize("web", 0.5, 10, ""), "min-cpu"),
        (Resize("web", 12, 12, ""), "what it declared"),
        (PowerOff("a", ""), "not interruptible"),
        (PowerOff("b", ""), "disruption budget"),
        (PowerOff("elsewhere", ""), "not a node of this envelope"),
        (PowerOn("a", ""), "it is on"),
    ],
)
def test_an_unsafe_action_is_refused_with_its_reason(action, why):
    transaction = Transaction(crowded())
    assert not transaction.propose(action)
    assert why in transaction.refused[0][1].lower()
    assert not transaction.actions


def test_an_idle_node_may_go_off_unless_the_view_is_stale_or_it_is_one_of_the_minimum():
    assert Transaction(crowded()).propose(PowerOff("idle", ""))
    assert not Transaction(replace(crowded(), stale=True)).propose(PowerOff("idle", ""))
    assert not Transaction(crowded(node_power=NodePower(min_on=3))).propose(PowerOff("idle", ""))


def test_two_drains_cannot_count_on_the_same_room():
    pods = [service(name, 10, node=name) for name in ("n0", "n1")]
    transaction = Transaction(site(pods, nodes=3))
    assert transaction.propose(PowerOff("n0", ""))
    assert not transaction.propose(PowerOff("n1", ""))
    assert "nowhere else to go" in transaction.refused[0][1]


def test_a_trial_that_is_not_kept_leaves_no_trace():
    transaction = Transaction(crowded())
    with transaction.trial():
        assert transaction.propose(Bind("waiting", "idle", ""))
    assert not transaction.actions
    assert transaction.snapshot.cluster.pods["waiting"].node is None
    assert transaction.snapshot.cluster.requested["cpu"].tolist() == [4, 10, 0, 0]


def broken(*_):
    raise RuntimeError("a bug")


def test_pods_are_still_placed_when_a_policy_raises():
    transaction = place(replace(build_policy("adaptive"), choose=broken), crowded())
    assert isinstance(transaction.error, RuntimeError)
    assert [(each.pod, each.node) for each in transaction.actions if isinstance(each, Bind)] == [
        ("waiting", "a")
    ]


def test_nothing_goes_off_in_a_cycle_in_which_a_rule_raises():
    def switch_off(transaction, policy):
        assert transaction.propose(PowerOff("idle", ""))

    transaction = reconcile(
        replace(build_policy("adaptive"), rules=(switch_off, broken)), crowded()
    )
    assert isinstance(transaction.error, RuntimeError)
    assert not transaction.actions
    assert transaction.snapshot.cluster.node("idle").state is NodeState.ON


def test_the_grid_limit_still_holds_jobs_back_when_a_policy_raises():
    snapshot = site([job("a", 4), job("b", 4)], limit=150)
    transaction = place(replace(build_policy("adaptive"), choose=broken), snapshot)
    assert isinstance(transaction.error, RuntimeError)
    assert [each.pod for each in transaction.actions if isinstance(each, Bind)] == ["a"]
