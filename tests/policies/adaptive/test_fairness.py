"""`adaptive` among unlike nodes, tenants and pods that cannot run: none harms the others."""

from dataclasses import replace
from itertools import compress

import pytest

from policies.adaptive import adaptive
from policies.cycle import Cycle
from policies.estimate.learned import Learned
from policies.model.actions import Bind, Wait
from policies.model.envelope import Battery
from policies.model.node import NodeState
from policies.model.pod import Gang
from policies.model.snapshot import Readings
from simulator.replay.run import replay_preset
from simulator.scenario.model import Job, NodeGroup
from tests.policies.adaptive.test_replayed import PROFILE, known, outcome
from tests.policies.adaptive.test_replayed import site as scenario
from tests.policies.adaptive.test_timing import SUN_AT_SIX, start_of
from tests.policies.sites import HOUR, hourly, job, node, phases, service, site

DAY = 24 * HOUR


def cycled(snapshot):
    """The cluster after a plan, a round of placing and one of reconciling, and the actions."""
    cycle = Cycle(adaptive())
    snapshot = cycle.planned(snapshot)
    rounds = [cycle.place(snapshot), cycle.reconcile(snapshot)]
    assert [each.error for each in rounds] == [None, None]
    return snapshot.cluster, [action for each in rounds for action in each.actions]


def taught(days, cores):
    """Has seen a job of this size and of four hours come every four hours, until time 0."""
    learned = Learned()
    for index in range(-6 * days, 0):
        pod = job("past", cores, 4, due=4 * index + 12, created_at=4 * index * HOUR)
        learned.job_ran_in(None, pod, 4 * (index + 1) * HOUR, 4 * HOUR, None)
    return learned


@pytest.mark.slow
def test_small_and_large_nodes_under_one_profile_are_each_filled_by_their_own_size():
    groups = (NodeGroup("big", 1, 64, 256, PROFILE), NodeGroup("small", 6, 4, 64, PROFILE))
    work = [known(f"j{n}", 0, 1, 4, 1.5 + n / 20, min_cpu=1) for n in range(20)]
    summary = replay_preset(
        replace(scenario(2.5, work, [0] * 40), nodes=groups), "adaptive"
    ).summary
    assert (summary["jobs_late"], summary["overloaded_share"]) == (0, 0)


def test_the_last_room_on_a_running_node_goes_to_the_higher_priority():
    running = [job(f"r{n}", 4, 0.5 + 2 * n, due=None, node=f"n{n // 4}") for n in range(7)]
    waiting = [job("sooner", 4, due=20), job("important", 4, due=20.1, priority=10)]
    _, actions = cycled(site(running + waiting, 2, renewable=hourly(*[0] * 40)))
    assert [each.pod for each in actions if isinstance(each, Bind)] == ["important"]


@pytest.mark.parametrize(("stored_wh", "starts"), [(0, False), (5000, True)])
def test_a_battery_carries_a_job_through_the_evening_only_if_it_is_charged(stored_wh, starts):
    sun = hourly(180, *[0] * 11, *[2000] * 12)
    battery = Battery(5000, 1000)
    snapshot = site([job("a", 8, 4, due=None)], limit=120, renewable=sun, battery=battery)
    cluster, _ = cycled(replace(snapshot, readings=Readings(battery_wh=stored_wh)))
    assert (cluster.pods["a"].node is not None) is starts


def test_under_a_loose_limit_a_new_planner_shifts_rigid_jobs_like_an_old_one():
    learned = taught(days=5, cores=16)
    work = [job(f"j{n}", 4, 2) for n in range(4)]
    snapshot = site(work, 8, limit=1e5, renewable=SUN_AT_SIX)
    old, new = (
        adaptive().planner(replace(snapshot, estimator=each))
        for each in (learned, Learned.restored(learned.export()))
    )
    assert old.starts == new.starts
    assert min(start.at for start in new.starts.values()) >= 6 * HOUR


def test_expected_arrivals_grow_with_the_history_seen_and_fade_when_jobs_stop_coming():
    def cores(learned, now=0.0):
        snapshot = site([])
        day = hourly(0, 0, step=DAY).edges[:2] + now
        return learned.arrivals_ahead(snapshot.envelope, day).core_seconds[0] / DAY

    one, three, many = (cores(taught(days, cores=10)) for days in (1, 3, 30))
    assert 4 < one < three < many < 10
    assert cores(taught(30, cores=10), now=30 * DAY) < 0.2


@pytest.mark.parametrize(
    "ghost", [service("later", 16, not_before=300 * DAY), service("misfit", 8, extended={"tpu": 1})]
)
def test_a_service_that_cannot_start_is_no_load(ghost):
    sun = hourly(*[0] * 6, *[200] * 3, *[0] * 15)
    plans = [
        adaptive().planner(site([job("a", 8), *more], renewable=sun)) for more in ([], [ghost])
    ]
    assert plans[0].starts["a"] == plans[1].starts["a"]
    assert plans[0].demand.values.tolist() == plans[1].demand.values.tolist()


@pytest.mark.parametrize(("namespace", "runs"), [("other", True), ("tenant", False)])
def test_room_kept_for_one_tenant_does_not_make_another_late(namespace, runs):
    pods = [
        job("overruns", 0.01, 1 / 6, due=0.5, node="n0", namespace="tenant"),
        job("whole", 16, 1, due=0.6, namespace="tenant"),
        job("small", 1, 2, due=3.02, namespace=namespace),
    ]
    cluster, _ = cycled(site(pods, now=HOUR))
    assert (cluster.pods["small"].node is not None) is runs


def test_no_node_is_kept_for_a_job_that_has_room_and_waits_for_power():
    busy = [job(f"b{n}", 16, 0.1, due=None, node=f"n{n}") for n in range(2)]
    sun = hourly(*[2000] * 3, *[0] * 9, *[2000] * 28)
    cycle = Cycle(adaptive())
    waiting = [job("long", 16, 10, due=1), job("later", 1, due=30)]
    snapshot = cycle.planned(site([*busy, *waiting], 2, 150, renewable=sun))
    assert snapshot.plan.reservation.pod == "long"
    for number, pod in enumerate(busy):
        snapshot.cluster.remove_pod(pod.key)
        terms = {"interruptible": True, "gang": Gang("g", 2), "run_now": True}
        snapshot.cluster.put_pod(job(f"g{number}", 12, 0.2, due=1.01, **terms))
    cycle.place(replace(snapshot, now=370))
    assert [snapshot.cluster.pods[key].node for key in ("long", "g0", "g1")] == [None, "n0", "n1"]


def test_jobs_without_a_due_date_wait_if_the_sun_will_not_last_for_them():
    sun = hourly(2000, *[0] * 11, *[2000] * 12)
    work = [job(f"j{n}", 16, 3, due=None) for n in range(4)]
    nodes = [node("n0"), *(node(f"n{n}", state=NodeState.OFF) for n in range(1, 4))]
    snapshot = site(work, nodes, limit=300, renewable=sun)
    planned = adaptive().planner(snapshot).demand
    # Four nodes at 260 W for three hours.
    assert planned.values @ (planned.edges[1:] - planned.edges[:-1]) >= 4 * 260 * 3 * HOUR - 1
    cluster, _ = cycled(snapshot)
    held = [pod.hold.cause for pod in cluster.pending.values()]
    assert held == [Wait.ENVELOPE] * 3


@pytest.mark.parametrize(("limit", "started"), [(650, ["a"]), (430, [])])
def test_cores_that_services_request_and_leave_idle_need_no_power_before_a_job_starts(
    limit, started
):
    """The services draw 330 W, and the job 140 W on a fourth node. Filling all four takes 900."""
    services = [service(f"s{n}", 16, node=f"n{n}", phases=phases((99, 1))) for n in range(3)]
    snapshot = site([*services, job("a", 4, due=None)], 4, limit, renewable=hourly(0, 0))
    snapshot = replace(snapshot, estimator=taught(3, 64))
    _, actions = cycled(snapshot)
    assert [each.pod for each in actions if isinstance(each, Bind)] == started


@pytest.mark.slow
def test_with_more_work_than_power_a_rigid_job_is_not_passed_over_for_ever():
    stream = [known(f"j{n}", n / 12, 0.5, 4, n / 12 + 1, min_cpu=1) for n in range(60)]
    rigid = Job("rigid", 0.55 * HOUR, 600, 12, 1, due_s=0.75 * HOUR, estimate_s=600)
    result = replay_preset(
        scenario(5, [*stream, rigid], [0] * 40, grid_limit_watts=300), "adaptive"
    )
    assert outcome(result, "rigid").ended_s is not None
    assert outcome(result, "j59").started_s is None  # there is a backlog to the end


def test_a_job_is_not_started_just_before_the_sun_is_up():
    snapshot = site([job("a", 8)], renewable=SUN_AT_SIX, now=6 * HOUR - 20)
    assert start_of("a", snapshot) == 6 * HOUR


def test_daemons_do_not_count_as_services_that_need_nodes():
    daemons = [service(f"agent-{n}", 4, node=f"n{n}", daemon=True) for n in range(12)]
    plan = adaptive().planner(site([*daemons, service("web", 2, node="n7")], 12))
    assert list(compress(plan.nodes.names, plan.nodes.for_services)) == ["n7"]


def test_a_gang_has_one_turn_and_later_waves_count_as_load():
    gang = [job(f"m{n}", 8, gang=Gang("mpi")) for n in range(6)]
    starts = adaptive().planner(site(gang, 3, renewable=hourly(*[0] * 6, *[300] * 18))).starts
    assert len({start.at for start in starts.values()}) == 1

    def kwh(pod):
        demand = adaptive().planner(site([pod])).demand
        return demand.values @ (demand.edges[1:] - demand.edges[:-1]) / HOUR / 1000

    # Each hour of a whole node takes 0.26 kWh.
    assert kwh(job("a", 16, runs_after=3)) == pytest.approx(4 * 0.26, rel=0.1)


@pytest.mark.slow
def test_a_job_that_has_overrun_its_estimate_is_neither_slowed_nor_paused():
    terms = {"min_cpu": 1, "interruptible": True, "due_s": 30 * HOUR, "estimate_s": HOUR / 2}
    work = [Job("overruns", 0, 3 * HOUR, 8, 1, **terms)]
    result = replay_preset(scenario(3.5, work, [500, 0, 0, 0, 0, *[500] * 30], count=1), "adaptive")
    assert outcome(result, "overruns").ended_s == 3 * HOUR
