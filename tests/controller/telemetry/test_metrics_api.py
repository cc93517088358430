"""The real API server serves metrics.k8s.io here from a CRD of the same shape."""

import asyncio
import time

import pytest

from controller.api.telemetry import TelemetrySpec
from controller.kube.client import connect
from controller.kube.times import timestamp
from controller.telemetry.polling import Telemetry
from tests.support.waiting import eventually_async

POD_METRICS = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {
        "name": "pods.metrics.k8s.io",
        "annotations": {"api-approved.kubernetes.io": "unapproved, for a test"},
    },
    "spec": {
        "group": "metrics.k8s.io",
        "scope": "Namespaced",
        "names": {"plural": "pods", "kind": "PodMetrics"},
        "versions": [
            {
                "name": "v1beta1",
                "served": True,
                "storage": True,
                "schema": {
                    "openAPIV3Schema": {
                        "type": "object",
                        "x-kubernetes-preserve-unknown-fields": True,
                    }
                },
            }
        ],
    },
}
PODS = "/apis/metrics.k8s.io/v1beta1/namespaces/default/pods"


def usage(name, *cpus, age=0):
    return {
        "apiVersion": "metrics.k8s.io/v1beta1",
        "kind": "PodMetrics",
        "metadata": {"name": name},
        "timestamp": timestamp(time.time() - age),
        "containers": [{"usage": {"cpu": cpu}} for cpu in cpus],
    }


async def test_pod_use_is_read_once_the_api_is_installed(start_cluster):
    cluster = start_cluster()
    as_operator = cluster.control_plane.kubeconfig_for("operator", cluster.operator_token())
    async with (
        connect(cluster.kubeconfig) as admin,
        connect(as_operator) as api,
        Telemetry(api, None, lambda envelope: ()) as telemetry,
    ):

        async def is_absent_and_no_fault():
            (health,) = await telemetry.check("site", TelemetrySpec())
            return (health.ok, health.message) == (True, "not installed")

        await eventually_async(is_absent_and_no_fault)

        await admin.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", POD_METRICS)
        await eventually_async(lambda: admin.find(PODS))
        for pod in (
            usage("web", "250000000n", "50m"),
            usage("idle", "0"),
            usage("old", "1", age=600),
            usage("garbled", "1", "lots"),
            usage("starting"),
        ):
            await admin.create(PODS, pod)

        telemetry.configure({"site": TelemetrySpec()})
        use = await eventually_async(telemetry.pod_cpu)
        assert use == pytest.approx({"default/web": 0.3, "default/idle": 0})
        telemetry.configure({"site": TelemetrySpec(metrics_api=False)})
        assert telemetry.pod_cpu() == {}


async def test_an_envelope_that_is_read_after_closing_starts_no_polling(cluster):
    async with connect(cluster.kubeconfig) as api:
        async with Telemetry(api, None, lambda envelope: ()) as telemetry:
            before = asyncio.all_tasks()
        telemetry.configure({"site": TelemetrySpec()})
        assert asyncio.all_tasks() <= before
