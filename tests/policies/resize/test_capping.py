"""Power caps. A node draws 100 W and a core 10 W, so a full node loses 16 W in each step."""

import math
import random
from dataclasses import replace

import numpy as np
import pytest

from policies.cycle import FALLBACK, Cycle
from policies.estimate.lateness import LateJobs
from policies.framework.transaction import Transaction
from policies.model.actions import Bind, Evict, PowerOff, Resize, SetCap
from policies.model.envelope import Curtailment, Precedence, Thermal
from policies.model.heat import Heat
from policies.model.node import Cap, NodeState
from policies.model.reasons import Why
from policies.policy import Policy
from policies.power.ledger import Ledger
from policies.power.slowing import note_slowed_pods
from policies.resize.capping import HOLD_SECONDS
from policies.scheduling.queue import by_arrival
from policies.scheduling.scores import fullest
from tests.policies.sites import HOUR, job, node, service, site

LATER = HOLD_SECONDS + 1


class Rack:
    """One node for each pod or tuple of pods. Its BMCs confirm at once, unless `slow`."""

    def __init__(self, *by_node, cap=Cap(120), slow=False, **fields):  # noqa: B008
        nodes = [node(f"n{row}", cap=cap) for row in range(len(by_node))]
        pods = [
            replace(pod, node=f"n{row}", started_at=0)
            for row, here in enumerate(by_node)
            for pod in (here if isinstance(here, tuple) else (here,))
        ]
        self.snapshot, self.slow = site(pods, nodes, **fields), slow
        self.cluster = self.snapshot.cluster
        self.cycle = Cycle(
            Policy(
                by_arrival,
                fullest,
                keeps_envelope=True,
                preempts=lambda pod, _: pod.key == "urgent",
            )
        )

    def at(self, limit, after=1.0, **fields):
        envelope = replace(self.snapshot.envelope, grid_limit_watts=limit)
        now = self.snapshot.now + after
        self.snapshot = replace(self.snapshot, now=now, envelope=envelope, **fields)
        placed = self.cycle.place(self.snapshot)
        self.transaction = self.cycle.reconcile(self.snapshot)
        assert (placed.error, self.transaction.error) == (None, None)
        if not self.slow:
            self.confirm()
        return placed.actions + self.transaction.actions

    def confirm(self):
        for each in list(self.cluster.capped.values()):
            self.set(each.name, in_force=each.cap.watts)
        note_slowed_pods(self.cluster, self.snapshot.now)

    def set(self, name, **fields):
        each = self.cluster.node(name)
        self.cluster.put_node(replace(each, cap=replace(each.cap, **fields)))

    @property
    def caps(self):
        return [each.cap.watts for each in self.cluster.nodes]

    @property
    def watts(self):
        return Ledger(self.snapshot).modelled_watts


def kinds(actions):
    return [type(each) for each in actions]


def test_slack_is_capped_first_then_a_due_date_then_a_service_and_back_in_reverse():
    rack = Rack(service("web", 16), job("tight", 16, due=1), job("slack", 16))
    down = []
    for limit in (720, 600, 480):
        rack.at(limit)
        down.append(rack.caps)
    assert down == [[math.inf, math.inf, 180], [math.inf, 196, 132], [196, 132, 132]]
    up = []
    for limit in (540, 670, 800):
        rack.at(limit, after=LATER)
        up.append(rack.caps)
    assert up == [[math.inf, 132, 132], [math.inf, math.inf, 132], [math.inf] * 3]


def test_a_cap_comes_after_what_pods_consented_to_and_is_lifted_before_it():
    rack = Rack(service("web", 16, min_cpu=8), job("rigid", 16))
    assert kinds(rack.at(460)) == [Resize]
    assert kinds(rack.at(400)) == [Resize, SetCap]
    assert rack.cluster.pods["web"].cpu_limit == 8
    assert kinds(rack.at(450, after=LATER)) == [SetCap]
    assert kinds(rack.at(600, after=LATER)) == [Resize]


def test_caps_are_spread_over_the_steep_ends_of_the_curves():
    rack = Rack(job("a", 16), job("b", 16))
    for each in rack.cluster.nodes:
        rack.cluster.put_node(replace(each, profile=replace(each.profile, watts=(100, 150, 350))))
    rack.at(550)
    assert rack.caps == [270, 270]  # two steps of 40 W each, and not four on one node


def test_no_cap_is_under_the_least_and_the_status_says_so():
    rack = Rack(job("a", 16), job("b", 16), cap=Cap(200))
    rack.set("n1", refusal=Why.CANNOT_CAP(error="no licence"))
    assert rack.at(300) == [
        SetCap(
            "n0", 200, "it is capped at 200 W to keep the site within 300 W; no due date is at risk"
        )
    ]
    assert rack.at(300) == []
    assert rack.transaction.over_envelope.endswith(
        "1 node capped as far as allowed; 1 node that cannot be capped, such as n1"
    )
    transaction = Transaction(rack.snapshot)
    assert not transaction.propose(SetCap("n0", 199, Why.URGENT_WORK()))
    assert not transaction.propose(SetCap("n1", 220, Why.URGENT_WORK()))


def test_a_cap_counts_once_it_is_confirmed_and_a_refusal_moves_on_to_the_next_node():
    rack = Rack(job("slack", 16), service("web", 16), slow=True)
    assert [each.node for each in rack.at(480)] == ["n0"]
    assert (rack.at(480), rack.watts, rack.transaction.over_envelope) == ([], 520, None)
    rack.set("n0", watts=math.inf, refusal=Why.CANNOT_CAP(error="it ignores the cap"))
    assert [each.node for each in rack.at(480)] == ["n1"]
    rack.confirm()
    assert rack.watts == 260 + 212


def test_an_admins_own_cap_is_counted_and_is_not_asked_for_again():
    rack = Rack(job("a", 16), cap=Cap(120, own_watts=200))
    assert (rack.at(210), rack.watts) == ([], 200)
    assert [each.watts for each in rack.at(190)] == [180]
    rack.at(210, after=LATER)
    assert (rack.caps, rack.watts) == ([math.inf], 200)


@pytest.mark.parametrize("seed", range(4))
def test_under_a_gusty_supply_the_limit_holds_with_few_writes(seed):
    draw = random.Random(seed)
    rack = Rack(job("a", 16, hours=5), job("b", 12, hours=5), service("web", 8))
    raised_at = {}
    for _ in range(360):
        before, limit = rack.caps, 520 + draw.uniform(-60, 60)
        for action in rack.at(limit, after=10):
            if action.watts > before[int(action.node[1])]:
                raised_at.setdefault(action.node, []).append(rack.snapshot.now)
        assert rack.watts <= limit
    assert raised_at
    assert all(np.diff(times).min(initial=HOUR) >= HOLD_SECONDS for times in raised_at.values())


def test_freed_power_goes_to_a_capped_node_before_a_new_job():
    rack = Rack(job("a", 16), job("b", 8))
    rack.at(380)
    rack.cluster.put_pod(job("new", 2))
    assert Bind not in kinds(rack.at(440))
    assert Bind in kinds(rack.at(470))


def test_a_job_that_is_out_of_slack_starts_on_power_from_a_cap():
    rack = Rack(job("slack", 16), service("web", 4), slow=True)
    rack.cluster.put_pod(job("urgent", 8, due=1.1))
    assert kinds(rack.at(410))[1:] == [SetCap]
    assert rack.at(410) == []  # not before the BMC has confirmed
    rack.confirm()
    assert kinds(rack.at(410)) == [Bind]
    assert rack.watts <= 410


def test_a_capped_job_does_less_work_and_gets_its_power_back_when_its_slack_is_spent():
    rack = Rack(job("first", 16, hours=4, due=5.5))
    rack.at(183, after=0)
    assert rack.caps == [180]
    assert rack.cluster.pods["first"].work_done(2 * HOUR) == pytest.approx(HOUR)
    rack.cluster.put_node(node("n1", cap=Cap(120)))
    rack.cluster.put_pod(job("patient", 16, node="n1", due=48))
    rack.at(450, after=2.5 * HOUR)
    rack.at(450)
    assert rack.caps == [math.inf, 180]


def test_a_job_that_a_cap_will_make_late_is_flagged_or_freed_by_precedence():
    for precedence, caps in ((Precedence.LIMIT, [180]), (Precedence.DUE_DATE, [math.inf])):
        rack = Rack(job("a", 16, due=1.5), precedence=precedence)
        rack.at(183, after=0)
        assert rack.caps == [180]
        rack.at(183, after=0.96 * HOUR)
        assert rack.caps == caps
        late = LateJobs()(rack.snapshot)
        assert ("the power cap of n0 leaves it 50% of its speed" in late.get("a", "")) == (
            precedence is Precedence.LIMIT
        )


def test_an_empty_node_goes_off_although_caps_hold_the_limit_and_loses_its_cap():
    rack = Rack(job("a", 16), job("b", 16))
    rack.at(300)
    rack.cluster.remove_pod("b")
    assert kinds(rack.at(300)) == [PowerOff]
    rack.cluster.put_node(replace(rack.cluster.node("n1"), state=NodeState.OFF))
    assert rack.at(300) == [SetCap("n1", math.inf, "its cap is lifted, as it is not running")]


def test_a_policy_that_keeps_no_limit_lifts_every_cap():
    rack = Rack(job("a", 16))
    rack.at(200)
    rack.cycle = Cycle(FALLBACK)
    rack.at(200, after=LATER)
    assert rack.caps == [math.inf]


def test_a_curtailment_caps_a_minute_ahead_and_evicts_only_for_the_rest():
    def curtailed(watts):
        window = Curtailment(600, 3600, watts, "dr", evict_below_priority=1)
        rack = Rack((job("a", 8), job("b", 8)), cap=Cap(200), curtailments=(window,), slow=True)
        assert rack.at(math.inf, after=500) == []
        return kinds(rack.at(math.inf, after=40))

    assert curtailed(210) == [SetCap]
    assert curtailed(190) == [SetCap, Evict]


def test_a_hot_node_is_capped_for_what_its_pods_cannot_give_until_it_has_cooled():
    def reading(celsius):  # it settles at 30 °C and a quarter of a degree for each watt
        one = np.ones(1)
        return Heat(["n0"], celsius * one, 20 * one, 260 * one, np.array([[30.0], [65.0], [0.0]]))

    pods = job("meek", 4, min_cpu=2), job("rigid", 12)
    rack = Rack(pods, thermal=Thermal(max_celsius=82))
    assert kinds(rack.at(math.inf, heat=reading(95))) == [Resize, SetCap]
    assert 195 <= rack.caps[0] <= 200  # which gives 80 °C
    assert rack.at(math.inf, after=60, heat=reading(90)) == []
    assert rack.at(1000, after=LATER, heat=reading(79.5)) == []
    assert Ledger(rack.snapshot).withheld_watts == 0  # so that nothing else gives way for it
    rack.cluster.remove_pod("rigid")
    rack.at(1000, heat=reading(60))
    assert rack.caps == [math.inf]
