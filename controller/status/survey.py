"""The figures that take a walk over every pod, and so are taken seldom and off the event loop."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from controller.saving.sample import Sample
from controller.status.shares import Share, namespace_shares
from policies.estimate.standing import Standing, standing
from policies.model.reasons import Why
from policies.model.snapshot import Snapshot
from policies.power.ledger import Ledger


@dataclass(frozen=True)
class Survey:
    standing: Standing | None = None
    namespaces: dict[str, Share] = field(default_factory=dict)
    waiting: Counter[str] = field(default_factory=Counter)  # by reason
    throttled: int = 0
    released_cores: float = 0.0
    capped: int = 0  # nodes, as is the next
    uncappable: int = 0
    capped_watts: float = 0.0  # that caps withhold
    sample: Sample | None = None  # for the saving


def survey(snapshot: Snapshot, sample: Callable[[Snapshot], Sample | None] | None = None) -> Survey:
    running = snapshot.running()
    nodes, ledger = snapshot.nodes(snapshot.members), Ledger(snapshot)
    capped = [node for node in nodes if node.cap and node.cap.in_force < math.inf]
    refusals = [node.cap.refusal.why for node in nodes if node.cap and node.cap.refusal]
    return Survey(
        capped=len(capped),
        uncappable=refusals.count(Why.CANNOT_CAP),
        capped_watts=sum(ledger.capping_watts(node, math.inf) for node in capped),
        standing=standing(snapshot),
        namespaces=namespace_shares(snapshot),
        waiting=Counter(pod.hold.cause for pod in snapshot.waiting() if pod.hold),
        throttled=sum(pod.throttled for pod in running),
        released_cores=sum(pod.cpu - pod.cpu_request for pod in running),
        sample=sample(snapshot) if sample else None,
    )
