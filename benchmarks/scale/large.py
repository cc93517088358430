"""Start-up, memory, idle cost and planning, at sizes that the replay server stands in for."""

import asyncio
import time
from functools import partial

from benchmarks.scale import objects
from benchmarks.scale.arena import installed_cluster
from benchmarks.scale.processes import cpu_seconds, peak_megabytes
from benchmarks.scale.replay import PODS_PER_NODE, Replay
from tests.support.operator import Operator
from tests.support.waiting import eventually

JOBS_PER_NODE = 2
SETTLE_SECONDS = 15
PATIENCE_SECONDS = 600
STEP = "wattshed_step_duration_seconds"


async def report(sizes, idle_seconds):
    columns = [await _measure(nodes, idle_seconds) for nodes in sizes]
    print(f"\nReplayed clusters, with {PODS_PER_NODE} running pods on each node\n")
    print(f"| Nodes | {' | '.join(f'{nodes:,}' for nodes in sizes)} |")
    print("|---" * (len(sizes) + 1) + "|")
    for row in columns[0]:
        print(f"| {row} | {' | '.join(column[row] for column in columns)} |")


async def _measure(nodes, idle_seconds):
    with installed_cluster(nodes) as cluster:
        plane = cluster.control_plane
        replay = Replay(plane, nodes)
        async with replay.serving() as address:
            kubeconfig = plane.kubeconfig_for("operator", cluster.operator_token())
            kubeconfig.write_text(kubeconfig.read_text().replace(plane.server, address))
            began = time.monotonic()
            operator = Operator(plane.processes, kubeconfig)
            await asyncio.to_thread(eventually, partial(operator.get, "/readyz"), PATIENCE_SECONDS)
            figures = {
                "Ready after, s": f"{time.monotonic() - began:.1f}",
                "CPU until then, s": f"{cpu_seconds(operator.child):.1f}",
            }
            await asyncio.sleep(SETTLE_SECONDS)
            figures |= await _idle(operator, replay, idle_seconds)
            replay.submit_jobs(JOBS_PER_NODE * nodes)
            figures |= await asyncio.to_thread(_plan, operator, cluster, nodes)
            figures["Peak memory, MB"] = f"{peak_megabytes(operator.child):.0f}"
            operator.kill()
    return figures


async def _idle(operator, replay, seconds):
    replay.writes.clear()
    before = cpu_seconds(operator.child)
    await asyncio.sleep(seconds)
    share = (cpu_seconds(operator.child) - before) / seconds
    writes = ", ".join(f"{count} {kind}" for kind, count in (+replay.writes).most_common())
    return {"Idle, share of a core": f"{share:.1%}", f"Idle, writes in {seconds} s": writes}


def _bound(operator):
    return operator.metric("wattshed_binding_duration_seconds_count")


def _plan(operator, cluster, nodes):
    """An edit of the forecast makes it plan for every job from nothing."""
    jobs, began = JOBS_PER_NODE * nodes, time.monotonic()

    def decided():
        scraped = operator.scrape()
        return scraped("wattshed_actions_total") >= jobs

    def plans():
        scraped = operator.scrape()
        return scraped(f"{STEP}_count", step="plan"), scraped(f"{STEP}_sum", step="plan")

    eventually(decided, PATIENCE_SECONDS)
    all_decided = time.monotonic() - began
    before, _ = plans()
    edited = time.monotonic()
    cluster.patch("PowerEnvelope", "site", {"spec": objects.envelope(nodes, 0.9)["spec"]})
    eventually(lambda: plans()[0] > before, PATIENCE_SECONDS)
    replanned = time.monotonic() - edited
    assert "Traceback" not in operator.log(), operator.log()
    return {
        "Jobs submitted at once": f"{jobs:,}",
        "All held or bound after, s": f"{all_decided:.1f}",
        "Jobs held": f"{jobs - _bound(operator):,.0f}",
        "From a forecast edit to a new plan, s": f"{replanned:.1f}",
    }
