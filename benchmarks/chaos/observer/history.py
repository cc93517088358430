"""Records every change. One etcd numbers them all, so they can be put in their true order."""

import json
import threading
from contextlib import closing

import urllib3

from benchmarks.chaos.observer.books import read_month
from benchmarks.chaos.observer.claims import read_envelope, read_lease
from benchmarks.chaos.observer.facts import read_budget, read_daemon_set, read_node, read_pod

KINDS = {
    "/api/v1/pods": read_pod,
    "/api/v1/nodes": read_node,
    "/apis/apps/v1/daemonsets": read_daemon_set,
    "/apis/policy/v1/poddisruptionbudgets": read_budget,
    "/apis/wattshed.dev/v1alpha1/powerenvelopes": read_envelope,
    "/apis/coordination.k8s.io/v1/namespaces/wattshed-system/leases": read_lease,
    "/api/v1/configmaps?labelSelector=wattshed.dev/accounts": read_month,
}
WATCH_SECONDS = 2


class History:
    """Use as a context manager."""

    def __init__(self, server, certificate, token):
        headers = {"Authorization": f"Bearer {token}"}
        self._http = urllib3.PoolManager(
            ca_certs=str(certificate), headers=headers, maxsize=8, retries=False, timeout=60
        )
        self._server = server
        self._changes = []  # (revision, uid, the object or None once it is gone)
        self._rounds = dict.fromkeys(KINDS, 0)  # watches that ran to their end
        self._progress = threading.Condition()
        self._closing = threading.Event()
        self._threads = [threading.Thread(target=self._follow, args=(path,)) for path in KINDS]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        self.catch_up(rounds=1)
        return self

    def __exit__(self, *_):
        self._closing.set()
        for thread in self._threads:
            thread.join()

    def changes(self):
        return sorted(self._changes, key=lambda change: change[0])

    def present(self):
        """Every object as it is now, by uid."""
        return {
            raw["metadata"]["uid"]: read(raw)
            for path, read in KINDS.items()
            for raw in self._list(path)["items"]
        }

    def catch_up(self, rounds=2):
        """Two rounds take in a whole watch that began after this call."""
        with self._progress:
            wanted = {path: done + rounds for path, done in self._rounds.items()}
            if not self._progress.wait_for(
                lambda: all(self._rounds[path] >= wanted[path] for path in KINDS), timeout=240
            ):
                raise TimeoutError("the observer has lost sight of the cluster")

    def _follow(self, path):
        known, revision, expired = {}, 0, True
        while not self._closing.is_set():
            try:
                if expired:
                    revision, expired = self._relist(path, known, revision), False
                with closing(self._watch(path, revision)) as events:
                    for event in events:
                        if event["type"] == "ERROR":
                            expired = True
                            break
                        revision = self._record(path, known, event["type"], event["object"])
                    else:
                        with self._progress:
                            self._rounds[path] += 1
                            self._progress.notify_all()
            except (urllib3.exceptions.HTTPError, ConnectionError):
                self._closing.wait(0.2)

    def _relist(self, path, known, last_revision):
        listing = self._list(path)
        for uid in known.keys() - {raw["metadata"]["uid"] for raw in listing["items"]}:
            del known[uid]
            self._changes.append((last_revision, uid, None))
        for raw in listing["items"]:
            self._record(path, known, "MODIFIED", raw)
        return int(listing["metadata"]["resourceVersion"])

    def _record(self, path, known, change, raw):
        revision, uid = int(raw["metadata"]["resourceVersion"]), raw["metadata"].get("uid")
        if change == "BOOKMARK":
            return revision
        found = KINDS[path](raw)
        if known.get(uid) != found:
            known[uid] = found
            self._changes.append((revision, uid, found))
        if change == "DELETED":
            del known[uid]
            self._changes.append((revision, uid, None))
        return revision

    def _list(self, path):
        return self._get(path).json()

    def _watch(self, path, revision):
        query = f"watch=1&allowWatchBookmarks=1&timeoutSeconds={WATCH_SECONDS}"
        joint = "&" if "?" in path else "?"
        with self._get(f"{path}{joint}{query}&resourceVersion={revision}") as response:
            unfinished = b""
            for chunk in response.stream(None):
                *lines, unfinished = (unfinished + chunk).split(b"\n")
                yield from map(json.loads, lines)

    def _get(self, path):
        response = self._http.request("GET", self._server + path, preload_content=False)
        if response.status != 200:
            raise ConnectionError(f"{path}: {response.status} {response.data[:200]!r}")
        return response
