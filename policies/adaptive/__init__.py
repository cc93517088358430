"""`adaptive`, the default policy: a rolling linear program, and a packer that follows its prices.

`planner` states the problem that `program` solves. `admission` then says when each job starts,
`packing` where, `pacing` how fast it runs, and `switching` which nodes go on and off.
"""

from policies.adaptive.admission import JobQueue, queue_order
from policies.adaptive.pacing import Pacer
from policies.adaptive.packing import Packer
from policies.adaptive.planner import plan
from policies.adaptive.reserving import unreserved
from policies.adaptive.sizing import usual_use
from policies.adaptive.switching import OVERLOADED, Switcher, jobs_on, may_move
from policies.model.actions import Wait
from policies.model.reasons import Why
from policies.nodes.idle import IdleFor
from policies.nodes.relief import Relieve
from policies.policy import Filter, Policy
from policies.resize.requests import RightSize


def adaptive() -> Policy:
    packer = Packer()
    queue, pacer, switcher = JobQueue(packer), Pacer(packer), Switcher(packer)
    return Policy(
        planner=plan,
        outdated=queue.outdated,
        order=queue_order,
        start=queue.start,
        filters=(
            Filter(unreserved, Wait.NODE, Why.ROOM_IS_KEPT()),
            Filter(queue.power_lasts, Wait.ENVELOPE, Why.POWER_WOULD_NOT_LAST()),
            Filter(queue.keeps_peak, Wait.ENVELOPE, Why.WOULD_RAISE_PEAK()),
        ),
        preempts=queue.out_of_slack,
        score=packer.score,
        backfill=packer.backfill,
        request=usual_use,
        limit=pacer.limit,
        sizes=(RightSize(), pacer.sizes),
        nodes=(Relieve(OVERLOADED, may_move), switcher.wakes, IdleFor(switcher.unwanted, jobs_on)),
        keeps_envelope=True,
        learns=True,
    )
