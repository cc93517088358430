"""Placing waits for nothing. The operator runs in this process, so that its slow work can hang."""

import asyncio
import math
import os
import time
from dataclasses import replace

import pytest

from controller.cache.selectors import REQUIRED
from controller.kube.client import connect
from controller.operator.replica import Options, Replica
from policies.estimate.jobs.model import JobModel
from policies.estimate.learned import Learned
from policies.model.plan import Plan
from policies.presets import PRESETS
from tests.support import manifests
from tests.support.cluster import OPERATOR_NAMESPACE, condition
from tests.support.waiting import eventually, eventually_async

FLEXIBLE = {"class": "batch", "due": "1h", "duration": "5m"}


class Hang:
    """Stands in for slow work: it blocks until it is let go, and then fails."""

    def __init__(self, folder):
        self.entered, self.let_go = folder / "entered", folder / "let go"

    def __call__(self, *_):
        self.entered.touch()
        eventually(self.let_go.exists, 300)
        raise ArithmeticError("the solver gave up")


@pytest.fixture
def hang(tmp_path):
    return Hang(tmp_path)


@pytest.fixture
async def run_operator(cluster):
    sunrise = time.time() + 600
    night = [(sunrise - 900, 0), (sunrise, 900), (sunrise + 900, 900)]
    cluster.add(manifests.node("a"), manifests.profile(), manifests.envelope(points=night))
    options = Options(cluster.kubeconfig, None, OPERATOR_NAMESPACE, "", None, False, 15, 0)
    running = []
    async with connect(cluster.kubeconfig) as api:
        yield lambda: running.append(asyncio.create_task(Replica(api, options).run()))
        running[0].cancel()
        await asyncio.wait(running)


def change_adaptive(monkeypatch, **parts):
    preset = PRESETS["adaptive"]
    changed = replace(preset, build=lambda: replace(preset.build(), **parts))
    monkeypatch.setitem(PRESETS, "adaptive", changed)


def health(cluster):
    return condition(cluster.get("PowerEnvelope", "site"), "PolicyHealthy")


async def test_a_solve_that_hangs_and_then_fails_delays_no_pod_that_must_start(
    cluster, run_operator, hang, monkeypatch, caplog
):
    change_adaptive(monkeypatch, planner=hang)
    cluster.add(manifests.pod("flexible", wattshed=FLEXIBLE))
    run_operator()
    await eventually_async(hang.entered.exists)

    cluster.add(manifests.pod("web"), manifests.pod("pressing", wattshed=FLEXIBLE | {"due": "5m"}))
    await eventually_async(lambda: cluster.node_of("web") and cluster.node_of("pressing"), 20)

    hang.let_go.touch()
    await eventually_async(lambda: cluster.node_of("flexible"))
    await eventually_async(lambda: health(cluster)["reason"] == "PolicyFailed")
    # The error's text may name a tenant's pod, so it is logged and kept out of the status.
    assert "plan raised ArithmeticError;" in health(cluster)["message"]
    assert "the solver gave up" in caplog.text


async def test_held_jobs_that_are_released_together_go_by_priority_across_a_review(
    cluster, run_operator, monkeypatch
):
    monkeypatch.setattr("controller.scheduler.reviews.PODS_AT_ONCE", 1)
    urgent = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "value": 10}
    cluster.add(urgent | {"metadata": {"name": "urgent"}})
    held = {"class": "batch", "not-before": manifests.timestamp(time.time() + 5)}
    names = [f"plain-{number}" for number in range(20)]
    cluster.add(*(manifests.pod(name, cpu=3, wattshed=held) for name in names))
    cluster.add(manifests.pod("first", cpu=3, wattshed=held, priorityClassName="urgent"))
    run_operator()
    bound = await eventually_async(lambda: list(filter(cluster.node_of, [*names, "first"])))
    assert bound == ["first"]


async def test_a_job_that_was_parked_for_a_plan_starts_once_none_is_coming(
    cluster, run_operator, monkeypatch
):
    """On a large cluster, where nothing would be reviewed for minutes without news."""
    monkeypatch.setattr("controller.background.IDLE_REST", 1e9)
    monkeypatch.setattr("controller.scheduler.sites.planning.LEAST_REST_SECONDS", 6)
    empty = {"planner": lambda snapshot: Plan(snapshot.now, math.inf), "outdated": lambda _: False}
    change_adaptive(monkeypatch, **empty)
    run_operator()
    await eventually_async(lambda: health(cluster))
    cluster.add(manifests.pod("flexible", wattshed=FLEXIBLE))
    await eventually_async(lambda: cluster.node_of("flexible"))


async def test_observe_mode_plans_in_another_process_too(
    cluster, run_operator, monkeypatch, tmp_path
):
    def planner(snapshot):
        (tmp_path / f"{os.getpid()}.pid").touch()
        return Plan(snapshot.now, math.inf)

    change_adaptive(monkeypatch, planner=planner)
    cluster.patch("PowerEnvelope", "site", {"spec": {"mode": "Observe"}})
    run_operator()
    await eventually_async(lambda: cluster.get("PowerEnvelope", "site")["status"]["observation"])
    planned_in = {int(each.stem) for each in tmp_path.glob("*.pid")}
    assert planned_in and os.getpid() not in planned_in


async def test_a_job_stops_waiting_for_a_solve_that_never_ends(
    cluster, run_operator, hang, monkeypatch
):
    change_adaptive(monkeypatch, planner=hang)
    monkeypatch.setattr("controller.scheduler.sites.planning.PATIENCE_SECONDS", 1)
    cluster.add(manifests.pod("flexible", wattshed=FLEXIBLE))
    run_operator()
    await eventually_async(lambda: cluster.node_of("flexible"))
    await eventually_async(lambda: health(cluster)["reason"] == "PlanOverdue")


async def test_pods_are_placed_while_a_model_is_trained(cluster, run_operator, hang, monkeypatch):
    monkeypatch.setattr(JobModel, "training_due", True)
    monkeypatch.setattr(JobModel, "train", hang)
    run_operator()
    await eventually_async(hang.entered.exists)
    cluster.add(manifests.pod("web"))
    await eventually_async(lambda: cluster.node_of("web"))
    hang.let_go.touch()


async def test_pods_are_placed_when_the_policy_cannot_choose_a_node(
    cluster, run_operator, monkeypatch
):
    change_adaptive(monkeypatch, score=lambda pod, snapshot: 1 / 0)
    cluster.add(manifests.pod("web"))
    run_operator()
    await eventually_async(lambda: cluster.node_of("web"))
    await eventually_async(lambda: "place raised ZeroDivisionError" in health(cluster)["message"])


async def test_a_crowd_is_bound_in_batches_and_by_priority_across_them(
    cluster, run_operator, monkeypatch
):
    monkeypatch.setattr("controller.scheduler.loop.BATCH_BINDINGS", 2)
    urgent = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "value": 10}
    cluster.add(urgent | {"metadata": {"name": "urgent"}})
    cluster.add(*(manifests.pod(f"a-{number}", "500m") for number in range(5)))
    cluster.add(*(manifests.pod(f"b-{n}", "500m", priorityClassName="urgent") for n in range(5)))
    run_operator()

    def bound():
        pods = cluster.list("Pod", "default")
        return sorted(pod["metadata"]["name"][0] for pod in pods if "nodeName" in pod["spec"])

    await eventually_async(lambda: bound() == [*"aaabbbbb"])


async def test_pods_are_placed_when_a_model_fails_on_what_it_observes(
    cluster, run_operator, monkeypatch, caplog
):
    monkeypatch.setattr(Learned, "observe", lambda learned, snapshot: 1 / 0)
    run_operator()
    await eventually_async(lambda: "step learn (site) failed" in caplog.text)
    cluster.add(manifests.pod("web"))
    await eventually_async(lambda: cluster.node_of("web"))


@pytest.mark.parametrize(
    "broken",
    [
        "controller.scheduler.feeds.Feeds.tick",
        "controller.operator.watches.Watches.expire",
        "controller.scheduler.sites.routing.Router.reconsider",
        "controller.status.reporters.Reporters.tick",
        "controller.nodepower.control.PowerControl.run",
        "controller.kube.events.Events._write",
    ],
)
async def test_pods_are_placed_while_a_loop_raises_in_every_turn(
    cluster, run_operator, monkeypatch, caplog, broken
):
    monkeypatch.setattr(broken, lambda *_: 1 / 0)
    cluster.add(manifests.pod("first"))
    run_operator()
    await eventually_async(lambda: "failed: division by zero" in caplog.text)
    cluster.add(manifests.pod("web"))
    await eventually_async(lambda: cluster.node_of("web"))


def ready(cluster):
    return condition(cluster.get("PowerEnvelope", "site"), "Ready")


async def test_the_status_follows_a_forecast_into_the_year_9999_and_admits_its_own_failure(
    cluster, run_operator, monkeypatch
):
    far = [*manifests.forecast([(time.time(), 0)]), {"time": "9999-12-31T00:00:00Z", "watts": 9}]
    cluster.patch("PowerEnvelope", "site", {"spec": {"renewable": {"forecast": far}}})
    cluster.add(manifests.pod("flexible", wattshed=FLEXIBLE))
    run_operator()
    await eventually_async(
        lambda: cluster.node_of("flexible") and ready(cluster)["status"] == "True"
    )
    assert "9999" in condition(cluster.get("PowerEnvelope", "site"), "ForecastReady")["message"]
    assert health(cluster)["status"] == "True"

    with monkeypatch.context() as bug:
        bug.setattr("controller.status.accounts.Accounts.record", lambda *_: 1 / 0)
        await eventually_async(lambda: ready(cluster)["reason"] == "ReportFailed")
        assert health(cluster)["status"] == "Unknown"
    await eventually_async(lambda: ready(cluster)["status"] == "True")


async def test_a_pod_with_5000_affinity_terms_is_told_so_and_holds_up_no_other(
    cluster, run_operator
):
    selectors = ({"matchLabels": {f"k{number}": "v"}} for number in range(5000))
    terms = [{"topologyKey": "zone", "labelSelector": each} for each in selectors]
    cluster.add(manifests.pod("huge", affinity={"podAffinity": {REQUIRED: terms}}))
    cluster.add(manifests.pod("web"))
    run_operator()

    def told():
        return {event["reason"]: event["message"] for event in cluster.events("huge")}

    await eventually_async(lambda: cluster.node_of("web"))
    await eventually_async(lambda: "5,000 pod affinity terms" in told()["TooLarge"])
    await eventually_async(lambda: "use the scheduling gate" in told()["FailedScheduling"])


async def test_a_binding_that_is_lost_to_a_bug_gives_its_room_back_and_is_made_again(
    cluster, run_operator, monkeypatch, caplog
):
    cluster.add(manifests.pod("web", cpu=4))
    with monkeypatch.context() as bug:
        bug.setattr("controller.cache.pod_cache.PodCache.assume", lambda *_: 1 / 0)
        run_operator()
        await eventually_async(lambda: "step dispatch failed" in caplog.text)
    await eventually_async(lambda: cluster.node_of("web"))
