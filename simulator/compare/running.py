"""Replays policies in a process each, and shows how far they have come."""

import multiprocessing
import os
import time
from collections.abc import Callable, MutableSequence, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, ProcessPoolExecutor, wait
from functools import partial
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from policies.presets import BASELINES
from simulator.compare.comparison import Comparison
from simulator.replay.result import Result
from simulator.replay.run import replay_preset
from simulator.scenario.model import Scenario

REFRESH_SECONDS = 0.1
LOG_EVERY_SECONDS = 5.0  # where there is no terminal to redraw

# In a worker: the share of each replay that is done, in memory that it shares with its parent.
_shares: MutableSequence[float] = []


def run_comparison(
    scenario: Scenario, policies: Sequence[str], subject: str, baseline: str, with_bound: bool
) -> Comparison:
    policies = list(policies) if baseline in policies else [baseline, *policies]
    shares = multiprocessing.RawArray("d", len(policies))
    workers = min(len(policies) + with_bound, os.cpu_count() or 1)
    console = Console(stderr=True, markup=False, highlight=False)
    pool = ProcessPoolExecutor(workers, initializer=_start_worker, initargs=(shares,))
    try:
        slowest_first = sorted(policies, key=lambda name: name in BASELINES)
        replays = {
            name: pool.submit(_replay, scenario, name, policies.index(name))
            for name in slowest_first
        }
        bound = [pool.submit(_bound, scenario)] if with_bound else []
        _follow([*replays.values(), *bound], policies, shares, console)
        results = {name: replays[name].result() for name in policies}
        least = bound[0].result() if bound else None
    except BaseException:
        for worker in multiprocessing.active_children():
            worker.terminate()
        raise
    finally:
        pool.shutdown(cancel_futures=True)
    if with_bound and least is None:
        console.print("There is no bound: these nodes cannot do all of the work on time.")
    return Comparison(scenario, results, subject, baseline, least)


def _follow(tasks: list[Future[Any]], policies: list[str], shares: Any, console: Console) -> None:
    columns = (TextColumn("{task.description}"), BarColumn(), TaskProgressColumn())
    logged_at = -LOG_EVERY_SECONDS
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bars:
        rows = [bars.add_task(name, total=1) for name in policies]
        while True:
            for row, share in zip(rows, shares, strict=True):
                bars.update(row, completed=share)
            if not console.is_terminal and time.monotonic() - logged_at >= LOG_EVERY_SECONDS:
                logged_at = time.monotonic()
                console.print(f"Replaying: {sum(shares) / len(shares):.0%}")
            done, running = wait(tasks, REFRESH_SECONDS, FIRST_EXCEPTION)
            for task in done:
                task.result()
            if not running:
                return


def _start_worker(shares: Any) -> None:
    global _shares
    _shares = shares


def _replay(scenario: Scenario, policy: str, position: int) -> Result:
    progress: Callable[[float], None] = partial(_shares.__setitem__, position)
    result = replay_preset(scenario, policy, progress)
    progress(1.0)
    return result


def _bound(scenario: Scenario) -> float | None:
    from simulator.bound.foresight import lower_bound  # SciPy's solvers are slow to import

    return lower_bound(scenario)
