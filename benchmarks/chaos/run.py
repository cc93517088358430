"""Rounds of overlapping faults under load. After each round the cluster has to settle."""

import time
from collections import Counter
from dataclasses import dataclass, field
from itertools import cycle
from random import Random

from benchmarks.chaos.faults import FAULTS
from benchmarks.chaos.observer.rules import judge, unsettled
from benchmarks.chaos.observer.sleep import harm_to_rollouts, unfinished
from benchmarks.chaos.units import Units
from benchmarks.chaos.workload import Workload
from tests.support.waiting import eventually

POLICIES = ("adaptive", "autoscale", "adaptive", "dynamic-backfill")
CHANGE_SECONDS = 1.0
SETTLE_SECONDS = 180.0
# In gaps between faults. At the default gap, the longest outlasts a Lease and a silent watch.
SHORTEST, LONGEST = 1, 8


@dataclass
class Outcome:
    faults: Counter = field(default_factory=Counter)
    seen: Counter = field(default_factory=Counter)
    settle_seconds: list[float] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


class Run:
    """The seed fixes the faults, their order and lengths, and the workload, but not the timing."""

    def __init__(self, stage, seed, gap_seconds, say):
        self._stage, self._seed, self._gap_seconds, self._say = stage, seed, gap_seconds, say
        self._outcome = Outcome()
        self._active = {}  # each fault, and when it is to be mended
        self._workload = self._units = None

    def play(self, rounds):
        stage, outcome = self._stage, self._outcome
        self._workload = Workload(stage.cluster, Random(self._seed))
        # However short the run, its faults then meet nodes that have to be woken.
        eventually(lambda: judge(stage.history.changes()).seen["power-offs"])
        self._units = Units(stage.cluster, Random(self._seed))
        for number, policy in zip(range(1, rounds + 1), cycle(POLICIES)):
            self._say(f"round {number} of {rounds}, under {policy}")
            stage.policy, stage.cloudy = policy, True
            stage.apply_envelope()
            self._round(Random(f"{self._seed} {number}"))
            stage.cloudy = False
            stage.apply_envelope()
            self._settle(f"after round {number}", may_be_off=True)
        stage.cluster.delete("PowerEnvelope", "site")
        self._settle("without an envelope", may_be_off=False)
        stage.history.catch_up()
        verdict = judge(stage.history.changes())
        outcome.seen = verdict.seen
        outcome.problems += verdict.violations
        outcome.problems += harm_to_rollouts(stage.history.changes())
        outcome.problems += [f"the operator raised {each}" for each in stage.replicas.exceptions()]
        return outcome

    def _round(self, random):
        for kind in random.sample(FAULTS, len(FAULTS)):
            seconds = self._gap_seconds * random.uniform(SHORTEST, LONGEST)
            fault = kind(self._stage, random)
            name = kind.__name__.replace("_", " ")
            self._say(f"  {name} {next(fault)}, for {seconds:.0f} s")
            self._active[fault] = time.monotonic() + seconds
            self._outcome.faults[name] += 1
            self._work_until(time.monotonic() + self._gap_seconds)
        self._work_until(max(self._active.values(), default=0))

    def _work_until(self, end):
        while True:
            now = time.monotonic()
            for fault in [fault for fault, until in self._active.items() if until <= now]:
                del self._active[fault]
                next(fault, None)
            self._stage.replicas.replenish()
            if now >= end:
                return
            self._workload.change()
            self._units.change()
            time.sleep(min(CHANGE_SECONDS, end - now))

    def _settle(self, when, may_be_off):
        began = time.monotonic()
        while left := _amiss(self._stage.history.present(), may_be_off):
            if time.monotonic() - began > SETTLE_SECONDS:
                self._outcome.problems += [f"{when}: {each}" for each in left]
                break
            self._stage.replicas.replenish()
            time.sleep(0.5)
        self._outcome.settle_seconds.append(time.monotonic() - began)
        state = f"not settled ({'; '.join(left)})" if left else "settled"
        self._say(f"  {state} in {self._outcome.settle_seconds[-1]:.0f} s")
        verdict = judge(self._stage.history.changes())
        self._say(f"  so far, {dict(verdict.seen)}")
        for violation in verdict.violations:
            self._say(f"  so far, {violation}")
        self._workload.clear_finished_pods()


def _amiss(objects, may_be_off):
    return [*unsettled(objects, may_be_off), *unfinished(objects)]
