import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from policies.cycle import Cycle
from policies.model.actions import Evict, Hold, PowerOff, PowerOn, Resize, Wait
from policies.model.envelope import Curtailment, NodePower, Precedence
from policies.model.node import NodeState
from policies.model.pod import Control, ResizeRefusal
from policies.model.reasons import Why
from policies.model.snapshot import Peak, Readings
from policies.policy import Policy
from policies.power.ledger import Ledger
from policies.scheduling.queue import by_arrival
from policies.scheduling.scores import fullest
from tests.policies.sites import GIB, HOUR, PROFILE, job, node, service, site


class Limited:
    def __init__(self, *pods, **site_fields):
        self.snapshot = site(
            [replace(p, node=p.node or "n0", started_at=0) for p in pods], **site_fields
        )
        self.restart()

    def restart(self):
        self.cycle = Cycle(Policy(by_arrival, fullest, keeps_envelope=True))

    def at(self, limit, after=1.0, **fields):
        envelope = replace(self.snapshot.envelope, grid_limit_watts=limit)
        now = self.snapshot.now + after
        self.snapshot = replace(self.snapshot, now=now, envelope=envelope, **fields)
        self.transaction = self.cycle.reconcile(self.snapshot)
        assert self.transaction.error is None
        return self.transaction.actions

    def limit(self, key):
        return self.snapshot.cluster.pods[key].cpu_limit


def test_only_as_much_is_cut_as_holds_the_envelope():
    world = Limited(job("a", 8, min_cpu=1), job("b", 4, min_cpu=1))
    assert world.at(220) == []
    assert [action.pod for action in world.at(200)] == ["a"]
    assert world.limit("a") == pytest.approx(5.8, abs=0.01)  # 22 W off, to 99% of 200 W
    assert world.transaction.over_envelope is None
    assert world.at(200) == []


def test_slack_goes_first_then_a_due_date_then_a_service():
    pods = (
        job("slack", 4, min_cpu=1),
        job("tight", 4, due=1, min_cpu=1),
        service("web", 4, min_cpu=1),
    )
    world = Limited(*pods)
    cut = [{action.pod for action in world.at(limit)} for limit in (200, 170, 140)]
    assert cut == [{"slack"}, {"slack", "tight"}, {"tight", "web"}]


def test_of_two_services_the_cheaper_is_throttled():
    dear = service("dear", 4, min_cpu=1, memory_bytes=32 * 2**30)
    world = Limited(dear, service("plain", 4, min_cpu=1))
    assert [action.pod for action in world.at(170)] == ["plain"]


def test_the_status_names_what_prevents_compliance():
    world = Limited(job("a", 8, min_cpu=2), service("db", 4))
    world.at(120)
    assert world.limit("a") == 2
    assert world.transaction.over_envelope == (
        "40 W over the 120 W allowed: 4 CPU in 1 pod that may be neither resized nor paused; "
        "2 CPU in 1 pod at or below min-cpu; 100 W idle with 1 node on"
    )


@pytest.mark.parametrize("limit", [400, math.inf])
@pytest.mark.parametrize("restarted", [False, True])
def test_a_throttle_is_lifted_in_the_cycle_that_power_returns(limit, restarted):
    world = Limited(job("a", 8, min_cpu=1))
    world.at(130)
    if restarted:
        world.restart()
    assert world.at(limit) == [Resize("a", 8, math.inf, "its CPU is restored")]


def test_returning_power_goes_to_the_service_before_the_job():
    world = Limited(job("a", 4, min_cpu=1), service("web", 4, min_cpu=1))
    world.at(120)
    assert [action.pod for action in world.at(155)] == ["web"]
    assert world.limit("web") == math.inf


def test_capped_use_is_not_mistaken_for_spare_power():
    world = Limited(job("a", 8, min_cpu=1), job("b", 8, min_cpu=1))
    world.at(120)
    world.snapshot.cluster.record_use({"a": 1, "b": 1})  # and the metrics stay there for a while
    for _ in range(50):
        world.at(200)
    assert 9 < min(world.limit("a"), 8) + min(world.limit("b"), 8) + 0.5 <= 10.5


def test_a_lagging_meter_does_not_cause_a_second_cut():
    world = Limited(job("a", 8, min_cpu=1))
    stale = Readings(node_watts={"n0": 190})  # 10 W above the model
    assert len(world.at(160, readings=stale)) == 1
    assert [world.at(160) for _ in range(30)] == [[]] * 30
    assert world.limit("a") == pytest.approx(4.84, abs=0.01)


def test_a_meter_that_stays_high_is_believed():
    world = Limited(job("a", 8, min_cpu=1))
    world.at(160, readings=Readings(node_watts={"n0": 170}))
    before = world.limit("a")
    for _ in range(70):
        world.at(160)
    assert world.limit("a") < before


def test_flickering_supply_causes_few_resizes():
    world = Limited(job("a", 8, min_cpu=1))
    resizes = sum(len(world.at(limit)) for limit in [130, 200] * 100)
    assert resizes == 3


def test_an_empty_node_goes_off_before_anything_is_throttled():
    world = Limited(job("a", 8, min_cpu=1), nodes=3)
    assert [type(action) for action in world.at(300)] == [PowerOff]


def test_a_node_that_must_stay_on_is_named():
    world = Limited(service("db", 4), nodes=2, node_power=NodePower(min_on=2))
    assert world.at(200) == []
    assert (
        "n1 is empty but stays on, as nodePower.minOn keeps 2 on" in world.transaction.over_envelope
    )


def test_a_job_is_paused_rather_than_a_service_throttled_and_only_once():
    pods = job("a", 8, interruptible=True), job("b", 2, min_cpu=1), service("web", 4, min_cpu=1)
    world = Limited(*pods)
    assert [(type(action), action.pod) for action in world.at(180)] == [(Evict, "a")]
    assert "until paused jobs and empty nodes have stopped" in world.transaction.over_envelope
    assert world.at(180) == []


def test_a_due_date_that_takes_precedence_keeps_its_cpu():
    tight = job("a", 8, due=1, min_cpu=1, interruptible=True)
    world = Limited(tight, precedence=Precedence.DUE_DATE)
    assert world.at(130) == []
    assert "whose due date takes precedence" in world.transaction.over_envelope


def test_where_due_dates_take_precedence_a_throttle_ends_with_the_slack_whatever_the_supply():
    world = Limited(job("a", 8, due=2, min_cpu=1), precedence=Precedence.DUE_DATE)
    world.at(111)
    assert world.limit("a") == 1
    world.at(111, after=1.1 * HOUR)
    assert world.limit("a") == math.inf
    assert [world.at(111, after=60) for _ in range(40)] == [[]] * 40


def test_a_floor_that_is_raised_above_a_throttle_holds_whatever_the_supply():
    world = Limited(service("web", 8, min_cpu=1))
    world.at(105)
    cluster = world.snapshot.cluster
    cluster.put_pod(replace(cluster.pods["web"], min_cpu=4))
    world.at(105)
    assert (cluster.pods["web"].cpu_request, world.limit("web")) == (4, 4)


def test_a_job_that_runs_out_of_slack_takes_power_from_one_that_has_it():
    world = Limited(job("soon", 8, due=2, min_cpu=1))
    world.at(111)
    world.snapshot.cluster.put_pod(job("later", 8, min_cpu=1, node="n0"))
    world.snapshot.cluster.put_pod(replace(world.snapshot.cluster.pods["later"], started_at=HOUR))
    world.at(195, after=1.1 * HOUR)
    assert world.limit("soon") == math.inf
    assert world.limit("later") < 1.5


def test_a_guaranteed_pod_is_restored_only_as_far_as_its_node_has_room():
    world = Limited(job("a", 8, min_cpu=1, guaranteed=True, declared_limit=8))
    world.at(110)
    world.snapshot.cluster.put_pod(service("newcomer", 12, node="n0"))
    world.at(1000)
    assert (world.snapshot.cluster.pods["a"].cpu_request, world.limit("a")) == (4, 4)
    world.snapshot.cluster.remove_pod("newcomer")
    world.at(1000)
    assert world.limit("a") == 8


def test_a_request_that_an_autoscaler_reads_is_the_floor():
    world = Limited(service("web", 2, min_cpu=0.5, keeps_request=True))
    world.snapshot.cluster.record_use({"web": 6})
    world.at(100)
    assert (world.limit("web"), world.transaction.refused) == (2, [])


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 2**32))
def test_the_draw_is_inside_or_everything_is_at_its_floor_and_then_it_rests(seed):
    random = np.random.default_rng(seed)
    pods = []
    for i in range(8):
        cpu = float(random.integers(1, 5))
        fields = {"min_cpu": random.choice([None, cpu / 4, cpu]), "node": f"n{i % 2}"}
        if random.random() < 0.3:
            fields |= {"guaranteed": True, "declared_limit": cpu}
        due = random.uniform(0.5, 5)
        pods.append(
            job(f"p{i}", cpu, due=due, **fields) if i > 2 else service(f"p{i}", cpu, **fields)
        )
    world = Limited(*pods, nodes=2)
    floor = 200 + 10 * sum(pod.min_cpu or pod.cpu for pod in pods)
    for limit in random.uniform(220, 480, 6):
        world.at(limit)
        assert world.transaction.refused == []
        drawn = Ledger(world.snapshot).drawn_watts
        assert drawn <= max(limit, floor + 8 * 0.2) + 1e-6
        assert (world.transaction.over_envelope is None) == (
            Ledger(world.snapshot).drawn_watts <= limit
        )
        assert all(world.limit(pod.key) >= (pod.min_cpu or pod.cpu) for pod in pods)
        world.at(limit)
        assert world.at(limit) == []


@pytest.mark.parametrize("limit", [150, math.inf])
def test_a_pod_that_withdraws_its_consent_gets_its_cpu_back_whatever_the_power(limit):
    world = Limited(job("a", 10, min_cpu=1, declared_limit=10))
    world.at(150)
    assert world.limit("a") < 5
    cluster = world.snapshot.cluster
    cluster.put_pod(replace(cluster.pods["a"], min_cpu=None))
    world.at(limit)
    assert (cluster.pods["a"].cpu_request, world.limit("a")) == (10, 10)


def unconfirm(world, key, in_force=math.inf):
    cluster = world.snapshot.cluster
    cluster.put_pod(replace(cluster.pods[key], limit_in_force=in_force))


def test_a_cut_that_is_not_confirmed_frees_nothing_and_soon_another_pod_is_cut():
    world = Limited(job("a", 8, min_cpu=1), job("b", 6, min_cpu=1))
    assert [action.pod for action in world.at(200)] == ["a"]
    unconfirm(world, "a")
    assert Ledger(world.snapshot).drawn_watts == 240
    assert [world.at(200) for _ in range(5)] == [[]] * 5
    assert [action.pod for action in world.at(200)] == ["b"]
    assert Ledger(world.snapshot).drawn_watts == pytest.approx(198, abs=0.1)
    assert [world.at(200) for _ in range(90)] == [[]] * 90


def test_a_pod_whose_cut_is_stuck_is_named_or_else_paused():
    for interruptible in (False, True):
        world = Limited(job("a", 8, min_cpu=1, interruptible=interruptible))
        world.at(150)
        unconfirm(world, "a")
        actions = [type(action) for _ in range(7) for action in world.at(150)]
        assert actions == [Evict] * interruptible
        assert interruptible or "kubelet has not carried out" in world.transaction.over_envelope


def test_a_job_that_is_slow_to_stop_is_throttled_around_and_no_other_is_paused_for_it():
    pausable = [job(key, 4, interruptible=True) for key in "ab"]
    world = Limited(*pausable, service("web", 4, min_cpu=1))
    assert [type(action) for action in world.at(200)] == [Evict]
    later = [action for _ in range(20) for action in world.at(200)]
    assert [(type(action), action.pod) for action in later] == [(Resize, "web")]
    world.snapshot.cluster.remove_pod("a")
    world.at(200)
    assert world.limit("web") == math.inf


def test_a_refused_size_is_not_asked_for_again_and_the_status_names_the_refusal():
    refusal = ResizeRefusal(Why.RESIZE_REFUSED(error="too small"), least=2)
    world = Limited(job("a", 8, min_cpu=1, refusal=refusal))
    world.at(110)
    assert world.limit("a") == 2
    assert "2 CPU in 1 pod whose resize was refused (too small)" in world.transaction.over_envelope


def test_a_limit_is_raised_only_as_far_as_the_cluster_lets_it():
    refusal = ResizeRefusal(Why.RESIZE_REFUSED(error="too large"), most=5)
    world = Limited(job("a", 8, min_cpu=1, refusal=refusal))
    world.at(120)
    world.at(1000)
    assert world.limit("a") == 5
    assert world.at(1000) == []


def test_a_curtailment_is_shed_for_ahead_of_its_start_and_load_returns_in_steps():
    world = Limited(job("a", 16, min_cpu=1), curtailments=(Curtailment(100, 1300, 150, "dr"),))
    assert world.at(math.inf, after=32) == []
    [throttle] = world.at(math.inf)  # 60 s to stop pods, 5 s to shut down, and two cycles
    assert "for the curtailment dr" in throttle.reason
    assert world.limit("a") == pytest.approx(4.85, abs=0.01)
    ledger = Ledger(world.snapshot)
    assert (ledger.allowed_watts, ledger.entitled_watts) == (150, math.inf)
    assert world.at(math.inf, after=1266) == []
    allowed = []
    for after in (1, 100, 100, 100, 100, 100):
        world.at(math.inf, after)
        allowed.append(Ledger(world.snapshot).allowed_watts)
        assert Ledger(world.snapshot).modelled_watts <= allowed[-1]
    assert allowed == pytest.approx(np.linspace(150, 260, 7)[1:])
    assert 12 < world.limit("a") < 16
    world.at(math.inf, after=100)
    assert world.limit("a") == math.inf


def test_after_a_curtailment_the_steps_end_at_the_months_peak():
    world = Limited(job("a", 16, min_cpu=1), curtailments=(Curtailment(0, 1200, 150),))
    world.at(math.inf, after=1799, peak=Peak(210))
    assert Ledger(world.snapshot).allowed_watts == 210


def test_run_now_passes_the_grid_limit_but_not_a_curtailment():
    hurried = job("a", 8, interruptible=True, run_now=True)
    assert Limited(hurried).at(150) == []
    world = Limited(hurried, curtailments=(Curtailment(0, 600, 150),))
    assert [type(each) for each in world.at(math.inf)] == [Evict]
    world.snapshot.cluster.put_pod(hurried)
    [hold] = world.cycle.place(world.snapshot).actions
    assert hold.cause is Wait.ENVELOPE


def test_a_curtailment_evicts_jobs_below_its_priority_last_and_within_their_budgets():
    def evicted(limit, below=5):
        pods = (
            job("old", 2, work_seconds=600),
            job("new", 2),
            job("important", 2, priority=5),
            job("budgeted", 1, budgets=("pdb",)),
            job("no-retries", 1, retried=False),
            job("not-ours", 1, control=Control.NONE),
            job("pinned", 1, pinned=Why.LOCAL_STORAGE()),
            service("web", 4, min_cpu=1),
            service("db", 1),
        )
        world = Limited(*pods, curtailments=(Curtailment(0, 600, limit, "dr", below),))
        return [each.pod for each in world.at(math.inf) if isinstance(each, Evict)]

    assert evicted(225) == []  # throttling the service is enough
    assert evicted(205) == ["new"]
    assert evicted(100) == ["new", "old"]
    assert evicted(100, below=None) == []


@pytest.mark.parametrize(("below", "evicted"), [(None, ["old"]), (2, ["new", "old", "big"])])
def test_a_curtailment_evicts_for_its_own_limit_and_not_for_one_that_overlaps(below, evicted):
    pods = job("old", 4, work_seconds=600), job("new", 4, priority=1), job("big", 4, priority=1)
    windows = Curtailment(0, 600, 190, "mild", 5), Curtailment(0, 600, 100, "deep", below)
    world = Limited(*pods, curtailments=windows)
    assert {each.pod for each in world.at(math.inf) if isinstance(each, Evict)} == set(evicted)


@pytest.mark.parametrize(("start", "watts", "woken"), [(180, 200, 0), (200, 200, 1), (180, 300, 1)])
def test_no_node_is_woken_whose_boot_would_break_a_curtailment(start, watts, woken):
    nodes = [node("n0"), node("off", state=NodeState.OFF, needed=Why.OFF_TOO_LONG())]
    world = Limited(service("web", 1), nodes=nodes, curtailments=(Curtailment(start, 900, watts),))
    assert sum(isinstance(each, PowerOn) for each in world.at(math.inf)) == woken


def test_on_a_stale_view_no_pause_is_counted_on_and_others_are_throttled_instead():
    world = Limited(job("a", 8, interruptible=True), service("web", 4, min_cpu=1))
    assert [(type(each), each.pod) for each in world.at(200, stale=True)] == [(Resize, "web")]


def test_a_node_that_a_waiting_pod_needs_is_not_counted_on_to_go_off():
    world = Limited(job("a", 16, min_cpu=1), nodes=2)
    world.snapshot.cluster.put_pod(service("web", 4, control=Control.NONE))
    assert [type(action) for action in world.at(300)] == [Resize]
    assert Ledger(world.snapshot).drawn_watts <= 300


def test_pods_that_linger_on_a_node_that_is_off_free_no_power_by_going():
    lingering = service("agent", 8, node="off", daemon=True, terminating=True)
    nodes = [node("n0"), node("off", state=NodeState.OFF)]
    world = Limited(job("a", 8, interruptible=True), lingering, nodes=nodes)
    assert [type(action) for action in world.at(120)] == [Evict]


def test_a_long_grace_period_does_not_hold_the_site_over_its_limit():
    world = Limited(job("a", 8, interruptible=True), job("b", 8, interruptible=True))
    assert [len(world.at(200, after=seconds)) for seconds in (1, 30, 20)] == [1, 0, 1]


def test_the_watts_of_a_lift_are_not_given_to_a_new_job_while_the_metrics_lag():
    world = Limited(job("a", 8, min_cpu=1, resized_limit=2, resized_request=2))
    world.snapshot.cluster.record_use({"a": 2})
    world.snapshot.cluster.put_pod(job("new", 6))
    world.at(185)
    assert world.limit("a") == math.inf
    (hold,) = world.cycle.place(replace(world.snapshot, now=2)).actions
    assert hold.cause is Wait.ENVELOPE


def test_a_node_is_woken_for_an_urgent_job_only_once_the_cut_for_it_is_confirmed():
    small = replace(PROFILE, watts=(50, 210), boot_watts=50)
    nodes = [node("n0"), node("n1", state=NodeState.OFF, profile=small)]
    world = Limited(job("donor", 16, min_cpu=1), nodes=nodes)
    world.cycle = Cycle(replace(world.cycle.policy, preempts=lambda pod, snapshot: True))
    held = Hold("urgent", math.inf, Wait.ENVELOPE, Why.NO_POWER())
    world.snapshot.cluster.put_pod(job("urgent", 4, due=1.1, hold=held, memory_bytes=64 * GIB))
    assert [type(action) for action in world.at(265)] == [Resize]
    cut_to = world.limit("donor")
    unconfirm(world, "donor")
    assert world.at(265) == []
    unconfirm(world, "donor", None)
    assert [type(action) for action in world.at(265)] == [PowerOn]
    assert world.at(265) == [] and world.limit("donor") == cut_to
