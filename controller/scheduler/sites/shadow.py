"""Observe mode: the spec's policy runs a shadow of the cluster, in which its decisions come true.

Pods and nodes come and go there as they really do, but the policy says where and when pods run and
which nodes are on. A job that it holds runs later, for as long as it really ran.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from operator import call

from controller.api.status import Observation
from controller.cache.assumed import Assumed
from controller.saving.sample import Draws, Sample, Sampler
from controller.scheduler.sites.twin import Twin
from policies.cycle import Cycle
from policies.framework.transaction import Transaction
from policies.model.actions import Action, Bind, Hold, NodeAction, PowerOff, Wait
from policies.model.envelope import Envelope
from policies.model.node import NodeState
from policies.model.plan import Plan
from policies.model.reasons import Reason
from policies.model.snapshot import Snapshot
from policies.power.ledger import Ledger

Solver = Callable[[Callable[[], Plan]], Plan]  # runs a planner somewhere

FOR_POWER = (Wait.GREEN_POWER, Wait.ENVELOPE)


@dataclass(eq=False)
class Shadow:
    cycle: Cycle
    since: float = 0.0  # jobs that had started by then are left running
    observation: Observation | None = None
    sample: Sample | None = None
    plan: Plan | None = None
    off: dict[str, Reason] = field(default_factory=dict)  # by node, why
    assumed_in: set[str] = field(default_factory=set)  # namespaces, under the assumed policy
    busy: bool = False  # it changes with time alone
    _twin: Twin | None = None
    _sampler: Sampler = field(default_factory=Sampler)
    _envelope: Envelope | None = None  # that the plan was made for

    def look(
        self, real: Snapshot, assumed: Assumed | None = None, solve: Solver = call
    ) -> Transaction:
        """One round, on a Cluster that it may keep. Returns the actions that are worth an Event."""
        try:
            return self._look(real, assumed, solve)
        except Exception:
            # Half a round is no basis for the next, and its last figures must not go on counting.
            self._twin = self.sample = self.plan = None
            self.since = real.now
            raise

    def _look(self, real: Snapshot, assumed: Assumed | None, solve: Solver) -> Transaction:
        ledger = Ledger(real)
        unmodelled = ledger.drawn_watts - ledger.modelled_watts
        twin = self._twin = self._twin or Twin(real, self.since)
        snapshot = twin.follow(real, assumed if assumed and assumed.applies else None)
        plan = self.plan if real.envelope is self._envelope else None
        snapshot = replace(snapshot, plan=plan)
        if (planner := self.cycle.policy.planner) and self.cycle.plan_is_due(snapshot):
            snapshot = replace(snapshot, plan=solve(partial(planner, snapshot)))
        self.plan, self._envelope = snapshot.plan, real.envelope
        placed = self.cycle.place(snapshot)
        twin.place_the_rest(snapshot)
        transaction = self.cycle.reconcile(snapshot)
        actions = [*placed.actions, *transaction.actions]
        twin.carry_out(snapshot, actions)
        transaction.error = placed.error or transaction.error
        transaction.groups = [(each,) for each in actions if _is_news(each, twin)]
        self._sum_up(snapshot, twin, actions, unmodelled)
        return transaction

    def _sum_up(
        self, snapshot: Snapshot, twin: Twin, actions: Iterable[Action], unmodelled: float
    ) -> None:
        cluster = snapshot.cluster
        why = self.off | {each.node: each.reason for each in actions if isinstance(each, PowerOff)}
        off = snapshot.nodes(snapshot.members & cluster.in_state[NodeState.OFF])
        self.off = {node.name: why[node.name] for node in off if node.name in why}
        self.busy = twin.is_behind
        sample = self._sampler(snapshot, twin.driverless)
        draws, self.assumed_in = sample.draws, {cluster.pods[key].namespace for key in twin.assumed}
        self.sample = replace(
            sample,
            draws=Draws(*(watts + unmodelled for watts in draws)),
            owed_joules=twin.owed_core_seconds(snapshot.now) * sample.idle_watts_per_core,
        )
        held = [
            key for key, pod in cluster.pending.items() if pod.hold and pod.hold.cause in FOR_POWER
        ]
        resized = [key for key, pod in cluster.resized.items() if snapshot.runs_here(pod)]
        self.observation = Observation(
            nodes_off=len(self.off),
            pods_held=len(held),
            pods_resized=len(resized),
            pods_evicted=len(twin.evicted),
            saved_watts=round(draws.all_on - draws.actual, 1),
            nodes_needing_drivers=len(self.off.keys() & twin.driverless),
            watts_needing_drivers=round(draws.driverless - draws.actual, 1),
            pods_assumed=len(twin.assumed.intersection([*held, *resized])),
        )


def _is_news(action: Action, twin: Twin) -> bool:
    """Nobody is told about a pod that has really ended, or that has not opted in."""
    if isinstance(action, NodeAction):
        return True
    if isinstance(action, Bind) or (isinstance(action, Hold) and action.cause not in FOR_POWER):
        return False
    return twin.is_real(action.pod) and action.pod not in twin.assumed
