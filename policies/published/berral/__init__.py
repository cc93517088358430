"""The consolidation policies of Berral et al., 2010. None of them knows of the envelope."""

from policies.nodes.relief import Relieve
from policies.policy import Policy, Preset, Score
from policies.published.berral.emptying import EmptyLightNodes
from policies.published.berral.predicted import Healthiest
from policies.published.berral.thresholds import SwitchNodes
from policies.resize.requests import MEDIAN_PEAK, RightSize
from policies.scheduling.queue import by_arrival
from policies.scheduling.scores import InTurn, at_random, fullest


def _placing(score: Score) -> Policy:
    return Policy(by_arrival, score, nodes=(SwitchNodes(),))


def dynamic_backfill() -> Policy:
    emptying = EmptyLightNodes()
    return Policy(by_arrival, emptying.elsewhere(fullest), nodes=(SwitchNodes(), emptying))


def ml_backfill() -> Policy:
    healthiest = Healthiest()
    emptying = EmptyLightNodes(healthiest.judge)
    return Policy(
        order=by_arrival,
        score=emptying.elsewhere(healthiest),
        request=MEDIAN_PEAK,
        sizes=(RightSize(),),
        nodes=(Relieve(), SwitchNodes(), emptying),
        learns=True,
    )


PRESETS = {
    "random": Preset("Any node that fits; empty nodes go off", lambda: _placing(at_random)),
    "round-robin": Preset("Each node in turn; empty nodes go off", lambda: _placing(InTurn())),
    "backfill": Preset("The fullest node; empty nodes go off", lambda: _placing(fullest)),
    "dynamic-backfill": Preset("The fullest node; empties lightly used nodes", dynamic_backfill),
    "ml-backfill": Preset("Sizes, packs and empties nodes by predicted use", ml_backfill),
}
