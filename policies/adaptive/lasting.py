"""Where power is short: the nodes on which it will last for a job that cannot be paused.

A job started in the afternoon sun may keep its node on into the night. With too many such nodes,
their idle draw leaves no power for work, the jobs crawl, and in the end services are throttled.
"""

from dataclasses import dataclass

import numpy as np

from policies.adaptive.choice import LeastEnergy
from policies.adaptive.work import floor_cores
from policies.model.arrays import Mask
from policies.model.pod import Pod
from policies.model.snapshot import Snapshot

# A node is worth keeping on only if there is power to load it this far.
USEFUL_LOAD = 0.68
# A slot in which the job is less likely than this to be running does not count.
LIKELY = 0.25


@dataclass(frozen=True)
class Sustains:
    choice: LeastEnergy

    def __call__(self, pod: Pod, snapshot: Snapshot) -> Mask:
        guide = self.choice.recounted(snapshot)
        job, plan, members = guide.job(pod, snapshot), guide.plan, snapshot.members
        if job.pausable or not (plan.crowded and plan.short_of_power):
            return np.ones(len(members), dtype=bool)
        kept = np.where(guide.serves[:, None], 1.0, 1 - guide.emptied) * members[:, None]
        added = job.pinning * (1 - kept)

        useful = guide.idle_watts + USEFUL_LOAD * guide.full_cores * guide.added_watts_per_core
        too_many = (useful @ kept + added * useful[:, None] > plan.most_watts) & (added > LIKELY)

        # With every job slowed or paused as far as it allows, services must still have all.
        jobs = guide.floor_cores[members].sum(axis=0)
        cores = plan.service_cores + jobs + floor_cores(pod) * job.pinning
        least = guide.idle_watts @ kept + added * guide.idle_watts[:, None]
        least += cores * guide.added_watts_per_core[:, None]
        too_much = (least > plan.most_watts) & (job.pinning > LIKELY)

        # The first job always may, or one that outlasts every sunny spell would never start.
        lasts: Mask = ~((too_many | too_much) & (jobs > 0)).any(axis=1)
        return lasts
