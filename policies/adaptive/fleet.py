"""Nodes by kind, from the most to the least efficient, each with its best load."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np

from policies.adaptive.parameters import PARAMETERS
from policies.model.arrays import Floats, Ints
from policies.model.cluster import CPU, MEMORY
from policies.model.node import PowerProfile
from policies.model.snapshot import Snapshot

# Without a profile the watts are unknown, but green hours are still better than dark ones.
NOMINAL_WATTS_PER_CORE = 10.0
# Sizes within this ratio are one: machines of one model report slightly different memory.
SAME_SIZE = 1.25


@dataclass(frozen=True)
class Kind:
    """Nodes of one profile and size. Their curve is two lines that meet at `best_cores`."""

    rows: Ints
    free_cores: float  # for requests, beside the daemons', as is the next
    free_memory_bytes: float
    best_cores: float
    full_cores: float
    idle_watts: float  # above what it draws when off
    watts_per_core_below: float
    watts_per_core_above: float
    off_watts: float
    cycle_joules: float  # to boot it and, later, to stop it

    @property
    def best_watts_per_core(self) -> float:
        return self.idle_watts / self.best_cores + self.watts_per_core_below


class Curves(NamedTuple):
    """The same for each row of the cluster."""

    best_cores: Floats
    idle_watts: Floats
    watts_per_core_below: Floats
    watts_per_core_above: Floats
    best_watts_per_core: Floats

    @classmethod
    def of(cls, snapshot: Snapshot) -> Self:
        fleet = kinds(snapshot)
        table = np.ones((len(cls._fields), len(snapshot.cluster.nodes)))
        for kind in reversed(fleet):
            # Nodes that are out of use count as the least efficient kind, in case they come back.
            rows = slice(None) if kind is fleet[-1] else kind.rows
            table[:, rows] = [[getattr(kind, name)] for name in cls._fields]
        return cls(*table)


def kinds(snapshot: Snapshot) -> list[Kind]:
    cluster = snapshot.cluster
    usable = snapshot.members & cluster.available & (cluster.allocatable[CPU] > 0)
    cpu, memory = (
        np.round(np.log1p(cluster.allocatable[resource]) / np.log(SAME_SIZE))
        for resource in (CPU, MEMORY)
    )
    size = cpu * 1000 + memory
    found = [
        _kind(snapshot, profile, rows[usable[rows] & (size[rows] == each)])
        for profile, rows in cluster.rows_by_profile().items()
        for each in np.unique(size[rows[usable[rows]]])
    ]
    return sorted(found, key=lambda kind: kind.best_watts_per_core)


def _kind(snapshot: Snapshot, profile: PowerProfile, rows: Ints) -> Kind:
    def free(resource: str) -> float:
        daemons = cluster.daemon_requested[resource] + cluster.awaited(resource)
        return max(float((allocatable[resource] - daemons)[rows].mean()), 1e-9)

    cluster, allocatable = snapshot.cluster, snapshot.cluster.allocatable
    cores = float(allocatable[CPU][rows].mean())
    if not any(profile.watts):
        profile = PowerProfile((0.0, NOMINAL_WATTS_PER_CORE * cores))
    # Without measurements a node's load is what its pods declare, which says little of its watts.
    measured = snapshot.cluster.measures_use
    full = PARAMETERS.full_load if measured else 1.0
    best = min(best_load(profile), full) if measured else 1.0
    idle, at_best, at_full = profile.watts_at(np.array([0.0, best, full]))
    below = max(at_best - idle, 0.0) / (best * cores)
    above = (at_full - at_best) / ((full - best) * cores) if full > best else below
    devices = sum(
        device.idle_watts * float(allocatable[device.resource][rows].mean())
        for device in profile.devices
        if device.resource in allocatable
    )
    return Kind(
        rows=rows,
        free_cores=free(CPU),
        free_memory_bytes=free(MEMORY),
        best_cores=best * cores,
        full_cores=full * cores,
        idle_watts=max(idle + devices - profile.off_watts, 0.0),
        watts_per_core_below=below,
        watts_per_core_above=max(above, below),
        off_watts=profile.off_watts,
        cycle_joules=profile.boot_seconds * profile.boot_watts
        + profile.shutdown_seconds * profile.shutdown_watts,
    )


@lru_cache(maxsize=256)
def best_load(profile: PowerProfile) -> float:
    """The share of a node's CPU at which a core costs the fewest watts; of equals, the highest."""
    loads = np.linspace(0, 1, len(profile.watts))[1:]
    per_core = np.maximum(profile.watts_at(loads) - profile.off_watts, 0.0) / loads
    return float(loads[np.isclose(per_core, per_core.min(), rtol=0.01)].max())
