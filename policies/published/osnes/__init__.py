"""The wind-following policy of Osnes, 2018."""

from policies.estimate.lateness import FlagLateJobs
from policies.estimate.slack import as_planned
from policies.nodes.draining import SleepWhen, empty, keep_minimum
from policies.nodes.relief import Relieve
from policies.nodes.waking import wake_for_waiting
from policies.policy import Policy, Preset
from policies.published.berral.emptying import EmptyLightNodes
from policies.published.osnes.wind import FirstWithRoom, FollowWind, by_latency
from policies.resize.requests import MEDIAN_PEAK, RightSize
from policies.resize.resizer import HoldEnvelope


def wind_aware() -> Policy:
    choose = FirstWithRoom()
    # When the wind drops, half-used nodes would take the power that their pods need.
    emptying = EmptyLightNodes(choose.judge)
    power = (wake_for_waiting, keep_minimum, SleepWhen(empty), emptying)
    return Policy(
        order=by_latency,
        choose=emptying.elsewhere(choose),
        start=as_planned,
        size=MEDIAN_PEAK,
        planner=FollowWind(MEDIAN_PEAK),
        rules=(HoldEnvelope(), RightSize(), Relieve(), *power, FlagLateJobs()),
        keeps_envelope=True,
        learns=True,
    )


PRESETS = {
    "wind-aware": Preset("Jobs wait for the nodes that the next hours' wind carries", wind_aware)
}
