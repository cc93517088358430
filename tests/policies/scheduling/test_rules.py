"""What the comparison with kube-scheduler cannot show: cycles, nodes that are off, preferences."""

from collections import Counter
from dataclasses import replace

import pytest

from policies.cycle import FALLBACK, Cycle
from policies.model.actions import Wait
from policies.model.constraints import (
    Constraints,
    HostPort,
    PodSelector,
    PodTerm,
    Requirement,
    Selector,
    Spread,
    Taint,
)
from policies.model.node import NodeState
from policies.model.pod import Control
from policies.scheduling.filters.fit import could_ever_fit, feasible, why_not
from tests.policies.sites import node, service, site


def having(key, value):
    return Selector((Requirement(key, "In", frozenset([value])),))


WEB = PodSelector(having("app", "web"))
BY_ZONE = Constraints(spread=(Spread(WEB, "zone"),))


def machine(name, **fields):
    """Its zone is the first letter of its name."""
    return node(name, labels={"host": name, "zone": name[0]}, **fields)


def web(count, constraints, **fields):
    fields |= {"labels": {"app": "web"}, "constraints": constraints}
    return [service(f"web-{number}", 1, **fields) for number in range(count)]


def placed(pods, nodes):
    """How many web pods one cycle leaves on each node; None stands for pending."""
    snapshot = site(pods, [machine(each) if isinstance(each, str) else each for each in nodes])
    assert Cycle(FALLBACK).place(snapshot).error is None
    return Counter(pod.node for pod in snapshot.cluster.pods.values() if pod.labels)


@pytest.mark.parametrize(
    ("constraints", "expected"),
    [
        (Constraints(host_ports=(HostPort(80),)), {"a1": 1, "a2": 1, "b1": 1, None: 1}),
        (Constraints(anti_affinity=(PodTerm(WEB, "zone"),)), {"a1": 1, "b1": 1, None: 2}),
        (Constraints(sole_claims=("data",)), {"a1": 1, None: 3}),
        (BY_ZONE, {"a1": 2, "b1": 2}),
    ],
)
def test_rules_hold_among_replicas_placed_in_one_cycle(constraints, expected):
    assert placed(web(4, constraints), ["a1", "a2", "b1"]) == expected


@pytest.mark.parametrize(
    ("constraints", "expected"),
    [
        (Constraints(), {"a1": 4}),
        (Constraints(preferred_pods=(PodTerm(WEB, "host", -1),)), {"a1": 2, "a2": 1, "b1": 1}),
        (Constraints(preferred_spread=(Spread(WEB, "zone"),)), {"a1": 2, "b1": 2}),
        (Constraints(preferred_spread=(Spread(WEB, "host", max_skew=3),)), {"a1": 3, "a2": 1}),
        (Constraints(preferred_nodes=((having("zone", "b"), 1),)), {"b1": 4}),
    ],
)
def test_pods_are_packed_as_far_as_their_preferences_allow(constraints, expected):
    assert placed(web(4, constraints), ["a1", "a2", "b1"]) == expected


def test_a_prefer_no_schedule_taint_is_a_last_resort():
    tainted = machine("a1", taints=(Taint("old", effect="PreferNoSchedule"),))
    assert placed(web(3, Constraints()), [tainted, machine("b1", cpu=2)]) == {"b1": 2, "a1": 1}


def test_replicas_use_a_second_node_only_if_it_is_in_use_anyway():
    replicas, nodes = web(4, Constraints(replicas=WEB)), ["a1", "a2", "b1"]
    busy = [service("big", 8, node="a1"), service("small", 1, node="b1")]
    assert placed(replicas + busy, nodes) == {"a1": 3, "b1": 1}
    assert placed(replicas, nodes) == {"a1": 4}


def test_a_spread_waits_for_a_zone_that_can_be_woken():
    snapshot = site(web(2, BY_ZONE), [machine("a1"), machine("b1", state=NodeState.OFF)])
    Cycle(FALLBACK).place(snapshot)
    assert [pod.hold.cause for pod in snapshot.waiting()] == [Wait.NODE]


@pytest.mark.parametrize(
    "fault", [{"unavailable": "is in maintenance"}, {"cpu": 0.5}, {"taints": (Taint("gpu"),)}]
)
def test_a_zone_that_is_off_and_of_no_use_blocks_only_another_schedulers_pods(fault):
    nodes = ["a1", machine("b1", state=NodeState.OFF, **fault)]
    assert placed(web(3, BY_ZONE), nodes) == {"a1": 3}
    assert placed(web(3, BY_ZONE, control=Control.GATE), nodes) == {"a1": 1, None: 2}


@pytest.mark.parametrize(
    ("own", "nominee", "fits"),
    [
        (Constraints(), {"cpu": 15}, True),
        (Constraints(), {"cpu": 16}, False),
        (Constraints(), {"cpu": 16, "priority": -1}, True),
        (Constraints(), {"constraints": Constraints(anti_affinity=(PodTerm(WEB, "host"),))}, False),
        (
            Constraints(host_ports=(HostPort(80, address="10.0.0.1"),)),
            {"constraints": Constraints(host_ports=(HostPort(80),))},
            False,
        ),
        (BY_ZONE, {"labels": {"app": "web"}}, False),
    ],
)
def test_a_nominated_pod_counts_on_its_node_unless_it_is_outranked(own, nominee, fits):
    (pod,) = web(1, own)
    other = replace(service("preemptor", 1, nominated_node="a1"), **nominee)
    snapshot = site([pod, other], [machine("a1"), machine("b1")])
    assert feasible(pod, snapshot.cluster, snapshot.members).tolist() == [fits, True]
    assert feasible(other, snapshot.cluster, snapshot.members)[0]


def test_a_pod_could_ever_fit_where_only_workloads_are_in_its_way():
    nodes = [machine("a1"), machine("a2"), machine("a3", taints=(Taint("gpu"),))]
    pods = [service("tenant", 16, node="a1"), service("agent", 2, node="a2", daemon=True)]
    snapshot, pod = site(pods, nodes), service("big", 15)
    cluster, everywhere = snapshot.cluster, snapshot.members
    assert could_ever_fit(pod, cluster, everywhere).tolist() == [True, False, False]
    assert not could_ever_fit(service("x", 1, extended={"gpu": 1}), cluster, everywhere).any()
    assert why_not(pod, cluster, everywhere) == (
        "1 with a taint that it does not tolerate, 2 with too little cpu"
    )
