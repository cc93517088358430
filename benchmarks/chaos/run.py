"""Rounds of overlapping faults under load. After each round the cluster has to settle."""

import time
import traceback
from collections import Counter
from dataclasses import dataclass, field
from random import Random

from benchmarks.chaos.faults import FAULTS
from benchmarks.chaos.observer.books import miscounts, misreports
from benchmarks.chaos.observer.claims import false_claims, unreported
from benchmarks.chaos.observer.rules import judge, unsettled
from benchmarks.chaos.observer.sleep import harm_to_rollouts, unfinished
from benchmarks.chaos.tenants import Team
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


def summed(outcomes):
    """Of several runs, by seed."""
    total = Outcome()
    for seed, outcome in outcomes.items():
        total.faults.update(outcome.faults)
        total.seen.update(outcome.seen)
        total.settle_seconds += outcome.settle_seconds
        total.problems += [f"seed {seed}: {each}" for each in outcome.problems]
    return total


class Run:
    """The seed fixes the faults, their order and lengths, and the workload, but not the timing."""

    def __init__(self, stage, seed, gap_seconds, say):
        self._stage, self._seed, self._gap_seconds, self._say = stage, seed, gap_seconds, say
        self._outcome = Outcome()
        self._active = {}  # by kind: the fault, and when it is to be mended
        self._workload = self._units = self._team = None

    def play(self, rounds, passes=1):
        """A round has every kind of fault `passes` times."""
        stage, outcome = self._stage, self._outcome
        try:
            self._play(rounds, passes)
            stage.replicas.stop()
            stage.history.catch_up()
            outcome.problems += misreports(stage.report(), stage.history.changes())
        except Exception:  # what happened until then is still judged
            outcome.problems.append(f"the run broke off: {traceback.format_exc()}")
            self._say(outcome.problems[-1])
        verdict = self._judge()
        outcome.seen = verdict.seen
        outcome.problems += verdict.violations
        outcome.problems += [f"the operator raised {each}" for each in stage.replicas.exceptions()]
        return outcome

    def _play(self, rounds, passes):
        stage = self._stage
        self._workload = Workload(stage.cluster, Random(self._seed))
        # However short the run, its faults then meet nodes that have to be woken.
        eventually(lambda: judge(stage.history.changes()).seen["power-offs"])
        self._units = Units(stage.cluster, Random(self._seed))
        self._team = Team(stage.cluster, Random(self._seed))
        for number in range(1, rounds + 1):
            stage.policy, stage.cloudy = POLICIES[(number - 1) % len(POLICIES)], True
            self._say(f"round {number} of {rounds}, under {stage.policy}")
            stage.apply_envelope()
            self._round(Random(f"{self._seed} {number}"), passes)
            stage.cloudy = False
            stage.apply_envelope()
            self._settle(f"after round {number}", may_be_off=True)
        stage.cluster.delete("PowerEnvelope", "site")
        self._settle("without an envelope", may_be_off=False)

    def _judge(self):
        changes, truth = self._stage.history.changes(), self._stage.true_draw()
        verdict = judge(changes)
        verdict.violations += harm_to_rollouts(changes)
        verdict.violations += false_claims(changes, truth.watts_at, verdict.seen)
        verdict.violations += miscounts(changes, truth, self._stage.began, verdict.seen)
        return verdict

    def _round(self, random, passes):
        for kind in [kind for _ in range(passes) for kind in random.sample(FAULTS, len(FAULTS))]:
            seconds = self._gap_seconds * random.uniform(SHORTEST, LONGEST)
            if kind in self._active:
                self._mend(kind)
            fault = kind(self._stage, random)
            name = kind.__name__.replace("_", " ")
            self._say(f"  {name} {next(fault)}, for {seconds:.0f} s")
            self._active[kind] = fault, time.monotonic() + seconds
            self._outcome.faults[name] += 1
            self._work_until(time.monotonic() + self._gap_seconds)
        self._work_until(max((until for _, until in self._active.values()), default=0))

    def _mend(self, kind):
        fault, _ = self._active.pop(kind)
        next(fault, None)

    def _work_until(self, end):
        while True:
            now = time.monotonic()
            for kind in [kind for kind, (_, until) in self._active.items() if until <= now]:
                self._mend(kind)
            self._stage.replicas.replenish()
            if now >= end:
                return
            self._workload.change()
            self._units.change()
            self._team.change()
            time.sleep(min(CHANGE_SECONDS, end - now))

    def _settle(self, when, may_be_off):
        began, last = time.monotonic(), ["nothing"]
        while left := self._amiss(may_be_off):
            last = left
            if time.monotonic() - began > SETTLE_SECONDS:
                self._outcome.problems += [f"{when}: {each}" for each in left]
                self._say(f"  pods wait, by reason: {self._stage.reasons_to_wait()}")
                break
            self._stage.replicas.replenish()
            time.sleep(0.5)
        self._outcome.settle_seconds.append(time.monotonic() - began)
        state = f"not settled ({'; '.join(left)})" if left else f"settled (last: {last[0]})"
        self._say(f"  {state} in {self._outcome.settle_seconds[-1]:.0f} s")
        verdict = self._judge()
        self._say(f"  so far, { {what: round(number) for what, number in verdict.seen.items()} }")
        for violation in verdict.violations:
            self._say(f"  so far, {violation}")
        self._workload.clear_finished_pods()

    def _amiss(self, may_be_off):
        objects = self._stage.history.present()
        left = [*unsettled(objects, may_be_off), *unfinished(objects), *unreported(objects)]
        if not left and self._team.is_gated() != may_be_off:  # which it does under an envelope
            left.append(f"the webhook {'does not gate' if may_be_off else 'gates'} new pods")
        return left
