"""The last release's operator leaves work in every state, and today's carries on with it."""

import base64
import time

import pytest

from controller.api.accounts import MONTH_LABEL
from controller.cache.pod.notes import GATE, GATED_CONDITION
from controller.cache.quantities import quantity
from policies.estimate.learned import Learned
from simulator.local.kubelets.fleet import Fleet
from tests.support import manifests
from tests.support.cluster import OPERATOR_NAMESPACE, condition
from tests.support.waiting import consistently, eventually

GATED = {"schedulerName": "default-scheduler", "schedulingGates": [{"name": GATE}]}
CONSENTING = {"class": "batch", "duration": "1h", "min-cpu": "1"}
FLEXIBLE = {"class": "batch", "due": "3h", "duration": "5m"}
JOBS = 12


def supply(watts):
    now = time.time()
    return {"forecast": manifests.forecast([(now - 60, watts), (now + 7200, watts)])}


def cpu_limit(cluster, pod):
    return quantity(cluster.pod(pod)["spec"]["containers"][0]["resources"]["limits"]["cpu"])


def states(kubelets):
    return sorted(machine.state for machine in kubelets.machines.values())


def teach(cluster, operator):
    """Run two waves of jobs, since a job is scored by what was known when it started."""
    spec = {"completions": JOBS, "parallelism": JOBS // 2}
    overestimated = {"wattshed": {"duration": "1h"}, "truth": {"duration": "2s"}}
    cluster.add(manifests.job("report", cpu="100m", job_spec=spec, **overestimated))
    eventually(lambda: operator.metric("wattshed_batch_jobs_total") == JOBS)
    return eventually(lambda: operator.metric("wattshed_model_declared_error", model="run_time"))


@pytest.mark.needs_kubernetes(33, "in-place resize")
def test_nodes_off_jobs_held_pods_throttled_and_models_saved_are_taken_over(
    released, start_cluster, start_operator
):
    cluster = start_cluster(install=False)
    cluster.install(released)
    cluster.control_plane.start_scheduler()
    with Fleet(cluster.kubeconfig) as kubelets:
        cluster.add(manifests.node("a"), manifests.node("b"), manifests.profile())
        off_grid = {"grid": {"limitWatts": 0}, "nodePower": {"idleAfter": "1s"}}
        cluster.add(manifests.envelope(renewable=supply(900), **off_grid))
        old = start_operator(on=cluster, env={"PYTHONPATH": str(released)})
        assert "wattshed_internal_errors_total" not in old.get("/metrics")  # it is the old one
        error = teach(cluster, old)
        cluster.add(manifests.pod("render", 4, limits={"cpu": "4"}, wattshed=CONSENTING, **GATED))
        eventually(lambda: cluster.phase("render") == "Running")
        eventually(lambda: states(kubelets) == ["off", "on"])

        # The off node draws 5 W, the other 100 W when idle, and a core 25 W: two cores are left.
        cluster.patch("PowerEnvelope", "site", {"spec": {"renewable": supply(155)}})
        eventually(lambda: cpu_limit(cluster, "render") <= 2)
        cluster.add(manifests.job("held", wattshed=FLEXIBLE))
        cluster.add(manifests.pod("gated", wattshed=FLEXIBLE, **GATED))
        held = eventually(lambda: cluster.job_pods("held"))[0]["metadata"]["name"]
        eventually(lambda: condition(cluster.pod(held), "PodScheduled")["status"] == "False")
        eventually(lambda: condition(cluster.pod("gated"), GATED_CONDITION)["status"] == "False")
        old.stop()
        saved = cluster.get("ConfigMap", "wattshed-learned", OPERATOR_NAMESPACE)["binaryData"]
        assert Learned.restored(base64.b64decode(saved["models"])).losses == []

        cluster.install()
        new = start_operator(on=cluster)
        eventually(lambda: new.metric("wattshed_nodes", state="off") == 1)
        eventually(lambda: new.metric("wattshed_throttled_pods") == 1)
        eventually(lambda: new.metric("wattshed_waiting_pods") == 2)
        remembered = new.metric("wattshed_model_declared_error", model="run_time")
        assert remembered == pytest.approx(error, rel=0.1)
        consistently(lambda: kubelets.watts_at(time.time()) <= 155.5, 3)
        assert states(kubelets) == ["off", "on"]
        assert not (cluster.node_of(held) or cluster.node_of("gated"))

        cluster.patch("PowerEnvelope", "site", {"spec": {"renewable": supply(900)}})
        eventually(lambda: cpu_limit(cluster, "render") == 4)
        eventually(lambda: cluster.phase(held) == cluster.phase("gated") == "Running")
        assert states(kubelets) == ["on", "on"]
        eventually(lambda: cluster.list("ConfigMap", OPERATOR_NAMESPACE, MONTH_LABEL))
        assert "Traceback" not in new.log()
