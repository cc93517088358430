import time

import pytest
from typer.testing import CliRunner

from simulator.scenario.reader import read_scenario
from tests.support import manifests
from tests.support.waiting import eventually
from tests.support.website import Website, exporter_config
from wattshed.cli import app

GPU = "nvidia.com/gpu"


def cpu_counter(pod, cores):
    """Half an hour of cAdvisor's counter."""
    series = f'container_cpu_usage_seconds_total{{namespace="default",pod="{pod}",container="a"}}'
    now = int(time.time())
    samples = (((2000 - ago) * cores, (now - ago) * 1000) for ago in range(1800, -1, -10))
    return "".join(f"{series} {value} {at}\n" for value, at in samples)


def test_a_live_cluster_becomes_nodes_services_with_their_use_and_finished_jobs(
    cluster, kubelets, start_prometheus, tmp_path
):
    control_plane = [{"key": "node-role.kubernetes.io/control-plane", "effect": "NoSchedule"}]
    nightly = {"nodeName": "b", "wattshed": {"due": "1h"}, "truth": {"duration": "1s"}}
    cluster.add(
        manifests.profile(watts=(90, 210)),
        manifests.node("a", extended={GPU: "2"}),
        manifests.node("b", extended={GPU: "2"}),
        manifests.node("head", taints=control_plane),
        manifests.pod("web", cpu="2", nodeName="a", wattshed={"min-cpu": "500m"}),
        manifests.pod("homeless"),
        manifests.job("nightly", cpu="3", **nightly),
    )
    eventually(lambda: cluster.job_pods("nightly")[0]["status"]["phase"] == "Succeeded")
    with Website(cpu_counter("web", 0.25)) as exporter:
        server = start_prometheus(config=exporter_config(exporter))
        eventually(lambda: server.query("container_cpu_usage_seconds_total"))
        flags = ["--kubeconfig", cluster.kubeconfig, "--prometheus", server.url, "--span", "20m"]
        arguments = map(str, ["import", "cluster", "--out", tmp_path, *flags])
        said = CliRunner().invoke(app, list(arguments), catch_exceptions=False).stdout

    scenario = read_scenario(tmp_path)
    (group,), (service,), (job,) = scenario.nodes, scenario.services, scenario.jobs
    assert (group.count, group.cpu, group.extended) == (2, 4, {GPU: 2})
    assert group.profile.watts == (90, 210)
    assert (service.name, service.cpu, service.min_cpu) == ("default/web", 2, 0.5)
    assert float(scenario.usage.cores[len(scenario.usage.cores) // 2, 0]) == pytest.approx(0.25)
    assert (job.cpu, job.due_s - job.submit_s) == (3, pytest.approx(3600, abs=30))
    assert "1 for control-plane nodes" in said
    assert "1 for services that are pending" in said
