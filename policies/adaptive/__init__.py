"""`adaptive`, the default policy: a rolling linear program above a fast packer."""

from policies.adaptive.choice import LeastEnergy
from policies.adaptive.closing import MakeWay, Unwanted, pause_jobs
from policies.adaptive.filling import Fill
from policies.adaptive.lasting import Sustains
from policies.adaptive.levers import Levers
from policies.adaptive.pacing import Pace, paced_limit
from policies.adaptive.planner import Planner
from policies.adaptive.pressing import GiveWay
from policies.adaptive.reserving import unreserved
from policies.adaptive.sizing import usual_use
from policies.adaptive.starting import outdated, pressing_first, start
from policies.estimate.lateness import FlagLateJobs
from policies.nodes.draining import SleepWhen, keep_minimum
from policies.nodes.relief import Relieve
from policies.nodes.waking import wake_for_waiting
from policies.policy import Policy
from policies.resize.requests import RightSize
from policies.resize.resizer import HoldEnvelope

ALL_LEVERS = Levers()


def adaptive(levers: Levers = ALL_LEVERS) -> Policy:
    choice = LeastEnergy(levers)
    size = usual_use if levers.sizing else None
    return Policy(
        order=pressing_first,
        choose=choice,
        start=start,
        size=size,
        planner=Planner(levers, size),
        outdated=outdated,
        admits=unreserved,
        sustains=Sustains(choice),
        rules=(
            HoldEnvelope(paced_limit),
            RightSize(),
            Relieve(),
            GiveWay(choice),
            MakeWay(choice),
            Pace(choice),
            wake_for_waiting,
            keep_minimum,
            Fill(choice),
            SleepWhen(Unwanted(choice), pause_jobs),
            FlagLateJobs(),
        ),
        keeps_envelope=True,
        learns=levers.learning,
    )
