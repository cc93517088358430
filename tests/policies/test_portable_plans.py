"""The operator plans in a forked process, so a plan comes back as a copy and a planner forgets."""

import copy
import pickle
from dataclasses import replace

import numpy as np
import pytest

from policies.model.envelope import Precedence
from policies.presets import PRESETS, build_policy
from simulator.replay.run import replay_preset
from simulator.scenario.model import Job, NodeGroup, Scenario, Supply
from tests.policies.sites import HOUR, PROFILE, hourly, job, site


@pytest.mark.slow
@pytest.mark.parametrize("name", ["adaptive", "cross-correlation", "genetic", "wind-aware"])
def test_a_policy_acts_the_same_when_its_plans_are_made_elsewhere(name, monkeypatch):
    # The widest job never has the power to start.
    watts = np.array([0.0, 60.0])
    jobs = [
        Job(f"job-{n}", n * 900, 1500, 16 if n == 2 else 4, estimate_s=1800, due_s=3 * HOUR)
        for n in range(8)
    ]
    scenario = Scenario(
        4,
        (NodeGroup("n", 1, 16, 64, PROFILE),),
        tuple(jobs),
        supply=Supply(np.arange(2) * HOUR, watts, watts),
        grid_limit_watts=150,
        precedence=Precedence.LIMIT,
    )
    preset = PRESETS[name]

    def run(plan):
        planned_at = []

        def build():
            policy = preset.build()

            def planner(snapshot):
                planned_at.append(snapshot.now)
                return plan(policy.planner, snapshot)

            return replace(policy, planner=planner)

        monkeypatch.setitem(PRESETS, name, replace(preset, build=build))
        return replay_preset(scenario, name).actions, planned_at

    actions, planned_at = run(lambda planner, snapshot: planner(snapshot))
    assert actions
    assert planned_at
    assert (actions, planned_at) == run(
        lambda planner, snapshot: pickle.loads(pickle.dumps(copy.deepcopy(planner)(snapshot)))
    )


def test_the_copy_of_a_forecast_that_has_ended_is_no_reason_to_plan_again():
    policy, snapshot = (
        build_policy("cross-correlation"),
        site([job("a", 4)], renewable=hourly(0, 0)),
    )
    snapshot = replace(snapshot, now=snapshot.now + 3 * HOUR)
    plan = pickle.loads(pickle.dumps(policy.planner(snapshot)))
    assert not policy.outdated(replace(snapshot, plan=plan))
