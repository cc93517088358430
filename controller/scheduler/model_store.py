"""Feeds the learned models, trains them in a worker, and keeps them in a ConfigMap."""

import base64
import contextlib
import logging
import math
import time
from collections import defaultdict
from collections.abc import AsyncIterator
from functools import partial

import numpy as np

from controller import metrics
from controller.background import contained, repeat
from controller.cache.pod.record import Outcome
from controller.errors import UserError
from controller.kube.client import Api, ApiError
from controller.kube.resources import CONFIG_MAPS
from controller.scheduler.sites.catalog import CLOCK_STEP_SECONDS, Sites
from controller.telemetry.polling import Telemetry
from controller.worker import change_in_worker, in_worker
from policies.estimate.learned import Learned
from policies.estimate.state import LaterState
from policies.model.arrays import Floats
from policies.model.estimator import DAY_SECONDS
from policies.model.pod import Pod
from policies.model.wording import some

log = logging.getLogger(__name__)

NAME, KEY = "wattshed-learned", "models"
LOOK_SECONDS = 2.0
# Finished jobs cannot be observed again, so they are saved soon. Daily use can wait.
SAVE_JOBS_SECONDS, SAVE_SECONDS = 60.0, 1800.0
HISTORY_DAYS, HISTORY_STEP_SECONDS = 7, 900.0
HISTORY_RETRY_SECONDS = TRAINING_RETRY_SECONDS = 300.0
HISTORY_REPLICAS = 3  # of one workload; more say little that is new


class ModelStore:
    def __init__(self, sites: Sites, api: Api, namespace: str) -> None:
        self._sites, self._api = sites, api
        self._path = CONFIG_MAPS.path(f"{namespace}/{NAME}")
        self._learned = Learned()
        self._saved, self._saved_at = b"", time.monotonic() - SAVE_JOBS_SECONDS
        self._fetched = False  # saving before that would overwrite all that was ever learned
        self._from_later_version = False
        self._unsaved_jobs = 0
        self._job_cpu: dict[str, tuple[float, int]] = {}  # by pod: the sum and count of samples
        self._history_due: dict[str | None, float] = {}
        self._training_due = -math.inf

    async def load(self) -> None:
        """Fetch the saved models. If that fails, learning starts cold and `run` tries again."""
        self._sites.learned = self._learned
        with contained("learn", f"fetching ConfigMap {NAME}"):
            await self._fetch()

    def observe(self) -> None:
        for site in self._sites.envelopes.values():
            snapshot = self._sites.snapshot(site, ())
            with contained("learn", site.name):
                self._learned.observe(snapshot)
            site.thermometry.observe(snapshot, self._learned.temperatures)

    def sample_jobs(self) -> None:
        """Take in new measurements of CPU use. A throttled job does not show what it wants."""
        cluster, before, self._job_cpu = self._sites.cluster, self._job_cpu, {}
        for key, pod in cluster.pods.items():
            if pod.is_batch:
                total, samples = before.get(key, (0.0, 0))
                if (cores := cluster.measured_use(key)) is not None and not pod.throttled:
                    total, samples = total + cores, samples + 1
                self._job_cpu[key] = total, samples

    def pod_ended(self, pod: Pod, outcome: Outcome, submitted_at: float) -> None:
        total, samples = self._job_cpu.pop(pod.key, (0.0, 0))
        if pod.is_batch and outcome.succeeded and outcome.at is not None:
            mean_cpu = total / samples if samples else None
            seconds, cluster = pod.work_done(outcome.at), self._sites.cluster
            if seconds > outcome.at - submitted_at + CLOCK_STEP_SECONDS:
                return  # its work was counted across a step of the operator's clock
            self._learned.job_ended(pod, outcome.at, seconds, mean_cpu)
            if pod.node in cluster.rows:
                envelope = cluster.node(pod.node).envelope
                self._learned.job_ran_in(envelope, pod, outcome.at, seconds, mean_cpu)
            self._unsaved_jobs += 1

    async def run(self, telemetry: Telemetry) -> None:
        await repeat("learn", partial(self._learn, telemetry), LOOK_SECONDS)

    async def save(self) -> None:
        if not self._fetched or self._from_later_version:
            return
        jobs, self._saved_at = self._unsaved_jobs, time.monotonic()
        packed = await in_worker(self._learned.export, at_once=True)  # the term may be ending
        if packed != self._saved:
            data = {KEY: base64.b64encode(packed).decode()}
            try:
                await self._api.store(self._path, {"metadata": {"name": NAME}, "binaryData": data})
            except ApiError as error:
                log.warning("cannot keep what was learned: %s", error)
                return
        self._saved = packed
        self._unsaved_jobs -= jobs

    async def _fetch(self) -> None:
        """Replace the models with the stored ones. What is damaged is learned again."""
        stored = await self._api.find(self._path)
        try:
            if stored:
                packed = base64.b64decode(stored["binaryData"][KEY])
                self._learned = await in_worker(partial(Learned.restored, packed))
                self._unsaved_jobs, self._history_due = 0, {}
        except LaterState as error:
            self._from_later_version = True
            log.warning(
                "saving nothing until ConfigMap %s is deleted and Wattshed restarts: %s",
                NAME,
                error,
            )
        except (KeyError, ValueError) as error:
            log.warning("starting without what ConfigMap %s holds: %s", NAME, error)
        if losses := self._learned.losses:
            log.warning("left out of ConfigMap %s: %s", NAME, some(losses, 3))
        if not self._unsaved_jobs:
            self._saved = await in_worker(self._learned.export) if stored else Learned().export()
        self._sites.learned, self._fetched = self._learned, True

    async def _learn(self, telemetry: Telemetry) -> None:
        if not self._fetched:
            with contextlib.suppress(ApiError):
                await self._fetch()
        await self._read_history(telemetry)
        if time.monotonic() >= self._training_due:
            await self._train()
        since = time.monotonic() - self._saved_at
        if since >= (SAVE_JOBS_SECONDS if self._unsaved_jobs else SAVE_SECONDS):
            await self.save()

    async def _train(self) -> None:
        """Each model in a worker of its own, so that one which fails costs the others nothing."""
        sites = self._sites.envelopes.values()
        kinds = [kind for site in sites for kind in site.thermometry.kinds.values()]
        for model in [*self._learned.trainable(), *kinds]:
            if model.training_due:
                with contained("learn", "training"), metrics.STEP_SECONDS.labels("train").time():
                    await change_in_worker(model, model.train)
                    continue
                self._training_due = time.monotonic() + TRAINING_RETRY_SECONDS

    async def _read_history(self, telemetry: Telemetry) -> None:
        """Read past CPU use from each Prometheus once, so a new install need not wait for days."""
        for site in list(self._sites.envelopes.values()):
            prometheus = site.spec.telemetry.prometheus if site.spec else None
            due = self._history_due.get(site.name, -math.inf) <= time.monotonic()
            if prometheus is None or prometheus.pod_cpu is None or not due:
                continue
            self._history_due[site.name] = time.monotonic() + HISTORY_RETRY_SECONDS
            snapshot = self._sites.snapshot(site, ())
            services, now = _some_replicas(snapshot.running()), snapshot.now
            past = telemetry.history(
                prometheus, now - HISTORY_DAYS * DAY_SECONDS, now, HISTORY_STEP_SECONDS
            )
            try:
                history = await _by_pod(past, services)
            except UserError as error:
                log.warning("cannot read the past CPU use of %s: %s", site.name, error)
                continue
            learned = self._learned
            await change_in_worker(learned, partial(learned.add_usage_history, history, now))
            self._history_due[site.name] = math.inf


def _some_replicas(pods: list[Pod]) -> list[Pod]:
    by_workload: dict[tuple[str, str], list[Pod]] = defaultdict(list)
    for pod in pods:
        if not pod.is_batch:
            by_workload[pod.namespace, pod.workload or pod.key].append(pod)
    return [pod for replicas in by_workload.values() for pod in replicas[:HISTORY_REPLICAS]]


async def _by_pod(
    past: AsyncIterator[tuple[float, dict[str, float]]], pods: list[Pod]
) -> list[tuple[Pod, Floats, Floats]]:
    moments, rows = [], []
    async for moment, cores in past:
        moments.append(moment)
        rows.append(np.array([cores.get(pod.key, np.nan) for pod in pods]))
    times, table = np.array(moments), np.array(rows).reshape(len(rows), len(pods))
    known = ~np.isnan(table)
    return [
        (pod, times[known[:, column]], table[known[:, column], column])
        for column, pod in enumerate(pods)
        if known[:, column].any()
    ]
