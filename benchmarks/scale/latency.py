"""From creation to binding, at a steady rate of new pods, with and without other work going on.

kube-scheduler has the same other work sent to its API server, although it ignores most of it.
"""

import asyncio
import itertools
import random
import time

import numpy as np

from benchmarks.scale import objects
from benchmarks.scale.arena import KUBE_SCHEDULER, WATTSHED, until
from controller.kube.resources import PODS
from tests.support.manifests import timestamp

PODS_PER_SECOND = 20
WARM_UP_PODS = 60
WAITING_JOBS, EDIT_SECONDS = 1000, 1.0
STEPS = {"Nothing": None, "Planning": "plan", "Training": "train"}


async def report(arena, seconds, runs):
    print(f"\n{PODS_PER_SECOND} new pods a second for {seconds} s on {arena.nodes:,} nodes\n")
    print("| Meanwhile | Scheduler | p50, ms | p99, ms | Ratio | p99 of each run | Time at it |")
    print("|---|---|---|---|---|---|---|")
    for title, step in STEPS.items():
        results = {KUBE_SCHEDULER: [], WATTSHED: []}
        for _ in range(runs):
            for scheduler, each in results.items():
                each.append(await _trickle(arena, scheduler, seconds, step))
        reference = np.percentile([delays for delays, _ in results[KUBE_SCHEDULER]], 99)
        for scheduler, each in results.items():
            delays, shares = zip(*each, strict=True)
            p50, p99 = np.percentile(delays, (50, 99))
            by_run = ", ".join(f"{np.percentile(run, 99):.0f}" for run in delays)
            share = f"{np.mean(shares):.0%}" if step and scheduler == WATTSHED else ""
            print(
                f"| {title} | {scheduler} | {p50:.1f} | {p99:.1f} | {p99 / reference:.2f} "
                f"| {by_run} | {share} |"
            )


async def _trickle(arena, scheduler, seconds, step):
    """Each pod's delay in milliseconds, and the share of the time that Wattshed spent on `step`."""
    pods = seconds * PODS_PER_SECOND
    if step == "plan":
        await arena.create(*map(objects.job, range(WAITING_JOBS)))
    if step == "train":
        homes = (objects.node_name(number % arena.nodes) for number in range(pods))
        await arena.create(*(objects.job(n, nodeName=home) for n, home in enumerate(homes)))
    async with arena.bindings() as bound_at, asyncio.TaskGroup() as tasks:
        with arena.running(scheduler) as (child, operator):
            await arena.create(objects.service(0, scheduler))
            await until(lambda: bound_at, child)
            await _create_steadily(arena, scheduler, range(1, WARM_UP_PODS))
            if operator:
                await _settle(operator)
            before = _seconds_at(operator, step)
            work = {None: _nothing, "plan": _edit_forecasts, "train": _end_jobs}[step]
            meanwhile = tasks.create_task(work(arena, pods))
            numbers = range(WARM_UP_PODS, WARM_UP_PODS + pods)
            sent_at = await _create_steadily(arena, scheduler, numbers)
            await until(lambda: len(bound_at) == WARM_UP_PODS + pods, child)
            meanwhile.cancel()
            share = (_seconds_at(operator, step) - before) / seconds
    return [1000 * (bound_at[name] - sent) for name, sent in sent_at.items()], share


async def _create_steadily(arena, scheduler, numbers):
    sent_at, began = {}, time.time()
    async with asyncio.TaskGroup() as tasks:
        for turn, number in enumerate(numbers):
            pod = objects.service(number, scheduler)
            await asyncio.sleep(began + turn / PODS_PER_SECOND - time.time())
            sent_at[pod["metadata"]["name"]] = time.time()
            tasks.create_task(arena.create(pod))
    return sent_at


async def _settle(operator):
    """Wait until it has told the jobs that were there from the start why they wait."""
    before = None
    while before != (before := operator.metric("wattshed_api_writes_total")):  # noqa: ASYNC110
        await asyncio.sleep(1.1)


async def _nothing(arena, pods):
    pass


async def _edit_forecasts(arena, pods):
    """Each edit makes Wattshed plan afresh."""
    for edit in itertools.count(1):
        await arena.change_forecast(sunshine=1 + edit / 10_000)
        await asyncio.sleep(EDIT_SECONDS)


async def _end_jobs(arena, pods):
    """The run-time model is trained again after each hundred."""
    for number in range(pods):
        now = time.time()
        start = timestamp(round(now) - random.Random(number).randint(60, 7200))
        state = {"terminated": {"exitCode": 0, "finishedAt": timestamp(round(now))}}
        container = {"name": "main", "image": "", "imageID": "", "ready": False, "state": state}
        path = PODS.path(f"default/job-{number:05}", "status")
        await arena.api.patch(path, {"status": {"phase": "Running", "startTime": start}})
        ended = {"phase": "Succeeded", "containerStatuses": [container | {"restartCount": 0}]}
        await arena.api.patch(path, {"status": ended})
        await asyncio.sleep(now + 1 / PODS_PER_SECOND - time.time())


def _seconds_at(operator, step):
    try:
        return operator.metric("wattshed_step_duration_seconds_sum", step=step) if operator else 0
    except LookupError:
        return 0.0
