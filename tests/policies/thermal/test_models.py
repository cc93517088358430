from dataclasses import replace

import numpy as np
import pytest

from policies.estimate import state
from policies.estimate.heat import lstm
from policies.estimate.heat.dynamics import AHEAD, PAST, Windows, fit_each, misses
from policies.estimate.heat.kind import FORGOTTEN_AFTER_SECONDS, Kind, fit_forms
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


def test_the_lstms_gradients_match_finite_differences():
    draw = np.random.default_rng(0)
    inputs, wanted = draw.normal(size=(lstm.READ + AHEAD, 5, 3)), draw.normal(size=(AHEAD, 5))
    weights = lstm.first_weights(3, draw)
    for array, slopes in zip(weights, lstm.gradient(weights, inputs, wanted), strict=True):
        measured = np.zeros_like(array)
        for at in np.ndindex(array.shape):
            for change, sign in ((1e-5, 1), (-2e-5, -1)):
                array[at] += change
                measured[at] += sign * lstm.loss(weights, inputs, wanted) / 2e-5
            array[at] += 1e-5
        assert np.abs(measured).max() > 0.01
        assert slopes == pytest.approx(measured, abs=1e-8)


def stepped(load):
    """Fans that switch to full speed, which no polynomial of the second degree follows."""
    return 40 * load - 12 * (load > 0.6)


@pytest.mark.slow
def test_the_lstm_is_chosen_only_where_it_wins_and_answers_only_what_it_knows():
    for settles_at, wins in ((linear, False), (stepped, True)):
        kind = Kind()
        kind.add(plant(settles_at, noise=0.1, count=600))
        kind.train()
        assert len(kind.held_back_errors) == 4
        assert (kind.model.name == "lstm") == wins
    asked = plant(stepped, seed=1, count=3)
    asked.celsius[0, PAST - 2], asked.load[1, PAST:] = np.nan, 1.5
    ours, simple = kind.model.ahead(asked), kind.model.stand_in.ahead(asked)
    assert (ours == simple).all(axis=1).tolist() == [True, True, False]
    assert "lstm" not in [each.name for each in fit_forms(plant(stepped, count=100))]


@pytest.mark.slow
def test_saved_temperatures_are_bounded_and_a_bad_kind_loses_only_itself():
    learned, windows = Learned(), plant(linear, noise=1, count=600)
    for index in range(40):
        learned.temperatures.of("room", PowerProfile((100, 200 + index)), index).add(windows)
    packed = learned.export()
    assert len(packed) < state.MAX_BYTES / 4
    document = state.unpack(packed) | {"of a later version": [1]}
    document["temperatures"]["room 100 230"]["windows"][3][0][5] = np.nan
    restored = Learned.restored(state.pack(lambda share: document))
    assert [loss.partition(":")[0] for loss in restored.losses] == [
        "the temperatures of room 100 230"
    ]
    assert len(restored.temperatures) == state.MAX_KINDS - 1
    newest = restored.temperatures["room 100 239"].windows[-1]
    assert newest == pytest.approx(np.stack(windows, axis=1)[-1], abs=0.051)
    assert state.unpack(restored.export())["of a later version"] == [1]
    restored.temperatures.of("other", PowerProfile((1, 2)), FORGOTTEN_AFTER_SECONDS + 38.5)
    assert list(restored.temperatures) == ["room 100 239", "other 1 2"]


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
