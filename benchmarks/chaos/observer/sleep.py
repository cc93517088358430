"""What the rest of the cluster may count on while nodes sleep."""

from benchmarks.chaos.observer.facts import DaemonSet, Node, Pod


def harm_to_rollouts(changes):
    """Yields each wrong eviction of a DaemonSet's pod. All of a run's have maxUnavailable: 1."""
    objects, awaited = {}, {}  # by DaemonSet, the node whose pod was evicted and is not back yet
    for revision, uid, new in changes:
        old = objects.pop(uid, None)
        if new is not None:
            objects[uid] = new
        node = new if isinstance(new, Node) else old if isinstance(old, Node) else None
        if node and not (new and node.powered and node.ready and not node.cordoned):
            awaited = {app: name for app, name in awaited.items() if name != node.name}
        if not (isinstance(new, Pod) and new.daemon):
            continue
        if new.evicted and old and not old.evicted:
            if not _is_outdated(new, objects):
                yield f"at {revision}: {new.name} was evicted, though it is up to date"
            if new.app in awaited:
                yield f"at {revision}: {new.name} was evicted before {awaited[new.app]} had a pod"
            awaited[new.app] = new.node
        elif new.serving and not new.evicted and awaited.get(new.app) == new.node:
            del awaited[new.app]


def unfinished(objects):
    """Yields what is still amiss once the faults have stopped."""
    nodes = {each.name: each for each in objects.values() if isinstance(each, Node)}
    for node in nodes.values():
        expected = (None, False) if node.powered else ("off", True)
        if (node.power_state, node.left_out_of_zone) != expected:
            yield f"{node.name} is {'on' if node.powered else 'off'}, and not labelled so"
        if node.asked_to_wake:
            yield f"{node.name} still has a request to wake"
    for each in objects.values():
        if isinstance(each, Pod) and each.node in nodes and _is_outdated(each, objects):
            yield f"{each.name} is outdated"
        holder = nodes.get(each.lock_holder) if isinstance(each, DaemonSet) else None
        if holder and not holder.powered:
            yield f"{holder.name} is off, though it holds the reboot lock"


def _is_outdated(pod, objects):
    owners = (each for each in objects.values() if isinstance(each, DaemonSet))
    return any(each.name == pod.app and each.generation != pod.generation for each in owners)
