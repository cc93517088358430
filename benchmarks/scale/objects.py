"""The seeded nodes, pods and envelope that every run uses."""

import math
import random
import time

from tests.support import manifests

HOUR = 3600
ZONES = 5
REPLICAS = 10
NODE_CORES = (32, 64)
POD_SIZES = (("100m", "128Mi"), ("250m", "512Mi"), ("500m", "1Gi"), ("1", "2Gi"), ("2", "4Gi"))
ZONE, HOST = "topology.kubernetes.io/zone", "kubernetes.io/hostname"
RESERVED = {"key": "reserved", "value": "true", "effect": "NoSchedule"}


def node_name(number):
    return f"node-{number:04}"


def node(number):
    """One in twenty is tainted, and one in three has no SSD."""
    cores = NODE_CORES[number % 2]
    labels = {ZONE: f"zone-{number % ZONES}", "disk": "ssd" if number % 3 else "hdd"}
    taints = [RESERVED] if number % 20 == 19 else []
    return manifests.node(node_name(number), cores, f"{4 * cores}Gi", labels=labels, taints=taints)


def service(number, scheduler, with_rules=False):
    """Replicas come in tens. With rules, every third ten spreads over zones and avoids itself."""
    group = number // REPLICAS
    chance, app = random.Random(group), f"app-{group:05}"
    spec = {"schedulerName": scheduler}
    if chance.random() < 0.2:
        spec["nodeSelector"] = {"disk": "ssd"}
    if chance.random() < 0.1:
        spec["tolerations"] = [RESERVED]
    if with_rules and group % 3 == 0:
        own = {"labelSelector": {"matchLabels": {"app": app}}}
        spread = {"topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
        apart = {"requiredDuringSchedulingIgnoredDuringExecution": [own | {"topologyKey": HOST}]}
        spec |= {
            "topologySpreadConstraints": [own | spread],
            "affinity": {"podAntiAffinity": apart},
        }
    name = f"{app}-{number % REPLICAS}"
    return manifests.pod(name, *chance.choice(POD_SIZES), labels={"app": app}, **spec)


def job(number, **spec):
    """It runs for 10 minutes to 4 hours, and is due in 12 to 24."""
    chance = random.Random(f"job {number}")
    declared = {
        "class": "batch",
        "duration": f"{chance.randint(10, 240)}m",
        "due": f"{chance.randint(12 * 60, 24 * 60)}m",
    }
    cores = chance.choice((1, 1, 2, 4, 8))
    return manifests.pod(f"job-{number:05}", cores, f"{cores}Gi", wattshed=declared, **spec)


def profile():
    return manifests.profile(watts=(100, 180, 320), boot_seconds=180, shutdown_seconds=10)


def envelope(nodes, sunshine=1.0):
    """A day and a half in quarters of an hour. The sun rises in four hours."""
    midnight = time.time() // 900 * 900 - 2 * HOUR
    peak_watts = 400 * nodes * sunshine
    points = [
        (midnight + seconds, round(peak_watts * max(-math.cos(math.tau * seconds / 24 / HOUR), 0)))
        for seconds in range(0, 36 * HOUR, 900)
    ]
    return manifests.envelope(points=points, grid={"limitWatts": 300 * nodes})
