"""Observe mode's shadow, and what it assumes about nodes and pods that nobody has set up."""

import random
from dataclasses import replace
from unittest.mock import Mock

import pytest

from controller.cache.assumed import Assumed
from controller.scheduler.sites.shadow import Shadow
from policies.cycle import FALLBACK, Cycle
from policies.model.envelope import NodePower
from policies.model.node import Cap
from policies.model.plan import Start
from policies.model.pod import Control
from policies.model.reasons import Why
from policies.presets import build_policy
from tests.controller.cache import objects
from tests.controller.cache.objects import CREATED
from tests.policies.sites import HOUR, job, node, service, site

NO_DRIVER = Why.NO_DRIVER(profile="servers")
AT_ONCE = NodePower(min_on=0, max_draining=1, idle_after_seconds=0)
HOLDS_FOR_AN_HOUR = replace(FALLBACK, start=lambda *_: Start(HOUR, Why.RENEWABLE_POWER()))


def test_a_held_job_runs_later_for_as_long_as_it_really_ran():
    shadow, running = Shadow(Cycle(HOLDS_FOR_AN_HOUR)), []
    for minute in range(0, 120, 10):
        shadow.look(site([job("j", 4, node="n0")] if minute < 30 else [], now=minute * 60))
        assert shadow.observation.pods_held == (minute < 60)
        running += [minute] * (shadow.sample.load > 0)
    assert running == [60, 70, 80]
    assert not shadow.busy and not shadow.sample.owed_joules


def test_a_job_that_had_started_before_it_began_to_look_is_left_running():
    shadow = Shadow(Cycle(HOLDS_FOR_AN_HOUR), since=10)
    shadow.look(site([job("j", 4, node="n0")], now=20))
    assert (shadow.observation.pods_held, shadow.sample.load) == (0, 0.25)


def test_a_job_on_a_capped_node_takes_longer():
    capped = [node("n0", cap=Cap(least_watts=100, watts=180, in_force=180))]
    shadow, running = Shadow(Cycle(replace(FALLBACK, keeps_envelope=True, sheds=True))), []
    for minute in range(0, 120, 10):
        pods = [job("j", 16, node="n0", run_now=True)] if minute < 30 else []
        shadow.look(site(pods, capped, limit=180, now=minute * 60))
        running += [minute] * (shadow.sample.load > 0)
    assert 30 < max(running) < 110


def test_nodes_without_a_driver_would_be_off_unless_something_else_keeps_them_on():
    nodes = [
        node("driven"),
        node("idle", stays_on=NO_DRIVER),
        node("storage", stays_on=NO_DRIVER, needed=Why.RUNS_OPERATOR()),
        node("control", stays_on=Why.RUNS_OPERATOR()),
    ]
    shadow = Shadow(Cycle(build_policy("autoscale")))
    shadow.look(site([], nodes, node_power=AT_ONCE))
    seen = shadow.observation
    assert shadow.off.keys() == {"driven", "idle"}
    assert (seen.saved_watts, seen.nodes_needing_drivers, seen.watts_needing_drivers) == (
        200,
        1,
        100,
    )


def test_idle_nodes_count_from_the_start_but_one_that_falls_idle_later_waits_its_time():
    nodes = [node(f"n{index}", stays_on=NO_DRIVER) for index in range(15)]
    shadow, rules = Shadow(Cycle(build_policy("adaptive"))), NodePower(min_on=0)
    for second in range(12):
        shadow.look(site([service("web", 4, node="n0")], nodes, now=second, node_power=rules))
    assert (shadow.observation.nodes_off, shadow.observation.watts_needing_drivers) == (14, 1400)
    for second, off in ((20, 14), (600, 14), (621, 15)):
        shadow.look(site([], nodes, now=second, node_power=rules))
        assert shadow.observation.nodes_off == off


def test_another_schedulers_pod_wakes_a_node_only_if_it_fits_on_none_that_is_on():
    shadow, pods = Shadow(Cycle(build_policy("autoscale"))), []
    for index, off in enumerate([2, 2, 1]):
        pods.append(service(f"p{index}", 8, node=f"n{index}", control=Control.NONE))
        shadow.look(site(pods, 3, node_power=AT_ONCE))
        assert shadow.observation.nodes_off == off
    shadow.look(site(pods[:1], 1, node_power=AT_ONCE))
    assert (shadow.observation.nodes_off, shadow.sample.load) == (0, 0.5)


@pytest.mark.parametrize("seed", range(6))
def test_under_churn_it_keeps_every_real_pod_and_none_on_a_node_that_is_off(seed):
    draw, shadow = random.Random(seed), Shadow(Cycle(build_policy("autoscale")))
    nodes, pods = {}, {}
    for step in range(150):
        name, key, now = f"n{draw.randrange(5)}", f"p{draw.randrange(12)}", step * 100.0
        fields = {"node": name, "uid": str(step), "started_at": now, "interruptible": step % 2}
        fields["control"] = draw.choice(list(Control))
        match draw.randrange(8):
            case 0:
                nodes.pop(name, None)
            case 1 | 2:
                nodes[name] = node(name, envelope=draw.choice([None, None, None, "other"]))
            case 3:
                pods.pop(key, None)
            case 4 if key in pods:
                pods[key] = replace(pods[key], control=fields["control"])
            case _:
                pods[key] = draw.choice([job, service])(key, draw.randint(1, 9), **fields)
        real = site(pods.values(), list(nodes.values()), now=now, node_power=AT_ONCE)
        looked = shadow.look(real)
        own = looked.snapshot.cluster
        assert not looked.error and own.rows.keys() == nodes.keys()
        assert all(own.pods[key].uid == pod.uid for key, pod in pods.items())
        assert all(pod.is_batch for key, pod in own.pods.items() if key not in pods or not pod.node)
        assert not any(own.pods_on(each.name) for each in own.nodes if each.is_down)


def test_a_round_that_fails_counts_for_nothing_and_the_next_starts_afresh():
    shadow, running = Shadow(Cycle(FALLBACK)), site([job("j", 4, node="n0")])
    shadow.look(site([]))
    with pytest.raises(ZeroDivisionError):
        shadow.look(running, Mock(side_effect=ZeroDivisionError))
    assert shadow.sample is None
    shadow.look(running)
    assert shadow.sample.load == 0.25


def unedited(namespace="default", **more):
    fields = {"schedulerName": "default-scheduler", "nodeName": "n0", "restartPolicy": "Never"}
    return objects.pod(namespace=namespace, owner="Job/j", **fields | more)


def test_a_job_is_assumed_to_be_just_what_the_suggested_policy_would_make_it():
    there = objects.space(), objects.job(completions=4, parallelism=2), unedited(cpu=2)
    policy = objects.policy(defaults={"due": "12h", "minCpuPercent": 25})
    without, with_policy = objects.reader_of(*there), objects.reader_of(*there, policy)
    assumed = Assumed(without)(without.pod("default/p"))
    assert assumed == with_policy.pod("default/p")
    assert (assumed.final_due_at, assumed.min_cpu) == (CREATED + 12 * HOUR, 0.5)
    assert Assumed(without).applies and not Assumed(with_policy).applies


@pytest.mark.parametrize("name", ["kube-system", "wattshed-shutdown", "longhorn-system"])
def test_nothing_is_assumed_of_the_systems_pods(name):
    reader = objects.reader_of(objects.space(name), unedited(name))
    pod = reader.pod(f"{name}/p")
    assert Assumed(reader)(pod) is pod
