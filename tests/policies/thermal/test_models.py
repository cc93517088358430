from dataclasses import replace

import numpy as np
import pytest

from policies.estimate.heat.dynamics import AHEAD, PAST, Windows, fit_each, misses
from policies.estimate.heat.kind import Kind
from policies.estimate.heat.thermometry import Thermometry
from policies.estimate.learned import Learned
from policies.model.node import DevicePower, PowerProfile
from policies.model.snapshot import Readings, Temperatures
from tests.policies.sites import job, node, service, site

GPU = "nvidia.com/gpu"


def plant(settles_at, noise=0.0, count=200, seed=0, lag=0.7):
    """Nodes that move 30% of the way to `settles_at(load)` over their inlet in each sample."""
    draw = np.random.default_rng(seed)
    load = draw.uniform(0.2, 1, (count, 5)).repeat(5, axis=1)[:, : PAST + AHEAD]
    inlet = draw.uniform(18, 28, (count, 1)).repeat(PAST + AHEAD, axis=1)
    celsius = inlet + settles_at(load)
    for at in range(1, PAST + AHEAD):
        celsius[:, at] += lag * (celsius[:, at - 1] - celsius[:, at])
    return Windows(celsius + draw.normal(0, noise, load.shape), load, inlet)


def errors(settles_at, noise):
    unseen = plant(settles_at, noise, seed=1)
    models = fit_each(plant(settles_at, noise))
    return {each.name: misses(each.ahead(unseen), unseen).mean() for each in models}


def linear(load):
    return 30 * load


def bent(load):
    return 110 * load - 60 * load**2


def test_every_model_recovers_a_linear_node():
    assert max(errors(linear, noise=0).values()) < 0.05


def test_output_error_is_misled_less_by_noisy_sensors():
    found = errors(linear, noise=3)
    assert found["output-error"] < found["arx"]


def test_the_nonlinear_model_is_chosen_for_a_node_whose_fans_speed_up():
    kind = Kind()
    kind.add(plant(bent, noise=0.3))
    kind.train()
    assert kind.model.name == "nonlinear-arx"
    assert kind.held_back_errors["nonlinear-arx"] < 0.7 * kind.held_back_errors["output-error"]


def test_a_node_that_runs_hotter_than_its_kind_is_predicted_so():
    arx, *_ = fit_each(plant(linear))
    dusty = plant(lambda load: linear(load) + 8, seed=1)
    assert misses(arx.ahead(dusty), dusty).mean() < 0.1


def test_a_model_is_used_only_while_it_beats_the_rule_of_thumb_on_new_data():
    kind, asked = Kind(), plant(linear, seed=9)

    def miss():
        return misses(kind.ahead(asked), asked).mean()

    by_rule = miss()
    kind.add(plant(linear))
    kind.train()
    assert miss() == by_rule > 3
    kind.add(plant(linear, seed=1))
    assert miss() < 0.1
    kind.add(plant(lambda load: 50 * load, seed=2, lag=0, count=400))
    assert miss() == by_rule


def test_readings_become_a_curve_for_each_node_through_changes_of_the_cluster():
    draw, thermometry = np.random.default_rng(0), Thermometry()
    snapshot, celsius = site([], nodes=8), np.full(8, 30.0)
    cluster = snapshot.cluster
    for minute in range(120):
        if minute % 7 == 0:
            cores = draw.integers(0, 17, 8)
            for index in range(8):
                cluster.put_pod(service(f"p{index}", cores[index], node=f"n{index}"))
        if minute == 100:
            cluster.remove_node("n0")
        celsius += 0.5 * (20 + (100 + 10 * cores) / 10 - celsius)
        read = {f"n{index}": Temperatures(20, celsius[index]) for index in range(8)}
        thermometry.observe(
            replace(snapshot, now=60 * minute, readings=Readings(temperatures=read))
        )
        if thermometry.training_due:
            thermometry.train()

    (report,) = thermometry.reports()
    assert report.in_use
    cluster.put_node(node("new"))
    heat = thermometry.heat.of(cluster)
    assert heat.celsius[:7].tolist() == celsius[1:].tolist()
    assert heat.ahead(np.full(8, 260.0)) == pytest.approx(np.full(8, 46), abs=0.5)


def test_what_an_owners_gpus_draw_is_learned_from_the_nodes_meter():
    profile = PowerProfile((100, 260), devices=(DevicePower(GPU, 40, 300),))
    learned, nodes = Learned(), [node("n0", profile=profile, extended={GPU: 4})]

    noise = np.random.default_rng(0)

    def pod(owner, key="next", **fields):
        return job(key, 4, owner=owner, extended={GPU: 2}, **fields)

    assert learned.device_share(pod("light")) == 1
    for index in range(240):
        owner, watts = ("light", 120) if index % 2 else ("heavy", 270)
        now = 1000.0 * index
        running = pod(owner, f"job-{index}", node="n0", started_at=now, created_at=now)
        readings = Readings(gpu_watts={"n0": 2 * watts + 2 * 40 + noise.normal(0, 2)})
        learned.observe(replace(site([running], nodes, now=now + 300), readings=readings))
        learned.job_ended(running, now + 600, 600)
        learned.train()

    for estimator in (learned, Learned.restored(learned.export())):
        shares = [estimator.device_share(pod(owner, owner)) for owner in ("light", "heavy")]
        assert shares == pytest.approx([0.4, 0.9], rel=0.02)
    assert {each.model: each.in_use for each in learned.scores()}["job_gpu"]
