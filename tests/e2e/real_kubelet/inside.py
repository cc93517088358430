"""The test itself. test_real_kubelet.py runs it through isolate.sh."""

from tests.e2e.real_kubelet import node
from tests.support import manifests
from tests.support.waiting import eventually

IDLE_WATTS, WATTS_PER_CORE = 100, 1000
BUSY = {"image": node.IMAGE, "command": ["/busybox", "sh", "-c", "while :; do :; done"]}


def test_a_busy_container_slows_when_the_envelope_shrinks_and_recovers(
    cluster, processes, operator
):
    def allow(cores):
        watts = IDLE_WATTS + cores * WATTS_PER_CORE
        cluster.apply(manifests.envelope(grid={"limitWatts": watts}))

    def measured(label, low, high):
        def in_range():
            cores = node.measure_cores(cluster.pod("busy"))
            assert low < cores < high
            return cores

        print(f"{label}: {eventually(in_range):.3f} cores")

    node.start_node(cluster, processes)
    node_cores = int(cluster.node(node.NAME)["status"]["allocatable"]["cpu"])
    curve = (IDLE_WATTS, IDLE_WATTS + node_cores * WATTS_PER_CORE)
    cluster.add(manifests.profile(watts=curve, driver=None))
    allow(1)
    # So small that the container gets all of it even on a crowded machine.
    pod = manifests.pod(
        "busy", "150m", limits={"cpu": "150m"}, wattshed={"min-cpu": "20m"}, hostNetwork=True
    )
    pod["spec"]["containers"][0] |= BUSY
    cluster.add(pod)
    eventually(lambda: cluster.phase("busy") == "Running")
    container = cluster.pod("busy")["status"]["containerStatuses"][0]["containerID"]
    measured("with power to spare", 0.13, 0.17)

    allow(0.05)
    measured("with power for 0.05 cores", 0.035, 0.055)

    allow(1)
    measured("with power back", 0.13, 0.17)
    assert cluster.pod("busy")["status"]["containerStatuses"][0]["containerID"] == container
