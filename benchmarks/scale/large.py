"""Start-up, memory, idle cost and planning, at sizes that the replay server stands in for."""

import asyncio
import time

from benchmarks.scale import objects
from benchmarks.scale.arena import installed_cluster, progress, until, webhook_flag
from benchmarks.scale.processes import Memory, cpu_seconds
from benchmarks.scale.replay import NAMESPACES, PODS_PER_NODE, Replay
from tests.support import manifests
from tests.support.operator import Operator
from tests.support.waiting import eventually

JOBS_PER_NODE = 0.6
POLICIES = 4
SETTLE_SECONDS = 15
PATIENCE_SECONDS = 600
STEP = "wattshed_step_duration_seconds"


async def report(sizes, idle_seconds):
    columns = [await _measure(nodes, idle_seconds) for nodes in sizes]
    print(
        f"\nReplayed clusters, with {PODS_PER_NODE} running pods on each node, "
        f"{objects.ZONES} envelopes and {POLICIES} WorkloadPolicies\n"
    )
    print(f"| Nodes | {' | '.join(f'{nodes:,}' for nodes in sizes)} |")
    print("|---" * (len(sizes) + 1) + "|")
    for row in columns[0]:
        print(f"| {row} | {' | '.join(column[row] for column in columns)} |")


async def _measure(nodes, idle_seconds):
    with installed_cluster(*_envelopes(nodes), *_tenants()) as cluster:
        plane, jobs = cluster.control_plane, round(JOBS_PER_NODE * nodes)
        replay = Replay(plane, nodes)
        async with replay.serving() as address, asyncio.TaskGroup() as tasks:
            kubeconfig = plane.kubeconfig_for("operator", cluster.operator_token())
            kubeconfig.write_text(kubeconfig.read_text().replace(plane.server, address))
            began = time.monotonic()
            operator = Operator(plane.processes, kubeconfig, webhook_flag())
            memory = Memory(operator.child)
            following = tasks.create_task(memory.follow())
            await until(lambda: "scheduling, with" in operator.log(), operator.child)
            figures = {
                "Ready after, s": f"{time.monotonic() - began:.1f}",
                "CPU until then, s": f"{cpu_seconds(operator.child):.1f}",
            }
            await asyncio.to_thread(_wait_for_plans, operator, objects.ZONES)
            figures |= await _idle("Idle", operator, replay, idle_seconds)
            replay.submit_jobs(jobs)
            figures |= await asyncio.to_thread(_plan, operator, cluster, nodes, jobs)
            figures |= await _idle("With those jobs held", operator, replay, idle_seconds)
            figures["Peak memory of the operator, MB"] = f"{memory.alone:.0f}"
            figures["The same with its workers, MB"] = f"{memory.with_workers:.0f}"
            assert "Traceback" not in operator.log(), operator.log()
            following.cancel()
            operator.kill()
    return figures


def _envelopes(nodes, sunshine=1.0):
    """One for each zone."""
    for zone in (f"zone-{number}" for number in range(objects.ZONES)):
        spec = objects.envelope(nodes // objects.ZONES, sunshine)["spec"]
        yield manifests.envelope(zone, nodeSelector={"matchLabels": {objects.ZONE: zone}}, **spec)


def _tenants():
    """The namespaces, and policies that between them select every pod."""
    for number in range(NAMESPACES):
        yield manifests.namespace(f"team-{number}", {"division": f"d{number % POLICIES}"})
    for name in (f"d{number}" for number in range(POLICIES)):
        defaults = {"due": "12h", "duration": "30m", "minCpuPercent": 25}
        yield manifests.workload_policy(name, namespaces={"division": name}, defaults=defaults)


async def _idle(title, operator, replay, seconds):
    """From when every pod has been told why it waits."""
    while True:
        replay.writes.clear()
        await asyncio.sleep(SETTLE_SECONDS)
        if replay.writes["pods"] < SETTLE_SECONDS:
            break
    progress(f"{title}: measuring for {seconds} s")
    replay.writes.clear()
    before = cpu_seconds(operator.child)
    await asyncio.sleep(seconds)
    share = (cpu_seconds(operator.child) - before) / seconds
    writes = ", ".join(f"{count} {kind}" for kind, count in (+replay.writes).most_common())
    return {f"{title}, share of a core": f"{share:.2%}", f"{title}, writes in {seconds} s": writes}


def _plans(operator):
    return operator.metric(f"{STEP}_count", step="plan")


def _wait_for_plans(operator, count):
    eventually(lambda: _plans(operator) >= count, PATIENCE_SECONDS)


def _plan(operator, cluster, nodes, jobs):
    """An edit of the forecasts makes it plan for every job from nothing."""
    began = time.monotonic()
    eventually(lambda: operator.metric("wattshed_actions_total") >= jobs, PATIENCE_SECONDS)
    all_decided = time.monotonic() - began
    before, edited, spent = _plans(operator), time.monotonic(), cpu_seconds(operator.child)
    for each in _envelopes(nodes, 0.9):
        cluster.patch("PowerEnvelope", each["metadata"]["name"], {"spec": each["spec"]})
    _wait_for_plans(operator, before + objects.ZONES)
    replanned = time.monotonic() - edited
    bound = operator.metric("wattshed_binding_duration_seconds_count")
    return {
        "Jobs submitted at once": f"{jobs:,}",
        "All held or bound after, s": f"{all_decided:.1f}",
        "Jobs held": f"{jobs - bound:,.0f}",
        "From an edit of every forecast to new plans, s": f"{replanned:.1f}",
        "CPU meanwhile, s": f"{cpu_seconds(operator.child) - spent:.1f}",
    }
