import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.cluster import ROOT
from tests.support.procfs import is_running
from tests.support.waiting import eventually

OWNER = """
import time
from simulator.local.processes import Processes
with Processes() as processes:
    child = processes.start("sleep", ["sleep", "300"])
    print(child.process.pid, processes.folder, flush=True)
    time.sleep(300)
"""


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_nothing_outlives_the_owner(ending):
    command = [sys.executable, "-c", OWNER]
    with subprocess.Popen(
        command,
        cwd=ROOT,
        stdout=subprocess.PIPE,
        text=True,
        process_group=0,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as owner:
        pid, folder = owner.stdout.readline().split()
        assert is_running(pid) and Path(folder).exists()
        os.killpg(owner.pid, ending)  # as a terminal does

    eventually(lambda: not is_running(pid) and not Path(folder).exists())
