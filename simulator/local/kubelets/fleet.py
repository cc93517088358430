"""Gives every Node a kubelet, in a thread of their own so that blocking code can use them."""

import asyncio
import contextlib
import threading
from collections import defaultdict
from concurrent.futures import Future
from pathlib import Path
from typing import Self

import numpy as np

from controller.api.profile import NodePowerProfileSpec
from controller.kube import client
from controller.kube.resources import NODES, PODS, PROFILES, Raw, key_of
from controller.kube.watch import Watch
from controller.nodepower.assignment import Assignments
from policies.model.arrays import Floats
from simulator.local.kubelets.kubelet import Journal, Kubelet
from simulator.local.kubelets.machine import Machine, Run


class Fleet:
    """Use as a context manager. A node falls silent for 50 s before Kubernetes notices, so
    a large fleet can save CPU with `heartbeat_seconds=30`."""

    def __init__(self, kubeconfig: Path, heartbeat_seconds: float = 10.0) -> None:
        self.journal = Journal()
        self.machines: dict[str, Machine] = {}
        self._kubeconfig, self._heartbeat_seconds = kubeconfig, heartbeat_seconds
        self._kubelets: dict[str, tuple[Kubelet, asyncio.Task[None]]] = {}
        self._profiles: dict[str, NodePowerProfileSpec] = {}
        self._assignments = Assignments({})
        self._pods_by_node: defaultdict[str, dict[str, Raw]] = defaultdict(dict)
        self._node_of_pod: dict[str, str] = {}
        self._started: Future[asyncio.Task[None]] = Future()
        self._thread = threading.Thread(target=self._serve, name="kubelets", daemon=True)
        self._crash: Exception | None = None

    def __enter__(self) -> Self:
        self._thread.start()
        self._started.result()
        return self

    def __exit__(self, *_: object) -> None:
        task = self._started.result()
        with contextlib.suppress(RuntimeError):  # its loop has closed after a crash
            task.get_loop().call_soon_threadsafe(task.cancel)
        self._thread.join()
        if self._crash:
            raise self._crash

    def watts_at(self, time: float) -> float:
        """The true draw of all the nodes, before PUE."""
        return sum(machine.watts_at(time) for machine in list(self.machines.values()))

    def mean_watts(self, edges: Floats) -> Floats:
        draws = (machine.mean_watts(edges) for machine in list(self.machines.values()))
        return sum(draws, np.zeros(len(edges) - 1))

    def joules(self, start: float, end: float) -> float:
        return float(self.mean_watts(np.array([start, end]))[0]) * (end - start)

    def runs(self, prefix: str = "", namespace: str = "default") -> list[Run]:
        """The runs of the pods whose names begin with `prefix`, in order of start."""
        return [run for run in self.journal.runs if run.key.startswith(f"{namespace}/{prefix}")]

    def _serve(self) -> None:
        try:
            with contextlib.suppress(asyncio.CancelledError):
                asyncio.run(self._follow())
        except Exception as error:
            self._crash = error
            if not self._started.done():
                self._started.set_exception(error)

    async def _follow(self) -> None:
        bound = {"fieldSelector": "spec.nodeName!="}
        async with client.connect(self._kubeconfig) as api, asyncio.TaskGroup() as tasks:
            self._api, self._tasks = api, tasks
            for watch in (
                Watch(api, PROFILES, self._put_profile, self._remove_profile, optional=True),
                Watch(api, PODS, self._put_pod, self._remove_pod, params=bound),
                Watch(api, NODES, self._put_node, self._remove_node),
            ):
                tasks.create_task(watch.run())
                await watch.synced.wait()
            this = asyncio.current_task()
            assert this is not None
            self._started.set_result(this)

    def _put_node(self, node: Raw) -> None:
        name = key_of(node)
        if name not in self._kubelets:
            pods = self._pods_by_node[name]
            kubelet = Kubelet(self._api, node, pods, self.journal, self._heartbeat_seconds)
            self._kubelets[name] = kubelet, self._tasks.create_task(kubelet.run())
            self.machines[name] = kubelet.machine
        labels = node["metadata"].get("labels", {})
        self._kubelets[name][0].observe(node, self._assignments.of(name, labels).profile)

    def _remove_node(self, name: str) -> None:
        _, task = self._kubelets.pop(name)
        task.cancel()
        del self.machines[name]

    def _put_pod(self, pod: Raw) -> None:
        node = self._node_of_pod[key_of(pod)] = pod["spec"]["nodeName"]
        self._pods_by_node[node][key_of(pod)] = pod
        self._wake(node)

    def _remove_pod(self, key: str) -> None:
        node = self._node_of_pod.pop(key)
        del self._pods_by_node[node][key]
        self._wake(node)

    def _wake(self, node: str) -> None:
        if node in self._kubelets:
            self._kubelets[node][0].wake()

    def _put_profile(self, raw: Raw) -> None:
        self._profiles[key_of(raw)] = NodePowerProfileSpec.model_validate(raw["spec"])
        self._assign_profiles()

    def _remove_profile(self, name: str) -> None:
        del self._profiles[name]
        self._assign_profiles()

    def _assign_profiles(self) -> None:
        self._assignments = Assignments(self._profiles)
        for kubelet, _ in self._kubelets.values():
            self._put_node(kubelet.node)
