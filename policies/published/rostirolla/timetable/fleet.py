"""An envelope's nodes, as the arrays that the timetable computes with."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from policies.model.arrays import Floats, Ints, Mask
from policies.model.cluster import CPU
from policies.model.node import Node, NodeState, PowerProfile
from policies.model.snapshot import Snapshot
from policies.power.curves import watts_per_core


@dataclass(frozen=True, eq=False)
class Curves:
    """Every power curve laid end to end, so that one interpolation serves mixed node types."""

    shares: Floats  # curve k runs from 2k to 2k + 1
    watts: Floats

    @classmethod
    def of(cls, curves: list[tuple[float, ...]]) -> Self:
        shares = [2 * k + np.linspace(0, 1, len(curve)) for k, curve in enumerate(curves)]
        # A dip in a measured curve is noise, and would let more load pass for less power.
        watts = [np.maximum.accumulate(np.array(curve, dtype=float)) for curve in curves]
        return cls(np.concatenate([[-1.0], *shares]), np.concatenate([[0.0], *watts]))


@dataclass(eq=False)
class Fleet:
    """Every array has one entry for each node of the envelope."""

    cluster_rows: Ints
    cpu: Floats
    curve_at: Floats
    idle_watts: Floats
    off_watts: Floats
    boot_watts: Floats
    boot_seconds: Floats
    shutdown_watts: Floats
    shutdown_seconds: Floats
    cycle_joules: Floats  # of one boot and one shutdown
    ready_at: Floats  # infinite for one that takes no pods
    always_on: Mask
    curves: Curves
    nodes: list[Node]

    @classmethod
    def of(cls, snapshot: Snapshot) -> Self:
        nodes, rows = snapshot.nodes(snapshot.members), np.flatnonzero(snapshot.members)
        profiles = [node.profile for node in nodes]
        kinds = list(dict.fromkeys(profile.watts for profile in profiles))
        return cls(
            cluster_rows=rows,
            cpu=snapshot.cluster.allocatable[CPU][rows],
            curve_at=np.array([2.0 * kinds.index(profile.watts) for profile in profiles]),
            idle_watts=np.array([float(profile.watts[0]) for profile in profiles]),
            off_watts=np.array([float(profile.off_watts) for profile in profiles]),
            boot_watts=np.array([float(profile.boot_watts) for profile in profiles]),
            boot_seconds=np.array([float(profile.boot_seconds) for profile in profiles]),
            shutdown_watts=np.array([float(profile.shutdown_watts) for profile in profiles]),
            shutdown_seconds=np.array([float(profile.shutdown_seconds) for profile in profiles]),
            cycle_joules=np.array([_cycle_joules(profile) for profile in profiles]),
            ready_at=ready_times(snapshot),
            always_on=_always_on(snapshot, nodes, rows),
            curves=Curves.of(kinds),
            nodes=nodes,
        )

    @cached_property
    def longest_boot(self) -> float:
        return float(self.boot_seconds.max(initial=0))

    @cached_property
    def longest_shutdown(self) -> float:
        return float(self.shutdown_seconds.max(initial=0))

    @cached_property
    def most_switching_watts(self) -> float:
        return float(np.maximum(self.boot_watts, self.shutdown_watts).max(initial=0))

    def taking(self, rows: Ints) -> Self:
        twin = replace(self, nodes=[self.nodes[row] for row in rows.tolist()])
        for name, value in vars(self).items():
            if isinstance(value, np.ndarray):
                setattr(twin, name, value[rows])
        return twin

    def as_of(self, snapshot: Snapshot) -> Self:
        return replace(self, ready_at=ready_times(snapshot))

    def watts_on(self, rows: Ints, cores: Floats) -> Floats:
        """The draw of nodes that are on. The last two axes of `cores` are `rows` and slots."""
        share = np.minimum(cores / (self.cpu.take(rows)[:, None] + 1e-12), 1.0)
        position = np.maximum(share, 0.0) + self.curve_at.take(rows)[:, None]
        return np.interp(position, self.curves.shares, self.curves.watts)

    def cores_for(self, row: int, watts: Floats) -> Floats:
        """The most cores that a node can have in use within `watts`; negative below its idle."""
        curve = np.maximum.accumulate(self.nodes[row].profile.watts)
        rising = curve + np.arange(len(curve)) * 1e-9
        cores = np.linspace(0, self.cpu[row], len(curve))
        return np.interp(watts + 1e-6, rising, cores, left=-1.0, right=math.inf)


def ready_times(snapshot: Snapshot) -> Floats:
    """When each node could take a pod, in whole steps from now."""
    now, step = snapshot.now, snapshot.step_seconds
    nodes = snapshot.nodes(snapshot.members)
    times = np.array([math.inf if node.unavailable else node.ready_at(now) for node in nodes])
    ready: Floats = now + np.ceil((times - now) / step - 1e-9) * step
    return ready


def _cycle_joules(profile: PowerProfile) -> float:
    booting = profile.boot_watts * profile.boot_seconds
    return float(booting + profile.shutdown_watts * profile.shutdown_seconds)


def _always_on(snapshot: Snapshot, nodes: list[Node], rows: Ints) -> Mask:
    """Those that may not be switched, and enough others for `nodePower.minOn`."""
    on = np.array([node.state is NodeState.ON for node in nodes], dtype=bool)
    usable = snapshot.cluster.available[rows]
    always: Mask = on & (
        np.array([node.stays_on is not None for node in nodes], dtype=bool) | ~usable
    )
    missing = snapshot.envelope.node_power.min_on - np.count_nonzero(always & usable)
    if missing > 0:
        pods_on = snapshot.cluster.pods_on
        serves = [any(not p.is_batch and not p.daemon for p in pods_on(n.name)) for n in nodes]
        busy = snapshot.cluster.workloads[rows] > 0
        hunger = watts_per_core(snapshot.cluster)[rows]
        order = np.lexsort((hunger, ~on, ~busy, ~np.array(serves, dtype=bool)))
        always[order[(usable & ~always)[order]][:missing]] = True
    return always
