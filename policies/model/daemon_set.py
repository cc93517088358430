"""A DaemonSet: the pod that it puts on every node that suits it."""

from dataclasses import dataclass

from policies.model.pod import Pod


@dataclass(frozen=True, slots=True)
class DaemonSet:
    key: str  # namespace/name
    pod: Pod  # as its controller would make one now
    revision: str = ""  # what its current pods have as their label pod-template-generation
    rolls: bool = True  # it replaces outdated pods by itself
    stalled: bool = False  # it has nodes to run on and not one pod, as when a quota refuses them
