"""The chaos run's observer has to notice a gang that runs in part, and a hold that loses a run."""

from functools import partial

import pytest

from benchmarks.chaos.observer.facts import read_pod
from benchmarks.chaos.observer.rules import judge
from benchmarks.chaos.observer.units import LOST_AFTER
from tests.controller.cache.objects import CREATED, pod

EVICTED = {"type": "DisruptionTarget", "reason": "EvictionByEvictionAPI"}
STATES = {
    "waits": {"phase": "Pending"},
    "runs": {"phase": "Running"},
    "evicted": {"phase": "Running", "conditions": [EVICTED]},
    "ends": {"phase": "Succeeded"},
}


job_pod = partial(pod, owner="Job/j", restartPolicy="Never")


def violations(story):
    """`a` and `b` are a gang, and `c` is another job."""
    changes = []
    for revision, step in enumerate(story.split(", "), 1):
        name, state = step.split()
        notes = {"gang": str(name != "c").lower(), "interruptible": "true"}
        where = {} if state == "waits" else {"nodeName": "n"}
        more = {"labels": {"job-name": "j"}, "wattshed": notes, "status": STATES[state], **where}
        changes.append((revision, name, read_pod(job_pod(name, **more))))
    return [each.partition(": ")[2] for each in judge(changes).violations]


@pytest.mark.parametrize(
    ("story", "found"),
    [
        ("a runs, b runs, c waits, c runs, a ends, b ends", []),
        ("a runs, c waits, c runs, a ends", ["a ran to its end, but b was not started"]),
        ("a runs, a ends, b runs", []),  # as when the operator dies in between
        ("a runs, b runs, a evicted, b evicted, c waits, c runs", []),
        (
            "a runs, b runs, a evicted, c waits, c runs, b ends",
            ["b ran to its end, but b was not paused"],
        ),
    ],
)
def test_it_reports_a_gang_that_runs_in_part(story, found):
    assert violations(f"a waits, b waits, {story}") == found


@pytest.mark.parametrize(("delay", "found"), [(40, 0), (41, 1)])
def test_it_reports_a_hold_that_would_lose_the_run(delay, found):
    conditions = [
        {"type": "PodScheduled", "reason": "WaitingForGreenPower"},
        {"type": "wattshed.dev/planned", "message": f'{{"at": {CREATED + delay}}}'},
    ]
    held = job_pod(
        annotations={LOST_AFTER: "40"}, status={"phase": "Pending", "conditions": conditions}
    )
    assert len(judge([(1, "p", read_pod(held))]).violations) == found
