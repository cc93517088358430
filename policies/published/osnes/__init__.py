"""The wind-following policy of Osnes, 2018."""

from policies.nodes.idle import IdleFor
from policies.nodes.relief import Relieve
from policies.policy import Policy, Preset
from policies.published.berral.emptying import EmptyLightNodes
from policies.published.osnes.wind import FirstWithRoom, FollowWind, by_latency
from policies.resize.requests import MEDIAN_PEAK, RightSize
from policies.scheduling.queue import as_planned


def wind_aware() -> Policy:
    choose = FirstWithRoom()
    # When the wind drops, half-used nodes would take the power that their pods need.
    emptying = EmptyLightNodes(choose.judge)
    return Policy(
        order=by_latency,
        score=emptying.elsewhere(choose),
        start=as_planned,
        planner=FollowWind(MEDIAN_PEAK),
        request=MEDIAN_PEAK,
        sizes=(RightSize(),),
        nodes=(Relieve(), IdleFor(), emptying),
        keeps_envelope=True,
        learns=True,
    )


PRESETS = {
    "wind-aware": Preset("Jobs wait for the nodes that the next hours' wind carries", wind_aware)
}
