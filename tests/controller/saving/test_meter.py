"""The meter, on sites small enough to work out: a node costs 100 W, and a core in use 10 W."""

import random
from dataclasses import replace

import numpy as np
import pytest

from controller.api.accounts import LEVERS, QUANTITIES
from controller.saving import meter as meter_module
from controller.saving.meter import Meter
from controller.saving.sample import Sampler
from policies.model.envelope import Battery
from policies.model.node import DevicePower, NodeState
from policies.model.pod import Control
from policies.model.snapshot import Readings
from tests.policies.sites import HOUR, PROFILE, hourly, job, node, service, site

SUPPLY = {
    "renewable": hourly(0, 0, 1000, 1000),
    "price": hourly(0.3, 0.3, 0.1, 0.1),
    "carbon": hourly(500, 500, 200, 200),
}


def saved(hours, nodes=2, restart_at=None, battery_wh=None, **envelope):
    """Given the pods of each hour."""
    meter, sampler, total = Meter(), Sampler(), np.zeros((len(LEVERS), len(QUANTITIES)))
    for hour, pods in enumerate(hours):
        if hour == restart_at:
            meter, sampler = Meter(), Sampler()
        for quarter in range(4):
            snapshot = site(pods, nodes, now=(hour + quarter / 4) * HOUR, **SUPPLY | envelope)
            snapshot = replace(snapshot, readings=Readings(battery_wh=battery_wh))
            total += meter.read(sampler(snapshot), snapshot, HOUR / 4).parts
    return dict(zip(LEVERS, total.round(6).tolist(), strict=True))


def started(hour, cpu=10, key="j", **fields):
    return job(key, cpu, node="n0", started_at=hour * HOUR, **fields)


NONE = [0, 0, 0, 0]
ONE_OFF = [node("n0"), node("n1", state=NodeState.OFF)]


def test_a_job_held_for_the_sun_saves_what_it_would_have_cost_on_arrival():
    held = saved([[job("j", 10)], [job("j", 10)], [started(2)]])
    assert held == {"power_off": NONE, "sizing": NONE, "shifting": [0, 0.1, 0.03, 0.05]}


def test_a_job_that_is_still_held_or_was_held_before_a_restart_saves_nothing():
    assert saved([[job("j", 10)]] * 3)["shifting"] == NONE
    assert saved([[job("j", 10)], [job("j", 10)], [started(2)]], restart_at=2)["shifting"] == NONE


def test_a_job_held_into_the_dark_is_a_loss():
    found = saved([[], [], [started(2)]], renewable=hourly(1000, 0, 0))
    assert found["shifting"] == [0, -0.1, -0.01, -0.02]


@pytest.mark.parametrize("why", [{"not_before": 2 * HOUR}, {"control": Control.NONE}])
def test_a_wait_that_was_not_wattsheds_is_not_credited(why):
    assert saved([[], [], [started(2, **why)]])["shifting"] == NONE


def test_a_wait_for_the_only_gpu_is_not_credited_but_a_choice_to_wait_is():
    profile = replace(PROFILE, devices=(DevicePower("gpu", 0, 300),))
    nodes, gpu = [node("n0", profile=profile, extended={"gpu": 1})], {"extended": {"gpu": 1}}
    first, second = started(0, 1, "first", **gpu), started(2, 1, "second", **gpu)
    assert saved([[first], [first], [second]], nodes)["shifting"] == NONE
    assert saved([[], [], [second]], nodes)["shifting"][1] == 0.31


def test_a_jobs_later_pods_are_as_late_as_its_first():
    waves = [started(2, runs_after=1)], [started(3, key="next", created_at=3 * HOUR)]
    assert saved([[], [], *waves])["shifting"][1] == 0.2


def test_a_battery_that_would_have_covered_the_job_leaves_nothing_to_save():
    battery = {"battery": Battery(5000, 1000), "battery_wh": 5000}
    assert saved([[], [], [started(2)]], **battery)["shifting"] == NONE


def test_an_off_node_counts_for_sizing_as_far_as_the_declared_requests_would_need_it():
    web = service("web", 20, node="n0", resized_request=5.0, resized_limit=5.0)
    found = saved([[web]], ONE_OFF, pue=2)
    assert found["sizing"] == [0.05, 0.05, 0.015, 0.025]
    assert found["power_off"] == [0.15, 0.15, 0.045, 0.075]


def test_uneven_load_on_curved_profiles_is_no_saving_while_every_node_is_on():
    nodes = [node(name, profile=replace(PROFILE, watts=(100, 250, 260))) for name in ("n0", "n1")]
    assert saved([[started(0, 16)]], nodes) == dict.fromkeys(LEVERS, NONE)


@pytest.mark.parametrize("seed", range(5))
def test_merging_the_past_keeps_it_small_and_books_no_energy(monkeypatch, seed):
    monkeypatch.setattr(meter_module, "MAX_SLOTS", 40)
    monkeypatch.setattr(meter_module, "SLOTS_PER_AGE", 3)
    draw, meter, now, total = random.Random(seed), Meter(), 0.0, np.zeros((3, 4))
    for _ in range(200):
        pod = started(now / HOUR, draw.uniform(1, 8), created_at=now * draw.random())
        snapshot, seconds = site([pod], ONE_OFF, now=now, **SUPPLY), draw.uniform(1, 120)
        total += meter.read(Sampler()(snapshot), snapshot, seconds).parts
        now += seconds
    assert total[:, 0] == pytest.approx([0.1 * now / HOUR, 0, 0], abs=1e-9)
    assert len(meter._slots) <= 40
