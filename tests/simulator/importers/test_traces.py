import gzip

import pytest
from typer.testing import CliRunner

from controller.errors import UserError
from policies.model.pod import Latency
from simulator.replay.run import replay_preset
from simulator.scenario.reader import read_scenario
from wattshed.cli import app

GPU = "nvidia.com/gpu"
LOG = """\
; UnixStartTime: 1800000000
; MaxProcs: 64
1   0 5  600  4 -1      -1  4  900 -1 1 7 1 -1 1 -1 -1 -1
2 120 0 1200 20 -1 1048576 20   -1 -1 1 8 1 -1 1 -1 -1 -1
3 130 0    0  1 -1      -1  1   60 -1 5 7 1 -1 1 -1 -1 -1
4 140 0   60 -1 -1      -1 -1   60 -1 1 7 1 -1 1 -1 -1 -1
5 150 0   60
"""
PODS = """\
name,cpu_milli,memory_mib,num_gpu,gpu_milli,qos,creation_time,deletion_time,scheduled_time
train,4000,8192,2,1000,LS,100,800,200
share,500,1024,1,250,BE,160,460,160
stuck,1000,1024,0,0,BE,170,900,
"""
NODES = "sn,cpu_milli,memory_mib,gpu,model\na,32000,65536,0,\nb,16000,32768,4,T4\n"
MACHINE = """\
Timestamp [ms];\tCPU cores;\tCPU usage [%];\tMemory capacity provisioned [KB]
1800000003;\t4;\t25.0;\t8388608.0
1800000301;\t4;\t;\t8388608.0
1800000598;\t4;\t103.0;\t8388608.0
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(command, **files):
        for name, text in files.items():
            content = gzip.compress(text.encode()) if name.endswith("gz") else text.encode()
            (tmp_path / name.replace("_", ".")).write_bytes(content)
        arguments = ["import", *command.split(), "--out", "out"]
        said = CliRunner().invoke(app, arguments, catch_exceptions=False).stdout
        return read_scenario(tmp_path / "out"), " ".join(said.split())

    return run


@pytest.mark.parametrize("name", ["log.swf", "log.swf.gz"])
def test_a_job_log_becomes_pods_and_each_skipped_row_is_accounted_for(run, name):
    scenario, said = run(f"swf {name} --slack 1h", **{name: LOG})
    assert [(job.name, job.owner, job.cpu, job.memory_gib) for job in scenario.jobs] == [
        ("job-1-0", "user-7", 4, 8),
        ("job-2-0", "user-8", 8, 8),
        ("job-2-1", "user-8", 8, 8),
        ("job-2-2", "user-8", 4, 4),
    ]
    assert [job.due_s for job in scenario.jobs[:2]] == [900 + 3600, 120 + 1200 + 3600]
    assert scenario.start == 1_800_000_000
    assert "Skipped 3 rows" in said
    for cause in ("run time that is 0", "no processor count", "without exactly 18 fields"):
        assert cause in said
    assert replay_preset(scenario, "autoscale").summary["jobs_unfinished"] == 0


def test_what_comes_before_the_chosen_time_is_history(run):
    later = LOG + "6 4000 0 60 1 -1 -1 1 60 -1 1 7 1 -1 1 -1 -1 -1\n"
    scenario, said = run("swf log.swf --skip 1h --span 2h", log_swf=later)
    assert [job.submit_s for job in scenario.jobs] == [-3600, -3480, -3480, -3480, 400]
    assert (scenario.hours, "1 job, 4 more as history" in said) == (2, True)


def test_a_file_with_nothing_usable_says_why(run):
    with pytest.raises(UserError, match=r"no usable rows \(4 without exactly 18 fields\)"):
        run("swf log.swf", log_swf=PODS)


def test_alibaba_gpus_become_an_extended_resource_with_watts(run):
    scenario, said = run("alibaba pods.csv nodes.csv", pods_csv=PODS, nodes_csv=NODES)
    assert [(job.submit_s, job.runtime_s, job.extended, job.latency) for job in scenario.jobs] == [
        (0, 600, {GPU: 2}, Latency.HIGH),
        (60, 300, {GPU: 1}, Latency.LOW),
    ]
    plain, accelerated = scenario.nodes
    assert (plain.extended, accelerated.extended) == ({}, {GPU: 4})
    assert accelerated.profile.devices[0].busy_watts == 70
    assert "1 for pods that were never scheduled" in said


def test_a_bitbrains_machine_becomes_a_service_whose_last_sample_bridges_a_gap(run):
    scenario, said = run("bitbrains 7.csv --min-cpu-share 0.1", **{"7.csv": MACHINE})
    (service,) = scenario.services
    assert (service.name, service.cpu, service.min_cpu, service.memory_gib) == ("vm7", 4, 0.4, 8)
    assert scenario.usage.times_s.tolist() == [0, 300, 600]
    assert scenario.usage.cores[:, 0].tolist() == [1, 1, 4]
    assert "1 with no CPU sample" in said


def test_a_merged_bitbrains_table_takes_its_sizes_from_the_list(run):
    merged = "unix_time,vm1,vm2\n1800000000,50,10\n1800000300,25,10\n"
    sizes = "vm,cores,mem_provisioned_mib\nvm1,2,2048\n"
    scenario, said = run("bitbrains all.csv --sizes vms.csv", all_csv=merged, vms_csv=sizes)
    assert scenario.usage.cores.tolist() == [[1], [0.5]]
    assert "2 of machines that vms.csv gives no size for" in said


def test_imports_add_up_in_one_folder_and_replace_nothing_unasked(run, tmp_path):
    run("swf log.swf --span 2h", log_swf=LOG)
    settings = tmp_path / "out/scenario.yaml"
    settings.write_text(settings.read_text().replace("pue: 1.0", "pue: 1.4  # measured"))
    run("bitbrains 7.csv", **{"7.csv": MACHINE})
    sun = "time,actual kW,expected kW\n2020-06-01T08:00Z,1,3\n2020-06-01T09:00Z,2,4\n"
    run("supply s.csv --from 2020-06-01 --column actual --forecast-column expected", s_csv=sun)
    prices = "time,EUR/MWh\n2027-01-15T08:00Z,-20\n2027-01-15T09:00Z,150\n"
    scenario, _ = run("supply p.csv --series price", p_csv=prices)

    assert (len(scenario.jobs), len(scenario.services), scenario.pue) == (4, 1, 1.4)
    assert "# measured" in settings.read_text()
    assert scenario.supply.renewable_watts.tolist() == [1000, 2000]
    assert scenario.supply.forecast_watts.tolist() == [3000, 4000]
    assert scenario.supply.price_per_kwh.tolist() == [-0.02, 0.15]
    with pytest.raises(UserError, match=r"already has jobs\.csv; --overwrite"):
        run("swf log.swf")
    with pytest.raises(UserError, match="choose a day with --from"):
        run("supply s.csv --column actual --overwrite")


SACCT = """\
JobID|User|Submit|Start|End|Timelimit|AllocTRES
7|ann|2027-06-21T08:00:00|2027-06-21T08:05:00|2027-06-21T09:05:00|1-00:00:00|cpu=4,mem=16G,node=1
7.batch||2027-06-21T08:05:00|2027-06-21T08:05:00|2027-06-21T09:05:00||cpu=4,mem=16G,node=1
8_2|bo|2027-06-21T08:10:00|2027-06-21T08:10:00|2027-06-21T08:40:00|UNLIMITED|{}
9|bo|2027-06-21T08:20:00|None|2027-06-21T08:21:00|30:00|
10|bo|2027-06-21T08:30:00|2027-06-21T08:30:00|Unknown|02:00:00|cpu=1,mem=500M,node=1
""".format("billing=32,cpu=32,gres/gpu:a100=3,gres/gpu=3,mem=0.125T,node=2")


def test_slurm_jobs_become_pods_with_their_gpus_on_nodes_that_hold_the_peak(run):
    scenario, said = run("sacct s.txt --timezone Europe/Berlin --pod-cpu 16", s_txt=SACCT)
    assert [
        (job.name, job.owner, job.submit_s, job.runtime_s, job.estimate_s, job.cpu, job.memory_gib)
        for job in scenario.jobs
    ] == [
        ("job-7-0", "ann", 0, 3600, 86_400, 4, 16),
        ("job-8_2-0", "bo", 600, 1800, None, 16, 64),
        ("job-8_2-1", "bo", 600, 1800, None, 16, 64),
    ]
    assert [job.extended for job in scenario.jobs] == [{}, {GPU: 2}, {GPU: 1}]
    assert scenario.start == 1_813_557_600  # 06:00 UTC
    assert sum(group.count * group.cpu for group in scenario.nodes) == 64  # for a peak of 36
    for cause in ("1 for steps of a job", "1 for jobs that never started", "1 for jobs that have"):
        assert cause in said
    assert replay_preset(scenario, "autoscale").summary["jobs_unfinished"] == 0


@pytest.mark.parametrize(("memory", "gib"), [("2Gc", 8), ("3Gn", 6), ("5120M", 5), ("0n", 8)])
def test_older_slurm_fields_serve_too(run, memory, gib):
    head = "JobIDRaw|Submit|Start|Elapsed|NCPUS|NNodes|ReqMem|TimelimitRaw|State|\n"
    row = f"1|1813557600|1813557700|10:00|4|2|{memory}|90|COMPLETED|\n"
    scenario, said = run("sacct s.txt", s_txt=head + row)
    (job,) = scenario.jobs
    assert (job.runtime_s, job.estimate_s, job.cpu, job.memory_gib) == (600, 5400, 4, gib)
    assert "taken as UTC" in said


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("JobID  JobName  State\n-----  -------  -----\n1  a  COMPLETED\n", "with: sacct -aXP"),
        (SACCT.replace("AllocTRES", "Comment"), "no column AllocCPUS.*with: sacct -aXP"),
        (SACCT.replace("1-00:00:00", "a day"), "line 2, column 'Timelimit': 'a day' is not a dur"),
        (SACCT.replace("None", "soon"), "line 5, column 'Start': 'soon' is not a time"),
        (SACCT.splitlines()[0], "no usable rows"),
    ],
)
def test_slurm_output_that_cannot_be_read_says_why(run, text, message):
    with pytest.raises(UserError, match=message):
        run("sacct s.txt", s_txt=text)


def test_a_log_past_the_limit_of_lines_is_refused_unread(run):
    with pytest.raises(UserError, match="limit of 2,000,000 lines"):
        run("swf log.swf", log_swf="1\n" * 2_100_000)
