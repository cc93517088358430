"""The published policies do on small scenarios what they were recorded to do.

A change to the core shows here. If the new actions are right, say why in the commit and run
`python -m tests.policies.published.test_recorded`. Given a folder, it writes the actions there.
"""

import hashlib
import math
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from policies.model.envelope import Thermal
from policies.presets import DEFAULT_POLICY, PRESETS
from simulator.replay.output import write_result
from simulator.replay.run import replay_preset
from simulator.scenario.model import Room
from tests.simulator.scenarios import morning

RECORD = Path(__file__).with_name("recorded.txt")
PUBLISHED = [name for name in PRESETS if name != DEFAULT_POLICY]
FAMILIES = ("autoscale", "ml-backfill", "thermal", "wind-aware", "cross-correlation", "genetic")


def clouded():
    """The sun goes in for half an hour while jobs run on it."""
    scenario = morning(seed=2)
    times = scenario.supply.times_s
    sun = np.where((times >= 3600) & (times < 5400), 0.0, 400.0)
    supply = replace(scenario.supply, renewable_watts=sun, forecast_watts=np.full(len(sun), 400.0))
    return replace(scenario, supply=supply, grid_limit_watts=300)


def hot():
    """No grid limit, and a temperature ceiling that busy nodes reach."""
    return replace(morning(seed=3), grid_limit_watts=math.inf, room=Room(), thermal=Thermal(66))


SCENARIOS = {"morning": morning, "clouded": clouded, "hot": hot}
CASES = [
    *(("clouded", policy) for policy in PUBLISHED),
    *((scenario, policy) for scenario in ("morning", "hot") for policy in FAMILIES),
]


def line_of(scenario, policy, result):
    counts = Counter(each.action for each in result.actions)
    rows = (row[:6] for row in result.actions)  # no node here may be capped
    rounded = [[round(x, 2) if isinstance(x, float) else x for x in row] for row in rows]
    digest = hashlib.sha256(repr(rounded).encode()).hexdigest()[:8]
    figures = [f"{key}={result.summary[key]:.3f}" for key in ("grid_kwh", "over_limit_kwh")]
    figures += [f"late={result.summary['jobs_late']}"]
    figures += [f"{action}={count}" for action, count in sorted(counts.items())]
    return " ".join([scenario, policy, *figures, digest])


@pytest.mark.parametrize(("scenario", "policy"), CASES)
def test_a_published_policy_acts_as_recorded(scenario, policy):
    recorded = {tuple(line.split()[:2]): line for line in RECORD.read_text().splitlines()}
    result = replay_preset(SCENARIOS[scenario](), policy)
    assert line_of(scenario, policy, result) == recorded[scenario, policy]


if __name__ == "__main__":
    lines = []
    for scenario, policy in CASES:
        result = replay_preset(SCENARIOS[scenario](), policy)
        lines.append(line_of(scenario, policy, result) + "\n")
        for folder in sys.argv[1:]:
            write_result(result, Path(folder, scenario, policy))
    RECORD.write_text("".join(lines))
