import math
from dataclasses import replace

import numpy as np
import pytest

from controller.errors import UserError
from policies.model.envelope import Battery, Curtailment, Objective
from simulator.live.replay import LiveReplay
from simulator.scenario import tables
from simulator.scenario.bundled import bundled_scenario
from simulator.scenario.model import DEFAULT_START, Announced, Job, Scenario, Service
from simulator.scenario.reader import read_scenario
from simulator.scenario.writer import write_scenario
from tests.simulator.scenarios import nodes

SETTINGS = """\
start: 2027-01-01
hours: 2
nodes:
- {name: n, count: 2, cpu: 4, memoryGiB: 16, watts: [100, 200]}
jobs: jobs.csv
services: services.csv
usage: usage.csv
supply: supply.csv
"""
JOBS = "name,submit_s,cpu,memory_gib,runtime_s"
FILES = {
    "scenario.yaml": SETTINGS,
    "jobs.csv": f"{JOBS},phases,interruptible\na,0,1.5,2,600,0.5:1 0.5:0.25,true\n",
    "services.csv": "name,cpu,memory_gib\nweb,2,4\n",
    "usage.csv": "time_s,web\n0,0.5\n",
    "supply.csv": "time_s,renewable_watts,price_per_kwh\n3600,250,-0.02\n0,0,0.3\n",
}
JOB = Job("a", 0, 600, 1.5, 2, phases=((0.5, 1), (0.5, 0.25)), interruptible=True)


@pytest.fixture
def read(tmp_path):
    def read(name="", text=""):
        for each, content in FILES.items():
            (tmp_path / each).write_text(text if each == name else content, newline="")
        return read_scenario(tmp_path)

    return read


def test_a_scenario_reads_as_written_with_its_rows_in_order_of_time(read):
    more = "objective: Cost\nnodePower: {minOn: 2, idleAfter: 5m}\n"
    scenario = read("scenario.yaml", SETTINGS + more)
    assert (scenario.jobs, scenario.services) == ((JOB,), (Service("web", 2, 4),))
    assert [name for name, _ in scenario.named_nodes()] == ["n-0", "n-1"]
    assert scenario.start == 20_819 * 86_400
    assert scenario.supply.price_per_kwh.tolist() == [0.3, -0.02]
    assert scenario.objective is Objective.COST
    assert scenario.node_power == {"min_on": 2, "idle_after_seconds": 300}


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffName;Submit s;CPU;Memory GiB;Runtime s;Phases;Interruptible\r\n"
        "a;0;1,5;2;600;0,5:1 0,5:0,25;TRUE\r\n;;;;;;\r\n",
        "Our jobs\n\nruntime_s\tname\tnote\tsubmit_s\tcpu\tmemory_gib\tphases\tinterruptible\n"
        '6e2\t"a"\tours\t0\t 1.5\t2.0\t.5:1  .5:.25\tyes',
    ],
)
def test_a_table_as_a_spreadsheet_saves_it_reads_like_a_clean_one(read, text):
    assert read("jobs.csv", text).jobs == (JOB,)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("jobs.csv", f"{JOBS}\na,0,1,1,60\n\nb,0,two,1,60", "line 4, column 'cpu': 'two' is not"),
        ("jobs.csv", f"{JOBS}\na,0,1,1,-5", "line 2, column 'runtime_s': '-5' must not be neg"),
        ("jobs.csv", f"{JOBS}\nweb,0,1,1,5", "line 2, column 'name': 'web' is the name of another"),
        ("jobs.csv", f"{JOBS}\na,1798761600,1,1,5", "line 2, column 'submit_s'.*seconds from the"),
        ("jobs.csv", f"{JOBS},min_cpu\na,0,1,1,5,2", "column 'min_cpu': '2' must not exceed cpu"),
        ("jobs.csv", f"{JOBS},phases\na,0,1,1,5,0.5:1", "column 'phases'.*add up to 0.5, not 1"),
        ("jobs.csv", f"{JOBS},resources\na,0,1,1,5,gpu", "column 'resources'.*nvidia.com/gpu=2"),
        ("jobs.csv", "name,submit_s,cpu,memory_gib\na,0,1,1", "has no column 'runtime_s'"),
        ("usage.csv", "time_s,db\n0,1", "has no column 'web'"),
        ("supply.csv", "time_s,renewable_watts\n0,1\n0,2", "line 3, column 'time_s'.*earlier row"),
        ("supply.csv", "time_s,renewable_watts\n60,1", "line 2.*must be at 0 or before"),
        ("supply.csv", "", "is empty"),
        ("scenario.yaml", SETTINGS.replace("cpu: 4", "cpu: x"), "line 4, column 28: nodes.0.cpu"),
        ("scenario.yaml", SETTINGS + "pew: 1.2", "line 9, column 6: pew"),
        ("scenario.yaml", SETTINGS + "\tpue: 1", "line 9, column 1"),
        ("scenario.yaml", SETTINGS + "hours: 3", "line 9, column 1: hours is given twice"),
        ("scenario.yaml", SETTINGS.replace("hours: 2", "hours: 9000"), "line 2.*8784"),
        ("scenario.yaml", SETTINGS.replace("count: 2", "count: 10001"), "line 4.*10000"),
        ("scenario.yaml", "- 1", "is not a scenario"),
    ],
)
def test_an_error_names_the_file_the_place_and_the_cause(read, name, text, message):
    with pytest.raises(UserError, match=f"{name}.*{message}") as refusal:
        read(name, text)
    assert "\n" not in str(refusal.value)


def test_an_objective_needs_its_column(read):
    with pytest.raises(UserError, match="Carbon needs the column carbon_g_per_kwh"):
        read("scenario.yaml", SETTINGS + "objective: Carbon")


def test_more_jobs_than_the_limit_are_refused(read, monkeypatch):
    monkeypatch.setattr(tables, "MAX_JOBS", 2)
    with pytest.raises(UserError, match="has 3 jobs; the limit is 2"):
        read("jobs.csv", "\n".join([JOBS, *(f"{name},0,1,1,1" for name in "abc")]))


def test_what_is_written_reads_back_the_same(tmp_path):
    scenario = replace(bundled_scenario(), grid_limit_watts=900, battery=Battery(500, 100, 0.9))
    write_scenario(replace(scenario, demand_charge_per_kw=14, objective=Objective.COST), tmp_path)
    again = read_scenario(tmp_path)
    assert (again.demand_charge_per_kw, again.objective) == (14, Objective.COST)
    for name in ("start", "hours", "pue", "nodes", "jobs", "services", "battery"):
        assert getattr(again, name) == getattr(scenario, name)
    assert again.grid_limit_watts == 900
    assert np.allclose(again.usage.cores, scenario.usage.cores)
    assert np.allclose(again.supply.forecast_price_per_kwh, scenario.supply.price_per_kwh)


def test_curtailments_are_written_with_their_notice(tmp_path):
    window = Curtailment(DEFAULT_START + 600, DEFAULT_START + 1200, 150, "dr")
    told = (
        Announced(window, -math.inf),
        Announced(replace(window, name="sudden", evict_below_priority=0), window.start),
        Announced(replace(window, name="early"), window.start - 7200),
    )
    write_scenario(Scenario(1, nodes(), curtailments=told), tmp_path)
    assert read_scenario(tmp_path).curtailments == told


def test_a_live_replay_refuses_what_it_would_leave_out():
    with pytest.raises(UserError, match="neither curtailments nor a demand charge"):
        LiveReplay(Scenario(1, nodes(), demand_charge_per_kw=14), None, None, speed=60)
