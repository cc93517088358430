"""The figures of summary.json that are not plain sums."""

import pytest

from simulator.replay.run import replay_preset
from simulator.scenario.model import Job, Scenario
from tests.simulator.scenarios import nodes


def test_a_demand_charge_is_on_the_highest_mean_of_a_quarter_hour():
    # 100 W more from minute 10 to 25: five minutes of the first quarter and ten of the second.
    burst = Job("burst", 600, 900, 4, 1)
    summary = replay_preset(
        Scenario(1, nodes(), (burst,), demand_charge_per_kw=15), "spread"
    ).summary
    assert summary["peak_grid_watts"] == 200
    assert summary["peak_grid_kw"] == pytest.approx(0.1 + 0.1 * 10 / 15)
    assert summary["demand_charge"] == pytest.approx(2.5)


def test_a_job_that_overran_its_estimate_is_not_late_within_it():
    jobs = (
        Job("honest", 0, 600, 1, 1, estimate_s=600, due_s=300),
        Job("overran", 0, 600, 1, 1, estimate_s=200, due_s=300),
        Job("punctual", 0, 200, 1, 1, estimate_s=200, due_s=300),
    )
    summary = replay_preset(Scenario(0.5, nodes(), jobs), "spread").summary
    assert (summary["jobs_late"], summary["jobs_late_within_estimate"]) == (2, 1)
