"""A node's watts from its load, and its CPU from its pods. The profile says 100 to 260 W."""

from dataclasses import replace

import numpy as np
import pytest

from policies.estimate.learned import Learned
from policies.estimate.nodes.cpu import summed
from policies.estimate.nodes.fulfilment import Fulfilment
from policies.model.snapshot import Readings
from tests.policies.estimate.lessons import START, standing
from tests.policies.sites import HOUR, PROFILE, job, site


def metered(watts_at, cores_used, **fields):
    learned, snapshot = Learned(), site([job("j", 16, node="n0")])
    for index, cores in enumerate(cores_used):
        snapshot.cluster.record_use({"j": cores})
        readings = Readings(node_watts={"n0": watts_at(cores / 16)})
        learned.observe(replace(snapshot, now=START + index * HOUR, readings=readings, **fields))
        if learned.training_due:
            learned.train()
    return learned


LOADS = np.random.default_rng(0).uniform(0, 16, 150).tolist()


def test_the_curve_bends_to_the_meter():
    learned = metered(lambda load: np.interp(load, (0, 0.5, 1), (80, 200, 230)), LOADS)
    curve = learned.nodes.watts.corrected(PROFILE)
    assert curve.watts_at(np.array([0, 0.5, 1])) == pytest.approx([80, 200, 230], abs=10)
    assert curve.boot_watts == PROFILE.boot_watts
    assert standing(learned, "node_watts").in_use


def test_loads_that_were_never_seen_keep_the_profiles_shape():
    learned = metered(lambda load: 120 + 160 * load, [cores / 8 for cores in LOADS])
    assert learned.nodes.watts.corrected(PROFILE).watts[-1] == pytest.approx(280, abs=10)


def test_a_profile_that_is_right_is_kept():
    noise = np.random.default_rng(1).normal
    learned = metered(lambda load: 100 + 160 * load + noise(0, 5), LOADS)
    assert learned.nodes.watts.corrected(PROFILE) is PROFILE


def test_a_stale_view_teaches_nothing():
    assert metered(lambda load: 300, LOADS[:30], stale=True).scores() == []


def test_node_cpu_corrects_the_sum_of_its_pods():
    learned = metered(lambda load: np.nan, [8.0] * 60)
    assert learned.nodes.cpu.predict(summed([job("j", 16)], learned)) == pytest.approx(8, abs=0.1)


def test_jobs_on_busy_nodes_are_learned_to_end_late():
    model = Fulfilment()
    for cores in LOADS:
        model.add(0.9, cores / 16, declared=True, on_time=cores < 10)
        if model.training_due:
            model.train()
    assert model.predict(0.9, 0.1, True) > 0.8 > 0.3 > model.predict(0.9, 1.0, True)
