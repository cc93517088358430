"""`wattshed demo`, run as a user runs it, from a folder that is not the checkout."""

import io
import os
import re
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import pytest
from rich.console import Console

from simulator.live.objects import Clock
from simulator.live.replay import LiveReplay
from tests.support.cluster import ROOT, Cluster
from tests.support.procfs import pids_with
from tests.support.waiting import eventually
from wattshed.demo.day import GANG, HOUR, UNEDITED, solar_day
from wattshed.demo.frame import in_demo_time, observe
from wattshed.demo.screen import screen


@pytest.fixture
def demo(tmp_path):
    with subprocess.Popen(
        [sys.executable, "-m", "wattshed", "demo", "--seconds=20", "--keep"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(ROOT)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        process_group=0,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        yield process
        process.kill()


@pytest.mark.slow
def test_the_demo_narrates_a_day_and_ctrl_c_leaves_nothing(demo):
    output = ""
    while "Ctrl-C" not in output and (line := demo.stdout.readline()):
        output += line

    assert "\x1b" not in output
    assert re.search(r"^24:00  solar 0.0 kW  draw \d", output, re.MULTILINE), output
    assert re.search(r"adaptive +[\d.]+ kWh +[\d.]+ kWh +[1-9]\d*% +\d+ of 48", output), output
    kubeconfig = Path(re.search(r"KUBECONFIG=(\S+)", output)[1])
    assert len(Cluster(kubeconfig).list("Node")) == 12
    unedited = Cluster(kubeconfig).job_pods(UNEDITED)[0]
    assert unedited["spec"]["schedulerName"] == "default-scheduler"
    assert unedited["metadata"]["annotations"]["wattshed.dev/gated-by"] == UNEDITED
    members = Cluster(kubeconfig).job_pods(GANG.name)
    assert ["nodeName" in pod["spec"] for pod in members] == [True] * 4

    def processes():
        return pids_with(str(kubeconfig.parent))

    assert len(processes()) >= 5  # four of the control plane, and the operator
    os.killpg(demo.pid, signal.SIGINT)  # as a terminal does
    assert demo.stdout.read() == ""
    assert demo.wait() == 130
    eventually(lambda: not processes() and not kubeconfig.parent.exists())


def test_the_live_view_fills_the_terminal_and_no_more(cluster, kubelets):
    replay = LiveReplay(solar_day(), cluster, kubelets, speed=720)
    eventually(lambda: len(kubelets.machines) == 12)
    replay.clock = Clock(time.time() - 60, speed=720)
    queue = [(f"job-{number}", "held until [bold]noon " * 20) for number in range(40)]
    frame = replace(observe(replay, 12 * HOUR), waiting=queue)

    for width, height in [(80, 24), (100, 34), (200, 60)]:
        console = Console(file=io.StringIO(), width=width, height=height)
        console.print(screen(replay, frame, "export KUBECONFIG=here", console.size))
        lines = console.file.getvalue().splitlines()

        assert len(lines) == height and max(map(len, lines)) <= width
        assert lines[0].endswith("12:00") and lines[-1].endswith("KUBECONFIG=here")
        for expected in ("12 of 12 on", "new-0", "old-5", "40 waiting", "[bold]noon"):
            assert any(expected in line for line in lines)


def test_the_operators_times_are_shown_on_the_demos_clock_across_midnight():
    clock = Clock(origin=86_400 - 30, speed=720)  # five seconds to the hour, from 23:59:30
    message = "held until 23:59:55 UTC; due 02 Jan 00:01 UTC"
    assert in_demo_time(message, clock) == "held until 05:00; due 18:00"
