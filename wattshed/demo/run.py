"""The demo from start to finish."""

import shlex
import time
from collections.abc import Iterator
from pathlib import Path

from rich.console import Console
from rich.live import Live

from simulator.compare.comparison import check_policies
from simulator.live.replay import LiveReplay, local_cluster
from simulator.local.binaries import Binaries
from simulator.local.operator import LocalOperator
from simulator.replay.run import replay_preset
from wattshed.demo.day import GANG, HOUR, UNEDITED, solar_day
from wattshed.demo.frame import Frame, observe, time_of_day
from wattshed.demo.screen import kilowatts, screen
from wattshed.terminal.printer import QUIET, Terminal

BASELINES = {"spread": "kube-scheduler", "autoscale": "with an autoscaler"}


def run_demo(policy: str, seconds: float, binaries: Binaries, *, keep: bool) -> None:
    check_policies([policy])
    console = Console(highlight=False, markup=False)
    day = solar_day()
    console.print("Starting etcd, the Kubernetes control plane and the operator on loopback")
    with local_cluster(binaries) as (control_plane, fleet, operator):
        control_plane.start_scheduler()  # for the unedited Job, and any pods that the user adds
        hint = f"export KUBECONFIG={shlex.quote(str(control_plane.kubeconfig))}"
        _introduce(console, hint, binaries.path("kubectl"), operator)
        replay = LiveReplay(day, control_plane.admin, fleet, speed=day.end_s / seconds)
        frames = _frames(replay, policy, operator)
        if console.is_terminal and not console.is_dumb_terminal:
            _show(console, replay, frames, hint)
        else:
            _narrate(console, frames)
        _print_results(replay, policy)
        if keep:
            console.print("The cluster stays up until you press Ctrl-C.")
            while True:
                time.sleep(HOUR)


def _introduce(console: Console, hint: str, kubectl: Path, operator: LocalOperator) -> None:
    console.print(f"The Job {UNEDITED} is unedited: a WorkloadPolicy gives it its due date.")
    console.print(f"The Job {GANG.name} is a gang: its {GANG.parallelism} pods start together.")
    console.print("Look around from another terminal:")
    for command in (
        hint,
        f"{shlex.quote(str(kubectl))} get powerenvelopes,workloadpolicies,nodes,pods",
        f"curl http://{operator.address}/metrics",
    ):
        console.print(f"  {command}", soft_wrap=True)


def _frames(replay: LiveReplay, policy: str, operator: LocalOperator) -> Iterator[Frame]:
    for now_s in replay.play(policy, UNEDITED):
        operator.child.require_running()
        yield observe(replay, now_s)
    yield observe(replay, replay.scenario.end_s)


def _show(console: Console, replay: LiveReplay, frames: Iterator[Frame], hint: str) -> None:
    with Live(console=console, auto_refresh=False, vertical_overflow="crop") as live:
        for frame in frames:
            live.update(screen(replay, frame, hint, console.size), refresh=True)


def _narrate(console: Console, frames: Iterator[Frame]) -> None:
    """A line for each hour, and one for the first job that waits in it."""
    hour, told = 0, set()
    for frame in frames:
        if frame.now_s < (hour + 1) * HOUR:
            continue
        hour = int(frame.now_s // HOUR)
        console.print(
            f"{time_of_day(hour * HOUR)}  solar {kilowatts(frame.sun_watts)}"
            f"  draw {kilowatts(frame.draw_watts)}  nodes on {frame.nodes_on:2}"
            f"  jobs waiting {len(frame.waiting):2}, running {frame.jobs_running:2}"
        )
        for name, why in [each for each in frame.waiting if each[0] not in told][:1]:
            console.print(f"       {name}: {why}", soft_wrap=True)
        told |= {name for name, _ in frame.waiting}


def _print_results(replay: LiveReplay, policy: str) -> None:
    day = replay.scenario
    live = replay.outcome(day.end_s)
    rows = [["", "Energy", "From the grid", "Green share", "Due dates met"]]
    rows.append(_row(policy, live.energy_kwh, live.grid_kwh, live.jobs_on_time, live.jobs_due))
    for name, label in BASELINES.items():
        figures = {key: value or 0.0 for key, value in replay_preset(day, name).summary.items()}
        jobs, late = figures["jobs"], figures["jobs_late"]
        rows.append(_row(label, figures["energy_kwh"], figures["grid_kwh"], jobs - late, jobs))
    terminal = Terminal()
    terminal.say()
    terminal.table(rows, bold=policy)
    terminal.say("The servers are simulated. The last two rows replay the same day offline.", QUIET)


def _row(name: str, energy_kwh: float, grid_kwh: float, met: float, due: float) -> list[str]:
    green = f"{1 - grid_kwh / energy_kwh:.0%}"
    return [name, f"{energy_kwh:.1f} kWh", f"{grid_kwh:.1f} kWh", green, f"{met:.0f} of {due:.0f}"]
