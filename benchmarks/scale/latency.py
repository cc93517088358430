"""From creation to binding, at a steady rate of new pods, with and without other work going on.

kube-scheduler has the same other work sent to its API server, although it ignores most of it.
"""

import asyncio
import itertools
import random
import time

import numpy as np

from benchmarks.scale import objects
from benchmarks.scale.arena import KUBE_SCHEDULER, WATTSHED, progress, until
from controller.kube.resources import PODS
from tests.support.manifests import timestamp

PODS_PER_SECOND = 20
WARM_UP_PODS = 60
WAITING_JOBS, EDIT_SECONDS = 1000, 1.0
# What goes on meanwhile, and Wattshed's name for that step.
PHASES = {"Nothing": None, "Training": "train", "Planning": "plan"}


async def report(arena, seconds, runs):
    results = {KUBE_SCHEDULER: [], WATTSHED: []}
    for _ in range(runs):
        for scheduler, each in results.items():
            each.append(await _run(arena, scheduler, seconds))
    print(f"\n{PODS_PER_SECOND} new pods a second for {seconds} s on {arena.nodes:,} nodes\n")
    print("| Meanwhile | Scheduler | p50, ms | p99, ms | Ratio | p99 of each run | Time at it |")
    print("|---|---|---|---|---|---|---|")
    for title, step in PHASES.items():
        reference = np.percentile([run[step][0] for run in results[KUBE_SCHEDULER]], 99)
        for scheduler, each in results.items():
            delays, shares = zip(*(run[step] for run in each), strict=True)
            p50, p99 = np.percentile(delays, (50, 99))
            by_run = ", ".join(f"{np.percentile(run, 99):.0f}" for run in delays)
            share = f"{np.mean(shares):.0%}" if step and scheduler == WATTSHED else ""
            print(
                f"| {title} | {scheduler} | {p50:.1f} | {p99:.1f} | {p99 / reference:.2f} "
                f"| {by_run} | {share} |"
            )


async def _run(arena, scheduler, seconds):
    """By step: each pod's delay in milliseconds, and the share of the time spent on the step."""
    pods, numbers, results = seconds * PODS_PER_SECOND, itertools.count(), {}
    async with arena.bindings() as bound_at, asyncio.TaskGroup() as tasks:
        with arena.running(scheduler) as (child, operator):

            async def trickle(count):
                sent_at = await _create_steadily(arena, scheduler, itertools.islice(numbers, count))
                await until(lambda: sent_at.keys() <= bound_at.keys(), child)
                return [1000 * (bound_at[name] - sent) for name, sent in sent_at.items()]

            await trickle(1)
            await trickle(WARM_UP_PODS)
            for step in PHASES.values():
                work = await {None: _nothing, "train": _jobs_end, "plan": _edits}[step](arena, pods)
                if operator and step == "plan":
                    await _settle(operator, decisions=len(bound_at) + WAITING_JOBS)
                await asyncio.sleep(1)
                before, meanwhile = _seconds_at(operator, step), tasks.create_task(work)
                delays = await trickle(pods)
                meanwhile.cancel()
                results[step] = delays, (_seconds_at(operator, step) - before) / seconds
                progress(
                    f"{scheduler}, {step or 'at rest'}: p99 {np.percentile(delays, 99):.0f} ms"
                )
    return results


async def _create_steadily(arena, scheduler, numbers):
    sent_at, began = {}, time.time()
    async with asyncio.TaskGroup() as tasks:
        for turn, number in enumerate(numbers):
            pod = objects.service(number, scheduler)
            await asyncio.sleep(began + turn / PODS_PER_SECOND - time.time())
            sent_at[pod["metadata"]["name"]] = time.time()
            tasks.create_task(arena.create(pod))
    return sent_at


async def _settle(operator, decisions):
    """Wait until Wattshed has decided for the new jobs, and told them why they wait."""
    before = 0
    while True:
        scraped = operator.scrape()
        writes = scraped("wattshed_api_writes_total")
        if scraped("wattshed_actions_total") >= decisions and writes - before < PODS_PER_SECOND:
            return
        before = writes if scraped("wattshed_actions_total") >= decisions else 0
        await asyncio.sleep(1.1)


# Each of these sets the scene, and returns the work to be done during the measurement.


async def _nothing(arena, pods):
    return asyncio.sleep(0)


async def _edits(arena, pods):
    """Each edit of the forecast makes Wattshed plan afresh for the waiting jobs."""

    async def edit():
        for edits in itertools.count(1):
            await arena.change_forecast(sunshine=1 + edits / 10_000)
            await asyncio.sleep(EDIT_SECONDS)

    await arena.create(*map(objects.job, range(pods, pods + WAITING_JOBS)))
    return edit()


async def _jobs_end(arena, pods):
    """The run-time model is trained after a hundred jobs, and again as more come."""

    async def end():
        for number in range(pods):
            now = time.time()
            await _end_job(arena, number, round(now))
            await asyncio.sleep(now + 1 / PODS_PER_SECOND - time.time())

    homes = (objects.node_name(number % arena.nodes) for number in range(pods))
    await arena.create(*(objects.job(n, nodeName=home) for n, home in enumerate(homes)))
    return end()


async def _end_job(arena, number, now):
    start = timestamp(now - random.Random(number).randint(60, 7200))
    state = {"terminated": {"exitCode": 0, "finishedAt": timestamp(now)}}
    container = {"name": "main", "image": "", "imageID": "", "ready": False, "state": state}
    path = PODS.path(f"default/job-{number:05}", "status")
    await arena.api.patch(path, {"status": {"phase": "Running", "startTime": start}})
    ended = {"phase": "Succeeded", "containerStatuses": [container | {"restartCount": 0}]}
    await arena.api.patch(path, {"status": ended})


def _seconds_at(operator, step):
    try:
        return operator.metric("wattshed_step_duration_seconds_sum", step=step) if operator else 0
    except LookupError:
        return 0.0
