"""Seeded clusters and pods that use every required placement rule, small enough to collide."""

import random

from tests.support import manifests, storage

HOST, ZONE, RACK = "kubernetes.io/hostname", "topology.kubernetes.io/zone", "rack"
GPU = "example.com/gpu"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
NAMESPACES = {"default": {}, "blue": {"team": "x"}, "green": {"team": "y"}}
NODES = [f"node-{number}" for number in range(6)]
VALUES = {
    HOST: NODES,
    ZONE: ["a", "b", "c"],
    RACK: ["1", "2", "10"],
    "app": ["web", "db", "cache"],
    "tier": ["front", "back"],
}
CLAIMS = [f"data-{number}" for number in range(6)]


class World:
    def __init__(self, seed):
        self.random = random.Random(seed)

    def chance(self, share):
        return self.random.random() < share

    def pick(self, *choices):
        return self.random.choice(choices)

    def some(self, choices, most=2):
        return self.random.sample(choices, self.random.randint(1, min(most, len(choices))))

    def several(self, make):
        return [make() for _ in range(self.pick(1, 1, 2))]

    def labels(self, *keys):
        return {key: self.pick(*VALUES[key]) for key in keys if self.chance(0.85)}

    def node(self, name):
        extended = {"pods": self.pick("3", "110", "110"), "ephemeral-storage": "10Gi"}
        if self.chance(0.5):
            extended[GPU] = self.pick("1", "2")
        effect = self.pick("NoSchedule", "NoExecute", "PreferNoSchedule")
        taint = {"key": self.pick("gpu", "old"), "value": self.pick("", "yes"), "effect": effect}
        return manifests.node(
            name,
            self.pick("2", "3500m", "4", "8"),
            self.pick("4Gi", "8G", "16Gi"),
            labels=self.labels(ZONE, RACK),
            extended=extended,
            taints=[taint] if self.chance(0.3) else [],
        )

    def storage(self):
        for node in NODES:
            if self.chance(0.7):
                yield storage.attach_limit(node, self.pick(1, 1, 2))
        for name in CLAIMS:
            key = self.pick(ZONE, HOST)
            access = self.pick("ReadWriteMany", "ReadWriteMany", "ReadWriteOncePod")
            yield storage.volume(
                name,
                where=(key, self.some(VALUES[key], 3)) if self.chance(0.4) else None,
                labels={ZONE: "__".join(self.some(VALUES[ZONE]))} if self.chance(0.2) else {},
                access=access,
            )
            yield storage.claim(name, volumeName=name, access=access)

    def resident(self, name):
        """A pod that is already on a node, whether or not it ever fitted there."""
        pod = self.plain_pod(name, sizes=["0", "100m", "500m", "1"])
        pod["spec"]["nodeName"] = self.pick(*NODES)
        if self.chance(0.2):
            pod["spec"]["affinity"] = {"podAntiAffinity": {REQUIRED: [self.pod_term()]}}
        return pod

    def resizing(self, pod):
        """Now and then, the status of a pod whose first container is not yet at its new size."""
        if "resources" in pod["spec"] or not self.chance(0.3):
            return None
        container = pod["spec"]["containers"][0]
        before = container["resources"]["requests"] | {"cpu": self.pick("50m", "1500m")}
        reported = {key: container[key] for key in ("name", "image")}
        reported |= {"resources": {"requests": before}, "allocatedResources": before}
        pending = {"type": "PodResizePending", "status": "True"}
        reasons = self.pick([], ["Deferred"], ["Infeasible"])
        return {
            "containerStatuses": [reported],
            "conditions": [pending | {"reason": reason} for reason in reasons],
        }

    def newcomer(self, name):
        pod = self.plain_pod(name, sizes=["0", "250m", "500m", "1", "1500m"])
        terms = {"nodeSelectorTerms": self.several(self.node_term)}
        affinity = {
            "nodeAffinity": {REQUIRED: terms},
            "podAffinity": {REQUIRED: self.several(self.pod_term)},
            "podAntiAffinity": {REQUIRED: self.several(self.pod_term)},
        }
        spec = pod["spec"]
        spec["affinity"] = {kind: rule for kind, rule in affinity.items() if self.chance(0.2)}
        if self.chance(0.1):
            spec["nodeSelector"] = self.labels(self.pick(ZONE, RACK))
        if self.chance(0.5):
            spec["tolerations"] = self.several(self.toleration)
        if self.chance(0.35):
            keys = self.some([HOST, ZONE, RACK])
            spec["topologySpreadConstraints"] = [self.spread(key) for key in keys]
        return pod

    def plain_pod(self, name, sizes):
        namespace = self.pick("default", "default", "default", "blue", "green")
        pod = manifests.pod(name, namespace=namespace, labels=self.labels("app", "tier"))
        spec = pod["spec"]
        spec["containers"] = [self.container(f"c{n}", sizes) for n in range(self.pick(1, 1, 2))]
        spec["initContainers"] = [
            self.container(f"init{n}", [*sizes, "2"])
            | ({"restartPolicy": "Always"} if self.chance(0.5) else {})
            for n in range(self.pick(0, 0, 0, 1, 2))
        ]
        if self.chance(0.15):
            spec["runtimeClassName"] = "heavy"
        if self.chance(0.08):
            for container in spec["containers"] + spec["initContainers"]:
                container["resources"] = {}
            spec["resources"] = {"requests": {"cpu": self.pick("1", "3"), "memory": "1Gi"}}
        if self.chance(0.25):
            self.pick(*spec["containers"], *spec["initContainers"])["ports"] = [self.port()]
        if namespace == "default" and self.chance(0.3):
            spec["volumes"] = storage.mounts(*self.some(CLAIMS))
        elif self.chance(0.15):
            disk = {
                "targetPortal": "disks.example:3260",
                "iqn": "iqn.2001-04.example:one",
                "lun": 0,
            }
            spec["volumes"] = [{"name": "disk", "iscsi": disk | {"readOnly": self.chance(0.5)}}]
        return pod

    def container(self, name, sizes):
        requests = {"cpu": self.pick(*sizes), "memory": self.pick("0", "128Mi", "1e9", "1.5Gi")}
        if self.chance(0.1):
            requests["ephemeral-storage"] = "6Gi"
        limits = {GPU: "1"} if self.chance(0.07) else {}
        resources = {"requests": requests, "limits": limits}
        return {"name": name, "image": manifests.IMAGE, "resources": resources}

    def port(self):
        return {
            "containerPort": 80,
            "hostPort": 8080,
            "protocol": self.pick("TCP", "TCP", "UDP"),
            "hostIP": self.pick("", "0.0.0.0", "127.0.0.1", "127.0.0.2"),
        }

    def toleration(self):
        effect = self.pick("", "", "NoSchedule", "NoExecute")
        if self.chance(0.5):
            return {"key": self.pick("", "gpu", "old"), "operator": "Exists", "effect": effect}
        return {"key": self.pick("gpu", "old"), "value": self.pick("", "yes"), "effect": effect}

    def expression(self, key):
        operator = self.pick("In", "In", "NotIn", "Exists", "DoesNotExist")
        values = self.some(VALUES[key]) if operator.endswith("In") else []
        return {"key": key, "operator": operator, "values": values}

    def node_term(self):
        name = {"key": "metadata.name", "operator": self.pick("In", "NotIn")}
        rack = {"key": RACK, "operator": self.pick("Gt", "Lt"), "values": [self.pick("1", "3")]}
        return self.pick(
            {"matchExpressions": [self.expression(key) for key in self.some([ZONE, RACK])]},
            {"matchExpressions": [self.expression(ZONE)]},
            {"matchExpressions": [rack]},
            {"matchFields": [name | {"values": [self.pick(*NODES)]}]},
            {},
        )

    def selector(self):
        by_app = {"matchLabels": {"app": self.pick(*VALUES["app"])}}
        by_expression = {"matchExpressions": [self.expression("app")]}
        return self.pick(by_app, by_app, by_app, by_expression, by_expression, {}, None)

    def pod_term(self):
        term = {"labelSelector": self.selector(), "topologyKey": self.pick(HOST, HOST, ZONE, RACK)}
        if self.chance(0.25):
            term["namespaces"] = self.some(list(NAMESPACES))
        if self.chance(0.25):
            term["namespaceSelector"] = self.pick({}, {"matchLabels": {"team": "x"}})
        if term["labelSelector"] is not None and self.chance(0.15):
            term[self.pick("matchLabelKeys", "mismatchLabelKeys")] = ["tier"]
        return term

    def spread(self, key):
        rule = {
            "topologyKey": key,
            "maxSkew": self.pick(1, 1, 2),
            "whenUnsatisfiable": self.pick("DoNotSchedule", "DoNotSchedule", "ScheduleAnyway"),
            "labelSelector": self.selector(),
            "nodeAffinityPolicy": self.pick(None, "Honor", "Ignore"),
            "nodeTaintsPolicy": self.pick(None, "Honor", "Ignore"),
        }
        if rule["whenUnsatisfiable"] == "DoNotSchedule" and self.chance(0.25):
            rule["minDomains"] = self.pick(2, 4)
        if rule["labelSelector"] is not None and self.chance(0.2):
            rule["matchLabelKeys"] = ["tier"]
        return rule
