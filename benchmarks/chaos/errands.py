"""What admins and their tools do to a cluster whose nodes sleep. Each is played as a fault."""

import contextlib
import json
import time

from benchmarks.chaos.observer.facts import REBOOT_LOCK, WAKE
from benchmarks.chaos.stage import NODES
from benchmarks.chaos.workload import EVERYWHERE
from simulator.local.admin import Refused


def roll_daemon_set(stage, random):
    version = f"{random.getrandbits(32):x}"
    template = {"metadata": {"labels": {"version": version}}}
    stage.cluster.patch("DaemonSet", EVERYWHERE, {"spec": {"template": template}})
    yield f"to version {version}"


def wake_in_batches(stage, random):
    """As `wattshed wake --for 2s --batch 2` does, which would refuse while no operator leads."""
    nodes = random.sample(list(NODES), 4)
    request = json.dumps({"seconds": 2, "batch": 2, "askedAt": time.time()})
    for node in nodes:
        with contextlib.suppress(Refused):  # it has been deleted
            stage.cluster.annotate_node(node, WAKE, request)
    yield ", ".join(nodes)


def pass_reboot_lock(stage, random):
    """The holder keeps it until the next round, so it has to be on when this one has settled."""
    node = random.choice(list(NODES))
    annotations = {REBOOT_LOCK: json.dumps({"nodeID": node})}
    stage.cluster.patch("DaemonSet", EVERYWHERE, {"metadata": {"annotations": annotations}})
    yield f"to {node}"


def delete_profile(stage, random):
    profile = stage.cluster.get("NodePowerProfile", "server")
    stage.cluster.delete("NodePowerProfile", "server")
    yield "server"
    stage.cluster.add(profile | {"metadata": {"name": "server"}})


ERRANDS = (roll_daemon_set, wake_in_batches, pass_reboot_lock, delete_profile)
