"""The figures that take a walk over every pod, and so are taken seldom and off the event loop."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from controller.saving.sample import Sample
from controller.status.shares import Share, namespace_shares
from policies.estimate.standing import Standing, standing
from policies.model.snapshot import Snapshot


@dataclass(frozen=True)
class Survey:
    standing: Standing | None = None
    namespaces: dict[str, Share] = field(default_factory=dict)
    waiting: Counter[str] = field(default_factory=Counter)  # by reason
    throttled: int = 0
    released_cores: float = 0.0
    sample: Sample | None = None  # for the saving


def survey(snapshot: Snapshot, sample: Callable[[Snapshot], Sample | None] | None = None) -> Survey:
    running = snapshot.running()
    return Survey(
        standing=standing(snapshot),
        namespaces=namespace_shares(snapshot),
        waiting=Counter(pod.hold.cause for pod in snapshot.waiting() if pod.hold),
        throttled=sum(pod.throttled for pod in running),
        released_cores=sum(pod.cpu - pod.cpu_request for pod in running),
        sample=sample(snapshot) if sample else None,
    )
