"""Estimator that answers from history wherever that has proved better than what was declared.

One thread feeds it (`observe`, `job_ended`). Any thread may ask it questions, and one other at a
time may run the slow calls: `train`, `add_usage_history`, `export` and `restored`.
"""

import math
from collections.abc import Iterable, Iterator
from typing import Self

import numpy as np

from policies.estimate import state
from policies.estimate.arrivals import ArrivalModel
from policies.estimate.heat.kind import Kinds
from policies.estimate.jobs.devices import JobDevices
from policies.estimate.jobs.distribution import Distribution
from policies.estimate.jobs.history import Ended, Submission
from policies.estimate.jobs.model import JobModel, UndeclaredModel
from policies.estimate.nodes.examples import Regression
from policies.estimate.nodes.models import NodeModels
from policies.estimate.renewable import DAY, LEADS, SLOT_SECONDS, RenewableModel
from policies.estimate.score import Report
from policies.estimate.usage import Usage, UsageModel, slot_of, week_of, workload_of
from policies.model.arrays import Floats
from policies.model.cluster import Cluster
from policies.model.envelope import Envelope
from policies.model.estimator import Arrivals, Estimator
from policies.model.pod import Pod
from policies.model.snapshot import Snapshot

# Walking every pod is the dearest part of observing, and CPU metrics are averages over minutes.
SAMPLE_SECONDS = 150.0
# A pod this close to a throttle shows what it is allowed, not what it wants.
AT_LIMIT = 0.95
# Only a job's mean CPU is learned, so its request leaves this much room for its peaks.
JOB_PEAK_OVER_MEAN = 1.25
LEAST_SECONDS, LEAST_CORES = 1.0, 0.001
MAX_SITES = 64  # renewable power at more envelopes than this is taken as forecast
REPORTED_LEADS = {"renewable_1h": 4, "renewable_3h": 12}


class Learned(Estimator):
    """One for the whole cluster, shared by its envelopes."""

    def __init__(self) -> None:
        self.nodes = NodeModels()
        self.temperatures = Kinds()  # kept here; each envelope's Thermometry feeds and trains them
        self.losses = state.Losses()  # of the state that it was restored from
        self._run_time = JobModel()
        self._undeclared_run_time = UndeclaredModel()
        self._job_cpu = JobModel()
        self._job_devices = JobDevices()
        self._usage = UsageModel()
        self._renewable: dict[str, RenewableModel] = {}  # by envelope
        self._arrivals: dict[str, ArrivalModel] = {}  # likewise
        self._sampled_at = -math.inf
        self._unknown: state.Document = {}  # what a later version added to the state

    # Feeding

    def observe(self, snapshot: Snapshot) -> None:
        """Take in present measurements. Call it for each envelope, as often as is convenient."""
        if snapshot.stale:
            return
        now, watts = snapshot.now, snapshot.readings.renewable_watts
        if watts is not None and math.isfinite(watts):
            self._observe_renewable(snapshot.envelope, now, max(watts, 0.0))
        self.nodes.observe(snapshot, self)
        self._job_devices.observe(snapshot)
        if abs(now - self._sampled_at) >= SAMPLE_SECONDS:
            self._sampled_at = now
            self._usage.observe(now, _service_use(snapshot.cluster))
            for model in self._job_models().values():
                model.keep_only(snapshot.cluster.pods)

    def _observe_renewable(self, envelope: Envelope, now: float, watts: float) -> None:
        name, slot, models = envelope.name or "", math.floor(now / SLOT_SECONDS), self._renewable
        if name not in models and len(models) >= MAX_SITES:
            models = {other: kept for other, kept in models.items() if slot - kept.slot < DAY}
            if len(models) >= MAX_SITES:
                return
        # A model that is hours ahead of the clock was taught by a wrong one.
        if name not in models or models[name].slot - slot > DAY / 4:
            self._renewable = models = {**models, name: RenewableModel(slot)}
        models[name].observe(now, watts, envelope.renewable)

    def add_usage_history(self, history: Iterable[tuple[Pod, Floats, Floats]], now: float) -> None:
        """Take in services' past: any pod of the workload, times, and the cores used at each.

        A workload may come several times, once for each replica. The last week is kept.
        """
        last_slot = max(slot_of(now), self._usage.slot)
        weeks = self._usage.weeks(last_slot)
        for pod, times, cores in history:
            week = week_of(pod, times[times <= now], cores[times <= now], last_slot)
            known = weeks.get(workload_of(pod), week)
            peaks, means = np.fmax(week.peaks, known.peaks), np.fmax(week.means, known.means)
            weeks[workload_of(pod)] = Usage(week.declared, peaks, means)
        self._usage = UsageModel.replayed(weeks, last_slot)

    def job_ended(
        self,
        pod: Pod,
        now: float,
        run_seconds: float,
        mean_cpu: float | None = None,
        device_share: float | None = None,
    ) -> None:
        """Take in a job that succeeded, with its run time and mean cores at full speed.

        Give past jobs in the order in which they ended.
        """
        started_at = now - run_seconds if pod.started_at is None else pod.started_at
        if pod.due_at is not None and pod.node is not None:
            unhindered, declared_in_time = self._chances(pod, pod.due_at - started_at, 0.0)
            load = self.nodes.load_of(pod.node)
            self.nodes.fulfilment.add(unhindered, load, declared_in_time, now <= pod.due_at)
        self._job_devices.job_ended(pod, started_at, now, device_share)
        outcomes = [(*self._run_time_model(pod), max(run_seconds, LEAST_SECONDS))]
        if mean_cpu is not None and (declared_cpu := super().mean_cpu(pod, 0.5)) > 0:
            outcomes.append((self._job_cpu, declared_cpu, max(mean_cpu, LEAST_CORES)))
        for model, declared, amount in outcomes:
            model.forget(pod)
            outcome = math.log(amount / declared)
            model.add(Ended(Submission.of(pod, declared), started_at, now, outcome))

    def job_ran_in(
        self, envelope: str | None, pod: Pod, now: float, run_seconds: float, cores: float | None
    ) -> None:
        """Count a job that has ended towards the work that its envelope can expect each day."""
        name, models = envelope or "", self._arrivals
        cores = super().mean_cpu(pod, 0.5) if cores is None else cores
        if 0 < run_seconds * cores < math.inf and (name in models or len(models) < MAX_SITES):
            model = models.get(name) or ArrivalModel(since=now - run_seconds, counted_at=now)
            self._arrivals = {**models, name: model.with_job(pod, now, run_seconds, cores)}

    def trainable(self) -> list[JobModel | RenewableModel | Regression]:
        sites = list(self._renewable.values())
        return [*self._job_models().values(), *sites, *self.nodes.regressions()]

    @property
    def training_due(self) -> bool:
        return any(model.training_due for model in self.trainable())

    def train(self) -> None:
        """Refit the models that have enough new data. The same data gives the same models."""
        for model in self.trainable():
            if model.training_due:
                model.train()

    # Answering

    def run_seconds(self, pod: Pod, quantile: float) -> float | None:
        distribution = self.run_time(pod)
        if distribution is None:
            return pod.estimate_seconds
        return distribution.quantile_beyond(pod.work_seconds, quantile)

    def run_time(self, pod: Pod) -> Distribution | None:
        """A job's run time before any of it is done, or None while the estimate stands."""
        model, declared = self._run_time_model(pod)
        if model is self._run_time and not model.score.beats_declared:
            return None
        return model.cached(pod, declared)

    def on_time_chance(self, pod: Pod, now: float, node_load: float) -> float:
        """Of a job that runs from now on, on a node with this share of its cores in use."""
        if pod.due_at is None:
            return 1.0
        unhindered, declared = self._chances(pod, pod.due_at - now, pod.work_done(now))
        return self.nodes.fulfilment.predict(unhindered, node_load, declared)

    def cpu_ahead(self, pod: Pod, edges: Floats, quantile: float) -> Floats:
        usage = self._usage
        row = None if pod.is_batch else usage.trusted_row(pod)
        if row is None:
            return super().cpu_ahead(pod, edges, quantile)
        return np.minimum(usage.ahead(row, edges, quantile), pod.declared_limit)

    def peak_cpu(self, pod: Pod, now: float, quantile: float) -> float:
        usage = self._usage
        if not pod.is_batch:
            row = usage.trusted_row(pod)
            return (
                pod.peak_cpu if row is None else min(usage.peak(row, quantile), pod.declared_limit)
            )
        if pod.phases or not self._job_cpu.score.beats_declared:
            return pod.peak_cpu
        mean = self.mean_cpu(pod, quantile)
        return max(mean, min(mean * JOB_PEAK_OVER_MEAN, pod.cpu))

    def mean_cpu(self, pod: Pod, quantile: float) -> float:
        usage = self._usage
        if not pod.is_batch and (row := usage.trusted_row(pod)) is not None:
            return min(usage.mean(row, quantile), pod.declared_limit)
        declared = super().mean_cpu(pod, quantile)
        if not (pod.is_batch and declared > 0 and self._job_cpu.score.beats_declared):
            return declared
        distribution = self._job_cpu.cached(pod, declared)
        if distribution is None:
            return declared
        return min(distribution.quantile(quantile), pod.declared_limit)

    def device_share(self, pod: Pod) -> float:
        return self._job_devices.share(pod)

    def renewable_ahead(self, envelope: Envelope, measured: float | None, edges: Floats) -> Floats:
        declared = super().renewable_ahead(envelope, measured, edges)
        model = self._renewable.get(envelope.name or "")
        if model is None or measured is None or not math.isfinite(measured):
            return declared
        return model.ahead(max(measured, 0.0), envelope.renewable, edges, declared)

    def arrivals_ahead(self, envelope: Envelope, edges: Floats) -> Arrivals | None:
        model = self._arrivals.get(envelope.name or "")
        return model.ahead(edges) if model else None

    def scores(self, envelope: str | None = None) -> list[Report]:
        """The standing of each model that has been scored: the cluster's, and this envelope's."""
        usage = self._usage
        reports = [
            self._run_time.score.report("run_time", "log_ratio"),
            self._undeclared_run_time.score.report("run_time_no_estimate", "log_ratio", True),
            self._job_cpu.score.report("job_cpu", "log_ratio"),
            self._job_devices.model.score.report("job_gpu", "log_ratio"),
            usage.score.report("service_cpu", "cores", usage.any_trusted),
            *self.nodes.reports(),
        ]
        if model := self._renewable.get(envelope or ""):
            by_lead = dict(zip(LEADS.tolist(), model.scores, strict=True))
            reports += [
                by_lead[lead].report(name, "watts") for name, lead in REPORTED_LEADS.items()
            ]
        return [report for report in reports if report.samples]

    # Keeping

    def export(self) -> bytes:
        """At most `state.MAX_BYTES`; the oldest observations give way if it would be more."""
        return state.pack(self._describe)

    @classmethod
    def restored(cls, packed: bytes) -> Self:
        """Rebuild and train what `export` gave. Raises `UnreadableState` if none can be read."""
        learned, document = cls(), state.unpack(packed)
        losses = learned.losses
        for name, model in learned._job_models().items():
            with losses.skipping(f"the jobs' {name}"):
                state.load_jobs(model, document["jobs"][name], losses)
        with losses.skipping("the services' CPU use"):
            learned._usage = state.load_usage(document["usage"], losses)
        with losses.skipping("the nodes"):
            state.load_nodes(learned.nodes, document["nodes"], losses)
        with losses.skipping("renewable power"):
            for name, stored in document["renewable"].items():
                with losses.skipping(f"the renewable power of {name}"):
                    learned._renewable[name] = state.load_renewable(stored)
        with losses.skipping("arrivals"):
            for name, stored in document.get("arrivals", {}).items():
                with losses.skipping(f"the arrivals at {name}"):
                    learned._arrivals[name] = state.load_arrivals(stored)
        with losses.skipping("temperatures"):
            for name, stored in document.get("temperatures", {}).items():
                with losses.skipping(f"the temperatures of {name}"):
                    learned.temperatures[name] = state.load_kind(stored)
        known = {"version", *cls()._describe(0.0)}
        learned._unknown = {key: part for key, part in document.items() if key not in known}
        with losses.skipping("training"):
            learned.train()
        return learned

    def _describe(self, share: float) -> state.Document:
        jobs, sites = self._job_models().items(), list(self._renewable.items())
        return {
            **self._unknown,
            "jobs": {name: state.dump_jobs(model, share) for name, model in jobs},
            "usage": state.dump_usage(self._usage, share),
            "nodes": state.dump_nodes(self.nodes, share),
            "renewable": {name: state.dump_renewable(model, share) for name, model in sites},
            "arrivals": {name: state.dump_arrivals(each) for name, each in self._arrivals.items()},
            "temperatures": state.dump_temperatures(self.temperatures, share),
        }

    def _job_models(self) -> dict[str, JobModel]:
        return {
            "run_time": self._run_time,
            "run_time_no_estimate": self._undeclared_run_time,
            "cpu": self._job_cpu,
            "gpu": self._job_devices.model,
        }

    def _chances(self, pod: Pod, seconds: float, done: float) -> tuple[float, bool]:
        """Whether `seconds` at full speed finish a job: as learned, and by its estimate."""
        declared = (pod.estimate_seconds or 0.0) <= done + seconds and seconds > 0
        distribution = self.run_time(pod)
        if distribution is None or (passed := distribution.share_within(done)) >= 1:
            return float(declared), declared
        return max(distribution.share_within(done + seconds) - passed, 0) / (1 - passed), declared

    def _run_time_model(self, pod: Pod) -> tuple[JobModel, float]:
        if pod.estimate_seconds:
            return self._run_time, pod.estimate_seconds
        return self._undeclared_run_time, LEAST_SECONDS


def _service_use(cluster: Cluster) -> Iterator[tuple[Pod, float]]:
    for key, pod in cluster.pods.items():
        cores = cluster.measured_use(key)
        if cores is None or pod.is_batch or pod.node is None or not 0 <= cores < math.inf:
            continue
        if pod.resized_limit is None or cores < AT_LIMIT * pod.resized_limit:
            yield pod, cores
