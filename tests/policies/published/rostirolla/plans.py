"""Making plans, and checking them by arithmetic that shares nothing with the timetable."""

from dataclasses import replace

import numpy as np

from policies.presets import build_policy
from tests.policies.sites import HOUR


def plan_for(snapshot, policy="cross-correlation"):
    return build_policy(policy).planner(snapshot)


def hours(plan):
    return {key: round(start.at / HOUR, 2) for key, start in plan.starts.items()}


def later(snapshot, plan, hours, **changes):
    return replace(snapshot, plan=plan, now=hours * HOUR, **changes)


def moments(plan):
    """One in each stretch of time in which no booking changes, up to the end of the timetable."""
    changes = [each.start + each.demand.offsets for each in plan.bookings.values()]
    times = np.unique(np.concatenate([plan.timetable.edges, *changes]).round(2))
    times = times[times <= plan.timetable.edges[-1]]
    return ((times[1:] + times[:-1]) / 2)[np.diff(times) > 0.05]


def on_node(plan, row, times):
    """Requested cores, used cores, memory and pods, at each time."""
    totals = np.zeros((4, len(times)))
    for each in plan.bookings.values():
        if each.row == row:
            phase = np.searchsorted(each.start + each.demand.offsets, times, "right") - 1
            present = (phase >= 0) & (phase < len(each.demand.used))
            totals[0, present] += each.demand.held[phase[present]]
            totals[1, present] += each.demand.used[phase[present]]
            totals[2:, present] += [[each.pod.memory_bytes], [1]]
    return totals


def site_watts(plan, snapshot, times):
    """Nodes are on while they have pods, and boot before that. Every node is on at first."""
    watts = np.zeros(len(times))
    for row, node in enumerate(snapshot.cluster.nodes):
        profile = node.profile
        _, used, _, pods = on_node(plan, row, times)
        booting = np.zeros(len(times), dtype=bool)
        for each in plan.bookings.values():
            if each.row == row:
                booting |= (each.start - profile.boot_seconds < times) & (times < each.start)
        off = np.where(booting, profile.boot_watts, profile.off_watts)
        watts += np.where(pods > 0, profile.watts_at(used / node.cpu), off)
    return watts * snapshot.envelope.pue
