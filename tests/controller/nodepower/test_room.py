"""Drains that are under way share a check of the room, but only for the pods that it placed."""

from controller.nodepower.steps import room
from policies.framework.disruption import why_not_drainable
from policies.model.node import NodeState
from policies.model.reasons import Why
from tests.policies.sites import node, service, site


def test_one_check_serves_every_drain_until_it_is_old_or_another_pod_comes(monkeypatch):
    checked, now = [], [0.0]

    def takes_a_second(snapshot, name):
        checked.append(name)
        now[0] += 1
        return why_not_drainable(snapshot, name)

    monkeypatch.setattr(room, "why_not_drainable", takes_a_second)
    monkeypatch.setattr(room, "time", type("Clock", (), {"monotonic": lambda: now[0]}))
    nodes = [*(node(name, state=NodeState.DRAINING) for name in "abc"), node("spare")]
    snapshot = site([service(f"on-{name}", 4, node=name) for name in "abc"], nodes)
    shared = room.SharedRoom()
    assert [shared.why_not_drainable(snapshot, name) for name in "abc"] == [None] * 3
    now[0] += room.LONGEST_SECONDS
    assert (shared.why_not_drainable(snapshot, "b"), checked) == (None, ["a", "b"])

    snapshot.cluster.put_pod(service("large", 10, node="c"))
    for name in "ca":
        assert shared.why_not_drainable(snapshot, name).why is Why.NOWHERE_TO_GO
