"""The guard refuses an unsafe action whichever policy asks, and a failed policy still places."""

import math
from dataclasses import replace

import numpy as np
import pytest

from policies.cycle import Cycle
from policies.framework.transaction import Transaction
from policies.model.actions import Bind, Evict, PowerOff, PowerOn, Resize, Wait
from policies.model.envelope import NodePower
from policies.model.node import NodeState
from policies.model.reasons import Why
from policies.policy import Drain, Policy
from policies.power.ledger import Ledger
from policies.presets import build_policy
from policies.scheduling.queue import by_arrival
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


def adaptive_but(**parts):
    return Cycle(replace(build_policy("adaptive"), **parts))


def test_pods_are_still_placed_when_a_policy_raises():
    transaction = adaptive_but(score=broken).place(crowded())
    assert isinstance(transaction.error, RuntimeError)
    assert [(each.pod, each.node) for each in transaction.actions if isinstance(each, Bind)] == [
        ("waiting", "a")
    ]


def test_nothing_goes_off_in_a_step_that_raises():
    def switch_off(policy, snapshot):
        yield Drain("idle", "")
        assert snapshot.cluster.node("idle").state is NodeState.DRAINING

    transaction = adaptive_but(nodes=(switch_off, broken), sizes=()).reconcile(crowded())
    assert isinstance(transaction.error, RuntimeError)
    assert not transaction.actions
    assert transaction.snapshot.cluster.node("idle").state is NodeState.ON


@pytest.mark.parametrize(
    "part", [{"nodes": (broken,)}, {"sizes": (broken,)}, {"backfill": broken}, {"limit": broken}]
)
def test_load_is_shed_whichever_part_of_a_policy_raises(part):
    slowed = job("slowed", 2, node="n0", min_cpu=1, resized_request=1, resized_limit=1)
    snapshot = site([job("a", 8, node="n0", min_cpu=1), slowed], limit=150)
    cycle = adaptive_but(**part)
    errors = [cycle.reconcile(replace(snapshot, now=now)).error for now in (0, 1)]
    assert isinstance(errors[-1], RuntimeError)
    assert Ledger(snapshot).drawn_watts <= 150


def test_the_grid_limit_still_holds_jobs_back_when_a_policy_raises():
    snapshot = site([job("a", 4), job("b", 4)], limit=150)
    transaction = adaptive_but(score=broken).place(snapshot)
    assert isinstance(transaction.error, RuntimeError)
    assert [each.pod for each in transaction.actions if isinstance(each, Bind)] == ["a"]


def test_a_group_is_accepted_whole_or_not_at_all():
    transaction = Transaction(crowded())
    shrink = Resize("web", 8, 8, "")
    assert not transaction.propose(shrink, Bind("waiting", "b", ""), Evict("running", ""))
    assert not transaction.groups
    assert transaction.snapshot.cluster.requested["cpu"].tolist() == [4, 10, 0, 0]
    assert transaction.propose(shrink, Bind("waiting", "b", ""))
    assert [len(group) for group in transaction.groups] == [2]


def nearly_at_the_limit():
    """It draws 120 W of 150. Four more cores add 40 W, and a boot 150 W."""
    slowed = job("slowed", 8, node="n0", min_cpu=1, resized_request=2, resized_limit=2)
    pods = [
        slowed,
        job("job", 4),
        job("small", 2),
        job("urgent", 4, run_now=True),
        service("web", 4),
    ]
    return site(pods, [node("n0"), node("off", state=NodeState.OFF)], limit=150)


@pytest.mark.parametrize(
    ("action", "allowed"),
    [
        (Bind("job", "n0", ""), False),
        (Bind("small", "n0", ""), True),
        (Bind("urgent", "n0", ""), True),
        (Bind("web", "n0", ""), True),
        (Resize("slowed", 8, math.inf, ""), False),
        (Resize("slowed", 4, 4, ""), True),
        (PowerOn("off", ""), False),
        (PowerOn("off", "", "job"), False),
        (PowerOn("off", "", "web"), True),
    ],
)
def test_nothing_passes_the_envelope_unless_it_is_exempt_or_its_policy_is_blind(action, allowed):
    transaction = Transaction(nearly_at_the_limit(), keeps_envelope=True)
    assert transaction.propose(action) is allowed
    assert allowed or transaction.last_refusal.why is Why.NO_HEADROOM
    assert Transaction(nearly_at_the_limit()).propose(action)


@pytest.mark.parametrize(
    "leaving", [{"terminating": True}, {"limit_in_force": 8, "resized_limit": 1}]
)
def test_power_is_not_spent_before_it_is_confirmed_to_be_free(leaving):
    snapshot = site([job("old", 8, node="n0", **leaving), job("new", 4)], limit=190)
    assert not Transaction(snapshot, keeps_envelope=True).propose(Bind("new", "n0", ""))


@pytest.mark.parametrize("limit", [math.inf, 10_000])
def test_a_job_that_lacks_cores_is_not_said_to_lack_power(limit):
    def overloads(pod, snapshot):
        return np.full(1, math.inf)

    policy = Policy(by_arrival, overloads, request=lambda pod, snapshot: 1, keeps_envelope=True)
    pods = [job("old", 14, node="n0", min_cpu=1, resized_request=1), job("new", 4, min_cpu=1)]
    (hold,) = Cycle(policy).place(site(pods, limit=limit)).actions
    assert (hold.cause, hold.reason.why) == (Wait.NODE, Why.NO_IDLE_CORES)


def test_a_huge_pod_that_comes_and_goes_leaves_its_neighbours_requests_as_they_were():
    cluster = site([job("a", 6.1, node="n0", namespace="team")]).cluster
    huge = job("huge", 1e18, node="n0", namespace="team", memory_bytes=9e18, extended={"odd": 1})
    cluster.put_pod(huge)
    cluster.remove_pod("huge")
    assert (cluster.requested["cpu"][0], cluster.requested["memory"][0]) == (6.1, 2**30)
    assert (cluster.job_requests("team", "cpu"), cluster.load[0]) == (6.1, pytest.approx(6.1))
    assert "odd" not in cluster.requested
