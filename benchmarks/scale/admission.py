"""How much longer a pod takes to create when the webhook gates it, in a burst of jobs.

In the other burst the same jobs bring their own gate and the webhook is not called. So the operator
has as much to plan and to hold in both, and the difference is the call.
"""

import asyncio
import time

import numpy as np
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.scale import objects
from benchmarks.scale.arena import KUBE_SCHEDULER, WATTSHED, progress, until, webhook_flag
from controller.cache.pod.notes import GATE
from controller.kube.resources import PODS
from controller.workloads.admission.registration import PATH
from tests.support import manifests

SELECTED = {"tier": "nightly"}
CALLS = "apiserver_admission_webhook_admission_duration_seconds"


async def report(arena, pods, rate, runs):
    arena.cluster.add(manifests.workload_policy(pods=SELECTED, defaults={"due": "12h"}))
    results, before = {False: [], True: []}, await _calls(arena)
    for _ in range(runs):
        for called, each in results.items():
            each.append(await _burst(arena, pods, rate, called))
    print(f"\nCreating {pods:,} jobs, {rate} a second, on {arena.nodes:,} nodes\n")
    print("| Gated by | p50, ms | p99, ms | Added at p99, ms | p99 of each run |")
    print("|---|---|---|---|---|")
    for called, each in results.items():
        p50, p99 = np.percentile(each, (50, 99))
        by_run = ", ".join(f"{np.percentile(run, 99):.1f}" for run in each)
        print(
            f"| {'The webhook' if called else 'Their own spec'} | {p50:.1f} | {p99:.1f} "
            f"| {p99 - np.percentile(results[False], 99):.1f} | {by_run} |"
        )
    calls = {key: count - before.get(key, 0) for key, count in (await _calls(arena)).items()}
    print(
        f"\nAs the API server timed its calls: {1000 * calls['sum'] / calls['+Inf']:.1f} ms on "
        f"average, {calls['0.005'] / calls['+Inf']:.1%} within 5 ms and "
        f"{calls['0.025'] / calls['+Inf']:.1%} within 25 ms"
    )


async def _burst(arena, pods, rate, called):
    """The milliseconds that each creation took."""
    more = {"labels": SELECTED} if called else {"schedulingGates": [{"name": GATE}]}
    jobs = [objects.job(n, schedulerName=KUBE_SCHEDULER, **more) for n in range(pods)]

    async def create(pod, query=""):
        began = time.perf_counter()
        stored = await arena.api.create(PODS.path("default/") + query, pod)
        return 1000 * (time.perf_counter() - began), "schedulingGates" in stored["spec"]

    with arena.running(WATTSHED, webhook_flag()) as (child, operator):
        await until(lambda: "scheduling, with" in operator.log(), child)
        trial = objects.job(0, schedulerName=KUBE_SCHEDULER, labels=SELECTED)
        while not (await create(trial, "?dryRun=All"))[1]:  # noqa: ASYNC110
            await asyncio.sleep(0.1)
        await asyncio.sleep(2)  # for its first plan
        began, creating = time.time(), []
        async with asyncio.TaskGroup() as tasks:
            for turn, pod in enumerate(jobs):
                await asyncio.sleep(began + turn / rate - time.time())
                creating.append(tasks.create_task(create(pod)))
    delays, gated = zip(*(task.result() for task in creating), strict=True)
    assert all(gated), "a pod got past the webhook"
    await arena.api.patch(PATH, {"webhooks": None})
    await arena.delete_pods()
    progress(f"webhook {'called' if called else 'not called'}: p99 {np.percentile(delays, 99):.0f}")
    return delays


async def _calls(arena):
    """The API server's histogram of its calls: counts by upper bound, and the `sum` in seconds."""
    text, found = await asyncio.to_thread(arena.cluster.kubectl, "get", "--raw=/metrics"), {}
    lines = "\n".join(line for line in text.stdout.splitlines() if line.startswith(CALLS))
    for family in text_string_to_metric_families(lines):
        for sample in family.samples:
            key = sample.labels.get("le") or sample.name.rpartition("_")[2]
            found[key] = found.get(key, 0) + sample.value
    return found
