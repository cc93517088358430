"""One node's kubelet: runs the pods bound to it on its machine, and reports to the API."""

import asyncio
import contextlib
import logging
import math
import random
import time
from dataclasses import dataclass, field

from controller.drivers.simulated import SIMULATED_CAP
from controller.kube.client import STRATEGIC, Api, ApiError
from controller.kube.resources import LEASES, NODES, PODS, Raw
from policies.model.node import NodeState, PowerProfile
from simulator.local.kubelets import statuses, workload
from simulator.local.kubelets.machine import KILLED, TERMINATED, Machine, Run

log = logging.getLogger(__name__)

POWER_ANNOTATION = "wattshed.dev/simulated-power"
# On a Node: "boot" never finishes a boot, "silence" stops all reports, "resize" defers resizes,
# "abrupt" goes off without a word, as a kubelet with no shutdownGracePeriod does.
# On a Pod: "resize-error" leaves a resize in progress, "resize-unsupported" reports no resources.
FAULT_ANNOTATION = workload.TRUTH + "fault"
APPLY = "application/apply-patch+yaml"
RETRY_SECONDS = 1.0


@dataclass
class Journal:
    """What really happened on the nodes, whatever the API says."""

    runs: list[Run] = field(default_factory=list)  # in order of start
    rejected: list[str] = field(default_factory=list)  # pods that did not fit their node
    checkpoints: dict[str, Run] = field(default_factory=dict)  # the last run of each Job


class Kubelet:
    def __init__(
        self, api: Api, node: Raw, pods: dict[str, Raw], journal: Journal, heartbeat_seconds: float
    ) -> None:
        self.name: str = node["metadata"]["name"]
        self.node, self.pods = node, pods
        off = self._annotation(POWER_ANNOTATION) == "off"
        self.machine = Machine(time.time(), NodeState.OFF if off else NodeState.ON)
        self._api, self._journal, self._heartbeat_seconds = api, journal, heartbeat_seconds
        self._changed = asyncio.Event()
        self._runs: dict[str, Run] = {}  # by uid, as are the next two
        self._wanted: dict[str, Raw] = {}
        self._posted: dict[str, Raw] = {}
        self._announced: str | None = None  # the boot that the API knows of; "" for a shutdown
        self._renew_at = 0.0

    def observe(self, node: Raw, profile: PowerProfile) -> None:
        machine, self.node = self.machine, node
        machine.advance(time.time())
        machine.profile = profile
        machine.allocatable = workload.amounts(node["status"].get("allocatable"))
        machine.switched_on = self._annotation(POWER_ANNOTATION) != "off"
        machine.boot_hangs = self._annotation(FAULT_ANNOTATION) == "boot"
        cap = self._annotation(SIMULATED_CAP) or ""
        obeys = cap.isdecimal() and self._annotation(FAULT_ANNOTATION) != "cap"
        machine.cap_watts = float(cap) if obeys else math.inf
        machine.settle()
        self.wake()

    def wake(self) -> None:
        self._changed.set()

    async def run(self) -> None:
        while True:
            self._changed.clear()
            try:
                wake_at = await self._sync()
            except ApiError as error:
                log.debug("kubelet %s will try again: %s", self.name, error)
                wake_at = time.time() + RETRY_SECONDS
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(None if math.isinf(wake_at) else wake_at - time.time()):
                    await self._changed.wait()

    async def _sync(self) -> float:
        """Returns when there will next be something to do."""
        machine = self.machine
        machine.advance(time.time())
        fault, is_on = self._annotation(FAULT_ANNOTATION), machine.state is NodeState.ON
        if fault == "silence" or (fault == "abrupt" and not is_on):
            self._announced = None
            return machine.next_change()
        if not is_on:
            return await self._shut_down()
        self._run_pods()
        if self._announced != machine.boot_id:  # a real one is heard before it posts its status
            self._renew_at = 0.0
        await self._renew_lease()
        await self._announce(
            machine.boot_id, statuses.node_ready(self.name, machine.boot_id, machine.now)
        )
        await self._report_pods()
        return min(machine.next_change(), self._renew_at)

    async def _shut_down(self) -> float:
        """Graceful node shutdown: every pod fails for good, and the Lease is renewed to the end."""
        machine = self.machine
        stopping = machine.state is NodeState.STOPPING
        if not stopping and self._announced == "":
            return machine.next_change()
        for uid, run in list(self._runs.items()):
            if run.exit_code == KILLED:
                run.exit_code = TERMINATED
                self._wanted[uid] = statuses.pod_shut_down(self._runs.pop(uid))
        if stopping:
            self._run_pods()
        await self._announce("", statuses.node_shutting_down(machine.now))
        await self._report_pods()
        if not stopping:
            return machine.next_change()
        await self._renew_lease()
        return min(machine.next_change(), self._renew_at)

    def _run_pods(self) -> None:
        present = {pod["metadata"]["uid"]: pod for pod in self.pods.values()}
        for uid in self._wanted.keys() - present.keys():
            if run := self._runs.pop(uid, None):
                run.stop_at = self.machine.now
            del self._wanted[uid]
            self._posted.pop(uid, None)
        self.machine.settle()
        # Lowered requests come first: they may make room for the rest.
        for uid, pod in sorted(present.items(), key=lambda item: not self._shrinks(*item)):
            if status := self._run_pod(uid, pod):
                self._wanted[uid] = status
        self.machine.settle()
        for uid, run in self._runs.items():
            if run.ended_at is not None:
                self._wanted[uid] = statuses.pod_status(run, None)

    def _shrinks(self, uid: str, pod: Raw) -> bool:
        run = self._runs.get(uid)
        if run is None or run.spec["containers"] == pod["spec"]["containers"]:
            return False
        return workload.requests(pod["spec"]).get("cpu", 0) < run.requests.get("cpu", 0)

    def _run_pod(self, uid: str, pod: Raw) -> Raw | None:
        run, spec = self._runs.get(uid), pod["spec"]
        deleted = "deletionTimestamp" in pod["metadata"]
        if run and run.exit_code == KILLED and spec["restartPolicy"] != "Never" and not deleted:
            del self._runs[uid], self._wanted[uid]  # restarted after a power cut
            run = None
        if run is None:
            over = deleted or uid in self._wanted or _is_over(pod["status"])
            return None if over else self._admit(uid, pod)
        if run.ended_at is not None:
            return None
        if deleted:
            grace = pod["metadata"]["deletionGracePeriodSeconds"]
            run.stop_at = min(run.stop_at, self.machine.now + min(run.workload.stop_seconds, grace))
        fault = (pod["metadata"].get("annotations") or {}).get(FAULT_ANNOTATION)
        if fault == "resize-error":
            return statuses.pod_resize_failing(run, run.spec["containers"] != spec["containers"])
        if fault == "resize-unsupported":
            return statuses.pod_without_resources(run)
        return statuses.pod_status(run, self._resize(run, spec))

    def _admit(self, uid: str, pod: Raw) -> Raw:
        metadata, spec = pod["metadata"], pod["spec"]
        key = f"{metadata['namespace']}/{metadata['name']}"
        if self.machine.state is NodeState.STOPPING:
            return statuses.pod_rejected_by_shutdown()
        requests = workload.requests(spec)
        if lacking := self.machine.lacking(requests):
            self._journal.rejected.append(key)
            return statuses.pod_rejected(lacking)
        program, limit = workload.read_workload(pod), workload.cpu_limit(spec)
        run = Run(key, self.name, program, self.machine.now, spec, requests, limit)
        if program.checkpoints and "ownerReferences" in metadata:
            self._resume(run, metadata["ownerReferences"][0]["uid"])
        self._runs[uid] = run
        self.machine.running.append(run)
        self._journal.runs.append(run)
        return statuses.pod_status(run, None)

    def _resume(self, run: Run, job: str) -> None:
        earlier = self._journal.checkpoints.get(job)
        if earlier is not None and (earlier.exit_code or earlier.stop_at < math.inf):
            run.work_seconds = earlier.work_seconds
        self._journal.checkpoints[job] = run

    def _resize(self, run: Run, spec: Raw) -> str | None:
        """Puts the pod's new resources into force, or returns why they must wait."""
        if run.spec["containers"] == spec["containers"]:
            return None
        requests = workload.requests(spec)
        if any(amount > self.machine.allocatable.get(name, 0) for name, amount in requests.items()):
            return "Infeasible"
        if self._annotation(FAULT_ANNOTATION) == "resize" or self.machine.lacking(requests, run):
            return "Deferred"
        run.resize(spec)
        return None

    async def _announce(self, boot_id: str, status: Raw) -> None:
        marked_down = any(
            condition["type"] == "Ready" and condition["status"] == "Unknown"
            for condition in self.node["status"].get("conditions", ())
        )
        if self._announced != boot_id or (boot_id and marked_down):
            await self._api.patch(NODES.path(self.name, "status"), {"status": status}, STRATEGIC)
            # The node controller marked its pods unready meanwhile.
            self._announced, self._posted = boot_id, {}

    async def _renew_lease(self) -> None:
        now = time.time()
        if now >= self._renew_at:
            path = LEASES.path(f"kube-node-lease/{self.name}") + "?fieldManager=kubelet&force=true"
            await self._api.patch(path, statuses.lease(self.node, now), APPLY)
            self._renew_at = now + self._heartbeat_seconds * random.uniform(0.8, 1.0)

    async def _report_pods(self) -> None:
        for key, pod in list(self.pods.items()):
            try:
                await self._report(key, pod)
            except ApiError as error:
                if error.status not in (404, 409, 422):  # gone, or replaced by a namesake
                    raise

    async def _report(self, key: str, pod: Raw) -> None:
        metadata, uid = pod["metadata"], pod["metadata"]["uid"]
        status = self._wanted.get(uid)
        # The node controller also marks pods unready that start just after their node has booted.
        marked_down = status and (_ready(pod["status"]), _ready(status)) == ("False", "True")
        if status is not None and (self._posted.get(uid) != status or marked_down):
            patch = {"metadata": {"uid": uid}, "status": status}
            await self._api.patch(PODS.path(key, "status"), patch, STRATEGIC)
            self._posted[uid] = status
        if metadata.get("deletionGracePeriodSeconds") and (status is None or _is_over(status)):
            options = {"gracePeriodSeconds": 0, "preconditions": {"uid": uid}}
            await self._api.delete(PODS.path(key), options)

    def _annotation(self, name: str) -> str | None:
        value: str | None = self.node["metadata"].get("annotations", {}).get(name)
        return value


def _ready(status: Raw) -> str | None:
    conditions = status.get("conditions") or ()
    return next((each.get("status") for each in conditions if each["type"] == "Ready"), None)


def _is_over(status: Raw) -> bool:
    return status.get("phase") in ("Succeeded", "Failed")
