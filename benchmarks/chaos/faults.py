"""Each fault is a generator: it breaks something, yields what it did, and then mends it."""

import contextlib
import signal
import time

import urllib3

from benchmarks.chaos.errands import ERRANDS
from benchmarks.chaos.observer.facts import ADMINS_CORDON, AGENT_DOWN
from benchmarks.chaos.stage import GRID_WATTS, NODES, SPELL_SECONDS, SUN_WATTS
from benchmarks.chaos.tenants import TENANTS_FAULTS
from simulator.local.admin import Refused
from simulator.local.kubelets.kubelet import FAULT_ANNOTATION
from tests.support.manifests import timestamp
from tests.support.waiting import eventually

HOUR = 3600
SWITCHED = [name for name in NODES if name != "control"]
ELECTION_SECONDS = 240


def kill_leader(stage, random):
    _leader(stage).kill()
    yield "with SIGKILL"


def freeze_leader(stage, random):
    process = _leader(stage).child.process
    process.send_signal(signal.SIGSTOP)
    yield "with SIGSTOP"
    process.send_signal(signal.SIGCONT)


def restart_api_server(stage, random):
    """Operators are let back in once the observer watches again, so that it misses no action."""
    stage.proxy.refusing = True
    stage.control_plane.apiserver.kill()
    stage.control_plane.start_apiserver()
    stage.history.catch_up(rounds=1)
    stage.proxy.refusing = False
    yield "after SIGKILL"


def compact_etcd(stage, random):
    revision = stage.cluster.request("GET", "/api/v1/namespaces")["metadata"]["resourceVersion"]
    url = f"{stage.control_plane.etcd_url}/v3/kv/compaction"
    reply = urllib3.request("POST", url, json={"revision": revision}, timeout=120)
    assert reply.status == 200 or b"compacted" in reply.data, reply.data
    stage.proxy.cut()
    yield f"to revision {revision}, and cut every connection"


def stall_watches(stage, random):
    stage.proxy.stalled = random.choice(["/", "/pods", "/nodes", "/poddisruptionbudgets"])
    yield f"under {stage.proxy.stalled}"
    stage.proxy.stalled = None


def hang_bmcs(stage, random):
    yield from _bmc_fault(stage, random, "hang")


def fail_bmcs(stage, random):
    yield from _bmc_fault(
        stage, random, random.choice(["deny", "error", "unsure", "ignore", "deaf"])
    )


def slow_bmcs(stage, random):
    """The slowest carry out an order after the operator has given up waiting for it."""
    seconds, nodes = random.choice([1, 4, 12]), random.sample(SWITCHED, 5)
    stage.rack.delays = dict.fromkeys(nodes, seconds)
    yield f"by {seconds} s: {', '.join(nodes)}"
    stage.rack.delays = {}


def refuse_resizes(stage, random):
    """The kubelets defer them, fail at them, or do not support them."""
    fault = random.choice(["resize", "resize-error", "resize-unsupported"])
    if fault == "resize":
        _set_faults(stage, SWITCHED, fault)
        yield "by deferring them"
        _set_faults(stage, SWITCHED, None)
        return
    pods = [each["metadata"] for each in stage.cluster.list("Pod")]
    pods = [each for each in pods if each["name"].startswith(("api-", "elastic-", "shop-"))]
    _set_pod_faults(stage, pods, fault)
    yield f"of {len(pods)} pods, by {fault}"
    _set_pod_faults(stage, pods, None)


def fail_boots(stage, random):
    nodes = random.sample(SWITCHED, 5)
    _set_faults(stage, nodes, "boot")
    yield f"of {', '.join(nodes)}"
    _set_faults(stage, nodes, None)


def hold_agents_down(stage, random):
    """A controller taints the nodes that are off, and is slow to lift that when they are back."""
    tainted = []
    for node in stage.cluster.list("Node"):
        if '"off"' in _record(node):
            with contextlib.suppress(Refused):  # it has been woken or deleted
                _set_agent_taint(stage, node, True)
                tainted.append(node["metadata"]["name"])
    yield f"on {', '.join(tainted) or 'no node'}"

    def mend():
        for node in stage.cluster.list("Node"):
            if node["metadata"]["name"] in tainted:
                _set_agent_taint(stage, node, False)
                tainted.remove(node["metadata"]["name"])
        return True

    eventually(mend)


def delete_node(stage, random):
    """One that is draining, stopping or booting, if there is one."""
    order = random.sample(SWITCHED, len(SWITCHED))
    busy = {
        node["metadata"]["name"]
        for node in stage.cluster.list("Node")
        if any(f'"{step}"' in _record(node) for step in ("draining", "stopping", "booting"))
    }
    name = min(order, key=lambda name: name not in busy)
    stage.delete_node(name)
    yield f"{name}{' in mid-action' if name in busy else ''}"
    stage.add_node(name)


def cordon_by_hand(stage, random):
    order = random.sample(SWITCHED, len(SWITCHED))
    nodes = {node["metadata"]["name"]: node for node in stage.cluster.list("Node")}
    free = [
        name for name in order if name in nodes and not nodes[name]["spec"].get("unschedulable")
    ]
    name = free[0] if free else "control"
    with contextlib.suppress(Refused):  # Wattshed cordoned it first
        _cordon(stage, name, True, resourceVersion=nodes[name]["metadata"]["resourceVersion"])
    yield name
    with contextlib.suppress(Refused):  # it has been deleted
        if ADMINS_CORDON in stage.cluster.node(name)["metadata"].get("annotations", {}):
            _cordon(stage, name, None)


def delete_envelope(stage, random):
    stage.cluster.delete("PowerEnvelope", "site")
    stage.envelope_deleted = True
    yield "site"
    stage.envelope_deleted = False
    stage.apply_envelope()


def step_clock(stage, random):
    offset = random.choice([-1, 1]) * random.choice([30, HOUR, 25 * HOUR])
    stage.replicas.set_clock(offset)
    yield f"by {offset:+} s"
    stage.replicas.set_clock(0)


def bad_forecast(stage, random):
    now = int(time.time())
    forecasts = {
        "that has expired": [(now - 2 * HOUR, SUN_WATTS), (now - HOUR, SUN_WATTS)],
        "that contradicts itself": [(now, 0), (now, SUN_WATTS), (now + HOUR, 0)],
        "with one time twice": [(now, 0), (now, 0)],
        "of nothing for a year": [(now - 60, 0), (now + 8760 * HOUR, 0)],
        "of a gigawatt from the year 9000": [(221_845_392_000, 1e9), (221_845_395_600, 1e9)],
        "that flickers each second": [(now + at, at % 2 * SUN_WATTS) for at in range(3000)],
    }
    which = random.choice(list(forecasts))
    stage.set_forecast(forecasts[which])
    yield which
    stage.set_forecast(None)


def lose_supply(stage, random):
    """With no warning. The lower limit cannot be kept, which the status has to admit."""
    now, stage.grid_watts = int(time.time()), random.choice([150, 550])
    stage.set_forecast([(now - HOUR, 0), (now + HOUR, 0)])
    yield f"but for {stage.grid_watts} W"
    stage.grid_watts = GRID_WATTS
    stage.set_forecast(None)


def curtail(stage, random):
    """It spans a whole spell of cloud. Under the lowest limit, not even the idle nodes fit."""
    notice, watts = random.choice([0, 10]), random.choice([150, 550, 650])
    start = int(time.time()) + notice
    times = {"from": timestamp(start), "until": timestamp(start + 3 * SPELL_SECONDS)}
    stage.curtailments.append({"name": f"window-{start}", "limitWatts": watts, **times})
    stage.apply_envelope()
    yield f"to {watts} W, at {notice} s notice"


def bad_telemetry(stage, random):
    values = ["NaN", "+Inf", "-5", "1e300", "0", "59000", "many"]
    replies = ["hang", (500, b"", {}), (200, b"<html>", {}), (200, b'{"status":"success"}', {})]
    stage.meters.nonsense = random.choice([*values, *replies])
    yield repr(stage.meters.nonsense)
    stage.meters.nonsense = None


FAULTS = (
    kill_leader,
    freeze_leader,
    restart_api_server,
    compact_etcd,
    stall_watches,
    hang_bmcs,
    fail_bmcs,
    slow_bmcs,
    refuse_resizes,
    fail_boots,
    hold_agents_down,
    delete_node,
    cordon_by_hand,
    delete_envelope,
    step_clock,
    bad_forecast,
    lose_supply,
    curtail,
    bad_telemetry,
    *ERRANDS,
    *TENANTS_FAULTS,
)


def _leader(stage):
    def leader():
        stage.replicas.replenish()
        return stage.replicas.leader()

    return eventually(leader, ELECTION_SECONDS)


def _bmc_fault(stage, random, fault):
    nodes = random.sample(SWITCHED, 5)
    stage.rack.faults |= dict.fromkeys(nodes, fault)
    yield f"{fault}: {', '.join(nodes)}"
    for node in nodes:
        stage.rack.faults.pop(node, None)


def _set_faults(stage, nodes, fault):
    for node in nodes:
        with contextlib.suppress(Refused):  # it has been deleted
            stage.cluster.set_fault(node, fault)


def _set_pod_faults(stage, pods, fault):
    patch = {"metadata": {"annotations": {FAULT_ANNOTATION: fault}}}
    for pod in pods:
        with contextlib.suppress(Refused):  # it has gone
            stage.cluster.patch("Pod", pod["name"], patch, pod["namespace"])


def _set_agent_taint(stage, node, down):
    taints = [each for each in node["spec"].get("taints", ()) if each["key"] != AGENT_DOWN]
    taints += [{"key": AGENT_DOWN, "effect": "NoSchedule"}] if down else []
    version = {"resourceVersion": node["metadata"]["resourceVersion"]}
    patch = {"metadata": version, "spec": {"taints": taints}}
    stage.cluster.patch("Node", node["metadata"]["name"], patch)


def _record(node):
    return node["metadata"].get("annotations", {}).get("wattshed.dev/power", "")


def _cordon(stage, name, cordoned, **metadata):
    metadata["annotations"] = {ADMINS_CORDON: cordoned and "true"}
    stage.cluster.patch("Node", name, {"metadata": metadata, "spec": {"unschedulable": cordoned}})
