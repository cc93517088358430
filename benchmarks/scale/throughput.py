"""Pods per second, with every pod created before the scheduler starts."""

import re
from datetime import datetime
from statistics import median

import numpy as np

from benchmarks.scale import objects
from benchmarks.scale.arena import KUBE_SCHEDULER, WATTSHED, progress, until
from benchmarks.scale.processes import cpu_seconds


async def report(arena, pods, runs):
    print(f"\nBinding {pods:,} pods on {arena.nodes:,} nodes\n")
    print(
        "| Pods | Scheduler | Pods a second, each run | Median | Ratio "
        "| CPU ms a pod: its own | API server and etcd | Events written by then |"
    )
    print("|---" * 8 + "|")
    for title, with_rules in (("Mixed sizes", False), ("A third with rules", True)):
        results = {KUBE_SCHEDULER: [], WATTSHED: []}
        for _ in range(runs):
            for scheduler, each in results.items():
                each.append(await _bind_all(arena, scheduler, pods, with_rules))
        reference = median(rate for rate, *_ in results[KUBE_SCHEDULER])
        for scheduler, each in results.items():
            rates, own, servers, events = zip(*each, strict=True)
            print(
                f"| {title} | {scheduler} | {', '.join(f'{rate:.0f}' for rate in rates)} "
                f"| {median(rates):.0f} | {median(rates) / reference:.2f} "
                f"| {1000 * median(own):.2f} | {1000 * median(servers):.2f} "
                f"| {median(events):.0%} |"
            )


async def _bind_all(arena, scheduler, pods, with_rules):
    """Wattshed's clock starts once it has read the cluster; its rival's at a first binding."""
    await arena.create(*(objects.service(number, scheduler, with_rules) for number in range(pods)))
    plane, events_before = arena.cluster.control_plane, arena.count_events()
    async with arena.bindings() as bound_at:
        with arena.running(scheduler) as (child, operator):
            await until(lambda: _read_at(child) if operator else bound_at, child)
            programs = child, plane.apiserver, plane.etcd
            before = np.array([cpu_seconds(each) for each in programs])
            await until(lambda: len(bound_at) == pods, child)
            own, *servers = ([cpu_seconds(each) for each in programs] - before) / pods
            events = (arena.count_events() - events_before) / pods
    began = _read_at(child) if operator else min(bound_at.values())
    rate = pods / (max(bound_at.values()) - began)
    progress(f"{scheduler}: {rate:.0f} pods a second")
    return rate, own, sum(servers), events


def _read_at(operator):
    line = re.search(r"^(.*) INFO scheduling, with", operator.log(), re.MULTILINE)
    return line and datetime.fromisoformat(line[1]).timestamp()
