"""The past CPU use of a cluster's services, from Prometheus."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

import numpy as np
import pandas as pd

from controller.api.telemetry import PodQuery
from controller.errors import UserError
from controller.outbound import Access, RemoteError
from controller.telemetry.history import CADVISOR, pod_cpu_history
from controller.telemetry.prometheus import Prometheus
from policies.model.arrays import Floats
from policies.model.pod import Pod
from policies.model.wording import count, span
from simulator.importers.cluster.pods import service_of
from simulator.scenario.limits import MAX_SERVICES, MAX_USAGE_CELLS
from simulator.scenario.model import Service, Usage

SAMPLE_SECONDS = 300
LEAST_SAMPLES = 60  # a short span is sampled more finely
HISTORY_SECONDS = 7 * 86_400
UNMEASURED = "Without --prometheus each service uses all that it requests, so sizing saves nothing."


@dataclass(frozen=True)
class UsageSource:
    url: str
    query: str | None = None  # None: cAdvisor's metrics
    token_file: Path | None = None


async def measured_usage(
    pods: list[Pod], history: UsageSource | None, start: float, span_s: float
) -> tuple[tuple[Service, ...], Usage | None, list[str]]:
    """The services, their usage, and notes on what was assumed."""
    if len(pods) > MAX_SERVICES:
        raise UserError(f"the cluster has {len(pods):,} services; the limit is {MAX_SERVICES:,}")
    services = [service_of(pod) for pod in pods]
    if history is None or not pods:
        return tuple(services), None, [UNMEASURED] if pods else []
    times_s, cores = await _samples(pods, history, start, span_s)

    requests = np.array([service.cpu for service in services])
    unmeasured = int(np.isnan(cores).all(axis=0).sum())
    used = pd.DataFrame(cores).ffill().bfill().round(3).fillna(pd.Series(requests)).to_numpy()
    sizes = np.where(requests > 0, requests, used.max(axis=0))  # with no request, its peak
    services = [replace(each, cpu=float(cpu)) for each, cpu in zip(services, sizes, strict=True)]
    bursting = int((used > sizes).any(axis=0).sum())

    notes = []
    if times_s[0] > 0:
        notes.append(
            f"Prometheus has nothing for the first {span(times_s[0])}; its first sample holds."
        )
        times_s[0] = 0
    if unmeasured:
        notes.append(
            f"Not in Prometheus, so using all that they request: {count(unmeasured, 'service')}."
        )
    if bursting:
        notes.append(f"Use above the request was cut off for {count(bursting, 'service')}.")
    return tuple(services), Usage(times_s, np.minimum(used, sizes)), notes


async def _samples(
    pods: list[Pod], history: UsageSource, start: float, span_s: float
) -> tuple[Floats, Floats]:
    """Each row is the mean of the step that follows its time; NaN where a pod has no sample."""
    step = min(SAMPLE_SECONDS, math.ceil(span_s / LEAST_SAMPLES))
    history_s = min(HISTORY_SECONDS, 7 * span_s)
    step *= math.ceil((history_s + span_s) / step * len(pods) / MAX_USAGE_CELLS)
    first = start - history_s // step * step
    query = PodQuery(query=history.query) if history.query else CADVISOR
    token = history.token_file.read_text().strip() if history.token_file else None
    times, rows = [], []
    prometheus = Prometheus(history.url, Access(token=token))
    try:
        async for time, by_pod in pod_cpu_history(
            prometheus, first + step, start + span_s, step, query
        ):
            times.append(float(round(time - step - start)))
            rows.append(_row(pods, by_pod))
    except RemoteError as error:
        raise UserError(f"--prometheus: {error}") from error
    if not rows:
        raise UserError("--prometheus: there is no CPU use of pods in that time; see --query")
    return np.array(times), np.array(rows)


def _row(pods: list[Pod], by_pod: Mapping[str, float]) -> Floats:
    """Before a pod existed it counts as the mean of its Deployment's pods of that time."""
    replicas: dict[str, list[float]] = defaultdict(list)
    for key, cores in by_pod.items():
        replicas[key.rsplit("-", 2)[0]].append(cores)  # <deployment>-<template hash>-<suffix>

    def use(pod: Pod) -> float:
        if pod.key in by_pod:
            return by_pod[pod.key]
        return fmean(replicas.get(f"{pod.namespace}/{pod.workload}", [math.nan]))

    return np.array([use(pod) for pod in pods])
