"""Nodes by kind, from the most to the least efficient, each with its best load."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from policies.model.arrays import Ints
from policies.model.cluster import CPU, MEMORY
from policies.model.node import PowerProfile
from policies.model.snapshot import Snapshot

# Without a profile the watts are unknown, but green hours are still better than dark ones.
NOMINAL_WATTS_PER_CORE = 10.0
# Of loads whose watts a core are this close to the best, the highest needs the fewest nodes.
NEARLY_BEST = 1.02
# Jobs' phases and services' bursts need somewhere to go.
FULL_LOAD = 0.92
# A node is worth keeping on only if there is power to load it this far.
USEFUL_LOAD = 0.68


@dataclass(frozen=True)
class Kind:
    """Alike nodes. A node's curve is two straight parts that meet at its best load."""

    rows: Ints
    cores: float
    memory_bytes: float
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


def kinds(snapshot: Snapshot, use_best_load: bool) -> list[Kind]:
    cluster = snapshot.cluster
    usable = snapshot.members & cluster.available & (cluster.allocatable[CPU] > 0)
    found = [
        _kind(snapshot, profile, rows[usable[rows]], use_best_load)
        for profile, rows in cluster.rows_by_profile().items()
        if usable[rows].any()
    ]
    return sorted(found, key=lambda kind: kind.best_watts_per_core)


def _kind(snapshot: Snapshot, profile: PowerProfile, rows: Ints, use_best_load: bool) -> Kind:
    allocatable = snapshot.cluster.allocatable
    cores = float(allocatable[CPU][rows].mean())
    if not any(profile.watts):
        profile = PowerProfile((0.0, NOMINAL_WATTS_PER_CORE * cores))
    best = best_load(profile) if use_best_load else 1.0
    full = FULL_LOAD if use_best_load else 1.0
    best = min(best, full)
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
        cores=cores,
        memory_bytes=float(allocatable[MEMORY][rows].mean()),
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
    """The share of a node's CPU at which a core costs the fewest watts."""
    loads = np.linspace(0, 1, len(profile.watts))[1:]
    per_core = np.maximum(profile.watts_at(loads) - profile.off_watts, 0.0) / loads
    return float(loads[per_core <= per_core.min() * NEARLY_BEST].max())
