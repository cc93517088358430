"""On random sites, no plan exceeds a node or the envelope, is early, or goes below min-cpu."""

import random
from dataclasses import replace

import numpy as np
import pytest

from policies.model.envelope import Battery
from policies.model.node import PowerProfile
from policies.model.snapshot import Readings
from policies.published.rostirolla.plan import NO_ROOM
from policies.published.rostirolla.presets import PRESETS
from tests.policies.published.rostirolla.plans import moments, on_node, plan_for, site_watts
from tests.policies.sites import GIB, HOUR, hourly, job, node, phases, service, site

PROFILES = (
    PowerProfile((100, 260), 5, 120, 150, 10, 80),
    PowerProfile((60, 90, 130, 240), 8, 200, 170, 5, 50),
)
ROUNDING = 0.05


def random_job(name, draw):
    cpu, length = draw.choice((1, 2, 4, 8)), draw.uniform(0.05, 3)
    released = draw.choice((0, draw.uniform(0, 5)))
    parts = [(length / 3, cpu * draw.uniform(0.1, 1)) for _ in range(3)]
    return job(
        name,
        cpu,
        length,
        due=draw.choice((None, *[released + length * draw.uniform(1, 4)] * 5)),
        not_before=released * HOUR,
        memory_bytes=draw.choice((1, 8, 24)) * GIB,
        min_cpu=draw.choice((None, cpu / 4)),
        phases=draw.choice(((), phases(*parts))),
        interruptible=draw.random() < 0.2,
    )


def random_site(seed, jobs=24, services=2):
    """The grid alone carries the services, which would start whatever the supply."""
    draw = random.Random(seed)
    nodes = [
        node(f"n{n}", cpu=draw.choice((8, 16)), profile=draw.choice(PROFILES)) for n in range(4)
    ]
    pods = [random_job(f"job-{n}", draw) for n in range(jobs)]
    daily = [phases((draw.uniform(1, 5), 2), (3, 0.5)) for _ in range(services)]
    pods += [service(f"web-{n}", 2, phases=each, min_cpu=0.4) for n, each in enumerate(daily)]
    forecast = hourly(*(draw.uniform(0, 700) for _ in range(12)))
    pue = draw.choice((1.0, 1.3))
    return site(pods, nodes, 330 * pue if services else 45, renewable=forecast, pue=pue)


def check_pods(plan, snapshot):
    times = moments(plan)
    for row, each in enumerate(snapshot.cluster.nodes):
        requested, _, memory, _ = on_node(plan, row, times)
        assert requested.max() <= each.cpu + 1e-6
        assert memory.max() <= each.memory_bytes
    assert plan.starts.keys() >= snapshot.cluster.pending.keys()
    for key, pod in snapshot.cluster.pending.items():
        start, floor = plan.starts[key], pod.min_cpu or pod.cpu
        if start is NO_ROOM:
            continue
        demand, whole = plan.bookings[key].demand, plan.bookings[key].slowed_from
        assert start.at >= max(pod.not_before, snapshot.now)
        assert min(start.cpu_limit or floor, start.cpu_request or floor, *demand.held) >= floor
        wanted = whole.used.min() if whole else 0
        assert all(
            used >= min(floor, wanted) or (pod.interruptible and not used) for used in demand.used
        )


def check_envelope(plan, snapshot):
    envelope, times = snapshot.envelope, moments(plan)
    least = envelope.renewable.values.min()  # what is counted on after the forecast
    allowed = [envelope.renewable.at(time, least) + envelope.grid_limit_watts for time in times]
    assert (site_watts(plan, snapshot, times) - allowed).max() <= ROUNDING


@pytest.mark.parametrize("policy", PRESETS)
@pytest.mark.slow
def test_every_preset_keeps_every_bound(policy):
    for seed in range(4):
        snapshot = random_site(f"{policy} {seed}")
        plan = plan_for(snapshot, policy)
        assert len(plan.bookings) > 15
        check_pods(plan, snapshot)
        check_envelope(plan, snapshot)


@pytest.mark.parametrize("policy", ["cross-correlation", "first-fit", "genetic"])
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.slow
def test_the_bounds_hold_as_jobs_arrive_and_leave_and_the_supply_falls(policy, seed):
    draw, snapshot = random.Random(seed), random_site(seed, jobs=12, services=0)
    for turn in range(6):
        snapshot = replace(snapshot, plan=plan_for(snapshot, policy))
        check_pods(snapshot.plan, snapshot)
        check_envelope(snapshot.plan, snapshot)
        snapshot.cluster.remove_pod(draw.choice(sorted(snapshot.cluster.pods)))
        for n in range(4):
            snapshot.cluster.put_pod(random_job(f"new-{turn}-{n}", draw))
        if turn == 2:
            less = hourly(*snapshot.envelope.renewable.values * 0.7)
            snapshot = replace(snapshot, envelope=replace(snapshot.envelope, renewable=less))


def test_the_bounds_hold_for_so_many_jobs_that_slots_are_no_longer_split():
    draw = random.Random(1)
    lengths = [draw.uniform(0.001, 0.1) for _ in range(420)]
    jobs = [job(f"job-{n}", 4, each, 12, not_before=n * 77.7) for n, each in enumerate(lengths)]
    snapshot = site(jobs, 2, 0, renewable=hourly(*[200, 400] * 7))
    plan = plan_for(snapshot, "best-fit-due")
    assert len(plan.bookings) == 420
    check_pods(plan, snapshot)
    check_envelope(plan, snapshot)


@pytest.mark.parametrize("seed", range(8))
def test_no_plan_spends_more_than_the_battery_has_above_its_reserve(seed):
    snapshot = random_site(seed, services=0)
    battery = Battery(capacity_wh=1500, max_watts=250, efficiency=0.8, reserve_wh=300)
    envelope = replace(snapshot.envelope, battery=battery)
    snapshot = replace(snapshot, envelope=envelope, readings=Readings(battery_wh=900))
    plan, charge, spent = plan_for(snapshot), 900.0, 0.0
    times = np.arange(5, 12 * HOUR, 10)
    for time, watts in zip(times, site_watts(plan, snapshot, times), strict=True):
        short = watts - envelope.renewable.at(time)
        given = min(max(short, 0), 250, charge * 360)
        if short - envelope.grid_limit_watts > ROUNDING:
            assert short - given <= envelope.grid_limit_watts + ROUNDING
            assert charge > 300 - 5  # sampling every 10 s errs by a few watt-hours
            spent += given / 360
        charge = min(charge + (0.8 * min(max(-short, 0), 250) - given) / 360, 1500)
    assert spent > 0
