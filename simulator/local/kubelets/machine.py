"""One imaginary server: its power state, its running programs and its meter. No I/O."""

import math
import uuid
from bisect import bisect_right
from dataclasses import dataclass

import numpy as np

from controller.kube.resources import Raw
from policies.model.arrays import Floats
from policies.model.node import NO_PROFILE, DevicePower, NodeState
from policies.model.series import Series
from policies.power.slowing import speed_under
from simulator.local.kubelets import workload
from simulator.local.kubelets.workload import DAY_SECONDS, ROUNDING_SECONDS, Amounts, Workload

KILLED, TERMINATED = 137, 143


@dataclass(slots=True)
class Run:
    """One pod on one machine, from admission to exit."""

    key: str
    node: str
    workload: Workload
    started_at: float
    spec: Raw  # with the resources that are in force
    requests: Amounts
    cpu_limit: float
    work_seconds: float = 0.0
    cores: float = 0.0  # in use
    speed: float = 1.0
    stop_at: float = math.inf
    ended_at: float | None = None
    exit_code: int = 0

    def resize(self, spec: Raw) -> None:
        self.spec = spec
        self.requests, self.cpu_limit = workload.requests(spec), workload.cpu_limit(spec)

    def phase(self, now: float) -> tuple[float, float]:
        endless = math.isinf(self.workload.seconds)
        return self.workload.phase_at(now % DAY_SECONDS if endless else self.work_seconds)

    def next_change(self, now: float) -> float:
        phase_left, _ = self.phase(now)
        if math.isinf(self.workload.seconds):
            return min(now + phase_left, self.stop_at)
        work_left = min(phase_left, self.workload.seconds - self.work_seconds)
        return min(now + work_left / self.speed if self.speed else math.inf, self.stop_at)

    def end(self, now: float, exit_code: int) -> None:
        self.ended_at, self.exit_code, self.cores = now, exit_code, 0.0


class Machine:
    """Call `advance(now)` before changing anything, and `settle()` afterwards."""

    def __init__(self, now: float, state: NodeState) -> None:
        self.now = now
        self.state, self.state_since = state, now
        self.profile = NO_PROFILE
        self.allocatable: Amounts = {}
        self.switched_on = state is NodeState.ON
        self.boot_hangs = False
        self.cap_watts = math.inf
        self.speed = 1.0  # the share of full speed that the cap leaves
        self.boot_id = str(uuid.uuid4())
        self.running: list[Run] = []
        self.states: list[tuple[float, NodeState]] = [(now, state)]
        self.draw: list[tuple[float, float]] = []  # watts, each holding until the next

    @property
    def load(self) -> float:
        return sum(run.cores for run in self.running) / (self.allocatable.get("cpu") or 1.0)

    @property
    def device_watts(self) -> float:
        """While it is on."""
        return self._devices_watts(self.speed)

    def advance(self, now: float) -> None:
        """Passes through each change at its exact time, however late the caller is."""
        while self.now < now:
            until = max(min(self.next_change(), now), self.now)
            for run in self.running:
                run.work_seconds += (until - self.now) * run.speed
            self.now = until
            self.settle()

    def next_change(self) -> float:
        return min([self._transition_ends_at(), *(r.next_change(self.now) for r in self.running)])

    def settle(self) -> None:
        self._switch()
        self._end_runs()
        self._share_cpu()
        self._obey_cap()
        watts = self._watts()
        if not self.draw or self.draw[-1][1] != watts:
            self.draw.append((self.now, watts))

    def lacking(self, wanted: Amounts, instead_of: Run | None = None) -> str | None:
        """A resource of which there is too little left."""
        used = workload.total(run.requests for run in self.running if run is not instead_of)
        for name, amount in wanted.items():
            if amount and used.get(name, 0.0) + amount > self.allocatable.get(name, 0.0) + 1e-9:
                return name
        return None

    def watts_at(self, time: float) -> float:
        index = bisect_right(self.draw, (time, math.inf))
        return self.draw[index - 1][1] if index else 0.0

    def mean_watts(self, edges: Floats) -> Floats:
        """The mean draw between each pair of times."""
        times, watts = np.array(self.draw[:] or [(edges[0], 0.0)]).T
        return Series(np.append(times, max(times[-1], edges[-1])), watts).means(edges)

    def _transition_ends_at(self) -> float:
        if self.state is NodeState.STOPPING:
            return self.state_since + self.profile.shutdown_seconds
        if self.state is NodeState.BOOTING and not self.boot_hangs:
            return self.state_since + self.profile.boot_seconds
        return math.inf

    def _switch(self) -> None:
        while (state := self._next_state()) is not self.state:
            self.state, self.state_since = state, self.now
            self.states.append((self.now, state))
            if state is NodeState.ON:
                self.boot_id = str(uuid.uuid4())

    def _next_state(self) -> NodeState:
        finished = self.now >= self._transition_ends_at()
        match self.state:
            case NodeState.ON if not self.switched_on:
                return NodeState.STOPPING
            case NodeState.STOPPING if finished:
                return NodeState.OFF
            case NodeState.OFF if self.switched_on:
                return NodeState.BOOTING
            case NodeState.BOOTING if not self.switched_on:
                return NodeState.OFF
            case NodeState.BOOTING if finished:
                return NodeState.ON
        return self.state

    def _end_runs(self) -> None:
        for run in self.running:
            if run.work_seconds >= run.workload.seconds - ROUNDING_SECONDS:
                run.end(self.now, run.workload.exit_code)
            elif self.now >= run.stop_at:
                run.end(self.now, TERMINATED)
            elif self.state is not NodeState.ON:
                run.end(self.now, KILLED)
        self.running = [run for run in self.running if run.ended_at is None]

    def _share_cpu(self) -> None:
        """Each gets what it wants up to its limit; too few cores are shared by requests."""
        claims = []
        for run in self.running:
            _, wanted = run.phase(self.now)
            weight = max(run.requests.get("cpu", 0.0), 0.002)  # the kernel's least share
            claims.append((run, wanted, min(wanted, run.cpu_limit), weight))
        cores_left = self.allocatable.get("cpu", 0.0)
        weight_left = sum(weight for *_, weight in claims)
        for run, wanted, allowed, weight in sorted(claims, key=lambda claim: claim[2] / claim[3]):
            run.cores = min(allowed, cores_left * weight / weight_left)
            run.speed = run.cores / wanted if wanted else 1.0
            cores_left -= run.cores
            weight_left -= weight

    def _obey_cap(self) -> None:
        """A cap lowers the frequency: the cores are as busy as before, and get less done."""
        self.speed = 1.0
        if self.cap_watts < math.inf:
            idle, busy = self._devices_watts(0.0), self._devices_watts(1.0)
            by_speed = self.profile.watts_by_speed(self.load, idle, busy - idle)
            self.speed = speed_under(self.cap_watts, by_speed)
        for run in self.running:
            run.speed *= self.speed

    def _watts(self) -> float:
        profile = self.profile
        match self.state:
            case NodeState.OFF:
                return profile.off_watts
            case NodeState.BOOTING:
                return profile.boot_watts
            case NodeState.STOPPING:
                return profile.shutdown_watts
        return float(profile.watts_at(np.asarray(self.load * self.speed))) + self.device_watts

    def _devices_watts(self, speed: float) -> float:
        return sum(self._device_watts(device, speed) for device in self.profile.devices)

    def _device_watts(self, device: DevicePower, speed: float) -> float:
        busy = speed * sum(run.requests.get(device.resource, 0.0) for run in self.running)
        idle = self.allocatable.get(device.resource, 0.0) - busy
        return busy * device.busy_watts + idle * device.idle_watts
