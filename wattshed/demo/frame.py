"""What the demo shows at one moment, read from the API server and the simulated machines."""

import re
import time
from dataclasses import dataclass

import numpy as np

from controller.cache.pod.record import read_record
from controller.kube.resources import Raw
from policies.model.node import NodeState
from simulator.live.objects import Clock
from simulator.live.replay import LiveReplay, Totals
from simulator.local.kubelets.workload import DAY_SECONDS

# How the operator writes a time that is near.
_REAL_TIME = re.compile(r"(?:\d\d \w{3} )?(\d\d):(\d\d)(?::(\d\d))? UTC")


@dataclass(frozen=True, slots=True)
class NodeFrame:
    name: str
    state: NodeState
    load: float


@dataclass(frozen=True, slots=True)
class Frame:
    now_s: float
    sun_watts: float
    draw_watts: float
    nodes: list[NodeFrame]
    waiting: list[tuple[str, str]]  # a name, and the operator's reason
    jobs_running: int
    jobs_done: int
    so_far: Totals

    @property
    def nodes_on(self) -> int:
        return sum(node.state is not NodeState.OFF for node in self.nodes)


def observe(replay: LiveReplay, now_s: float) -> Frame:
    jobs = replay.jobs()
    pending = replay.admin.request("GET", "/api/v1/pods?fieldSelector=spec.nodeName=")["items"]
    waiting = {_name(pod): in_demo_time(_reason(pod), replay.clock) for pod in pending}.items()
    return Frame(
        now_s=now_s,
        sun_watts=float(replay.renewable_watts(np.array([now_s, now_s + 1]))[0]),
        draw_watts=replay.fleet.watts_at(time.time()) * replay.scenario.pue,
        nodes=_nodes(replay),
        waiting=sorted((each for each in waiting if each[1]), key=lambda each: each[::-1]),
        jobs_running=sum(job.started_s is not None and job.ended_s is None for job in jobs),
        jobs_done=sum(job.ended_s is not None for job in jobs),
        so_far=replay.outcome(now_s),
    )


def time_of_day(seconds: float) -> str:
    hours, minutes = divmod(int(seconds // 60), 60)
    return f"{hours:02}:{minutes:02}"


def in_demo_time(message: str, clock: Clock) -> str:
    """The operator speaks of real times, which lie seconds apart."""

    def translate(found: re.Match[str]) -> str:
        hours, minutes, seconds = (int(part or 0) for part in found.groups())
        since_origin = (3600 * hours + 60 * minutes + seconds - int(clock.origin)) % DAY_SECONDS
        return time_of_day(since_origin * clock.speed)

    return _REAL_TIME.sub(translate, message)


def _nodes(replay: LiveReplay) -> list[NodeFrame]:
    cordoned = replay.admin.request("GET", "/api/v1/nodes?fieldSelector=spec.unschedulable=true")
    closed = {node["metadata"]["name"] for node in cordoned["items"]}
    nodes = []
    for name, machine in sorted(replay.fleet.machines.copy().items()):
        state = machine.state
        if state is NodeState.ON and name in closed:
            just_booted = len(machine.states) > 1 and time.time() - machine.state_since < 2
            state = NodeState.BOOTING if just_booted else NodeState.DRAINING
        nodes.append(NodeFrame(name, state, machine.load))
    return nodes


def _name(pod: Raw) -> str:
    name: str = pod["metadata"].get("labels", {}).get("job-name", pod["metadata"]["name"])
    return name


def _reason(pod: Raw) -> str:
    return waiting[1] if (waiting := read_record(pod).waiting) else ""
