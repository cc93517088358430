"""Where power is short: the nodes on which it will last for a job that cannot be paused.

A job started in the afternoon sun may keep its node on into the night. With too many such nodes,
their idle draw leaves no power for work, the jobs crawl, and in the end services are throttled.
"""

from dataclasses import dataclass

import numpy as np

from policies.adaptive.choice import LeastEnergy
from policies.adaptive.fleet import USEFUL_LOAD
from policies.adaptive.work import floor_cores
from policies.model.arrays import Mask
from policies.model.pod import Pod
from policies.model.snapshot import Snapshot
from policies.scheduling.admission import is_exempt

# A slot in which the job is less likely than this to be running does not count.
LIKELY = 0.25


@dataclass(frozen=True)
class Sustains:
    choice: LeastEnergy

    def __call__(self, pod: Pod, snapshot: Snapshot) -> Mask:
        if is_exempt(pod, snapshot) or not getattr(snapshot.plan, "short_of_power", False):
            return np.ones(len(snapshot.members), dtype=bool)
        guide = self.choice.recounted(snapshot)
        job, plan, members = guide.job(pod, snapshot), guide.plan, snapshot.members
        if job.pausable or not plan.short_of_power:
            return np.ones(len(members), dtype=bool)
        kept = np.where(guide.serves[:, None], 1.0, 1 - guide.emptied) * members[:, None]
        added = job.pinning * (1 - kept)

        useful = guide.idle_watts + USEFUL_LOAD * guide.full_cores * guide.added_watts_per_core
        too_many = (useful @ kept + added * useful[:, None] > plan.most_watts) & (added > LIKELY)

        # With every job slowed or paused as far as it allows, services must still have all. Jobs
        # that come together overrun together, so here each takes the longest that it may.
        jobs = guide.floor_cores[members].sum(axis=0)
        cores = plan.service_cores + jobs + floor_cores(pod) * job.at_worst
        kept = np.maximum(kept, guide.floor_cores > 0)
        least = guide.idle_watts @ kept + job.at_worst * (1 - kept) * guide.idle_watts[:, None]
        least += cores * guide.added_watts_per_core[:, None]
        too_much = (least > plan.most_watts) & (job.at_worst > LIKELY)

        # The first job always may, or one that outlasts every sunny spell would never start.
        lasts: Mask = ~((too_many | too_much) & (jobs > 0)).any(axis=1)
        return lasts
