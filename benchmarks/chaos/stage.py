"""All that a run starts, and so all that its faults can touch."""

import contextlib
import math
import time
from collections import Counter, deque

from benchmarks.chaos.hardware import Meters, Rack, TrueDraw
from benchmarks.chaos.observer.facts import CAP, LEAST_CAP_WATTS, OWN_CAP, STORAGE
from benchmarks.chaos.observer.history import History
from benchmarks.chaos.proxy import Proxy
from benchmarks.chaos.replicas import Replicas
from simulator.local.control_plane import ControlPlane
from simulator.local.credentials import write_kubeconfig
from simulator.local.kubelets.fleet import Fleet
from tests.support import manifests
from tests.support.cluster import Cluster
from tests.support.commands import Commands
from tests.support.power import secret

# Two schedulers can take the same room, which is neither's fault. So each has a pool of its own.
NODES = {
    "control": "main",
    **{f"node-{number}": "main" for number in range(1, 9)},
    **{f"gated-{number}": "gated" for number in (1, 2, 3)},
}
OWN_CAPS = {"node-7": "180", "node-8": "160"}  # the admin's, in watts
TIMEOUTS = {"drain": "20s", "shutdown": "6s", "boot": "6s", "backOff": "1s", "leaveOn": "5s"}
NODE_POWER = {"idleAfter": "1s", "maxDrainingPercent": 25, "maxCyclesPerDay": 1000, "maxBooting": 3}
SUN_WATTS, GRID_WATTS, SPELL_SECONDS = 5000, 700, 15
DAY = 86_400


class Stage:
    """Use as a context manager."""

    def __init__(self, replicas, lease_seconds):
        self.policy, self.cloudy = "adaptive", True
        self.grid_watts, self.envelope_deleted = GRID_WATTS, False
        self.curtailments = deque(maxlen=3)
        self.began, self._points = time.time(), None
        self._retired = {}  # each machine of a deleted node, and when that was
        self._count, self._lease_seconds = replicas, lease_seconds

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            self._start(stack.enter_context)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def add_node(self, name):
        labels = {"pool": NODES[name]}
        if name == "control":
            labels["node-role.kubernetes.io/control-plane"] = ""
        if name == "node-8":
            labels[STORAGE] = "true"
        own = OWN_CAPS.get(name)
        self.rack.power[name], self.rack.caps[name] = "on", own
        annotations = {CAP: own, OWN_CAP: own} if own else None
        self.cluster.add(manifests.node(name, labels=labels, annotations=annotations))

    def delete_node(self, name):
        machine = self._fleet.machines[name]
        self.cluster.delete("Node", name)
        self._retired[machine] = time.time()

    def true_draw(self):
        present = dict.fromkeys(list(self._fleet.machines.values()), math.inf)
        return TrueDraw(present | self._retired)

    def set_forecast(self, points):
        self._points = points
        self.apply_envelope()

    def apply_envelope(self):
        """By default sun and cloud take turns, and the grid alone cannot carry the load."""
        if self.envelope_deleted:
            return
        if (points := self._points) is None:
            first = int(time.time() // SPELL_SECONDS) - 1
            points = [
                (spell * SPELL_SECONDS, 0 if self.cloudy and spell % 2 else SUN_WATTS)
                for spell in range(first, first + 240)
            ]
        queries = {"renewableWatts": {"query": "sun"}, "nodeWatts": {"query": "node_watts"}}
        prices = [{"time": manifests.timestamp(self.began + at), "perKWh": 1} for at in (0, DAY)]
        grid = {"limitWatts": self.grid_watts, "price": {"forecast": prices}}
        envelope = manifests.envelope(
            points=points,
            policy=self.policy,
            grid=grid | {"curtailments": list(self.curtailments)},
            nodePower=NODE_POWER,
            telemetry={"prometheus": {"url": self.meters.url, "interval": "2s", **queries}},
        )
        self.cluster.apply(envelope)

    def reasons_to_wait(self):
        unbound = (pod for pod in self.cluster.list("Pod") if "nodeName" not in pod["spec"])
        conditions = (each for pod in unbound for each in pod["status"].get("conditions", ()))
        return Counter(each.get("message") for each in conditions if each["status"] == "False")

    def report(self):
        """`wattshed report`, also of the days to which the operators' clock may have been set."""
        first, last = (manifests.timestamp(time.time() + days * DAY)[:10] for days in (-3, 3))
        return Commands(self.control_plane.kubeconfig).json(
            "report", "--from", first, "--until", last
        )

    def save_logs(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        for number, replica in enumerate(self.replicas.started):
            (folder / f"operator-{number}.log").write_text(replica.log())
        truth, seconds = self.true_draw(), range(int(self.began), int(time.time()))
        (folder / "watts.log").write_text(
            "".join(f"{at} {truth.watts_at(at):.0f}\n" for at in seconds)
        )
        (folder / "history.log").write_text("\n".join(map(str, self.history.changes())))

    def _start(self, enter):
        plane = self.control_plane = enter(ControlPlane())
        cluster = self.cluster = Cluster(plane.kubeconfig, plane)
        cluster.install()
        plane.start_scheduler()
        self._fleet = enter(Fleet(plane.kubeconfig))
        self.history = enter(History(plane.server, plane.certificate, plane.token))
        self.rack, self.meters = enter(Rack(cluster)), enter(Meters(NODES))
        self.proxy = enter(Proxy(plane.server, plane.certificate))
        driver = self.rack.redfish_driver(NODES, forceOff=True, requestTimeout="10s")
        cluster.add(secret("bmc", username="chaos", password="chaos"))
        consent = {"minWatts": LEAST_CAP_WATTS}
        cluster.add(manifests.profile(driver=driver, timeouts=TIMEOUTS, powerCap=consent))
        for name in NODES:
            self.add_node(name)
        self.apply_envelope()
        kubeconfig = plane.folder / "operator.kubeconfig"
        write_kubeconfig(kubeconfig, self.proxy.url, plane.certificate, cluster.operator_token())
        self.replicas = Replicas(cluster, kubeconfig, self._count, self._lease_seconds)
