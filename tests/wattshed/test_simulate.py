import csv
import json
import os
import subprocess
import sys

import pytest

from simulator.scenario.model import Job, Scenario
from simulator.scenario.writer import write_scenario
from tests.simulator.scenarios import HOUR, morning, nodes, supply

pytestmark = pytest.mark.slow


def wattshed(*arguments, **env):
    command = [sys.executable, "-m", "wattshed", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | env)


def test_every_policy_gives_the_same_files_each_time(tmp_path):
    write_scenario(morning(hours=1), tmp_path)
    written = []
    for seed in "12":
        out = tmp_path / seed
        done = wattshed("compare", tmp_path, "--policy", "all", "--out", out, PYTHONHASHSEED=seed)
        assert done.returncode == 0, done.stderr
        written.append({path.relative_to(out): path.read_text() for path in out.rglob("*.*")})
    assert len(written[0]) > 10
    assert written[0] == written[1]


def test_simulate_writes_its_three_files_and_shows_progress(tmp_path):
    write_scenario(Scenario(1, nodes(), (Job("a", 60, 1800, cpu=4),)), tmp_path)
    done = wattshed("simulate", tmp_path, "--policy", "spread", "--out", tmp_path / "out")
    assert "Replaying" in done.stderr
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert (summary["energy_kwh"], summary["carbon_kg"]) == (0.15, None)
    assert list(csv.reader((tmp_path / "out/actions.csv").read_text().splitlines())) == [
        ["time_s", "action", "pod", "node", "cpu_request", "cpu_limit"],
        ["60", "bind", "a", "n-0", "", ""],
    ]
    assert "<h1>spread uses" in (tmp_path / "out/report.html").read_text()


def test_compare_leads_with_the_objective_and_its_bound(tmp_path):
    offered = supply([0], price_per_kwh=[10])
    write_scenario(Scenario(1, nodes(), (Job("a", 0, HOUR / 2, cpu=4),), supply=offered), tmp_path)
    flags = ("--policy", "spread,autoscale", "--baseline", "spread", "--objective", "Cost")
    lines = wattshed("compare", tmp_path, "--bound", *flags).stdout.splitlines()
    rows = {words[0]: words[1:] for line in lines if (words := line.split())}
    # Half an hour at 200 W; then 100 W idle, or 10 minutes idle, 1 stopping and 19 off, or off.
    assert rows["spread"][:2] == ["1.50", "0%"]
    assert rows["autoscale"][:3] == ["1.21", "-19%", "64%"]
    assert rows["bound"] == ["1.05", "-30%"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["--policy", "best"], "there is no policy 'best'"), (["nowhere"], "No such file")],
)
def test_a_mistake_gets_one_line(arguments, message):
    done = wattshed("compare", *arguments)
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1)
    assert message in done.stderr
