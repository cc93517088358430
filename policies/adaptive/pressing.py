"""Under a grid limit, a job that can wait no longer takes power from jobs that can."""

import math
from dataclasses import dataclass

import numpy as np

from policies.adaptive.choice import LeastEnergy
from policies.guard.draft import Draft
from policies.model.actions import Bind, Wait
from policies.model.pod import Pod
from policies.placement.fit import feasible
from policies.policy import Policy
from policies.power import added_watts, envelope_watts, site_watts
from policies.rules.choices import cheapest
from policies.throttling.costs import Harm, cuts_of
from policies.throttling.draw import Draw
from policies.throttling.rule import SHED_TO
from policies.throttling.shedding import shed

MOST_PER_CYCLE = 10


@dataclass(frozen=True)
class GiveWay:
    choice: LeastEnergy

    def __call__(self, draft: Draft, policy: Policy) -> None:
        snapshot = draft.snapshot
        if math.isinf(snapshot.envelope.grid_limit_watts):
            return
        guide = self.choice.guide(snapshot)
        pressed = [
            pod
            for pod in snapshot.waiting()
            if pod.hold is not None and pod.hold.cause is Wait.ENVELOPE
            if guide.job(pod, snapshot).latest <= snapshot.now
        ]
        pressed.sort(key=lambda pod: (-pod.priority, pod.due_at or math.inf))
        for pod in pressed[:MOST_PER_CYCLE]:
            with draft.trial() as keep:
                if self._start(draft, pod):
                    keep()

    def _start(self, draft: Draft, pod: Pod) -> bool:
        snapshot, cluster = draft.snapshot, draft.snapshot.cluster
        costs = self.choice(pod, snapshot)
        among = feasible(pod, cluster, snapshot.usable())
        if not among.any():
            return False
        if (among & np.isfinite(costs)).any():
            row = cheapest(costs, among, cluster)
        else:
            row = cheapest(cluster.load, among, cluster)
        draw = Draw(snapshot, 0.0, {})
        unmodelled = site_watts(snapshot) - draw.watts - draw.leaving_watts
        needed = float(added_watts(pod, cluster)[row]) * snapshot.envelope.pue
        target = envelope_watts(snapshot) * SHED_TO - max(unmodelled, 0.0) - needed
        if draw.watts > target:
            cuts = [cut for each in draw.pods for cut in cuts_of(each, snapshot)]
            harmless = [cut for cut in cuts if cut.harm <= Harm.PAUSE]
            shed(draft, draw, harmless, target, f"so that {pod.key} can start in time")
        reason = "started with power that jobs with more time gave up"
        fits = draw.watts <= target + 1.0
        return fits and draft.propose(Bind(pod.key, cluster.nodes[row].name, reason))
