import asyncio
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from functools import cached_property
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import pytest

from controller import worker
from controller.kube.client import ApiError
from controller.worker import WorkerLost, change_in_worker, in_worker
from tests.support.waiting import eventually, eventually_async


def hang(announcement):
    announcement.with_suffix(".new").write_text(str(os.getpid()))
    announcement.with_suffix(".new").rename(announcement)
    time.sleep(300)


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].startswith("Z")
    except (FileNotFoundError, ProcessLookupError):
        return True


async def test_only_the_answer_and_what_is_assigned_to_the_target_come_back():
    model = SimpleNamespace(examples=[1, 2], fit=None)

    def train():
        model.fit = sum(model.examples)
        model.examples.clear()
        return os.getpid()

    assert await in_worker(train) != os.getpid()
    assert vars(model) == {"examples": [1, 2], "fit": None}
    await change_in_worker(model, train)
    assert vars(model) == {"examples": [1, 2], "fit": 3}


async def test_an_error_comes_back_with_its_traceback_even_if_pickle_cannot_rebuild_it():
    def refuse():
        raise ApiError(503, "no")

    with pytest.raises(ZeroDivisionError, match="in <lambda>"):
        await in_worker(lambda: 1 / 0)
    with pytest.raises(RuntimeError, match="in refuse"):
        await in_worker(refuse)


async def test_a_worker_that_is_killed_is_reported_and_the_next_one_works():
    with pytest.raises(WorkerLost, match="status -9"):
        await in_worker(lambda: os.kill(os.getpid(), signal.SIGKILL))
    assert await in_worker(lambda: 7) == 7


async def test_one_that_hangs_gives_up_its_turn_and_is_killed_in_the_end(monkeypatch, tmp_path):
    monkeypatch.setattr(worker.WORKERS, "seconds", 0.05)
    hanging = asyncio.create_task(in_worker(lambda: hang(tmp_path / "pid")))
    await eventually_async((tmp_path / "pid").exists)
    assert await in_worker(lambda: 7) == 7
    hanging.cancel()
    await asyncio.wait([hanging])
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "pid").read_text()), 0)

    monkeypatch.setattr(worker, "LONGEST_SECONDS", 0.05)
    with pytest.raises(WorkerLost, match="killed after"):
        await in_worker(lambda: time.sleep(300))


async def test_it_holds_none_of_the_operator_s_sockets_and_waits_for_none_of_its_threads():
    class Slow:
        def __init__(self, work):
            self.work = work

        @cached_property
        def answer(self):
            return self.work()

    entered, let_go = threading.Event(), threading.Event()
    busy = Slow(lambda: entered.set() or let_go.wait())
    threading.Thread(target=lambda: busy.answer, daemon=True).start()
    entered.wait()
    with socket.socket() as held:
        path = Path(f"/proc/self/fd/{held.fileno()}")
        assert await in_worker(lambda: Slow(path.exists).answer) is False
    let_go.set()


async def test_it_can_use_a_module_that_a_thread_was_importing(monkeypatch, tmp_path):
    gate = SimpleNamespace(entered=threading.Event(), let_go=threading.Event())
    source = "from gate import entered, let_go\nentered.set()\nlet_go.wait()\nANSWER = 7"
    (tmp_path / "slow_to_import.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sys.modules, "gate", gate)
    monkeypatch.setattr(worker, "LONGEST_SECONDS", 20)
    threading.Thread(target=import_module, args=["slow_to_import"], daemon=True).start()
    gate.entered.wait()
    asyncio.get_running_loop().call_later(0.1, gate.let_go.set)
    assert await in_worker(lambda: import_module("slow_to_import").ANSWER) == 7


@pytest.mark.slow
def test_it_ends_when_the_operator_is_killed():
    program = (
        "import asyncio, os, time; from controller.worker import in_worker\n"
        "asyncio.run(in_worker(lambda: (print(os.getpid(), flush=True), time.sleep(300))))"
    )
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as operator:
        pid = int(operator.stdout.readline())
        operator.kill()
    eventually(lambda: has_ended(pid))
