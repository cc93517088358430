"""Watches the cluster, prints each change that matters, and keeps every version of each object."""

import json
import subprocess
import threading
import time

from tests.support.cluster import condition

WATCHED = {
    "Node": "/api/v1/nodes",
    "Pod": "/api/v1/pods",
    "Event": "/api/v1/events",
    "Lease": "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases",
}
FROM_NOW_ON = "watch=true&resourceVersion=0&timeoutSeconds=86400"


class Narrator:
    def __init__(self, control_plane):
        self.history = []  # (Unix time, "ADDED", "MODIFIED" or "DELETED", the object)
        self._began = time.time()
        self._said = {}
        self._lock = threading.Lock()
        kubectl = [control_plane.binaries.path("kubectl"), "--kubeconfig", control_plane.kubeconfig]
        for path in WATCHED.values():
            command = [*kubectl, "get", "--raw", f"{path}?{FROM_NOW_ON}"]
            threading.Thread(target=self._follow, args=(command,), daemon=True).start()

    def heading(self, text):
        with self._lock:
            print(f"\n{text}")

    def say(self, text):
        minutes, seconds = divmod(round(time.time() - self._began), 60)
        with self._lock:
            print(f"{minutes:4}:{seconds:02}  {text}")

    def versions(self, kind, prefix):
        """(Time, object) for each version of the objects whose names begin with `prefix`."""
        return [
            (at, found)
            for at, _, found in self.history[:]
            if found["kind"] == kind and found["metadata"]["name"].startswith(prefix)
        ]

    def _follow(self, command):
        watch = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        for line in watch.stdout:
            change = json.loads(line)
            found = change["object"]
            self.history.append((time.time(), change["type"], found))
            text = _describe(change["type"], found)
            if text and self._said.get(uid := found["metadata"]["uid"]) != text:
                self._said[uid] = text
                self.say(text)


def _describe(change, found):
    kind, name = found["kind"], found["metadata"]["name"]
    if kind == "Event":
        return _event(found)
    if kind == "Node":
        return f"node/{name} is {_node(found)}"
    if kind == "Pod" and (node := found["spec"].get("nodeName")):
        return f"pod/{name} on {node} is {'gone' if change == 'DELETED' else _pod(found)}"
    return None


def _event(event):
    if event.get("source", {}).get("component") != "wattshed":
        return None
    again = f" (x{event['count']})" if event.get("count", 1) > 1 else ""
    about = "{kind}/{name}".format_map(event["involvedObject"]).lower()
    return f"wattshed: {about} {event['reason']}: {event['message']}{again}"


def _node(node):
    ready = condition(node, "Ready")
    state = "Ready" if ready["status"] == "True" else f"not Ready ({ready['message'][:50]})"
    taints = {taint["key"].rpartition("/")[2] for taint in node["spec"].get("taints", ())}
    return f"{state}, tainted {', '.join(sorted(taints))}" if taints else state


def _pod(pod):
    status = pod["status"]
    return f"{status['phase']} ({status['message']})" if "message" in status else status["phase"]
