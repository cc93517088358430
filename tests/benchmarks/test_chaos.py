import pytest

from benchmarks.chaos.faults import FAULTS
from benchmarks.chaos.run import Run
from benchmarks.chaos.stage import Stage

pytestmark = pytest.mark.slow


@pytest.mark.timeout(600)
def test_one_round_of_every_fault_does_no_harm():
    with Stage(replicas=2, lease_seconds=6) as stage:
        outcome = Run(stage, seed=1, gap_seconds=1, say=print).play(rounds=1)
    assert outcome.problems == []
    assert len(outcome.faults) == len(FAULTS)
    assert all(outcome.seen[each] for each in ("bindings", "power-offs", "seconds in the accounts"))
