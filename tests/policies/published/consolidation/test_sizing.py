"""Right-sizing, and moving a pod when raising in place is not enough. A node has 16 cores."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from policies.cycle import Cycle
from policies.model.actions import Bind, Evict, PowerOn, Resize
from policies.model.node import NodeState
from policies.model.pod import Control
from policies.model.reasons import Why
from policies.nodes.relief import Relieve
from policies.policy import Policy
from policies.published.berral.predicted import Healthiest
from policies.resize.requests import ExpectedUse, RightSize
from policies.scheduling.queue import by_arrival
from tests.policies.published.consolidation.bench import Bench, consenting
from tests.policies.sites import GIB, HOUR, node, service

GUARANTEED = {"guaranteed": True, "declared_limit": 4}


def sizing(pods, nodes=1, **predicted):
    parts = {"request": ExpectedUse(), "sizes": (RightSize(),), "nodes": (Relieve(),)}
    return Bench(Policy(by_arrival, Healthiest(), **parts), pods, nodes, predicted)


def test_a_pending_pod_is_lowered_before_it_is_bound_and_so_fits():
    bench = sizing([service("big", 14, node="n0"), consenting("web", 4, node=None)], web=1)
    resize, bind = bench.place(0)
    assert (type(resize), resize.cpu_request, type(bind)) == (Resize, 1.1, Bind)


def test_a_running_pod_is_lowered_in_place_and_keeps_its_limit_and_memory():
    bench = sizing([consenting("web", 4, declared_limit=6)], web=1)
    (resize,) = bench.reconcile(0)
    assert (resize.cpu_request, resize.cpu_limit) == (1.1, 6)
    assert resize.reason == "request lowered to 1.1 CPU for its expected use; it declared 4 CPU"
    assert bench.cluster.pods["web"].memory_bytes == GIB


def test_a_request_stops_at_min_cpu():
    bench = sizing([consenting("web", 4, min_cpu=2)], web=0.1)
    bench.reconcile(0)
    assert bench.request("web") == 2


@pytest.mark.parametrize(
    "fields", [{"min_cpu": None}, {"keeps_request": True}, {"control": Control.NONE}]
)
def test_a_pod_without_consent_or_under_an_autoscaler_is_left_alone(fields):
    assert sizing([consenting("web", 4, **fields)], web=1).reconcile(0) == []


def test_a_pod_that_gains_an_autoscaler_gets_its_request_back():
    bench = sizing([consenting("web", 4, resized_request=1.1, keeps_request=True)], web=1)
    (resize,) = bench.reconcile(0)
    assert resize.cpu_request == 4 and "an autoscaler reads it" in resize.reason


def test_nothing_is_lowered_on_a_stale_view():
    assert sizing([consenting("web", 4)], web=1).reconcile(0, stale=True) == []


def test_a_raise_comes_at_once_and_a_second_cut_after_two_hours():
    bench = sizing([consenting("web", 4, resized_request=1.1)], web=2)
    bench.reconcile(0)
    assert bench.request("web") == 2.2
    bench.predicted["web"] = 1
    assert bench.reconcile(60) == bench.reconcile(2 * HOUR) == []
    bench.reconcile(2 * HOUR + 60)
    assert bench.request("web") == 1.1


@pytest.mark.parametrize("cores", [1.5, 2.2])
def test_a_small_change_is_not_worth_a_write(cores):
    bench = sizing([consenting("web", 4, resized_request=2)], web=cores)
    assert bench.reconcile(0) == bench.reconcile(3 * HOUR) == []


def test_a_guaranteed_pod_keeps_a_wider_margin_and_its_class():
    (resize,) = sizing([consenting("db", 4, **GUARANTEED)], db=1).reconcile(0)
    assert resize.cpu_request == resize.cpu_limit == 1.5


def test_a_guaranteed_pod_that_reaches_its_limit_gets_everything_and_keeps_it_for_hours():
    bench = sizing([consenting("db", 4, **GUARANTEED)], db=1)
    bench.reconcile(0)
    bench.cluster.record_use({"db": 1.5})
    bench.reconcile(10)
    assert bench.request("db") == 4
    bench.cluster.record_use({"db": 1})
    assert bench.reconcile(20) == bench.reconcile(HOUR) == []


def test_a_raise_takes_what_room_there_is():
    bench = sizing([service("big", 13, node="n0"), consenting("web", 8, resized_request=1)], web=6)
    bench.reconcile(0)
    assert bench.request("web") == 3


def test_pods_on_full_nodes_do_not_keep_a_raise_from_one_that_has_room():
    blocked = [consenting(f"p{index}", 2, resized_request=0.2) for index in range(80)]
    bench = sizing([*blocked, consenting("web", 2, node="n1", resized_request=0.5)], 2)
    bench.cycle = Cycle(replace(bench.cycle.policy, nodes=()))
    bench.reconcile(0)
    assert bench.request("web") == 2


def hot(nodes=2, **fields):
    """n0 is fully requested and uses 15 cores, of which `web` has asked for none."""
    web = consenting("web", 8, resized_request=1, **fields)
    bench = sizing([service("big", 15, node="n0", pinned=Why.LOCAL_STORAGE()), web], nodes, web=1)
    bench.cluster.record_use({"big": 10, "web": 5})
    return bench


def test_a_pod_that_cannot_be_raised_is_moved_before_its_node_overloads():
    (evict,) = hot().reconcile(0)
    assert evict == Evict("web", "moved: n0 uses 94% of its CPU and cannot raise requests")


def test_a_node_is_woken_for_the_move_if_none_has_room():
    (wake,) = hot([node("n0"), node("n1", state=NodeState.OFF)]).reconcile(0)
    assert isinstance(wake, PowerOn) and wake.node == "n1"


@pytest.mark.parametrize("fields", [{"budgets": ("web",)}, {"pinned": Why.LOCAL_STORAGE()}])
def test_a_protected_pod_is_not_moved(fields):
    assert hot(**fields).reconcile(0) == []


def test_a_workload_is_moved_once_an_hour_at_most():
    bench = hot(workload="shop")
    web = bench.cluster.pods["web"]
    assert bench.reconcile(0)
    bench.cluster.put_pod(web)
    assert bench.reconcile(HOUR / 2) == []
    assert bench.reconcile(HOUR + 1)


def test_a_node_full_of_pods_that_use_what_they_asked_for_is_left_alone():
    bench = sizing([consenting("a", 8), consenting("b", 8)], 2)
    bench.cluster.record_use({"a": 8, "b": 8})
    assert bench.reconcile(0) == []


@pytest.mark.parametrize("fields", [{}, {**GUARANTEED, "resized_limit": 1.5}])
def test_a_gap_in_telemetry_moves_nothing(fields):
    keys = [f"web-{index}" for index in range(10)]
    pods = [consenting(key, 4, resized_request=1.5, **fields) for key in keys]
    assert sizing(pods, 2, **dict.fromkeys(keys, 1)).reconcile(0) == []


def test_a_guaranteed_pod_starved_on_an_idle_but_full_node_is_moved():
    db = consenting("db", 4, resized_request=1, resized_limit=1, **GUARANTEED)
    bench = sizing([service("big", 15, node="n0"), db], 2)
    bench.cluster.record_use({"big": 1, "db": 1})
    assert [(type(action), action.pod) for action in bench.reconcile(0)] == [(Evict, "db")]


CORES = st.floats(0, 8)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(st.floats(0.05, 4), st.booleans()), min_size=4, max_size=4),
    st.lists(st.lists(st.tuples(CORES, CORES), min_size=4, max_size=4), min_size=1, max_size=6),
)
def test_requests_stay_within_bounds_and_settle_under_steady_use(terms, periods):
    pods = [
        consenting(f"p{index}", 4, min_cpu=floor, **(GUARANTEED if guaranteed else {}))
        for index, (floor, guaranteed) in enumerate(terms)
    ]
    bench, now = sizing(pods), 0
    bench.cycle = Cycle(replace(bench.cycle.policy, nodes=()))
    for period in periods:
        bench.predicted.update({pod.key: each[0] for pod, each in zip(pods, period, strict=True)})
        for _ in range(8):
            now += HOUR
            limits = [min(bench.cluster.pods[pod.key].cpu_limit, 4) for pod in pods]
            uses = [min(each[1], limit) for each, limit in zip(period, limits, strict=True)]
            bench.cluster.record_use(dict(zip([pod.key for pod in pods], uses, strict=True)))
            actions = bench.reconcile(now)
            for pod in bench.cluster.pods.values():
                assert pod.min_cpu <= pod.cpu_request <= 4
                assert not pod.guaranteed or pod.cpu_request == pod.cpu_limit
        assert actions == []
