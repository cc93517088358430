"""What a drain may do to the workloads on a node, whichever policy asks for it."""

from dataclasses import replace

import pytest

from policies.cycle import Cycle
from policies.framework import disruption
from policies.framework.transaction import Transaction
from policies.model.actions import Bind, Evict, PowerOff
from policies.model.constraints import Taint
from policies.model.envelope import NodePower, Thresholds
from policies.model.node import NodeState
from policies.model.pod import Control, Workload
from policies.model.reasons import Why
from policies.nodes.idle import IdleFor
from policies.policy import Policy
from policies.presets import build_policy
from policies.scheduling.queue import by_arrival
from policies.scheduling.scheduler import Scheduler
from policies.scheduling.scores import fullest
from tests.policies.sites import job, node, service, site

WHY = Why.IDLE(seconds=1)
ONE_AT_A_TIME = NodePower(min_on=1, max_draining=0.1, idle_after_seconds=0)


def replica(key, on="n0", **fields):
    return service(key, 1, node=on, workload="web", **fields)


def refusal(snapshot, *actions):
    transaction = Transaction(snapshot)
    return None if transaction.propose(*actions) else transaction.last_refusal.why


def test_a_replica_leaves_only_once_the_last_ones_replacement_is_ready():
    snapshot = site([replica("a"), replica("b"), replica("c", "n1")], nodes=3)
    cluster = snapshot.cluster
    cluster.replicas.wanted[Workload("", "web")] = 3
    assert refusal(snapshot, Evict("a", WHY), Evict("b", WHY)) is Why.REPLICA_MISSING
    assert refusal(snapshot, Evict("a", WHY)) is None
    for change in (
        lambda: None,
        lambda: cluster.remove_pod("a"),
        lambda: cluster.put_pod(replica("d", None)),
        lambda: cluster.put_pod(replica("d", "n2", ready=False)),
    ):
        change()
        assert refusal(snapshot, Evict("b", WHY)) is Why.REPLICA_MISSING
        assert refusal(snapshot, PowerOff("n1", WHY)) is Why.REPLICA_MISSING
    cluster.put_pod(replica("d", "n2"))
    assert refusal(snapshot, Evict("b", WHY)) is None


def test_a_replica_that_takes_long_to_stop_holds_up_nothing_once_it_is_replaced():
    snapshot = site([replica("old", terminating=True), replica("b"), replica("new", "n1")], nodes=2)
    snapshot.cluster.replicas.wanted[Workload("", "web")] = 2
    assert refusal(snapshot, Evict("b", WHY)) is None


def test_replicas_that_serve_nobody_leave_one_at_a_time_too():
    snapshot = site([replica("a", ready=False), replica("b", ready=False)], nodes=2)
    assert refusal(snapshot, Evict("a", WHY)) is None
    assert refusal(snapshot, Evict("b", WHY)) is Why.REPLICA_LEAVING


def test_namesakes_in_other_namespaces_and_the_pods_of_a_job_are_not_replicas():
    pausable = {"node": "n0", "workload": "render", "interruptible": True}
    pods = [replica("a", namespace="x"), replica("b", namespace="y")]
    snapshot = site([*pods, job("c", 1, **pausable), job("d", 1, **pausable)], nodes=2)
    assert refusal(snapshot, *(Evict(key, WHY) for key in "abcd")) is None


def test_an_empty_node_does_not_wait_for_a_slow_drain_but_a_busy_one_does():
    nodes = [node("slow", state=NodeState.DRAINING), *map(node, ("busy", "e1", "e2", "other"))]
    pods = [service("leaving", 1, node="slow", terminating=True), service("s", 1, node="busy")]
    snapshot = site(pods, nodes, node_power=ONE_AT_A_TIME)
    assert refusal(snapshot, PowerOff("busy", WHY)) is Why.DRAIN_BUDGET
    assert refusal(snapshot, PowerOff("e1", WHY)) is None
    assert refusal(snapshot, PowerOff("e2", WHY)) is Why.DRAIN_BUDGET


def test_an_empty_node_stays_on_for_the_pods_of_a_drain_that_is_under_way():
    nodes = [node("slow", state=NodeState.DRAINING), node("full"), node("empty")]
    pods = [service("waits", 4, node="slow"), service("s", 15, node="full")]
    snapshot = site(pods, nodes, node_power=ONE_AT_A_TIME)
    assert refusal(snapshot, PowerOff("empty", WHY)) is Why.NOWHERE_TO_GO


@pytest.mark.parametrize("policy", ["autoscale", "dynamic-backfill", "adaptive"])
@pytest.mark.parametrize("anchor", ["rule", "pod"])
def test_a_node_that_must_stay_on_is_filled_first(policy, anchor):
    kept = node("kept", stays_on=Why.CONTROL_PLANE() if anchor == "rule" else None)
    pinned = Why.LOCAL_STORAGE() if anchor == "pod" else None
    pods = [service("a", 4, node="fuller"), service("b", 1, node="kept", pinned=pinned)]
    cycle = Cycle(build_policy(policy))
    snapshot = cycle.planned(site([*pods, service("new", 1)], [node("fuller"), kept]))
    assert [each.node for each in cycle.place(snapshot).actions if type(each) is Bind] == ["kept"]


def test_replicas_that_share_a_node_are_drained_under_the_lambda_rule_too():
    rules = replace(ONE_AT_A_TIME, thresholds=Thresholds())
    pods = [replica("a"), replica("b"), service("c", 10, node="n1")]
    actions = (
        Cycle(build_policy("dynamic-backfill")).reconcile(site(pods, 2, node_power=rules)).actions
    )
    assert [(type(each), each.node) for each in actions] == [(PowerOff, "n0")]


def consolidate(policy, nodes, cores):
    """Play drains to their end beside a scheduler that spreads. Returns each pod's moves."""
    pods = [
        service(f"on-{name}", cpu, node=name, control=Control.NONE) for name, cpu in cores.items()
    ]
    snapshot, cycle = site(pods, nodes, node_power=ONE_AT_A_TIME), Cycle(policy)
    cluster, moves = snapshot.cluster, dict.fromkeys((pod.key for pod in pods), 0)
    for step in range(150):
        avoid = cycle.reconcile(cycle.planned(replace(snapshot, now=10.0 * step))).next_to_go
        for drained in snapshot.nodes(snapshot.usable(NodeState.DRAINING)):
            for pod in cluster.pods_on(drained.name):
                free = dict(zip(cluster.rows, cluster.free("cpu"), strict=True))
                on = [each.name for each in snapshot.nodes(snapshot.usable()) if not each.taints]
                fits = [name for name in on if free[name] >= pod.cpu]
                chosen = max(fits, key=lambda name: (name not in avoid, free[name]))
                cluster.put_pod(replace(pod, node=chosen))
                moves[pod.key] += 1
            cluster.put_node(replace(drained, state=NodeState.OFF))
    assert not avoid
    return sorted(moves.values()), sum(cluster.workloads > 0)


def drains_all():
    return Policy(by_arrival, fullest, nodes=(IdleFor(lambda snapshot: snapshot.usable()),))


@pytest.mark.parametrize("policy", [None, "dynamic-backfill", "adaptive"])
def test_of_five_light_nodes_no_pod_moves_twice(policy):
    nodes = [node(f"n{i}") for i in range(5)]
    built = build_policy(policy) if policy else drains_all()
    assert consolidate(built, nodes, {each.name: 1 for each in nodes}) == ([0, 1, 1, 1, 1], 1)


@pytest.mark.parametrize("policy", [None, "dynamic-backfill", "adaptive"])
def test_a_light_node_is_emptied_into_one_that_must_stay_on(policy):
    nodes = [node("n0"), node("kept", stays_on=Why.RUNS_OPERATOR())]
    built = build_policy(policy) if policy else drains_all()
    assert consolidate(built, nodes, {"n0": 3, "kept": 1}) == ([0, 1], 1)


def test_replacements_open_a_second_node_when_the_first_is_full_and_count_on_no_tainted_one():
    control = node("control", taints=(Taint("control-plane"),), stays_on=Why.CONTROL_PLANE())
    nodes = [node(f"n{i}") for i in range(6)]
    cores = {each.name: 5 for each in nodes}
    assert consolidate(drains_all(), [control, *nodes], cores) == ([0, 0, 1, 1, 1, 1], 2)


def quarter_full(nodes):
    pods = [service(f"s{i}-{j}", 2, node=f"n{i}") for i in range(nodes) for j in range(2)]
    return site(pods, nodes=nodes)


def test_many_drains_in_one_round_place_each_pod_only_a_few_times(monkeypatch):
    placed, schedule_one = [], Scheduler.schedule_one

    def counted(scheduler, pod, among):
        placed.append(pod.key)
        return schedule_one(scheduler, pod, among)

    monkeypatch.setattr(Scheduler, "schedule_one", counted)
    transaction = Transaction(quarter_full(120))
    drained = [transaction.propose(PowerOff(f"n{i}", WHY)) for i in reversed(range(120))]
    assert drained == [True] * 90 + [False] * 30
    assert {reason.why for _, reason in transaction.refused} == {Why.NOWHERE_TO_GO}
    assert len(placed) < disruption.MOST_PLACED_ANEW + 3 * 240  # anew each time, over 13,000
    assert all(
        pod.node == "n" + key[1:-2] for key, pod in transaction.snapshot.cluster.pods.items()
    )


@pytest.mark.parametrize("most_anew", [0, 1, 1000])
def test_the_room_for_drains_follows_all_else_that_a_round_does(monkeypatch, most_anew):
    monkeypatch.setattr(disruption, "MOST_PLACED_ANEW", most_anew)
    snapshot = quarter_full(4)
    snapshot.cluster.put_pod(service("new", 2))
    transaction = Transaction(snapshot)

    def drains(*nodes):
        return [transaction.propose(PowerOff(name, WHY)) for name in nodes]

    with transaction.trial():
        assert drains("n0", "n1", "n2") == [True] * 3
    assert drains("n3", "n2") == [True] * 2
    with transaction.trial():
        assert transaction.propose(Bind("new", "n0", WHY))
        assert drains("n1") == [False]
    assert drains("n0") == [True]
