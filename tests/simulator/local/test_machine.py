import math

import numpy as np
import pytest

from policies.model.node import NodeState, PowerProfile
from simulator.local.kubelets import workload
from simulator.local.kubelets.machine import Machine, Run
from tests.support import manifests

PROFILE = PowerProfile((100, 200), 5, 30, 150, 10, 80)


def machine_running(*pods):
    machine = Machine(0.0, NodeState.ON)
    machine.profile, machine.allocatable = PROFILE, {"cpu": 4}
    for pod in pods:
        spec = pod["spec"]
        program, limit = workload.read_workload(pod), workload.cpu_limit(spec)
        machine.running.append(Run("a", "n", program, 0.0, spec, workload.requests(spec), limit))
    runs = list(machine.running)
    machine.settle()
    return machine, runs


def joules(machine, start, end):
    return pytest.approx(machine.mean_watts(np.array([start, end]))[0] * (end - start))


def batch(cpu, **more):
    return manifests.pod("a", cpu, restartPolicy="Never", **more)


def test_the_meter_follows_a_power_cycle():
    machine, _ = machine_running()
    for time, switched_on in ((100, False), (200, True)):
        machine.advance(time)
        machine.switched_on = switched_on
        machine.settle()
    machine.advance(300)

    assert joules(machine, 0, 300) == 100 * 100 + 10 * 80 + 90 * 5 + 30 * 150 + 70 * 100


def test_a_limit_slows_only_the_phase_that_wants_more():
    phases = "[{duration: 10s, cpu: 1}, {duration: 10s, cpu: 4}]"
    machine, (run,) = machine_running(batch(1, limits={"cpu": "2"}, wattshed={"phases": phases}))
    machine.advance(100)

    assert run.ended_at == 10 + 20
    assert joules(machine, 0, 100) == 10 * 125 + 20 * 150 + 70 * 100


def test_an_overloaded_node_shares_its_cores_by_requests():
    hungry = {"duration": "1h", "cpu": 4}
    _, runs = machine_running(batch(1, truth=hungry), batch(2, truth=hungry), batch("250m"))

    assert [run.cores for run in runs] == pytest.approx([1.25, 2.5, 0.25])


def test_a_malformed_annotation_does_not_stop_the_pod_from_running():
    assert workload.read_workload(batch(1, wattshed={"duration": "soon"})).seconds == math.inf


def test_requests_count_sidecars_init_containers_and_overhead():
    def container(cpu, **more):
        return {"resources": {"requests": {"cpu": cpu}}, **more}

    spec = {
        "initContainers": [container("1", restartPolicy="Always"), container("3")],
        "containers": [container("2")],
        "overhead": {"cpu": "500m"},
    }
    assert workload.requests(spec) == {"cpu": 4.5, "pods": 1}
