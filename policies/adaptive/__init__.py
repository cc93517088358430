"""`adaptive`, the default policy: a rolling linear program above a fast packer."""

from policies.adaptive.choice import LeastEnergy
from policies.adaptive.closing import MakeWay, Unwanted, jobs_to_pause
from policies.adaptive.filling import Fill
from policies.adaptive.lasting import Sustains
from policies.adaptive.levers import Levers
from policies.adaptive.pacing import Pace, paced_limit
from policies.adaptive.planner import Planner
from policies.adaptive.reserving import unreserved
from policies.adaptive.sizing import usual_use
from policies.adaptive.starting import outdated, pressing_first, start
from policies.model.actions import Wait
from policies.model.reasons import Why
from policies.nodes.idle import IdleFor
from policies.nodes.relief import Relieve
from policies.policy import Filter, Policy
from policies.resize.requests import RightSize

ALL_LEVERS = Levers()


def adaptive(levers: Levers = ALL_LEVERS) -> Policy:
    choice = LeastEnergy(levers)
    size = usual_use if levers.sizing else None
    return Policy(
        order=pressing_first,
        score=choice,
        filters=(
            Filter(unreserved, Wait.NODE, Why.ROOM_IS_KEPT()),
            Filter(Sustains(choice), Wait.ENVELOPE, Why.NO_POWER()),
        ),
        start=start,
        planner=Planner(levers, size),
        outdated=outdated,
        backfill=Fill(choice).backfill,
        request=size,
        limit=paced_limit,
        sizes=(RightSize(), MakeWay(choice), Pace(choice)),
        nodes=(Relieve(), Fill(choice).wake, IdleFor(Unwanted(choice), jobs_to_pause)),
        keeps_envelope=True,
        preempts=lambda pod, snapshot: (
            choice.guide(snapshot).job(pod, snapshot).latest <= snapshot.now
        ),
        learns=levers.learning,
    )
