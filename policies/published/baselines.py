"""What clusters run today, as baselines to measure against."""

from policies.nodes.draining import SleepWhen, keep_minimum, under_half
from policies.nodes.waking import wake_for_waiting
from policies.policy import Policy, Preset
from policies.scheduling.queue import by_arrival
from policies.scheduling.scores import emptiest, fullest


def spread() -> Policy:
    return Policy(by_arrival, emptiest, rules=(wake_for_waiting,))


def autoscale() -> Policy:
    rules = (wake_for_waiting, keep_minimum, SleepWhen(under_half))
    return Policy(by_arrival, fullest, rules=rules)


PRESETS = {
    "spread": Preset("kube-scheduler's default: the emptiest node, every node on", spread),
    "autoscale": Preset("The fullest node; drains nodes that stay under half full", autoscale),
}
