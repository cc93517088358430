"""The consolidation policies of Berral et al., 2010."""

from policies.policy import NodeChoice, Policy, Preset
from policies.rules.choices import InTurn, at_random, fullest
from policies.rules.orders import by_arrival
from policies.rules.sleeping import SleepWhen, empty, keep_minimum
from policies.rules.waking import wake_for_waiting


def _placing(choose: NodeChoice) -> Policy:
    return Policy(by_arrival, choose, rules=(wake_for_waiting, keep_minimum, SleepWhen(empty)))


PRESETS = {
    "random": Preset("Any node that fits; empty nodes go off", lambda: _placing(at_random)),
    "round-robin": Preset("Each node in turn; empty nodes go off", lambda: _placing(InTurn())),
    "backfill": Preset("The fullest node; empty nodes go off", lambda: _placing(fullest)),
}
