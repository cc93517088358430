"""The BMCs and meters of a run's machines."""

import json
import math
import threading
from bisect import bisect
from collections import defaultdict

from urllib3.exceptions import HTTPError

from benchmarks.chaos.observer.facts import CAP, POWER
from simulator.local.admin import Refused
from tests.support.bmcs import REFUSALS, Pdu, ScriptedServer

CHASSIS = "/redfish/v1/Chassis"


class Rack(Pdu):
    """BMCs that go on working while the API server, through which they reach a machine, is down.

    Each has a Redfish power limit, on whose writes `faults` act as they do on orders.
    """

    def __init__(self, cluster):
        super().__init__(cluster)
        self.caps = {}
        self.delays = {}  # by node, the seconds that each request takes
        self.before = lambda method, node: self.closing.wait(self.delays.get(node, 0))
        self._turns = defaultdict(threading.Lock)

    def switch(self, node, power):
        self.power[node] = power
        self._tell(node, POWER, self.power)

    def _answer(self, method, path, body):
        if path.startswith(CHASSIS):
            return self._answer_for_chassis(method, path, body)
        reply = super()._answer(method, path, body)
        chassis = {"@odata.id": f"{CHASSIS}/{path.rpartition('/')[2]}"}
        return reply if isinstance(reply, tuple) else reply | {"Links": {"Chassis": [chassis]}}

    def _answer_for_chassis(self, method, path, body):
        node = path.split("/")[4]
        self.before(method, node)
        fault = self.faults.get(node)
        if fault == "hang":
            self.closing.wait()
        if method == "GET":
            limit = {"LimitInWatts": self.caps[node] and int(self.caps[node])}
            power = {"@odata.id": f"{CHASSIS}/{node}/Power"}
            return {"Power": power, "PowerControl": [{"PowerLimit": limit}]}
        if fault in (None, "unsure"):
            watts = body["PowerControl"][0]["PowerLimit"]["LimitInWatts"]
            self.caps[node] = watts and f"{watts:.0f}"
            self._tell(node, CAP, self.caps)
        return REFUSALS.get(fault, 204), b"", {}

    def _tell(self, node, annotation, values):
        """The latest value, in case another order has overtaken this one."""
        with self._turns[node]:
            while not self.closing.is_set():
                try:
                    self._cluster.annotate_node(node, annotation, values[node])
                    return
                except (Refused, HTTPError) as error:
                    if getattr(error, "status", None) == 404:
                        return
                    self.closing.wait(0.2)


class Meters(ScriptedServer):
    """Answers Prometheus queries with an empty result, or with `nonsense`."""

    def __init__(self, nodes):
        self.nonsense, self._nodes = None, nodes
        super().__init__(self._answer)

    def _answer(self, method, path, body):
        nonsense = self.nonsense
        if nonsense == "hang":
            self.closing.wait()
        if isinstance(nonsense, tuple):
            return nonsense
        labels = [{"node": node} for node in self._nodes] if "node_watts" in path else [{}]
        result = [{"metric": each, "value": [0, nonsense]} for each in labels if nonsense]
        document = {"status": "success", "data": {"resultType": "vector", "result": result}}
        return 200, json.dumps(document).encode(), {}


class TrueDraw:
    """What the simulated machines drew, each until its node was deleted."""

    def __init__(self, machines):
        self._machines = machines

    def watts_at(self, at):
        return sum(machine.watts_at(at) for machine, until in self._machines.items() if at < until)

    def watts_around(self, at, seconds):
        """The sums of the least and of the most that each machine drew that close to a time."""
        least = most = 0.0
        for machine, until in self._machines.items():
            if at - seconds < until:
                first, last = (
                    bisect(machine.draw, (at + by, math.inf)) for by in (-seconds, seconds)
                )
                watts = [each for _, each in machine.draw[max(first - 1, 0) : last]]
                watts += [0.0] * (first == 0 or at + seconds >= until)
                least, most = least + min(watts), most + max(watts)
        return least, most
