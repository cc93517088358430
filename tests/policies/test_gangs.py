"""Gangs get their nodes and power, and start and stop, as a whole or not at all.

A node has 16 cores and draws 100 W, and a core in use 10 W more.
"""

import random
from dataclasses import replace

import pytest

from policies.cycle import FALLBACK, Cycle
from policies.framework.transaction import Transaction
from policies.model.actions import Bind, Evict, PowerOff, PowerOn, Wait
from policies.model.envelope import NodePower
from policies.model.node import NodeState
from policies.model.plan import Start
from policies.model.pod import Control, Gang
from policies.model.reasons import Why
from policies.policy import Drain, Pause
from tests.policies.sites import HOUR, job, node, site

LIMITED = replace(FALLBACK, keeps_envelope=True)
ASKED = Why.AT_ONCE()


def gang(name, pods=4, cpu=8, *, on=(), mark=None, **fields):
    mark, nodes = mark or Gang(name, pods), [*on, *[None] * pods]
    return [job(f"{name}-{i}", cpu, gang=mark, node=nodes[i], **fields) for i in range(pods)]


def of_kind(kind, transaction):
    assert transaction.error is None
    return [each for each in transaction.actions if isinstance(each, kind)]


def started(snapshot, policy=LIMITED):
    return sorted(each.pod for each in of_kind(Bind, Cycle(policy).place(snapshot)))


def stopped(snapshot, policy=LIMITED):
    return sorted(each.pod for each in of_kind(Evict, Cycle(policy).reconcile(snapshot)))


def keys(pods):
    return [pod.key for pod in pods]


@pytest.mark.parametrize("control", [Control.BIND, Control.GATE])
def test_a_limit_that_would_carry_three_of_four_pods_starts_none(control):
    pods = gang("mpi", control=control)
    snapshot = site([*pods, job("small", 4, created_at=1)], nodes=2, limit=200 + 3 * 80 + 50)
    assert started(snapshot) == ["small"]
    holds = {(pod.hold.cause, pod.hold.reason) for pod in snapshot.waiting()}
    whole = "the 4 pods of its gang start together or not at all"
    assert holds == {(Wait.ENVELOPE, f"held because it would exceed the power envelope; {whole}")}

    (group,) = Cycle(LIMITED).place(site(pods, nodes=2, limit=200 + 4 * 80)).groups
    assert [each.pod for each in group] == keys(pods)


def test_of_two_gangs_with_room_for_one_and_a_half_one_starts():
    first, second = gang("a"), gang("b")
    mixed = [pod for pair in zip(first, second, strict=True) for pod in pair]
    assert started(site(mixed, nodes=3)) == keys(first)


def test_a_gang_that_is_short_of_members_waits_and_wakes_nothing():
    snapshot = site(gang("a")[:3], nodes=[node("on"), node("off", state=NodeState.OFF)])
    assert started(snapshot) == []
    assert {pod.hold.cause for pod in snapshot.waiting()} == {Wait.GANG}
    assert Cycle(LIMITED).reconcile(snapshot).actions == []


def test_a_gang_of_no_declared_size_starts_once_no_more_members_come():
    pods = gang("a", mark=Gang("a", counted=False), created_at=100)
    assert started(site(pods, nodes=2, now=104)) == []
    assert started(site(pods, nodes=2, now=105)) == keys(pods)


def test_run_now_starts_a_short_gang_but_not_before_its_pods_have_had_time_to_appear():
    pods = gang("a", run_now=True)[:3]
    assert started(site(pods, nodes=2, now=1)) == []
    assert started(site(pods, nodes=2, now=5)) == keys(pods)


def test_another_schedulers_pod_that_the_limit_denies_a_node_is_noted():
    for limit, denied in ((100, {"other"}), (200, set())):
        asleep = [node("off", state=NodeState.OFF)]
        snapshot = site([job("other", 8, control=Control.NONE)], nodes=asleep, limit=limit)
        assert Cycle(LIMITED).reconcile(snapshot).unpowered == denied


def test_members_beyond_a_declared_minimum_are_optional():
    assert len(started(site(gang("a", 6, mark=Gang("a", 3)), nodes=2))) == 4
    assert started(site(gang("a", 6, mark=Gang("a", 5)), nodes=2)) == []


def test_an_elastic_gang_that_runs_grows_by_as_many_as_fit():
    for elastic, joined in ((True, 1), (False, 0)):
        mark = Gang("a", counted=False, elastic=elastic)
        assert len(started(site(gang("a", on=["n0"], mark=mark)))) == joined


def test_a_gang_starts_with_its_earliest_member_but_after_every_not_before():
    def rule(pod, snapshot):
        return Start(HOUR * (1 + int(pod.key[-1])), Why.RENEWABLE_POWER())

    planned, pods = replace(LIMITED, start=rule), gang("a")
    assert started(snapshot := site(pods, nodes=2), planned) == []
    assert {pod.hold.until for pod in snapshot.waiting()} == {HOUR}
    assert started(site(pods, nodes=2, now=HOUR), planned) == keys(pods)
    pods[3] = replace(pods[3], not_before=2 * HOUR)
    assert started(site(pods, nodes=2, now=HOUR), planned) == []


@pytest.mark.parametrize(("limit", "woken"), [(4 * 260, 4), (4 * 260 - 1, 0)])
def test_nodes_are_woken_only_if_there_is_power_for_the_whole_gang(limit, woken):
    asleep = [node(f"n{i}", state=NodeState.OFF) for i in range(6)]
    snapshot = site(gang("a", cpu=16), nodes=asleep, limit=limit)
    assert started(snapshot) == []
    assert len(of_kind(PowerOn, Cycle(LIMITED).reconcile(snapshot))) == woken


def test_a_gang_needs_more_nodes_than_may_boot_at_once():
    asleep = [node(f"n{i}", state=NodeState.OFF) for i in range(4)]
    snapshot = site(gang("a", cpu=16), nodes=asleep, node_power=NodePower(max_booting=2))
    for _ in range(2):
        assert started(snapshot) == []
        wakes = of_kind(PowerOn, Cycle(LIMITED).reconcile(snapshot))
        assert len(wakes) == 2
        for wake in wakes:
            snapshot.cluster.put_node(node(wake.node))
    assert len(started(snapshot)) == 4


def test_the_guard_refuses_a_part_of_a_gang():
    running = gang("b", 2, on=["n2", "n3"], interruptible=True)
    transaction = Transaction(site([*gang("a", 2), *running], nodes=4))
    for part in (Bind("a-0", "n0", ASKED), Evict("b-0", ASKED), PowerOff("n2", ASKED)):
        assert not transaction.propose(part)
        assert transaction.last_refusal.why is Why.PART_OF_GANG
    assert transaction.propose(Bind("a-0", "n0", ASKED), Bind("a-1", "n0", ASKED))
    assert transaction.propose(Evict("b-0", ASKED), Evict("b-1", ASKED))


def test_a_gang_is_paused_whole_or_not_at_all():
    pods = gang("a", on=["n0", "n0", "n1", "n1"], interruptible=True)
    assert stopped(site(pods, nodes=2, limit=500)) == keys(pods)
    pods[0] = replace(pods[0], interruptible=False)
    assert stopped(site(pods, nodes=2, limit=500)) == []


@pytest.mark.parametrize(
    "wish",
    [
        {"sizes": (lambda *_: [Pause("a-0", ASKED)],)},
        {"nodes": (lambda *_: [Drain("n0", ASKED, ("a-0",))],)},
    ],
)
def test_a_policy_that_pauses_one_member_pauses_all(wish):
    pods = gang("a", 2, on=["n0", "n1"], interruptible=True)
    assert stopped(site(pods, nodes=2), replace(LIMITED, **wish)) == keys(pods)


@pytest.mark.parametrize(("nodes", "bound"), [(2, 4), (1, 0)])
def test_a_gang_is_backfilled_whole(nodes, bound):
    policy = replace(LIMITED, backfill=lambda snapshot: lambda pod: snapshot.usable())
    assert len(of_kind(Bind, Cycle(policy).reconcile(site(gang("a"), nodes=nodes)))) == bound


@pytest.mark.parametrize(("limit", "bound"), [(650, 4), (600, 0)])
def test_an_urgent_gang_takes_power_only_if_that_is_enough_for_all(limit, bound):
    relaxed = job("relaxed", 16, node="n2", min_cpu=1.0)
    snapshot = site([*gang("a", due=1.2), relaxed], nodes=3, limit=limit)
    assert started(snapshot) == []
    transaction = Cycle(replace(LIMITED, preempts=lambda *_: True)).reconcile(snapshot)
    assert len(of_kind(Bind, transaction)) == bound
    assert snapshot.cluster.pods["relaxed"].throttled == bool(bound)


def test_the_missing_member_of_a_running_gang_goes_first():
    pods = [job("older", 8, created_at=-HOUR), *gang("a", 2, on=["n0"])]
    assert started(site(pods)) == ["a-1"]


def test_of_two_gangs_that_block_each_other_the_younger_gives_way():
    old, young = gang("old", 2, on=["n0"]), gang("young", 2, on=["n0"], created_at=1)
    assert stopped(site([*old, *young], now=60)) == []
    snapshot = site([*old, *young], now=300)
    assert stopped(snapshot) == ["young-0"]
    assert stopped(snapshot) == []
    snapshot.cluster.put_pod(young[0].successor(300))
    assert started(snapshot) == ["old-1"]


@pytest.mark.parametrize("interruptible", [True, False])
def test_no_stalled_gang_is_evicted_where_no_envelope_is_enforced(interruptible):
    pods = [pod for name in "ab" for pod in gang(name, 2, on=["n0"], interruptible=interruptible)]
    assert stopped(site(pods, now=300), FALLBACK) == []
    assert len(stopped(site(pods, now=300))) == 1


def test_a_gang_of_no_declared_size_is_not_evicted_for_another():
    young = gang("young", 2, on=["n0"], mark=Gang("young", counted=False), created_at=1)
    transaction = Transaction(snapshot := site([*gang("old", 2, on=["n0"]), *young], now=300))
    assert not transaction.propose(Evict("young-0", ASKED))
    assert stopped(snapshot) == ["old-0"]


@pytest.mark.parametrize(("interruptible", "evicted"), [(True, ["a-0"]), (False, [])])
def test_a_gang_that_waits_for_other_work_is_paused_only_by_consent(interruptible, evicted):
    pods = [*gang("a", 2, on=["n0"], interruptible=interruptible), job("other", 8, node="n0")]
    assert stopped(site(pods, now=300)) == evicted


@pytest.mark.parametrize("seed", range(20))
def test_no_gang_runs_in_part_as_the_limit_moves(seed):
    draw, cycle = random.Random(seed), Cycle(LIMITED)
    gangs = [
        gang(f"g{i}", draw.randint(2, 5), draw.choice((2, 8)), interruptible=draw.random() < 0.7)
        for i in range(5)
    ]
    snapshot, seen = site([pod for each in gangs for pod in each], nodes=4), set()
    cluster = snapshot.cluster
    for limit in (2000, *(draw.uniform(400, 1000) for _ in range(8))):
        envelope = replace(snapshot.envelope, grid_limit_watts=limit)
        snapshot = replace(snapshot, now=snapshot.now + 60, envelope=envelope)
        assert cycle.place(snapshot).error is cycle.reconcile(snapshot).error is None
        for pod in [each for each in cluster.pods.values() if each.terminating]:
            cluster.put_pod(pod.successor(snapshot.now))
        for members in gangs:
            (waits,) = {cluster.pods[pod.key].node is None for pod in members}
            seen.add(waits)
    assert False in seen
