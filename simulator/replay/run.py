"""The replay loop: at each step a policy is shown the present, and the world does as it asks."""

import math
from collections.abc import Callable
from dataclasses import replace

from policies.cycle import Cycle
from policies.estimate.heat.thermometry import Thermometry
from policies.framework.transaction import Transaction
from policies.model.envelope import NodePower
from policies.model.estimator import Estimator
from policies.model.plan import Plan
from policies.model.snapshot import Snapshot
from policies.policy import Policy
from policies.presets import BASELINES, build_policy
from simulator.replay.result import Result
from simulator.replay.teaching import taught_history, teach_job
from simulator.replay.view import UNRESTRICTED, Outlook
from simulator.replay.world import World
from simulator.scenario.model import STEP_SECONDS, Scenario

# Is told the share of the scenario that has been replayed, once in each simulated hour.
Progress = Callable[[float], None]


def replay_preset(scenario: Scenario, name: str, progress: Progress | None = None) -> Result:
    return replay(scenario, build_policy(name), baseline=name in BASELINES, progress=progress)


def replay(
    scenario: Scenario, policy: Policy, *, baseline: bool = False, progress: Progress | None = None
) -> Result:
    """Run a fresh Policy through a scenario. An exception in the policy is raised, not survived.

    A `baseline` stands for a system without Wattshed: it places by requests, has no measurements
    of CPU use, and no churn budget or minimum applies to it unless the scenario sets one.
    """
    world = World(scenario)
    outlook = Outlook(scenario, UNRESTRICTED if baseline else NodePower())
    learned = taught_history(scenario) if policy.learns else None
    estimator = learned or Estimator()
    heeds_heat = scenario.room and (policy.learns or math.isfinite(scenario.thermal.max_celsius))
    thermometry = Thermometry() if heeds_heat else None
    cycle = Cycle(policy)
    plan: Plan | None = None
    use: dict[str, float] = {}
    curtailments = outlook.at(0).curtailments
    for step in range(scenario.steps):
        if progress and step % 60 == 0:
            progress(step / scenario.steps)
        world.begin_step()
        if not baseline and (present := world.cpu_use()) != use:
            world.cluster.record_use(use := present)
        envelope = outlook.at(step)
        if envelope.curtailments != curtailments:
            plan, curtailments = None, envelope.curtailments
        snapshot = Snapshot(
            now=world.now,
            cluster=world.cluster,
            envelope=envelope,
            readings=world.readings(),
            estimator=estimator,
            plan=plan,
            step_seconds=STEP_SECONDS,
            peak=world.peak,
        )
        if learned:
            learned.observe(snapshot)
            if learned.training_due:
                learned.train()
        if thermometry:
            snapshot = _with_heat(snapshot, thermometry)
        plan = _step(world, cycle, snapshot, by_requests_alone=baseline and not thermometry)
        for pod, job in world.end_step():
            if learned:
                teach_job(learned, pod, job, world.now)
    result = world.result()
    for report in thermometry.reports() if thermometry else ():
        result.summary["model_error_celsius"] = report.error
        result.summary["rule_error_celsius"] = report.declared_error
    return result


def _with_heat(snapshot: Snapshot, thermometry: Thermometry) -> Snapshot:
    thermometry.observe(snapshot)
    if thermometry.training_due:
        thermometry.train()
    return replace(snapshot, heat=thermometry.heat)


def _step(world: World, cycle: Cycle, snapshot: Snapshot, by_requests_alone: bool) -> Plan | None:
    """A policy that places by requests alone need not look at its queue until something changes."""
    snapshot = cycle.planned(snapshot)
    if world.cluster.pending and (world.stirred or not by_requests_alone):
        _carry_out(world, cycle.place(snapshot))
        world.stirred = False
    if _carry_out(world, cycle.reconcile(snapshot)) and world.cluster.pending:
        # A paused job must be planned again first, or it would restart in the same step.
        snapshot = cycle.planned(snapshot)
        _carry_out(world, cycle.place(snapshot))
    return snapshot.plan


def _carry_out(world: World, transaction: Transaction) -> bool:
    if transaction.error:
        raise transaction.error
    return bool(transaction.groups) and world.carry_out(transaction.actions)
