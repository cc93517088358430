"""The truth about pods, which no policy sees: what each wants, receives and has done."""

import math
from collections.abc import Callable, Sequence
from itertools import accumulate

import numpy as np

from policies.model.arrays import Floats, Ints
from simulator.scenario.model import STEP_SECONDS, Job, Service

# What an interruptible job must do again after an eviction: the time since its last checkpoint.
RESUME_LOSS_SECONDS = 120.0
ROUNDING = 1e-9
UNBOUND = -1


class Workload:
    """Every array has one entry for each pod: the services first, then the jobs."""

    def __init__(
        self,
        services: Sequence[Service],
        jobs: Sequence[Job],
        node_cpu: Floats,
        speeds_at: Callable[[Floats], Floats | None] = lambda cores: None,
    ) -> None:
        self._speeds_at = speeds_at  # of the nodes under their power caps, by their busy cores
        self.specs: list[Service | Job] = [*services, *jobs]
        self.service_count = len(services)
        self._jobs, self._node_cpu = jobs, node_cpu
        self.cpu = np.array([spec.cpu for spec in self.specs], dtype=float)
        self.request, self.limit = self.cpu.copy(), self.cpu.copy()
        self.node = np.full(len(self.specs), UNBOUND, dtype=np.intp)
        self.wanted = np.zeros(len(self.specs))
        self.received = np.zeros(len(self.specs))  # in the last step
        self.progress = np.zeros(len(self.specs))  # seconds at full speed
        self._phase_ends_at = np.full(len(self.specs), math.inf)

        self._serving: dict[int, None] = {}  # bound, and past any restart; in order of arrival
        self._restarting: set[int] = set()  # evicted services, until a step after their next bind
        self._changed = True
        self._gain = np.zeros(0)

        # How the cores were shared in the last step.
        self.active: Ints = np.zeros(0, dtype=np.intp)
        self.node_cores = np.zeros(len(node_cpu))  # at full speed
        self.node_speeds: Floats | None = None
        self.overloaded_nodes = 0
        self.service_shares = np.ones(len(services))  # received over wanted

    def job(self, pod: int) -> Job:
        return self._jobs[pod - self.service_count]

    def want(self, service_cores: Floats) -> None:
        self.wanted[: self.service_count] = service_cores
        self._changed = True

    def bind(self, pod: int, node: int) -> None:
        self.node[pod] = node
        if pod >= self.service_count:
            self._enter_phase(pod)
        if pod not in self._restarting:
            self._serving[pod] = None
        self._changed = True

    def resize(self, pod: int, request: float, limit: float) -> None:
        self.request[pod], self.limit[pod] = request, limit
        self._changed = True

    def cap_changed(self) -> None:
        self._changed = True

    def evict(self, pod: int) -> None:
        self._unbind(pod)
        self.request[pod] = self.limit[pod] = self.cpu[pod]
        if pod < self.service_count:
            self._restarting.add(pod)
        elif self.job(pod).interruptible:
            self.progress[pod] = max(self.progress[pod] - RESUME_LOSS_SECONDS, 0.0)
        else:
            self.progress[pod] = 0.0

    def share_cores(self) -> bool:
        """Work out what each pod receives in this step. False if it is as in the last."""
        if not self._changed:
            return False
        self._changed = False
        active = self.active = np.fromiter(self._serving, np.intp, len(self._serving))
        nodes, wanted = self.node[active], self.wanted[active]
        received = np.minimum(wanted, self.limit[active])
        asked = np.bincount(nodes, received, len(self._node_cpu))
        overloaded = (asked > self._node_cpu + ROUNDING).nonzero()[0]
        for node in overloaded:
            here = nodes == node
            requests = self.request[active[here]]
            received[here] = fair_shares(received[here], requests, self._node_cpu[node])
        self.node_cores = np.minimum(asked, self._node_cpu)
        self.overloaded_nodes = len(overloaded)
        self.received[active] = received
        services = slice(self.service_count)
        self.service_shares = _share(self.received[services], self.wanted[services])
        # A cap lowers the frequency: the cores are as busy as before, and get less done.
        if (speeds := self._speeds_at(self.node_cores)) is not None:
            self.node_cores, received = self.node_cores * speeds, received * speeds[nodes]
            busy = self.received[services] > 0
            self.service_shares[busy] *= speeds[self.node[services][busy]]
        self.node_speeds = speeds
        self._gain = STEP_SECONDS * _share(received, wanted)
        return True

    def advance(self) -> list[int]:
        """Let the step pass, and return the jobs that ended in it."""
        progress = self.progress[self.active] + self._gain
        self.progress[self.active] = progress
        ended = []
        for pod in self.active[progress >= self._phase_ends_at[self.active]].tolist():
            self._changed = True
            if self.progress[pod] >= self.job(pod).runtime_s - ROUNDING:
                self._unbind(pod)
                ended.append(pod)
            else:
                self._enter_phase(pod)
        for pod in sorted(self._restarting):
            if self.node[pod] != UNBOUND:
                self._restarting.remove(pod)
                self._serving[pod] = None
                self._changed = True
        return ended

    def slowed(self) -> list[tuple[int, float]]:
        """The pods that receive less than they want in this step, each with its speed."""
        speeds = self._gain / STEP_SECONDS
        slow = speeds < 1 - ROUNDING
        return list(zip(self.active[slow].tolist(), speeds[slow].tolist(), strict=True))

    def use(self) -> tuple[Ints, Floats]:
        """What a metrics pipeline would show: services as of now, jobs as of the last step."""
        pods = np.fromiter(self._serving, np.intp, len(self._serving))
        present = np.minimum(self.wanted[pods], self.limit[pods])
        return pods, np.where(pods < self.service_count, present, self.received[pods])

    def _unbind(self, pod: int) -> None:
        self._serving.pop(pod, None)
        self.node[pod], self.received[pod] = UNBOUND, 0.0
        self._changed = True

    def _enter_phase(self, pod: int) -> None:
        job = self.job(pod)
        share, ends_at = 1.0, job.runtime_s
        done_by = accumulate(length for length, _ in job.phases)
        for index, done in enumerate(done_by):
            share = job.phases[index][1]
            last = index == len(job.phases) - 1
            ends_at = job.runtime_s if last else min(done, 1.0) * job.runtime_s
            if self.progress[pod] < ends_at - ROUNDING:
                break
        self.wanted[pod] = job.cpu * share
        self._phase_ends_at[pod] = ends_at - ROUNDING


def fair_shares(asked: Floats, requests: Floats, cores: float) -> Floats:
    """Share cores in proportion to requests; what a pod leaves unused goes to the others."""
    weights = np.maximum(requests, ROUNDING)
    order = np.argsort(asked / weights)
    left = cores - (np.cumsum(asked[order]) - asked[order])
    weight_left = np.cumsum(weights[order][::-1])[::-1]
    # Filling pods in this order, the level is highest at the first one that cannot be filled.
    level = float((left / weight_left).max())
    return np.minimum(asked, level * weights)


def _share(received: Floats, wanted: Floats) -> Floats:
    shares: Floats = np.divide(received, wanted, out=np.ones(len(wanted)), where=wanted > 0)
    return shares
